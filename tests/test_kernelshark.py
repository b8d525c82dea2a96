"""KernelShark draws a file properly only if its own merge of the CPUs comes out in time order."""

import random
from pathlib import Path

import pytest
from dat_builder import OFFSET, TSC2NSEC, Dat, Lost
from dat_support import EVENT, times
from kernelshark import LEAD_NS, entries, needs_kernelshark
from support import weft

pytestmark = needs_kernelshark
ORIGIN, WEFT_ORIGIN_OFFSET = 10**12, 0x7700


@pytest.mark.parametrize("seed", range(8))
def test_an_export_mends_a_file_whose_first_time_is_zero(seed):
    pick = random.Random(seed)
    moments = [0, *sorted(pick.sample(range(100, 10**6, 100), 50))]
    cpus = [pick.randrange(3)] + [pick.randrange(4) for _ in moments[1:-1]] + [3]
    trace = Dat([EVENT], cpu_count=4)
    if seed % 2:
        trace.put(Lost(5), cpus[0])
    for ts, cpu in zip(moments, cpus):
        trace.add(ORIGIN + ts, EVENT, 0, 0, cpu=cpu)
    # As release 0.1.0 wrote them.
    trace.option(TSC2NSEC, trace.pack("IIQ", 1, 0, ORIGIN))
    trace.option(OFFSET, str(-ORIGIN))
    trace.option(WEFT_ORIGIN_OFFSET, str(-ORIGIN))
    before = entries(Path(trace.write()))
    assert before != sorted(before)

    weft("export", "--format", "dat", "-o", "once.dat", "trace.dat")
    weft("export", "--format", "dat", "-o", "twice.dat", "once.dat")
    expected = [(LEAD_NS - 10, cpus[0])] * (seed % 2)
    expected += [(LEAD_NS + ts, cpu) for ts, cpu in zip(moments, cpus)]
    assert entries(Path("once.dat")) == entries(Path("twice.dat")) == expected
    assert times("twice.dat") == times("trace.dat") == [0] * (seed % 2) + moments
