"""Compiling the test programs, once for each source and set of flags."""

import hashlib
import os
import subprocess
from pathlib import Path

from harness import ROOT

API = ROOT / "api/include"
COMPILERS = {".c": "gcc", ".cpp": "g++", ".f90": "gfortran"}


def build(source, *flags, mpi=None, compiler=None):
    """`source` is relative to tests/programs. Returns the executable or library."""
    source = (ROOT / "tests/programs" / source).resolve()
    compiler = compiler or (mpi.compilers if mpi else COMPILERS)[source.suffix]
    command = [str(compiler), "-O2", "-g", "-pthread", str(source), *map(str, flags)]
    inputs = [source, *sorted(source.parent.glob("*.h")), *sorted(API.iterdir())]
    inputs += [it for it in flags if isinstance(it, Path) and it.suffix == ".c"]
    digest = hashlib.sha256(repr([command, [path.read_bytes() for path in inputs]]).encode())
    output = ROOT / "target/test-programs" / digest.hexdigest()[:16] / source.stem
    if not output.exists():
        output.parent.mkdir(parents=True, exist_ok=True)
        # Another worker may be building it too.
        draft = output.with_suffix(f".{os.getpid()}")
        environment = os.environ | (mpi.environment if mpi else {})
        subprocess.run([*command, "-o", draft], check=True, cwd=output.parent, env=environment)
        draft.rename(output)
    return output


def line_of(source, mark):
    """The number of the line that ends in a comment of just this word."""
    lines = (ROOT / "tests/programs" / source).read_text().splitlines()
    ends = (f"/* {mark} */", f"! {mark}", f"# {mark}")
    [number] = [number for number, line in enumerate(lines, 1) if line.endswith(ends)]
    return number
