"""`why` follows a wait across sockets, pipes and machines."""

import collections
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hosts import Hosts, Tiers, Unavailable
from peer_builder import add_peer, measured, unmeasured
from perfetto_import import load
from perfetto_rpc import needs_perfetto
from recordings import record
from scripted_kernel import MS, Kernel
from support import BIN, events, needs, not_sanitized, weft
from timelines import Loss, begin, end, event, thread, write_recording
from watching import needs_stacks
from why_support import causes, said, why

REQUESTS = BIN / "requests"
TRANSPORTS = ["tcp", "unix", "pair", "pipe"]
NAMES = {7: "client", 8: "server", 9: "store", 10: "other"}
THREADS = [thread(tid, comm, pid=tid, vpid=tid) for tid, comm in NAMES.items()]


class Wire:
    """The helper library's events of one connection. Times are in milliseconds."""

    def __init__(self, number, is_local=True):
        self.stream = number << 4 | (2 if is_local else 0)
        self.counts = collections.Counter()

    def move(self, ms, name, tid, stream, **more):
        self.counts[name, stream] += 10
        offset = self.counts[name, stream] - 10
        return [event(ms, name, tid, stream=stream, offset=offset, **more)]

    def receive(self, ms, tid, stream, since):
        if since is None:
            return self.move(ms, "weft:receive", tid, stream, size=10)
        ns = round((ms - since) * MS)
        wait = event(ms, "weft:wait", tid, duration_ns=ns, fd=3, holder=0, call="recvfrom")
        return [wait, *self.receive(ms, tid, stream, None)]

    def ask(self, ms, tid=7):
        return self.move(ms, "weft:send", tid, self.stream | 4)

    def read(self, ms, tid=8, since=None):
        return self.receive(ms, tid, self.stream | 8, since)

    def reply(self, ms, tid=8):
        return self.move(ms, "weft:send", tid, self.stream | 9)

    def take(self, ms, since, tid=7):
        return self.receive(ms, tid, self.stream | 5, since)


def stream_of(*groups, ahead=0):
    items = [item._replace(ts=round((item.ts + ahead) * MS)) for group in groups for item in group]
    return {0: sorted(items, key=lambda item: item.ts)}


def span(since, until, name, tid=7, **fields):
    return [begin(since, name, tid, **fields), end(until, name, tid)]


def call():
    return why("--span", "app:call")[0]


def path(answer):
    return [(row["kind"], row["tid"], row["depth"], row["ns"] / MS) for row in answer["path"]]


def test_the_chain_goes_through_every_tier():
    near, far = Wire(1), Wire(2)
    asking = near.ask(10) + near.read(11) + far.ask(12, 8) + far.read(13, 9)
    replying = far.reply(53, 9) + far.take(53, 12, 8) + near.reply(55) + near.take(55, 10)
    spans = span(10, 55.5, "app:call") + span(13, 53, "db:scan", 9, table="users")
    write_recording("trace.weft", stream_of(asking, replying, spans), THREADS)
    first = call()["causes"][0]
    assert (first["kind"], first["comm"], first["ns"] / MS) == ("woken", "store", 40)
    assert (first["span"], first["evidence"]) == ("db:scan", "traced")
    assert [who["comm"] for who in first["through"]] == ["server"]
    queued, served = [("queued", 8, 1, 1), ("queued", 9, 2, 1)], [("served", 9, 2, 40)]
    work = [("work", 7, 0, 45.5), queued[0], ("served", 8, 1, 44), queued[1], *served]
    assert path(call()) == work
    assert call()["path"][-1]["fields"] == {"table": "users"}


@pytest.mark.parametrize("reads_at_once", [False, True])
def test_time_behind_another_client_is_queued(reads_at_once):
    own, other = Wire(1), Wire(2)
    first = other.ask(1, 10) + other.read(11 if reads_at_once else 2) + other.reply(50)
    second = own.ask(10) + own.read(11.5 if reads_at_once else 50.5) + own.reply(51)
    spans = span(10, 51.5, "app:call")
    write_recording("trace.weft", stream_of(first, second, own.take(51, 10), spans), THREADS)
    cause = call()["causes"][0]
    assert (cause["kind"], cause["queue"], cause["comm"]) == ("queued", "socket", "server")
    assert cause["ns"] >= 40 * MS and cause["ahead"]["count"] == 1


