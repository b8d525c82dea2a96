"""A stand-in for trace-cmd's agent on the loopback, which can go wrong at a chosen step."""

import socket
import struct
import threading
import time
from contextlib import ExitStack

from dat_builder import UNAME, Dat, Format

CLOSE = 0
SEND_DATA, FIN_DATA, NOT_SUPP, TRACE_REQ, TRACE_RESP, CLOSE_RESP, TIME_SYNC = range(3, 10)
TICK = Format("demo:tick", 500, [("int n", 4)], '"n=%d", REC->n')
AHEAD_NS = 1000 * 10**9
EVENTS = 1000


def now():
    return time.monotonic_ns() + AHEAD_NS


def message(command, fixed=b"", tail=b""):
    return struct.pack(">III", 12 + len(fixed) + len(tail), command, len(fixed)) + fixed + tail


def receive(connection):
    header = connection.recv(12, socket.MSG_WAITALL)
    if not header:
        raise ConnectionError("closed")
    size, command, fixed = struct.unpack(">III", header)
    body = connection.recv(size - 12, socket.MSG_WAITALL) if size > 12 else b""
    return command, body[:fixed], body[fixed:]


def ptp(connection, step, payload=b""):
    connection.sendall(message(TIME_SYNC, struct.pack(">16sI", b"ptp", step), payload))


def answer_sync(connection):
    while receive(connection)[1] == struct.pack(">16sI", b"none", 1):
        ptp(connection, 1, struct.pack(">II", 1, 3))
        receive(connection)
        middles = {}
        for k in range(1, 11):
            sent = now()
            ptp(connection, 2, struct.pack(">I", k))
            receive(connection)
            middles[k] = (sent + now()) // 2
        ptp(connection, 5)
        stamp, k = max(struct.iter_unpack(">QI", receive(connection)[2][8:]))
        ptp(connection, 4, struct.pack(">Qq", middles[k], stamp - middles[k]))


class Agent:
    """Its one CPU has EVENTS events, all stamped as it starts to trace."""

    def __init__(self, fault=None):
        self.fault = fault
        self.arguments = None
        self._sockets = ExitStack()
        self._listeners = [self._listen() for _ in range(3)]
        self.address = f"127.0.0.1:{self._port(0)}"
        self._threads = []
        self._spawn(self._serve)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for thread in self._threads:
            thread.join()
        self._sockets.close()

    def _listen(self):
        listener = self._sockets.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(60)
        return listener

    def _port(self, index):
        return self._listeners[index].getsockname()[1]

    def _accept(self, index):
        connection = self._listeners[index].accept()[0]
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def _spawn(self, work):
        def until_closed():
            try:
                work()
            except ConnectionError:
                pass

        self._threads.append(threading.Thread(target=until_closed))
        self._threads[-1].start()

    def _sync(self):
        with self._accept(1) as connection:
            if self.fault == "sync":
                connection.sendall(b"not a message at all")
            else:
                answer_sync(connection)

    def _serve(self):
        with self._accept(0) as control:
            tail = receive(control)[2]
            size = struct.unpack_from(">I", tail, 4)[0]
            self.arguments = tail[12 : 8 + size].decode().split("\0")[:-1]
            protocol = b"ptp" if b"ptp\0" in tail else b""
            cpus = 2**31 if self.fault == "response" else 1
            fixed = struct.pack(">IIIQ16sI", 0, cpus, 4096, 77, protocol, self._port(1))
            control.sendall(message(TRACE_RESP, fixed, b"%d\0" % self._port(2)))
            if self.fault == "response" or "-e" not in self.arguments:
                return
            if protocol:
                self._spawn(self._sync)
            with self._accept(2) as data:
                self._trace(control, data)

    def _trace(self, control, data):
        dat = Dat([TICK], cpu_count=1, clock="mono", buffers={})
        dat.option(UNAME, "Linux ../../far 6.1 x86_64")
        metadata = bytes(dat.bytes())
        if self.fault == "metadata":
            metadata = metadata[:200]
        control.sendall(message(SEND_DATA, tail=metadata) + message(FIN_DATA))
        receive(control)
        self.started_ns = now()
        pages = dat.pages([(self.started_ns, dat.record(TICK, n)) for n in range(EVENTS)])
        data.sendall(pages[:5000])
        control.sendall(message(NOT_SUPP))
        assert receive(control)[0] == CLOSE
        if self.fault != "data":
            data.sendall(pages[5000:])
            data.shutdown(socket.SHUT_WR)
            control.sendall(message(CLOSE_RESP))
