"""A pool with one long task, or a loop that sleeps. Work goes by CPU time."""

import concurrent.futures
import sys
import time


def simulate(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(20000))


def await_input():
    time.sleep(0.03)


if sys.argv[1] == "sleep":
    for _ in range(20):
        simulate(0.01)
        await_input()
else:
    with concurrent.futures.ProcessPoolExecutor(2) as pool:
        list(pool.map(simulate, [1.0, 0.1, 0.1] if sys.argv[1] == "pool" else [0.1] * 10))
