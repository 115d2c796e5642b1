"""The first finding has the true cause, its place and its cost."""

import json
import sys

import pytest
from harness import ROOT
from harness.build import build, line_of
from harness.findings import blaming_the_code, is_in, report
from harness.mpis import OPEN_MPI

TWO_THREADS = {"OMP_NUM_THREADS": "2"}
TASKS = ROOT / "tests/programs/causes/tasks.py"


def transport(here, mode, *options):
    """Returns the seconds for which the ranks have waited, and have been stopped."""
    program = build("causes/transport.F90", "-fno-inline", mpi=OPEN_MPI)
    lines = here.mpirun(OPEN_MPI, 2, *options, program, mode).stdout.splitlines()
    return [sum(float(line.split()[column]) for line in lines) for column in (0, 1)]


def teams(compiler="g++"):
    return build("causes/teams.cpp", "-fopenmp", "-lstdc++", compiler=compiler)


@pytest.mark.alone
@pytest.mark.parametrize(
    "mode, cause, function, culprits",
    [
        ("uneven", "uneven_work", "chemistry", [1]),
        ("serial", "serial_code", "chemistry", [0]),
        ("one_sleeps", "sleep", "poll_coupler", [1]),
    ],
)
def test_a_wait_is_put_down_to_what_the_late_rank_did(here, mode, cause, function, culprits):
    waited, _ = transport(here, mode)
    found = report(here)
    [first] = blaming_the_code(found)
    assert first == found["findings"][0] and first["kind"] == "collective_wait"
    assert (first["cause"], first["caused_by"]) == (cause, culprits) and is_in(first, function)
    assert first["seconds"] == pytest.approx(waited, rel=0.2)
    assert first["gain_seconds"] == pytest.approx(0.6 if cause == "sleep" else 0.3, rel=0.25)
    assert function in found["verdict"]
    if mode != "serial":
        assert {it["call"] for it in first["waits"]} >= {"MPI_Allreduce", "MPI_Barrier"}


@pytest.mark.alone
def test_a_start_up_that_every_rank_repeats_is_serial(here):
    transport(here, "replicated")
    [first] = blaming_the_code(report(here))
    assert (first["kind"], first["cause"]) == ("replicated_startup", "serial_code")
    assert is_in(first, "chemistry")
    assert [first["seconds"], first["gain_seconds"]] == pytest.approx([0.8, 0.4], rel=0.2)


@pytest.mark.alone
def test_totals_alone_give_the_cause_too(here):
    transport(here, "uneven", "--no-trace")
    first = report(here)["findings"][0]
    assert (first["kind"], first["cause"]) == ("load_imbalance", "uneven_work")
    assert is_in(first, "chemistry")


@pytest.mark.alone
def test_delays_that_move_between_ranks_are_noise(here):
    waited, _ = transport(here, "moving")
    found = report(here)
    assert found["findings"][0]["cause"] == "noise" and not blaming_the_code(found)
    assert found["findings"][0]["seconds"] == pytest.approx(waited, rel=0.25)


@pytest.mark.alone
@pytest.mark.parametrize("mode, function", [("sleep", "poll_coupler"), ("child", "archive")])
def test_ranks_that_all_sleep(here, mode, function):
    _, stopped = transport(here, mode)
    found = report(here)
    first = found["findings"][0]
    assert first["cause"] == "sleep" and is_in(first, function)
    assert first["seconds"] == pytest.approx(stopped, rel=0.2)
    assert found["efficiency"]["overall"] < 0.7
    assert sum(found["compute_parts"].values()) == pytest.approx(found["time"]["compute"])


def test_healthy_programs_are_not_blamed_however_busy_the_machine_is(here):
    transport(here, "healthy")
    assert blaming_the_code(report(here)) == []
    here.rexec(teams(), "healthy", env=TWO_THREADS)
    assert blaming_the_code(report(here)) == []


@pytest.mark.alone
def test_blocked_time_has_its_kind_and_its_stack(here):
    asleep, on_disk, on_a_pipe = map(float, here.rexec(teams(), "blocked").stdout.split())
    found = report(here)
    parts = found["compute_parts"]
    # The child that sleeps is a process of the program too.
    assert parts["asleep"] - 0.65 < asleep < parts["asleep"] + 0.05
    assert parts["disk"] == pytest.approx(on_disk, rel=0.15, abs=0.03)
    assert parts["blocked"] == pytest.approx(on_a_pipe, rel=0.15)
    assert parts["user"] > 0.06 and parts["unknown"] < 0.1
    by_kind = {it["kind"]: it for it in found["findings"]}
    assert is_in(by_kind["sleep"], "back_off") and is_in(by_kind["stream_wait"], "take_line")
    assert by_kind["sleep"]["seconds"] == pytest.approx(asleep, rel=0.15)


@pytest.mark.alone
@pytest.mark.parametrize("compiler", ["g++", "clang"])
@pytest.mark.parametrize("mode", ["critical", "lock", "nested"])
def test_openmps_locks_are_contention(here, compiler, mode):
    here.rexec(teams(compiler), mode, env=TWO_THREADS)
    [first] = blaming_the_code(report(here))
    assert (first["kind"], first["cause"]) == ("lock_contention", "lock")
    line = int(first["where"][0].rstrip(")").rsplit(":")[-1])
    assert abs(line - line_of("causes/teams.cpp", mode)) <= 1
    assert first["seconds"] == pytest.approx(0.6, rel=0.25)


@pytest.mark.alone
@pytest.mark.parametrize(
    "mode, compiler", [("serial", "g++"), ("serial", "clang"), ("phases", "g++")]
)
def test_serial_code_before_threads(here, mode, compiler):
    here.rexec(teams(compiler), mode, env=TWO_THREADS)
    found = report(here)
    [first] = blaming_the_code(found)
    assert first["cause"] == "serial_code" and is_in(first, "factorise")
    assert [first["seconds"], first["gain_seconds"]] == pytest.approx([0.5, 0.25], rel=0.2)
    assert found["efficiency"]["parallel"] < 0.8


@pytest.mark.alone
def test_spinning_is_waiting(here):
    here.rexec(teams(), "spin")
    found = report(here)
    [first] = blaming_the_code(found)
    assert first["cause"] == "uneven_work" and is_in(first, "factorise")
    assert found["compute_parts"]["spinning"] == pytest.approx(0.5, rel=0.3)
    assert found["efficiency"]["parallel"] < 0.8


@pytest.mark.alone
def test_a_pools_processes_are_workers(here):
    here.rexec(sys.executable, TASKS, "pool")
    found = report(here)
    first = found["findings"][0]
    assert first["cause"] == "uneven_work" and is_in(first, "simulate")
    assert first["seconds"] == pytest.approx(0.8, rel=0.2)
    assert first["gain_seconds"] == pytest.approx(0.4, rel=0.2) and first["predicted_gain"] is None
    for question in ["--balance", "--faster=simulate=50%"]:
        [answer] = json.loads(here.rexec("whatif", question, "--json").stdout)["scenarios"]
        assert answer["seconds"] is None and answer["reason"]
    assert found["efficiency"]["load_balance"] < 0.75
    here.rexec(sys.executable, TASKS, "even")
    assert "uneven_work" not in [it["cause"] for it in report(here)["findings"]]


def test_a_sleep_in_python(here):
    here.rexec(sys.executable, TASKS, "sleep")
    first = blaming_the_code(report(here))[0]
    assert first["cause"] == "sleep" and is_in(first, "await_input")
    assert 0.55 < first["seconds"] < 1.2
