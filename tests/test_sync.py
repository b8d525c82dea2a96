"""The error bound, between namespaces whose clocks differ by a known amount, through sshd."""

import platform
import signal
import time

import pytest
from hosts import Hosts, Rally, Unavailable
from support import BIN

pytestmark = pytest.mark.slow


@pytest.fixture(name="hosts")
def hosts_fixture(tmp_path, request):
    try:
        hosts = Hosts(tmp_path, BIN, seconds_ahead=getattr(request, "param", 1_234_567))
    except Unavailable as reason:
        pytest.skip(str(reason))
    with hosts:
        yield hosts


def check_bound(marks):
    far = [mark for mark in marks if mark.is_far]
    assert len(far) >= 20
    for mark in far:
        assert mark.earliest - mark.error_ns <= mark.ts <= mark.latest + mark.error_ns, mark
    # A bound that is of no use would hold too.
    assert min(mark.error_ns for mark in far) < 500_000_000


def check_causality(marks):
    steps = {}
    for mark in marks:
        if mark.what != "waiting":
            steps.setdefault(mark.number, []).append(mark.what)
    assert len(steps) >= 20
    assert {tuple(order) for order in steps.values()} == {("asked", "served", "answered")}


@pytest.mark.parametrize("hosts", [0, 1_234_567], indirect=True)
def test_the_bound_holds_on_a_quick_link(hosts):
    rally = Rally(hosts, hosts.via_ssh())
    rally.await_replies(150)
    check_bound(rally.finish())


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a TSC")
def test_the_bound_holds_between_a_tsc_and_nanoseconds(hosts):
    rally = Rally(hosts, hosts.via_ssh(), ("-C", "x86-tsc"))
    rally.await_replies(150)
    check_bound(rally.finish())


def test_the_bound_holds_with_only_a_first_round_and_a_last(hosts):
    rally = Rally(hosts, hosts.via_ssh(), ("--tsync-interval", "0"))
    rally.await_replies(50)
    check_bound(rally.finish())


def test_replies_follow_requests_despite_delay_jitter_and_a_partition(hosts):
    relay = hosts.slow_down(outward=0.025, homeward=0.010, jitter=0.005)
    rally = Rally(hosts, hosts.via_ssh())
    rally.await_replies(30)
    relay.send_signal(signal.SIGSTOP)
    time.sleep(2)  # the length of the partition
    relay.send_signal(signal.SIGCONT)
    rally.await_replies(30)
    marks = rally.finish()
    check_bound(marks)
    check_causality(marks)
