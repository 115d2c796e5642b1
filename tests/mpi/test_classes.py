"""TAU's class-allocation hooks."""

from collections import Counter

from harness.build import build
from harness.mpis import OPEN_MPI

MEMBER = "a_member_whose_name_needs_more_than_two_records_to_spell_t"
BUILT = {
    "alloc outer_t": 125,
    f"alloc {MEMBER}": 10,
    f"alloc {MEMBER} <= outer_t": 10,
    "alloc owned_t": 20,
    "alloc owned_t <= outer_t": 20,
}
ON_MAIN = {"alloc communicator_t": 300, "alloc request_t": 7}


def totals(here, rank):
    counts, sizes = Counter(), Counter()
    for profile in here.profiles(f"{rank}.*"):
        for name, event in profile.events.items():
            counts[name] += event.count
            sizes[name] += profile.total(name)
    return {name: (counts[name], sizes[name]) for name in counts}


def expected(on_threads):
    return {name: (40_000, 40_000 * size) for name, size in on_threads.items()} | {
        name: (1, size) for name, size in ON_MAIN.items()
    }


def test_four_threads_inside_init_get_exact_totals(here):
    library = build("mpi/classes.c", "-DLIBRARY", "-shared", "-fPIC", mpi=OPEN_MPI)
    result = here.mpirun(OPEN_MPI, 4, "-q", build("mpi/classes.c", library, mpi=OPEN_MPI))
    assert result.stderr == (
        "rexec: warning: 8 calls of Tau_stop_class_allocation on ranks 0-3"
        " did not match the latest start\n"
    )
    for rank in range(4):
        assert totals(here, rank) == expected(BUILT)

    here.rexec("export", "--format", "tau", env={"TAU_MEM_CLASSES": "none_t:flat_t"})
    assert totals(here, 3) == expected(BUILT | {"alloc flat_t": 64, "free flat_t": 64})

    here.rexec("export", "--format", "tau", "--mem-classes", "all", "--mem-context")
    assert totals(here, 0)["alloc other_t"] == (40_000, 40_000)
    assert totals(here, 0)["alloc request_t : MPI_Init()  "] == (1, 7)
