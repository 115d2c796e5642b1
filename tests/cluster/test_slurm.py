"""The column for Slurm with cgroups in docs/safety.md. Its way of ending a step is imitated here;
tests/long/slurm.py has the real thing."""

import pytest
from harness.build import build
from harness.cluster import AS_A_TASK
from harness.deaths import assert_all_is_kept
from harness.folder import wait_until
from harness.mpis import OPEN_MPI

SPOOL = ["--spool", "/dev/shm/spool"]
KILL_ON_BAD_EXIT = ["env", "KILL_ON_BAD_EXIT=1"]


def start(hosts, mpi, way, *options, prefix=()):
    program = build("deaths.c", mpi=mpi)
    job = hosts.start(*hosts.mpirun(mpi, 2), *prefix, *AS_A_TASK, "rexec", *options, program, way)
    assert way != "hang" or job.stdout.readline() == "stuck\n"
    return job


def await_checkpoints(hosts):
    def serials():
        files = hosts.server.path.glob("rexec.data/latest/rank.*/checkpoint.*")
        return sum(int.from_bytes(file.read_bytes()[8:16], "little") for file in files)

    goal = serials() + 12
    wait_until(lambda: serials() >= goal)


@pytest.mark.parametrize("options", [[], SPOOL], ids=["shared", "spooled"])
def test_the_time_limit_or_scancel(cluster, options):
    hosts = cluster(0, 30)
    job = start(hosts, OPEN_MPI, "hang", *options)
    hosts.signal_step("TERM")
    hosts.end_step(job, status=143)
    assert assert_all_is_kept(hosts.server) == ["killed by SIGTERM"] * 2
    assert "failed" in hosts.rexec("ls").stdout


@pytest.mark.parametrize(
    ("way", "ending"),
    [
        ("fault", "crashed with SIGSEGV"),
        ("abort", "crashed with SIGABRT"),
        ("MPI_Abort", "exited with status 7"),
        ("exit", "exited with status 7"),
        ("_exit", "exited with status 7"),
    ],
)
def test_a_failure_for_which_the_others_are_killed(cluster, mpi, way, ending):
    hosts = cluster(0, 30)
    hosts.end_step(start(hosts, mpi, way, prefix=KILL_ON_BAD_EXIT))
    assert hosts.server.profile(1).metadata["rexec Ending"] == ending
    hosts.rexec("report")
    assert_all_is_kept(hosts.server)


def test_a_failure_for_which_the_others_get_term(cluster):
    hosts = cluster(0, 30)
    hosts.end_step(start(hosts, OPEN_MPI, "fault"))
    hosts.rexec("finish")
    assert assert_all_is_kept(hosts.server)[1] == "crashed with SIGSEGV"


@pytest.mark.parametrize("command", ["finish", "report"])
def test_kill_for_every_process(cluster, command):
    hosts = cluster(0, 30)
    job = start(hosts, OPEN_MPI, "hang")
    await_checkpoints(hosts)
    hosts.signal_step("KILL")
    hosts.end_step(job)
    assert not hosts.server.profiles()
    assert "ranks 0-1 stops before the program's end" in hosts.rexec(command).stderr
    assert assert_all_is_kept(hosts.server) == ["still running"] * 2
    assert "complete" in hosts.rexec("ls").stdout


def test_kill_of_one_rank(cluster):
    hosts = cluster(0, 30)
    hosts.end_step(start(hosts, OPEN_MPI, "SIGKILL_later", prefix=KILL_ON_BAD_EXIT))
    hosts.rexec("finish")
    assert_all_is_kept(hosts.server)


def test_finish_fetches_what_is_left_in_spools(cluster):
    hosts = cluster(0, 30)
    job = start(hosts, OPEN_MPI, "hang", *SPOOL)
    await_checkpoints(hosts)
    hosts.signal_step("KILL")
    hosts.end_step(job)
    said = hosts.rexec("finish").stderr
    assert "the timelines of rank 1 are still on their hosts, as in h2:/dev/shm/spool/" in said
    hosts.wait(hosts.srun(1, hosts.hosts, "rexec", "finish"))
    assert_all_is_kept(hosts.server)
    assert [hosts.run("ls", "/dev/shm/spool", host=it).stdout for it in hosts.hosts] == ["", ""]


def test_the_survivors_of_a_lost_host_write_the_outputs(cluster):
    hosts, go = cluster(0, 30), "server/go"
    lose = 'test "$SLURM_PROCID" = 1 || STEP=/dev/shm; exec "$@"'
    program = [build("ticks.c"), 5, hosts.here / go]
    survivor, lost = hosts.srun(
        0, hosts.hosts, "sh", "-c", lose, "sh", *AS_A_TASK, "rexec", *program
    )
    assert survivor.stdout.readline() == lost.stdout.readline() == "ticked\n"
    await_checkpoints(hosts)
    hosts.signal_step("KILL")
    hosts.wait([lost], status=137)
    (hosts.here / go).touch()
    assert "the recording of rank 1 stops before the program's end" in hosts.wait([survivor])[1]
    assert hosts.server.query("select count(*) from slice where name = 'sem_wait'") == [[(10,)]]
