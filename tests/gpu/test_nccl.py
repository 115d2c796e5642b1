"""NCCL's collectives, on a stand-in that is compiled against its header."""

import json
from contextlib import contextmanager
from signal import SIGKILL

import pytest
from harness import REXEC
from harness.build import build, line_of
from harness.folder import wait_until
from harness.gpus import CUDA, library, linking
from harness.mpis import OPEN_MPI
from harness.processes import COLLECTOR, processes, send, wait_for_all
from harness.same import assert_same
from harness.trace import argument


def job():
    nccl = library("nccl.c", "libnccl.so.2", *CUDA.headers, *linking(CUDA.runtime))
    return build("gpu/nccl_job.c", *CUDA.headers, *linking(nccl, CUDA.runtime), mpi=OPEN_MPI)


def site(mark):
    return f"main (nccl_job.c:{line_of('gpu/nccl_job.c', mark)})"


def status(here):
    return json.loads(here.rexec("status", "--json").stdout)


@contextmanager
def stalled(here, way, has_cupti=True):
    environment = OPEN_MPI.environment | CUDA.environment(has_cupti)
    process = here.start(*OPEN_MPI.launch(3), REXEC, job(), way, env=environment)
    try:
        assert process.stdout.readline() == "begun\n"
        wait_until(lambda: all(rank["seconds"] > 2 for rank in status(here)["ranks"]))
        yield
    finally:
        send(SIGKILL, processes(here, COLLECTOR) + processes(here))
        here.finish(process, status=None)
        wait_for_all(here)


def test_collectives_have_their_bytes(here):
    here.mpirun(OPEN_MPI, 2, job(), env=CUDA.environment())
    for rank in range(2):
        assert here.profile(rank).total("Message size for ncclAllReduce") == 20_000
    calls, launchers = here.query(
        f"""select name, {argument("bytes")}, count(*) from calls
            where category = 'nccl' and process = 'rank 0' group by 1, 2 order by min(ts)""",
        """select a.name, count(*) from slice a join slice b on a.id = b.parent_id
            where b.name = 'cudaLaunchKernel' group by 1""",
    )
    assert calls == [
        ("ncclCommInitRank", None, 1),
        ("ncclCommSplit", None, 1),
        ("ncclAllReduce", 4000, 5),
        ("ncclReduce", 20, 1),
        ("ncclSend", 24, 2),
        ("ncclGroupEnd", None, 1),
    ]
    assert launchers == [("ncclAllReduce", 10), ("ncclGroupEnd", 2), ("ncclReduce", 2)]
    gpu = json.loads(here.rexec("report", "--json").stdout)["gpu"]
    assert [it["bytes"] for it in gpu["calls"] if it["call"] == "ncclAllReduce"] == [40_000]
    assert gpu["ncu_command"] is None and status(here)["findings"] == []


@pytest.mark.parametrize("has_cupti", [True, False])
def test_status_names_the_rank_that_skipped_one(here, has_cupti):
    with stalled(here, "skip", has_cupti):
        live = status(here)
    for it in (live, status(here)):
        finding = it["findings"][0]
        assert (finding["kind"], finding["ranks"]) == ("unfinished_collective", [0, 2])
        what = f"an unfinished ncclAllReduce of 1.0 KiB at {site('stuck')}: collective 6 of its"
        assert what in finding["message"] and finding["caused_by"] == [1]
        assert finding["details"] == ["rank 1 has started only 5 collectives there"]
        assert [len(rank["collectives"]) for rank in it["ranks"]] == [1, 0, 1]
    wait = "cudaStreamSynchronize" if has_cupti else "cuStreamSynchronize"
    assert [rank["call"] for rank in live["ranks"]] == [wait, None, wait]


def test_a_collective_ends_with_its_kernel(here):
    with stalled(here, "idle"):
        live = status(here)
    assert live["findings"] == [] and not any(rank["collectives"] for rank in live["ranks"])


def test_each_caller_keeps_its_own_copy_and_absent_functions_stay_absent(here):
    copies = [library("plugin.c", f"libnccl{it}.so", f"-DANSWER={it}") for it in (3, 4)]
    plugins = [library("plugin.c", f"for_{it.name}", *linking(it)) for it in copies]
    result = assert_same(here, build("gpu/look_up.c"), *plugins)
    assert "weak: 0\ndefault: -1, error 1\n" in result.stdout
    assert "asked: 103\n" in result.stdout and "asked: 104\n" in result.stdout
    assert here.profile().calls("nccl") == {"ncclGroupEnd": 12}


def test_calls_are_recorded_after_an_exception_or_a_longjmp_has_left_one(here):
    nccl = build("gpu/leaves_a_call.cpp", "-DLIBRARY", "-shared", "-fPIC")
    here.rexec(build("gpu/leaves_a_call.cpp", nccl))
    assert here.profile().calls("nccl") == {"ncclCommInitAll": 2, "ncclGroupEnd": 2}
