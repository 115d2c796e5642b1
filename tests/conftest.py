from fcntl import LOCK_EX, LOCK_SH, flock

import pytest
from harness import ROOT
from harness.folder import Folder
from harness.mpis import DEBIAN

pytest.register_assert_rewrite(
    "harness.deaths", "harness.installed", "harness.same", "harness.unwinding"
)


def pytest_collection_modifyitems(items):
    """Among others, each test that runs alone would first wait for a long one to end."""
    items.sort(key=lambda item: item.get_closest_marker("alone") is not None)


@pytest.fixture(autouse=True)
def share_of_the_machine(request):
    """A test that is marked `alone` has the cores to itself."""
    common = ROOT / "target"
    with (common / "machine.lock").open("w") as machine:
        # Without the queue, the other workers would keep passing a test that waits.
        with (common / "queue.lock").open("w") as queue:
            flock(queue, LOCK_EX)
            flock(machine, LOCK_EX if request.node.get_closest_marker("alone") else LOCK_SH)
        yield


@pytest.fixture
def here(tmp_path):
    """An empty folder to run jobs in."""
    return Folder(tmp_path)


@pytest.fixture(params=DEBIAN, ids=lambda mpi: mpi.name)
def mpi(request):
    return request.param
