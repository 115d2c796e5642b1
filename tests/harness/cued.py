"""A program that makes calls when the test says so."""

import subprocess

from harness import REXEC
from harness.build import build
from harness.same import warnings


class Cued:
    def __init__(self, folder, *options, source="cued.c", **how):
        self.folder = folder
        self.job = folder.start(REXEC, *options, build(source), stdin=subprocess.PIPE, **how)
        self.tick(0)

    def tick(self, calls):
        print(calls, file=self.job.stdin, flush=True)
        assert self.job.stdout.readline() == "ticked\n"

    def end(self):
        return warnings(self.folder.finish(self.job, status=3))
