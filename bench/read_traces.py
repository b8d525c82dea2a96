"""Writes CTF traces of any size quickly, by repeating one packet with later times."""

import random
import struct
from pathlib import Path

# Events hold the low 27 bits of their time, so a packet fits again every 2**27 ns.
PACKET_NS = 1 << 27
EVENT_BYTES = 16

METADATA = """/* CTF 1.8 */
typealias integer { size = 32; align = 8; signed = true; } := i32;
typealias integer { size = 32; align = 8; } := u32;
typealias integer { size = 64; align = 8; } := u64;
trace {
  major = 1; minor = 8; byte_order = le;
  packet.header := struct { u32 magic; u32 stream_id; };
};
env { tracer_name = "weft"; };
clock { name = monotonic; freq = 1000000000; };
typealias integer { size = 64; align = 8; map = clock.monotonic.value; } := time;
stream {
  id = 0;
  packet.context := struct {
    time timestamp_begin; time timestamp_end; u64 content_size; u64 packet_size; u32 cpu_id;
  };
  event.header := struct {
    integer { size = 5; align = 1; } id;
    integer { size = 27; align = 1; map = clock.monotonic.value; } timestamp;
  } align(8);
  event.context := struct { i32 vtid; };
};
"""
EVENT = """event {{
  id = {}; stream_id = 0; name = "bench:{}"; model.emf.uri = "weft:{}:i32,i32";
  fields := struct {{ i32 a; i32 b; }};
}};
"""
HEADER = struct.Struct("<IIQQQQI")


def write_ctf(path: Path, streams: int, packets: int, events: int, spans: bool = False) -> None:
    """Each stream has `packets` of `events` each, at random times: instants, or whole spans."""
    path.mkdir(parents=True)
    types = [("span", "begin"), ("span", "end")] if spans else [("ints", "instant")]
    declarations = (EVENT.format(i, *words) for i, words in enumerate(types))
    (path / "metadata").write_text(METADATA + "".join(declarations))
    for cpu in range(streams):
        times = sorted(random.Random(cpu).sample(range(PACKET_NS), events))
        body = b"".join(
            struct.pack("<Iiii", time << 5 | i % len(types), 1000 + cpu, i, time)
            for i, time in enumerate(times)
        )
        bits = 8 * (HEADER.size + len(body))
        with open(path / f"cpu{cpu}", "wb") as stream:
            for begin in range(0, packets * PACKET_NS, PACKET_NS):
                stream.write(HEADER.pack(0xC1FC1FC1, 0, begin, begin + times[-1], bits, bits, cpu))
                stream.write(body)
