"""NCCL's collectives, on a stand-in that is compiled against its header, and the real library."""

import json
from contextlib import contextmanager
from signal import SIGKILL

import pytest
from harness import REXEC
from harness.build import build, line_of
from harness.folder import wait_until
from harness.gpus import CUDA, NCCLS, NVTX, library, linking, report
from harness.mpis import OPEN_MPI
from harness.processes import COLLECTOR, processes, send, wait_for_all
from harness.same import assert_same, warnings
from harness.trace import argument

each_nccl = pytest.mark.parametrize("nccl", NCCLS, ids=["oldest", "newest"])


def job():
    headers = [*CUDA.headers, f"-I{NCCLS[-1]}/include", f"-idirafter{NVTX}"]
    nccl = library("nccl.c", "libnccl.so.2", *headers, *linking(CUDA.runtime))
    return build("gpu/nccl_job.c", *headers, *linking(nccl, CUDA.runtime), mpi=OPEN_MPI)


def with_real(nccl, source, *flags):
    libraries = linking(CUDA.real("libcudart.so.*"), nccl / "lib/libnccl.so.2")
    return build(source, *flags, *CUDA.headers, f"-I{nccl}/include", *libraries)


def site(mark, function="main"):
    return f"{function} (nccl_job.c:{line_of('gpu/nccl_job.c', mark)})"


def status(here):
    return json.loads(here.rexec("status", "--json").stdout)


@contextmanager
def stalled(here, *arguments, ranks=3, has_cupti=True):
    environment = OPEN_MPI.environment | CUDA.environment(has_cupti)
    process = here.start(*OPEN_MPI.launch(ranks), REXEC, job(), *arguments, env=environment)
    try:
        assert process.stdout.readline() == "begun\n"
        wait_until(lambda: all(rank["seconds"] > 2 for rank in status(here)["ranks"]))
        yield
    finally:
        send(SIGKILL, processes(here, COLLECTOR) + processes(here))
        here.finish(process, status=None)
        wait_for_all(here)


@each_nccl
def test_the_real_nccls_calls_are_counted_once(here, nccl):
    assert warnings(assert_same(here, with_real(nccl, "gpu/nccl_groups.c"))) == []
    # Its own ranges show the three calls that rexec does not record.
    assert here.profile().calls("nccl") == {"ncclGroupStart": 8, "ncclGroupEnd": 8}
    [rows] = here.query(
        """select a.category, b.name, count(*) from calls a join calls b on b.id = a.parent_id
            where a.name = 'ncclGroupEnd' group by 1, 2"""
    )
    assert rows == [("nccl", "main", 5), ("range", "main", 3)]


@each_nccl
def test_the_real_nccl_fails_as_it_does_alone(here, nccl):
    assert_same(here, with_real(nccl, "gpu/no_device.c", "-DWITH_NCCL"))
    newer = ["ncclCommInitRankScalable", "ncclCommGrow", "ncclCommFinalize"] * (nccl == NCCLS[-1])
    names = ["ncclCommInitRank", "ncclAllReduce", *newer]
    assert here.profile().calls("nccl") == dict.fromkeys(names, 1)


def test_a_range_that_is_closed_with_a_payload_holds_no_later_call(here):
    here.mpirun(OPEN_MPI, 1, job(), "ranges", env=CUDA.environment())
    [rows] = here.query(
        f"""select a.name, a.category, b.name, a.bytes from
            (select *, {argument("bytes")} as bytes from calls) a join calls b on b.id = a.parent_id
            where a.name in ('ncclCommSuspend', 'ncclPutSignal') order by a.ts"""
    )
    assert rows == [
        ("ncclCommSuspend", "range", "main", None),
        ("ncclPutSignal", "nccl", "main", 20),
    ]


def test_collectives_have_their_bytes(here):
    here.mpirun(OPEN_MPI, 2, job(), "work", env=CUDA.environment())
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
        ("ncclGroupStart", None, 1),
        ("ncclSend", 24, 2),
        ("ncclGroupEnd", None, 1),
    ]
    assert launchers == [("ncclAllReduce", 10), ("ncclGroupEnd", 2), ("ncclReduce", 2)]
    gpu = report(here)["gpu"]
    assert [it["bytes"] for it in gpu["calls"] if it["call"] == "ncclAllReduce"] == [40_000]
    assert gpu["ncu_command"] is None and status(here)["findings"] == []


@pytest.mark.parametrize("has_cupti", [True, False])
def test_a_graphs_replays_are_counted(here, has_cupti):
    result = here.mpirun(OPEN_MPI, 1, job(), "replay", env=CUDA.environment(has_cupti))
    assert len(warnings(result)) == (not has_cupti)
    [row] = [it for it in report(here)["gpu"]["calls"] if it["call"] == "ncclAllReduce"]
    # The call that was captured has moved nothing.
    assert (row["site"], row["calls"], row["bytes"]) == (site("captured", "capture"), 6, 5 * 1024)


