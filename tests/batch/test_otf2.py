"""OTF2 archives, read by Debian's otf2-print and by PyPI's otf2."""

import re
import resource
from collections import Counter

import otf2
import pytest
from harness import REXEC
from harness.archives import GAP, Archive, accepted, assert_same_events, export
from harness.build import API, build
from harness.gpus import CUDA
from harness.mpis import MPICH, OPEN_MPI
from harness.processes import wait_for_all
from harness.same import warnings
from harness.tables import contents


def record(here, ranks, source, *arguments, options=(), **how):
    return here.mpirun(OPEN_MPI, ranks, *options, build(source, mpi=OPEN_MPI), *arguments, **how)


def test_peers_and_roots_are_ranks_in_their_communicators(here, rexec):
    record(here, 5, "mpi/communicators.c")
    archive = Archive(export(here))
    assert_same_events(archive, rexec.load(here.path))
    lines = [line.split() for it in here.path.glob("truth.*") for line in it.open()]
    truth = Counter(tuple(map(int, line[1:])) for line in lines if line[0] == "message")
    assert Counter((it[1], it[5], it[0], it[4]) for it in archive.messages) == truth
    groups = {
        tuple(it.group.name[5:] for it in channel[0].group.members) for channel in archive.sends
    }
    assert {tuple("420"), tuple("31")} <= groups

    for ranks in ["0,3", "1-4"]:
        some = Archive(export(here, "--ranks", ranks))
        chosen = sorted({rank for rank, _ in some.places})
        assert 0 < len(some.messages) < len(archive.messages) and len(chosen) in (2, 4)
        assert_same_events(some, rexec.load(here.path, ranks=chosen))


@pytest.mark.parametrize("program", ["requests", "pause"])
def test_requests_and_pauses(here, rexec, program):
    record(here, 2, f"mpi/{program}.c")
    archive = Archive(export(here))
    assert_same_events(archive, rexec.load(here.path))
    assert len(archive.messages) == {"requests": 2 * 105, "pause": 5}[program]
    assert any(it[3] == "[paused]" for it in archive.calls) == (program == "pause")


def test_collectives_and_shares(here, rexec):
    record(here, 3, "collectives.c")
    archive = Archive(export(here))
    assert_same_events(archive, rexec.load(here.path))
    [by_rank] = archive.collectives.values()
    calls = [it[3][4:].upper() for it in archive.calls if it[0] == 0 and it[3].startswith("MPI_")]
    rooted = ["BCAST", "REDUCE", "GATHER", "GATHERV", "SCATTER", "SCATTERV"]
    assert by_rank[0] == [(name, 1 if name in rooted else None) for name in calls[2:-1]]
    assert len(by_rank[0]) == 17
    [some] = Archive(export(here, "--ranks", "1-2")).collectives.values()
    assert some == {1: by_rank[0], 2: by_rank[0]}
    assert Archive(export(here, "--ranks", "0,2")).kinds["MpiCollectiveEnd"] == 2 * 11
    for mpi, options in [(MPICH, []), (OPEN_MPI, ["--ranks", "1-2", "--otf2-with", "samples"])]:
        result = here.mpirun(mpi, 3, "export", "--format", "otf2", "-o", "shared", *options)
        assert "from 3 shares" in result.stderr and not warnings(result)
        export(here, *options)
        assert contents(here / "shared") == contents(here / "archive")
    assert here.names("shared/*") == ["traces", "traces.def", "traces.otf2"]


def test_a_threaded_job_writes_it_at_its_end(here, rexec):
    env = {"TAU_TRACE": "1", "TAU_TRACE_FORMAT": " OTF2", "TRACEDIR": "t"}
    result = record(here, 2, "mpi/threads.c", env=env)
    assert "trace: t/traces.otf2 (for" in result.stderr and not warnings(result)
    assert not here.names("**/*.pftrace") and here.profiles()
    archive = Archive(accepted(here / "t"))
    assert_same_events(archive, rexec.load(here.path))
    assert len(archive.messages) == 2 * 3 * 6
    assert {(rank, thread) for rank in range(2) for thread in range(4)} <= set(archive.places)


@pytest.mark.filterwarnings("ignore:.*the run failed")
def test_a_crashed_job(here, rexec):
    result = record(here, 2, "deaths.c", "fault", options=["--trace-format", "otf2"], status=None)
    wait_for_all(here)
    archive = Archive(accepted(here.path))
    assert result.returncode != 0 and archive.kinds["MpiCollectiveEnd"] == 200
    assert archive.names()["MPI_Sendrecv"] == 1 and len(archive.messages) == 1
    assert_same_events(archive, rexec.load(here.path))
    # A collective that only one rank has left by then goes too.
    ends = [start + length for *_, name, start, length in archive.calls if name == "MPI_Barrier"]
    result = here.rexec("export", "--format", "otf2", "--to", f"{sorted(ends)[100] + 1}ns")
    assert re.search("lacks their partners: [23]$", result.stderr, re.M)
    assert Archive(accepted(here.path)).kinds["MpiCollectiveEnd"] == 100


