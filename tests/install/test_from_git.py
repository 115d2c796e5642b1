"""`cargo install` and `pip install` from a repository's URL.

The builds are not optimised, which saves minutes.
"""

import os
import subprocess
from pathlib import Path

import pytest
from harness import ROOT
from harness.installed import assert_pip_installs, assert_runs_the_ring

pytestmark = pytest.mark.builds


@pytest.fixture
def repository(here):
    """The URL of one that holds the files as they are now, committed or not."""
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    here.run("git", "init", "--bare", "rexec.git")
    for step in [["add", "--all"], ["commit", "--message", "All"]]:
        here.run(*git, "--git-dir", here / "rexec.git", "--work-tree", ROOT, *step)
    return (here / "rexec.git").as_uri()


@pytest.fixture
def quickly():
    """Variables for cargo."""
    folder = str(ROOT / "target/from-git")
    return {"CARGO_PROFILE_RELEASE_OPT_LEVEL": "0", "CARGO_TARGET_DIR": folder}


def test_cargo_installs_an_executable_that_needs_nothing_else(here, repository, quickly):
    install = ["cargo", "install", "--quiet", "--locked", "--git", repository, "--root", "prefix"]
    env = os.environ | quickly
    subprocess.run(install, cwd=here.path, env=env, check=True)
    assert [path.name for path in (here / "prefix").rglob("[!.]*")] == ["bin", "rexec"]

    home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    (here / "tmp").mkdir()
    mounts = [f"-t tmpfs none '{home}/git'", "-t tmpfs -o noexec none tmp"]
    assert_runs_the_ring(here, "prefix/bin/rexec", mounts, TMPDIR=str(here / "tmp"))
    assert here.names("home/.cache/rexec-library-*/*/*") == ["librexec.so"]


def test_pip_builds_and_installs(here, repository, quickly):
    assert_pip_installs(here, f"git+{repository}", **quickly)
