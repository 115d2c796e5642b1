"""Profiles for Google's pprof, read by that very program."""

import json
import re

import pytest
from harness import ROOT
from harness.build import API, build, line_of
from harness.mpis import OPEN_MPI


def pprof(here, *options):
    result = here.run(ROOT / "target/pprof/pprof", *options, "rexec.pb.gz")
    assert not re.sub("(?m)^tagfocus:Interpreted.*\n", "", result.stderr)
    return result.stdout


def top(here, *options):
    """Each function's own value, in nanoseconds or bytes."""
    text = pprof(here, "-top", "-nodefraction=0", *options)
    rows = re.findall(r"(?m)^ *([1-9]\d*)(?:ns|B)? +(?:\S+ +){4}(.*)", text)
    return {name: int(value) for value, name in rows}


def test_the_top_functions_are_the_reports(here):
    command = ["lmp", "-log", "none", "-in", ROOT / "tests/programs/mpi/melt.lammps"]
    here.mpirun(OPEN_MPI, 2, "--sample-rate", 2000, *command)
    here.rexec("export", "--format", "pprof")
    report = json.loads(here.rexec("report", "--json").stdout)
    hot = {it["name"]: it["seconds"] * 1e9 for it in report["functions"] if it["name"][0] != "["}
    shown = top(here, "-unit=ns", "-noinlines", "-tagignore=call=.", "-tagfocus=thread=0")
    shown = {name: ns for name, ns in shown.items() if name[0] != "["}
    assert "LAMMPS_NS::PairLJCut::compute" in list(shown)[:3]
    assert list(shown.values())[: len(hot)] == pytest.approx(list(hot.values()))
    assert {name: shown[name] for name in hot} == pytest.approx(hot)

    ranks = [
        sum(top(here, "-sample_index=samples", f"-tagfocus=rank={it}").values()) for it in (0, 1)
    ]
    assert ranks == [sum(here.stacks("--ranks", it).values()) for it in (0, 1)]
    assert re.search(r"(?m): MPI_Init$", pprof(here, "-tags"))


def test_lines_inlined_functions_and_windows(here):
    here.rexec(build("hotspots.c"), 0.2)
    here.rexec("export", "--format", "pprof")
    first, second, *_ = top(here, "-unit=ns", "-lines")
    assert re.fullmatch(rf"sixty \S*hotspots.c:{line_of('hotspots.c', 'sixty')}", first)
    assert re.fullmatch(rf"thirty \S*hotspots.c:{line_of('hotspots.c', 'thirty')} .inline.", second)
    here.rexec("export", "--format", "pprof", "--to", "0.1")
    early = top(here, "-sample_index=samples")
    assert sum(early.values()) == sum(here.stacks("--to", "0.1").values()) and "ten" not in early
    assert "alloc_space" not in pprof(here, "-raw")


def test_blocked_time(here):
    here.rexec(build("own/regions.c", f"-I{API}"), 0.2)
    here.rexec("export", "--format", "pprof")
    options = ["-unit=ns", "-sample_index=blocked", "-tagfocus=blocked_on=sleep", "-focus=^step$"]
    assert 0.15e9 < sum(top(here, *options).values()) < 2e9


def test_the_heap(here):
    here.rexec("--memory", build("allocations.cpp"))
    here.rexec("export", "--format", "pprof", "--weight", "leaked")

    def total(function, *options):
        return sum(top(here, "-unit=B", f"-focus=^{function}$", *options).values())

    assert total("leaks") == 12345 + 1000 and total("by_malloc") == 0
    assert total("by_malloc", "-sample_index=alloc_space") == 100 * 24
    assert total("by_malloc", "-sample_index=alloc_objects") == 100
    assert total("at_the_peak", "-sample_index=peak_space") == 300 * 10000
