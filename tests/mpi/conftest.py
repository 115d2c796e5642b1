import subprocess

import pytest
from harness import ROOT

pytest.register_assert_rewrite("harness.truth")


@pytest.fixture(scope="session")
def examples():
    """The folder of the small programs that read and change recordings."""
    command = ["cargo", "build", "--quiet", "--locked", "--examples"]
    subprocess.run(command, check=True, cwd=ROOT)
    return ROOT / "target/debug/examples"
