"""`rexec status` on jobs that are stuck, slow or dead."""

import json
import re
import shutil
from contextlib import contextmanager
from signal import SIGKILL, SIGSTOP

import pytest
from harness import REXEC, ROOT
from harness.build import build, line_of
from harness.folder import wait_until
from harness.mpis import MPICH, OPEN_MPI
from harness.processes import COLLECTOR, processes, send, wait_for_all


def site(mark):
    return f"main (ranks.c:{line_of('stuck/ranks.c', mark)})"


def ranks(way, size, mpi=OPEN_MPI):
    # Optimised, like calls on two lines would become one.
    program = build("stuck/ranks.c", "-O0", mpi=mpi)
    return [*mpi.launch(size), REXEC, program, way], mpi.environment


def threads(*arguments):
    return [REXEC, build("stuck/mutexes.c"), *arguments], {}


@contextmanager
def running(here, job):
    """At the end, everything gets SIGKILL, the collectors too."""
    command, environment = job
    process = here.start(*command, env=environment)
    try:
        assert process.stdout.readline() == "begun\n"
        yield
    finally:
        send(SIGKILL, processes(here, COLLECTOR) + processes(here))
        here.finish(process, status=None)
        wait_for_all(here)


def status(here):
    return json.loads(here.rexec("status", "--json").stdout)


def status_once(here, condition):
    seen = []
    wait_until(lambda: seen.append(status(here)) or condition(seen[-1]))
    return seen[-1]


def after_waiting(here, seconds):
    def has_waited(it):
        return all(rank["seconds"] > seconds for rank in it["ranks"]) and it["ranks"]

    return status_once(here, has_waited)


def rows(status, *keys):
    return [tuple(rank[key] for key in keys) for rank in status["ranks"]]


def findings(status):
    return {finding["kind"]: finding for finding in status["findings"]}


def deadlocked(here, job):
    """The status and its text, once it has been checked that a kill changes no verdict."""
    with running(here, job):
        # By the recording's own clock, so that a busy machine does not matter.
        live = after_waiting(here, 3)
        text = here.rexec("status").stdout
    dead = status(here)
    assert live["state"] == "running" and live["deadlock"] == dead["deadlock"] != []
    assert live["findings"][0]["message"] == dead["findings"][0]["message"]
    return live, text


def test_a_cycle_of_receives(here, mpi):
    live, text = deadlocked(here, ranks("receives", 4, mpi))
    assert (live["schema"], live["deadlock"]) == (1, [0, 1, 2])
    assert rows(live, "rank", "state", "call", "peer", "tag", "site") == [
        *[(rank, "deadlocked", "MPI_Recv", (rank + 1) % 3, 5, site("cycle")) for rank in range(3)],
        (3, "waiting", "MPI_Recv", 0, 6, site("behind")),
    ]
    assert "deadlock: ranks 0-2 wait for each other (0 → 1 → 2 → 0)\n" in text
    assert "rank 3 is held up by the deadlock\n" in text
    assert json.loads(here.rexec("report", "--json").stdout)["verdict"].startswith("Deadlock: ")


def test_a_cycle_of_large_sends_is_one_group(here):
    live, text = deadlocked(here, ranks("sends", 6))
    assert live["deadlock"] == list(range(6))
    row = rf"ranks 0-5 +deadlocked .* MPI_Send to own rank\+1, tag 0 +{re.escape(site('send'))}\n$"
    assert re.search(row, text), text


def test_requests_for_any_message(here):
    live, text = deadlocked(here, ranks("requests", 2))
    assert rows(live, "call", "peer", "tag", "any_source") == [("MPI_Wait", None, None, True)] * 2
    assert "MPI_Wait from any rank, any tag" in text


def test_a_skipped_collective(here, mpi):
    live, text = deadlocked(here, ranks("skip", 4, mpi))
    absence = findings(live)["missing_from_collective"]
    assert (absence["ranks"], absence["caused_by"]) == ([0, 1, 3], [2])
    assert f"rank 2 is missing from MPI_Allreduce at {site('skipped')}" in text
    assert rows(live, "call", "site")[2] == ("MPI_Finalize", site("finalize"))


