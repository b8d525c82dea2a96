"""Real Linux kernels for tests and benchmarks, in QEMU's software emulation."""

from .guest import Guest, GuestFailed, Result
from .kernels import USUAL, VERSIONS, Unavailable

__all__ = ["Guest", "GuestFailed", "Result", "USUAL", "Unavailable", "VERSIONS"]
