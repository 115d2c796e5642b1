import importlib
import os
import sys
import time
import zipfile
from fcntl import LOCK_EX, LOCK_SH, flock
from pathlib import Path

import pytest
from harness import ROOT, package
from harness.folder import Folder
from harness.mpis import DEBIAN

pytest.register_assert_rewrite(
    "harness.archives", "harness.deaths", "harness.installed", "harness.same", "harness.unwinding"
)


# scripts/test.sh sets this on a machine without micromamba, and never in CI.
WITHOUT_CONDA_FORGE = "WITHOUT_CONDA_FORGE" in os.environ
FROM_CONDA_FORGE = ["target/mpis/openmpi5", "target/mpis/mpich5", "target/pythons"]


def leave_out_what_needs_conda_forge(event, arguments):
    for folder in FROM_CONDA_FORGE * (event == "subprocess.Popen"):
        if folder in str(arguments[1]):
            pytest.skip(f"left out, for want of micromamba: {folder}")


if WITHOUT_CONDA_FORGE:
    sys.addaudithook(leave_out_what_needs_conda_forge)


def pytest_runtest_setup(item):
    if WITHOUT_CONDA_FORGE and item.get_closest_marker("old_glibc"):
        pytest.skip("left out, for want of micromamba: glibc 2.17")


# Their tests judge measured times, as all do that run alone. A stall of the machine spoils such a
# run, and rexec then rightly reports the stall.
JUDGING_TIMES = ["causes", "patterns", "whatif", "views", "test_report.py", "test_callers.py"]


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("alone") or set(item.path.parts[-2:]) & set(JUDGING_TIMES):
            item.add_marker(pytest.mark.flaky(reruns=2))
    # Among others, each test that runs alone would first wait for a long one to end.
    items.sort(key=lambda item: item.get_closest_marker("alone") is not None)


def stolen_ticks():
    return int(Path("/proc/stat").read_text().split()[8])


def wait_out_the_hypervisor():
    """It takes the cores in bursts, which would spoil all of a test's tries."""
    for _ in range(15):
        before = stolen_ticks()
        time.sleep(1.5)
        if stolen_ticks() - before <= 2:
            return


@pytest.fixture(autouse=True)
def share_of_the_machine(request):
    """A test that is marked `alone` has the cores to itself."""
    if getattr(request.node, "execution_count", 1) > 1:
        wait_out_the_hypervisor()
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


@pytest.fixture(scope="session")
def rexec(tmp_path_factory):
    """The Python module, from the wheel."""
    site = tmp_path_factory.mktemp("site")
    zipfile.ZipFile(package("*.whl")).extractall(site)
    sys.path.insert(0, str(site))
    return importlib.import_module("rexec")