def test_a_wrong_tag(here, mpi):
    live, text = deadlocked(here, ranks("tag", 2, mpi))
    assert rows(live, "peer", "tag", "site") == [(1, 8, site("tag")), (0, 8, site("tag"))]
    assert "rank 1 asks for tag 8, but rank 0 has sent it 1 message with tag 7\n" in text


def test_two_mutexes(here):
    live, text = deadlocked(here, threads())
    assert "deadlock: threads of rank 0 wait for each other (1 → 2 → 1)\n" in text
    _, *workers = live["ranks"][0]["threads"]
    line = f"take_both (mutexes.c:{line_of('stuck/mutexes.c', 'second')})"
    assert [(it["state"], it["holder"], it["site"]) for it in workers] == [
        ("deadlocked", 2, line),
        ("deadlocked", 1, line),
    ]


def test_a_job_that_is_killed_for_hanging_tells_why(here):
    command, environment = ranks("tag", 2)
    job = here.start(*command, env=environment)
    assert job.stdout.readline() == "begun\n"
    after_waiting(here, 3)
    send(SIGKILL, processes(here, "ranks"))
    lines = here.finish(job, status=None).stderr
    wait_for_all(here)
    # After a failure, the launcher does not wait for the collectors' last words.
    lines += here.rexec("finish").stderr
    assert "rexec: deadlock: ranks 0-1 wait for each other" in lines
    assert (status(here)["state"], status(here)["deadlock"]) == ("ended", [0, 1])


@pytest.mark.parametrize(
    ("job", "states", "kinds"),
    [
        (lambda: ranks("slow", 3), ["idle", "waiting", "waiting"], []),
        (lambda: ranks("late", 3), ["waiting", "idle", "waiting"], ["missing_from_collective"]),
        (lambda: ranks("polls", 2), ["polling"] * 2, ["standstill"]),
        (lambda: threads("slow"), ["waiting"], []),
    ],
    ids=["chain", "collective", "polls", "mutex"],
)
def test_a_long_wait_is_no_deadlock(here, job, states, kinds):
    with running(here, job()):
        live = after_waiting(here, 3)
    assert (live["deadlock"], list(findings(live))) == ([], kinds)
    assert [rank["state"] for rank in live["ranks"]] == states


def test_watching_a_slow_ring_to_its_end(here):
    with running(here, ranks("token", 4)):
        frames = here.rexec("status", "--watch", "--json").stdout.splitlines()
    frames = [json.loads(frame) for frame in frames]
    assert len(frames) > 1 and all(frame["findings"] == [] for frame in frames)
    assert any(("waiting", "MPI_Recv") in rows(frame, "state", "call") for frame in frames)
    assert (frames[-1]["state"], rows(frames[-1], "state")) == ("ended", [("exited",)] * 4)


def test_a_stopped_rank_and_then_stale_data(here):
    with running(here, ranks("slow", 2, MPICH)):
        send(SIGSTOP, [after_waiting(here, 0)["ranks"][0]["pid"]])
        live = status_once(here, findings)
    assert live["findings"][0]["message"] == "rank 1 waits for rank 0, which is stopped"
    stale = status_once(here, lambda it: it["state"] != "running")
    assert (stale["state"], rows(stale, "state")) == ("stale", [("stale",)] * 2)
    assert "the data of ranks 0-1 is stale" in here.rexec("status").stdout


@pytest.mark.parametrize(
    ("way", "how"),
    [
        ("fault", f"crashed with SIGSEGV at die (deaths.c:{line_of('deaths.c', 'fault')})"),
        ("MPI_Abort", "called MPI_Abort at die"),
        ("exit", "exited with status 7 before MPI_Finalize"),
    ],
)
def test_the_rank_that_died_first(here, way, how):
    here.mpirun(OPEN_MPI, 2, build("deaths.c", mpi=OPEN_MPI), way, status=None)
    wait_for_all(here)
    dead = status(here)
    assert dead["findings"][0]["message"].startswith(f"rank 1 died first: {how}")
    assert (dead["deadlock"], rows(dead, "call", "peer")[0]) == ([], ("MPI_Sendrecv", 1))


def test_a_released_recording(here):
    shutil.copytree(ROOT / "tests/recordings/v2/crash", here / "rexec.data/latest")
    old = status(here)
    assert list(findings(old)) == ["first_death"]
    assert rows(old, "state", "call") == [("killed", "MPI_Sendrecv"), ("crashed", None)]
