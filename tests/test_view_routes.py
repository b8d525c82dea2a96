"""What the server of `weft view` says of a trace, against `report`, `stats` and `why`."""

import collections
import concurrent.futures
import random

import pytest
from peer_builder import add_peer, measured, unmeasured
from scripted_kernel import ASLEEP, MS, ON_DISK, Kernel
from support import SAMPLES, events, needs_samples, stats
from timelines import Event, begin, end, event, thread, write_ctf, write_recording
from viewing import Viewer, as_text, viewing
from why_support import why


def counter(ts, name, value, tid=7):
    return Event(ts, name, {"value": value}, tid, "counter", None)


def small_recording():
    first = [
        begin(0, "http:request", path="<b>/a</b>"),
        begin(10, "db:query"),
        event(15, "cache:miss", key=2**63 - 1, sizes=[1, -2]),
        event(15, "cache:miss", key=2, sizes=[3, 4]),
        end(30, "db:query"),
        begin(40, "io:read", span_id=1),
        begin(45, "io:read", span_id=2),
        end(100, "http:request"),
        begin(110, "http:request", path="/b"),
    ]
    second = [counter(20, "pool:busy", 3, tid=8), end(50, "io:read", 8, span_id=1)]
    second += [counter(60, "pool:busy", -4, tid=8), end(70, "io:read", 8, span_id=2)]
    second += [end(120, "db:query", 8)]
    threads = [thread(5, "main"), thread(7, "web"), thread(8, "io")]
    return write_recording("trace.weft", {0: first, 1: second}, threads)


def test_a_recording_is_drawn_and_clicked_as_report_has_it():
    reported = as_text(events(small_recording()))
    at = collections.defaultdict(list)
    for line in reported:
        at[int(line["ts"])].append(line)
    with viewing() as viewer:
        assert (viewer.status["events"], viewer.status["end"]) == (len(reported), 120)
        assert sum(viewer.ask("density")["counts"]) == len(reported)
        names = {track["id"]: track["name"] for track in viewer.tracks}
        assert [(one["kind"], one["name"], names.get(one["parent"])) for one in viewer.tracks] == [
            ("machine", "db1", None),
            ("process", "main", "db1"),
            ("counter", "pool:busy", "main"),
            ("async", "io:read", "main"),
            ("thread", "web", "main"),
            ("thread", "io", "main"),
        ]
        web, reads, pool = viewer.track(tid=7), viewer.track(kind="async"), viewer.track(min=-4)
        assert viewer.lane(web, "spans") == [(0, 100, "http:request"), (110, 120, "http:request")]
        assert viewer.lane(web, "spans", 1) == [(10, 30, "db:query")]
        assert viewer.lane(reads, "spans") == [(40, 50, "io:read")]
        assert viewer.lane(reads, "spans", 1) == [(45, 70, "io:read")]
        assert viewer.lane(viewer.track(tid=8), "marks") == [
            (50, 50, "io:read"),
            (70, 70, "io:read"),
            (120, 120, "db:query"),
        ]
        values = viewer.window([pool])["items"][pool, "counter", 0]
        assert [(item.begin, item.duration, item.a) for item in values] == [
            (20, 40, 3),
            (60, 60, -4),
        ]
        (merged,) = viewer.window([pool], pixels=1)["items"][pool, "counter", 0]
        assert (merged.count, merged.a, merged.b) == (2, -4, 3)

        assert viewer.click(web, "spans", 50)["events"] == at[0] + at[100]
        assert viewer.click(reads, "spans", 60, row=1)["events"] == at[45] + at[70]
        assert viewer.click(pool, "counter", 61)["events"] == at[60]
        assert viewer.click(web, "marks", 17, tolerance=2)["events"] == at[15]
        assert viewer.click(web, "marks", 18, tolerance=2) is None
        unfinished = viewer.click(web, "spans", 115)
        assert (unfinished["unfinished"], unfinished["events"]) == (True, at[110])


