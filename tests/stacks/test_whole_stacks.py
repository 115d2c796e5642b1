"""Stacks go on through code without unwind tables, and have Python's frames."""

import json
import re
import sys

import pytest
from harness import ROOT
from harness.build import build
from harness.same import assert_same

ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


def share(stacks, pattern):
    matching = (weight for stack, weight in stacks.items() if re.search(pattern, ";".join(stack)))
    return sum(matching) / sum(stacks.values())


@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
@pytest.mark.parametrize(
    ("mode", "callee"), [("own", "kernel$"), ("pointers", "gather$"), ("gmp", "__gmpz_mul")]
)
def test_assembly_keeps_its_callers(here, flag, mode, callee):
    here.rexec(build("stacks/assembly.c", flag, "-lgmp"), mode)
    assert share(here.stacks(), f"^_start;.*;main;use_{mode};{callee}") > 0.85


def test_a_function_that_ends_in_a_jump_keeps_its_frame(here):
    here.rexec(build("stacks/tail.c", "-O2"))
    assert share(here.stacks(), ";main;solve;kernel") > 0.9
    findings = json.loads(here.rexec("report", "--json").stdout)["findings"]
    [sleep] = [it for it in findings if it["cause"] == "sleep"]
    assert sleep["where"] == ["back_off (tail.c:10)", "main (tail.c:14)"]
    assert "solve" in here.rexec("report", "--tree").stdout


def test_openblas_keeps_its_callers(here):
    """numpy brings OpenBLAS, whose kernels for Haswell have no tables, and a large frame."""
    code = """if True:
        import time, numpy
        def multiply(matrix, end=time.process_time() + 0.5):
            while time.process_time() < end:
                matrix @ matrix
        multiply(numpy.ones((400, 400)))"""
    here.rexec(sys.executable, "-c", code, env=ONE_THREAD | {"OPENBLAS_CORETYPE": "Haswell"})
    stacks = here.stacks()
    assert (
        share(stacks, "multiply;.*dgemm.*;dgemm_kernel") > 0.9 * share(stacks, "dgemm_kernel") > 0
    )


def test_a_heaps_peak_leads_to_the_python_function_that_made_it(here):
    code = """if True:
        import numpy
        def load_field(): return numpy.ones(100 * 2**17)
        def wasteful_norm(field): return numpy.concatenate([field, field]).sum()
        wasteful_norm(load_field())"""
    result = here.rexec("-memory", sys.executable, "-c", code, env=ONE_THREAD)
    assert re.search(r"heap peak.* from wasteful_norm \(<string>:4\)", result.stderr)
    stacks = here.stacks("--weight", "peak")
    assert share(stacks, "wasteful_norm") == pytest.approx(0.65, abs=0.04)
    assert share(stacks, "load_field") == pytest.approx(0.32, abs=0.04)
    peak = json.loads(here.rexec("report", "--json").stdout)["memory"]["heap"]["max"]
    assert 300 << 20 <= peak <= 315 << 20


def test_python_without_the_gil_has_its_frames_and_its_calls(here):
    code = """if True:
        import sys, threading
        def crunch(rounds):
            for number in range(rounds): number * number
        def worker():
            for _ in range(5): crunch(1_000_000)
        threads = [threading.Thread(target=worker) for _ in range(2)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        print(sys._is_gil_enabled())"""
    python = ROOT / "target/pythons/3.14t/bin/python"
    result = assert_same(here, python, "-c", code, options=["-q", "-T", "python"])
    assert (result.stdout, result.stderr) == ("False\n", "")
    assert share(here.stacks("--ebs-resolution", "line"), r"worker\D*6\);crunch\D*4\)") > 0.7
    for thread in [1, 2]:
        calls = here.profile(thread=thread).own_calls("TAU_PYTHON")
        assert (calls["worker"], calls["crunch"]) == (1, 5)
