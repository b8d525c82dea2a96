"""Two hosts made of namespaces, whose clocks differ by a known amount, for tests and benchmarks."""

from .namespaces import Hosts, Unavailable
from .rally import Mark, Rally
from .tiers import Tiers

__all__ = ["Hosts", "Mark", "Rally", "Tiers", "Unavailable"]
