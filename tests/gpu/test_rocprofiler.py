"""HIP's device times from a stand-in for rocprofiler-sdk.

scripts/check_rocprofiler_headers.py runs these with the stand-in compiled against AMD's headers.
"""

import os
import shutil

import pytest
from harness.build import build
from harness.gpus import HIP_FLAGS, WORK, kernels, library, linking, transfers
from harness.same import assert_same, warnings
from harness.trace import argument

HEADERS = os.environ.get("ROCPROFILER_HEADERS")
# Those of ROCm 6.2 and 7.0, whose callbacks' records differ.
VERSIONS = [int(os.environ["ROCPROFILER_VERSION"])] if HEADERS else [400, 10_000]
KERNELS = {"void scale<float>(float*, int)": 5, "shift": 5}


def flags(version):
    real = ["-DAMDS_HEADERS", f"-I{HEADERS}"] if HEADERS else []
    return [*HIP_FLAGS, f"-DSDK_VERSION={version}", *real]


def sdk(version=VERSIONS[-1]):
    return library("rocprofiler.c", "librocprofiler-sdk.so", *flags(version))


def register():
    return library("rocprofiler_register.c", "librocprofiler-register.so.0")


def hip():
    return library("hip.c", "libamdhip64.so", *HIP_FLAGS, "-DREGISTERS", register())


def job(*more):
    return build("gpu/hip_job.c", *HIP_FLAGS, *more, hip(), f"-Wl,-rpath-link,{register().parent}")


def tool():
    return library("rocprofiler_tool.c", "libtool.so", *flags(VERSIONS[-1]), sdk())


def run(here, *command, tracers):
    """The libraries share a folder, as in ROCm."""
    for path in [hip(), register(), *tracers]:
        shutil.copy(path, here.path)
    return assert_same(here, *command, env={"LD_LIBRARY_PATH": here.path})


def roctracer():
    return library("roctracer.c", "libroctracer64.so.4", hip())


@pytest.mark.parametrize("version", VERSIONS)
def test_calls_and_their_work(here, version):
    assert warnings(run(here, job(), tracers=[sdk(version), roctracer()])) == []
    [work] = here.query(
        f"""select name, stream, call, dur, {argument("bytes")}, count(*), min(launched < ts)
            from {WORK} group by 1, 2, 3, 4, 5 order by min(ts)"""
    )
    on = "HIP device 2 (0001:c2:00.0), {}".format
    assert work == [
        ("Memory set", on("queue 0"), "hipMemset", 3000, 3000, 1, 1),
        ("Memory copy Host to Device", on("copy engines"), "hipMemcpy", 1000, 1000, 1, 1),
        ("void scale<float>(float*, int)", on("queue 1"), "hipLaunchKernel", 4_000_000, None, 5, 1),
        ("shift", on("queue 2"), "hipModuleLaunchKernel", 2_000_000, None, 5, 1),
        ("Memory copy Device to Host", on("copy engines"), "hipMemcpy", 2000, 2000, 1, 1),
    ]


def test_pinned_copies_and_lost_kernels(here):
    [warning] = warnings(run(here, job(), "more", tracers=[sdk()]))
    assert warning.startswith("3 of the kernels that rank 0 launched were never reported")
    assert (transfers(here), kernels(here)) == ({"Memory copy Device to Host": 4000}, {"shift": 1})


def test_without_the_sdk_roctracer_serves(here):
    assert warnings(run(here, job(), tracers=[roctracer()])) == []
    assert kernels(here) == KERNELS


def test_an_sdk_that_is_too_new_is_left_alone(here):
    [warning] = warnings(run(here, job(), tracers=[sdk(20_000)]))
    assert warning.endswith("rocprofiler-sdk 2 is newer than this rexec")
    assert here.profile().calls()["hipLaunchKernel"] == 6


def test_a_modules_own_tool_and_rexec_are_both_served(here):
    command = [build("gpu/hip_host.c"), tool(), job("-shared", "-fPIC")]
    result = run(here, *command, tracers=[sdk()])
    assert warnings(result) == [] and "the tool saw 11 dispatches" in result.stdout
    assert kernels(here) == KERNELS


def test_a_tool_that_the_sdk_finds_by_itself_stays_first(here):
    program = job("-Wl,--no-as-needed", *linking(tool()), f"-Wl,-rpath-link,{sdk().parent}")
    result = run(here, program, tracers=[sdk(), roctracer()])
    [warning] = warnings(result)
    assert "another tool is using" in warning and "the tool saw 11 dispatches" in result.stdout
