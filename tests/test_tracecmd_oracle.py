"""The comparison with trace-cmd that guests' traces go through: what it allows, and no more."""

from pathlib import Path

import pytest
from dat_builder import Dat, Format
from dat_support import EVENT, report, their_report
from support import needs
from vm.traces import check_agreement, check_same_lines

pytestmark = needs("trace-cmd")

FIELDS = [("char prev_comm[16]", 16), ("int prev_pid", 4), ("int prev_prio", 4)]
FIELDS += [("long prev_state", 8), ("char next_comm[16]", 16), ("int next_pid", 4)]
SWITCH = Format("sched:sched_switch", 3, FIELDS + [("int next_prio", 4)], '""')


def renamed_task(first_author, other_tasks=0):
    """Task 7 is switched to as "before", and the file lists it as "after"."""
    others = "".join(f"{100 + n} other\n" for n in range(other_tasks))
    trace = Dat([EVENT, SWITCH], cmdlines="7 after\n" + others)
    trace.add(1000, SWITCH, b"prev", first_author, 120, 0, b"before", 7, 120, pid=first_author)
    trace.add(2000, EVENT, 1, 2)
    return Path(trace.write())


def test_only_trace_cmds_name_depends_on_the_other_tasks():
    theirs = set()
    for other_tasks in range(8):
        file = renamed_task(0, other_tasks)
        assert report(file).splitlines()[-1].split()[0] == "after-7"
        theirs.add(their_report(file).splitlines()[-1].split()[0])
        check_agreement(file)
    assert theirs == {"before-7", "after-7"}


@pytest.mark.parametrize(
    "first_author, right, wrong",
    [
        (5, " after-7", "before-7"),
        (0, " after-7", "nobody-7"),
        (0, " after-7", "before-8"),
        (0, "a=1", "a=2"),
        (0, "0.000002000", "0.000002002"),
    ],
)
def test_any_other_difference_fails(first_author, right, wrong):
    text = report(renamed_task(first_author), "-t")
    with pytest.raises(AssertionError):
        check_same_lines(text.split("\n"), text.replace(right, wrong).split("\n"))
