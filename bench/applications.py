"""Real programs, timed from `mpirun`'s start to its end, with all of rexec's outputs."""

import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

from calls import EZTRACE, FLOOR
from model import BARE, MPIRUN, PROGRAMS, REXEC, Case, Run, rexec

TWO_RANKS = [*MPIRUN, "2"]
# Each runs for 5 to 10 s on the machine of the manual: a long run would see its speed drift.
MELT_STEPS = 8000
HPCC_ORDER = 3000
WATER_STEPS = 2000
PETSC_STEPS = 600_000


def melt(steps: int) -> Case:
    text = Path("/usr/share/lammps/examples/melt/in.melt").read_text()
    inputs = {"in.melt": re.sub(r"(?m)^run\s.*", f"run {steps}", text)}
    command = ["lmp", "-log", "none", "-in", "in.melt"]
    tools = [BARE, rexec(r'^"MPI_Send\(\)  " \d{4}')]
    return Case("lammps", "s", TWO_RANKS, command, tools, wall_time, inputs)


def hpcc(order: int) -> Case:
    text = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
    for name, value in [("Ns", order), ("Ps", 1), ("Qs", 2)]:
        text = re.sub(rf"(?m)^\d+(?= +{name}$)", str(value), text)
    tools = [BARE, FLOOR, rexec(r'^"MPI_Testany\(\)  " \d{4}')]
    return Case("hpcc", "s", TWO_RANKS, ["hpcc"], tools, wall_time, {"hpccinf.txt": text})


def polling_case() -> Case:
    """hpcc's worst phase, which the whole job's noise hides: a poll for each update of a table."""

    def seconds(run: Run) -> float:
        text = (run.folder / "hpccoutf.txt").read_text()
        return sum(map(float, re.findall(r"MPIRandomAccess(?:_LCG)?_time=(.*)", text)))

    return replace(hpcc(1500), name="hpcc-polls", read=seconds)


def wall_time(run: Run) -> float:
    return run.seconds


def gromacs() -> Case:
    command = ["gmx_mpi", "-quiet", "mdrun", "-ntomp", "1", "-s", str(PROGRAMS / "water/topol.tpr")]
    command += ["-nsteps", str(WATER_STEPS), "-noconfout"]
    tools = [BARE, rexec(r'^"MPI_Sendrecv\(\)  " \d{4}')]
    return Case("gromacs", "s", TWO_RANKS, command, tools, wall_time)


def petsc() -> Case:
    """A solver at its limit of strong scaling: a step of some 8 µs makes 30 calls."""

    def estimate(run: Run) -> float:
        report = subprocess.check_output([REXEC, "report", "-q", "--json"], cwd=run.folder)
        return float(json.loads(report)["overhead"]["seconds"])

    options = "-m 40 -n 40 -ksp_type richardson -ksp_richardson_scale 0.001 -pc_type jacobi"
    options += f" -ksp_rtol 0 -ksp_atol 0 -ksp_max_it {PETSC_STEPS} -ksp_norm_type unpreconditioned"
    ours = rexec(rf'^"MPI_Allreduce\(\)  " {PETSC_STEPS // 1000}\d{{3}} ')
    estimated = replace(ours, name="rexec's estimate", read=estimate, is_cost=True)
    command = [str(PROGRAMS / "ex2"), *options.split()]
    return Case(
        "petsc", "s", TWO_RANKS, command, [BARE, FLOOR, EZTRACE, ours, estimated], wall_time
    )


def cases() -> list[Case]:
    return [petsc(), melt(MELT_STEPS), gromacs(), hpcc(HPCC_ORDER), polling_case()]
