"""relay.py ADDRESS OUTWARD HOMEWARD JITTER PORT...

Passes each port of the loopback address on to the same port of ADDRESS, with delays in seconds.
It stands in for netem, which many kernels lack.
"""

import queue
import random
import socket
import sys
import threading
import time
from collections.abc import Callable


def in_background(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def deliver(in_flight: "queue.Queue[tuple[float, bytes]]", to: socket.socket) -> None:
    try:
        while True:
            due, data = in_flight.get()
            time.sleep(max(0, due - time.monotonic()))
            if not data:
                return to.shutdown(socket.SHUT_WR)
            to.sendall(data)
    except OSError:
        pass  # the receiver has gone


def carry(source: socket.socket, to: socket.socket, delay: float, jitter: float) -> None:
    to.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    in_flight: "queue.Queue[tuple[float, bytes]]" = queue.Queue(64)
    in_background(deliver, in_flight, to)
    while True:
        try:
            data = source.recv(65536)
        except OSError:
            data = b""
        in_flight.put((time.monotonic() + delay + random.uniform(0, jitter), data))
        if not data:
            return


def main(address: str, outward: float, homeward: float, jitter: float, ports: list[int]) -> None:
    def serve(listener: socket.socket) -> None:
        while True:
            near = listener.accept()[0]
            far = socket.create_connection((address, listener.getsockname()[1]))
            in_background(carry, near, far, outward, jitter)
            in_background(carry, far, near, homeward, jitter)

    for port in ports:
        in_background(serve, socket.create_server(("127.0.0.1", port)))
    print("ready", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    outward, homeward, jitter = map(float, sys.argv[2:5])
    main(sys.argv[1], outward, homeward, jitter, [int(port) for port in sys.argv[5:]])
