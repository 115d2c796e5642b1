"""What a recording and its trace may cost, and getting the space back."""

import os
import re
import shlex
import time
from pathlib import Path

import pytest
from harness.archives import GAP, Archive, assert_same_events, export
from harness.build import build
from harness.cued import Cued
from harness.mpis import OPEN_MPI
from harness.processes import collector
from harness.same import warnings
from harness.trace import argument

WRONG_ARROWS = """select count(*) from arrows
    where (sent_tag, sent_bytes) != (tag, bytes) or arrived <= sent"""


def exchange(here, rounds, *options):
    return here.mpirun(OPEN_MPI, 2, *options, build("exchange.c", mpi=OPEN_MPI), 1, rounds)


def marks(name):
    return f"select min(ts), max(ts) from slice where name = '{name}'"


@pytest.mark.filterwarnings("ignore:.*the timeline has gaps")
def test_the_jobs_cap_is_shared_by_its_ranks(here, rexec):
    result = exchange(here, 1_100_000, "--job-trace-limit", "2M", "--trace-slices", "1k")
    [warning] = warnings(result)
    assert "the trace has gaps on ranks 0-1" in warning
    sizes = [path.stat().st_size for path in here.path.glob("rexec.data/latest/*/timeline.*")]
    assert 1 << 20 < sum(sizes) <= 2 << 20
    assert [here.profile(rank, 1).calls()["MPI_Send"] for rank in range(2)] == [1_100_000] * 2

    # The ranks' gaps differ, so many messages have only one end. OTF2 must not have those.
    export(here)
    times = rexec.load(here.path, ranks=[0]).polars("messages")["time_ns"]
    after = times.diff().arg_max()
    for middle in [times[after], (times[after - 1] + times[after]) // 2]:
        start, end = middle - 200_000, middle + 200_000
        archive = Archive(export(here, "--from", f"{start}ns", "--to", f"{end}ns"))
        assert_same_events(archive, rexec.load(here.path, start=start / 1e9, end=end / 1e9))
    assert archive.names()[GAP] >= 2


def test_the_trace_says_what_it_left_out_and_that_command_gives_the_rest(here):
    result = exchange(here, 10_000, "--trace-slices", "10k")
    assert not warnings(result)
    sends = "select process, ts from calls where name = 'MPI_Send' and {} is null"
    sends = sends.format(argument("outcome"))
    [(slices,)], ends, wrong, [(arrows,)], [(start, _)], [(_, end)], shown = here.query(
        "select count(*) from slice",
        "select count(*) from slice where name in ('MPI_Init_thread', 'MPI_Finalize')",
        WRONG_ARROWS,
        "select count(*) from arrows",
        marks("left out from here"),
        marks("left out up to here"),
        sends,
    )
    assert 8000 < slices < 10_100 and (ends, wrong) == ([(4,)], [(0,)]) and arrows > 2000
    assert not [time for _, time in shown if start < time < end]

    here.rexec(*shlex.split(re.search(r"run: rexec (export .*)", result.stderr)[1]))
    (here / "part.pftrace").rename(here / "rexec.pftrace")
    rest, wrong = here.query(sends, WRONG_ARROWS)
    # A call that spans an edge is cut there.
    assert 19_996 <= len({*shown, *rest}) <= 20_004 and wrong == [(0,)]

    here.rexec("export", "--format", "perfetto", "--ranks", "1")
    assert here.query(f"select process, count(*) from ({sends})") == [[("rank 1", 10_000)]]


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["perfetto", "--from", "2", "--to", "1s"], 2, "later than --from"),
        (["perfetto", "--from", "1h"], 1, "past the end"),
        (["perfetto", "--from", "soon"], 2, "must be seconds"),
        (["tau", "--to", "1"], 2, "need --format perfetto"),
        (["tau", "--ranks", "3-1"], 2, "such as 0-3,17"),
        (["tau", "--ranks", "4"], 1, "none of those ranks"),
    ],
)
def test_a_bad_excerpt_is_refused(here, options, status, cause):
    here.rexec("true")
    assert cause in here.rexec("export", "--format", *options, status=status).stderr
    assert here.profile() and (here / "rexec.pftrace").exists()