def test_a_proxy_that_serves_others_meanwhile_is_no_queue():
    own, other, upstream = Wire(1), Wire(2), Wire(3)
    asking = own.ask(10) + own.read(10.1) + upstream.ask(10.2, 8) + upstream.read(10.3, 9)
    others = other.ask(20, 10) + other.read(21) + other.reply(48)
    replying = upstream.reply(50, 9) + upstream.take(50.1, None, 8) + own.reply(50.2)
    spans = span(10, 50.4, "app:call")
    stream = stream_of(asking, others, replying, own.take(50.3, 10), spans)
    write_recording("trace.weft", stream, THREADS)
    cause = call()["causes"][0]
    assert (cause["kind"], cause["comm"], cause["evidence"]) == ("woken", "store", "inferred")


def test_a_suspended_request_waits_for_its_reply():
    wire = Wire(1)
    request = [begin(10, "app:call", span_id=1), end(52, "app:call", span_id=1)]
    turns = span(10, 11, "app:call.resume", id=1) + span(51, 52.5, "app:call.resume", id=1)
    traffic = wire.ask(10.5) + wire.read(11) + wire.reply(50) + wire.take(50.5, None)
    write_recording("trace.weft", stream_of(request, turns, traffic), THREADS)
    assert causes(call(), MS)[0] == ("woken", "server", 39)


@pytest.mark.parametrize("doubt", ["loss", "race"])
def test_what_could_be_otherwise_is_inferred(doubt):
    wire = Wire(1)
    traffic = wire.ask(10) + wire.read(11) + wire.reply(50) + wire.take(50.5, 10)
    rival = [traffic[2]._replace(ts=49.9, tid=10)] if doubt == "race" else []
    streams = stream_of(traffic, rival, span(10, 51, "app:call"))
    if doubt == "loss":
        streams[1] = [Loss(20 * MS, 21 * MS, 1, "too_big", suspect=10)]
    write_recording("trace.weft", streams, THREADS)
    assert (call()["causes"][0]["kind"], call()["causes"][0]["evidence"]) == ("woken", "inferred")


def across_machines(sync, ahead, far_wire=1):
    near, far = Wire(1, is_local=False), Wire(far_wire, is_local=False)
    own = stream_of(near.ask(10), near.take(54, 10), span(10, 54.5, "app:call"))
    write_recording("trace.weft", own, THREADS)
    theirs = stream_of(
        far.read(30, since=9.5), far.reply(34), span(30, 34, "db:get", 8), ahead=ahead
    )
    add_peer("trace.weft", "far", theirs, threads=THREADS, sync=sync)
    return call()


@pytest.mark.parametrize("off", [0, 2.5, -2.5])
def test_the_network_has_what_is_left_whatever_the_clocks(off):
    answer = across_machines(measured([(0, -1000 * MS)], error_ns=3 * MS), 1000 + off)
    network, server = answer["causes"]
    assert (network["kind"], network["ns"], network["error_ns"]) == ("network", 40 * MS, 3 * MS)
    assert (server["host"], server["span"], server["ns"]) == ("far", "db:get", 4 * MS)
    assert "to and from far, with clocks that agree within 3.00 ms" in said("--span", "app:call")


@pytest.mark.parametrize("obstacle", ["nat", "clock"])
def test_nothing_is_invented_where_the_other_end_is_unknown(obstacle):
    sync = measured([(0, 0)]) if obstacle == "nat" else unmeasured()
    answer = across_machines(sync, 0, far_wire=2 if obstacle == "nat" else 1)
    assert causes(answer, MS) == [("blocked", "client", 44)]
    assert [row["kind"] for row in answer["path"]] == ["work", "unrecorded"]


