import pytest
from harness.folder import Folder
from harness.mpis import DEBIAN

pytest.register_assert_rewrite("harness.same")


@pytest.fixture
def here(tmp_path):
    """An empty folder to run jobs in."""
    return Folder(tmp_path)


@pytest.fixture(params=DEBIAN, ids=lambda mpi: mpi.name)
def mpi(request):
    return request.param
