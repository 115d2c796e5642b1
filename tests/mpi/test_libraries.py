"""Libraries that are not the usual ones, and other tools in the same process."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import REXEC, ROOT
from harness.build import build
from harness.mpis import INSTALLED, MPICH, OPEN_MPI
from harness.ring import RING
from harness.truth import assert_all_matched

# Conversions, accessors, clocks, version queries, callbacks, and the interface for tools.
NO_WORK = re.compile(
    r"MPI_(T_.*|Abi_.*|Status_.*|Aint_.*|.*_(c2f|f2c|toint|fromint|FN|FN_NULL)|Wti(me|ck)"
    r"|Get_(address|version|library_version)|Initialized|Finalized)"
)
REMOVED_IN_MPI_3 = re.compile(
    r"MPI_(Address|Errhandler_(create|get|set)|Type_(extent|hindexed|hvector|lb|ub|struct))"
)


def exported(library):
    lines = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    return set(re.findall(r" [TW] (P?MPI_[A-Z][a-z_0-9]*)$", lines, re.MULTILINE))


def system_library(name):
    return Path(subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip())


def test_the_table_is_what_the_generator_writes():
    table = subprocess.check_output([sys.executable, ROOT / "scripts/generate_mpi_table.py"])
    assert table == (ROOT / "record/src/sources/mpi_table.rs").read_bytes()


def test_every_function_of_an_mpi_5_library_is_wrapped():
    theirs = exported(INSTALLED / "mpich5/lib/libmpi_abi.so")
    assert len(theirs) > 1200
    left = {name.removeprefix("P") for name in theirs - exported(REXEC.parent / "librexec.so")}
    assert {
        n for n in left if not NO_WORK.fullmatch(n) and not REMOVED_IN_MPI_3.fullmatch(n)
    } == set()


def test_a_vendors_build_is_known_by_its_symbols(here):
    def rename(source, target):
        target.write_bytes(source.read_bytes().replace(b"libmpich.so.12", b"libvendr.so.12"))
        target.chmod(0o755)

    rename(system_library("libmpich.so.12"), here / "libvendr.so.12")
    rename(build(RING, mpi=MPICH), here / "ring")
    here.mpirun(MPICH, 2, "--comm-matrix", "./ring", env={"LD_LIBRARY_PATH": str(here.path)})
    assert assert_all_matched(here) == 20


def test_an_unknown_mpi_gets_counts_and_one_notice(here):
    library = build("mpi/unknown_mpi.c", "-DLIBRARY", "-shared", "-fPIC")
    result = here.mpirun(MPICH, 2, "-q", "--comm-matrix", build("mpi/unknown_mpi.c", library))
    assert result.stdout == "10\n10\n"
    assert result.stderr.count("the MPI library of ranks 0-1 has no ABI that rexec knows") == 1
    profile = here.profile(1)
    assert profile.calls("MPI_") == {"MPI_Init": 1, "MPI_Send": 4, "MPI_Recv": 4, "MPI_Finalize": 1}
    assert profile.events == {}


@pytest.mark.parametrize("place", ["preloaded after", "preloaded before", "linked in"])
def test_another_pmpi_tool_sees_every_call_too(here, mpi, place):
    tool, ring = build("mpi/counting_tool.c", "-shared", "-fPIC", mpi=mpi), build(RING, mpi=mpi)
    command = {
        "preloaded after": ["sh", "-c", f'LD_PRELOAD="$LD_PRELOAD:{tool}" exec {ring}'],
        "preloaded before": ["sh", "-c", f'LD_PRELOAD="{tool}:$LD_PRELOAD" exec {ring}'],
        "linked in": [build(RING, ROOT / "tests/programs/mpi/counting_tool.c", mpi=mpi)],
    }[place]
    result = here.mpirun(mpi, 2, "--comm-matrix", *command)
    assert result.stdout.count("tool saw 10 sends\n") == 2
    assert here.profile(1).calls("MPI_Send") == {"MPI_Send": 10}
    assert assert_all_matched(here) == 20


def test_functions_that_the_library_lacks_do_not_seem_to_exist(here):
    linked = "-Wl,--no-as-needed"
    for program, output in [
        (build("mpi/probing.c"), "0 0\n"),
        (build("mpi/probing.c", linked, mpi=OPEN_MPI), "1 0\n0\n"),
        (build("mpi/probing.c", linked, mpi=MPICH), "1 1\n1\n"),
    ]:
        assert here.run(program).stdout == here.rexec(program).stdout == output