def test_a_kernel_pairs_a_connection_that_is_older_than_the_trace():
    kernel = Kernel(NAMES)

    def transfer(ms, cpu, direction, size):
        ends = [(1, 40000), (2, 80)][:: 1 - 2 * cpu]
        addresses = [bytes(10) + b"\xff\xff" + bytes([10, 0, 0, host]) for host, _ in ends]
        if direction == "recv":
            ports = [port for _, port in ends]
            kernel.at(ms, cpu, "tcp_rcv_space_adjust", cpu + 1, *ports, *addresses)
        kernel.at(ms, cpu, f"sock_{direction}_length", cpu + 1, socket.IPPROTO_TCP, size, 0)
        kernel.leave(ms, cpu)

    def at_once(ms, cpu, direction, size):
        kernel.enter(ms, cpu, "read" if direction == "recv" else "write")
        transfer(ms, cpu, direction, size)

    kernel.run(1, 0, 7)
    kernel.run(1, 1, 8)
    at_once(10, 0, "send", 10)
    kernel.block(10, 0, "read")
    at_once(15, 1, "recv", 7)  # of an earlier request
    kernel.block(16, 1, "read")
    kernel.tick(30, 30, 1, wakes=8)
    kernel.run(30, 1, 8)
    transfer(30, 1, "recv", 10)
    at_once(34, 1, "send", 10)
    kernel.tick(54, 54, 0, wakes=7)
    kernel.run(54, 0, 7)
    transfer(54, 0, "recv", 10)
    kernel.with_program(*span(10, 55, "app:call"), *span(30, 34, "db:get", 8))
    network, server = call()["causes"][:2]
    assert (network["kind"], network["ns"], network["evidence"]) == ("network", 40 * MS, "traced")
    assert network["target"] == "TCP 10.0.0.1:40000 to 10.0.0.2:80"
    assert (server["comm"], server["span"], server["ns"]) == ("server", "db:get", 4 * MS)


def served_spans():
    """The thread and the times of the server's span, by request."""
    spans, current = {}, {}
    for line in events("-F", "test:serve"):
        if line["kind"] == "begin":
            current[line["tid"]] = spans[line["fields"]["n"]] = [line["tid"], line["ts"]]
        else:
            current[line["tid"]].append(line["ts"])
    return spans


def is_paired_rightly(answer, truth):
    """None if the answer names no server."""
    tid, since, until = truth[answer["fields"]["id"]]
    rows = [row for row in answer["path"] if row["kind"] == "served"]
    ends = [(row["tid"], row["ts"] + row["ns"]) for row in rows]
    return all(who == tid and since <= ts <= until for who, ts in ends) if rows else None


def not_by_chance(answer):
    return next(cause for cause in answer["causes"] if cause["kind"] != "preempted")


@not_sanitized
@needs_stacks
@pytest.mark.parametrize("transport", TRANSPORTS)
def test_preload_leads_to_the_thread_that_served(transport):
    record("--preload", REQUESTS, transport, 12, 3, 1, 0, 6, 150)
    answer = why("-F", "test:call: id == 6")[0]
    cause = not_by_chance(answer)
    assert (cause["kind"], cause["comm"], cause["evidence"]) == ("woken", "server1", "traced")
    assert cause["span"] == "test:serve" and "look_up" in str(cause["stack"])
    assert is_paired_rightly(answer, served_spans())
    assert {tuple(line["fields"]) for line in events("-F", "weft:send")} == {("stream", "offset")}


@not_sanitized
def test_a_pipelined_request_is_queued_behind_a_slow_one():
    record("--preload", REQUESTS, "tcp", 8, 2, 4, 0, 2, 300)
    slow, behind = (why("-F", f"test:call: id == {number}")[0] for number in (2, 3))
    assert (not_by_chance(slow)["kind"], not_by_chance(slow)["comm"]) == ("woken", "server0")
    assert (not_by_chance(behind)["kind"], not_by_chance(behind)["comm"]) == ("queued", "server0")


