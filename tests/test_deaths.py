"""Each row of the table in docs/safety.md."""

import time
from signal import SIGINT, SIGKILL, SIGTERM

import pytest
from harness import REXEC
from harness.build import build, line_of
from harness.deaths import assert_all_is_kept
from harness.folder import wait_until
from harness.mpis import OPEN_MPI
from harness.processes import COLLECTOR, KERNEL_TELLS_SIGNALS, processes, send, wait_for_all

AS_PID_1 = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]


def start(here, mpi, way, *options, env=None):
    command = [*mpi.launch(2), REXEC, *options, build("deaths.c", mpi=mpi), way]
    return here.start(*command, env=mpi.environment | (env or {}))


def start_stuck(here, mpi, *options):
    job = start(here, mpi, "hang", *options)
    assert job.stdout.readline() == "stuck\n"
    return job


def end(here, job):
    result = here.finish(job, status=None)
    wait_for_all(here)
    return result


def is_a_kill(ending):
    is_unknown = ending == "ended without calling exit" and not KERNEL_TELLS_SIGNALS
    return ending.startswith("killed by SIG") or is_unknown


@pytest.mark.parametrize(("way", "signal"), [("fault", "SIGSEGV"), ("abort", "SIGABRT")])
def test_a_crash(here, mpi, way, signal):
    result = end(here, start(here, mpi, way))
    assert result.returncode != 0
    bystander, culprit = assert_all_is_kept(here)
    assert is_a_kill(bystander) and culprit == f"crashed with {signal}"
    stack = here.profile(1).metadata["rexec Crash Stack"]
    assert way != "fault" or stack.startswith(f"die (deaths.c:{line_of('deaths.c', 'fault')})")
    assert "< main (deaths.c:" in stack
    assert result.stderr.count(f"rexec: rank 1: crashed with {signal} in ") == 1
    assert f"rank 1: crashed with {signal} in " in here.rexec("export", "--format", "tau").stderr
    assert mpi != OPEN_MPI or "*** End of error message ***" in result.stderr


def test_mpi_abort(here, mpi):
    assert end(here, start(here, mpi, "MPI_Abort")).returncode != 0
    assert is_a_kill(assert_all_is_kept(here)[0])
    assert here.profile(1).metadata["rexec Unfinished Calls"] == "MPI_Abort"


@pytest.mark.parametrize("way", ["exit", "_exit"])
def test_an_exit_without_finalize(here, mpi, way):
    assert end(here, start(here, mpi, way)).returncode != 0
    assert assert_all_is_kept(here)[1] == "exited with status 7"


def test_sigkill_as_from_the_oom_killer(here, mpi):
    assert end(here, start(here, mpi, "SIGKILL")).returncode != 0
    assert all(map(is_a_kill, assert_all_is_kept(here)))


def test_a_kill_behind_a_wrapper(here, mpi):
    command = ["sh", "-c", '"$@"; exit', "sh", build("deaths.c", mpi=mpi), "SIGKILL"]
    end(here, here.start(*mpi.launch(2), REXEC, *command, env=mpi.environment))
    assert all(map(is_a_kill, assert_all_is_kept(here)))


def test_a_kill_at_the_very_start(here):
    here.rexec("sh", "-c", "kill $$", status=-SIGTERM)
    assert is_a_kill(here.profile().metadata["rexec Ending"])


@pytest.mark.parametrize("signal", [SIGINT, SIGTERM, SIGKILL], ids=lambda signal: signal.name)
def test_a_signal_to_the_launcher(here, mpi, signal):
    job = start_stuck(here, mpi)
    job.send_signal(signal)
    if signal == SIGKILL:
        # Whether ranks outlive their launcher is up to their MPI.
        job.wait()
        send(SIGKILL, processes(here, "deaths"))
    end(here, job)
    assert_all_is_kept(here)


def test_the_launchers_time_limit(here, mpi):
    result = end(here, start(here, mpi, "hang", env={"MPIEXEC_TIMEOUT": "5"}))
    assert result.stdout.startswith("stuck\n")
    assert all(map(is_a_kill, assert_all_is_kept(here)))


