"""The cost of one call of a tiny Python function."""

import sys
import time


def leaf(number: int) -> int:
    return number + 1


def main(calls: int) -> None:
    start = time.perf_counter_ns()
    for number in range(calls):
        leaf(number)
    print(f"python {(time.perf_counter_ns() - start) / calls:.2f} ns/call")


main(int(sys.argv[1]))
