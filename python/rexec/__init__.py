"""Annotate a program for the rexec profiler, and read what it has recorded."""

from ._native import counter, metadata, pause, resume
from ._regions import Region, region
from ._report import Report
from ._runs import Run, Study, Table, load

__all__ = [
    "Region",
    "Report",
    "Run",
    "Study",
    "Table",
    "counter",
    "load",
    "metadata",
    "pause",
    "region",
    "resume",
]
