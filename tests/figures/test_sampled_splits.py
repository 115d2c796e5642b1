"""Planted splits of CPU time are sampled to within 3 points, by default."""

import json
from collections import Counter

import pytest
from harness import REXEC
from harness.build import build
from harness.mpis import OPEN_MPI
from harness.same import warnings

SPLITS = "figures/splits.c"


def assert_a_quarter_is_minor(here, within=0.03):
    samples = Counter()
    for stack, count in here.stacks().items():
        samples.update({name: count for name in ["minor", "major"] if name in stack})
    assert samples["minor"] / samples.total() == pytest.approx(0.25, abs=within)
    return samples.total()


@pytest.mark.alone
@pytest.mark.parametrize("microseconds", [100, 1000, 2000, 4000, 8000, 20000])
def test_a_loop_that_follows_the_clock(here, microseconds):
    here.rexec(build(SPLITS), "paced", microseconds, 2)
    assert_a_quarter_is_minor(here)


@pytest.mark.alone
def test_short_threads(here):
    here.rexec("--sample-rate", 1000, build(SPLITS), "threads", 900, 3)
    assert_a_quarter_is_minor(here)


@pytest.mark.alone
def test_system_time_is_seen_and_no_call_is_cut_short(here):
    here.rexec(build(SPLITS), "system", 7300, 3)
    assert_a_quarter_is_minor(here, within=0.05)


@pytest.mark.alone
@pytest.mark.parametrize("microseconds", [100, 4000])
def test_eight_ranks_that_yield(here, microseconds):
    program = build("figures/yielding.c", mpi=OPEN_MPI)
    here.mpirun(OPEN_MPI, 8, "--sample-rate", 1000, program, microseconds)
    assert assert_a_quarter_is_minor(here) > 2000


@pytest.mark.parametrize("how", ["errno", "kill"])
def test_without_perf_the_report_says_when_the_tick_misleads(here, how):
    def notes(*command):
        assert not warnings(here.run(build("figures/without_perf.c"), how, REXEC, *command))
        return json.loads(here.rexec("report", "--json").stdout)["notes"]

    assert "short threads are missed" in notes(build(SPLITS), "threads", 500, 0.5)[0]
    assert "on the kernel's tick" in notes(build(SPLITS), "paced", 4000, 1.5)[0]
    assert not notes("sleep", 0.1)


@pytest.mark.parametrize("arguments", [[], ["full"]], ids=["blocked", "full queue"])
def test_samples_that_cannot_be_delivered_do_no_harm(here, arguments):
    program = build("figures/blocked_signals.c")
    here.run("prlimit", "--sigpending=2000", REXEC, "--sample-rate", 10_000, program, *arguments)
