"""Every MPI call of the program's is counted, and one that fails changes nothing."""

import json
from collections import Counter

import pytest
from harness.build import build
from harness.mpis import MPICH, MPICH_5, OPEN_MPI
from harness.same import warnings
from harness.tables import ask
from harness.trace import argument

PAIRS = """select s.rank, r.rank, s.bytes, r.bytes from messages s join messages r using (id)
    where s.direction = 'send' and r.direction = 'receive' order by 3, 1, 2"""


def run(here, mpi, way):
    assert not warnings(here.mpirun(mpi, 2, build("figures/callbacks.c", "-w", mpi=mpi), way))
    return [here.profile(rank).calls("MPI_") for rank in range(2)]


def report(here):
    return json.loads(here.rexec("report", "--json").stdout)


def pairs(here):
    """Each message's sender, receiver and size. All must have both ends."""
    here.rexec("export", "--format", "parquet")
    found, [(ends,)] = ask(here / "rexec.parquet", PAIRS, "select count(*) from messages")
    assert ends == 2 * len(found) and all(sent == received for *_, sent, received in found)
    assert here.query("select count(*) from arrows") == [[(len(found),)]]
    return [row[:3] for row in found]


def test_calls_in_a_delete_callback(here, mpi):
    assert [calls["MPI_Barrier"] for calls in run(here, mpi, "delete")] == [1, 1]
    assert pairs(here) == [(0, 1, size) for size in [8, 100, 200, 300]]
    first = report(here)["findings"][0]
    assert first["kind"] == "late_sender" and first["seconds"] == pytest.approx(0.6, rel=0.2)


def test_a_wait_in_a_callback_of_mpi_finalize(here, mpi):
    assert [calls["MPI_Allreduce"] for calls in run(here, mpi, "finalize")] == [1, 1]
    found = report(here)
    first = found["findings"][0]
    assert (first["call"], first["caused_by"]) == ("MPI_Allreduce", [0]) and first["seconds"] > 0.4
    assert [row["calls"] for row in found["mpi"] if row["call"] == "MPI_Allreduce"] == [2]


def test_calls_in_an_operation_under_calls_that_are_not_all_timed(here, mpi):
    calls = run(here, mpi, "operation")[0]
    assert (calls["MPI_Reduce_local"], calls["MPI_Type_size"]) == (50_000, 50_000)


def test_calls_after_a_longjmp_out_of_mpi(here, mpi):
    assert [calls["MPI_Barrier"] for calls in run(here, mpi, "jump")] == [1010, 1010]
    assert here.profile().timers["MPI_Send()  "].subroutines == 0


def test_refused_calls_change_nothing(here, mpi):
    run(here, mpi, "refusals")
    assert pairs(here) == [(0, 1, 4)]
    ordinals = f"select distinct {argument('ordinal')} from slice where name = 'MPI_Barrier'"
    assert here.query(ordinals) == [[(1,)]]


def test_cancelled_sends_are_no_messages(here):
    result = here.mpirun(MPICH, 1, "--track-message", build("figures/cancelling.c", mpi=MPICH))
    assert result.stdout == "100\n" and pairs(here) == [(0, 0, 1 + it) for it in range(100)]
    sent = here.profile().events["Message size sent to all nodes"]
    assert (sent.count, sent.mean) == (100, 50.5)


def test_the_removed_calls_have_their_own_names(here, mpi):
    calls = run(here, mpi, "removed")[0]
    assert set(calls) - {"MPI_Init", "MPI_Comm_rank", "MPI_Finalize"} == {
        "MPI_Type_extent",
        "MPI_Type_lb",
        "MPI_Address",
    }


def test_fortrans_attributes_and_error_handlers(here, mpi):
    here.mpirun(mpi, 1, build("figures/attributes.F90", mpi=mpi))
    names = """Init Comm_create_keyval Comm_set_attr Comm_get_attr Attr_get Comm_create_errhandler
        Comm_set_errhandler Comm_call_errhandler Error_string Finalize"""
    assert here.profile().calls("MPI_") == {f"MPI_{name}": 1 for name in names.split()}


@pytest.mark.parametrize("way", ["handle", "lazy", "now"])
def test_an_mpi_that_is_reached_past_the_preloaded_library(here, way):
    plugin = build("figures/plugin.c", "-shared", "-fPIC", "-DWITH_MPI", mpi=OPEN_MPI)
    here.mpirun(
        OPEN_MPI, 2, build("figures/opener.c"), way, "libmpi.so.40" if way == "handle" else plugin
    )
    assert [here.profile(rank).calls()["MPI_Barrier"] for rank in range(2)] == [7, 7]


def test_an_mpi_that_was_not_seen_gives_no_efficiency(here, mpi):
    here.mpirun(mpi, 2, "--disable", "mpi", build("figures/callbacks.c", "-w", mpi=mpi), "none")
    found = report(here)
    assert found["efficiency"] is None and "MPI ran on ranks 0-1" in found["notes"][0]
    assert "Efficiency" not in here.rexec("report").stdout


OVER_TCP = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}


# Debian's MPICH cannot spawn.
@pytest.mark.parametrize("mpi", [OPEN_MPI, MPICH_5], ids=lambda mpi: mpi.name)
def test_spawned_ranks_join_the_job(here, mpi):
    program = build("figures/spawning.c", mpi=mpi)
    assert not warnings(here.mpirun(mpi, 2, "--comm-matrix", program, env=OVER_TCP))
    answers, work = (
        [(child, 0, 4) for child in [2, 3, 4]],
        [(0, child, 40) for child in [2, 3, 4] for _ in range(3)],
    )
    assert len(here.runs()) == 1 and pairs(here) == [*answers, (3, 1, 8), (4, 1, 8), *work]
    assert here.profile(4).total("Message size sent to node 1") == 8


def test_the_workers_of_mpi4pys_pool(here):
    (here / "pool.py").write_text("""from mpi4py.futures import MPIPoolExecutor
def job(number):
    return number
if __name__ == "__main__":
    with MPIPoolExecutor(2) as pool:
        print(sum(pool.map(job, range(6))))
""")
    command = ["--python-modules", "__main__,__worker__", "/usr/bin/python3", "pool.py"]
    assert here.mpirun(OPEN_MPI, 1, *command, env=OVER_TCP).stdout == "15\n"
    assert sum(here.profile(rank).own_calls("TAU_PYTHON").get("job", 0) for rank in [1, 2]) == 6


@pytest.mark.parametrize("seed", range(3))
def test_random_programs_agree_with_their_own_logs(here, mpi, seed):
    ranks = 2 if mpi == MPICH else 3
    assert not warnings(here.mpirun(mpi, ranks, build("figures/random_calls.c", mpi=mpi), seed))
    sent, received = [], []
    for rank in range(ranks):
        for thread in range(2):
            lines = [
                line.split() for line in (here / f"log.{rank}.{thread}").read_text().splitlines()
            ]
            assert here.profile(rank, thread + 1).calls("MPI_") == Counter(
                it[1] for it in lines if it[0] == "call"
            )
            sent += [(rank, int(it[1]), int(it[2])) for it in lines if it[0] == "send"]
            received += [(int(it[1]), rank, int(it[2])) for it in lines if it[0] == "receive"]
    assert sorted(pairs(here)) == sorted(sent) == sorted(received)
