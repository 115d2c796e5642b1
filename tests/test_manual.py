"""The manual's commands and links."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from harness import REXEC, ROOT
from harness.build import build
from harness.mpis import OPEN_MPI
from harness.ring import RING

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def commands(page):
    """Its `sh` blocks, and the cells of a table's column "Run" that have no blanks to fill."""
    text = page.read_text()
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.M | re.S)
    table = re.search(r"^\| To learn \| Run \|\n(\|.*\n)+", text, re.M)
    cells = re.findall(r"`(rexec [^`]*)`", table[0]) if table else []
    return blocks + [cell + "\n" for cell in cells if "RUN" not in cell]


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if commands(page)])
def test_the_commands_run(here, name):
    (here / "bin").mkdir()
    for tool, words in [("mpirun", OPEN_MPI.launcher), ("mpicc", [OPEN_MPI.compilers[".c"]])]:
        (here / "bin" / tool).write_text(f'#!/bin/sh\nexec {" ".join(words)} "$@"\n')
        (here / "bin" / tool).chmod(0o755)
    shutil.copy(RING, here.path)
    shutil.copy(build(RING, mpi=OPEN_MPI), here / "ring_c")
    shutil.copy(build("solver.c"), here / "app")
    (here / "app.py").write_text("print(sum(range(10)))\n")
    folders = [here / "bin", REXEC.parent, Path(sys.executable).parent, os.environ["PATH"]]
    env = OPEN_MPI.environment | {"PATH": ":".join(map(str, folders))}
    # Some pages begin after a run.
    result = here.run("bash", "-ec", "rexec -q ./app\n" + "".join(commands(PAGES[name])), env=env)
    assert not re.findall("unknown|ignored|not supported|matches no|cannot", result.stderr)


def test_the_links_lead_somewhere():
    def anchor(heading):
        return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")

    linked = set()
    for page in PAGES.values():
        for path, part in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), f"{page.name}: {path}"
            if part:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert part in map(anchor, headings), f"{page.name}: {path}#{part}"
            linked |= {target.name} if page.name == "README.md" else set()
    assert linked >= PAGES.keys() - {"README.md"}
