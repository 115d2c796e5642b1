"""The sample of each format version opens whole."""

import json

import pytest
from harness import ROOT
from harness.same import warnings

SAMPLES = ROOT / "tests/recordings"
each_version = pytest.mark.parametrize("version", sorted(path.name for path in SAMPLES.iterdir()))


def export(here, run):
    """Returns the report."""
    for form in ("tau", "perfetto"):
        assert warnings(here.rexec("export", run, "--format", form, "-memory")) == []
    return json.loads(here.rexec("report", run, "--json").stdout)


@each_version
def test_messages(here, version):
    report = export(here, SAMPLES / version / "ring")
    assert [profile.calls()["MPI_Send"] for profile in here.profiles("*.0.0")] == [10, 10]
    assert here.query("select count(*) from arrows") == [[(20,)]]
    assert (report["rank_count"], report["coverage"]) == (2, 1)


@each_version
def test_resources(here, version):
    export(here, SAMPLES / version / "resources")
    assert here.names("MULTI__*") == ["MULTI__CPU_TIME", "MULTI__TIME"]
    text = "".join(path.read_text() for path in here.path.glob("MULTI__TIME/*"))
    assert '"Bytes Written"' in text and '"Heap Allocate"' in text
    assert any("main" in stack for stack in here.stacks(SAMPLES / version / "resources"))


@each_version
def test_a_crash(here, version):
    report = export(here, SAMPLES / version / "crash")
    assert "rank 1 crashed with SIGSEGV" in report["notes"][0]
    assert here.profile(1).metadata["rexec Crash Stack"].startswith("die (deaths.c:6)")
