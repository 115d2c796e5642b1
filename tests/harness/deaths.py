"""What a job of deaths.c must leave."""

from harness.trace import argument


def assert_all_is_kept(here):
    """Returns how each rank ended."""
    ranks = [here.profile(rank) for rank in range(2)]
    assert [rank.calls()["MPI_Barrier"] for rank in ranks] == [100, 100]
    assert ranks[0].metadata["rexec Unfinished Calls"] == "MPI_Sendrecv"
    barriers, open_calls, arrows = here.query(
        "select count(*) from calls where name = 'MPI_Barrier' group by process",
        f"select {argument('outcome')}, dur > 0 from calls where name = 'MPI_Sendrecv'",
        "select sender, receiver from arrows",
    )
    assert (barriers, open_calls) == ([(100,), (100,)], [("unfinished", 1)])
    assert arrows == [("rank 0", "rank 1")]
    return [rank.metadata["rexec Ending"] for rank in ranks]
