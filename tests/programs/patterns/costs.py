"""A loop with one costly habit: costs.py MODE. It prints the seconds that the habit has cost."""

import os
import sys
import time

DEEP = "/usr/lib/../lib/../lib/../lib/../lib/../lib/../lib/../lib/../lib/../lib/missing"
history = []


def evolve():
    end = time.thread_time() + 0.006
    while time.thread_time() < end:
        sum(range(5000))


def poll_inputs():
    for _ in range(6000):
        os.access(DEEP, os.R_OK)


def save_state():
    with open("state.bin", "wb", buffering=0) as file:
        for _ in range(20):
            file.write(bytes(100))
            os.fsync(file.fileno())


def keep_history():
    history.append(bytearray(1 << 20))


habit = {"metadata_io": poll_inputs, "sync": save_state, "heap_growth": keep_history}[sys.argv[1]]
cost = 0
for _ in range(40):
    evolve()
    start = time.perf_counter()
    habit()
    cost += time.perf_counter() - start
print(cost)
