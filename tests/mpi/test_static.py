"""Debian's static MPICH, whose programs have only the functions that they need."""

import subprocess

import pytest
from harness import EXAMPLES
from harness.build import build
from harness.mpis import MPICH
from harness.truth import assert_all_matched, assert_true

STATIC = ["-static-mpi", "-w"]


def calls(here, ranks, program):
    result = here.mpirun(MPICH, ranks, "-q", "--comm-matrix", program)
    assert "rexec" not in result.stderr
    return [here.profile(rank).calls("MPI_") for rank in range(ranks)]


@pytest.mark.parametrize(("name", "ranks"), [("communicators", 5), ("neighbours", 3)])
def test_outputs_tell_the_truth(here, name, ranks):
    calls(here, ranks, build(f"mpi/{name}.c", *STATIC, mpi=MPICH))
    assert_true(here)


def test_callbacks_count_and_the_librarys_own_calls_do_not(here):
    program = build("mpi/nested.c", *STATIC, "-no-pie", mpi=MPICH)
    assert "libmpich" not in subprocess.check_output(["readelf", "-d", program], text=True)
    assert calls(here, 2, build("mpi/nested.c", "-w", mpi=MPICH)) == calls(here, 2, program)
    assert here.profile().calls("MPI_Barrier") == {"MPI_Barrier": 2}
    assert assert_all_matched(here) == 40


def test_fortran_calls_have_their_sites_in_the_program(here):
    program = build(
        "mpi/bindings.F90",
        "-DUSE_MPI_F08",
        "-I/usr/include/x86_64-linux-gnu/mpich",
        *["-l:libmpichfort.a", "-l:libmpich.a", "-lhwloc", "-lucp", "-lucs"],
        compiler="gfortran",
    )
    shared = build("mpi/bindings.F90", "-DUSE_MPI_F08", "-fallow-argument-mismatch", mpi=MPICH)
    assert calls(here, 3, shared) == calls(here, 3, program)
    assert assert_all_matched(here) == 15
    listed = here.run(EXAMPLES / "call_sites", "rexec.data/latest").stdout.splitlines()
    offsets = [hex(int(line.split("\t")[2]) - 1) for line in listed if line.startswith("MPI_")]
    files = here.run("addr2line", "-se", program, *offsets).stdout.split("\n")[:-1]
    assert {file.split(":")[0] for file in files} == {"bindings.F90"}


def test_without_its_symbols_the_program_runs_with_a_warning(here):
    program = build("mpi/nested.c", *STATIC, "-no-pie", mpi=MPICH)
    here.run("strip", program, "-o", "stripped")
    listings = [here.rexec("avail", it).stdout for it in [program, "./stripped"]]
    assert ["linked into the executable" in it for it in listings] == [True, False]
    result = here.mpirun(MPICH, 2, "./stripped")
    assert "linked statically into the program of ranks 0-1" in result.stderr
    assert [here.profile(rank).calls("MPI_") for rank in range(2)] == [{}, {}]
