"""`rexec diff`, between runs of one program with and without its planted problem."""

import json

import pytest
from harness.build import build
from harness.folder import Folder
from harness.mpis import OPEN_MPI


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    here = Folder(tmp_path_factory.mktemp("runs"))
    for name, size, source, *arguments in [
        ("even", 2, "reduction", "balanced"),
        ("uneven", 4, "reduction"),
        ("alone", 1, "extra_work"),
        ("extra", 2, "extra_work"),
    ]:
        program = build(f"planted/{source}.c", mpi=OPEN_MPI)
        here.mpirun(OPEN_MPI, size, "--run-name", name, program, *arguments)
    here.rexec("--run-name", "short", "sleep", "0.1")
    here.rexec("--run-name", "long", "sleep", "1")
    here.rexec("--run-name", "dead", "sh", "-c", "kill -9 $$", status=-9)
    return here


def diff(runs, before, after, *options, **more):
    return runs.rexec("diff", f"rexec.data/{before}", f"rexec.data/{after}", *options, **more)


def test_calls_compare_per_rank_across_sizes(runs):
    result = json.loads(diff(runs, "even", "uneven", "--json").stdout)
    assert (result["before"]["rank_count"], result["after"]["rank_count"]) == (2, 4)
    first = result["calls"][0]
    assert (first["name"], first["counts"]) == ("MPI_Allreduce in step", [2, 2])
    # Three of four ranks wait 0.8 s.
    assert first["change_seconds"] == pytest.approx(0.6, rel=0.1)
    time = {part["name"]: part["change_seconds"] for part in result["time"]}
    assert time["compute"] == pytest.approx(-0.6, rel=0.15)


def test_a_new_function_shows_and_an_unchanged_one_does_not(runs):
    result = json.loads(diff(runs, "alone", "extra", "--json").stdout)
    changes = {it["name"]: it["change_seconds"] for it in result["functions"]}
    assert [changes["extra"], changes["common"]] == pytest.approx([0.3, 0], abs=0.05)
    [row] = [row for row in diff(runs, "extra", "alone").stdout.splitlines() if "  extra" in row][
        -1:
    ]
    assert row.split()[2:4] == ["0", "s"] and row.split()[4].startswith("-")


def test_the_gate_fails_only_a_slower_run(runs):
    slower = diff(runs, "short", "long", "--fail-above", "50", status=3)
    assert "more time" in slower.stdout.splitlines()[0]
    assert "the limit is 50%" in slower.stderr
    assert "less time" in diff(runs, "long", "short", "--fail-above", "0").stdout
    assert "as long as the first" in diff(runs, "long", "long", "--fail-above", " 5% ").stdout
    diff(runs, "short", "long", "--fail-above", "5000")


def test_the_gate_fails_a_run_that_died_early(runs):
    result = diff(runs, "long", "dead", "--fail-above", "50", status=3)
    assert "did not run to its end" in result.stderr


def test_a_missing_run_is_no_slow_run(runs):
    result = diff(runs, "long", "absent", "--fail-above", "50", status=None)
    assert result.returncode not in (0, 3) and "absent" in result.stderr
