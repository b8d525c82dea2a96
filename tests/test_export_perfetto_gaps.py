"""Where switches are missing, Perfetto must show neither an idle CPU nor a thread that runs on."""

import pytest
from dat_builder import CPUSTAT, Dat, Format
from perfetto_import import load
from perfetto_rpc import needs_perfetto
from scripted_kernel import ASLEEP, MS, Kernel
from support import weft
from timelines import SWITCH, Loss, event, note, switch, write_ctf, write_dat

pytestmark = needs_perfetto

GAP = 2**22


def export(*arguments):
    weft("export", "--format", "perfetto", "-o", "out", *arguments)
    [host] = load("out")
    return host


def runs(machine, cpu=0):
    """When each thread got the CPU."""
    return machine.runs[cpu]


@pytest.mark.parametrize("before, after", [(2, 3), (0, 0), (2, 2)])
def test_a_loss_is_a_gap_from_the_last_event_to_the_next_switch(before, after):
    items = [switch(100, 1, "a", before, "b"), note(200, before), 9, note(400, after)]
    host = export(write_dat("k.dat", [[*items, switch(500, after, "c", 4, "d")]]))
    expected = [(100, before), (200, GAP), (500, after), (500, 4)]
    assert runs(host) == expected and host.lossy_cpus == [0]
    assert "(events missing)" in [item.fields.get("next_comm") for item in host.kernel]


def test_a_cpu_whose_start_was_overwritten_is_not_idle_meanwhile():
    late = [9, note(400, 3), switch(500, 3, "c", 4, "d")]
    host = export(write_dat("k.dat", [late, [switch(100, 1, "a", 2, "b")], [9, note(300, 5)]]))
    assert runs(host) == [(100, GAP), (500, 3), (500, 4)]
    assert runs(host, 2) == [(100, GAP + 2)]


def test_a_trace_without_switches_gets_none():
    assert runs(export(write_dat("k.dat", [[note(100, 3), 9, note(400, 3)]]))) == []


def test_a_buffer_that_filled_is_a_gap_in_any_later_range():
    form = Format("sched:sched_switch", 300, SWITCH, '""')
    dat = Dat([form], cpu_count=2)
    dat.add(100, form, b"a", 1, 120, 1, b"idle", 0, 120)
    dat.add(900, form, b"b", 2, 120, 1, b"c", 3, 120, cpu=1)
    dat.option(CPUSTAT, "CPU: 0\ndropped events: 30\n")
    assert runs(export(dat.write())) == [(100, 0), (100, GAP)]
    assert runs(export(dat.write(), "--from", "500ns")) == [(500, GAP)]


def test_switches_that_a_filter_hides_are_a_gap_even_if_the_rest_fit_together():
    items = [switch(100, 7, "a", 0, "idle"), switch(200, 0, "idle", 8, "b")]
    items += [switch(300, 8, "b", 0, "idle"), switch(400, 0, "idle", 7, "a")]
    host = export(write_dat("k.dat", [items]), "-F", "sched_switch:prev_pid==7||next_pid==7")
    assert runs(host) == [(100, 0), (200, GAP), (400, 0), (400, 7)]
    assert runs(export("k.dat", "-F", "sched_switch")) == runs(export("k.dat"))


def test_switches_that_do_not_fit_together_leave_a_gap():
    items = [switch(100, 1, "a", 2, "b"), note(200, 2), switch(500, 3, "c", 4, "d")]
    host = export(write_dat("k.dat", [items]))
    assert runs(host) == [(100, 2), (200, GAP), (500, 3), (500, 4)]


def lttng_kernel(items):
    path = write_ctf("lttng", {0: items}, wall=0, tracer="lttng-modules")
    text = (path / "metadata").read_text().replace('"ust"', '"kernel"')
    (path / "metadata").write_text(text.replace("i32 vtid", "i32 unused"))
    return path


def lttng_switch(ts, previous, following):
    return event(ts, "sched_switch", prev_tid=previous, prev_state=1, next_tid=following)


def test_lttng_s_waker_is_right_when_a_filter_hides_switches():
    items = [lttng_switch(100, 1, 2), lttng_switch(200, 2, 3), event(300, "sched_waking", prio=1)]
    host = export(lttng_kernel(items), "-v", "-F", "sched_switch:next_tid==3")
    assert [item.tid for item in host.kernel if item.name == "sched_waking"] == [3]


def test_lttng_s_loss_is_a_gap():
    items = [lttng_switch(100, 1, 0), Loss(200, 300, 5), lttng_switch(400, 0, 2)]
    found = runs(export(lttng_kernel(items)))
    assert found == [(100, 0), (200, GAP), (400, 0), (400, 2)]


def test_a_wakeup_without_a_waking_ends_the_sleep():
    kernel = Kernel({7: "io", 8: "db"})
    kernel.run(1, 0, 7)
    kernel.run(1, 1, 8)
    kernel.run(10, 0, 0, ASLEEP)
    kernel.at(20, 1, "sched_wakeup", b"io", 7, 0)
    kernel.run(22, 0, 7)
    states = export(kernel.finish()).states[7]
    assert states[1:4] == [(10 * MS, "S", None), (20 * MS, "R", 8), (22 * MS, "Running", None)]
