import time


def relax():
    while time.process_time() < 0.25:
        sum(range(100_000))  # hot


def run():
    relax()


def unrelated():
    pass


run()
