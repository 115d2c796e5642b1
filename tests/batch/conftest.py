import shutil

import pytest
from harness import ROOT


@pytest.fixture
def stored(here):
    """Copies one of the sample recordings here, under its own name."""

    def copy(name):
        return shutil.copytree(ROOT / "tests/recordings/v2" / name, here / name)

    return copy
