"""Whatever is wrong around it, a program has its own status, and one warning tells the loss."""

import re
import shutil
import time
from signal import SIGKILL, SIGSTOP

import pytest
from harness import REXEC
from harness.build import build
from harness.cued import Cued
from harness.folder import wait_until
from harness.processes import collector, send
from harness.same import warnings
from harness.trace import argument

SMALL_TRACE = ["--trace-slices", "10k"]


def bad_disk():
    return {"LD_PRELOAD": str(build("bad_disk.c", "-shared", "-fPIC", "-w"))}


def on_a_small_disk(here, script):
    """Runs it in a file system of 4 MiB, and copies what is there afterwards."""
    (here / "disk").mkdir()
    whole = f"""mount -t tmpfs -o size=4m none disk && cd disk || exit
        {script}; status=$?; cp -a . ..; exit $status"""
    names = {"REXEC": str(REXEC), "CUED": str(build("cued.c"))}
    return here.run("unshare", "--map-root-user", "--mount", "sh", "-c", whole, env=names, status=3)


def test_a_disk_that_the_timeline_fills(here):
    result = on_a_small_disk(here, 'echo 3000000 | "$REXEC" "$CUED"')
    [warning] = warnings(result)
    assert "the trace has gaps on rank 0 (No space left on device" in warning
    assert here.profile().calls()["sem_wait"] == 3_000_000
    assert here.query("select count(*) > 1000 from slice") == [[(1,)]]


def test_a_disk_that_the_program_fills(here):
    fill = "until test -s rexec.data/latest/rank.0/checkpoint.1; do sleep 0.1; done; sleep 0.1"
    feed = f"(echo 5; {fill}; cat /dev/zero > filler 2>&-; echo 100000)"
    [warning] = warnings(on_a_small_disk(here, f'{feed} | "$REXEC" "$CUED"'))
    assert "No space left" in warning
    here.rexec("export", "--format", "tau")
    assert here.profile().calls()["sem_wait"] == 100_005


def test_a_disk_that_is_full_from_the_start(here):
    result = on_a_small_disk(here, 'cat /dev/zero > filler 2>&-; echo 5 | "$REXEC" "$CUED"')
    [warning] = warnings(result)
    assert result.stdout == "ticked\n" and "not recorded" in warning and "No space" in warning


def test_a_slow_disk_without_mappings_loses_nothing(here):
    program = Cued(here, env=bad_disk())
    program.tick(100_000)
    assert program.end() == []
    assert here.query("select count(*) from slice where name = 'sem_wait'") == [[(100_000,)]]


def test_a_disk_that_hangs_costs_timeline_but_no_counts(here):
    (here / "stalled").touch()
    program = Cued(here, *SMALL_TRACE, env=bad_disk())
    program.tick(10_000_000)
    (here / "stalled").unlink()
    [warning] = program.end()
    assert "the trace has gaps" in warning and here.profile().calls()["sem_wait"] == 10_000_000


def test_a_disk_that_hangs_for_good_does_not_hold_the_program(here):
    (here / "stalled").touch()
    program = Cued(here, env=bad_disk())
    program.tick(5)
    print("end", file=program.job.stdin, flush=True)
    assert program.job.wait(timeout=100) == 3
    (here / "stalled").unlink()
    [warning] = program.end()
    assert "the collector is stuck" in warning and here.profile().calls()["sem_wait"] == 5


def test_a_vanished_folder(here):
    program = Cued(here, "-o", "out")
    wait_until(lambda: here.names("out/rexec.data/latest/rank.0/checkpoint.1"))
    (here / "out").rename(here / "doomed")
    shutil.rmtree(here / "doomed")
    program.tick(1_000_000)
    [warning] = program.end()
    assert "vanished during the run" in warning and not here.names("*")


def test_a_vanished_profile_folder(here):
    program = Cued(here, env={"PROFILEDIR": "out"})
    shutil.rmtree(here / "out")
    program.tick(5)
    [warning] = program.end()
    assert "the output folder is gone" in warning
    assert here.names("rexec.data/latest/profile.*") == ["profile.0.0.0"]


@pytest.mark.parametrize(
    ("limit", "is_counted"),
    [
        ("fsize=0", False),
        ("fsize=2000", False),
        ("fsize=100000", True),
        ("fsize=3000000", True),
        *((f"nofile={count}", False) for count in range(4, 12)),
        ("nofile=4:64", False),
        ("nofile=16", True),
        ("as=1000000000", True),
        ("sigpending=0", True),
        ("stack=131072", True),
    ],
)
def test_a_limit(here, limit, is_counted):
    script = f'echo 1000000 | prlimit --{limit} "$@"'
    result = here.run("sh", "-c", script, "sh", REXEC, *SMALL_TRACE, build("cued.c"), status=3)
    counts = [profile.calls().get("sem_wait") for profile in here.profiles()]
    assert result.stdout == "ticked\n" and len(warnings(result)) <= 1
    assert counts == [1_000_000] or (warnings(result) and not is_counted)


def test_a_killed_collector(here):
    program = Cued(here)
    program.tick(5)
    time.sleep(2)
    send(SIGKILL, [collector(here)])
    program.tick(1_000_000)
    [warning] = program.end()
    assert "the collector died" in warning and "rexec finish" in warning
    here.rexec("finish")
    assert here.profile().calls()["sem_wait"] == 5


def test_a_stopped_collector_goes_on_by_itself(here):
    program = Cued(here, *SMALL_TRACE)
    send(SIGSTOP, [collector(here)])
    program.tick(1_000_000)
    assert program.end() == [] and here.profile().calls()["sem_wait"] == 1_000_000


def test_threads_are_recorded_again_once_a_silent_collector_answers(here):
    # The first thread takes the last of the rings that a process starts with.
    program = Cued(here, source="cued_threads.c", env=bad_disk())
    (here / "silent").touch()
    # The request for the second thread's rings times out.
    program.tick(3)
    (here / "silent").unlink()
    # The library waits for a second before it asks again.
    time.sleep(2)
    program.tick(7)
    program.end()
    waits = [it.calls().get("sem_wait") for it in here.profiles()]
    assert 3 not in waits and 7 in waits


def test_what_a_frozen_collector_misses_is_counted(here):
    program = Cued(here, "--only", "pthread", env=bad_disk())
    (here / "frozen").touch()
    time.sleep(1)
    program.tick(200_000)
    (here / "frozen").unlink()
    time.sleep(1)
    [warning] = program.end()
    lost = int(re.search(r"fall short: (\d+) records", warning)[1])
    [[(shown,)], marks] = here.query(
        "select count(*) from slice where name = 'sem_wait'",
        f"select sum({argument('records')}) from slice where name = 'records lost'",
    )
    assert shown == here.profile().calls()["sem_wait"]
    # A call is three records, and a few calls also have their stacks taken.
    assert 200_000 - shown <= lost // 3 < 1.02 * (200_000 - shown)
    assert marks == [(lost,)]


def test_a_closed_or_broken_stderr(here):
    for script in ['"$@" 2>&-', '"$@" 2>/dev/full', '("$@" 2>&1 >&3 | true) 3>&1']:
        result = here.run("sh", "-c", script, "sh", REXEC, build("ticks.c"), 5)
        assert result.stdout == "ticked\n" and here.profile().calls()["sem_wait"] == 5
        (here / "profile.0.0.0").unlink()
