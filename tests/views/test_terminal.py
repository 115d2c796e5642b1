"""`rexec report`'s lists, trees, selections and width."""

import json
import os
import pty
import shutil
import termios

import pytest
from harness import REXEC, ROOT
from harness.build import build, line_of
from harness.mpis import OPEN_MPI


def report(here, *options):
    return json.loads(here.rexec("report", "--json", *options).stdout)


def seconds(rows):
    return {row["name"]: row["seconds"] for row in rows}


def paths(rows):
    """A tree's rows, by the names from its root down."""
    path, found = [], {}
    for row in rows:
        path[row["depth"] :] = [row["name"]]
        found[tuple(path)] = row["seconds"]
    return found


def near(value):
    return pytest.approx(value, rel=0.25)


def test_inclusive_and_self_time(phases):
    found = report(phases)
    rows = {row["name"]: (row["seconds"], row["self_seconds"]) for row in found["inclusive"]}
    assert [rows["solve"], rows["checkpoint"]] == [(near(0.4), pytest.approx(0, abs=0.02))] * 2
    assert rows["relax"] == (near(0.8), near(0.8))
    barrier = sum(site["seconds"] for site in found["mpi"] if site["call"] == "MPI_Barrier")
    assert rows["MPI_Barrier"][0] == pytest.approx(barrier)
    assert rows["main"][0] >= rows["relax"][0] + rows["set_up"][0] + barrier
    assert (found["libraries"][0]["name"], found["libraries"][0]["seconds"]) == (
        "phases",
        near(1.2),
    )
    text = phases.rexec("report").stdout
    assert "Libraries   phases" in text and "checkpoint" in text.split("\nInclusive")[1]
    assert (
        "MPI_Comm_rank" not in text
        and "MPI_Comm_rank" in phases.rexec("report", "--top", 20).stdout
    )


def test_the_call_tree(phases):
    tree = paths(report(phases, "--tree")["tree"])
    assert tree["main", "solve", "relax"] == near(0.4)
    assert tree["main", "checkpoint", "relax"] == near(0.4)
    assert tree["main", "MPI_Barrier"] > 0.3
    text = phases.rexec("report", "--tree", "--top", 3).stdout
    assert len(text.split("Call tree\n")[1].splitlines()) == 3


def test_a_recursion_takes_few_rows(here):
    here.rexec("-q", build("stacks.cpp"))
    found = report(here, "--tree")
    assert ("main", "deep", "ping") in paths(found["tree"])
    assert max(row["depth"] for row in found["tree"]) < 10
    assert all(row["share"] <= 1 for row in found["inclusive"])
    assert seconds(found["inclusive"])["ping"] <= seconds(found["inclusive"])["main"]


def test_callers(phases):
    callers = paths(report(phases, "--callers", "relax")["callers"])
    for name in ("solve", "checkpoint"):
        assert callers["relax", f"{name} (phases.c:{line_of('views/phases.c', name)})"] == near(0.4)
    text = phases.rexec("report", "--callers", "mpi_barrier").stdout
    assert f"main (phases.c:{line_of('views/phases.c', 'barrier')})" in text.split("Callers")[1]


def test_a_window_applies_to_everything(phases, steps_begin):
    early, late = report(phases, "--to", steps_begin), report(phases, "--from", steps_begin)
    assert early["seconds"] == pytest.approx(steps_begin, abs=1e-3)
    for key in ("functions", "inclusive"):
        assert seconds(early[key])["set_up"] == near(0.4) and "relax" not in seconds(early[key])
        assert seconds(late[key])["relax"] == near(0.8) and "set_up" not in seconds(late[key])
    assert "MPI_Barrier" in [it["call"] for it in late["findings"]]
    assert "MPI_Barrier" not in [it["call"] for it in early["findings"] + early["mpi"]]
    assert "only about the time from" in late["notes"][0]

    stacks = phases.stacks("--from", steps_begin)
    assert not any("set_up" in stack for stack in stacks) and any("solve" in it for it in stacks)
    both = sum(stacks.values()) + sum(phases.stacks("--to", steps_begin).values())
    assert both == sum(phases.stacks().values())


