"""Finding a job's processes, whatever their parents and sessions, by their folder."""

import contextlib
import os
import re
from pathlib import Path

from harness.folder import wait_until

COLLECTOR = "rexec-collector"
# Before, a kill's signal is known only if the collector looks before the parent does.
KERNEL_TELLS_SIGNALS = [int(part) for part in re.findall(r"\d+", os.uname().release)] >= [6, 15]


def processes(folder, name=None):
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_here = (path / "cwd").readlink() == folder.path
            if is_here and name in (None, (path / "comm").read_text().strip()):
                found.append(int(path.name))
    return found


def collector(folder):
    wait_until(lambda: processes(folder, COLLECTOR))
    [pid] = processes(folder, COLLECTOR)
    return pid


def send(signal, pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal)


def wait_for_all(folder):
    wait_until(lambda: not processes(folder))
