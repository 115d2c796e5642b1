"""CUDA, on stand-ins that are compiled against the headers of CUDA 11, 12 and 13."""

import json
import shlex
import shutil
from signal import SIGKILL

import pytest
from harness import REXEC
from harness.build import build, line_of
from harness.folder import wait_until
from harness.gpus import CUDA, CUDAS, WORK, kernels, library, link, linking, report, transfers
from harness.mpis import OPEN_MPI
from harness.processes import COLLECTOR, processes, send, wait_for_all
from harness.same import assert_same, warnings
from harness.trace import argument

each_cuda = pytest.mark.parametrize("cuda", CUDAS, ids=lambda cuda: cuda.major)
SCALE = "void scale<float>(float*, int)"
DRIVER_CALLS = {
    "cuMemcpyHtoD": 1,
    "cuLaunchKernel": 21,
    "cuStreamSynchronize": 1,
    "cuCtxSynchronize": 1,
    "cuGraphLaunch": 2,
    "cuMemcpyDtoH": 1,
}


def site(mark):
    return f"cuda_job.c:{line_of('gpu/cuda_job.c', mark)})"


@each_cuda
@pytest.mark.parametrize("linkage", ["static", "shared"])
def test_calls_and_their_work(here, cuda, linkage):
    result = assert_same(here, cuda.job(linkage), "work", env=cuda.environment())
    assert warnings(result) == []
    assert here.profile().calls("cu") == {
        "cudaMalloc": 2,
        "cudaMemset": 1,
        "cudaMemcpy": 2,
        "cudaLaunchKernel": 21,
        "cudaStreamSynchronize": 1,
        "cudaDeviceSynchronize": 1,
        "cudaGraphLaunch": 2,
        "cudaMemcpyPeer": 1,
        "cudaFree": 1,
    }
    wait = "from slice where name = 'cudaDeviceSynchronize'"
    work, [(early,)], [(late,)], [(place,)], failed, memory = here.query(
        f"""select name, stream, call, dur, {argument("bytes")}, count(*) from {WORK}
            group by 1, 2, 3, 4, 5 order by min(ts)""",
        f"select count(*) from {WORK} where ts <= launched",
        f"select max(ts + dur) > (select ts + dur {wait}) from {WORK} where name = '{SCALE}'",
        f"select {argument('site')} {wait}",
        f"select name from slice where category = 'cuda' and {argument('outcome')} = 'failed'",
        """select cast(value as int) from counter join counter_track on track_id = counter_track.id
            where name = 'Device memory' order by ts""",
    )
    stream = "CUDA device 1 (0000:3b:00.0), stream {}".format
    assert work == [
        ("Memory set", stream(7), "cudaMemset", 3000, 3000, 1),
        ("Memory copy Host to Device", stream(7), "cudaMemcpy", 1 << 20, 1 << 20, 1),
        (SCALE, stream(8), "cudaLaunchKernel", 4_000_000, None, 10),
        ("shift", stream(9), "cudaLaunchKernel", 2_000_000, None, 10),
        ("first", stream(7), "cudaGraphLaunch", 1_000_000, None, 2),
        ("second", stream(7), "first", 1_000_000, None, 2),
        ("third", stream(7), "second", 1_000_000, None, 2),
        ("Memory copy", stream(7), "cudaMemcpyPeer", 500, 500, 1),
        ("Memory copy Device to Host", stream(7), "cudaMemcpy", 2000, 2000, 1),
    ]
    assert (early, late, failed) == (0, 0, [("cudaLaunchKernel",)])
    assert place.endswith(site("wait"))
    assert memory == [(1 << 10,), ((1 << 10) + (1 << 20),), (1 << 10,)]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_launch_through_nvccs_stubs_has_the_users_line(here, level):
    cuda = CUDAS[-1]
    program = build("gpu/stubs.cpp", level, *cuda.headers, *linking(cuda.runtime))
    assert warnings(assert_same(here, program, env=cuda.environment())) == []
    calls = report(here)["gpu"]["calls"]
    assert {it["site"]: it["calls"] for it in calls if it["call"] == "cudaLaunchKernel"} == {
        f"main (stubs.cpp:{line_of('gpu/stubs.cpp', mark)})": count
        for mark, count in [("first", 3), ("second", 1)]
    }


