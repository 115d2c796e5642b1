"""Peers, tags and bytes of the everyday MPI calls."""

from harness.build import build
from harness.mpis import OPEN_MPI
from harness.trace import argument

SENDS = ["Send", "Ssend", "Bsend", "Isend", "Issend", "Ibsend", *["Send"] * 6]
RECEIVES = "Recv Recv Wait Waitall Waitall Waitany Waitsome Test Testall Testall Testany Testsome"


def test_every_way_to_send_and_to_complete_has_the_true_envelope(here, mpi):
    here.mpirun(mpi, 2, build("point_to_point.c", "-Wno-stringop-overflow", mpi=mpi))
    envelope = ", ".join(map(argument, ["peer", "tag", "bytes"]))
    arrows, arrivals, probes = here.query(
        "select sender, receiver, call, sent_tag, sent_bytes, tag, bytes from arrows order by tag",
        f"""select (select name from ancestor_slice(calls.id) where depth = 1), {envelope}
            from calls where name = 'message' order by 3""",
        f"select {envelope} from calls where name = 'MPI_Probe'",
    )
    sends = [(0, call) for call in SENDS] + [(0, "Sendrecv"), (1, "Sendrecv")]
    receives = [*RECEIVES.split(), "Sendrecv", "Sendrecv"]
    assert arrows == [
        (f"rank {rank}", f"rank {1 - rank}", f"MPI_{call}", tag, 4 * tag, tag, 4 * tag)
        for tag, (rank, call) in enumerate(sends, 1)
    ]
    assert arrivals == [
        (f"MPI_{call}", int(tag == 14), tag, 4 * tag) for tag, call in enumerate(receives, 1)
    ]
    assert probes == [(0, 2, 8)]


def test_collectives_have_their_root_and_bytes(here, mpi):
    here.mpirun(mpi, 3, build("collectives.c", mpi=mpi))
    columns = ", ".join(map(argument, ["root", "sent_bytes", "received_bytes"]))
    [rows] = here.query(
        f"""select name, process, {columns} from calls
            where {argument("ranks")} = 3 and process != 'rank 0' and name != 'MPI_Finalize'"""
    )
    seen = {(name.removeprefix("MPI_"), process): tuple(rest) for name, process, *rest in rows}
    # The root, then bytes sent and received on rank 1, then on rank 2.
    expected = {
        "Barrier": (None, None, None, None, None),
        "Bcast": (1, 8, 0, 0, 8),
        "Reduce": (1, 8, 8, 8, 0),
        "Allreduce": (None, 8, 8, 8, 8),
        "Scan": (None, 8, 8, 8, 8),
        "Exscan": (None, 8, 8, 8, 8),
        "Reduce_scatter": (None, 24, 8, 24, 12),
        "Reduce_scatter_block": (None, 24, 8, 24, 8),
        "Gather": (1, 8, 24, 8, 0),
        "Gatherv": (1, 8, 24, 12, 0),
        "Scatter": (1, 24, 8, 0, 8),
        "Scatterv": (1, 24, 8, 0, 12),
        "Allgather": (None, 8, 24, 8, 24),
        "Allgatherv": (None, 8, 24, 12, 24),
        "Alltoall": (None, 24, 24, 24, 24),
        "Alltoallv": (None, 24, 24, 36, 24),
        "Alltoallw": (None, 24, 24, 36, 24),
    }
    assert {name: seen[name, "rank 1"] + seen[name, "rank 2"][1:] for name in expected} == expected
    assert here.profile(1).events["Message size for broadcast"].mean == 8


def test_four_threads_get_exact_counts_and_their_own_arrows(here, mpi):
    rounds = 300
    here.mpirun(mpi, 2, build("exchange.c", mpi=mpi), 4, rounds)
    for rank in range(2):
        assert here.profile(rank).calls("MPI_")["MPI_Init_thread"] == 1
        for thread in range(1, 5):
            calls = here.profile(rank, thread).calls("MPI_")
            assert calls == {"MPI_Irecv": rounds, "MPI_Send": rounds, "MPI_Wait": rounds}
    [arrows] = here.query(
        """select count(*), sum(tag = sent_tag and bytes = sent_bytes and sender != receiver)
           from arrows group by tag"""
    )
    assert arrows == [(2 * rounds, 2 * rounds)] * 4


def test_a_capped_timeline_keeps_exact_totals_and_true_arrows(here):
    rounds = 1_100_000
    program = build("exchange.c", mpi=OPEN_MPI)
    options = ["--trace-limit", "1M", "--trace-slices", "all"]
    result = here.mpirun(OPEN_MPI, 1, *options, program, 1, rounds)
    assert "the trace has gaps on rank 0" in result.stderr
    assert here.profile(thread=1).calls()["MPI_Wait"] == rounds
    assert sum(path.stat().st_size for path in here.runs()[0].glob("*/timeline.*")) <= 1 << 20
    [[(before, after, wrong)]] = here.query(
        """select sum(sent < gap), sum(sent > gap), sum(bytes != sent_bytes or arrived < sent)
           from arrows, (select max(ts) as gap from slice where name = 'timeline gap ends')"""
    )
    assert before > 0 and after > 0 and before + after < rounds and wrong == 0
