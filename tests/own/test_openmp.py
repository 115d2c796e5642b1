"""OpenMP, under gcc's runtime and LLVM's."""

import json
import subprocess

import pytest
from harness.build import build, line_of
from harness.mpis import OPEN_MPI
from harness.same import assert_same

SOURCE = "own/openmp.c"
# Threads that spin would keep the others from the two cores.
PASSIVE = {"OMP_WAIT_POLICY": "passive"}
LIBOMP = subprocess.getoutput("gcc -print-file-name=libomp.so.5")


@pytest.fixture(params=["gcc", "clang"])
def program(request):
    return build(SOURCE, "-fopenmp", compiler=request.param)


def report(here):
    return json.loads(here.rexec("report", "--json").stdout)


def place(mark):
    return f"(openmp.c:{line_of(SOURCE, mark)})"


def imbalance(found):
    """The program's sleeps, which stand in for work, come before it."""
    return next(it for it in found["findings"] if it["kind"] == "openmp_imbalance")


def assert_planted(here, seconds):
    found = report(here)
    finding = imbalance(found)
    assert finding["cause"] == "uneven_work" and finding["site"].endswith(place("planted"))
    assert finding["seconds"] == pytest.approx(seconds, rel=0.25)
    assert finding["meanwhile"][0]["name"] == "extra_work"
    assert "barrier_wait" not in [it["kind"] for it in found["findings"]]
    return found


@pytest.mark.alone
def test_a_planted_imbalance_is_found(here, program):
    here.rexec(program, "planted", env=PASSIVE)
    found = assert_planted(here, 3 * 0.4)
    assert "Thread 2 works for" in imbalance(found)["explanation"][1]
    [region] = found["openmp"]
    assert (region["calls"], region["threads"]) == (2, 4)
    path = {it["name"]: it["share"] for it in found["critical_path"]["functions"]}
    assert path["extra_work"] > 0.1 and path.get("omp_idle", 0) < 0.05
    # Only its sleep before the first region.
    assert sum(here.profile(thread=1).calls("pthread_cond").values()) <= 1
    assert "rexec Unfinished Calls" not in here.profile(thread=1).metadata

    here.rexec(program, "balanced", env=PASSIVE)
    assert [it["kind"] for it in report(here)["findings"]] == ["sleep"]


@pytest.mark.alone
def test_gccs_code_on_llvms_runtime_is_recorded_once(here):
    here.rexec(
        "--no-trace", build(SOURCE, "-fopenmp"), "planted", env=PASSIVE | {"LD_PRELOAD": LIBOMP}
    )
    assert [it["calls"] for it in assert_planted(here, 3 * 0.4)["openmp"]] == [2]


@pytest.mark.alone
def test_a_rank_loses_the_mean_of_its_threads(here):
    here.mpirun(
        OPEN_MPI, 2, build(SOURCE, "-fopenmp", "-DWITH_MPI", mpi=OPEN_MPI), "planted", env=PASSIVE
    )
    assert imbalance(assert_planted(here, 2 * 0.3))["ranks"] == [0, 1]


def test_constructs_are_named_by_their_lines(here, program):
    assert assert_same(here, program, "constructs", env=PASSIVE).stdout == "499547\n"
    work, barriers = here.query(
        "select name, count(*) from slice where name like 'omp_% at %' group by 1",
        "select extract_arg(arg_set_id, 'debug.site') from slice where name = 'omp_barrier'",
    )
    counts = {(name.split()[0], name.split()[-1]): count for name, count in work}
    assert counts["omp_parallel", place("loop")] == 4
    assert counts["omp_parallel", place("outer")] == 2
    assert counts["omp_parallel", place("inner")] == 4
    assert counts["omp_task", place("reducing")] == 4
    assert sum(site.endswith(place("barrier")) for [site] in barriers) == 2


def test_tasks_that_run_inside_a_barrier_are_no_waiting(here, program):
    here.rexec(program, "tasks", env=PASSIVE)
    calls = [profile.own_calls("OPENMP") for profile in here.profiles()]
    assert sum(n for it in calls for name, n in it.items() if name.startswith("omp_task ")) == 40
    [region] = report(here)["openmp"]
    assert region["seconds"] - region["barrier_seconds"] >= 40 * 0.05


@pytest.mark.parametrize(
    "options", [["-q"], ["-q", "--disable", "openmp"], ["-q", "--instrument=*@two*"]]
)
@pytest.mark.parametrize("early", [[], ["-DEARLY"]])
def test_each_module_keeps_its_own_runtime(here, options, early):
    module = ["-DLIBRARY", "-shared", "-fPIC", "-fopenmp"]
    first = build("own/two_runtimes.c", *module, *early)
    second = build("own/two_runtimes.c", *module, LIBOMP)
    result = assert_same(here, build("own/two_runtimes.c"), first, second, options=options)
    assert result.stdout == "3\n3\n"
