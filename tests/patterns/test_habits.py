"""Findings on steps, I/O and memory, each from two programs that measure their own cost."""

import json
import re
import sys

import pytest
from harness import ROOT
from harness.build import build
from harness.findings import is_in
from harness.mpis import OPEN_MPI

OURS = {"io", "small_io", "metadata_io", "slowdown", "slow_steps", "heap_growth", "allocation"}
OURS |= {"page_faults", "mpi_misuse"}

# The program's suffix and mode; and the kind, the cause, the routine and a word of the advice.
HABITS = [
    ("c", "slowdown", "slowdown", "slowdown", "search_history", "builds up"),
    ("F90", "slowdown", "slowdown", "slowdown", "track_particles", "builds up"),
    ("c", "slow_steps", "slow_steps", "slow_steps", "remesh", "less often"),
    ("cpp", "slow_steps", "slow_steps", "slow_steps", "sort_particles", "less often"),
    ("c", "small_io", "small_io", "small_io", "log_values", "Buffer"),
    ("cpp", "small_io", "small_io", "small_io", "trace_particles", "flush"),
    ("c", "sync", "file_syncs", "io", "log_values", "fsync once"),
    ("py", "sync", "file_syncs", "io", "save_state", "fsync once"),
    ("c", "serial_io", "serial_io", "io", "checkpoint", "all ranks"),
    ("F90", "serial_io", "serial_io", "io", "write_field", "all ranks"),
    ("c", "metadata_io", "metadata_io", "metadata_io", "find_inputs", "once"),
    ("py", "metadata_io", "metadata_io", "metadata_io", "poll_inputs", "once"),
    ("c", "allocation", "allocation", "allocation", "make_temporaries", "out of the loop"),
    ("cpp", "allocation", "allocation", "allocation", "collide_particles", "out of the loop"),
    ("c", "page_faults", "page_faults", "page_faults", "use_scratch", "reuse"),
    ("F90", "page_faults", "page_faults", "page_faults", "smooth", "reuse"),
]


def run(here, suffix, *arguments, options=()):
    """Returns the report, and the seconds that the program says it has lost."""
    source = f"patterns/costs.{suffix}"
    if suffix == "py":
        result = here.rexec(*options, sys.executable, ROOT / "tests/programs" / source, *arguments)
    elif suffix == "cpp":
        result = here.rexec(*options, build(source), *arguments)
    else:
        program = build(source, "-fno-inline", mpi=OPEN_MPI)
        result = here.mpirun(OPEN_MPI, 2, *options, program, *arguments)
    report = json.loads(here.rexec("report", "--json").stdout)
    return report, sum(map(float, result.stdout.split()))


def ours(report):
    return [it for it in report["findings"] if it["cause"] in OURS]


@pytest.mark.alone
@pytest.mark.parametrize("habit", HABITS, ids=lambda it: f"{it[1]}.{it[0]}")
def test_a_habit_is_the_first_finding(here, habit):
    suffix, mode, kind, cause, routine, advice = habit
    report, cost = run(here, suffix, mode)
    first = report["findings"][0]
    assert (first["kind"], first["cause"]) == (kind, cause)
    assert is_in(first, routine) and routine in report["verdict"]
    assert advice in first["explanation"][-1]
    assert first["seconds"] == pytest.approx(cost, rel=0.25)
    assert ours(report) == [first]


@pytest.mark.parametrize(
    "suffix, routine, size",
    [
        ("c", "keep_halo", 1 << 20),
        ("cpp", "keep_snapshot", 800_000),
        ("py", "keep_history", 1 << 20),
    ],
)
def test_steady_growth_has_its_stack_and_a_forecast(here, suffix, routine, size):
    report, _ = run(here, suffix, "heap_growth", options=["--no-trace"] if suffix == "cpp" else [])
    [finding] = ours(report)
    text = " ".join(finding["explanation"])
    assert finding["cause"] == "heap_growth" and routine in finding["where"][0]
    # The stacks of smaller blocks are sampled.
    gained = pytest.approx(40 * size / 2**20, rel=0.01 if size >= 1 << 20 else 0.4)
    assert float(re.search(r"gained (\S+) MiB", text)[1]) == gained and "in another" in text


@pytest.mark.parametrize("suffix, mode", [("c", "none"), ("cpp", "none"), ("c", "held_up")])
def test_a_healthy_program_has_none_even_if_a_step_is_held_up(here, suffix, mode):
    report, _ = run(here, suffix, mode)
    assert ours(report) == [] and report["files"] == []
    assert report["steps"]["count"] == 40 and report["steps"]["grew"] is None
    assert all(step["work"] is None for step in report["steps"]["slow"])


def test_a_slow_step_is_traced_to_the_rank_that_did_more(here):
    report, _ = run(here, "c", "one_slow_rank")
    slowest = report["steps"]["slow"][0]
    assert (slowest["number"], slowest["work"]["rank"]) == (27, 1)
    assert slowest["work"]["seconds"] == pytest.approx(0.4, rel=0.25)
    [finding] = ours(report)
    assert finding["caused_by"] == [1] and is_in(finding, "remesh")
    assert "step 27 took" in " ".join(here.rexec("report").stdout.split())


def test_the_table_has_the_programs_files_and_not_mpis(here):
    report, _ = run(here, "c", "small_io", 10, options=["-io"])
    files = {it["name"]: it for it in report["files"]}
    assert set(files) <= {"<b>log.0", "<b>log.1", "pipe", *(n for n in files if "/pts/" in n)}
    log = files["<b>log.1"]
    assert (log["writes"], log["written_bytes"], log["other_calls"]) == (150_000, 1_200_000, 1)
    assert log["site"].startswith("write at log_values") and log["rank_count"] == 1
    [finding] = ours(report)
    assert finding["cause"] == "small_io" and "log_values" in finding["where"][0]
    assert "150000 calls, of 8 B" in finding["explanation"][1]
    assert "<b>log.0" in here.rexec("report").stdout
    here.rexec("report", "--html", "page.html")
    page = (here / "page.html").read_text()
    assert "<code>&lt;b&gt;log.0</code>" in page and "<b>log" not in page


def test_look_ups_are_counted_for_each_name(here):
    report, _ = run(here, "c", "metadata_io", 5, options=["-io"])
    calls = {it["name"]: it["other_calls"] for it in report["files"]}
    assert (calls["/etc/passwd"], calls["inputs/missing.dat"]) == (80_000, 80_000)
