"""What the tests of profiles share: reading one, and a kernel whose events a test dictates."""

import json

from dat_builder import UNAME, Dat, Format
from kernel_formats import FIELDS
from support import weft

S, D, IDLE, PREEMPTED, ZOMBIE = 0x1, 0x2, 0x80, 0x100, 0x20


def profile(*arguments, **options):
    return json.loads(weft("report", "--profile", "--format", "json", *arguments, **options).stdout)


def totals(result, *kinds):
    """(kind, name, tid) to (count, total)."""
    return {
        (pair["kind"], pair["name"], pair.get("tid")): (pair["count"], pair["total_ns"])
        for pair in result["pairs"]
        if not kinds or pair["kind"] in kinds
    }


def only(result, **wanted):
    (found,) = (pair for pair in result["pairs"] if wanted.items() <= pair.items())
    return found


FUNCTIONS = {"alpha": 0x1000, "beta": 0x2000, "gamma": 0x3000, "last": 0x4000}


class Kernel(Dat):
    def __init__(self, uname="Linux box 6.12.0 x86_64"):
        formats = [Format(name, id, FIELDS[name], '""') for id, name in enumerate(FIELDS, 10)]
        symbols = "".join(f"{address:016x} T {name}\n" for name, address in FUNCTIONS.items())
        super().__init__(formats, kallsyms=symbols, cmdlines="")
        if uname:
            self.option(UNAME, uname)

    def at(self, time, name, *values, **place):
        (event,) = (each for each in self.formats if each.name == name)
        self.add(time, event, *values, **place)

    def switch(self, time, previous, state, following, cpu=0, comm=None):
        leaving = comm or b"t%d" % previous
        fields = leaving, previous, state, b"t%d" % following, following
        self.at(time, "sched_switch", *fields, pid=previous, cpu=cpu)

    def wake(self, time, tid, name="sched_wakeup", **place):
        self.at(time, name, b"t%d" % tid, tid, **place)

    def stack(self, time, *functions, **place):
        callers = b"".join(self.integer(FUNCTIONS[name] + 4, 8) for name in functions)
        self.at(time, "kernel_stack", len(functions), callers, **place)

    def profile(self, *arguments, **options):
        return profile(*arguments, self.write(), **options)
