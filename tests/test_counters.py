"""Counter tracks, and metrics beside the time."""

import tarfile

import pytest
from harness.build import build
from harness.profiles import Profile


def test_the_trace_follows_memory_cpu_switches_and_faults(here):
    here.rexec("--footprint", build("faults.c"))
    [rows] = here.query(
        """select track.name, process.name, cast(max(value) as int) from counter
           join process_counter_track track on track.id = track_id join process using (upid)
           group by 1"""
    )
    highest = {name: value for name, process, value in rows if process == "rank 0"}
    assert 5000 * 4096 < highest["RSS"] < 40e6
    assert 5000 < highest["Page faults"] < 8000
    assert highest["Context switches"] >= 20
    assert 5 < highest["CPU use (%)"] < 130
    events = here.profile().events
    assert events["Memory Footprint (VmRSS) (KB)"].max * 1024 == highest["RSS"]
    assert events["Peak Memory Usage Resident Set Size (VmHWM) (KB)"].max > 20_000


def test_each_metric_gets_its_folder_and_a_missing_one_a_warning(here):
    metrics = " TIME, cpu_time:perf::PERF_COUNT_SW_PAGE_FAULTS,context-switches,PAPI_FP_OPS"
    result = here.rexec(build("faults.c"), env={"TAU_METRICS": metrics})
    assert result.stderr.count("warning") == 1 and "PAPI_FP_OPS is left out" in result.stderr
    names = ["CPU_TIME", "TIME", "context-switches", "page-faults"]
    assert here.names("MULTI__*") == [f"MULTI__{name}" for name in names]
    assert here.names("profile.*") == []

    def root(metric, thread):
        profile = Profile(here / f"MULTI__{metric}/profile.0.0.{thread}")
        assert profile.metric == profile.metadata["Metric Name"] == metric
        assert list(profile.timers) == list(
            Profile(here / f"MULTI__TIME/profile.0.0.{thread}").timers
        )
        return profile.timers[".TAU application"].inclusive

    assert root("page-faults", 1) == pytest.approx(5000, abs=50) and root("page-faults", 0) < 200
    assert root("CPU_TIME", 1) > 300_000 and root("CPU_TIME", 0) < 100_000 < 800_000 < root(
        "TIME", 0
    )
    assert root("context-switches", 0) >= 20


def test_a_hardware_counter_is_counted_or_left_out_with_one_warning(here):
    result = here.rexec("--metrics", "PAPI_TOT_INS", build("hotspots.c"), 0.1)
    if "PAPI_TOT_INS is left out" in result.stderr:
        assert result.stderr.count("warning") == 1 and here.profile().metric == "TIME"
    else:
        profile = Profile(here / "MULTI__PAPI_TOT_INS/profile.0.0.0")
        assert profile.timers["taupreload_main"].inclusive > 1e6


def test_closing_a_metrics_descriptor_only_stops_the_metric(here):
    result = here.rexec("--metrics", "page-faults", build("faults.c"), "close")
    assert "1 of 2 threads could not read every metric" in result.stderr


def test_a_later_run_clears_metric_folders_and_keeps_foreign_ones(here):
    here.rexec("--metrics", "CPU_TIME", "true")
    (here / "MULTI__TIME/profile.7.0.0").write_text("TAU's own")
    here.rexec("true")
    assert here.names("MULTI__*") == [] and here.names("profile.*") == ["profile.0.0.0"]
    with tarfile.open(here / "tau-profiles.tar.gz") as archive:
        assert archive.getnames() == ["MULTI__TIME/profile.7.0.0"]
