"""Ranks and sizes. Only the MPIs' launchers are run; of the others, there are the variables."""

import json
import os
import struct
import time

import pytest
from harness import REXEC, ROOT
from harness.build import build
from harness.mpis import MPICH
from harness.same import warnings

IN_SRUN = "SLURM_JOB_ID=9 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0"
IN_MPIRUN = "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 PMIX_NAMESPACE=n"
TORCH = "RANK={0} WORLD_SIZE=2 MASTER_ADDR=h MASTER_PORT=1"
LAUNCHERS = {
    "Slurm": "SLURM_PROCID={0} SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=9 SLURM_STEP_ID=0",
    "PALS": "PALS_RANKID={0} PALS_APID=x PALS_APINFO=apinfo",
    "Flux": "FLUX_TASK_RANK={0} FLUX_JOB_SIZE=2 FLUX_JOB_ID=ƒ2Ab",
    "Flux, on a Cray": "FLUX_TASK_RANK={0} FLUX_JOB_SIZE=2 FLUX_JOB_ID=f PALS_RANKID={0}",
    "Flux, in mpirun": "FLUX_TASK_RANK={0} FLUX_JOB_SIZE=2 FLUX_JOB_ID=f " + IN_MPIRUN,
    "jsrun": "JSM_NAMESPACE_RANK={0} JSM_NAMESPACE_SIZE=2 LSB_JOBID=4",
    "torchrun": TORCH + " TORCHELASTIC_RUN_ID=none TORCHELASTIC_RESTART_COUNT={0}",
    "DeepSpeed": TORCH + " CROSS_RANK=0 LOCAL_RANK={0} " + IN_SRUN,
    "Hydra": "PMI_RANK={0} PMI_SIZE=2 MPI_LOCALRANKID=0 I_MPI_HYDRA_UUID=u",
    "mpirun_rsh": "MV2_COMM_WORLD_RANK={0} MV2_COMM_WORLD_SIZE=2 MPIRUN_ID=5 " + IN_SRUN,
    "Open MPI": "OMPI_COMM_WORLD_RANK={0} OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=n " + IN_SRUN,
}


def variables(text):
    return dict(pair.split("=") for pair in text.split())


def run_rank(here, launcher, rank, ticks, more=""):
    env = variables(LAUNCHERS[launcher].format(rank) + " " + more)
    return here.rexec("-o", "of-%size%", build("ticks.c"), ticks, env=env)


def profiles(here):
    return type(here)(here / "of-2").profiles()


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_each_launchers_variables_give_the_rank_the_size_and_the_job(here, launcher):
    (here / "apinfo").write_bytes(bytes(80) + struct.pack("i", 2))
    for rank in range(2):
        run_rank(here, launcher, rank, rank + 1)
    assert [profile.calls()["sem_wait"] for profile in profiles(here)] == [1, 2]
    assert profiles(here)[1].metadata["rexec Launcher"] == launcher.split(",")[0]
    assert len(here.names("of-2/rexec.data/2*")) == 1


def test_jobs_of_two_flux_instances_are_not_mixed(here):
    for rank in range(2):
        run_rank(here, "Flux", rank, 1, f"FLUX_JOB_ID_PATH=/instance{rank}/f")
    assert len(here.names("of-2/rexec.data/2*")) == 2


def test_each_restart_of_torchruns_workers_is_a_run(here):
    for ticks in [1, 2]:
        for rank in range(2):
            run_rank(here, "torchrun", rank, ticks)
    assert len(here.names("of-2/rexec.data/2*/rank.*")) == 4
    assert [profile.calls()["sem_wait"] for profile in profiles(here)] == [2, 2]


def test_mpirun_inside_flux_is_the_launcher(here):
    outer = variables("FLUX_TASK_RANK=0 FLUX_JOB_SIZE=1 FLUX_JOB_ID=f")
    here.mpirun(MPICH, 2, build("ticks.c"), 1, env=outer)
    assert [it.metadata["rexec Launcher"] for it in here.profiles()] == ["Hydra"] * 2


def test_hydra_with_a_pmi_port_gives_no_size_but_mpi_does(here):
    ring = build(ROOT / "examples/ring_c.c", mpi=MPICH)
    result = here.run(*MPICH.launch(3), "-pmi-port", REXEC, ring, env=variables(IN_SRUN))
    assert not warnings(result) and len(here.runs()) == 1
    assert [here.profile(rank).calls()["MPI_Send"] for rank in range(3)] == [10] * 3
    (here / "rexec.data/latest/rank.2").rename(here / "lost")
    result = here.rexec("report", "--json")
    assert "rank 2" in warnings(result)[0] and json.loads(result.stdout)["rank_count"] == 2


def test_a_rank_that_never_started_does_not_shift_later_jobs(here):
    run_rank(here, "torchrun", 0, 1)
    for path in here.path.glob("of-2/rexec.data/.jobs/*/0/value"):
        os.utime(path, (time.time() - 60,) * 2)
    for rank in range(2):
        run_rank(here, "torchrun", rank, 2)
    assert [profile.calls()["sem_wait"] for profile in profiles(here)] == [2, 2]


def test_finish_takes_the_run_of_its_own_job(here):
    for job in ["1", "2"]:
        here.rexec("--run-name", f"of-{job}", "true", env={"SLURM_JOB_ID": job})
    assert "in rexec.data/of-1" in here.rexec("finish", env={"SLURM_JOB_ID": "1"}).stderr
