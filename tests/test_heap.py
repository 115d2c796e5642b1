"""Allocations, leaks and the peak, on each allocator."""

import re
import signal
from collections import Counter

import pytest
from harness import ROOT
from harness.build import build

ALLOCATORS = {
    "glibc": [],
    "jemalloc": ["-l:libjemalloc.so.2"],
    "tcmalloc": ["-l:libtcmalloc_minimal.so.4"],
}
# Each site's count and bytes.
SITES = {
    "by_malloc": (100, 2400),
    "by_calloc": (1, 70),
    "by_realloc": (3, 100_110),
    "by_alignment": (4, 287),
    "by_new": (5, 237),
    "leaks": (2, 13_345),
    "at_the_peak": (300, 3_000_000),
}
HEAP_ROWS = """
select (select frame.name from experimental_ancestor_stack_profile_callsite(callsite_id) site
        join stack_profile_frame frame on frame.id = site.frame_id
        order by site.depth desc limit 1) as caller,
  frame.name as leaf, count, size
from heap_profile_allocation join stack_profile_callsite site on site.id = callsite_id
join stack_profile_frame frame on frame.id = site.frame_id"""


def by_site(stacks, sites):
    """Exceptions have buffers of their own, which are left out."""
    totals = Counter()
    for stack, weight in stacks.items():
        if not any("cxa_allocate_exception" in frame for frame in stack):
            totals.update(dict.fromkeys(set(stack) & set(sites), weight))
    return dict(totals)


@pytest.mark.parametrize("preloaded", [False, True], ids=["linked", "preloaded"])
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_every_allocation_counts_once(here, allocator, preloaded):
    flags = ALLOCATORS[allocator]
    env = {"LD_PRELOAD": flags[0].removeprefix("-l:")} if preloaded and flags else {}
    program = build("allocations.cpp", *([] if preloaded else ["-Wl,--no-as-needed", *flags]))
    result = here.rexec("-memory", program, env=env)
    assert "warning" not in result.stderr
    assert "3.0 MB of it from at_the_peak (allocations.cpp:" in result.stderr

    sizes = {site: size for site, (_, size) in SITES.items()}
    assert by_site(here.stacks("--weight", "allocated"), SITES) == sizes
    assert by_site(here.stacks("--weight", "leaked"), SITES) == {"leaks": 13_345}
    at_peak = by_site(here.stacks("--weight", "peak"), SITES)
    assert at_peak == {"leaks": 13_345, "at_the_peak": 3_000_000}

    main, other = here.profile(), here.profile(thread=1)
    assert main.events["MEMORY LEAK! Heap Allocate : taupreload_main"].max >= 12_345
    assert other.events["Heap Free"][:3] == (300, 10_000, 10_000)
    assert main.events["Heap Allocate"].count == int(main.metadata["rexec Heap Allocations"])
    assert main.total("Heap Allocate") == int(main.metadata["rexec Heap Bytes Allocated"])
    assert other.events["Decrease in Heap Memory (KB)"].max == pytest.approx(3e6 / 1024, abs=1)
    assert 3e6 < int(main.metadata["rexec Heap Peak Bytes"]) < 3.4e6

    [rows] = here.query(HEAP_ROWS)
    counts, held = Counter(), Counter()
    for caller, leaf, count, size in rows:
        site = leaf if leaf in SITES else caller
        counts[site] += max(count, 0)
        held[site] += size
    assert (counts["by_malloc"], counts["at_the_peak"], counts["leaks"]) == (100, 300, 2)
    assert (held["by_malloc"], held["at_the_peak"], held["leaks"]) == (0, 0, 13_345)


def test_the_default_counts_exactly_and_estimates_each_site_even_when_killed(here):
    here.rexec(build("churn.c"), status=-signal.SIGKILL)
    sites = {"tiny": 150e6, "medium": 300e6, "large": 200e6, "held": 50e6}
    assert by_site(here.stacks("--weight", "allocated"), sites) == pytest.approx(sites, rel=0.1)
    assert by_site(here.stacks("--weight", "peak"), sites) == pytest.approx(
        {"held": 50e6}, rel=0.02
    )

    keys = ["Allocations", "Bytes Allocated", "Frees"]
    facts = [here.profile(thread=thread).metadata for thread in range(1, 5)]
    counts = [[int(thread[f"rexec Heap {key}"]) for key in keys] for thread in facts]
    assert counts == [[3_150_100, 700_000_000, 3_150_100], *[[1, 77, 0]] * 3]
    [[(peak, last)]] = here.query(
        """select max(value), (select value from counter where track_id = track.id order by ts desc)
           from counter join process_counter_track track on track.id = track_id
           where name = 'Heap in use'"""
    )
    assert float(peak) == int(facts[0]["rexec Heap Peak Bytes"])
    # glibc gives exactly 1000 usable bytes for 1000.
    assert float(peak) == pytest.approx(50e6, abs=64 << 10) and float(last) < 64 << 10

    here.rexec("export", "--format", "tau", "-memory")
    assert here.profile(thread=1).events["Heap Allocate"][:3] == (3_150_100, 2_000_000, 50)


def test_blocks_that_change_threads_are_all_accounted_for(here):
    here.rexec("-memory", build("handoff.c"))

    def renewed(weight):
        return sum(
            size for stack, size in here.stacks("--weight", weight).items() if "renew" in stack
        )

    allocations = 16 * 5000 + 384 * 8
    assert [renewed("allocated"), renewed("leaked")] == [allocations * 2000, 8 * 2000]
    frees = (profile.events["Heap Free"] for profile in here.profiles())
    assert sum(event[0] for event in frees) >= allocations - 8


def test_a_call_sees_what_another_thread_holds(here):
    here.rexec("-memory", build("holds_a_while.c"))
    [level] = (it for name, it in here.profile().events.items() if re.search("Entry.*sem_w", name))
    assert level[1] > 100_000_000 / 1024


def test_a_disabled_heap_records_nothing(here):
    here.rexec("--disable", "memory", build("allocations.cpp"))
    assert here.stacks("--weight", "allocated") == {}
    assert "rexec Heap Allocations" not in here.profile().metadata


def test_a_plugin_of_a_c_program_keeps_its_own_new(here):
    here.rexec(build("host.c"), build("own_new.cpp", "-shared", "-fPIC"))


def test_what_mpi_allocates_belongs_to_its_call(here, mpi):
    here.mpirun(mpi, 2, "-memory", build(ROOT / "examples/ring_c.c", mpi=mpi))
    profile = here.profile(1)
    in_init = profile.total("Heap Allocate : MPI_Init()  ")
    assert profile.total("Heap Allocate") > in_init > 100_000
    stacks = here.stacks("--weight", "allocated").items()
    by_stack = sum(weight for stack, weight in stacks if {"MPI_Init", "PMPI_Init"} & set(stack))
    by_call = sum(here.profile(rank).total("Heap Allocate : MPI_Init()  ") for rank in range(2))
    assert by_stack == pytest.approx(by_call, rel=0.01)
