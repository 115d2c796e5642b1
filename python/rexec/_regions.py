"""Regions, as context managers and decorators."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast, overload

from . import _native

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Region(_native.Region):
    """A context manager and a decorator. It may be used again, and by any thread."""

    def __call__(self, function: _Function) -> _Function:
        if isinstance(function, (staticmethod, classmethod)):
            return cast(_Function, type(function)(self(function.__func__)))
        if isinstance(function, type):
            raise TypeError("a region decorates a function or a method, and not a class")

        def plain(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        def generator(*arguments: Any, **keywords: Any) -> Any:
            return (yield from _each_step_in(self, function(*arguments, **keywords)))

        async def coroutine(*arguments: Any, **keywords: Any) -> Any:
            return await _each_step_in(self, function(*arguments, **keywords).__await__())

        async def stream(*arguments: Any, **keywords: Any) -> Any:
            items = function(*arguments, **keywords)
            step = items.asend(None)
            while True:
                try:
                    item = await _each_step_in(self, step.__await__())
                except StopAsyncIteration:
                    return
                try:
                    step = items.asend((yield item))
                except GeneratorExit:
                    await items.aclose()
                    raise
                except BaseException as error:
                    step = items.athrow(error)

        wrapper = plain
        if inspect.iscoroutinefunction(function):
            wrapper = coroutine
        elif inspect.isasyncgenfunction(function):
            wrapper = stream
        elif inspect.isgeneratorfunction(function):
            flags = function.__code__.co_flags if hasattr(function, "__code__") else 0
            wrapper = (
                types.coroutine(generator) if flags & inspect.CO_ITERABLE_COROUTINE else generator
            )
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
