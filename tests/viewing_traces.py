"""Scripted traces that both the server's and the page's tests of `weft view` use."""

import struct

from peer_builder import add_peer, measured
from perfetto_rpc import encode, varint
from scripted_kernel import MS, Kernel
from timelines import begin, end, event, thread, write_recording

RUNNING, BLOCKED, ON_CPU = 0, 2, 3
MUTEX, JOIN = 5, 7
NAMES = {7: "front", 8: "worker", 9: "cleaner", 10: "client"}


def write_samples(recording, samples):
    """Each is (begin, end, tid, state, functions from the outermost on, system call).

    A reason for the wait and the thread that it waited for may follow.
    """
    functions = sorted({name for sample in samples for name in sample[4]})
    content = b""
    for line, name in enumerate(functions, 1):
        frame = [(1, name.encode()), (2, b"shop.cpp"), (3, b"shop"), (4, line)]
        content += encode(1, b"".join(encode(*field) for field in frame))
    samples = sorted(samples)
    numbers, before = [], samples[0][0]
    for place, (first, last, tid, state, stack, call, *wait) in enumerate(samples):
        frames = b"".join(varint(functions.index(name)) for name in reversed(stack))
        activity = [(1, 5), (2, tid), (3, NAMES[tid].encode()), (4, state), (9, call.encode())]
        if wait:
            activity += [(5, wait[0]), (11, wait[1]), (12, NAMES[wait[1]].encode())]
        content += encode(2, b"".join(encode(*field) for field in [*activity, (13, frames)]))
        numbers += [first - before, last - first, place]
        before = first
    content += encode(3, b"".join(map(varint, numbers)))
    # A zstd frame that states its size, and has one block that is not compressed.
    block = (len(content) << 3 | 1).to_bytes(3, "little")
    packed = struct.pack("<IBI", 0xFD2FB528, 0xA0, len(content)) + block + content
    times = samples[0][0], max(sample[1] for sample in samples)
    (recording / "samples.bin").write_bytes(
        struct.pack("<4sIQQ", b"wsmp", len(packed), *times) + packed
    )


def write_shop(path="trace.weft", lookup_ms=2, hangs=True):
    """`front` begins a request every 100 ms, and `worker` takes it up 1 ms later.

    Every tenth has path=/export, runs 30 ms in render_pdf and waits about 10 ms in send_all. The
    others only run in look_up. `cleaner` hangs from 5 s on, and the events end at 6 s.
    """
    events, samples = [event(0, "shop:start"), event(6000 * MS, "shop:stop")], []
    for number in range(60):
        start = (number * 100 + 1) * MS
        is_export = number % 10 == 5
        work, done = start + MS, start + MS + (40 if is_export else lookup_ms) * MS + number * 1000
        path_of = "/export" if is_export else "/item"
        events += [
            begin(start, "shop:request", 7, number, path=path_of),
            begin(work, "shop:request.resume", 8, id=number),
            begin(work, "shop:handle", 8, path=path_of),
            end(done, "shop:handle", 8),
            end(done, "shop:request", 8, number),
            end(done, "shop:request.resume", 8),
        ]
        ran = work + 30 * MS if is_export else done
        function = "render_pdf" if is_export else "look_up"
        samples.append((work, ran, 8, RUNNING, [], ""))
        samples.append((work, ran, 8, ON_CPU, ["main", "handle", function], ""))
        if is_export:
            samples.append((ran, done, 8, BLOCKED, ["main", "handle", "send_all"], "write"))
    if hangs:
        events.append(begin(5000 * MS, "shop:vacuum", 9))
        samples.append((5000 * MS, 6000 * MS, 9, BLOCKED, ["main", "vacuum"], "fsync"))
    threads = [thread(5, "shop"), *(thread(tid, name) for tid, name in NAMES.items())]
    path = write_recording(path, {0: sorted(events, key=lambda one: one.ts)}, threads)
    write_samples(path, samples)
    return path


def write_held_lock(path="trace.weft"):
    """`front` waits for a mutex, whose holder `worker` joins the sleeping `cleaner`."""
    threads = [thread(5, "shop"), *(thread(tid, name) for tid, name in NAMES.items())]
    path = write_recording(path, {0: [begin(MS, "a:send"), end(101 * MS, "a:send")]}, threads)
    waits = [
        (7, BLOCKED, ["main", "send"], "futex", MUTEX, 8),
        (8, BLOCKED, ["main", "finish"], "futex", JOIN, 9),
        (9, BLOCKED, ["main", "nap"], "clock_nanosleep"),
    ]
    write_samples(path, [(MS, 101 * MS, *wait) for wait in waits])
    return path


def write_crowd(path="trace.weft"):
    """A hundred calls are open at once, and the ninetieth outlasts the others by far."""
    events = [begin(number * 1000, "rpc:call", 10, number, n=number) for number in range(100)]
    events += [end(MS + n * 1000, "rpc:call", 10, n) for n in range(100) if n != 90]
    events.append(end(50 * MS, "rpc:call", 10, 90))
    return write_recording(path, {0: events}, [thread(10, "client")])


def write_dead_peer(path="trace.weft"):
    """Its events stop at 20 ms, and the host's go on to 100 ms."""
    write_recording(path, {0: [event(0, "a:b"), event(100 * MS, "a:b")]}, [thread(7, "web")])
    query = {0: [begin(5 * MS, "db:query", 40), end(20 * MS, "db:query", 40)]}
    own = {"threads": [thread(40, "sql")], "sync": measured([(0, 0)])}
    add_peer(path, "db", query, ended_early="the connection closed", **own)
    return path


def write_robbed_guest():
    """In trace.weft, the host's `backup` has the guest's core from 15 to 35 ms of a request."""
    host = Kernel({900: "vcpu0", 66: "backup"}, cpus=1)
    host.run(0.5, 0, 900)
    host.at(0.5, 0, "kvm_entry", 0)
    host.at(14, 0, "kvm_exit", 0)
    host.run(15, 0, 66)
    host.run(35, 0, 900)
    host.at(36, 0, "kvm_entry", 0)
    host.with_program()
    guest = Kernel({7: "worker"}, cpus=1)
    guest.run(1, 0, 7)
    guest.finish()
    request = {0: [begin(10 * MS, "http:request"), end(50 * MS, "http:request")]}
    own = {"threads": [thread(7, "worker")], "sync": measured([(0, 0)]), "vcpu_threads": [900]}
    add_peer("trace.weft", "vm", request, guest, **own)
