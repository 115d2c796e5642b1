"""Finding the main loop, in programs of several shapes and in real codes."""

import json
import re

import pytest
from harness import ROOT
from harness.browser import chromium, visit
from harness.build import API, build
from harness.mpis import OPEN_MPI


def steps_of(here, *arguments, ranks=2, options=()):
    program = build("patterns/loops.c", "-fopenmp", f"-I{API}", mpi=OPEN_MPI)
    here.mpirun(OPEN_MPI, ranks, *options, program, *arguments)
    return json.loads(here.rexec("report", "--json").stdout)["steps"]


@pytest.mark.parametrize(
    "shape, ranks, basis",
    [("solver", 2, "calls"), ("halo", 2, "calls"), ("openmp", 1, "calls"), ("region", 1, "region")],
)
def test_the_step_is_neither_an_inner_loop_nor_the_output(here, shape, ranks, basis):
    steps = steps_of(here, shape, 100, ranks=ranks)
    assert (steps["count"], steps["basis"]) == (100, basis)
    assert steps["startup_seconds"] > 0.05
    assert sum(group["count"] for group in steps["series"]) == 100


def test_samples_show_the_steps_of_a_program_without_calls(here):
    steps = steps_of(here, "serial", 25, ranks=1)
    assert steps["basis"] == "samples" and steps["count"] == pytest.approx(25, abs=1)


def test_a_capped_timeline_has_the_whole_count(here):
    options = ["--trace-limit", "1M", "--trace-slices", "1k"]
    steps = steps_of(here, "dense", 800_000, ranks=1, options=options)
    assert steps["timed_count"] < steps["count"] == pytest.approx(800_000, abs=10)
    last = steps["series"][-1]
    assert last["number"] + last["count"] == steps["count"] and len(steps["series"]) < 500


def test_there_are_no_steps_without_a_timeline(here):
    assert steps_of(here, "halo", 10, ranks=1, options=["--no-trace"]) is None


def test_lammps_has_as_many_steps_as_it_says_and_no_bad_habit(here):
    script = ROOT / "tests/programs/mpi/melt.lammps"
    log = here.mpirun(OPEN_MPI, 2, "lmp", "-log", "none", "-in", script).stdout
    seconds, count = re.search(r"Loop time of (\S+) on 2 procs for (\d+) steps", log).groups()
    report = json.loads(here.rexec("report", "--json").stdout)
    assert report["steps"]["count"] == int(count)
    assert report["steps"]["seconds"] == pytest.approx(float(seconds), rel=0.1)
    causes = {finding["cause"] for finding in report["findings"]}
    assert not causes & {"slowdown", "slow_steps", "heap_growth", "allocation", "mpi_misuse"}


def test_the_page_charts_the_steps_and_marks_the_slow_one(here):
    here.mpirun(OPEN_MPI, 1, build("patterns/costs.c", "-fno-inline", mpi=OPEN_MPI), "slow_steps")
    here.rexec("report", "--html", "page.html")
    with chromium() as browser, visit(browser, here / "page.html") as page:
        assert page.locator("[data-chart=steps] [aria-label=line] > path").count() == 1
        assert page.locator("[data-chart=steps] [aria-label=dot] > circle").count() >= 1
        row = page.locator("#steps tbody tr").first.inner_text()
        assert row.startswith("27") and "remesh" in row
