"""A link that delays every packet, for kernels without netem. It changes no address or port.

long_wire.py NEAR_ADDRESS FAR_ADDRESS FAR_NAMESPACE SECONDS, in the near host's namespace.
"""

import collections
import ctypes
import fcntl
import os
import select
import struct
import subprocess
import sys
import time

TUNSETIFF, TUN_WITHOUT_HEADER = 0x400454CA, 0x1001


def open_end(own: str, other: str) -> int:
    end = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(end, TUNSETIFF, struct.pack("16sH22x", b"wire", TUN_WITHOUT_HEADER))
    script = f"ip addr add {own} peer {other} dev wire && ip link set wire up"
    subprocess.run(["sh", "-c", script], check=True)
    return end


def main(near_address: str, far_address: str, far_namespace: str, seconds: str) -> None:
    near = open_end(near_address, far_address)
    if ctypes.CDLL(None).setns(os.open(far_namespace, os.O_RDONLY), 0) != 0:
        sys.exit(f"cannot enter {far_namespace}")
    far = open_end(far_address, near_address)
    print("ready", flush=True)
    on_the_way: collections.deque[tuple[float, int, bytes]] = collections.deque()
    while True:
        timeout = max(on_the_way[0][0] - time.monotonic(), 0) if on_the_way else None
        for end in select.select([near, far], [], [], timeout)[0]:
            packet = os.read(end, 65536)
            on_the_way.append((time.monotonic() + float(seconds), near + far - end, packet))
        while on_the_way and on_the_way[0][0] <= time.monotonic():
            os.write(*on_the_way.popleft()[1:])


if __name__ == "__main__":
    main(*sys.argv[1:])
