"""A span as a decorator. The wrapper is the same kind of function as what it wraps."""

import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

from ._weft import span

Function = Callable[..., Any]


def around_function(begin: Callable[[], span], function: Function) -> Function:
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        with begin():
            return function(*arguments, **keywords)

    return wrapper


def around_coroutine(begin: Callable[[], span], function: Function) -> Function:
    async def wrapper(*arguments: Any, **keywords: Any) -> Any:
        with begin():
            return await function(*arguments, **keywords)

    return wrapper


def around_generator(begin: Callable[[], span], function: Function) -> Function:
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        with begin():
            return (yield from function(*arguments, **keywords))

    code = getattr(function, "__code__", None)
    is_awaitable = code is not None and code.co_flags & inspect.CO_ITERABLE_COROUTINE
    return types.coroutine(wrapper) if is_awaitable else wrapper


def first_step(generator: Any) -> Any:
    """Hides the generator from the event loop, which would close it while its wrapper does."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def around_async_generator(begin: Callable[[], span], function: Function) -> Function:
    async def wrapper(*arguments: Any, **keywords: Any) -> Any:
        with begin():
            inner = function(*arguments, **keywords)
            step = first_step(inner)
            while True:
                try:
                    item = await step
                except StopAsyncIteration:
                    return
                try:
                    step = inner.asend((yield item))
                except GeneratorExit:
                    await inner.aclose()
                    raise
                except BaseException as error:
                    step = inner.athrow(error)

    return wrapper


def decorate(model: span, function: Any) -> Any:
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(decorate(model, function.__func__))
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"weft.span decorates a function, not {function!r}")
    if inspect.isasyncgenfunction(function):
        around = around_async_generator
    elif inspect.iscoroutinefunction(function):
        around = around_coroutine
    elif inspect.isgeneratorfunction(function):
        around = around_generator
    else:
        around = around_function
    return functools.wraps(function)(around(model._copy, function))
