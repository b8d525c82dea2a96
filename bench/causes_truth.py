"""The causes that causes.cpp can plant, and what a right answer says of each."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
Test = Callable[[Json], bool]

NAMED, VAGUE, WRONG = "named", "vague", "wrong"
SERVICE = re.compile(r"client|front|back\d*|worker\d|helper")


def kind(*kinds: str, **members: str | bool) -> Test:
    """Passes a cause of one of these kinds. A text among the members is a regular expression."""

    def has(cause: Json, key: str, wanted: str | bool) -> bool:
        if isinstance(wanted, bool):
            return cause.get(key, False) is wanted
        return re.fullmatch(wanted, cause.get(key, "")) is not None

    return lambda cause: cause["kind"] in kinds and all(has(cause, *m) for m in members.items())


def within(function: str, test: Test) -> Test:
    def has_frame(cause: Json) -> bool:
        return any(frame.get("function") == function for frame in cause.get("stack", []))

    return lambda cause: test(cause) and has_frame(cause)


def either(*tests: Test) -> Test:
    return lambda cause: any(test(cause) for test in tests)


def never(_: Json) -> bool:
    return False


def is_noise(cause: Json) -> bool:
    """Whether the rest of the machine took the CPU. Without root, who took it may be unknown."""
    if cause["kind"] == "preempted":
        return cause["evidence"] != "traced" or not SERVICE.fullmatch(cause["comm"])
    return cause["kind"] == "stolen" or (cause["kind"] == "irq" and "syscall" not in cause)


@dataclass(frozen=True)
class Plant:
    what: str
    named: Test
    vague: Test = never  # true, but it leaves the cause to be found
    hangs: bool = False
    # Shell commands that only a guest may run. They end by exporting what the service needs.
    setup: str = ""
    guest_delay_ms: int = 600
    may_be_noise: bool = True
    has_hosts: bool = False  # the service is examples/tiers.cpp, in two network namespaces
    is_python: bool = False  # it is causes_python.py


def cgroup(name: str, file: str, limit: str) -> str:
    path = f"/sys/fs/cgroup/{name}"
    return (
        f"mkdir -p {path}; echo {limit} > {path}/{file}; chmod a+w {path}/cgroup.procs; "
        f"export CGROUP_PROCS={path}/cgroup.procs"
    )


QUOTA = cgroup("quota", "cpu.max", "50000 500000")
# Since Linux 6.12 the limit is a share that is kept for the other threads.
REAL_TIME_LIMIT = """ulimit -r 1; share=/sys/kernel/debug/sched/fair_server/cpu0/runtime
    if [ -e $share ]; then echo 850000000 > $share
    else echo 150000 > /proc/sys/kernel/sched_rt_runtime_us; fi"""
THROTTLED = kind("throttled")
IN_FUTEX = kind("blocked", syscall="futex|")
IN_RECV = kind("blocked", syscall="recvfrom|")
BY_HELPER = kind("woken", comm="helper")
BY_BACK = kind("woken", comm=r"back\d")

PLANTS = {
    "cpu": Plant(
        "A function burns CPU",
        within("regex_backtrack", kind("running")),
        kind("running"),
        guest_delay_ms=3000,
    ),
    "lock": Plant("Another thread holds a mutex", BY_HELPER, IN_FUTEX),
    "backend": Plant("The back end is slow", BY_BACK, IN_RECV),
    "queue": Plant("Slow requests are ahead in a pool's queue", kind("queued")),
    "faults": Plant(
        "Minor page faults",
        kind("faults", major=False),
        within("touch_fresh_pages", kind("running")),
        guest_delay_ms=3000,
    ),
    "majfault": Plant("Major page faults", kind("faults", major=True), kind("blocked", syscall="")),
    "fsync": Plant(
        "`fsync` of a log",
        either(
            kind("blocked", "running", syscall="fsync"),
            within("sync_log", kind("blocked", "running")),
        ),
        kind("blocked", syscall=""),
    ),
    "throttle": Plant(
        "A cgroup's CPU quota", THROTTLED, setup=QUOTA, guest_delay_ms=1200, may_be_noise=False
    ),
    "noisy": Plant(
        "Another process takes the CPU", kind("preempted", comm="neighbour"), guest_delay_ms=1000
    ),
    "hang": Plant(
        "The back end never answers",
        either(kind("blocked", syscall="recvfrom"), BY_BACK),
        IN_RECV,
        hangs=True,
    ),
    "sleep": Plant(
        "A plain sleep",
        either(kind("blocked", "irq", syscall=".*nanosleep"), within("back_off", kind("blocked"))),
        kind("blocked", syscall=""),
    ),
    "pipe": Plant("A read from a pipe", BY_HELPER, kind("blocked", syscall="read|")),
    "deadlock": Plant("Two mutexes, taken in both orders", BY_HELPER, IN_FUTEX, hangs=True),
    "crowded": Plant(
        "A CPU quota, while another process has the CPU",
        THROTTLED,
        setup=QUOTA,
        guest_delay_ms=1200,
        may_be_noise=False,
    ),
    "realtime": Plant(
        "The limit on real-time threads",
        THROTTLED,
        setup=REAL_TIME_LIMIT,
        guest_delay_ms=1400,
        may_be_noise=False,
    ),
    "reclaim": Plant(
        "Direct reclaim, at a cgroup's memory limit",
        kind("reclaim"),
        either(kind("faults"), kind("blocked", syscall="")),
        setup=cgroup("tight", "memory.max", "4M"),
        guest_delay_ms=1000,
    ),
    "third": Plant(
        "The third tier is slow, on another host",
        kind("woken", comm="back", span="back:query"),
        either(kind("woken", comm="middle"), IN_RECV),
        has_hosts=True,
    ),
    "link": Plant("A slow link to another host", kind("network"), IN_RECV, has_hosts=True),
    "python": Plant(
        "A Python function burns CPU",
        within("rank_offers", kind("running")),
        kind("running"),
        is_python=True,
    ),
    "gil": Plant(
        "Another Python thread holds the GIL",
        within("rebuild_index", kind("woken")),
        either(IN_FUTEX, kind("woken")),
        is_python=True,
    ),
    "await": Plant(
        "An asyncio task awaits a slow call, among other tasks",
        within("ask_pricing", kind("blocked", "irq")),
        kind("blocked", "irq", syscall="epoll_p?wait"),
        is_python=True,
    ),
    "none": Plant("Nothing", never),
}


def score(name: str, answer: Json, victim: int, delay_ms: int) -> str:
    """Judges the first cause. Where nothing is planted, `named` means that nobody is blamed."""
    plant = PLANTS[name]
    first = next(iter(answer["causes"]), None)
    if name == "none":
        # Every request waits for the back end. To blame it is to give it a delay worth planting.
        blames = first and not is_noise(first) and first["ns"] >= delay_ms * 10**6 / 2
        return WRONG if blames else NAMED
    if answer["fields"]["id"] != victim or answer["open"] != plant.hangs:
        return WRONG
    if name == "queue" and time_in("backend:call", answer["children"]) > answer["duration_ns"] / 2:
        return WRONG
    if any(waiter["comm"] == "helper" for waiter in answer.get("deadlock", [])):
        return NAMED if name == "deadlock" else WRONG
    if first is None:
        return VAGUE
    if plant.named(first):
        return NAMED
    return VAGUE if plant.vague(first) or (plant.may_be_noise and is_noise(first)) else WRONG


def time_in(name: str, spans: list[Json]) -> int:
    return sum(s["ns"] if s["name"] == name else time_in(name, s["children"]) for s in spans)
