"""What Perfetto's importer makes of a trace."""

import re
from collections import defaultdict, namedtuple
from pathlib import Path

from perfetto_rpc import decode, importer

REALTIME, BOOTTIME = 1, 6

Track = namedtuple("Track", "id name pid tid")
# The duration of an instant is 0, and that of a slice that never ends is None.
Slice = namedtuple("Slice", "ts duration name depth track args")
KernelEvent = namedtuple("KernelEvent", "ts cpu tid name fields")
State = namedtuple("State", "ts state waker")

TRACKS = """
select track.id, track.machine_id, coalesce(track.name, ''), pid, tid, source_arg_set_id
from track
left join (select id, utid from thread_track union select id, utid from thread_counter_track)
    using (id)
left join (select id, upid own from process_track union select id, upid from process_counter_track)
    using (id)
left join thread using (utid)
left join process on process.upid = coalesce(own, thread.upid)
"""
COMPLAINTS = """
select name from stats where value > 0 and severity != 'info' and name != 'ftrace_cpu_has_data_loss'
    or value > 0 and name = 'mismatched_sched_switch_tids'
"""


class Machine:
    def __init__(self):
        self.release = None
        self.clocks, self.processes, self.threads = {}, {}, {}
        # weft's own, and those that the importer makes of system calls and interrupts.
        self.slices, self.kernel_slices = [], []
        self.counters, self.states, self.runs = (defaultdict(list) for _ in range(3))
        self.kernel, self.lossy_cpus, self.arrows = [], [], []

    def named(self, name):
        return [piece for piece in self.slices if piece.name == name]


def read_arguments(query):
    """By their sets. An array's elements have keys such as `debug.sizes[0]`."""
    sets = defaultdict(dict)
    for number, key, value in query(
        """select arg_set_id, key, coalesce(int_value, real_value, string_value, '') from args
        where key not like 'legacy_event.%'"""
    ):
        name, is_element = re.subn(r"\[\d+\]$", "", key.removeprefix("debug."))
        sets[number][name] = sets[number].get(name, []) + [value] if is_element else value
    return sets


def read_tracks(query, machines, arguments):
    tracks, pieces = {}, {}
    for number, machine, name, pid, tid, source in query(TRACKS):
        is_described = arguments[source].get("source") == "descriptor"
        tracks[number] = machines[machine], Track(number, name, pid, tid), is_described
    for number, ts, duration, name, depth, place, given in query(
        "select id, ts, nullif(dur, -1), name, depth, track_id, arg_set_id from slice"
    ):
        machine, track, is_described = tracks[place]
        pieces[number] = Slice(ts, duration, name, depth, track, arguments[given])
        (machine.slices if is_described else machine.kernel_slices).append(pieces[number])
    for ts, place, value in query("select ts, track_id, value from counter"):
        machine, track, _ = tracks[place]
        machine.counters[track.name, track.pid].append((ts, value))
    for start, stop in query("select slice_out, slice_in from flow"):
        tracks[pieces[start].track.id][0].arrows.append((pieces[start], pieces[stop]))


def read_kernel(query, machines, arguments):
    of_thread = "join thread using (utid)"
    for machine, ts, cpu, tid, name, given in query(
        f"select machine_id, ts, cpu, tid, it.name, arg_set_id from ftrace_event it {of_thread}"
    ):
        machines[machine].kernel.append(KernelEvent(ts, cpu, tid, name, arguments[given]))
    for machine, cpu, *run in query(
        f"select machine_id, cpu, ts, tid from sched {of_thread} order by sched.id"
    ):
        machines[machine].runs[cpu].append(tuple(run))
    for machine, tid, *state in query(
        f"""select thread.machine_id, thread.tid, ts, state, waker.tid from thread_state {of_thread}
        left join thread waker on waker.utid = waker_utid order by ts, thread_state.id"""
    ):
        machines[machine].states[tid].append(State(*state))
    for (cpu,) in query("select idx from stats where name = 'ftrace_cpu_has_data_loss' and value"):
        machines[None].lossy_cpus.append(cpu)


def read_names(query, machines):
    for machine, pid, name in query("select machine_id, pid, name from process where pid"):
        machines[machine].processes[pid] = name
    for machine, tid, pid, name in query(
        "select it.machine_id, tid, pid, it.name from thread it join process using (upid) where tid"
    ):
        if name is not None:
            machines[machine].threads[tid] = (pid, name)
    for machine, clock, reading in query(
        "select machine_id, clock_id, clock_value from clock_snapshot"
    ):
        machines[machine].clocks[clock] = reading
    [(machines[None].release,)] = query("select str_value from metadata where name like '%release'")


def load(path):
    """The machines of a trace, the host first. The importer must have no complaint."""
    trace, query = Path(path).read_bytes(), importer().query
    importer().load(trace)
    complaints = query(COMPLAINTS)
    assert not complaints, complaints
    machines = {None: Machine()}
    machines.update((own, Machine()) for (own,) in query("select id from machine where raw_id"))
    arguments = read_arguments(query)
    read_names(query, machines)
    read_tracks(query, machines, arguments)
    read_kernel(query, machines, arguments)
    return list(machines.values())


def machine_names(path):
    """In the order of load(). This importer is older than that field of SystemInfo."""
    packets = map(decode, decode(Path(path).read_bytes())[1])
    return [decode(info)[17][0].decode() for packet in packets for info in packet[45]]
