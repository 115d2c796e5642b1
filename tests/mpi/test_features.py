"""Programs that write down their true messages, and check their own results."""

import pytest
from harness.build import build
from harness.mpis import ALL, INTEL, MPICH, MPICH_5, OPEN_MPI, OPEN_MPI_5, STANDARD_ABI
from harness.trace import argument
from harness.truth import assert_true

MPI_4 = [MPICH, MPICH_5, INTEL, STANDARD_ABI]
# Each program's number of ranks, and the libraries that have its functions.
PROGRAMS = {
    "envelopes": (3, ALL),
    "requests": (2, ALL),
    "in_place": (3, ALL),
    "neighbours": (3, ALL),
    "communicators": (5, ALL),
    "one_sided": (3, ALL),
    "files": (2, ALL),
    "threads": (2, ALL),
    "pause": (2, [OPEN_MPI, MPICH]),
    "partitioned": (2, [*MPI_4, OPEN_MPI_5]),
    "large_counts": (2, MPI_4),
    "sessions": (3, [*MPI_4, OPEN_MPI_5]),
}
CASES = [(name, mpi) for name, (_, mpis) in PROGRAMS.items() for mpi in mpis]


def run(here, name, mpi):
    program = build(f"mpi/{name}.c", "-w", mpi=mpi)
    result = here.mpirun(mpi, PROGRAMS[name][0], "-q", "--comm-matrix", program)
    assert "rexec" not in result.stderr


@pytest.mark.parametrize(("name", "mpi"), CASES, ids=[f"{name}-{mpi.name}" for name, mpi in CASES])
def test_outputs_tell_the_truth(here, name, mpi):
    run(here, name, mpi)
    assert_true(here)


def test_a_pause_leaves_its_calls_out_of_the_profile(here):
    run(here, "pause", OPEN_MPI)
    calls = here.profile(1).calls("MPI_")
    assert (calls["MPI_Sendrecv"], calls["MPI_Recv"], calls["MPI_Pcontrol"]) == (1, 1, 2)
    assert not {"MPI_Comm_split", "MPI_Irecv"} & calls.keys()


def test_files_have_taus_events_and_none_of_the_librarys_own_calls(here, mpi):
    run(here, "files", mpi)
    profile = here.profile(1)
    assert (profile.total("MPI-IO Bytes Written"), profile.total("MPI-IO Bytes Read")) == (28, 32)
    assert profile.events["MPI-IO Bytes Written : MPI_File_write_at()"] == (1, 4, 4, 4, 16)
    # Only calls that do the whole transfer have a bandwidth. Times are whole microseconds.
    assert profile.events["MPI-IO Write Bandwidth (MB/s)"].count == 2
    rate = profile.events["MPI-IO Write Bandwidth (MB/s) : MPI_File_write_at_all()"].mean
    took = profile.timers["MPI_File_write_at_all()"].inclusive
    assert 16 / rate == pytest.approx(took + 0.5, rel=0.01, abs=0.6)
    others = {name for name in profile.calls("MPI_") if not name.startswith("MPI_File_")}
    assert others == {
        f"MPI_{n}" for n in ["Init", "Comm_rank", "Comm_size", "Wait", "Barrier", "Finalize"]
    }


def test_failed_polls_are_folded_and_still_counted(here):
    here.mpirun(OPEN_MPI, 1, "--comm-matrix", build("mpi/polls.c", mpi=OPEN_MPI))
    assert_true(here)
    calls = here.profile().calls()
    # The last two take turns.
    polls = ("MPI_Iprobe", "MPI_Testall", "MPI_Testany", "MPI_Request_get_status")
    assert [calls[name] for name in polls] == [5000] * 4
    [runs] = here.query(
        f"""select sum(coalesce({argument("polls")}, 1)), count(*) from slice
            where name in {polls} group by name"""
    )
    # A run ends wherever the thread is held up or a checkpoint is taken, so there may be a few.
    assert [count for count, _ in runs] == [5000] * 4
    assert all(slices < 500 for _, slices in runs)
