"""Tracepoints for weft, a Linux tracer. They do nothing unless `weft record` is running.

    with weft.span("http:request", id=7, path="/pay"):  # also a decorator, and right across await
        weft.event("cache:miss", key="k")
    weft.counter("pool:busy", 3)
"""

from ._weft import __version__, counter, event, save, span

__all__ = ["__version__", "counter", "event", "save", "span"]