@needs_stacks
@pytest.mark.parametrize("transport", TRANSPORTS)
def test_the_watcher_infers_the_thread_that_served(transport):
    record(REQUESTS, transport, 12, 3, 1, 0, 6, 300)
    cause = not_by_chance(why("-F", "test:call: id == 6")[0])
    assert (cause["kind"], cause["comm"], cause["evidence"]) == ("woken", "server1", "inferred")
    assert "look_up" in str(cause["stack"]) and "take" in str(cause["waited_at"])


@not_sanitized
@pytest.mark.parametrize("options", [[], ["--preload"]])
def test_a_server_that_was_not_recorded_is_named_by_its_address(options):
    serve = "c, _ = s.accept(); c.recv(99); time.sleep(0.3); c.send(b'+OK\\n')"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        script = f"import socket, time; s = socket.socket(fileno={listener.fileno()}); {serve}"
        with subprocess.Popen([sys.executable, "-c", script], pass_fds=[listener.fileno()]):
            record(*options, BIN / "tiers", "front", "127.0.0.1", port, input="1\n")
    cause = not_by_chance(why()[0])
    assert cause["kind"] == "blocked" and cause["target"].endswith(f" to 127.0.0.1:{port}")


@not_sanitized
@needs_perfetto
def test_ten_thousand_concurrent_requests_are_paired():
    record("--preload", "--strict", "--events-only", REQUESTS, "tcp", 10_000, 20, 500, 0, 0, 0)
    truth = served_spans()
    weft("export", "--format", "perfetto", "-o", "out")
    replies = collections.defaultdict(list)
    for start, stop in load("out")[0].arrows:
        if start.name == "send":
            replies[stop.track.tid].append((start.ts, start.track.tid))
    begins = [line for line in events("-F", "test:call") if line["kind"] == "begin"]
    assert len(begins) == 10_000
    for line in begins:
        (sent, sender), (tid, since, until) = (
            replies[line["tid"]].pop(0),
            truth[line["fields"]["id"]],
        )
        assert sender == tid and since <= sent <= until
    for answer in why("--top", 2, "-F", "test:call: id == 250 || id == 9999"):
        assert is_paired_rightly(answer, truth)


@not_sanitized
@pytest.mark.slow
@pytest.mark.extended
@pytest.mark.parametrize("options", [["--preload"], []])
def test_why_pairs_ten_thousand_requests_and_claims_no_more_than_it_knows(options):
    record(*options, "--strict", REQUESTS, "tcp", 10_000, 20, 1, 6000, 0, 0)
    truth = served_spans()
    answers = why("--span", "test:call", "--top", 10_000, timeout=3000)
    verdicts = collections.Counter(
        (is_paired_rightly(answer, truth), row["evidence"])
        for answer in answers
        for row in answer["path"]
        if row["kind"] == "served"
    )
    print(verdicts)
    assert verdicts[False, "traced"] == 0
    assert verdicts[True, "traced"] == (10_000 if options else 0)


@not_sanitized
@needs_stacks
@needs("redis-server")
def test_three_tiers_on_two_hosts():
    try:
        with Hosts(Path.cwd(), BIN, seconds_ahead=1000) as hosts:
            address = hosts.add_long_wire(0.05)
            requests = ["PING", "PING", "DEBUG SLEEP 0.5", "PING"]
            Tiers(hosts, redis=True).record(Path("trace.weft").resolve(), address, requests)
    except Unavailable as reason:
        pytest.skip(str(reason))
    slow, usual = (why("-F", f"front:request: id == {number}")[0] for number in (3, 2))
    redis = slow["causes"][0]
    assert (redis["kind"], redis["host"], redis["comm"]) == ("woken", "far", "redis-server")
    assert redis["evidence"] == "traced" and "debugCommand" in str(redis["stack"])
    assert [who["comm"] for who in redis["through"]] == ["middle"]
    network = next(cause for cause in usual["causes"] if cause["kind"] == "network")
    assert network["ns"] >= 95 * MS and network["target"].endswith(f"{address}:7100")
    assert 0 < network["error_ns"] < 50 * MS and network["evidence"] == "traced"
