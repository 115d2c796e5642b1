"""`rexec annotate`."""

import json
import os
import re
import sys
import time

import pytest
from harness import ROOT
from harness.browser import chromium, visit
from harness.build import build, line_of
from playwright.sync_api import expect

ODD_SOURCE = (
    b'\xef\xbb\xbf#include "check.h"\r\n'
    b"int main(void) { /* caf\xe9 */\r\n"
    b"\tBURN(0.1); /* </code><img src=x> \x1b[31m \xe2\x80\xae \xe6\xbc\xa2 */\r\n"
    b"}"
)


def annotate(here, *words):
    return json.loads(here.rexec("annotate", "--json", *words).stdout)["source"]


def times(listing):
    return {line["number"]: line["time"] for line in listing["lines"] if line["time"]}


def one_line(result):
    [line] = [it for it in result.stderr.splitlines() if not it.startswith("rexec: read ")]
    assert not result.stdout
    return line


@pytest.fixture
def odd(here):
    """A run whose source is in its folder."""
    (here / "odd.c").write_bytes(ODD_SOURCE)
    here.run("gcc", "-O2", "-g", "-I", ROOT / "tests/programs", "odd.c", "-o", "odd")
    here.rexec("-q", "./odd")
    return here


def test_lines_have_time_waits_and_spread(phases):
    [listing] = annotate(phases, "phases.c")
    source = (ROOT / "tests/programs/views/phases.c").read_text().splitlines()
    assert [line["text"] for line in listing["lines"]] == source and not listing["problem"]
    marks = ("relax", "rank0", "barrier")
    relax, call, barrier = (times(listing)[line_of("views/phases.c", it)] for it in marks)
    assert [relax["seconds"], relax["self_seconds"]] == pytest.approx([0.8, 0.8], rel=0.25)
    assert (call["seconds"], call["self_seconds"]) == (pytest.approx(0.4, rel=0.25), 0)
    assert [call["spread"][key] for key in ("min", "min_rank", "max_rank")] == [0, 1, 0]
    assert barrier["wait_seconds"] > 0.3 and barrier["spread"]["max_rank"] == 1
    assert relax["wait_seconds"] == 0
    text = phases.rexec("annotate").stdout
    assert re.search(r"% .* \(0\) .* \(1\) +\d+ +MPI_Barrier\(MPI_COMM_WORLD\)", text)
    assert "MPI_Barrier(MPI_COMM_WORLD)" in phases.rexec("report", "--source").stdout


def test_a_run_comes_before_the_function(phases, steps_begin):
    [listing] = annotate(phases, "two", "checkpoint")
    assert listing["lines"][0]["text"] == "OWN_FRAME void checkpoint(void) {"
    assert list(times(listing)) == [line_of("views/phases.c", "checkpoint")]
    assert annotate(phases, "two") == annotate(phases) == annotate(phases, "rexec.pftrace")
    phases.rexec("annotate", "checkpoint", "--ranks", 1, status=1)
    phases.rexec("annotate", "set_up", "--from", steps_begin, status=1)


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("kernel.cpp", ["relax", "Grid::relax", "solver::Grid<double>::relax(int)"]),
        ("kernel.f90", ["relax", "RELAX", "__solver_MOD_relax"]),
        ("kernel.py", ["relax"]),
    ],
)
def test_a_function_in_each_language(here, source, names):
    path = f"views/{source}"
    is_script = source.endswith(".py")
    command = (
        [sys.executable, ROOT / "tests/programs" / path]
        if is_script
        else [build(path, "-fno-inline")]
    )
    here.rexec("-q", *command)
    for name in names:
        [listing] = annotate(here, name)
        text = [line["text"] for line in listing["lines"]]
        assert "relax(" in text[0] and not any("unrelated" in line for line in text)
        assert times(listing)[line_of(path, "hot")]["self_seconds"] > 0.08
    assert annotate(here)[0]["file"].endswith(source)


def test_source_stays_text(odd):
    text = odd.rexec("annotate", "odd.c").stdout
    assert not re.search("[\x1b\t\r\u202e\ufeff]", text)
    assert "café" in text and "3          BURN(0.1); /* </code><img src=x> ␛[31m � 漢 */\n" in text
    odd.rexec("report", "--html", "plain.html")
    assert "BURN(0.1)" not in (odd / "plain.html").read_text()
    odd.rexec("report", "--html", "page.html", "--source")
    with chromium() as browser, visit(browser, odd / "page.html") as page:
        row = page.locator("#source tr", has_text="BURN(0.1); /* </code><img src=x>")
        expect(row).to_contain_text(re.compile(r"\d ms"))
        expect(page.locator("img")).to_have_count(0)


def test_a_file_that_is_newer_than_the_build(odd):
    assert "is newer" not in odd.rexec("annotate").stdout
    later = time.time() + 5
    os.utime(odd / "odd.c", (later, later))
    assert "odd.c is newer than the build" in odd.rexec("annotate").stdout
    # A rebuild does not make it the source of what ran.
    os.utime(odd / "odd", (later + 1, later + 1))
    assert "odd.c is newer than the build" in odd.rexec("annotate", "main").stdout


def test_a_file_that_has_moved(odd):
    (odd / "new").mkdir()
    (odd / "odd.c").rename(odd / "new/odd.c")
    [listing] = annotate(odd, "main")
    assert "odd.c is missing" in listing["problem"] and 3 in times(listing)
    assert "BURN(0.1)" in odd.rexec("annotate", "new/odd.c").stdout
    os.mkfifo(odd / "odd.c")
    assert "not a regular file" in odd.rexec("annotate").stdout


def test_what_has_no_source_gets_one_line(phases, here):
    def refusal(folder, *words):
        return one_line(folder.rexec(*words, status=1))

    assert "did you mean 'checkpoint'?" in refusal(phases, "annotate", "chekpoint")
    assert "did you mean 'phases.c'?" in refusal(phases, "annotate", "phase.c")
    assert "there is no src/nothing.c" in refusal(phases, "annotate", "src/nothing.c")
    assert "did you mean 'relax'?" in refusal(phases, "report", "--callers", "relx")
    here.rexec("-q", build("views/kernel.cpp", "-g0"))
    assert "-g" in refusal(here, "annotate", "relax")
