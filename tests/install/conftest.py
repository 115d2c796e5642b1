import subprocess

import pytest
from harness import package


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    """The tarball's folder."""
    folder = tmp_path_factory.mktemp("unpacked")
    subprocess.run(["tar", "xf", package("*.tar.gz"), "-C", folder], check=True)
    [top] = folder.iterdir()
    return top
