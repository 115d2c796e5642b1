"""Programs that start others: each process has its own counts."""

import sys
from signal import SIGKILL

import pytest
from harness import REXEC, ROOT
from harness.build import build
from harness.processes import COLLECTOR, processes, send, wait_for_all

WAYS = ["fork", "_Fork", "fork-exec", "vfork", "posix_spawn", "system", "popen", "daemon", "exec"]
POOL = """
import ctypes, multiprocessing, sys
def tick(count):
    libc, barrier = ctypes.CDLL(None), ctypes.create_string_buffer(32)
    libc.pthread_barrier_init(barrier, None, 1)
    for _ in range(count): libc.pthread_barrier_wait(barrier)
if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    workers = [context.Process(target=tick, args=[count]) for count in (1000, 2000)]
    for worker in workers: worker.start()
    for worker in workers: worker.join()
"""


def ticking(here, call="sem_wait"):
    profiles = zip(here.names("profile.*"), here.profiles(), strict=True)
    return {name: it.calls()[call] for name, it in profiles if call in it.calls()}


@pytest.mark.parametrize("way", WAYS)
def test_parent_and_child_have_their_own_calls_heap_and_samples(here, way):
    assert "warning" not in here.rexec("-ebs", build("family.c"), way).stderr
    working = [profile for profile in here.profiles() if "sem_wait" in profile.calls()]
    assert sorted(profile.calls()["sem_wait"] for profile in working) == [7, 103]
    for profile in working:
        blocks = int(profile.metadata["rexec Heap Bytes Allocated"]) // 1000
        assert blocks in ([7] if profile.calls()["sem_wait"] == 7 else range(100, 110))
        assert any(name.startswith("[SAMPLE] work") for name in profile.timers)


@pytest.mark.parametrize("last", ['"$@"; true', 'exec "$@"'], ids=["child", "exec"])
def test_the_program_behind_a_wrapper_is_process_0(here, mpi, last):
    (here / "wrapper").write_text(f"#!/bin/bash\nname=$(hostname | cut -c 1)\n{last}\n")
    (here / "wrapper").chmod(0o755)
    here.mpirun(mpi, 2, "./wrapper", build(ROOT / "examples/ring_c.c", mpi=mpi))
    assert [here.profile(rank).calls()["MPI_Send"] for rank in range(2)] == [10, 10]
    assert here.query("select count(*) from arrows") == [[(20,)]]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_pythons_multiprocessing(here, method):
    (here / "pool.py").write_text(POOL)
    assert "warning" not in here.rexec(sys.executable, "pool.py", method).stderr
    assert sorted(ticking(here, "pthread_barrier_wait").values()) == [1000, 2000]


def test_workers_of_a_launcher_under_rexec_keep_their_ranks_over_a_restart(here):
    here.rexec(sys.executable, ROOT / "tests/programs/elastic.py", build("ticks.c"))
    counts = ticking(here)
    # The launcher comes after rank 0's workers.
    counts.pop("profile.0.2.0", None)
    assert counts == {
        "profile.0.0.0": 1,
        "profile.0.1.0": 11,
        "profile.1.0.0": 2,
        "profile.1.1.0": 12,
    }
    assert here.rexec("ls").stdout.splitlines()[1].split()[2] == "2"


@pytest.mark.parametrize("prefix", [[], ["env", "A=1"]], ids=["bare", "behind env"])
def test_rexec_before_mpirun_gets_a_hint_and_still_records(here, mpi, prefix):
    ring = build(ROOT / "examples/ring_c.c", mpi=mpi)
    result = here.rexec(*prefix, *mpi.launch(2), ring, env=mpi.environment)
    assert f"put rexec after it: {mpi.launcher[0]} -n 4 rexec" in result.stderr
    assert [here.profile(rank).calls()["MPI_Send"] for rank in range(2)] == [10, 10]


def test_a_lingering_child_neither_holds_the_job_up_nor_comes_to_harm(here):
    ticks = build("ticks.c")
    later = f"({ticks} 5 go; {ticks} 1000000; touch survived) > out 2>&1"
    result = here.rexec("sh", "-c", f"{later} & until test -s out; do sleep 0.01; done")
    assert "children ran on" in result.stderr and list(ticking(here).values()) == [5]
    assert processes(here, "ticks") and not processes(here, COLLECTOR)
    (here / "go").touch()
    wait_for_all(here)
    assert (here / "out").read_text() == "ticked\n" * 2 and (here / "survived").exists()


def test_an_exec_that_drops_the_preload_gets_a_warning(here):
    result = here.rexec("sh", "-c", f"{build('ticks.c')} 1; exec env -i {build('ticks.c')} 2")
    assert result.stdout == "ticked\n" * 2 and "execs one that is not" in result.stderr


@pytest.mark.parametrize("form", ["execl", "execlp", "execle", "execv"])
def test_a_failed_exec_does_not_end_the_recording(here, form):
    result = here.rexec(build("execs.c"), form, "/missing", status=-SIGKILL)
    assert "warning" not in result.stderr and "exec" not in here.profile().metadata["rexec Ending"]


@pytest.mark.parametrize("form", ["execl", "execlp", "execle", "execv"])
def test_an_exec_keeps_its_arguments_and_environment(here, form):
    whose = "given" if form == "execle" else "inherited"
    result = here.rexec(build("execs.c"), form, "/bin/sh", env={"WHOSE": "inherited"})
    assert result.stdout == f"{whose} 1 2 3 4 5 6\n"


def test_the_last_of_a_rank_scripts_commands_gets_the_folder(here, mpi):
    first = f'{REXEC} sh -c "sleep 0.$PMI_RANK$OMPI_COMM_WORLD_RANK"; exec {REXEC} "$0"'
    ring = build(ROOT / "examples/ring_c.c", mpi=mpi)
    here.run(*mpi.launch(3), "sh", "-c", first, ring, env=mpi.environment)
    assert [here.profile(rank).calls()["MPI_Send"] for rank in range(3)] == [10] * 3


def test_rexec_inside_rexec_records_each_call_once(here):
    here.rexec("-o", "outer", REXEC, build("ticks.c"), 5)
    wait_for_all(here)
    assert ticking(here) == {"profile.0.0.0": 5}


def test_a_killed_child_keeps_its_calls(here):
    job = here.start(REXEC, "sh", "-c", f"{build('ticks.c')} 5 never; true")
    assert job.stdout.readline() == "ticked\n"
    send(SIGKILL, processes(here, "ticks"))
    here.finish(job)
    assert list(ticking(here).values()) == [5]
