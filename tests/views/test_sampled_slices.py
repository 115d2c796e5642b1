"""The trace's sampled slices, and its layout in Perfetto's UI."""

import re
import subprocess

import pytest
from harness import ROOT
from harness.build import build
from harness.mpis import OPEN_MPI
from harness.trace import query

OF_RANKS = """(select slice.*, process.name as process from slice
    join process_track on track_id = process_track.id join process using (upid)
    where category = 'sampled')"""


def test_functions_lie_between_the_calls(phases):
    counts, overlaps, shared, on_threads, callers = phases.query(
        f"select process, name, sum(dur) from {OF_RANKS} where name = 'checkpoint' group by 1",
        f"""select count(*) from {OF_RANKS} a join calls b on a.process = b.process
            where a.name in ('solve', 'checkpoint') and b.name = 'MPI_Barrier' and b.dur > 1e7
              and a.ts < b.ts + b.dur and b.ts < a.ts + a.dur""",
        """select name from slice where category = 'sampled'
           intersect select name from slice where category != 'sampled'""",
        "select count(*) from calls where category = 'sampled'",
        f"""select distinct b.name from {OF_RANKS} a join slice b on a.parent_id = b.id
            where a.name = 'relax'""",
    )
    [(rank, _, ns)] = counts
    assert rank == "rank 0" and ns > 0.3e9
    assert (overlaps, shared, on_threads) == ([(0,)], [], [(0,)])
    assert sorted(callers) == [("checkpoint",), ("solve",)]


def test_an_instrumented_function_has_only_its_exact_slices(here):
    here.mpirun(OPEN_MPI, 1, "-q", "--instrument", "relax", build("views/phases.c", mpi=OPEN_MPI))
    [[(relaxed,)], [(solved,)]] = here.query(
        "select count(*) from slice where name = 'relax'",
        "select count(*) from slice where name = 'solve' and category = 'sampled'",
    )
    assert relaxed == 8 and solved >= 4


def test_the_heap_is_there_on_request(phases, here):
    phases.rexec("export", "--format", "perfetto", "--memory", "-o", here / "heap.pftrace")
    dumps = "select count(*) > 0 from heap_profile_allocation"
    assert (phases.query(dumps), query(here / "heap.pftrace", dumps)) == ([[(0,)]], [[(1,)]])


def test_the_cpu_clock_counts_the_samples(phases):
    [[(counted,)], [(samples,)]] = phases.query(
        "select cast(max(value) as int) from counter join perf_counter_track t on t.id = track_id",
        "select count(*) from perf_sample",
    )
    assert counted == pytest.approx(samples * 4e6, rel=0.1)


def test_the_ui_opens_on_the_ranks_in_order(here):
    here.mpirun(OPEN_MPI, 11, "-q", build("mpi/lopsided.c", mpi=OPEN_MPI))
    visible = """
        const rows = [...document.querySelectorAll('.pf-track__title')].filter((it) => {
          const box = it.getBoundingClientRect();
          const middle = document.elementFromPoint(box.left + 2, (box.top + box.bottom) / 2);
          return /rank \\d+ \\(sampled/.test(it.innerText) && middle?.closest('.pf-track');
        });
        if (rows.length < 8) throw new Error(`only ${rows.length} ranks are on the screen`);"""
    command = [ROOT / "scripts/perfetto-shot", here / "rexec.pftrace", here / "shot.png"]
    options = ["--size", "1600x900", "--as-opened", "--eval", visible]
    result = subprocess.run(command + options, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    tracks = result.stdout
    ranks = re.findall(r"rank (\d+) \(sampled\)", tracks)
    assert ranks == [str(rank) for rank in range(11)]
    assert tracks.index("rank 10 (sampled)") < re.search(r"^rank \d+ \d+$", tracks, re.M).start()
    assert tracks.count("\n  Idle threads\n    ") == tracks.count("\n  Counters\n    ") == 11
    assert "Heap Profile" not in tracks
