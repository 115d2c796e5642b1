"""SIGKILL of a program and its collector at any moment leaves a true prefix of what happened."""

import random
import struct
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from signal import SIGKILL

import pytest
from harness import EXAMPLES, REXEC
from harness.build import build
from harness.folder import Folder
from harness.processes import COLLECTOR, processes, send

WALKS = EXAMPLES / "walks"
LAP, SEMAPHORE_BYTES, ENDLESS = 997, 32, 10**9
# The laps, the pause after each, and the most seconds from the start or the exit to the kill.
KINDS = {
    "paced": (ENDLESS, 20_000, 1.5),
    "flat out": (ENDLESS, 0, 3),
    "exiting": (30, 1000, 0.15),
}


def kill(here, kind, fraction):
    laps, pause, seconds = KINDS[kind]
    options = ["--trace-limit", "1M", "--trace-slices", "20k"]
    job = here.start(REXEC, *options, build("walk.c"), laps, pause)
    assert job.stdout.readline() == "started\n"
    victims = [*processes(here, COLLECTOR), job.pid]
    assert kind != "exiting" or job.stdout.readline() == "exiting\n"
    time.sleep(fraction * seconds)
    send(SIGKILL, victims)
    here.finish(job, status=None)


def assert_true_walk(stretches, first_address, counted):
    """A stretch is an address and a count, or None for a gap."""
    # Which call of a lap is next, if that is known.
    place, shown = 0, 0
    for stretch in stretches:
        if stretch is None:
            place = shown = None
            continue
        address, count = stretch
        if address:
            start, rest = divmod(address - first_address, SEMAPHORE_BYTES)
            assert rest == 0 and 0 <= start <= LAP - count and place in (None, start)
            place = start
        place = None if place is None else (place + count) % LAP
        shown = None if shown is None else shown + count
    assert shown in (None, counted) and place in (None, counted % LAP)


def check(here):
    """Returns what the kill has left."""
    said = here.rexec("finish").stderr
    if "nothing was recorded" in said:
        assert "killed as it started" in said
        return "nothing"
    assert not list(here.path.glob("**/.rexec-draft*")) and (here / "rexec.pftrace").exists()
    lines = [line.split() for line in here.run(WALKS, "rexec.data/latest").stdout.splitlines()]
    for thread, profile in enumerate(here.profiles()):
        address, made = struct.unpack_from("2q", (here / "progress").read_bytes(), 128 * thread)
        counted = profile.calls().get("sem_wait", 0)
        assert counted <= made and ("stops before" in said or counted == made)
        own = [line[1:] for line in lines if line[0] in ("gap", str(thread))]
        assert_true_walk([tuple(map(int, words)) or None for words in own], address, counted)
    return "gaps" if ["gap"] in lines else "prefix" if "stops before" in said else "whole"


@pytest.mark.parametrize("kills", [60, pytest.param(200, marks=pytest.mark.large)])
def test_kills_at_random_moments(here, kills):
    dice = random.Random(5)
    kinds = (["paced"] * 11 + ["flat out"] + ["exiting"] * 8) * (kills // 20)
    trials = [(kind, dice.random()) for kind in dice.sample(kinds, len(kinds))]
    build("walk.c")

    def trial(number):
        folder = Folder(here / str(number))
        folder.path.mkdir()
        kill(folder, *trials[number])
        return check(folder)

    with ThreadPoolExecutor(6) as pool:
        left = Counter(pool.map(trial, range(len(trials))))
    print(left)
    assert left["prefix"] and left["whole"] and left["nothing"] < kills / 4
