"""MPI's handles that pile up, and messages that are never received."""

import json

import pytest
from harness.build import build, line_of
from harness.mpis import OPEN_MPI

SOURCE = "patterns/handles.c"


def findings(here, *report_options):
    report = json.loads(here.rexec("report", "--json", *report_options).stdout)
    return [it for it in report["findings"] if it["cause"] == "mpi_misuse"]


@pytest.mark.parametrize(
    "mode, kind, ranks, count",
    [
        ("communicators", "leaked_communicators", [0, 1], "has 60 "),
        ("types", "leaked_types", [0, 1], "has 60 "),
        ("receives", "leaked_requests", [0, 1], "has 60 "),
        ("sends", "leaked_requests", [0, 1], "has 60 "),
        ("messages", "unreceived_messages", [0], "rank 1 had not received 6 messages"),
    ],
)
def test_misuse_is_found_at_its_line(here, mpi, mode, kind, ranks, count):
    here.mpirun(mpi, 2, build(SOURCE, mpi=mpi), mode)
    [finding] = findings(here)
    assert (finding["kind"], finding["ranks"]) == (kind, ranks)
    assert finding["where"][0].endswith(f"(handles.c:{line_of(SOURCE, mode)})")
    assert count in finding["explanation"][1]


def test_fortrans_communicators_pile_up_too(here):
    source = "patterns/costs.F90"
    here.mpirun(OPEN_MPI, 2, build(source, "-fno-inline", mpi=OPEN_MPI), "communicators")
    [finding] = findings(here)
    assert finding["where"][0].endswith(f"(costs.F90:{line_of(source, 'leak')})")


@pytest.mark.parametrize(
    "mode, options",
    [
        ("none", []),
        ("none", ["--no-trace"]),
        ("none", ["--delay", "0.4"]),
        ("pauses", []),
        ("abort", []),
    ],
)
def test_no_alarm_from_a_tidy_program_or_a_partial_recording(here, mode, options):
    status = None if mode == "abort" else 0
    here.mpirun(OPEN_MPI, 2, *options, build(SOURCE, mpi=OPEN_MPI), mode, status=status)
    assert findings(here) == []


def test_messages_to_a_rank_whose_recording_is_missing_count_as_received(here):
    here.mpirun(OPEN_MPI, 2, build(SOURCE, mpi=OPEN_MPI), "messages")
    [run] = here.runs()
    (run / "rank.1").rename(here / "elsewhere")
    assert findings(here) == []
