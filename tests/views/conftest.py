import pytest
from harness.build import build
from harness.folder import Folder
from harness.mpis import OPEN_MPI


@pytest.fixture(scope="session")
def phases(tmp_path_factory):
    """A run of phases.c on two ranks, named `two`. Tests leave its folder's runs as they are."""
    here = Folder(tmp_path_factory.mktemp("phases"))
    here.mpirun(OPEN_MPI, 2, "-q", "--run-name", "two", build("views/phases.c", mpi=OPEN_MPI))
    return here


@pytest.fixture(scope="session")
def steps_begin(phases):
    """The second at which both ranks of that run have set up, and neither has gone on."""
    [[(ns,)]] = phases.query("select min(ts + dur) from slice where name = 'MPI_Allreduce'")
    return ns / 1e9
