"""python -m rexec [OPTIONS] [--] SCRIPT [ARGS...]

Runs a script, or -m MODULE or -c CODE, under rexec with -T python. `rexec --help` has the options.
"""

from __future__ import annotations

import os
import shutil
import sys
import sysconfig


def split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """rexec's options, and what Python is to run."""
    for place, word in enumerate(arguments):
        if word == "--":
            return arguments[:place], arguments[place + 1 :]
        is_script = not word.startswith("-") and (place == 0 or word.endswith((".py", ".pyz")))
        if is_script or word in ("-m", "-c"):
            return arguments[:place], arguments[place:]
    return arguments, []


def interpreter() -> list[str]:
    """With its own options, where Python can tell them."""
    original: list[str] = getattr(sys, "orig_argv", [])
    before = original[1 : len(original) - len(sys.argv) + 1]
    return [sys.executable, *(before[:-2] if before[-2:] == ["-m", "rexec"] else [])]


def main() -> str:
    """Returns only with an error."""
    options, command = split(sys.argv[1:])
    if not command:
        return f"usage: {__doc__.strip()}"
    # `pip install --target` puts it in the first.
    folders = [os.path.join(os.path.dirname(__file__), "../bin"), sysconfig.get_path("scripts")]
    rexec = shutil.which("rexec", path=os.pathsep.join(folders)) or shutil.which("rexec")
    if not rexec:
        return "rexec: the rexec command is not on PATH"
    os.execv(rexec, [rexec, "-T", "python", *options, "--", *interpreter(), *command])


if __name__ == "__main__":
    sys.exit(main())
