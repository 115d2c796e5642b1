"""Runs a command as a host's only task of a step, and ends it as Slurm does with cgroups.

As soon as the task has gone, all that descends from it is killed. Files in $STEP stand for Slurm's
messages: `TERM` and `KILL` have those signals sent to every process. With
$KILL_ON_BAD_EXIT, a task that fails makes `KILL`. A file `task-*` is there until all have gone.
"""

import contextlib
import ctypes
import os
import signal
import sys
import time
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def descendants(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, listing.read_text().split())
    return [*found, *(inner for child in found for inner in descendants(child))]


def send(number):
    for pid in descendants(os.getpid()):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def supervise(command, step):
    launcher_side = os.getppid()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: send(signal.SIGTERM))
    unsent = {"TERM": signal.SIGTERM, "KILL": signal.SIGKILL}
    usual = [signal.SIGPIPE, signal.SIGXFSZ]
    task = os.posix_spawnp(command[0], command, os.environ, setpgroup=0, setsigdef=usual)
    while (ended := os.waitpid(task, os.WNOHANG))[0] == 0:
        for name in [name for name in unsent if (step / name).exists()]:
            # Slurm freezes the cgroup first, so that no process sees another one die.
            if name == "KILL":
                send(signal.SIGSTOP)
            send(unsent.pop(name))
        if os.getppid() != launcher_side:
            send(signal.SIGKILL)
        time.sleep(0.005)
    status = os.waitstatus_to_exitcode(ended[1])
    if status and os.environ.get("KILL_ON_BAD_EXIT"):
        (step / "KILL").touch()
    with contextlib.suppress(ChildProcessError):
        while True:
            send(signal.SIGKILL)
            os.wait()
    return status if status >= 0 else 128 - status


def main(command):
    step = Path(os.environ["STEP"])
    # An MPI's launcher may kill this process, but nothing kills Slurm's daemon.
    if daemon := os.fork():
        signal.signal(signal.SIGTERM, lambda *_: os.kill(daemon, signal.SIGTERM))
        return os.waitstatus_to_exitcode(os.waitpid(daemon, 0)[1])
    os.setsid()
    presence = step / f"task-{os.urandom(8).hex()}"
    presence.touch()
    status = supervise(command, step)
    presence.unlink()
    return status


sys.exit(main(sys.argv[1:]))