def test_a_scheduler_sends_term_to_every_process_and_then_kill(here, mpi):
    job = start_stuck(here, mpi)
    send(SIGTERM, processes(here))
    wait_until(lambda: not processes(here, COLLECTOR))
    send(SIGKILL, processes(here))
    end(here, job)
    assert all(map(is_a_kill, assert_all_is_kept(here)))


def test_kill_for_every_process_and_then_finish(here, mpi):
    job = start_stuck(here, mpi, "--callpath")
    time.sleep(2)
    send(SIGKILL, processes(here, COLLECTOR) + processes(here))
    end(here, job)
    assert not here.profiles() and "unfinished" in here.rexec("ls").stdout
    assert "ranks 0-1 stops before the program's end" in here.rexec("finish").stderr
    assert assert_all_is_kept(here) == ["still running"] * 2
    assert any("=>" in name for name in here.profile().timers)
    assert "complete" in here.rexec("ls").stdout


def test_term_saves_the_latest_calls_of_a_program_that_ignores_it(here):
    job = here.start(REXEC, "env", "--ignore-signal=TERM", build("ticks.c"), 5, "never")
    assert job.stdout.readline() == "ticked\n"
    send(SIGTERM, processes(here))
    time.sleep(0.5)
    send(SIGKILL, processes(here, COLLECTOR) + processes(here))
    end(here, job)
    here.rexec("finish")
    assert here.profile().calls()["sem_wait"] == 5


@pytest.mark.parametrize("command", [["cp", "-a"], ["mv"]], ids=["copied", "moved"])
def test_finish_follows_a_folder(here, command):
    job = here.start(REXEC, "-o", "old", build("ticks.c"), 5, "never")
    assert job.stdout.readline() == "ticked\n"
    time.sleep(2)
    send(SIGKILL, processes(here, COLLECTOR) + processes(here))
    end(here, job)
    here.run(*command, "old", "new")
    assert "output folder" not in here.rexec("finish", "-o", "new").stderr
    assert here.names("new/profile.*") == ["profile.0.0.0"] and not here.names("old/profile.*")


def test_finish_leaves_a_live_run_alone(here):
    job = here.start(REXEC, build("ticks.c"), 5, "go")
    wait_until((here / "rexec.data/latest").exists)
    assert "still being recorded" in here.rexec("finish", status=1).stderr
    (here / "go").touch()
    assert "warning" not in here.finish(job).stderr


@pytest.mark.parametrize(
    ("ending", "status"), [("exit 3", 3), ("kill -KILL $$", 137), ("kill -SEGV $$", 139)]
)
def test_as_pid_1(here, ending, status):
    script = f"{build('ticks.c')} 5; (sleep 0.1 &); sleep 0.3; grep -c Z.*zombie /proc/*/status; "
    result = here.run(*AS_PID_1, REXEC, "sh", "-c", script + ending, status=status)
    assert ":1" not in result.stdout and "warning" not in result.stderr
    assert here.query("select count(*) from slice where name = 'sem_wait'") == [[(5,)]]


def test_pid_1_passes_a_containers_stop_on(here):
    job = here.start(*AS_PID_1, REXEC, build("ticks.c"), 5, "never")
    assert job.stdout.readline() == "ticked\n"
    send(SIGTERM, processes(here, "rexec"))
    here.finish(job, status=128 + SIGTERM)
    assert here.profile().calls()["sem_wait"] == 5


@pytest.mark.parametrize("scheduler", [{}, {"PBS_JOBID": "1"}], ids=["alone", "in a scheduler"])
@pytest.mark.parametrize(("way", "status"), [("fault", 139), ("exit", 7), ("MPI_Abort", 7)])
def test_the_job_has_the_status_of_its_first_failure(here, way, status, scheduler):
    here.mpirun(
        OPEN_MPI, 2, build("deaths.c", mpi=OPEN_MPI), way, "both", env=scheduler, status=status
    )
    wait_for_all(here)
