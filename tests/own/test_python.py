"""Python's calls and frames, and the wheel."""

import os
import re
import zipfile

import pytest
from harness import REXEC, ROOT, package
from harness.build import build, line_of
from harness.mpis import OPEN_MPI
from harness.same import assert_same, warnings
from harness.trace import argument

DEBIAN = "/usr/bin/python3"
PYTHONS = {"debian": DEBIAN} | {
    f"3.{minor}": ROOT / f"target/pythons/3.{minor}/bin/python" for minor in [9, 10, 12, 13, 14, 15]
}
TRACED = ROOT / "tests/programs/own/traced.py"


@pytest.fixture(params=PYTHONS)
def python(request):
    return PYTHONS[request.param]


@pytest.fixture
def installed(here):
    """The environment for the wheel and the command."""
    zipfile.ZipFile(package("*-cp39-abi3-*.whl")).extractall(here / "site")
    return {"PYTHONPATH": str(here / "site"), "PATH": f"{REXEC.parent}:{os.environ['PATH']}"}


def calls(here, thread=0):
    """Before 3.11, a method's name lacks its class."""
    counts = here.profile(thread=thread).own_calls("TAU_PYTHON")
    return {name.removeprefix("Solver."): count for name, count in counts.items()}


def test_calls_are_exact_in_every_thread(here, python):
    result = assert_same(here, python, "-X", "dev", TRACED, options=["-q", "-T", "python"])
    assert result.stderr == ""
    assert calls(here).items() >= {"main": 1, "leaf": 1, "fails": 1, "größe": 300}.items()
    for thread in [1, 2]:
        assert calls(here, thread).items() >= {"work": 1, "leaf": 100, "dumps": 100}.items()
    assert not [name for name in here.profile().timers if "importlib._bootstrap" in name]
    leaves, unwound = here.query(
        "select name, count(*) from slice where name like 'leaf%' group by 1",
        f"select {argument('outcome')} from slice where name like '%fails (%'",
    )
    assert leaves == [(f"leaf (traced.py:{line_of('own/traced.py', 'leaf')})", 201)]
    # 3.12 tells a profiler that the function has returned None.
    assert unwound == [(None if "3.12" in str(python) else "unwound",)]


def test_samples_and_crashes_show_python_frames_among_native_ones(here, python):
    here.rexec(python, TRACED, "spin", "crash", status=-11)
    stacks = here.stacks("--ebs-resolution", "line")
    hottest = " ".join(max(stacks, key=stacks.get))
    qsort, spin, crash = (line_of("own/traced.py", mark) for mark in ["qsort", "spin", "crash"])
    order = rf"<module>.* main.* through_c\D*{qsort}\b.* \w*qsort.* compare.* spin\D*{spin}\)?$"
    assert re.search(order, hottest) and "_PyEval" not in hottest
    assert f"main (traced.py:{crash})" in here.profile().metadata["rexec Crash Stack"]
    assert calls(here) == {}


def test_native_stacks(here):
    here.rexec("--native-stacks", DEBIAN, TRACED, "spin")
    frames = {frame for stack in here.stacks() for frame in stack}
    assert "_PyEval_EvalFrameDefault" in frames and "spin" not in frames


def test_filters(here):
    here.rexec("--python-modules", "__MAIN__, json, !json.encoder", DEBIAN, TRACED)
    assert calls(here, 1) == {"work": 1, "leaf": 100, "dumps": 100}
    here.rexec("--python-depth", "3", "--python-modules", "__main__", DEBIAN, TRACED)
    assert (calls(here)["fails"], calls(here)["größe"], "leaf" in calls(here)) == (1, 1, False)


def test_a_program_keeps_its_own_profiler(here):
    [warning] = warnings(assert_same(here, DEBIAN, TRACED, "profile", options=["-T", "python"]))
    assert "a Python profiler or audit hook" in warning and calls(here)["leaf"] == 1


def test_an_audit_hook_that_lets_go_of_the_lock(here):
    code = """import sys, threading, time
sys.addaudithook(lambda event, _: event == "sys.setprofile" and time.sleep(0.01))
for _ in range(20): threading.Thread(target=int).start()"""
    [warning] = warnings(assert_same(here, DEBIAN, "-c", code, options=["-T", "python"]))
    assert "audit hook" in warning


def test_mpi4pys_calls_are_inside_pythons(here):
    code = "from mpi4py import MPI\ndef meet(): MPI.COMM_WORLD.Barrier()\nmeet()"
    here.mpirun(OPEN_MPI, 2, "-T", "python", DEBIAN, "-c", code)
    parents = (
        "select a.name from slice a join slice b on b.parent_id = a.id where b.name = 'MPI_Barrier'"
    )
    assert here.query(parents) == [[("meet (<string>:2)",)] * 2]


@pytest.mark.parametrize("python", ["3.9", "debian", "3.15"], indirect=True)
def test_the_wheel(here, python, installed):
    script = ROOT / "tests/programs/own/annotated.py"
    result = assert_same(here, python, script, env=installed)
    assert (result.stdout, result.stderr) == ("[0, 1, 2, 3] One step.\n1 2 3 []\n[1, 2]\n", "")
    profile = here.profile()
    regions = {name: it.calls for name, it in profile.timers.items() if it.group == "TAU_USER"}
    assert regions == {"odd": 5, "solve": 1, "step": 4, "fails": 1, "generator": 4, "coroutine": 4}
    assert (profile.events["residual"], profile.metadata["cells"]) == ((4, 1.5, 0, 0.75, 3.5), "64")

    launched = here.run(python, "-m", "rexec", "--python-depth", "4", script, env=installed)
    assert (launched.stdout, warnings(launched)) == (result.stdout, [])
    assert calls(here)["step"] == 4 and here.profile().timers["solve"].calls == 1


def test_an_embedded_python_is_traced(here):
    prefix = PYTHONS["3.12"].parents[1]
    flags = [
        f"-I{prefix}/include/python3.12",
        f"{prefix}/lib/libpython3.12.so",
        f"-Wl,-rpath,{prefix}/lib",
    ]
    assert_same(
        here,
        build("own/embedding.c", *flags),
        options=["-q", "-T", "python"],
        env={"PYTHONHOME": str(prefix)},
    )
    assert calls(here) == {"<module>": 1, "step": 3}


def test_the_module_passes_arguments_on(here, installed):
    def run(*arguments, **how):
        return here.run(DEBIAN, "-O", "-m", "rexec", *arguments, env=installed, **how)

    assert run(TRACED, "-m", "--", "x.py").stdout == "300 ['-m', '--', 'x.py'] __main__\n"
    assert run("-q", "-c", "print(__debug__); exit(3)", status=3).stdout == "False\n"
    assert run("-m", "json.tool", "--help").stdout.startswith("usage:")
    assert run("-q", status=1).stderr.startswith("usage: python -m rexec")
