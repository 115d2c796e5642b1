"""Calls that come by the million: what stays exact, and what stays bounded."""

import json
import re

import pytest
from harness.build import build, line_of
from harness.mpis import OPEN_MPI
from harness.trace import argument

SOURCE = "mpi/frequent.c"


def run(here, ranks, *arguments, mpi=OPEN_MPI, options=(), **more):
    return here.mpirun(mpi, ranks, *options, build(SOURCE, mpi=mpi), *arguments, **more)


def report(here):
    return json.loads(here.rexec("report", "--json").stdout)


def seconds_in(here, function):
    return here.profile().timers[f"{function}()"].inclusive / 1e6


def test_calls_that_are_not_timed_are_all_counted(here, mpi):
    run(here, 1, "queries", mpi=mpi)
    expected = {"MPI_Comm_rank": 2_800_001, "MPI_Type_size": 300_000, "MPI_Iprobe": 1_050_000}
    assert here.profile().calls().items() >= expected.items()
    assert report(here)["overhead"]["untimed_calls"] > 0
    here.rexec("export", "--format", "tau", "--callsite")
    for mark, calls in [("each", 2_100_000), ("third", 700_000)]:
        line = f"{{{line_of(SOURCE, mark)}}}"
        sites = here.profile().calls("[CALLSITE] MPI_Comm_rank").items()
        assert [count for name, count in sites if line in name] == [calls]


@pytest.mark.alone
def test_their_total_is_unbiased_though_their_lengths_have_a_period(here):
    loop = float(run(here, 1, "uneven").stdout)
    assert report(here)["overhead"]["untimed_calls"] > 200_000
    assert 0.375 * 0.75 < seconds_in(here, "MPI_Reduce_local") <= loop * 1.25


def test_a_long_one_is_never_missed(here):
    run(here, 1, "long")
    assert report(here)["overhead"]["untimed_calls"] > 0
    long = "select count(*) from slice where name = 'MPI_Reduce_local' and dur > 29e6"
    [[(count,)]] = here.query(f"{long} and {argument('calls')} is null")
    assert count >= 5 and seconds_in(here, "MPI_Reduce_local") > 0.15


def test_a_crash_in_one_leaves_it_open(here):
    run(here, 1, "crash", status=None)
    here.rexec("export", "--format", "tau")
    profile = here.profile()
    assert profile.metadata["rexec Unfinished Calls"] == "MPI_Comm_size"
    assert profile.calls()["MPI_Comm_size"] == 500_001


def test_receives_behind_an_open_wildcard_get_their_arrows(here):
    run(here, 2, "wildcards", 100_000, options=["--trace-slices", "all"])
    assert here.query("select count(*), sum(sent_tag = tag) from arrows") == [[(100_001, 100_001)]]


def test_a_tag_for_each_step_keeps_checkpoints_small_and_the_last_arrows_right(here):
    run(here, 2, "tags", 900_000, options=["--trace-limit", "1M", "--trace-slices", "10k"])
    sizes = [path.stat().st_size for path in here.path.glob("rexec.data/latest/*/checkpoint.*")]
    assert max(sizes) < 200_000
    arrows = "select max(tag), min(sent_tag = tag) from arrows"
    assert here.query(arrows) == [[(899_999, 1)]]


@pytest.mark.alone
def test_a_wait_in_the_middle_outlives_the_cap(here):
    result = run(here, 2, "middle", options=["--trace-limit", "1M"])
    assert "the trace has gaps" in result.stderr
    finding = next(it for it in report(here)["findings"] if it["call"] == "MPI_Recv")
    assert (finding["kind"], finding["cause"], finding["caused_by"]) == (
        "late_sender",
        "sleep",
        [1],
    )
    assert finding["ranks"] == [0]
    assert finding["site"].endswith(f"(frequent.c:{line_of(SOURCE, 'planted')})")
    assert finding["seconds"] > 0.45


@pytest.mark.alone
def test_a_short_job_gets_a_trace_that_it_can_afford_and_is_told_what_it_paid(here):
    result = run(here, 2, "middle")
    # All of its 4 million calls would take over 30 MB.
    assert 1e6 < (here / "rexec.pftrace").stat().st_size < 25e6
    assert "run: rexec export" in result.stderr
    cost = report(here)["overhead"]
    parts = [cost[name] for name in ["hooks", "collector", "at_end"]]
    assert min(parts) > 0 and cost["seconds"] == pytest.approx(sum(parts), rel=0.01)
    assert re.search(r"Overhead +rexec added about \d", here.rexec("report").stdout)
