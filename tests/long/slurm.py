"""Jobs under a real Slurm of one node, with cgroups. It needs scripts/slurm-sandbox.sh."""

import os

import pytest
from harness import REXEC, ROOT
from harness.build import build
from harness.deaths import assert_all_is_kept
from harness.folder import Folder, wait_until
from harness.mpis import MPICH, OPEN_MPI

CONFIGURATION = """ClusterName=test
SlurmctldHost=localhost
AuthType=auth/none
CredType=cred/none
SlurmUser=root
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
ProctrackType=proctrack/cgroup
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=localhost CPUs=8
PartitionName=all Nodes=ALL Default=YES State=UP
"""


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    """The environment in which Slurm's commands find it."""
    state = Folder(tmp_path_factory.mktemp("slurm"))
    (state / "slurm.conf").write_text(CONFIGURATION.format(folder=state.path))
    (state / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    env = {"SLURM_CONF": str(state / "slurm.conf"), "PATH": os.environ["PATH"] + ":/usr/sbin"}
    daemons = [
        state.start(name, "-D", env=env, stdout=None, stderr=None)
        for name in ["slurmctld", "slurmd"]
    ]
    wait_until(lambda: "idle\n" in state.run("sinfo", "-ho%t", env=env, status=None).stdout)
    yield env
    for daemon in daemons:
        daemon.terminate()
        daemon.wait()


def submit(here, slurm, mpi, *command, script='$SRUN "$@"'):
    plugin = {OPEN_MPI.name: "pmix", MPICH.name: "pmi2"}[mpi.name]
    (here / "job.sh").write_text(f"#!/bin/sh\nSRUN='srun --mpi={plugin} -K'\n{script}\n")
    batch = ["sbatch", "--wait", "--ntasks=2", "--time=1", "--output=log", "job.sh"]
    result = here.run(*batch, REXEC, *command, env=slurm | mpi.environment, status=None)
    wait_until(lambda: not here.run("squeue", "-h", env=slurm).stdout)
    print((here / "log").read_text())
    return result.returncode


def signalled(name):
    """A script that has the step signalled once it is stuck, and its checkpoints know it."""
    wait = "until grep -q stuck log; do sleep 0.1; done; sleep 2"
    return f'({wait}; scancel {name} $SLURM_JOB_ID.0) &\n$SRUN "$@"'


def test_a_job_that_ends_normally(here, slurm, mpi):
    assert submit(here, slurm, mpi, build(ROOT / "examples/ring_c.c", mpi=mpi)) == 0
    assert [here.profile(rank).calls()["MPI_Send"] for rank in range(2)] == [10, 10]
    assert here.profile().metadata["rexec Launcher"] == "Slurm" and len(here.runs()) == 1
    assert here.query("select count(*) from arrows") == [[(20,)]]


def test_the_time_limit(here, slurm):
    assert submit(here, slurm, OPEN_MPI, build("deaths.c", mpi=OPEN_MPI), "hang") != 0
    assert "DUE TO TIME LIMIT" in (here / "log").read_text()
    assert assert_all_is_kept(here) == ["killed by SIGTERM"] * 2


def test_scancel_of_the_job(here, slurm, mpi):
    script = signalled("").replace(".0)", ")")
    submit(here, slurm, mpi, build("deaths.c", mpi=mpi), "hang", script=script)
    assert assert_all_is_kept(here) == ["killed by SIGTERM"] * 2


def test_kill_and_then_finish(here, slurm, mpi):
    script = signalled("--signal=KILL") + f"\n{REXEC} finish"
    assert submit(here, slurm, mpi, build("deaths.c", mpi=mpi), "hang", script=script) == 0
    assert_all_is_kept(here)


@pytest.mark.parametrize("way", ["fault", "abort", "MPI_Abort", "exit", "_exit", "SIGKILL_later"])
def test_a_failure_and_then_finish(here, slurm, mpi, way):
    script = f'$SRUN "$@" && exit 1\n{REXEC} finish'
    assert submit(here, slurm, mpi, build("deaths.c", mpi=mpi), way, script=script) == 0
    assert_all_is_kept(here)
