"""`--paused`, `rexec resume` and `rexec pause`."""

import json
import re
import subprocess
import time

from harness import REXEC
from harness.build import build
from harness.cued import Cued
from harness.mpis import OPEN_MPI
from harness.tables import ask

PAIRS = """
    select count(*), count(*) filter (sent.bytes != got.bytes or sent.tag != got.tag)
    from messages sent join messages got using (id)
    where sent.direction = 'send' and got.direction != 'send'
"""


def cue(job, rounds, is_awaited=True):
    print(rounds, file=job.stdin, flush=True)
    assert not is_awaited or job.stdout.readline() == "ready\n"


def test_three_windows_from_another_host_have_exact_counts_and_all_arrows(cluster):
    hosts = cluster(0, 3600.5)
    words = [
        *hosts.mpirun(OPEN_MPI, 2),
        "rexec",
        "--paused",
        build("cluster/rounds.c", mpi=OPEN_MPI),
    ]
    job = hosts.start(*words, stdin=subprocess.PIPE)
    assert job.stdout.readline() == "ready\n"
    for rounds in [10, 20, 30]:
        cue(job, 7)
        assert "is being recorded" in hosts.rexec("resume", host="h2").stderr
        cue(job, rounds)
        assert "is paused" in hosts.rexec("pause", host="h2").stderr
    cue(job, 7)
    assert json.loads(hosts.rexec("status", "--json").stdout)["is_paused"]
    cue(job, 0, is_awaited=False)
    assert "warning" not in hosts.here.finish(job).stderr
    for profile in hosts.server.profiles("*.0.0"):
        calls = profile.calls()
        assert (calls["MPI_Send"], calls["MPI_Irecv"], calls["MPI_Barrier"]) == (60, 180, 60)
    arrows = "select count(*), min(sent < arrived) from arrows"
    assert hosts.server.query(arrows) == [[(2 * 3 * 60, 1)]]
    report = json.loads(hosts.rexec("report", "--json").stdout)
    assert any("was paused for" in note for note in report["notes"])
    assert "has ended" in hosts.rexec("resume", status=1).stderr


def test_windows_in_full_flight_match_the_right_messages_and_pauses_store_none(here, mpi):
    program = build("cluster/rounds.c", mpi=mpi)
    words = [*mpi.launch(2), REXEC, "--paused", "--duration=50ms", program]
    job = here.start(*words, env=mpi.environment, stdin=subprocess.PIPE)
    assert job.stdout.readline() == "ready\n"
    cue(job, -1, is_awaited=False)
    for _ in range(2):
        here.rexec("resume", "-q")
    time.sleep(0.3)
    cue(job, 0)
    here.finish(job)
    here.rexec("export", "--format", "parquet", "-o", "tables")
    sends = "select count(*) from messages where direction = 'send'"
    [(pairs, wrong)], [(sent,)] = ask(here / "tables", PAIRS, sends)
    assert wrong == 0 and pairs > sent / 4
    stored = sum(it.stat().st_size for it in here.path.glob("rexec.data/latest/*/timeline.*"))
    assert 0 < stored < 10_000 + 100 * sent


def test_any_job_can_be_paused(here):
    cued = Cued(here)
    for command, calls in [("resume", 1), ("pause", 20), ("pause", 300), ("resume", 4000)]:
        here.rexec(command)
        cued.tick(calls)
    assert not cued.end() and here.profile().calls()["sem_wait"] == 4001


def test_a_job_that_is_never_resumed_says_so(here):
    [warning] = Cued(here, "--paused").end()
    assert "before any 'rexec resume'" in warning


def test_a_wait_that_began_in_the_pause_is_not_taken_for_work(here):
    program = build("cluster/early_wait.c", mpi=OPEN_MPI)
    words = [*OPEN_MPI.launch(2), REXEC, "--paused", program]
    job = here.start(
        *words, env=OPEN_MPI.environment | {"REXEC_DELAY": "0.1"}, stdin=subprocess.PIPE
    )
    assert job.stdout.readline() == "ready\n"
    here.rexec("resume")
    cue(job, 0, is_awaited=False)
    here.finish(job)
    works, waits = json.loads(here.rexec("report", "--json").stdout)["time_by_rank"]
    assert works["compute"] > 0.5 > 5 * waits["compute"]
    here.rexec("export", "--format", "otf2", "-o", "otf2")
    events = here.run("otf2-print", "-Werror", "otf2/traces.otf2").stdout
    assert len(re.findall(r'ENTER +\d+ .*"\[paused]"', events)) >= 2