def test_windows_of_an_archive_of_several_chunks(here, rexec):
    record(here, 2, "exchange.c", 1, 4000)
    times = rexec.load(here.path).polars("messages")["time_ns"].sort()
    start = times[len(times) // 50]
    archive = Archive(export(here, "--from", f"{start}ns"))
    assert (here / f"archive/traces/{1 << 32}.evt").stat().st_size > 256 << 10
    assert_same_events(archive, rexec.load(here.path, start=start / 1e9))
    ends = Archive(export(here, "--trace-slices", "2k"))
    assert len(ends.messages) > 200 and all(it[4] == it[8] for it in ends.messages)
    assert ends.names()[GAP] == 4


def test_samples_and_counters(here, rexec):
    here.rexec(build("hotspots.c"), 0.2)
    plain = Archive(export(here))
    assert not plain.samples and plain.readings[0, "RSS"][-1][1] > 1 << 19
    archive, run = Archive(export(here, "--otf2-with", "Samples")), rexec.load(here.path)
    assert archive.calls == plain.calls and not archive.kinds["Enter"]
    assert [it[2] for it in archive.samples] == list(run.polars("samples")["time_ns"])
    stacks = Counter(it[3] for it in archive.samples)
    assert stacks.most_common(1)[0][0] == ("hotspots", "main", "sixty")
    assert ("hotspots", "main", "thirty") in stacks

    here.rexec(build("holds_a_while.c"))
    [heap] = here.query(
        """select ts, cast(value as int) from counter join counter_track t on track_id = t.id
           where name = 'Heap in use' order by ts, counter.id"""
    )
    assert Archive(export(here)).readings[0, "Heap in use"] == heap


def test_the_programs_own_names_and_values(here):
    name = 'größe "a"\n' + "x" * 300
    program = build("own/regions.c", f"-I{API}")
    here.rexec(program, f"+{name}", "=1.5", "=-2", f"-{name}")
    archive = Archive(export(here))
    assert [value for _, value in archive.readings[0, "value"]] == [1.5, -2]
    assert [it[3] for it in archive.calls] == [name, "main", "regions"]


def test_gpu_streams(here, rexec):
    here.rexec(CUDA.job(), "work", env=CUDA.environment())
    assert Archive(export(here)).places == [(0, 0)]
    work = sorted(rexec.load(here.path).polars("kernels")["name", "start_ns", "duration_ns"].rows())
    for extras in ["gpu", "samples, gpu"]:
        calls = Archive(export(here, "--otf2-with", extras)).calls
        assert sorted(it[3:] for it in calls if "CUDA device" in str(it[1])) == work != []


def test_an_interrupted_export_leaves_nothing_under_its_name(here, stored):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))

    def interrupt(*prefix):
        command = [*prefix, REXEC, "export", "ring", "--format", "otf2", "-o", "archive"]
        result = here.run(*command, preexec_fn=limit, status=None)
        assert result.returncode != 0
        return result.stderr

    stored("ring")
    interrupt()
    assert not here.names("archive/[!.]*")
    export(here, "ring", "--ranks", 1)
    earlier = contents(here / "archive", "[!.]*/*") | contents(here / "archive", "*")
    assert "cannot write to archive: File too large" in interrupt("env", "--ignore-signal=XFSZ")
    assert contents(here / "archive", "[!.]*/*") | contents(here / "archive", "*") == earlier


def test_another_tools_archive_is_never_replaced(here):
    with otf2.writer.open(str(here.path), timer_resolution=1):
        pass
    theirs = (here / "traces.otf2").read_bytes()
    result = here.rexec("--trace-format", "otf2", "true")
    [warning] = warnings(result)
    assert warning.startswith("traces.otf2 is not rexec's, so this run's trace is in rexec.data/")
    accepted(here / "rexec.data/latest")
    assert "that rexec did not write" in here.rexec("export", "--format", "otf2", status=1).stderr
    assert (here / "traces.otf2").read_bytes() == theirs


def test_what_cannot_be_an_archive(here):
    result = record(here, 2, "mpi/shift.c", options=["--trace-format", "otf2", "--trace-ranks", 1])
    assert "gets no OTF2 archive at its end" in warnings(result)[0]
    assert here.names("*.pftrace") and not here.names("traces*")
    error = here.rexec("export", "--format", "otf2", "--otf2-with", "sample", status=2).stderr
    assert "did you mean 'samples'?" in error
    assert "perfetto or otf2" in here.rexec("--trace-format", "otf", "true", status=2).stderr
    here.rexec("--no-trace", "true")
    assert "has no timeline" in here.rexec("export", "--format", "otf2", status=1).stderr
