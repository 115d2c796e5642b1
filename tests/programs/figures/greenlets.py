"""Two greenlets take 20 turns each: heavy() of 9 ms, and light() of 1 ms. Prints their times."""

import time

from greenlet import getcurrent, greenlet

spent = [0.0, 0.0]


def give_way():
    getcurrent().parent.switch()


def heavy():
    for _ in range(20):
        start = time.perf_counter()
        time.sleep(0.009)
        spent[0] += time.perf_counter() - start
        give_way()


def light():
    for _ in range(20):
        start = time.perf_counter()
        time.sleep(0.001)
        spent[1] += time.perf_counter() - start
        give_way()


for task in [greenlet(heavy), greenlet(light)] * 21:
    task.switch()
print(*spent)
