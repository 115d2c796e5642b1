"""What keeps a large job's end short, and its reading bearable."""

import json
import os
import pty
import re
import shlex

import pytest
from harness import EXAMPLES, REXEC, ROOT
from harness.build import build
from harness.folder import wait_until
from harness.mpis import OPEN_MPI
from harness.same import warnings
from harness.trace import query

RANKS = "select name from process where name like 'rank %' order by 1"


@pytest.mark.alone
def test_the_trace_of_a_large_job_has_its_outliers(here):
    result = here.mpirun(OPEN_MPI, 8, "--trace-ranks", "3", build("mpi/one_slow.c", mpi=OPEN_MPI))
    assert here.query(RANKS) == [[("rank 0",), ("rank 3",), ("rank 5",)]]
    assert len(here.names("profile.*.0.0")) == 8 and "Rank 5 sleeps" in result.stderr
    command = re.search(
        r"has 3 of the 8 ranks \(ranks 0, 3, 5\); for others, run: rexec (.*)", result.stderr
    )[1]
    here.rexec(*shlex.split(command.replace("LIST", "6-7")))
    assert query(here / "more.pftrace", RANKS) == [[("rank 6",), ("rank 7",)]]


def test_a_huge_job_gets_no_profiles_and_its_merge_reads_a_sample(here):
    here.mpirun(OPEN_MPI, 2, "-q", build(ROOT / "examples/ring_c.c", mpi=OPEN_MPI))
    here.run(EXAMPLES / "widen", "rexec.data/latest", "wide", 2049)
    said = here.rexec("finish", "wide").stderr
    assert "recorded 4098 ranks" in said and "these lines tell of 1024 ranks" in said
    assert (
        not here.names("wide/profile.*") and len(query(here / "wide/rexec.pftrace", RANKS)[0]) == 16
    )
    here.rexec(
        *shlex.split(re.search(r"profiles.*run: rexec (.*)", said)[1].replace("LIST", "4097"))
    )
    assert here.profile(4097).calls()["MPI_Send"] == 10


def test_a_timeline_is_spooled_and_then_moved(here):
    script = "while [ ! -e go ]; do sleep 0.1; done"
    process = here.start(REXEC, "--spool", "node/disk", "sh", "-c", script)
    wait_until(lambda: here.names("node/disk/*/timeline.0"))
    assert not here.names("rexec.data/*/rank.0/timeline.*")
    (here / "go").touch()
    assert not warnings(here.finish(process))
    assert here.names("node/disk/*") == []
    assert json.loads(here.rexec("report", "--json").stdout)["coverage"] == 1

    [warning] = warnings(here.rexec("--spool", "go/disk", "true"))
    assert "not spooled" in warning and here.query("select name from slice") == [[("main",)]]


def test_results_do_not_depend_on_the_cores(here):
    here.mpirun(OPEN_MPI, 4, "-q", build(ROOT / "examples/ring_c.c", mpi=OPEN_MPI))

    def results(*prefix):
        here.run(*prefix, REXEC, "export", "--format", "perfetto")
        return here.run(*prefix, REXEC, "report", "--json").stdout, (
            here / "rexec.pftrace"
        ).read_bytes()

    assert results() == results("taskset", "-c", min(os.sched_getaffinity(0)))


def test_long_work_has_a_bar_on_a_terminal(here, stored):
    # Reading this rank lasts until the test ends it.
    checkpoint = stored("ring") / "rank.1/checkpoint.0"
    os.mkfifo(checkpoint)
    terminal, its_end = pty.openpty()
    process = here.start(REXEC, "report", "ring", stderr=its_end, env={"TERM": "xterm"})
    seen = b""
    while not re.search(rb"reading ranks \[.*\] 1/2", seen):
        seen += os.read(terminal, 4096)
    checkpoint.write_bytes(b"")
    assert "2 ranks on 1 host" in here.finish(process).stdout
    os.close(terminal), os.close(its_end)