def test_streams_are_threads_in_the_profiles(here):
    here.rexec("--callpath", "-cupti", CUDA.job(), "work", env=CUDA.environment())
    streams = {it.metadata.get("rexec Stream"): it for it in here.profiles()}
    timers = streams["CUDA device 1 (0000:3b:00.0), stream 8"].timers
    for name in (SCALE, f".TAU application => {SCALE}"):
        assert timers[name][:4] == (10, 0, 40_000, 40_000)
    root = timers[".TAU application"]
    assert (root.subroutines, root.inclusive - root.exclusive) == (10, 40_000)
    assert (
        streams["CUDA device 1 (0000:3b:00.0), stream 7"].total("Bytes copied from Host to Device")
        == 1 << 20
    )
    names = here.names("profile.*")
    assert names == [f"profile.0.0.{number}" for number in range(len(names))]


def test_the_report(here):
    here.rexec(CUDA.job(), "work", "it's one", env=CUDA.environment())
    whole = report(here)
    gpu, [device] = whole["gpu"], whole["gpu"]["devices"]
    assert [(it["name"], it["calls"], it["seconds"]) for it in gpu["kernels"][:2]] == [
        (SCALE, 10, 0.04),
        ("shift", 10, 0.02),
    ]
    assert gpu["transfer_seconds"] == pytest.approx(((1 << 20) + 5500) / 1e9)
    # Two streams overlap, and the program sleeps for 0.1 s.
    assert 0.047 <= device["busy_seconds"] <= 0.0671 and device["idle_seconds"] >= 0.1
    assert gpu["peak_bytes"] == (1 << 20) + (1 << 10)
    assert whole["time"]["gpu"] == pytest.approx(sum(call["seconds"] for call in gpu["calls"]))
    assert [rank["threads"] for rank in whole["time_by_rank"]] == [1]
    command = shlex.split(gpu["ncu_command"])
    assert command[command.index("-k") + 1] == "_Z5scaleIfEvPT_i"
    assert command[-3:] == [str(CUDA.job()), "work", "it's one"]
    screen = here.rexec("report").stdout
    assert gpu["ncu_command"] in screen and SCALE in screen and "1 device: busy" in screen

    here.rexec(CUDA.job(), "many", 5, 1, env=CUDA.environment())
    [change, *_] = json.loads(here.rexec("diff", *here.runs(), "--json").stdout)["kernels"]
    assert (change["name"], change["change_seconds"]) == (SCALE, -0.04)


def test_counts_are_exact_over_many_launches_and_streams(here):
    here.rexec("--no-trace", CUDA.job(), "many", 200_000, 500, env=CUDA.environment())
    assert kernels(here) == {"tiny": 200_000}
    names = [it.metadata["rexec Stream"] for it in here.profiles() if "tiny" in it.timers]
    assert len(names) == 129 and "CUDA device 1 (0000:3b:00.0), other streams" in names


def test_a_kill_keeps_the_kernels_that_had_ended(here):
    job = here.start(REXEC, CUDA.job(), "hang", env=CUDA.environment())
    assert job.stdout.readline() == "begun\n"

    def rank():
        return json.loads(here.rexec("status", "--json").stdout)["ranks"][0]

    wait_until(lambda: rank()["call"] == "cudaDeviceSynchronize" and rank()["seconds"] > 1)
    send(SIGKILL, processes(here, COLLECTOR) + processes(here))
    here.finish(job, status=None)
    wait_for_all(here)
    assert rank()["site"].endswith(site("hang"))
    # The last buffer waits for the endless kernel.
    assert 375 <= kernels(here)["tiny"] <= 500


def test_work_that_is_not_waited_for_is_counted(here):
    [warning] = warnings(assert_same(here, CUDA.job(), "abandon", env=CUDA.environment()))
    assert warning.startswith("1 of the kernels and transfers of rank 0 have no times")


@each_cuda
def test_what_follows_an_incomplete_record_is_counted(here, cuda):
    lines = warnings(assert_same(here, cuda.job(), "abandon_more", env=cuda.environment()))
    assert [int(line.split()[0]) for line in lines] == ([4] if cuda.major == 11 else [1, 3])


def test_launches_that_outnumber_the_kernels_are_counted(here):
    [warning] = warnings(assert_same(here, CUDA.job(), "lose", env=CUDA.environment()))
    assert warning.startswith("2 of the kernels that rank 0 launched were never reported")


@each_cuda
def test_migrations_and_the_rarer_calls(here, cuda):
    assert warnings(assert_same(here, cuda.job(), "rest", env=cuda.environment())) == []
    newest = ["cuMemcpyBatchAsync", "cudaExecutionCtxSynchronize"] if cuda.major == 13 else []
    calls = ["cudaMalloc", "cudaMemPrefetchAsync", "cuMemCreate", "cuMemAllocPitch", *newest]
    assert here.profile().calls("cu") == dict.fromkeys(calls, 1)
    moved = {"Memory migration Host to Device": 12288, "Memory migration Device to Host": 2048}
    assert transfers(here) == moved
    [work] = here.query(f"select distinct name, stream from {WORK}")
    assert dict(work) == dict.fromkeys(moved, "CUDA device 1 (0000:3b:00.0), unified memory")


