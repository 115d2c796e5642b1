"""The MPI libraries that tests run on."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Mpi:
    name: str
    # By a source file's suffix.
    compilers: dict
    launcher: tuple
    environment: dict = field(default_factory=dict)

    def launch(self, ranks):
        return [*self.launcher, "-np", str(ranks)]


OPEN_MPI = Mpi(
    "openmpi",
    {".c": "mpicc.openmpi", ".cpp": "mpicxx.openmpi", ".f90": "mpif90.openmpi"},
    ("mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
    {"OMPI_MCA_mpi_yield_when_idle": "1", "OMPI_MCA_btl": "self,vader", "OMPI_MCA_pml": "ob1"},
)
MPICH = Mpi(
    "mpich",
    {".c": "mpicc.mpich", ".cpp": "mpicxx.mpich", ".f90": "mpif90.mpich"},
    ("mpirun.mpich",),
)
DEBIAN = [OPEN_MPI, MPICH]
