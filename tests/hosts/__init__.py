"""Two hosts made of namespaces, whose clocks differ by a known amount, for tests and benchmarks."""

from .namespaces import Hosts, Unavailable
from .rally import Mark, Rally

__all__ = ["Hosts", "Mark", "Rally", "Unavailable"]
