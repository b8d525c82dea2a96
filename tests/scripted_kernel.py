"""A machine whose every kernel event a test dictates."""

import struct

from dat_builder import UNAME, Dat, Format, Lost
from kernel_formats import FIELDS, WAKE
from timelines import thread, write_recording

MS = 10**6
WEFT_TASKS = 0x7701
ASLEEP, ON_DISK, PREEMPTED, EXITED = 0x1, 0x2, 0x100, 0x20
HARD_IRQ, SOFT_IRQ = 0x08, 0x10
CALLS = {
    "read": 0,
    "write": 1,
    "poll": 7,
    "accept": 43,
    "wait4": 61,
    "fsync": 74,
    "futex": 202,
    "clock_nanosleep": 230,
    "exit_group": 231,
}
LENGTH = [("u64 sk", 8), ("u32 protocol", 4), ("int ret", 4), ("int flags", 4)]
EVENTS = FIELDS | {
    "sched:sched_waking": WAKE + [("int target_cpu", 4)],
    "sched:sched_wakeup": WAKE + [("int target_cpu", 4)],
    "sched:sched_migrate_task": WAKE + [("int dest_cpu", 4)],
    "kvm:kvm_entry": [("unsigned int vcpu_id", 4)],
    "kvm:kvm_exit": [("unsigned int vcpu_id", 4)],
    "block:block_rq_complete": [("dev_t dev", 4)],
    "exceptions:page_fault_user": [("unsigned long address", 8)],
    "weft:throttle_cfs_rq": [("u64 cfs_rq", 8)],
    "weft:unthrottle_cfs_rq": [("u64 cfs_rq", 8)],
    "vmscan:mm_vmscan_direct_reclaim_begin": [],
    "vmscan:mm_vmscan_direct_reclaim_end": [],
    "compaction:mm_compaction_begin": [],
    "compaction:mm_compaction_end": [],
    "sock:sock_send_length": LENGTH,
    "sock:sock_recv_length": LENGTH,
    "tcp:tcp_rcv_space_adjust": [("u64 skaddr", 8), ("__u16 sport", 2), ("__u16 dport", 2)]
    + [("__u8 saddr_v6[16]", 16), ("__u8 daddr_v6[16]", 16)],
}


class Kernel(Dat):
    """Times are in milliseconds. Each CPU is idle from 0, and knows who runs on it."""

    def __init__(self, names, cpus=2, priorities=None, more_events=None, **options):
        events, self.priorities = EVENTS | (more_events or {}), priorities
        if priorities:
            switch = "sched:sched_switch"
            events[switch] = events[switch] + [("int prev_prio", 4), ("int next_prio", 4)]
        formats = [Format(name, id, events[name], '""') for id, name in enumerate(events, 10)]
        super().__init__(formats, cmdlines="", clock="mono", cpu_count=cpus, **options)
        self.option(UNAME, "Linux db1 6.12.0 x86_64")
        self.names = {0: "swapper"} | names
        self.current = [0] * cpus
        for cpu in range(cpus):
            self.at(0, cpu, "done", 0)

    def at(self, ms, cpu, name, *values, flags=0):
        (event,) = (each for each in self.formats if each.name == name)
        self.add(round(ms * MS), event, *values, cpu=cpu, pid=self.current[cpu], flags=flags)

    def comm(self, tid):
        return self.names[tid].encode()

    def run(self, ms, cpu, tid, leaving=PREEMPTED):
        previous = self.current[cpu]
        values = [self.comm(previous), previous, leaving, self.comm(tid), tid]
        if self.priorities:
            values += [self.priorities.get(each, 120) for each in (previous, tid)]
        self.at(ms, cpu, "sched_switch", *values)
        self.current[cpu] = tid

    def enter(self, ms, cpu, call):
        self.at(ms, cpu, "sys_enter", CALLS[call])

    def leave(self, ms, cpu):
        self.at(ms, cpu, "sys_exit", 0)

    def block(self, ms, cpu, call, then=0):
        self.enter(ms, cpu, call)
        self.run(ms, cpu, then, ASLEEP)

    def wake(self, ms, cpu, tid, on, flags=0):
        for name in ("sched_waking", "sched_wakeup"):
            self.at(ms, cpu, name, self.comm(tid), tid, on, flags=flags)

    def resume(self, ms, cpu, tid, leaving=PREEMPTED):
        self.run(ms, cpu, tid, leaving)
        self.leave(ms, cpu)

    def tick(self, ms, until, cpu, wakes=None):
        self.at(ms, cpu, "local_timer_entry", flags=HARD_IRQ)
        if wakes:
            self.wake(ms, cpu, wakes, cpu, HARD_IRQ)
        self.at(until, cpu, "local_timer_exit", flags=HARD_IRQ)

    def list_processes(self, pids):
        """By thread."""
        rows = (struct.pack("<Qii", 0, *ids) + self.comm(ids[0]) + b"\0" for ids in pids.items())
        self.option(WEFT_TASKS, b"".join(rows))

    def lose(self, cpu):
        self.put(Lost(5), cpu)

    def finish(self, path="trace.dat", ms=1000):
        for cpu in range(self.cpu_count):
            self.at(ms, cpu, "done", 0)
        return self.write(path)

    def with_program(self, *program_events):
        """Writes trace.weft, with program events whose times are in milliseconds too."""
        stream = [item._replace(ts=round(item.ts * MS)) for item in program_events]
        threads = [thread(tid, comm) for tid, comm in self.names.items() if tid]
        stream.sort(key=lambda item: item.ts)
        path = write_recording(
            "trace.weft", {0: stream} if stream else None, threads, has_kernel=True
        )
        self.finish(path / "kernel.dat")
