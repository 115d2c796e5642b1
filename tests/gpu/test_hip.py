"""HIP and ROCTx: Debian's runtime without a device, and stand-ins against its headers."""

import shutil

from harness.build import build, line_of
from harness.gpus import HIP_FLAGS, WORK, library, report, transfers
from harness.same import assert_same, warnings
from harness.trace import argument

SCALE = "void scale<float>(float*, int)"
CALLS = {
    "hipMalloc": 1,
    "hipMemset": 1,
    "hipMemcpy": 2,
    "hipLaunchKernel": 6,
    "hipModuleLaunchKernel": 5,
    "hipDeviceSynchronize": 1,
    "hipFree": 1,
}


def run(here, *arguments, has_tracer=True, env=None):
    """The libraries share a folder, as in ROCm."""
    hip = library("hip.c", "libamdhip64.so", *HIP_FLAGS)
    shutil.copy(hip, here.path)
    if has_tracer:
        shutil.copy(library("roctracer.c", "libroctracer64.so.4", hip), here.path)
    program = build("gpu/hip_job.c", *HIP_FLAGS, hip)
    return assert_same(here, program, *arguments, env={"LD_LIBRARY_PATH": here.path} | (env or {}))


def test_calls_their_work_and_ranges(here):
    assert warnings(run(here)) == []
    assert here.profile().calls("hip") == CALLS
    work, ranges, [(inside,)] = here.query(
        f"""select name, stream, call, dur, count(*), min(launched < ts) from {WORK}
            group by 1, 2, 3, 4 order by min(ts)""",
        "select name from slice where category = 'range' order by ts",
        "select count(*) from slice a join slice b on a.id = b.parent_id where a.name = 'steps'"
        " and b.category = 'hip'",
    )
    queue = "HIP device 2, queue {}".format
    assert work == [
        ("Memory set", queue(0), "hipMemset", 3000, 1, 1),
        ("Memory copy Host to Device", queue(0), "hipMemcpy", 1000, 1, 1),
        (SCALE, queue(1), "hipLaunchKernel", 4_000_000, 5, 1),
        ("shift", queue(2), "hipModuleLaunchKernel", 2_000_000, 5, 1),
        ("Memory copy Device to Host", queue(0), "hipMemcpy", 2000, 1, 1),
    ]
    assert (ranges, inside) == ([("whole",), ("steps",), ("done",)], 11)


def test_pinned_copies_rarer_calls_and_lost_kernels(here):
    [warning] = warnings(run(here, "more", env={"HIP_VISIBLE_DEVICES": "2"}))
    assert warning.startswith("3 of the kernels that rank 0 launched were never reported")
    assert transfers(here) == {"Memory copy Device to Host": 4000}
    gpu = report(here)["gpu"]
    assert (gpu["peak_bytes"], gpu["devices"][0]["bus_id"]) == (4 * 256 + 500, "0001:c2:00.0")
    [work] = here.query(f"select call from {WORK} where name = 'shift'")
    assert work == [("hipDrvLaunchKernelEx",)]


def test_a_launch_through_a_stub_has_the_users_line(here):
    run(here, "stub")
    [site] = [it["site"] for it in report(here)["gpu"]["calls"] if it["call"] == "hipLaunchKernel"]
    assert site == f"main (hip_job.c:{line_of('gpu/hip_job.c', 'chevrons')})"


def test_without_roctracer_launches_still_name_their_kernels(here):
    [warning] = warnings(run(here, has_tracer=False))
    assert "no device times: there is no librocprofiler-sdk or libroctracer64" in warning
    assert here.profile().calls("hip") == CALLS
    [launches] = here.query(
        f"""select {argument("kernel")}, {argument("site")}, count(*) from slice
            where name = 'hipLaunchKernel' group by 1, 2 order by 3 desc limit 1"""
    )
    assert launches == [(SCALE, f"main (hip_job.c:{line_of('gpu/hip_job.c', 'launch')})", 5)]


def test_the_programs_own_profiler_gets_roctracer(here):
    [warning] = warnings(run(here, "libroctracer64.so.4"))
    assert "began to use ROCTracer itself" in warning
    assert here.query(f"select count(*) from {WORK} where name = '{SCALE}'") == [[(5,)]]


def test_amds_profiler_keeps_it(here):
    [warning] = warnings(run(here, env={"ROCP_TOOL_LIBRARIES": "librocprofiler-sdk-tool.so"}))
    assert "another tool is using rocprofiler-sdk or ROCTracer" in warning


def test_the_real_runtime_fails_as_it_does_alone(here):
    result = assert_same(here, build("gpu/no_device.c", *HIP_FLAGS, "-lamdhip64"))
    assert "Malloc)(&buffer, 100): 101" in result.stdout
    [failed] = here.query(f"select name from slice where {argument('outcome')} = 'failed'")
    assert {"hipMalloc", "hipLaunchKernel", "hipDeviceSynchronize"} <= {name for (name,) in failed}
