"""`rexec.load`, from the wheel."""

import json
import shutil

import polars
import pyarrow.parquet
import pytest
from harness.build import build
from harness.mpis import OPEN_MPI


def test_the_tables_and_the_report_are_the_commands(here, stored, rexec):
    run = rexec.load(stored("ring"))
    assert (run.name, run.ranks) == ("ring", [0, 1])
    here.rexec("export", "ring", "--format", "parquet")
    assert sorted(rexec.Table.__args__) == here.names("rexec.parquet/*")
    for table in rexec.Table.__args__:
        assert run.arrow(table) == pyarrow.parquet.read_table(here / "rexec.parquet" / table)
    assert run.polars("calls").equals(polars.read_parquet(here / "rexec.parquet/calls"))
    assert run.pandas("calls").groupby("name")["count"].sum()["MPI_Send"] == 20
    report = run.report()
    assert report == json.loads(here.rexec("report", "ring", "--json").stdout)
    assert list(report) == list(rexec.Report.__annotations__)


def test_a_window_of_version_2_reads_as_its_release_read_it(stored, rexec):
    """It was recorded with --delay 0.5 --duration 0.4."""
    report = rexec.load(stored("window")).report()
    assert [(it["call"], it["calls"]) for it in report["mpi"]] == [("MPI_Barrier", 80)]
    assert report["time"]["compute"] == pytest.approx(0.798224, abs=1e-6)
    assert report["notes"] == [
        "Only the time from 495 ms to 895 ms was recorded, and the shares are of that."
    ]


def test_arrow_and_pandas_use_the_readers_memory(stored, rexec):
    run, before = rexec.load(stored("own")), pyarrow.total_allocated_bytes()
    table, frame = run.arrow("calls"), run.pandas("calls")
    assert len(table) == len(frame) > 500 and pyarrow.total_allocated_bytes() <= before


def test_hatchet(stored, rexec):
    run = rexec.load(stored("ring"))
    graph = run.hatchet()
    assert list(graph.dataframe.query("name == 'MPI_Send'")["calls"]) == [10, 10]
    assert graph.dataframe["time"].sum() == pytest.approx(
        graph.dataframe.query("name == '[thread]'")["time (inc)"].sum()
    )
    assert "MPI_Recv" in graph.tree()
    graph.drop_index_levels()
    assert len(graph.filter(lambda row: row["name"] == "MPI_Send", num_procs=1).graph) == 1


def test_a_study_of_recordings_and_profiles(here, stored, rexec):
    here.rexec("export", stored("ring"), "--format", "tau", "-o", "old")
    study = rexec.load([here / "ring", str(stored("gpu")), here / "old"])
    sends = (
        study.polars("profile")
        .filter(name="MPI_Send")
        .group_by("run", "rank_count")
        .agg(polars.sum("calls"))
    )
    assert sorted(sends.rows()) == [("old", 2, 20), ("ring", 2, 20)]
    scaling = study.scaling()
    assert list(scaling["run"]) == ["gpu", "ring", "old"]
    assert scaling["speedup"][1] == pytest.approx(scaling["speedup"][2], rel=0.01) != 1
    assert set(study.pandas("calls")["run"]) == {"ring", "gpu"}


def test_choices_and_bad_input(here, stored, rexec):
    path = stored("ring")
    late = rexec.load(path, ranks=[1], start=0.01).pandas("calls")
    assert set(late["rank"]) == {1} and late["start_ns"].min() == pytest.approx(1e7, abs=10)
    for arguments, cause in [
        ({"path": here.path}, "no recording"),
        ({"path": path, "ranks": []}, "none of those ranks"),
        ({"path": path, "start": 0.2, "end": 0.1}, "later than start"),
        ({"path": []}, "no paths"),
    ]:
        with pytest.raises(ValueError, match=cause):
            rexec.load(**arguments)
    with pytest.raises(ValueError, match="there are calls, messages"):
        rexec.load(path).arrow("slices")
    shutil.rmtree(path / "rank.0")
    with pytest.warns(UserWarning, match="nothing from rank 0"):
        assert rexec.load(path).ranks == [1]


def test_a_report_is_of_the_window(here, rexec):
    here.mpirun(OPEN_MPI, 2, build("figures/callbacks.c", "-w", mpi=OPEN_MPI), "delete")
    whole = rexec.load(here.path)
    start = whole.polars("messages").filter(bytes=100)["time_ns"].max() / 1e9 + 0.05
    report = rexec.load(here.path, start=start, end=start + 0.1).report()
    assert report["seconds"] == pytest.approx(0.1)
    assert [report["time"][it] for it in ["mpi", "compute"]] == pytest.approx([0.1, 0.1], abs=1e-3)
    assert [(row["call"], row["calls"]) for row in report["mpi"]] == [("MPI_Recv", 1)]


def test_a_failed_run_gives_a_warning(here, rexec):
    here.rexec("false", status=1)
    with pytest.warns(UserWarning, match="the run failed: rank 0 exited with status 1"):
        assert rexec.load(here.path).report()["failure"]
