"""Comparing a program's run under rexec with one without."""

import re

# With every allocation, too.
EVERY_SOURCE = ["-q", "-T", "io,fabric", "-memory"]


def outcome(result):
    """rexec's own lines are left out."""
    return result.returncode, result.stdout, re.sub(r"(?m)rexec: .*\n", "", result.stderr)


def assert_same(here, *command, options=EVERY_SOURCE, status=0, **how):
    """Returns the result under rexec."""
    bare = here.run(*command, status=status, **how)
    recorded = here.rexec(*options, "--", *command, status=None, **how)
    assert outcome(recorded) == outcome(bare)
    return recorded


def warnings(result):
    return re.findall(r"rexec: warning: (.*)", result.stderr)
