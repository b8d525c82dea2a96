"""Recordings with peers, built from chosen times and without a guest.

    rec = write_recording("trace.weft", streams)
    add_peer(rec, "vm", streams, sync=measured([(time, offset)], error_ns=50), vcpu_threads=[900])

A peer's times are raw, on its own clock; `offset` is the recorder's clock less the peer's.
"""

import json
from pathlib import Path

from dat_builder import Dat, Format
from timelines import OTHER_BOOT, write_recording

KVM_ENTRY = Format(
    "kvm:kvm_entry",
    400,
    [("unsigned int vcpu_id", 4), ("unsigned long rip", 8)],
    '"vcpu %u", REC->vcpu_id',
)
KVM_EXIT = Format(
    "kvm:kvm_exit",
    401,
    [("unsigned int exit_reason", 4), ("unsigned long guest_rip", 8), ("u32 isa", 4)]
    + [("u64 info1", 8), ("u64 info2", 8)],
    '"reason %u", REC->exit_reason',
)


def measured(samples, error_ns=0, protocol="ptp", per_cpu=False, growth=0, **more):
    """`samples` is a list of (time, offset), or with `per_cpu` such a list for each CPU.

    `error_ns` is a number, or a list of (time, bound from then on). `growth` is what the bound
    gains for each tick outside those times.
    """
    lists = samples if per_cpu else [samples]
    errors = [
        error_ns if isinstance(error_ns, list) else [(time, error_ns) for time, _ in each]
        for each in lists
    ]
    return {
        "protocol": protocol,
        "note": "",
        "flags": int(protocol == "ptp"),
        "shared": not per_cpu,
        "samples": lists,
        "errors": [{"growth": growth, "points": points} for points in errors],
        "drift_ppm": 0,
        "steps": [],
        "probes": 0,
        "round_trip_ns": 0,
        **more,
    }


def unmeasured(why="it answered no probe"):
    return measured([], protocol="", per_cpu=True, note=why)


def add_peer(
    recording, name, streams=None, kernel=None, *, sync, vcpu_threads=(), ended_early="", **own
):
    """`streams` and `own` are as for write_recording; `kernel` is a Dat. Returns the directory."""
    own = {"host": name, "boot": OTHER_BOOT, "has_kernel": kernel is not None, **own}
    directory = write_recording(Path(recording) / "peers" / name, streams, **own)
    if kernel is not None:
        kernel.write(directory / "kernel.dat")
    listing = Path(recording) / "peers.json"
    peers = json.loads(listing.read_text()) if listing.exists() else []
    peer = {"name": name, "vcpu_threads": list(vcpu_threads), "ended_early": ended_early, **sync}
    listing.write_text(json.dumps(peers + [peer]))
    return directory


def run_vcpu(host: Dat, thread, entered, left, vcpu=0, cpu=0):
    """Adds one stay in the guest to a host's trace that has KVM_ENTRY and KVM_EXIT."""
    host.add(entered, KVM_ENTRY, vcpu, 0, cpu=cpu, pid=thread)
    host.add(left, KVM_EXIT, 12, 0, 1, 0, 0, cpu=cpu, pid=thread)