def test_search_steps_through_what_the_filter_selects():
    small_recording()
    with viewing() as viewer:
        for text in ["cache:miss", "cache:miss: key == 2", "db:query,pool:busy", "io:read"]:
            selected = as_text([line for line in events("-F", text) if line["kind"] != "end"])
            assert selected and [hit["event"] for hit in viewer.hits(text)] == selected
            assert [hit["event"] for hit in viewer.hits(text, "previous")] == selected[::-1]
            assert all(hit["event"] in hit["item"]["events"] for hit in viewer.hits(text))
        start = {"direction": "next", "time": 0}
        assert "^" in viewer.ask("search", 400, filter="cache:miss: key >", **start)["error"]
        assert "cache:miss" in viewer.ask("search", 400, filter="cache:mis", **start)["error"]
        assert "kee" in viewer.ask("search", filter="cache:miss: kee > 1", **start)["warnings"][0]


def test_the_selection_options_narrow_the_view():
    options = [small_recording(), "-F", 'http:request: path == "/b"', "-F", "db:query"]
    with viewing(*options) as viewer:
        web = viewer.track(tid=7)
        assert viewer.status["events"] == stats(*options)["events"]
        assert viewer.lane(web, "spans") == [(110, 120, "http:request")]
        assert viewer.lane(web, "spans", 1) == [(10, 30, "db:query")]
        assert list(viewer.hits("cache:miss")) == []
    with viewing("--from", "10ns", "--to", "30ns") as viewer:
        assert viewer.origin == 10
        assert viewer.lane(viewer.track(tid=7), "spans") == [(0, 20, "db:query")]


def test_times_past_two_to_the_53rd_stay_exact():
    write_ctf("ctf", {0: [event(1, "a:b", n=1), event(4, "a:b", n=2)]})
    reported = events("ctf")
    assert float(reported[1]["ts"]) != reported[1]["ts"]
    with viewing("ctf") as viewer:
        track = viewer.track(tid=7)
        times = [viewer.origin + time for time, _, _ in viewer.lane(track, "marks")]
        assert times == [line["ts"] for line in reported]
        assert viewer.click(track, "marks", 3)["events"] == as_text(reported[1:])


def test_a_trace_too_long_for_a_browser_s_numbers_is_warned_of():
    write_recording("trace.weft", {0: [event(0, "a:b"), event(2**53 + 1, "a:b")]})
    with viewing() as viewer:
        assert "104 days" in viewer.status["problems"][0]["text"]
    with viewing("--from", "1ns") as viewer:
        assert viewer.status["problems"] == []


def test_a_spike_among_many_values_at_one_time_is_drawn():
    values = [counter(1, "a:level", value) for value in [1] * 5000 + [99, -5, 1]]
    write_recording("trace.weft", {0: values + [event(10**6, "a:b")]})
    with viewing() as viewer:
        track = viewer.track(kind="counter")
        pile, _ = viewer.window([track])["items"][track, "counter", 0]
        assert (pile.count, pile.a, pile.b) == (5002, -5, 99)


def test_why_tells_twin_spans_apart_by_their_track():
    twins = {tid - 7: [begin(0, "a:span", tid), end(10, "a:span", tid)] for tid in (7, 8)}
    with viewing(write_recording("trace.weft", twins)) as viewer:
        for tid in (7, 8):
            span = {"name": "a:span", "begin": 0, "duration": 10, "track": viewer.track(tid=tid)}
            assert viewer.ask("why", **span)["why"]["tid"] == tid


def test_spans_below_the_last_row_become_marks_and_can_still_be_found():
    ends = [end(199 - depth, "a:deep") for depth in reversed(range(100))]
    write_recording("trace.weft", {0: [begin(depth, "a:deep") for depth in range(100)] + ends})
    with viewing() as viewer:
        track = viewer.track(tid=7)
        for row in (0, 63):
            assert viewer.lane(track, "spans", row) == [(row, 199 - row, "a:deep")]
        assert [time for time, _, _ in viewer.lane(track, "marks")] == list(range(64, 136))
        deep = {"name": "a:deep", "begin": 90, "duration": 19}
        assert viewer.ask("span", **deep)["item"]["lane"] == "marks"
        assert viewer.ask("why", **deep)["why"]["duration_ns"] == 19


