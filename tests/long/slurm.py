"""Jobs under a real Slurm of one node. scripts/long-test.sh gives it a network of its own."""

import os

import pytest
from harness import REXEC, ROOT
from harness.build import build
from harness.folder import Folder, wait_until
from harness.mpis import MPICH, OPEN_MPI
from harness.processes import wait_for_all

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
ProctrackType=proctrack/linuxproc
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
    # Unlike v2, it touches nothing until a job needs it.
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


def submit(here, slurm, mpi, *command):
    plugin = {OPEN_MPI.name: "pmix", MPICH.name: "pmi2"}[mpi.name]
    (here / "job.sh").write_text(f'#!/bin/sh\nsrun --mpi={plugin} "$@"\n')
    batch = ["sbatch", "--wait", "--ntasks=2", "--time=1", "--output=log", "job.sh"]
    result = here.run(*batch, REXEC, *command, env=slurm | mpi.environment, status=None)
    print((here / "log").read_text())
    return result.returncode


def test_a_job_that_ends_normally(here, slurm, mpi):
    assert submit(here, slurm, mpi, build(ROOT / "examples/ring_c.c", mpi=mpi)) == 0
    assert [here.profile(rank).calls()["MPI_Send"] for rank in range(2)] == [10, 10]
    assert here.profile().metadata["rexec Launcher"] == "Slurm" and len(here.runs()) == 1
    assert here.query("select count(*) from arrows") == [[(20,)]]


def test_a_job_that_hits_its_time_limit(here, slurm, mpi):
    assert submit(here, slurm, mpi, build("deaths.c", mpi=mpi), "hang") != 0
    wait_for_all(here)
    assert "DUE TO TIME LIMIT" in (here / "log").read_text()
    assert [here.profile(rank).calls()["MPI_Barrier"] for rank in range(2)] == [100, 100]
    assert here.profile().metadata["rexec Unfinished Calls"] == "MPI_Sendrecv"
    assert here.query("select count(*) from arrows") == [[(1,)]]
