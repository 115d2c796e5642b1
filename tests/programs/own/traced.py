import ctypes
import json
import sys
import threading
import time


def leaf():  # leaf
    return json.dumps([1])


def größe(n):
    return 1 if n < 2 else größe(n - 1) + 1


class Solver:
    def fails(self):
        raise KeyError(leaf())


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(20000))  # spin


def compare(a, b):
    spin(0.2)
    return 0


def through_c():
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, callback)  # qsort


def work():
    for _ in range(100):
        leaf()


def main():
    threads = [threading.Thread(target=work) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    try:
        Solver().fails()
    except KeyError:
        print(größe(300), sys.argv[1:], __name__)
    if "spin" in sys.argv:
        through_c()
    if "crash" in sys.argv:
        ctypes.string_at(1)  # crash
    if "profile" in sys.argv:
        sys.setprofile(lambda *_: None)
        leaf()


main()
