#!/usr/bin/env python3
"""Runs the HIP tests with the rocprofiler-sdk stand-in compiled against AMD's own headers.

The stand-in then has AMD's signatures, numbers and layouts, so rexec's are checked against those.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
USED = """agent buffer buffer_tracing callback_tracing context defines external_correlation fwd
    registration"""
INCLUDE = re.compile(r'(?m)^\s*#\s*include\s+[<"](?:rocprofiler-sdk/)?([^>"]+)[>"]')


def copy_without_the_rest(headers: Path, copy: Path) -> None:
    """The other headers describe each traced library's arguments, and need all of ROCm."""
    kept = {f"{name}.h" for name in USED.split()} | {"stddef.h", "stdint.h"}
    for name in USED.split():
        text = (headers / f"{name}.h").read_text()
        text = INCLUDE.sub(lambda line: line[0] if line[1] in kept else "", text)
        (copy / f"{name}.h").write_text(text)


def declare_missing_types(copy: Path) -> None:
    """They are members of other records only. The tests would fail if one moved a field."""
    command = ["gcc", "-fsyntax-only", "-DAMDS_HEADERS", f"-I{copy.parent}", "-xc", "-"]
    source = "".join(f"#include <rocprofiler-sdk/{name}.h>\n" for name in USED.split())
    errors = subprocess.run(
        command, input=source, capture_output=True, text=True, env=os.environ | {"LC_ALL": "C"}
    ).stderr
    names = sorted(set(re.findall(r"unknown type name '(\w+)'", errors)))
    with (copy / "defines.h").open("a") as defines:
        defines.write("".join(f"typedef int {name};\n" for name in names))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("headers", type=Path, help="such as /opt/rocm/include/rocprofiler-sdk")
    parser.add_argument("version", help="the SDK's own, such as 0.4.0 for ROCm 6.2")
    options = parser.parse_args()
    if not (options.headers / "fwd.h").is_file():
        parser.error(f"there is no fwd.h in {options.headers}")
    if not re.fullmatch(r"\d+\.\d+\.\d+", options.version):
        parser.error("the version has three numbers")
    major, minor, patch = map(int, options.version.split("."))
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "rocprofiler-sdk")
        copy.mkdir()
        copy_without_the_rest(options.headers, copy)
        declare_missing_types(copy)
        number = 10_000 * major + 100 * minor + patch
        variables = {"ROCPROFILER_HEADERS": folder, "ROCPROFILER_VERSION": str(number)}
        tests: list[Path | str] = [
            ROOT / "target/venv/bin/pytest",
            "-q",
            ROOT / "tests/gpu/test_rocprofiler.py",
        ]
        return subprocess.run(tests, env=os.environ | variables, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