def test_the_collectors_memory_does_not_grow_with_the_calls(here):
    program = Cued(here, "--trace-limit", "1M", "--trace-slices", "1k")
    status = Path(f"/proc/{collector(here)}/status")

    def kilobytes_after(calls):
        program.tick(calls)
        return int(re.search(r"RssAnon:\s*(\d+)", status.read_text())[1])

    before = kilobytes_after(1_000_000)
    assert kilobytes_after(10_000_000) < before + 4000
    program.end()


def record(here, *names):
    for name in names:
        here.rexec("--run-name", name, "true")


def make_old(here, name, days):
    for path in (here / "rexec.data" / name).rglob("*"):
        os.utime(path, (time.time() - days * 86400,) * 2)


def runs(here):
    return [run.name for run in here.runs()]


def test_ls_has_each_run_with_its_size_and_state(here):
    assert here.rexec("ls").stdout == "0 recordings, 0 B in rexec.data\n"
    here.mpirun(OPEN_MPI, 2, "--run-name", "big run", build("ticks.c"), 300_000)
    make_old(here, "big run", 1)
    program = Cued(here, "--run-name", "live")
    _, big, live, total = here.rexec("ls").stdout.splitlines()
    program.end()
    size, unit = re.fullmatch(r" *([\d.]+) (.)iB +2 .* complete +big run", big).groups()
    used = int(here.run("du", "-sB1", "rexec.data/big run").stdout.split()[0])
    assert float(size) * {"K": 2**10, "M": 2**20}[unit] == pytest.approx(used, rel=0.1)
    assert re.search(r" 1 .* running +live", live) and total.startswith("2 recordings")


def test_clean_removes_old_runs_but_not_the_latest(here):
    record(here, "a", "b", "c", "d")
    for name, days in [("a", 10), ("b", 3), ("d", 10)]:
        make_old(here, name, days)
    assert "would remove rexec.data/a" in here.rexec("clean", "-n").stderr
    assert runs(here) == ["a", "b", "c", "d"]
    here.rexec("clean")
    assert runs(here) == ["b", "c", "d"]
    here.rexec("clean", "--older-than", "2D")
    assert runs(here) == ["c", "d"]


def test_ls_of_a_wrong_folder_says_so(here):
    assert "there is no typo/rexec.data" in here.rexec("ls", "typo", status=1).stderr


@pytest.mark.parametrize("is_linked", [False, True])
def test_clean_removes_those_named_or_none(here, is_linked):
    if is_linked:
        (here / "scratch").mkdir()
        (here / "rexec.data").symlink_to("scratch")
    record(here, "a", "b", "c")
    (here / "mine/rank.0").mkdir(parents=True)
    for wrong in ["typo", "mine", ".", "..", "rexec.data", ""]:
        assert here.rexec("clean", "a", wrong, status=None).returncode in (1, 2)
    assert runs(here) == ["a", "b", "c"] and (here / "mine/rank.0").exists()
    here.rexec("clean", "a", "rexec.data/latest")
    assert runs(here) == ["b"] and (here / "rexec.data/latest").resolve().name == "b"


def test_clean_leaves_live_runs_and_other_files(here):
    record(here, "a")
    (here / "rexec.data/notes").mkdir()
    program = Cued(here, "--run-name", "live")
    assert "still being recorded" in here.rexec("clean", "live", status=1).stderr
    here.rexec("clean", "--all")
    assert runs(here) == ["live", "notes"] and program.end() == []
    here.rexec("clean", "--all")
    assert here.names("rexec.data/*") == ["notes"] and here.profile()
