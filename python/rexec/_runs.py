"""Recordings as tables. Each library is imported only when its form is asked for."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, Union, cast, overload

from . import _native
from ._report import Report

if TYPE_CHECKING:
    import hatchet
    import pandas
    import polars
    import pyarrow
    from pandas import DataFrame as PandasFrame

Table = Literal[
    "calls", "messages", "samples", "allocations", "kernels", "profile", "counters", "metadata"
]
_Path = Union[str, "os.PathLike[str]"]


def _as_pandas(table: pyarrow.Table) -> pandas.DataFrame:
    import pandas

    return table.to_pandas(types_mapper=pandas.ArrowDtype)


class Run:
    """A recording, or a set of TAU's profiles. Each request for a table reads it anew."""

    def __init__(self, recording: _native.Recording) -> None:
        self._recording = recording
        self.name: str = recording.name()
        self.ranks: list[int] = sorted(set(recording.ranks()))

    def __repr__(self) -> str:
        return f"<rexec.Run {self.name}, {len(self.ranks)} ranks>"

    def _rows(self, table: Table) -> _native.Rows:
        rows, gaps = self._recording.rows(table)
        if gaps:
            warnings.warn(
                f"{self.name}: the timeline has gaps on {len(gaps)} ranks, such as {gaps[0]}",
                stacklevel=3,
            )
        return rows

    def arrow(self, table: Table) -> pyarrow.Table:
        import pyarrow

        return pyarrow.table(self._rows(table))

    def pandas(self, table: Table) -> pandas.DataFrame:
        return _as_pandas(self.arrow(table))

    def polars(self, table: Table) -> polars.DataFrame:
        import polars

        return polars.DataFrame(self._rows(table))

    def report(self) -> Report:
        return cast(Report, json.loads(self._recording.report()))

    def hatchet(self) -> hatchet.GraphFrame:
        """Indexed by node and rank. Times are seconds, added up over threads."""
        from ._hatchet import graph_frame

        return graph_frame(self.arrow("profile"), self.ranks)


class Study(tuple[Run, ...]):
    """Several runs. Their tables come as one, with the columns `run` and `rank_count` in front."""

    def _labels(self) -> list[str]:
        names = [run.name for run in self]
        return [
            f"{name} #{place}" if names.count(name) > 1 else name
            for place, name in enumerate(names)
        ]

    def arrow(self, table: Table) -> pyarrow.Table:
        import pyarrow

        tables = []
        for run, label in zip(self, self._labels()):
            rows = run.arrow(table)
            rows = rows.add_column(
                0, "rank_count", pyarrow.repeat(pyarrow.scalar(len(run.ranks), "int32"), len(rows))
            )
            tables.append(
                rows.add_column(
                    0, "run", pyarrow.repeat(pyarrow.scalar(label, "large_string"), len(rows))
                )
            )
        return pyarrow.concat_tables(tables)

    def pandas(self, table: Table) -> pandas.DataFrame:
        return _as_pandas(self.arrow(table))

    def polars(self, table: Table) -> polars.DataFrame:
        import polars

        return polars.DataFrame(self.arrow(table))

    def reports(self) -> list[Report]:
        return [run.report() for run in self]

    def scaling(self) -> PandasFrame:
        """A row for each run, from the smallest, with its speed-up over that one."""
        import pandas

        rows = [
            {
                "run": label,
                "rank_count": it["rank_count"],
                "seconds": it["seconds"],
                **(it["efficiency"] or {}),
            }
            for label, it in zip(self._labels(), self.reports())
        ]
        frame = pandas.DataFrame(rows).sort_values("rank_count", kind="stable", ignore_index=True)
        return frame.assign(speedup=frame["seconds"][0] / frame["seconds"])


@overload
def load(  # type: ignore[overload-overlap]
    path: _Path = ".",
    *,
    ranks: Iterable[int] | None = None,
    start: float | None = None,
    end: float | None = None,
) -> Run: ...
@overload
def load(
    path: Iterable[_Path],
    *,
    ranks: Iterable[int] | None = None,
    start: float | None = None,
    end: float | None = None,
) -> Study: ...
def load(
    path: _Path | Iterable[_Path] = ".",
    *,
    ranks: Iterable[int] | None = None,
    start: float | None = None,
    end: float | None = None,
) -> Run | Study:
    """Opens a run, or several. `start` and `end` are seconds into the job."""
    chosen = None if ranks is None else list(ranks)
    is_one = isinstance(path, (str, os.PathLike))
    paths: Sequence[_Path] = [cast(_Path, path)] if is_one else list(cast(Iterable[_Path], path))
    if not paths:
        raise ValueError("there are no paths to load")
    # A glob names `latest` beside its target.
    targets = {os.path.realpath(each) for each in paths if not os.path.islink(each)}
    paths = [it for it in paths if not (os.path.islink(it) and os.path.realpath(it) in targets)]
    recordings = [_native.Recording(each, chosen, start, end) for each in paths]
    for recording in recordings:
        for problem in recording.problems():
            warnings.warn(f"{recording.name()}: {problem}", stacklevel=2)
    return Run(recordings[0]) if is_one else Study(map(Run, recordings))
