"""The MPI libraries that tests run on. scripts/install-mpis.sh installs them."""

import os
from dataclasses import dataclass, field, replace

from harness import ROOT

INSTALLED = ROOT / "target/mpis"


@dataclass(frozen=True)
class Mpi:
    name: str
    # By a source file's suffix.
    compilers: dict
    launcher: tuple
    environment: dict = field(default_factory=dict)

    def launch(self, ranks):
        return [*self.launcher, "-np", str(ranks)]


def own_environment(folder, **variables):
    """For an MPI that is not the system's."""
    path = f"{INSTALLED / folder}/bin:{os.environ['PATH']}"
    return {"PATH": path, "LD_LIBRARY_PATH": f"{INSTALLED / folder}/lib", **variables}


OPEN_MPI = Mpi(
    "openmpi",
    {".c": "mpicc.openmpi", ".cpp": "mpicxx.openmpi", ".F90": "mpif90.openmpi"},
    ("mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
    {"OMPI_MCA_mpi_yield_when_idle": "1", "OMPI_MCA_btl": "self,vader", "OMPI_MCA_pml": "ob1"},
)
MPICH = Mpi(
    "mpich",
    {".c": "mpicc.mpich", ".cpp": "mpicxx.mpich", ".F90": "mpif90.mpich"},
    ("mpirun.mpich",),
)
DEBIAN = [OPEN_MPI, MPICH]

OPEN_MPI_5 = Mpi(
    "openmpi5",
    {".c": INSTALLED / "openmpi5/bin/mpicc", ".F90": INSTALLED / "openmpi5/bin/mpifort"},
    (INSTALLED / "openmpi5/bin/mpirun", *OPEN_MPI.launcher[1:]),
    OPEN_MPI.environment | {"OMPI_MCA_btl": "self,sm", "OMPI_CC": "gcc", "OMPI_FC": "gfortran"},
)
MPICH_5 = Mpi(
    "mpich5",
    {".c": INSTALLED / "mpich5/bin/mpicc", ".F90": INSTALLED / "mpich5/bin/mpifort"},
    (INSTALLED / "mpich5/bin/mpiexec",),
    own_environment(
        "mpich5",
        MPICH_CC="/usr/bin/gcc",
        MPIR_CVAR_CH4_NETMOD="ofi",
        FI_PROVIDER="tcp",
        FI_TCP_IFACE="lo",
    ),
)
INTEL = Mpi(
    "intel",
    {".c": INSTALLED / "intel/bin/mpigcc", ".F90": INSTALLED / "intel/bin/mpif90"},
    (INSTALLED / "intel/bin/mpiexec", "-launcher", "fork"),
    own_environment(
        "intel", I_MPI_ROOT=str(INSTALLED / "intel"), I_MPI_FABRICS="shm", I_MPI_PIN="0"
    ),
)
# MPICH 5's other library, with the ABI that MPI 5 defines.
STANDARD_ABI = replace(MPICH_5, name="abi", compilers={".c": INSTALLED / "mpich5/bin/mpicc_abi"})

ALL = [*DEBIAN, OPEN_MPI_5, MPICH_5, INTEL, STANDARD_ABI]