def test_some_ranks_still_wait_for_the_others(phases):
    found = report(phases, "--ranks", 1)
    assert [rank["rank"] for rank in found["time_by_rank"]] == [1]
    assert "checkpoint" not in seconds(found["inclusive"])
    [wait] = [it for it in found["findings"] if it["call"] == "MPI_Barrier"]
    assert (wait["ranks"], wait["caused_by"]) == ([1], [0]) and wait["seconds"] > 0.3
    assert all(it["ranks"] == [0] for it in report(phases, "--ranks", 0)["findings"])


def test_the_width(phases):
    def widest(text):
        return max(map(len, text.splitlines()))

    def on_a_terminal(columns):
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, columns))
        phases.run(REXEC, "report", "-q", "--top", 2, stdout=theirs, env={"COLUMNS": ""})
        text = os.read(ours, 1 << 16).decode()
        os.close(ours), os.close(theirs)
        return text

    assert 80 < widest(phases.rexec("report", env={"COLUMNS": ""}).stdout) <= 100
    assert widest(on_a_terminal(60)) <= 60 and widest(on_a_terminal(200)) > 100
    assert widest(phases.rexec("report", env={"COLUMNS": "200"}).stdout) > 100
    for columns in ("1", "50", "-3", "wide"):
        text = phases.rexec("report", "--tree", env={"COLUMNS": columns}).stdout
        assert "checkpoint" in text and widest(text) <= {"1": 40, "50": 50}.get(columns, 100)


def test_several_runs_give_a_scaling_table(phases, here):
    here.mpirun(OPEN_MPI, 1, "-q", "--run-name", "one", build("views/phases.c", mpi=OPEN_MPI))
    runs = [phases / "rexec.data/two", phases / "rexec.data/latest", "one", "rexec.data/latest"]
    one, two = (found := report(here, *runs))["runs"]
    assert [(it["run"], it["rank_count"]) for it in (one, two)] == [("one", 1), ("two", 2)]
    assert (one["speedup"], two["speedup"]) == (1, pytest.approx(one["seconds"] / two["seconds"]))
    assert two["scaling_efficiency"] == pytest.approx(two["speedup"] / 2)
    assert seconds(found["parts"])["relax"] == [near(0.6), near(0.4)]
    lines = here.rexec("report", *runs).stdout.splitlines()
    assert [line.split()[-1] for line in lines[:3]] == ["run", "one", "two"]
    assert "findings" in report(here, "one", "rexec.data/latest")
    assert "only one run" in here.rexec("report", *runs, "--tree", status=2).stderr


def test_a_window_has_only_its_devices_work(here):
    shutil.copytree(ROOT / "tests/recordings/v3/gpu", here / "gpu")
    whole = report(here, "gpu")
    here.rexec("export", "gpu", "--format", "perfetto")
    [starts] = here.query("select ts from slice where category = 'kernel' order by ts")
    middle = (starts[len(starts) // 2][0] - 10) / 1e9
    halves = [report(here, "gpu", option, f"{middle:.9f}")["gpu"] for option in ("--to", "--from")]
    launches = [sum(kernel["calls"] for kernel in gpu["kernels"]) for gpu in halves]
    assert min(launches) > 0 and sum(launches) == sum(it["calls"] for it in whole["gpu"]["kernels"])
    seconds = sum(gpu["kernel_seconds"] for gpu in halves)
    assert seconds == pytest.approx(whole["gpu"]["kernel_seconds"], rel=0.01)


def test_a_window_beside_a_gap(here):
    program = build("exchange.c", mpi=OPEN_MPI)
    here.mpirun(OPEN_MPI, 2, "--trace-limit", "1M", "--trace-slices", "1k", program, 1, 600_000)
    [[(initialized,)]] = here.query("select min(ts + dur) from slice where name like 'MPI_Init%'")
    assert report(here, "--to", initialized / 1e9)["time"]["mpi_startup"] > 0
    assert "no whole timeline" in here.rexec("report", "--from", "1ms", status=1).stderr
