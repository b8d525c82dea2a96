"""Whether a guest's events fall where its vCPUs ran, judged without weft's own count."""

from bisect import bisect_right
from collections import defaultdict
from typing import Any

Line = dict[str, Any]

NAPS = 200


def recording_script(recorder: str, agent: str, clock: str, address: str) -> str:
    """For `Nested.sh`. A guest that wakes often has its events close to its windows' edges."""
    naps = f"exec 5<> <(:); for ((n = 0; n < {NAPS}; ++n)); do read -t 0.005 -u 5 || true; done"
    return f"""
        start_agent {agent}
        export -f in_guest
        export N
        {recorder} record -C {clock} -b 30000 -e kvm:kvm_entry -e kvm:kvm_exit -A {address} \\
            -e sched:sched_switch -e irq_vectors:local_timer_entry bash -c "in_guest '{naps}'"
    """


def misses(lines: list[Line], guest: str) -> list[tuple[Line, int]]:
    """The guest's events, each with its distance in ns from its vCPU's nearest window.

    A window is from a kvm_entry to the next kvm_exit. Events beyond the host's trace are left out.
    """
    edges: dict[int, list[int]] = defaultdict(list)
    for line in lines:
        if line["name"] in ("kvm:kvm_entry", "kvm:kvm_exit"):
            times = edges[line["fields"]["vcpu_id"]]
            if (line["name"] == "kvm:kvm_entry") == (len(times) % 2 == 0):
                times.append(line["ts"])
    found = []
    for line in lines:
        if line.get("host") != guest or line["kind"] == "lost":
            continue
        times, time = edges[line["cpu"]], line["ts"]
        later = bisect_right(times, time)
        if 0 < later < len(times):
            is_inside = later % 2 == 1
            found.append(
                (line, 0 if is_inside else min(time - times[later - 1], times[later] - time))
            )
    return found
