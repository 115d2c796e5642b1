"""Running an installed rexec with the checkout out of sight."""

import os
import shutil
import subprocess
import sys

from harness import ROOT
from harness.build import build
from harness.mpis import OPEN_MPI
from harness.ring import CALLS, RING


def hiding(*mounts):
    """Words that go before a command. Each of `mounts` is one's arguments."""
    script = "".join(f"mount {mount} && " for mount in [f"-t tmpfs none '{ROOT}'", *mounts])
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script + 'exec "$@"', "sh"]


def assert_runs_the_ring(here, rexec, mounts=(), **env):
    shutil.copy(build(RING, mpi=OPEN_MPI), here / "ring_c")
    (here / "home").mkdir(exist_ok=True)
    env = OPEN_MPI.environment | {"HOME": str(here / "home"), "XDG_CACHE_HOME": ""} | env
    command = [*hiding(*mounts), *OPEN_MPI.launch(4), rexec, "-T", "mpi,pthread", "./ring_c"]
    result = here.run(*command, env=env)
    assert result.stdout.startswith("40 hops") and "warning" not in result.stderr
    assert [here.profile(rank).calls("MPI_") for rank in range(4)] == [CALLS] * 4
    assert (here / "rexec.pftrace").exists()


def assert_pip_installs(here, source, **env):
    here.run(sys.executable, "-m", "venv", "--without-pip", "prefix")
    python = here / "prefix/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", source]
    subprocess.run(pip, env=os.environ | env, check=True)
    assert_runs_the_ring(here, "prefix/bin/rexec")
    assert not here.names("home/.cache/rexec*") and (here / "prefix/include/rexec.h").exists()
    code = "import rexec\nwith rexec.region('phase'): print(rexec.load('rexec.data').name)"
    here.run(*hiding(), python, "-m", "rexec", "-o", "python", "-c", code)
    assert '"phase' in (here / "python/profile.0.0.0").read_text()