def steps(here, *settings):
    """Two ranks, with shell assignments in which $RANK is each one's own."""
    script = f'RANK=$OMPI_COMM_WORLD_RANK; {" ".join(settings)} exec "$0" "$1" steps DEVICE'
    launch = [*OPEN_MPI.launch(2), "sh", "-c", script, REXEC, CUDA.job()]
    here.run(*launch, env=OPEN_MPI.environment | CUDA.environment())
    whole = report(here)
    return whole["gpu"]["devices"], [it for it in whole["findings"] if it["kind"] == "shared_gpu"]


def test_ranks_that_all_use_one_gpu_are_found(here):
    devices, [finding] = steps(here, "DEVICE=0")
    assert [it["bus_id"] for it in devices] == ["0000:3a:00.0"] * 2
    assert (finding["ranks"], finding["cause"]) == ([0, 1], "shared_gpu")
    said = "2 ranks share the GPU at 0000:3a:00.0, and leave 1 other GPU idle."
    assert said in " ".join(finding["explanation"])
    assert "1 device: busy" in here.rexec("report").stdout


def test_each_ranks_device_0_is_named_by_its_bus(here):
    devices, findings = steps(here, "DEVICE=0", "CUDA_VISIBLE_DEVICES=$RANK")
    assert [(it["name"], it["uuid"]) for it in devices] == [
        ("CUDA device 0 (0000:3a:00.0)", "ab000000-0000-0000-0000-000000000000"),
        ("CUDA device 0 (0000:3b:00.0)", "ab000000-0000-0000-0000-000000000001"),
    ]
    assert findings == []


def test_sharing_the_only_gpu_is_no_finding(here):
    assert steps(here, "DEVICE=0", "CUDA_VISIBLE_DEVICES=1")[1] == []


def test_a_forked_child_flushes_nothing(here):
    assert_same(here, CUDA.job(), "fork", env=CUDA.environment())
    assert kernels(here) == {"shift": 1}


@each_cuda
def test_without_cupti_the_calls_are_still_recorded(here, cuda):
    [warning] = warnings(assert_same(here, cuda.job(), "work", env=cuda.environment(False)))
    wheel = "nvidia-cuda-cupti" + ("" if cuda.major == 13 else f"-cu{cuda.major}")
    assert f"no device times: CUPTI was not found; pip install {wheel}," in warning
    assert here.profile().calls("cu") == DRIVER_CALLS


@pytest.mark.parametrize(
    ("variable", "folder"),
    [
        ("CUDA_HOME", "extras/CUPTI/lib64"),
        ("VIRTUAL_ENV", "lib/python3.11/site-packages/nvidia/cuda_cupti/lib"),
        ("PYTHONPATH", "nvidia/cuda_cupti/lib"),
        ("PYTHONUSERBASE", "lib/python3.11/site-packages/nvidia/cuda_cupti/lib"),
        ("REXEC_CUPTI_PATH", "lib64"),
    ],
)
def test_cupti_is_found(here, variable, folder):
    link(here / "place" / folder / CUDA.cupti.name, CUDA.cupti)
    environment = CUDA.environment() | {"REXEC_CUPTI_PATH": "", variable: str(here / "place")}
    assert warnings(here.rexec(CUDA.job(), "work", env=environment)) == []
    assert kernels(here)["shift"] == 10


def test_cupti_is_found_beside_the_wheel_of_the_runtime(here):
    wheels = here / "site-packages/nvidia"
    link(wheels / "cuda_cupti/lib" / CUDA.cupti.name, CUDA.cupti)
    runtime = link(wheels / "cuda_runtime/lib" / CUDA.runtime.name, CUDA.runtime)
    environment = {"LD_LIBRARY_PATH": f"{runtime.parent}:{CUDA.driver.parent}"}
    assert warnings(here.rexec(CUDA.job("shared"), "work", env=environment)) == []
    assert kernels(here)["shift"] == 10


def test_cupti_is_found_in_the_toolkit_of_the_runtime(here):
    link(here / "cuda/extras/CUPTI/lib64" / CUDA.cupti.name, CUDA.cupti)
    runtime = link(here / "cuda/targets/x86_64-linux/lib" / CUDA.runtime.name, CUDA.runtime)
    folder = link(here / "cuda/lib64", runtime.parent)
    environment = {"LD_LIBRARY_PATH": f"{folder}:{CUDA.driver.parent}"}
    assert warnings(here.rexec(CUDA.job("shared"), "work", env=environment)) == []
    assert kernels(here)["shift"] == 10


