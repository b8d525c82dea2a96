"""In Perfetto, a system call or an interrupt whose exit is missing must break nothing else."""

import random

import pytest
from dat_builder import Dat, Format, Lost
from perfetto_import import load
from perfetto_rpc import needs_perfetto
from support import weft
from timelines import begin, end, thread, write_recording

pytestmark = needs_perfetto

ENTER = Format("raw_syscalls:sys_enter", 1, [("long id", 8), ("unsigned long args[6]", 48)], '""')
EXIT = Format("raw_syscalls:sys_exit", 2, [("long id", 8), ("long ret", 8)], '""')
SOFT_IN = Format("irq:softirq_entry", 3, [("unsigned int vec", 4)], '""')
SOFT_OUT = Format("irq:softirq_exit", 4, [("unsigned int vec", 4)], '""')
UNAME = 5
NAMES = {0: "sys_read", 3: "sys_close"}


def kernel():
    dat = Dat([ENTER, EXIT, SOFT_IN, SOFT_OUT])
    dat.option(UNAME, "Linux db1 6.12.0 x86_64")
    return dat


def export(dat, spans, *selection):
    items = [item for since, until in spans for item in (begin(since, "a:x"), end(until, "a:x"))]
    write_recording("r", {0: items}, [thread(7, "io")])
    dat.write("r/kernel.dat")
    weft("export", "--format", "perfetto", "-o", "out", "r", *selection)
    [host] = load("out")
    found = [(one.ts, one.ts + one.duration, one.depth, one.track.tid) for one in host.named("a:x")]
    assert found == [(since, until, 0, 7) for since, until in spans]
    return [piece[:4] for piece in host.kernel_slices]


def two_calls(has_exits=True):
    dat = kernel()
    for ts in (10, 110):
        dat.add(ts, ENTER, 0, b"")
        dat.add(ts + 5, SOFT_IN, 1)
        if has_exits:
            dat.add(ts + 7, SOFT_OUT, 1)
            dat.add(ts + 20, EXIT, 0, 1)
    return dat


def test_a_call_ends_where_a_loss_begins():
    dat = kernel()
    dat.add(5, EXIT, 3, 0)
    dat.add(10, ENTER, 0, b"")
    dat.add(15, SOFT_OUT, 1)
    dat.put(Lost(2))
    dat.add(130, EXIT, 0, 1)
    dat.add(140, ENTER, 3, b"")
    dat.add(150, EXIT, 3, 0)
    dat.add(160, ENTER, 0, b"")
    calls = [(10, 5, "sys_read", 0), (140, 10, "sys_close", 0), (160, None, "sys_read", 0)]
    assert export(dat, [(0, 50), (100, 155)]) == calls


def test_exits_that_a_filter_hides_still_end_their_slices():
    selection = "-F a:x -F sys_enter -F softirq_entry".split()
    found = export(two_calls(), [(0, 50), (100, 150)], *selection)
    assert found[::2] == [(10, 20, "sys_read", 0), (110, 20, "sys_read", 0)]
    assert found[1::2] == [(15, 2, "TIMER", 0), (115, 2, "TIMER", 0)]


def test_calls_whose_exits_were_not_recorded_have_no_length():
    found = export(two_calls(has_exits=False), [(0, 50), (100, 150)])
    assert found[::2] == [(10, 0, "sys_read", 0), (110, 0, "sys_read", 0)]
    assert [depth for *_, depth in found] == [0] * 4


@pytest.mark.parametrize("seed", range(4))
def test_random_losses_migrations_and_equal_times(seed):
    pick, dat, spans, whole, ts = random.Random(seed), kernel(), [], set(), 0
    for _ in range(200):
        since = ts
        for _ in range(pick.randrange(3)):
            start, number, cpu = ts + pick.choice([0, 5]), pick.choice([0, 3]), pick.randrange(2)
            ts = start + 10
            dat.add(start, ENTER, number, b"", cpu=cpu)
            if pick.random() < 0.1:
                dat.put(Lost(1), cpu)
                dat.add(ts, SOFT_OUT, 1, cpu=cpu, pid=0)
            else:
                dat.add(ts - 1, EXIT, number, 0, cpu=pick.randrange(2))
                whole.add((start, 9, NAMES[number], 0))
        spans.append((since, ts))
        ts += pick.choice([0, 5])
    found = set(export(dat, spans))
    assert whole <= found and {(length, depth) for _, length, _, depth in found - whole} == {(0, 0)}
