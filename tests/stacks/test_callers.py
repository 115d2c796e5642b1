"""Calls are told apart by who made them, through any wrappers and bindings."""

import json

import pytest
from harness import ROOT
from harness.build import build, line_of
from harness.mpis import OPEN_MPI

WHOLE = ["-fno-inline", "-fno-optimize-sibling-calls"]


def report(here, *options):
    return json.loads(here.rexec("report", "--json", *options).stdout)


def place(function, source, mark):
    return f"{function} ({source}:{line_of(f'stacks/{source}', mark)})"


def costliest(findings, call):
    return max((it for it in findings if it["call"] == call), key=lambda it: it["seconds"])


@pytest.mark.alone
@pytest.mark.parametrize("options", [[], ["--no-trace"]], ids=["traced", "totals"])
def test_a_wait_in_a_fortran_wrapper_is_the_call_from_forces(here, options):
    here.mpirun(OPEN_MPI, 2, *options, build("stacks/wrapper.F90", *WHOLE, mpi=OPEN_MPI))
    found, forces = report(here), place("mp::forces", "wrapper.F90", "forces")
    wait = costliest(found["findings"], "MPI_Allreduce")
    assert wait["site"] == place("mp::mp_sum", "wrapper.F90", "reduce")
    assert wait["callers"] == [forces, place("scf", "wrapper.F90", "step")]
    assert f"called from {forces}" in " ".join(wait["explanation"])
    assert options or wait["culprit_site"].endswith(f"called from {forces}")

    [row] = [it for it in found["mpi"] if it["call"] == "MPI_Allreduce"]
    assert (row["calls"], row["is_estimated"]) == (60, False)
    from_forces, from_density = row["by_caller"]
    assert (from_forces["called_from"], from_forces["calls"]) == ([forces], 20)
    assert from_density["called_from"] == [place("mp::density", "wrapper.F90", "density")]
    assert (from_density["calls"], from_density["bytes"]) == (40, 2 * from_forces["bytes"])
    assert from_forces["seconds"] + from_density["seconds"] == pytest.approx(row["seconds"])


@pytest.mark.alone
@pytest.mark.parametrize("options", [[], ["-T", "python"]], ids=["sampled", "traced"])
def test_a_wait_in_mpi4py_is_at_its_line_of_python(here, options):
    script = ROOT / "tests/programs/stacks/exchange.py"
    here.mpirun(OPEN_MPI, 2, *options, "/usr/bin/python3", script)
    found = report(here)
    exchange, settle = (place(it, "exchange.py", it) for it in ["exchange", "settle"])
    wait = costliest(found["findings"], "MPI_Barrier")
    assert (wait["site"], wait["callers"]) == (exchange, [place("<module>", "exchange.py", "step")])
    rows = {it["site"]: it["calls"] for it in found["mpi"] if it["call"] == "MPI_Barrier"}
    # It is by chance whether any of the short calls has its stack taken.
    assert rows.keys() in [{exchange, settle}, {f"{exchange} and elsewhere"}]
    assert sum(rows.values()) == 40
    assert exchange in here.rexec("report").stdout


def test_many_short_calls_are_divided_and_their_total_is_exact(here):
    here.mpirun(OPEN_MPI, 1, "--no-trace", build("stacks/short_calls.c", *WHOLE, mpi=OPEN_MPI))
    [row] = [it for it in report(here)["mpi"] if it["call"] == "MPI_Allreduce"]
    calls = {it["called_from"][0].split()[0]: it["calls"] for it in row["by_caller"]}
    assert row["calls"] == sum(calls.values()) == 4_000_000
    assert calls.keys() == {"often", "seldom"}
    assert calls["often"] / row["calls"] == pytest.approx(0.75, abs=0.2)
    assert all(it["is_estimated"] for it in row["by_caller"])


@pytest.mark.alone
def test_a_lock_is_taken_in_the_users_code_and_not_in_the_standard_librarys(here):
    here.rexec(build("stacks/guarded.cpp", "-O0"))
    wait = costliest(report(here)["findings"], "pthread_mutex_lock")
    assert wait["site"] == place("update", "guarded.cpp", "lock")
    assert wait["callers"] == [place("impatient", "guarded.cpp", "impatient")]
