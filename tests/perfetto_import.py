"""Decodes a Perfetto trace with protobuf's own library, and holds it to the importer's rules."""

import functools
import importlib.util
import shutil
import tempfile
from collections import defaultdict, namedtuple
from pathlib import Path

import pytest
from support import ROOT, run

needs_protobuf = pytest.mark.skipif(
    not shutil.which("protoc")
    or not importlib.util.find_spec("google")
    or not importlib.util.find_spec("google.protobuf"),
    reason="protoc and Python's protobuf are not installed",
)

BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4
CLEARED, NEEDS_STATE = 1, 2
REALTIME, BOOTTIME = 1, 6

Track = namedtuple("Track", "uuid name pid tid is_counter")
# The duration of an instant is 0, and that of a slice that never ends is None.
Slice = namedtuple("Slice", "ts duration name depth track args")
KernelEvent = namedtuple("KernelEvent", "ts cpu tid name fields is_generic")


@functools.cache
def schema():
    with tempfile.TemporaryDirectory() as directory:
        run("protoc", f"-I{ROOT}/tests", f"--python_out={directory}", "perfetto.proto")
        spec = importlib.util.spec_from_file_location("schema", f"{directory}/perfetto_pb2.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module


def decode(data):
    trace = schema().Trace.FromString(data)
    assert trace.IsInitialized(), trace.FindInitializationErrors()[:5]
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size, "a field has a wrong number or wire type"
    return trace


def value_of(message):
    value = getattr(message, message.WhichOneof("value"))
    assert not isinstance(value, bytes), "bad UTF-8"
    return value


def argument_of(annotation):
    if annotation.dict_entries:
        return {entry.name: argument_of(entry) for entry in annotation.dict_entries}
    if annotation.array_values:
        return [argument_of(element) for element in annotation.array_values]
    return value_of(annotation)


class Machine:
    def __init__(self):
        self.info = self.clocks = self.sequence = None
        self.interned = defaultdict(dict)
        self.tracks, self.processes, self.threads = {}, {}, {}
        self.track_events, self.slices, self.counters = [], [], defaultdict(list)
        self.kernel, self.lossy_cpus = [], []
        self.running = {}
        self.flows = []

    def take(self, packet):
        assert packet.trusted_packet_sequence_id != 0 and packet.timestamp < 2**63
        if packet.sequence_flags & CLEARED:
            self.sequence = packet.trusted_packet_sequence_id
            self.interned.clear()
        assert self.sequence == packet.trusted_packet_sequence_id
        for table, entries in packet.interned_data.ListFields():
            for entry in entries:
                assert entry.iid != 0 and entry.iid not in self.interned[table.name]
                self.interned[table.name][entry.iid] = entry.name
        if kind := packet.WhichOneof("data"):
            assert self.clocks or kind == "clock_snapshot"
            getattr(self, f"take_{kind}")(getattr(packet, kind), packet)

    def take_clock_snapshot(self, snapshot, _):
        assert snapshot.primary_trace_clock == BOOTTIME
        self.clocks = {clock.clock_id: clock.timestamp for clock in snapshot.clocks}

    def take_system_info(self, info, _):
        assert info.utsname.sysname == "Linux"
        self.info = info

    def take_process_tree(self, tree, packet):
        assert packet.HasField("timestamp")
        for process in tree.processes:
            assert process.cmdline[0]
            self.processes[process.pid] = process.cmdline[0]
        for thread in tree.threads:
            assert thread.tgid in self.processes
            self.threads[thread.tid] = (thread.tgid, thread.name)

    def take_track_descriptor(self, descriptor, packet):
        pid = tid = None
        if descriptor.HasField("process"):
            pid = descriptor.process.pid
            same = [t.uuid for t in self.tracks.values() if t[1:4] == ("", pid, None)]
            assert same in ([], [descriptor.uuid]), "it would be taken for a reused pid"
        elif descriptor.HasField("thread"):
            pid, tid = descriptor.thread.pid, descriptor.thread.tid
        assert pid is None or packet.HasField("timestamp")
        if descriptor.HasField("parent_uuid"):
            pid, tid = self.tracks[descriptor.parent_uuid][2:4]
        track = Track(descriptor.uuid, descriptor.name, pid, tid, descriptor.HasField("counter"))
        assert track.uuid != 0 and self.tracks.setdefault(track.uuid, track) == track

    def take_track_event(self, event, packet):
        assert packet.HasField("timestamp") and packet.sequence_flags & NEEDS_STATE
        track = self.tracks[event.track_uuid]
        assert track.is_counter == (event.type == COUNTER)
        if event.type == COUNTER:
            self.counters[track.name, track.pid].append((packet.timestamp, value_of(event)))
            return
        assert all(iid in self.interned["event_categories"] for iid in event.category_iids)
        name = self.interned["event_names"][event.name_iid] if event.type != END else None
        labels = self.interned["debug_annotation_names"]
        args = {a.name or labels[a.name_iid]: argument_of(a) for a in event.debug_annotations}
        for flow in (*event.flow_ids, *event.terminating_flow_ids):
            self.flows.append((packet.timestamp, flow, name, track))
        self.track_events.append((packet.timestamp, event.type, name, track, args))

    def take_ftrace_events(self, bundle, _):
        assert self.info and bundle.cpu < 1024
        if bundle.lost_events:
            self.lossy_cpus.append(bundle.cpu)
        times = [event.timestamp for event in bundle.event]
        assert times == sorted(times) and all(time < 2**63 for time in times)
        for event in bundle.event:
            name = kind = event.WhichOneof("event")
            payload = getattr(event, kind)
            if kind == "generic":
                name, fields = payload.event_name, {f.name: value_of(f) for f in payload.field}
            else:
                fields = {field.name: value for field, value in payload.ListFields()}
            self.kernel.append(
                KernelEvent(event.timestamp, bundle.cpu, event.pid, name, fields, kind == "generic")
            )

    def finish(self):
        """The importer sorts by time, and an end closes the innermost slice of its track."""
        stacks = defaultdict(list)
        for ts, kind, name, track, args in sorted(self.track_events, key=lambda event: event[0]):
            stack = stacks[track.uuid]
            if kind == END:
                place = stack.pop()
                begun = self.slices[place]
                self.slices[place] = begun._replace(duration=ts - begun.ts, args=begun.args | args)
                continue
            duration = 0 if kind == INSTANT else None
            self.slices.append(Slice(ts, duration, name, len(stack), track, args))
            if kind == BEGIN:
                stack.append(len(self.slices) - 1)
        self.kernel.sort(key=lambda event: event.ts)
        for event in self.kernel:
            if event.name == "sched_switch" and not event.is_generic:
                previous = event.fields["prev_pid"]
                assert self.running.get(event.cpu, previous) == previous
                self.running[event.cpu] = event.fields["next_pid"]

    def named(self, name):
        return [piece for piece in self.slices if piece.name == name]


def load(path):
    """The machines of a trace, the host first."""
    packets = decode(Path(path).read_bytes()).packet
    assert not packets[0].HasField("machine_id"), "a guest would take the host's place"
    machines = defaultdict(Machine)
    for packet in packets:
        machines[packet.machine_id].take(packet)
    uuids = [uuid for machine in machines.values() for uuid in machine.tracks]
    assert len(set(uuids)) == len(uuids)
    assert len({machine.sequence for machine in machines.values()}) == len(machines)
    for machine in machines.values():
        assert machine.clocks == machines[0].clocks, "the importer would shift this machine"
        machine.finish()
    return list(machines.values())


def flows(machines):
    """Each is a list of (time, slice's name, track), in time order."""
    places = defaultdict(list)
    for ts, flow, name, track in sorted(place for one in machines for place in one.flows):
        places[flow].append((ts, name, track))
    return [flow for flow in places.values() if len(flow) > 1]


def switches(machine, cpu=0):
    return [
        (item.ts, item.fields["prev_pid"], item.fields["next_pid"])
        for item in machine.kernel
        if (item.name, item.cpu, item.is_generic) == ("sched_switch", cpu, False)
    ]
