"""A kernel trace as LTTng makes it by default: with no contexts, and no flags."""

import re
import struct

import ctf_files
from scripted_kernel import MS

FIELDS = {
    "sched_switch": "string prev_comm; int prev_tid; int prev_state;"
    " string next_comm; int next_tid;",
    "sched_waking": "string comm; int tid; int target_cpu;",
    "syscall_entry_poll": "",
    "syscall_exit_poll": "int ret;",
    "syscall_entry_futex": "",
    "syscall_exit_futex": "int ret;",
}
INTERRUPTS = {
    "timer_hrtimer_expire_entry": "",
    "timer_hrtimer_expire_exit": "",
    "irq_handler_entry": "int irq; string name;",
    "irq_handler_exit": "int irq;",
}
NAMES = {0: "swapper", 10: "server", 20: "indexer"}


def switch(ms, previous, state, following):
    return ms, "sched_switch", NAMES[previous], previous, state, NAMES[following], following


def write_lttng(*cpus, fields=FIELDS | INTERRUPTS, context="", with_index=False):
    """Each CPU is a list of packets, each a list of (milliseconds, name, values...), or a count of
    events that were discarded before the next. The values of the `context` come first."""
    names = list(fields)
    text = ctf_files.metadata(*fields.values(), env='domain = "kernel";', context=context)
    text = re.sub(r'name = "e(\d+)"', lambda match: f'name = "{names[int(match[1])]}"', text)

    def event(ms, name, *values):
        parts = (v.encode() + b"\0" if isinstance(v, str) else struct.pack("<i", v) for v in values)
        return ctf_files.event(round(ms * MS), b"".join(parts), names.index(name))

    streams, indexes = {}, {}
    for cpu, packets in enumerate(cpus):
        stream, discarded, seq = b"", 0, 0
        index = struct.pack(">4I", 0xC1F1DCC1, 1, 1, 72)
        for packet in packets:
            if isinstance(packet, int):
                discarded += packet
                continue
            body = b"".join(event(*each) for each in packet)
            begin, end = (round(packet[place][0] * MS) for place in (0, -1))
            index += struct.pack(">9Q", len(stream), 0, 0, begin, end, discarded, 0, cpu, seq)
            stream += ctf_files.packet(body, begin, end, seq, discarded, cpu)
            seq += 1
        streams[f"channel0_{cpu}"] = stream
        indexes[f"channel0_{cpu}.idx"] = index
    path = ctf_files.write_trace(text, **streams)
    for name, index in indexes.items() if with_index else ():
        (path / "index").mkdir(exist_ok=True)
        (path / "index" / name).write_bytes(index)
    return path
