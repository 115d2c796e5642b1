"""`rexec export --format parquet`."""

import csv
import re
import shutil
import signal
import sys
from collections import Counter
from pathlib import Path

import polars
import pytest
from harness import REXEC, ROOT
from harness.build import build
from harness.folder import wait_until
from harness.mpis import OPEN_MPI
from harness.tables import ask, contents
from harness.trace import argument

TABLES = sorted(re.findall(r"(?m)^\| `(\w+)` ", (ROOT / "docs/tables.md").read_text()))


def export(here, *options, **how):
    return here.rexec("export", "-q", "--format", "parquet", *options, **how)


def test_tables_trace_and_profiles_agree_on_hpcc(here):
    settings = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
    (here / "hpccinf.txt").write_text(re.sub(r"(?m)^\d+(?= +Ns$)", "200", settings))
    here.mpirun(OPEN_MPI, 4, "-q", "--comm-matrix", "--trace-slices", "all", "hpcc")
    export(here)
    calls, totals, sent, received, by_call, by_path = ask(
        here / "rexec.parquet",
        "select rank, name, sum(count) from calls where category = 'mpi' group by all",
        "select rank, name, sum(calls) from profile where category = 'mpi' group by all",
        """select rank, peer, count(*), sum(bytes) from messages
           where direction = 'send' group by all""",
        """select a.rank, b.rank, count(*), sum(b.bytes) from messages a join messages b using (id)
           where a.direction = 'send' and b.direction = 'receive' and a.time_ns <= b.time_ns
           group by all""",
        "select sum(bytes_sent), sum(bytes_received) from calls",
        "select sum(bytes_sent), sum(bytes_received) from profile",
    )
    slices, arrows = here.query(
        f"""select cast(substr(process, 6) as int), name, sum(coalesce({argument("polls")}, 1))
            from calls where category = 'mpi' group by 1, 2""",
        """select cast(substr(sender, 6) as int), cast(substr(receiver, 6) as int),
           count(*), sum(bytes) from arrows group by 1, 2""",
    )
    counts, matrix = Counter(), []
    for rank in range(4):
        for profile in here.profiles(f"{rank}.0.*"):
            counts.update({(rank, name): count for name, count in profile.calls("MPI_").items()})
        profile = here.profile(rank)
        names = {peer: f"Message size sent to node {peer}" for peer in range(4)}
        known = {peer: name for peer, name in names.items() if name in profile.events}
        matrix += [
            (rank, peer, profile.events[it].count, profile.total(it)) for peer, it in known.items()
        ]
    assert sum(counts.values()) > 50_000
    assert (
        sorted(calls)
        == sorted(totals)
        == sorted(slices)
        == sorted((*key, n) for key, n in counts.items())
    )
    assert sorted(sent) == sorted(received) == sorted(arrows) == matrix
    assert by_call == by_path == [(sum(row[3] for row in matrix),) * 2]


def test_polars_and_dask_read_the_folders_as_they_are(here, stored):
    export(here, stored("ring"))
    assert here.names("rexec.parquet/*") == TABLES
    manual = (ROOT / "docs/tables.md").read_text()
    for table in TABLES:
        frame = polars.read_parquet(here / "rexec.parquet" / table)
        [row] = re.findall(rf"(?m)^\| `{table}` .*", manual)
        assert frame.columns == ["rank", "process", *re.findall(r"`(\w+)`", row.split("|")[3])]
    lines = here.run(sys.executable, ROOT / "examples/busiest_calls.py", "rexec.parquet").stdout
    counts = {(it["name"], it["rank"]): it["count"] for it in csv.DictReader(lines.splitlines())}
    assert counts["MPI_Recv", "1"] == "10"


def test_kernels_samples_allocations_and_counters(here, stored):
    for name in ["gpu", "resources", "own"]:
        export(here, stored(name), "-o", f"{name}.tables")
    assert ask(
        here / "gpu.tables",
        "select name, count(*) from kernels where kind = 'kernel' group by 1 order by 1",
    ) == [[("heavy", 6), ("light", 12)]]
    peak, [(samples,)] = ask(
        here / "resources.tables",
        "select sum(peak_bytes) from allocations where function = 'at_the_peak'",
        "select sum(count) from samples",
    )
    assert (peak, samples) == ([(3_000_000,)], sum(here.stacks("resources").values()))
    assert ask(
        here / "own.tables",
        "select name, sum from counters",
        "select value from metadata where key = 'key'",
    ) == [
        [("value", 2.5)],
        [("key",)],
    ]


def test_ranks_and_times_are_chosen_without_reading_the_others(here, stored):
    run = stored("ring")
    export(here, run, "-o", "all")
    [sends] = ask(
        here / "all",
        "select time_ns from messages where rank = 1 and direction = 'send' order by 1",
    )
    for file in (run / "rank.0").iterdir():
        file.write_bytes(b"spoiled")
    start, end = ((sends[at][0] + sends[at + 1][0]) / 2e9 for at in [1, 6])
    assert (
        export(here, run, "--ranks", "1", "--from", f"{start:.9f}", "--to", f"{end:.9f}").stderr
        == ""
    )
    assert ask(
        here / "rexec.parquet", "select time_ns from messages where direction = 'send' order by 1"
    ) == [sends[2:7]]

    assert "rank 0 is left out" in export(here, run).stderr
    assert ask(here / "rexec.parquet", "select distinct rank from calls") == [[(1,)]]


def test_without_a_timeline_there_are_the_totals(here):
    here.rexec("--no-trace", build("hotspots.c"), "0.2")
    export(here)
    statements = ["select count(*) from calls", "select count(*) > 0, count(time_ns) from samples"]
    assert ask(here / "rexec.parquet", *statements) == [[(0,)], [(True, 0)]]
    assert "no timeline" in export(here, "--to", "1", status=1).stderr


@pytest.mark.parametrize(
    "options, cause",
    [
        (["ring", "--ranks", "5-9"], "none of those ranks"),
        (["ring", "--from", "1h"], "past the end"),
        (["mine"], "no recording at mine"),
        (["ring", "-o", "mine"], "mine/calls has something that rexec did not write"),
    ],
)
def test_refusals(here, stored, options, cause):
    stored("ring")
    (here / "mine/calls").mkdir(parents=True)
    (here / "mine/calls/notes").touch()
    assert cause in export(here, *options, status=1).stderr
    assert here.names("mine/*/*") == ["notes"] and not here.names("rexec.parquet/*")


def test_an_interrupted_export_leaves_the_earlier_tables(here, stored):
    export(here, stored("ring"))
    before = contents(here / "rexec.parquet")
    here.rexec("--trace-slices", "100", "--instrument", "inner,outer", build("own/busy.c"))
    process = here.start(REXEC, "export", "--format", "parquet")
    wait_until(lambda: here.names("rexec.parquet/.*/calls/*"))
    process.send_signal(signal.SIGKILL)
    here.finish(process, status=-signal.SIGKILL)
    [draft] = (here / "rexec.parquet").glob(".*")
    shutil.rmtree(draft)
    assert contents(here / "rexec.parquet") == before
