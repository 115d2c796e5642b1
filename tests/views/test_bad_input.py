"""Slips on the command line, and what a run says of itself without a launcher."""

import json
import os
import re
import shutil

import pytest
from harness.build import build
from harness.mpis import OPEN_MPI


def test_help(here):
    assert here.rexec("help").stdout == here.rexec("--help").stdout
    assert here.rexec("help", "report").stdout == here.rexec("report", "--help").stdout
    assert "did you mean 'annotate'?" in here.rexec("help", "anotate", status=2).stderr
    assert not list(here.path.iterdir())


@pytest.mark.parametrize(
    ("word", "meant"),
    [("reprot", "report"), ("Status", "status"), ("veiw", "view"), ("open", "view")],
)
def test_a_word_near_a_subcommand(here, word, meant):
    result = here.rexec(word, "--json", status=127, env={"PATH": str(here.path)})
    assert (
        result.stderr == f"rexec: cannot run '{word}': not found; did you mean 'rexec {meant}'?\n"
    )


def test_a_program_of_such_a_name_still_runs(here):
    for name in ("view", "veiw"):
        (here / name).write_text("#!/bin/sh\necho ran\n")
        (here / name).chmod(0o755)
    for words in (["./view"], ["--", "view"], ["veiw"]):
        assert (
            here.rexec(*words, env={"PATH": f"{here.path}:{os.environ['PATH']}"}).stdout == "ran\n"
        )


def test_a_trace_or_a_profile_leads_to_its_recording(here):
    def run_of(path):
        return json.loads(here.rexec("report", "--json", path).stdout)["run"]

    for name in ("first", "second"):
        here.rexec("-q", "-o", "out", "--run-name", name, "true")
    assert run_of("out/rexec.pftrace") == run_of("out/profile.0.0.0") == "second"
    assert "second" in here.rexec("status", "out/rexec.pftrace").stdout
    here.rexec("export", "out/rexec.data/first", "--format", "perfetto", "-o", "out/old.pftrace")
    assert run_of("out/old.pftrace") == "first"
    shutil.rmtree(here / "out/rexec.data/first")
    assert "no recording" in here.rexec("report", "out/old.pftrace", status=1).stderr


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["report", "--ranks", "7"], 1, "none of those ranks"),
        (["report", "--from", "1h"], 1, "past the end"),
        (["report", "--from", "2", "--to", "1"], 2, "later than --from"),
        (["report", "--top", "0"], 2, "--top"),
        (["annotate", "--ranks", "all"], 2, "such as 0-3,17"),
        (["view", "--port", "70000"], 2, "--port"),
        (["export", "--format", "folded", "--weight", "peak", "--to", "1"], 2, "have no times"),
    ],
)
def test_bad_values(phases, words, status, message):
    assert message in phases.rexec(*words, status=status).stderr.splitlines()[-1]


def test_mpis_own_daemon_is_not_taken_for_the_program(here):
    env = OPEN_MPI.environment | {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    }
    program = build("mpi/lopsided.c", mpi=OPEN_MPI)
    said = here.rexec("-memory", "--instrument", "stepp", program, env=env).stderr
    assert "no function matches 'stepp': is it misspelled" in said
    assert "children ran on" not in said and "sum of" not in said
    peak = json.loads(here.rexec("report", "--json").stdout)["memory"]["heap"]["max"]
    # One counts the bytes that were asked for, and the other those that can be used.
    assert float(re.search(r"heap peak.*?\((\S+) MiB", said)[1]) == pytest.approx(
        peak / 2**20, rel=0.05
    )
