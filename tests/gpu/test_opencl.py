"""OpenCL on a real device: PoCL's, which runs on the CPU."""

import json
import re
from signal import SIGKILL

import pytest
from harness import REXEC, ROOT
from harness.build import build, line_of
from harness.folder import wait_until
from harness.gpus import WORK
from harness.processes import COLLECTOR, processes, send, wait_for_all
from harness.same import assert_same, warnings
from harness.trace import argument

POCL = {
    "OCL_ICD_VENDORS": "/etc/OpenCL/vendors/pocl.icd",
    "POCL_CACHE_DIR": ROOT / "target/pocl-cache",
}


def program():
    return build("gpu/opencl.c", "-lOpenCL")


def kernels(here):
    gpu = json.loads(here.rexec("report", "--json").stdout)["gpu"]
    return {kernel["name"]: kernel["calls"] for kernel in gpu["kernels"]} if gpu else {}


def test_kernels_have_the_programs_own_times(here):
    # Until its cache has the kernels, PoCL starts a linker.
    here.run(program(), env=POCL)
    result = here.rexec(program(), "times", env=POCL)
    assert warnings(result) == []
    waits = "select ts + dur from slice where name = 'clWaitForEvents' order by ts"
    work, heavy, waits, places = here.query(
        f"""select name, stream, call, {argument("bytes")}, count(*), min(launched <= ts)
            from {WORK} group by 1, 2, 3, 4 order by min(launched)""",
        f"select dur, ts + dur from {WORK} where name = 'heavy' order by ts",
        waits,
        f"select distinct {argument('site')} from slice where {argument('kernel')} = 'heavy'",
    )
    queue = "OpenCL device 0, queue {}".format
    assert work == [
        ("Memory copy Host to Device", queue(0), "clEnqueueWriteBuffer", 16384, 1, 1),
        ("Memory set", queue(1), "clEnqueueFillBuffer", 16384, 1, 1),
        ("heavy", queue(0), "clEnqueueNDRangeKernel", None, 6, 1),
        ("light", queue(1), "clEnqueueNDRangeKernel", None, 12, 1),
        ("Memory copy Device to Device", queue(1), "clEnqueueCopyBuffer", 100, 1, 1),
        ("Memory copy Device to Host", queue(1), "clEnqueueReadBufferRect", 64, 1, 1),
    ]
    own = [int(ns) for ns in re.findall(r"took (\d+)", result.stdout)]
    assert [ns for ns, _ in heavy] == own
    assert all(end <= waited for (_, end), (waited,) in zip(heavy, waits, strict=True))
    assert places == [(f"main (opencl.c:{line_of('gpu/opencl.c', 'heavy')})",)]

    [stream] = [profile for profile in here.profiles() if "heavy" in profile.timers]
    assert stream.timers["heavy"][:3] == (6, 0, sum(own) // 1000)
    assert here.profile().calls()["clEnqueueNDRangeKernel"] == 19
    report = json.loads(here.rexec("report", "--json").stdout)
    assert report["gpu"]["ncu_command"] is None
    # PoCL's own threads are the device, and no part of the program's time.
    assert [rank["threads"] for rank in report["time_by_rank"]] == [1]


@pytest.mark.large
def test_perfettos_ui_draws_the_arrows(here):
    here.rexec(program(), "times", env=POCL)
    check = """await new Promise(done => setTimeout(done, 1000));
        if (ctx.flows.connectedFlows.length !== 1) throw new Error("there is no arrow");"""
    shot = [ROOT / "scripts/perfetto-shot", "rexec.pftrace", "shot.png"]
    assert "OpenCL device 0, queue 1" in here.run(*shot, "--slice", "heavy", "--eval", check).stdout


def test_the_program_sees_no_profiling(here):
    result = assert_same(here, program(), env=POCL)
    assert "flags 0, and 0 bytes" in result.stdout and "12, and times give -7" in result.stdout


def test_a_kill_keeps_the_kernels(here):
    job = here.start(REXEC, program(), "hang", env=POCL)
    while "took" not in job.stdout.readline():
        assert job.poll() is None
    wait_until(lambda: kernels(here) == {"heavy": 6, "light": 12})
    send(SIGKILL, processes(here, COLLECTOR) + processes(here))
    here.finish(job, status=None)
    wait_for_all(here)
    here.rexec("finish")
    assert here.query(f"select count(*) from {WORK}") == [[(22,)]]


@pytest.mark.alone
def test_clpeak(here):
    result = here.rexec("clpeak", "--kernel-latency", env=POCL)
    assert "Kernel launch latency" in result.stdout and warnings(result) == []
    [launches] = kernels(here).values()
    assert launches == here.profile().calls()["clEnqueueNDRangeKernel"] > 20_000