def test_a_trace_with_no_events_has_no_tracks():
    with viewing(write_recording("trace.weft")) as viewer:
        assert (viewer.tracks, viewer.status["events"], viewer.window([])["lanes"]) == ([], 0, [])
        assert viewer.ask("spans") == {"spans": []}


def test_the_scheduler_gives_states_arrows_and_the_answer_of_why():
    kernel = Kernel({7: "web", 8: "disk"})
    kernel.run(1, 0, 7)
    kernel.run(2, 1, 8)
    kernel.run(10, 0, 0, ASLEEP)
    kernel.wake(20, 1, 7, 0)
    kernel.run(23, 0, 7)
    kernel.run(30, 1, 0, ON_DISK)
    kernel.tick(40, 41, 1, wakes=8)
    kernel.run(42, 1, 8)
    kernel.with_program(begin(5, "http:request"), end(35, "http:request"))

    def in_ms(items):
        return [(first / MS, last / MS, name) for first, last, name in items]

    with viewing() as viewer:
        web, disk, cpu = viewer.track(tid=7), viewer.track(tid=8), viewer.track(cpu=1)
        assert in_ms(viewer.lane(cpu, "running")) == [(2, 30, 8), (42, 1000, 8)]
        assert in_ms(viewer.lane(cpu, "irq", 1)) == [(40, 41, "irq local_timer")]
        states = [(1, 10, "running"), (10, 20, "sleeping"), (20, 23, "runnable")]
        assert in_ms(viewer.lane(web, "state")) == states + [(23, 1000, "running")]
        assert (30, 40, "blocked") in in_ms(viewer.lane(disk, "state"))
        switches = as_text(events("-F", "sched_switch", "--cpu", 1))
        assert viewer.click(cpu, "running", 9 * MS)["events"] == switches[:2]

        by_disk = {"time": 20 * MS, "from": disk, "to": web, "runs_at": 23 * MS}
        by_timer = {"time": 40 * MS, "from": cpu, "to": disk, "runs_at": 42 * MS}
        assert viewer.ask("wakeups", track=web, from_=23 * MS, to=50 * MS)["wakeups"] == [by_disk]
        assert viewer.ask("wakeups", track=disk, from_=0, to=50 * MS)["wakeups"] == [
            by_disk,
            by_timer,
        ]

        (bucket,) = viewer.ask("histogram", name="http:request")["buckets"]
        answer = viewer.ask("why", name="http:request", **bucket["slowest"])
        (expected,) = why("--span", "http:request")
        for key in ("name", "tid", "duration_ns", "running_ns", "blocked_ns", "causes"):
            assert answer["why"][key] == expected[key]
        assert answer["why"]["ts"] == str(expected["ts"]) and "disk" in answer["text"]


def test_peers_show_their_clocks():
    own = {0: [event(0, "a:b"), event(9000, "a:b")]}
    recording = write_recording("trace.weft", own)
    clock = measured(
        [(100, 50), (5000, 80)], error_ns=[(100, 25), (2000, 700), (3000, 25), (5000, 25)]
    )
    add_peer(recording, "vm", {0: [begin(200, "a:open")]}, sync=clock, vcpu_threads=[900])
    add_peer(recording, "far", own, sync=unmeasured("it answered no probe"))
    with viewing() as viewer:
        host, vm, far = (viewer.track(kind="machine", name=name) for name in ("db1", "vm", "far"))
        tracks = {track["id"]: track for track in viewer.tracks}
        assert (tracks[vm]["parent"], tracks[far]["parent"]) == (host, None)
        assert {"guest": True, "synchronised": True}.items() <= tracks[vm]["peer"].items()
        assert not tracks[far]["peer"]["synchronised"] and "peer" not in tracks[host]
        samples = viewer.ask("sync", track=vm)["samples"]
        assert [(one["time"], one["offset_ns"]) for one in samples] == [(150, 0), (5080, 30)]
        assert [one["error_ns"] for one in samples] == [25, 25]
        assert tracks[vm]["peer"]["error_ns"] == 700
        (line,) = events("-F", "a:open")
        span = viewer.click(viewer.track(machine=vm, tid=7), "spans", line["ts"])
        # Nothing is known of a machine after its last event.
        assert (span["events"], span["duration"]) == ([as_text(line)], 0)


