"""Regions, counters and metadata for the rexec profiler. Without rexec, they do nothing."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast, overload

from . import _native
from ._native import counter, metadata, pause, resume

__all__ = ["Region", "counter", "metadata", "pause", "region", "resume"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Region(_native.Region):
    """A context manager and a decorator. It may be used again, and by any thread."""

    def __call__(self, function: _Function) -> _Function:
        def plain(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        def generator(*arguments: Any, **keywords: Any) -> Any:
            return (yield from _each_step_in(self, function(*arguments, **keywords)))

        async def coroutine(*arguments: Any, **keywords: Any) -> Any:
            return await _each_step_in(self, function(*arguments, **keywords).__await__())

        wrapper = plain
        if inspect.iscoroutinefunction(function):
            wrapper = coroutine
        elif inspect.isgeneratorfunction(function):
            wrapper = generator
        return cast(_Function, functools.wraps(function)(wrapper))


@types.coroutine
def _each_step_in(region: Region, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Other code runs while `steps` is suspended, so the region is open only while it is not."""
    advance: Callable[[Any], Any] = steps.send
    value: Any = None
    while True:
        try:
            with region:
                item = advance(value)
        except StopIteration as stop:
            return stop.value
        try:
            advance, value = steps.send, (yield item)
        except GeneratorExit:
            steps.close()
            raise
        except BaseException as error:
            advance, value = steps.throw, error


@overload
def region(name: str) -> Region: ...
@overload
def region(name: _Function) -> _Function: ...
def region(name: str | _Function) -> Region | _Function:
    """For `with region("solve"):`, `@region("solve")`, or `@region` and the function's own name."""
    if callable(name):
        return Region(getattr(name, "__qualname__", type(name).__name__))(name)
    return Region(name)
