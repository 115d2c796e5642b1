"""One program, on each MPI and through each of its bindings."""

import re
import subprocess

import pytest
from harness import EXAMPLES, ROOT
from harness.build import build
from harness.mpis import ALL, INSTALLED, INTEL, MPICH, MPICH_5, OPEN_MPI, OPEN_MPI_5
from harness.trace import argument
from harness.truth import assert_all_matched, matrix

SOURCES = ROOT / "tests/programs/mpi"
CALLS = {
    "MPI_Sendrecv": 3,
    "MPI_Irecv": 2,
    "MPI_Send": 1,
    "MPI_Wait": 1,
    "MPI_Comm_split": 1,
    "MPI_Type_contiguous": 1,
    "MPI_Type_commit": 1,
    "MPI_Isend": 1,
    "MPI_Type_free": 1,
    "MPI_Waitall": 1,
    "MPI_Comm_free": 1,
    "MPI_Allreduce": 1,
    "MPI_Gatherv": 1,
    "MPI_Barrier": 1,
    "MPI_Finalize": 1,
}
# mpi4py makes these, and other local calls, as it sees fit.
SET_UP = {"MPI_Init": 1, "MPI_Comm_rank": 1, "MPI_Comm_size": 1}
MATRIX = {(rank, (rank + 1) % 3): (3, 120 * (rank + 1)) for rank in range(3)} | {
    (rank, (rank + 2) % 3): (2, 28) for rank in range(3)
}

WITH_FORTRAN = [OPEN_MPI, MPICH, OPEN_MPI_5, MPICH_5, INTEL]
# Intel's mpi_f08 module is for its own compiler alone.
FORTRAN = [
    (mpi, macro)
    for mpi in WITH_FORTRAN
    for macro in ["MPIF_H", "USE_MPI", "USE_MPI_F08"]
    if (mpi, macro) != (INTEL, "USE_MPI_F08")
]
# Debian builds mpi4py 3 for its Open MPI. The wheel of 4 loads the MPI that it finds.
WHEEL = INSTALLED / "mpi4py4/bin/python"
PYTHON = [
    (OPEN_MPI, "3", "/usr/bin/python3", ""),
    (OPEN_MPI, "4", WHEEL, ""),
    (MPICH, "4", WHEEL, INSTALLED / "mpich4"),
    (OPEN_MPI_5, "4", WHEEL, INSTALLED / "openmpi5/lib"),
    (MPICH_5, "4", WHEEL, INSTALLED / "mpich5/lib"),
    (INTEL, "4", WHEEL, INSTALLED / "intel/lib"),
]


def run(here, mpi, *command, env=None):
    """Returns each rank's counts."""
    result = here.mpirun(mpi, 3, "-q", "--comm-matrix", *command, env=env)
    assert result.stdout == "3 2\n"
    assert "rexec" not in result.stderr
    assert matrix(here) == MATRIX
    assert here.profile().total("Message size for gatherv") == 24
    assert assert_all_matched(here) == 15
    return [here.profile(rank).calls("MPI_") for rank in range(3)]


@pytest.mark.parametrize("mpi", ALL, ids=lambda mpi: mpi.name)
def test_c(here, mpi):
    assert run(here, mpi, build("mpi/bindings.c", mpi=mpi)) == [CALLS | SET_UP] * 3


@pytest.mark.parametrize(("mpi", "macro"), FORTRAN, ids=[f"{m.name}-{b}" for m, b in FORTRAN])
def test_fortran(here, mpi, macro):
    # Intel's wrapper has no modules for gfortran 12.2, but older ones will do.
    modules = [f"-I{INSTALLED}/intel/include/mpi/gfortran/11.1.0"] if mpi is INTEL else []
    program = build(
        "mpi/bindings.F90", f"-D{macro}", "-fallow-argument-mismatch", *modules, mpi=mpi
    )
    assert run(here, mpi, program) == [CALLS | SET_UP] * 3

    listed = here.run(EXAMPLES / "call_sites", "rexec.data/latest").stdout.splitlines()
    sites = {tuple(line.split("\t")) for line in listed if line.startswith("MPI_")}
    assert {module for _, module, _ in sites} == {str(program)}
    # Each is the address after a call of that routine. gfortran's line numbers are too rough.
    code = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", program], text=True)
    callees = {
        int(after, 16): callee
        for callee, after in re.findall(r"call .*<(\w+)@plt>\n(?= *(\w+):)", code)
    }
    for function, _, offset in sites:
        assert callees[int(offset)].startswith(f"{function.lower()}_")
    [[(unnamed,)]] = here.query(
        f"""select count(*) from slice where category = 'mpi'
            and {argument("site")} not glob '* (bindings.F90:[1-9]*)'"""
    )
    assert unnamed == 0


@pytest.mark.parametrize(
    ("mpi", "version", "python", "libraries"), PYTHON, ids=[f"{m.name}-{v}" for m, v, *_ in PYTHON]
)
def test_python(here, mpi, version, python, libraries):
    env = {"LD_LIBRARY_PATH": str(libraries)}
    for calls in run(here, mpi, python, SOURCES / "bindings.py", version, env=env):
        # It uses the large-count forms where the library has them.
        calls = {name.removesuffix("_c"): count for name, count in calls.items()}
        assert {name: calls.get(name) for name in CALLS} == CALLS
        assert calls["MPI_Init_thread"] == 1