def test_the_next_cupti_is_tried_when_one_refuses(here):
    link(here / "first/lib" / CUDA.cupti.name, CUDA.real("libcupti.so.*"))
    link(here / "second/lib" / CUDA.cupti.name, CUDA.cupti)
    places = {"REXEC_CUPTI_PATH": "", "CUDA_HOME": here / "first", "CUDA_PATH": here / "second"}
    assert warnings(here.rexec(CUDA.job(), "work", env=CUDA.environment() | places)) == []
    assert kernels(here)["shift"] == 10


def test_a_later_module_gets_the_cupti_that_it_came_with(here):
    module = library("needs_cupti.c", "libtorch.so", *linking(CUDA.real("libcupti.so.*")))
    result = assert_same(here, CUDA.job(), "import", module, env=CUDA.environment())
    assert result.stdout.endswith("imported\n") and kernels(here)["shift"] == 10


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        (
            lambda: {"DRIVER_VERSION": "11080", "REXEC_CUPTI_PATH": str(CUDA.cupti.parent)},
            "CUPTI is too new for the driver's CUDA 11.8; pip install nvidia-cuda-cupti-cu11",
        ),
        (lambda: {"REXEC_CUPTI_PATH": str(CUDA.real("libcupti.so.*"))}, "CUPTI gave error"),
        (lambda: {"CUDA_INJECTION64_PATH": "libm.so.6"}, "CUDA_INJECTION64_PATH names another"),
    ],
    ids=["too_new", "real_cupti_refuses", "other_injection"],
)
def test_a_cupti_that_cannot_be_had(here, variables, cause):
    environment = CUDA.environment() | variables()
    [warning] = warnings(assert_same(here, CUDA.job(), "work", env=environment))
    assert cause in warning and here.profile().calls("cu") == DRIVER_CALLS


@pytest.mark.parametrize("has_own_copy", [False, True])
def test_a_profiler_that_the_program_starts_gets_cupti(here, has_own_copy):
    cupti = shutil.copy(CUDA.cupti, here.path) if has_own_copy else CUDA.cupti
    result = assert_same(here, CUDA.job(), "profile_late", cupti, env=CUDA.environment())
    assert (
        "the clock is its own\nsubscribing gives 0\n0 records before its flush\n3 after"
        in result.stdout
    )
    [warning] = warnings(result)
    assert "began to use CUPTI itself" in warning
    assert kernels(here)["shift"] == 10 and here.profile().calls()["cuLaunchKernel"] == 3


def test_a_profiler_that_came_first_keeps_cupti(here):
    result = assert_same(here, CUDA.job(), "profile_first", CUDA.cupti, env=CUDA.environment())
    [warning] = warnings(result)
    assert "another tool is using CUPTI" in warning
    assert here.profile().calls("cu") == {"cuLaunchKernel": 3}


def test_disabled_it_changes_nothing(here):
    options = ["-q", "--disable", "cuda"]
    assert not assert_same(here, CUDA.job(), "work", options=options, env=CUDA.environment()).stderr
    assert here.profile().calls("cu") == {} and report(here)["gpu"] is None


def test_a_child_without_the_preload_is_left_alone(here):
    command = ["env", "-u", "LD_PRELOAD", CUDA.job(), "work"]
    assert_same(here, *command, env=CUDA.environment())
    assert not any(profile.calls("cu") for profile in here.profiles())


@pytest.mark.parametrize(
    ("cuda", "runtime"),
    [(it, "libcudart.so.*") for it in CUDAS] + [(it, "libcudart_static.a") for it in CUDAS[1:]],
    ids=lambda it: getattr(it, "major", it),
)
def test_the_real_runtime_fails_as_it_does_alone(here, cuda, runtime):
    program = build("gpu/no_device.c", *cuda.headers, *linking(cuda.real(runtime)))
    result = assert_same(here, program)
    assert result.stdout.count(": 35\n") == 6
    assert warnings(result) == [
        "rank 0 looked for the CUDA driver, and there is no usable libcuda.so.1"
    ]
    # It gets as far as asking this driver for what the stand-in lacks.
    result = assert_same(here, program, env=cuda.environment())
    assert ": 0\n" not in result.stdout


def test_mpi_buffers_are_never_read(here, mpi):
    program = build("gpu/device_buffers.c", mpi=mpi)
    result = here.mpirun(mpi, 1, "-memory", "--comm-matrix", program)
    assert warnings(result) == [] and here.profile().calls()["MPI_Alltoall"] == 1


def test_an_mpi_that_probes_for_the_driver_gets_no_line(here):
    program = build("exchange.c", mpi=OPEN_MPI)
    assert warnings(here.mpirun(OPEN_MPI, 2, "-T", "cuda", program, 1, 1)) == []