@pytest.mark.slow
def test_a_long_trace_with_many_threads_is_exact_at_every_zoom():
    chance = random.Random(1)
    streams, spans = {0: [begin(0, "a:all", 1)], 1: []}, collections.defaultdict(list)
    for cpu, stream in streams.items():
        now = 1
        for _ in range(80_000):
            tid = chance.choice([2, 2, 2, 2 + 2 * chance.randrange(1500)]) + cpu
            first = now + chance.choice([1] * 999 + [10**7])
            now = first + chance.randrange(1, 1000)
            stream += [begin(first, "a:span", tid, n=first), end(now, "a:span", tid)]
            spans[tid].append((first, now, "a:span"))
    streams[0] += [
        end(streams[0][-1].ts + 1, "a:all", 1),
        event(streams[0][-1].ts + 2, "a:last", 1),
    ]
    write_ctf("ctf", streams, wall=0, tracer="weft", per_packet=1000)

    with viewing("ctf", wait=False) as viewer:
        # Asked while the summary is being built, from several connections.
        def last_hit(_):
            own = Viewer(viewer.address)
            own.window([track["id"] for track in own.ask("tracks")["tracks"][:50]], 0, 10**9)
            return own.ask("search", filter="a:last", direction="next", time=1)["hit"]["time"]

        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            assert list(pool.map(last_hit, range(3))) == [streams[0][-1].ts] * 3
        viewer.wait()
        busy = viewer.track(tid=2)
        whole = viewer.window([busy], pixels=100)["items"][busy, "spans", 0]
        assert len(whole) <= 200 and sum(item.count for item in whole) == len(spans[2])
        for tid in [2, 3] * 5 + chance.sample(sorted(spans), 10):
            middle = chance.choice(spans[tid])[0]
            near = [span for span in spans[tid] if span[1] >= middle and span[0] <= middle + 5000]
            track = viewer.track(tid=tid)
            assert viewer.lane(track, "spans", begin=middle, end=middle + 5000) == near
            clicked = viewer.click(track, "spans", middle, tolerance=10**6)
            assert clicked["events"][0]["fields"] == {"n": str(middle)}
        outer = viewer.click(viewer.track(tid=1), "spans", viewer.status["end"] // 2)
        assert outer["events"] == as_text(events("ctf", "-F", "a:all"))

        rows = {row["name"]: row for row in viewer.ask("spans")["spans"]}
        for name, expected in stats("ctf")["spans"].items():
            assert expected.items() <= (rows[name] | {"open": 0}).items()
        durations = [last - first for own in spans.values() for first, last, _ in own]
        buckets = viewer.ask("histogram", name="a:span")["buckets"]
        assert sum(bucket["count"] for bucket in buckets) == len(durations)
        for bucket in buckets[::6]:
            within = [ns for ns in durations if bucket["from_ns"] <= ns < bucket["to_ns"]]
            assert (bucket["count"], bucket["slowest"]["duration"]) == (len(within), max(within))
            item = viewer.ask("span", name="a:span", **bucket["slowest"])["item"]
            assert {key: item[key] for key in ("begin", "duration")} == bucket["slowest"]


@pytest.mark.slow
@needs_samples
@pytest.mark.parametrize(
    "names",
    ["recorded/sched-v7-zstd.dat", "recorded/lost.dat", "recorded/pair-kvm/*.dat"]
    + ["recorded/lttng-discards", "ctf1/tc-many-threads", "ctf1/tc-perf-taskset2"],
)
def test_every_event_of_a_real_trace_is_drawn_once(names):
    paths = sorted(SAMPLES.glob(names))
    expected = stats(*paths)
    with viewing(*paths) as viewer:
        assert (viewer.status["events"], viewer.status["lost"]) == (
            expected["events"],
            expected["lost"],
        )
        ids = [track["id"] for track in viewer.tracks]
        marks = 0
        for at in range(0, len(ids), 256):
            lanes = viewer.window(ids[at : at + 256], pixels=20)["items"]
            marks += sum(item.count for key in lanes if key[1] == "marks" for item in lanes[key])
        assert marks == expected["events"]
