import pytest
from harness.cluster import MPIS, Cluster


@pytest.fixture(params=MPIS, ids=lambda mpi: mpi.name)
def mpi(request):
    return request.param


@pytest.fixture
def cluster(here):
    """Makes one, which ends with the test."""
    made = []

    def make(*ahead, **options):
        made.append(Cluster(here, ahead, **options))
        return made[-1]

    yield make
    for it in made:
        it.close()
