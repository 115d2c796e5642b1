"""A sample of each format version, which every later release must read whole.

`ring` is examples/ring_c.c on two ranks. `resources` is a shell that runs files.c, allocations.cpp
and hotspots.c, with -io, -memory and CPU_TIME. `crash` is deaths.c with a fault.
`gpu` is gpu/opencl.c on PoCL, and `own` is a shell that runs own/regions.c, own/openmp.c and
own/traced.py, with --instrument and -T python.
"""

import json
import shutil

import pytest
from harness import ROOT
from harness.gpus import WORK
from harness.profiles import Profile
from harness.trace import argument

VERSIONS = sorted((ROOT / "tests/recordings").iterdir())


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def export(request, here):
    def run(name, *options):
        shutil.copytree(request.param / name, here / "rexec.data/latest")
        for kind in ["tau", "perfetto"]:
            assert here.rexec("export", "-q", "--format", kind, *options).stderr == ""
        return json.loads(here.rexec("report", "--json").stdout)

    return run


def test_an_mpi_job(here, export):
    report = export("ring", "--comm-matrix")
    assert (report["rank_count"], report["coverage"]) == (2, 1)
    for rank in range(2):
        assert here.profile(rank).calls("MPI_Send") == {"MPI_Send": 10}
        assert here.profile(rank).total(f"Message size sent to node {1 - rank}") == 40
    arrows, sites = here.query(
        "select count(*), sum(bytes), min(sent < arrived) from arrows",
        f"select distinct {argument('site')} from slice where name = 'MPI_Send'",
    )
    assert (arrows, sites) == ([(20, 80, 1)], [("main (ring_c.c:25)",)])


def test_samples_heap_files_and_metrics(here, export):
    export("resources", "-memory", "-ebs")
    files, allocations, hotspots = (
        Profile(here / f"MULTI__CPU_TIME/profile.0.{process}.0") for process in [1, 2, 3]
    )
    assert files.total("Bytes Written <file=data.tmp>") == 8130
    assert allocations.events["MEMORY LEAK! Heap Allocate : taupreload_main"].max == 12_345
    assert hotspots.timers["taupreload_main"].inclusive >= 200_000
    assert any(name.startswith("[SAMPLE] sixty [{") for name in hotspots.timers)
    peak = here.stacks("--weight", "peak")
    assert [size for stack, size in peak.items() if stack[-1] == "at_the_peak"] == [3_000_000]
    [[(samples,)]] = here.query("select count(*) from perf_sample")
    assert samples == sum(here.stacks().values()) > 40


def test_a_crashed_job(here, export):
    assert "rank 1 crashed with SIGSEGV" in export("crash")["notes"][0]
    bystander, culprit = (here.profile(rank).metadata for rank in range(2))
    assert bystander["rexec Ending"] in ("killed by SIGKILL", "killed by SIGTERM")
    assert bystander["rexec Unfinished Calls"] == "MPI_Sendrecv"
    assert culprit["rexec Crash Stack"].startswith("die (deaths.c:6) < main (deaths.c:25)")
    marks = f"select {argument('how')} from slice where name = 'crash'"
    assert here.query(marks) == [[("crashed with SIGSEGV",)]]


def test_device_work(here, export):
    kernels = export("gpu")["gpu"]["kernels"]
    assert {it["name"]: it["calls"] for it in kernels} == {"heavy": 6, "light": 12}
    assert here.query(f"select count(*), count(call) from {WORK}") == [[(22, 22)]]


def test_the_programs_own_code(here, export):
    report = export("own")
    calls = {(it["kind"], it["name"]): it["calls"] for it in report["timers"]}
    expected = {("function", "step"): 4, ("region", "a"): 1, ("python", "leaf (traced.py:8)"): 201}
    assert calls.items() >= expected.items()
    assert (report["metadata"], report["counters"][0]["sum"]) == ({"key": "key"}, 2.5)
    assert report["findings"][0]["site"] == report["openmp"][0]["site"] == "planted (openmp.c:15)"
    assert any(stack[-2:] == ("compare", "spin") for stack in here.stacks())
