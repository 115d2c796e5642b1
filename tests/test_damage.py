"""Damaged recordings give what is readable, and say what is not. exec/tests/fuzz tries far more."""

import shutil

import pytest
from harness import ROOT
from harness.build import build
from harness.same import warnings

SENDS = "select process, count(*) from calls where name = 'MPI_Send' group by 1"
DAMAGE = {
    "cut": lambda data: data[: len(data) // 2],
    "flipped": lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
    "zeroed": lambda data: bytes(len(data)),
    "empty": lambda data: b"",
    "huge": lambda data: data[:32] + b"\xff" * 4 + data[36:],
    "newer": lambda data: data[:4] + b"\x63\0" + data[6:],
}


def export_damaged(here, pattern, damage, status=0):
    shutil.copytree(ROOT / "tests/recordings/v3/ring", here / "run")
    for path in here.path.glob(f"run/{pattern}"):
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    here.rexec("export", "run", "--format", "tau", status=status)
    return here.rexec("export", "run", "--format", "perfetto", status=status)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_checkpoint_costs_its_rank(here, damage):
    [warning] = warnings(export_damaged(here, "rank.1/checkpoint.*", damage))
    assert "rank 1" in warning and (damage != "newer" or "format version 99" in warning)
    assert here.query(SENDS) == [[("rank 0", 10)]]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_timeline_costs_no_counts(here, damage):
    [warning] = warnings(export_damaged(here, "rank.1/timeline.0", damage))
    assert "the trace has gaps on rank 1" in warning
    assert here.query(SENDS)[0][0] == ("rank 0", 10) and here.profile(1).calls()["MPI_Send"] == 10


@pytest.mark.parametrize("damage", DAMAGE)
def test_symbols_cost_only_names(here, damage):
    assert "has no names" in warnings(export_damaged(here, "symbols", damage))[-1]
    assert here.query(SENDS) == [[("rank 0", 10), ("rank 1", 10)]]


def test_a_recording_from_a_newer_rexec_is_refused_by_its_version(here):
    [line] = export_damaged(here, "rank.*/*", "newer", status=1).stderr.splitlines()
    assert "format version 99, and this rexec reads 2 to" in line


@pytest.mark.parametrize("seed", range(8))
def test_a_program_that_scribbles_on_its_rings_ends_as_usual(here, seed):
    result = here.rexec(build("scribble.c"), seed, status=3)
    assert "panicked" not in result.stderr and "collector" not in result.stderr
    assert here.profiles()
