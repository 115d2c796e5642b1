"""Reading a run's findings."""

import json

# The causes that lie in how and where a job is run.
OUTSIDE_THE_CODE = {"crowded_cores", "foreign_load", "noise", "slow_host", "cpu_quota", "rexec"}


def report(here):
    return json.loads(here.rexec("report", "--json").stdout)


def blaming_the_code(found):
    return [it for it in found["findings"] if it["cause"] not in OUTSIDE_THE_CODE]


def is_in(finding, function):
    return any(function in frame for frame in finding["where"][:2])
