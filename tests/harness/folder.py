"""Running jobs in a folder, and reading what they leave there."""

import os
import signal
import subprocess
import time

from harness import REXEC, trace
from harness.profiles import Profile

# Only there to end a hang.
TIMEOUT = 180


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def clean_environment():
    foreign = ("REXEC_", "TAU_", "PROFILEDIR", "TRACEDIR", "SLURM_", "PMI", "LD_PRELOAD")
    foreign += ("OMNITRACE_", "ROCPROFSYS_")
    own = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    return own | {"XDG_CONFIG_HOME": "/nonexistent", "XDG_STATE_HOME": "/dev/null"}


class Folder:
    def __init__(self, path):
        self.path = path

    def __truediv__(self, name):
        return self.path / name

    def start(self, *command, env=None, **options):
        return subprocess.Popen(
            [str(word) for word in command],
            cwd=self.path,
            env=clean_environment() | (env or {}),
            text=True,
            start_new_session=True,
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            | options,
        )

    def finish(self, process, status=0):
        """Also waits for the collector, which holds stderr. A `status` of None accepts any."""
        try:
            out, err = process.communicate(timeout=TIMEOUT)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        assert status in (None, process.returncode), f"status {process.returncode}: {out}{err}"
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def run(self, *command, status=0, **options):
        return self.finish(self.start(*command, **options), status)

    def rexec(self, *arguments, **options):
        return self.run(REXEC, *arguments, **options)

    def mpirun(self, mpi, ranks, *arguments, env=None, **options):
        """Runs `rexec ARGUMENTS` on each rank."""
        env = mpi.environment | (env or {})
        return self.run(*mpi.launch(ranks), REXEC, *arguments, env=env, **options)

    def names(self, pattern):
        return sorted(path.name for path in self.path.glob(pattern))

    def profile(self, rank=0, thread=0, process=0):
        return Profile(self / f"profile.{rank}.{process}.{thread}")

    def profiles(self, pattern="*"):
        return [Profile(path) for path in sorted(self.path.glob(f"profile.{pattern}"))]

    def query(self, *statements, **options):
        return trace.query(self / "rexec.pftrace", *statements, **options)

    def stacks(self, *options):
        """Folded stacks, as tuples of frames with their weights."""
        text = self.rexec("export", "--format", "folded", "-o", "-", *options).stdout
        rows = (line.rsplit(" ", 1) for line in text.splitlines())
        return {tuple(stack.split(";")): int(weight) for stack, weight in rows}

    def runs(self):
        folders = (self / "rexec.data").glob("[!.]*")
        return sorted(path for path in folders if path.is_dir() and not path.is_symlink())