@pytest.mark.parametrize(
    ("how", "has_cupti"), [("", True), ("", False), ("nonblocking", True), ("graph", True)]
)
def test_status_names_the_rank_that_skipped_one(here, how, has_cupti):
    with stalled(here, "skip", how, has_cupti=has_cupti):
        live = status(here)
    place = site("captured", "capture") if how == "graph" else site("stuck")
    for it in (live, status(here)):
        [finding] = [each for each in it["findings"] if "collective" in each["kind"]]
        assert (finding["kind"], finding["ranks"]) == ("unfinished_collective", [0, 2])
        what = f"an unfinished ncclAllReduce of 1.0 KiB at {place}: collective 7 of its"
        assert what in finding["message"] and finding["caused_by"] == [1]
        assert finding["details"] == ["rank 1 has started only 6 collectives there"]
        assert [len(rank["collectives"]) for rank in it["ranks"]] == [1, 0, 1]
    wait = "cudaStreamSynchronize" if has_cupti else "cuStreamSynchronize"
    assert [rank["call"] for rank in live["ranks"]] == [wait, None, wait]


@pytest.mark.parametrize(
    ("way", "how", "has_cupti"),
    [
        ("idle", "", True),
        ("idle", "", False),
        ("idle", "nonblocking", True),
        ("long_kernel", "", True),
    ],
)
def test_a_healthy_job_is_not_called_stuck(here, way, how, has_cupti):
    with stalled(here, way, how, has_cupti=has_cupti):
        live = status(here)
    assert live["findings"] == []
    if (way, has_cupti) == ("idle", True):
        # Those with a kernel of their own are known to have ended.
        listed = {(it["call"], it["bytes"]) for rank in live["ranks"] for it in rank["collectives"]}
        assert listed <= {("ncclAllGather", 40), ("ncclAllReduce", 1024)}


def test_the_thread_of_each_group_gets_no_profile(here):
    here.mpirun(OPEN_MPI, 1, job(), "work", "nonblocking", env=CUDA.environment())
    assert not any(profile.calls("cudaLaunch") for profile in here.profiles())
    assert here.query("select count(*) from slice where name = 'cudaLaunchKernel'") == [[(7,)]]


def test_a_hang_names_a_collective_that_cannot_have_ended(here):
    with stalled(here, "hang"):
        [finding] = status(here)["findings"]
    assert f"at {site('hang')}: collective 3 of its" in finding["message"]
    assert (finding["ranks"], finding["caused_by"]) == ([0, 1, 2], [])


def test_one_devices_end_hides_no_hang_on_another(here):
    with stalled(here, "devices", ranks=1):
        live = status(here)
    [finding], [rank] = live["findings"], live["ranks"]
    assert (
        site("second", "use_both_devices") in finding["message"] and len(rank["collectives"]) == 1
    )


def test_status_names_the_device_that_skipped_one(here):
    with stalled(here, "devices", "one", ranks=1):
        [finding] = status(here)["findings"]
    assert finding["details"] == ["on device 1, rank 0 has started only 0 collectives there"]


def mismatch(here, how):
    here.mpirun(OPEN_MPI, 3, job(), "differ", how, env=CUDA.environment())
    [finding] = status(here)["findings"]
    assert (finding["kind"], finding["caused_by"]) == ("mismatched_collective", [1])
    return finding


@pytest.mark.parametrize(
    ("what", "odd"),
    [
        ("operation", "ncclReduce of 256 float32 (sum, root 2)"),
        ("count", "ncclAllReduce of 128 float32 (sum)"),
        ("type", "ncclAllReduce of 256 int32 (sum)"),
        ("reduction", "ncclAllReduce of 256 float32 (max)"),
    ],
)
def test_status_names_the_rank_whose_collective_differs(here, what, odd):
    finding = mismatch(here, what)
    assert finding["message"].endswith(f"differ in the {what} of its collective 2")
    usual, other = finding["details"]
    place = site("differs", "differ")
    assert usual == f"ranks 0, 2 have started ncclAllReduce of 256 float32 (sum) at {place}"
    assert other.startswith(f"rank 1 has started {odd} at differ (nccl_job.c:")


@pytest.mark.parametrize(
    "how", ["scalable", "nonblocking", "grouped", "shrunk", "split_after_shrinking", "grown"]
)
def test_all_members_agree_on_a_communicator_however_it_is_made(here, how):
    assert mismatch(here, how)["ranks"] == ([0, 1] if how == "shrunk" else [0, 1, 2])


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
