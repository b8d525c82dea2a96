"""KernelShark's own library, which loads and merges the CPUs of a trace.dat."""

import ctypes
import ctypes.util
import functools
from ctypes import POINTER, byref, c_int16, c_int32, c_int64, c_void_p

import pytest

LIBRARY = ctypes.util.find_library("kshark")
needs_kernelshark = pytest.mark.skipif(not LIBRARY, reason="libkshark is not installed")

# How much later than weft other readers put the events of a file that weft has given an origin.
LEAD_NS = 20


class Entry(ctypes.Structure):
    _fields_ = [
        ("next", c_void_p),
        *((name, c_int16) for name in ("visible", "stream", "event", "cpu")),
        ("pid", c_int32),
        ("offset", c_int64),
        ("ts", c_int64),
    ]


@functools.cache
def library():
    kshark, context = ctypes.CDLL(LIBRARY), c_void_p()
    assert kshark.kshark_instance(byref(context))
    return kshark, context


def entries(path):
    """The time and CPU of each row of KernelShark's table, which has losses too."""
    kshark, context = library()
    stream = kshark.kshark_open(context, bytes(path))
    assert stream >= 0
    rows = POINTER(POINTER(Entry))()
    count = kshark.kshark_load_entries(context, stream, byref(rows))
    found = [(row.contents.ts, row.contents.cpu) for row in rows[:count]] if count > 0 else []
    kshark.kshark_close(context, stream)
    return found
