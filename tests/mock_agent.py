"""mock_agent.py HOST_NAME STEP...: speaks weft's protocol as an agent, and not always well.

After three good events it takes each STEP, and then waits for the recorder to hang up. A STEP
of EARLY comes in place of all that.
"""

import os
import random
import struct
import sys
import threading
import time

SENDING = threading.Lock()
ANCHOR = 10**9
U32 = 7
ALIVE, REQUEST, START, SEND_HISTORY = 1, 16, 17, 18
FAILURE, HISTORY_COMPLETE = 33, 55
IDENTITY, FINISHED, STARTED, DESCRIPTION, PACKET, REMARK = 32, 34, 48, 50, 52, 57
KERNEL_SETUP, KERNEL_SUBBUFFERS = 64, 65
HEADER_PAGE = (
    b"\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
    b"\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n"
    b"\tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;\n"
)


def text(value):
    return struct.pack("<I", len(value)) + value


def frame(kind, payload=b""):
    return struct.pack("<IBB", len(payload), kind, 0) + payload


def description(number=0, name=b"test:tick", field=b"n"):
    fields = struct.pack("<I", 1) + text(field) + struct.pack("<i", U32)
    return frame(DESCRIPTION, struct.pack("<Ic", number, b"i") + text(name) + fields + text(b""))


def packet(n, at=None, event=0, count=1, ring=0):
    at = ANCHOR + n if at is None else at
    head = struct.pack("<IiQQIQBI", ring, 0, at, at, count, 0, 0, 0)
    return frame(PACKET, head + struct.pack("<III", (at << 5 | event) % 2**32, 42, n))


def kernel_setup(cpus=1, name=b""):
    words = b"\0" * 4 + b"mono\0\0" + struct.pack("<I4BQIQq", cpus, 7, 1, 0, 0, 0, 0, 0, 0)
    buffers = struct.pack("<I", 1) + name + b"\0\0" + HEADER_PAGE + b"\0"
    return frame(KERNEL_SETUP, struct.pack("<II", 0, 1) + words + buffers)


def subbuffer(cpu=0, length=0):
    return frame(KERNEL_SUBBUFFERS, struct.pack("<IIQQ", 0, cpu, ANCHOR, length) + bytes(4080))


STEPS = {
    "finish": frame(FINISHED),
    "kernel": kernel_setup() + subbuffer(),
    "uncounted-loss": frame(
        PACKET, struct.pack("<IiQQIQBI", 0xFFFF, -1, *[ANCHOR] * 2, 0, 0, 0, 0)
    ),
    "escape": frame(REMARK, b"\x1b[2J"),
    "noise": random.Random(1).randbytes(100_000),
    "unknown-kind": frame(99),
    "short-message": frame(PACKET, b"abc"),
    "undescribed-event": packet(3, event=9),
    "wrong-count": packet(3, count=2),
    "time-goes-back": packet(3, at=5),
    "no-such-ring": packet(3, ring=2**31),
    "second-ring-of-a-cpu": packet(3, ring=1),
    "unasked-history": frame(HISTORY_COMPLETE),
    "metadata-in-name": description(1, name=b'a:b"; };'),
    "metadata-in-field": description(1, field=b"n; u8 m"),
    "kernel-without-setup": subbuffer(),
    "no-such-cpu": kernel_setup(name=b"../../../escaped") + subbuffer(cpu=1),
    "too-many-cpus": kernel_setup(cpus=60_000),
    "damaged-subbuffer": kernel_setup() + subbuffer(length=5000),
}


EARLY = {
    "early-death": b"",
    "early-noise": STEPS["noise"],
    "early-finish": frame(FINISHED),
    "refusal": frame(FAILURE, b"no such filter"),
}


def send(data):
    try:
        with SENDING:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    except BrokenPipeError:
        os._exit(0)


def keep_alive():
    while True:
        time.sleep(1)
        send(frame(ALIVE))


def wait_for(wanted):
    while header := sys.stdin.buffer.read(6):
        size, kind, _ = struct.unpack("<IBB", header)
        sys.stdin.buffer.read(size)
        if kind == wanted:
            return
    os._exit(0)


def main(host, *steps):
    send(b"A login script speaks first.\nweft\0\xff\r\n" + struct.pack("<HH", 1, 1))
    threading.Thread(target=keep_alive, daemon=True).start()
    sys.stdin.buffer.read(12)
    wait_for(REQUEST)
    clock = text(b"mono") + text(b"") + struct.pack("<QIQqq", 1, 0, ANCHOR, 18 * 10**17, 0)
    machine = struct.pack("<I??", 1, True, "kernel" in steps)
    send(frame(IDENTITY, text(host.encode()) + text(b"") + machine + clock))
    wait_for(START)
    if steps and steps[0] in EARLY:
        send(EARLY[steps[0]])
        os._exit(0)
    send(frame(STARTED) + description() + packet(0) + packet(1) + packet(2))
    for step in steps:
        if step == "await-save":
            wait_for(SEND_HISTORY)
        else:
            send(STEPS[step])
    wait_for(None)


if __name__ == "__main__":
    main(*sys.argv[1 : sys.argv.index("weft")])
