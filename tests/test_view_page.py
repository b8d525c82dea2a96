"""The page of `weft view` in Chromium. The traces are made here; the checks are in browser/."""

import os

import pytest
from dat_builder import Dat, Format
from peer_builder import add_peer, measured, unmeasured
from recordings import record, wait_until
from support import BIN, ROOT, SAMPLES, WEFT, events, needs, needs_samples, run
from timelines import SWITCH, Event, Loss, begin, end, event, thread, write_recording
from viewing_traces import write_crowd, write_dead_peer, write_robbed_guest, write_shop

pytestmark = [
    pytest.mark.slow,
    needs("chromium"),
    needs("node"),
    pytest.mark.skipif(
        not (ROOT / "node_modules/playwright-core").is_dir(), reason="no Playwright: run npm ci"
    ),
]

MS = 10**6
SCHED_SWITCH = Format("sched:sched_switch", 300, SWITCH, '"next=%d", REC->next_pid')
SCHED_WAKING = Format(
    "sched:sched_waking",
    301,
    [("char comm[16]", 16), ("pid_t pid", 4), ("int prio", 4), ("int target_cpu", 4)],
    '"pid=%d", REC->pid',
)


def in_browser(suite):
    environment = {**os.environ, "WEFT": str(WEFT), "WEFT_SAMPLES": str(SAMPLES)}
    script = ROOT / f"tests/browser/{suite}.test.js"
    result = run("node", script, env=environment, status=None, timeout=1500)
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_recording():
    def has_several_writes():
        record("--when-full", "block", "--", BIN / "kv_server", 1)
        return len(events("-F", 'kv:request: method == "PUT"')) > 2

    wait_until(has_several_writes, "the server to do some work", seconds=300)
    in_browser("recording")


def test_controls_and_states():
    def counter(ts, value):
        return Event(ts, "app:depth", {"value": value}, 7, "counter", None)

    chosen = [
        event(0, "app:start"),
        begin(10 * MS, "app:outer", id=1, path="/a"),
        begin(12 * MS, "app:job", span_id=9),
        counter(14 * MS, 50),
        begin(15 * MS, "app:inner", key=7),
        event(18 * MS, "app:note", big=2**53 + 1),
        end(21 * MS + 123, "app:inner"),
        counter(25 * MS, 100),
        end(30 * MS, "app:outer"),
        end(33 * MS, "app:job", tid=8, span_id=9),
        event(
            35 * MS, "app:text", 8, markup="<img src=x onerror=alert(1)>", control="a\x1b[2J\u202eb"
        ),
        Loss(60 * MS, 70 * MS, 42),
        event(100 * MS, "app:stop"),
    ]
    threads = [thread(7, "worker"), thread(8, "<b>bold</b>")]
    write_recording("chosen.weft", {0: chosen}, threads)
    write_recording("unfinished.weft", {0: chosen}, threads, finished=False)
    write_recording("empty.weft", {})

    tids = range(10, 3001)
    spans = [(begin(n * MS, "app:work", n, n=n), end(n * MS + 500, "app:work", n)) for n in tids]
    write_recording("many.weft", {0: sum(spans, ())}, [thread(n, f"t{n}") for n in tids])
    in_browser("controls")


def test_a_host_and_its_guest():
    names = {0: "swapper", 7: "server", 8: "holder"}
    kernel = Dat([SCHED_SWITCH, SCHED_WAKING], clock="mono", cmdlines="7 server\n8 holder\n")

    def switch(ms, old, new):
        fields = names[old].encode(), old, 120, 1, names[new].encode(), new, 120
        kernel.add(ms * MS, SCHED_SWITCH, *fields, pid=old)

    switch(0, 0, 7)
    switch(12, 7, 8)
    kernel.add(20 * MS, SCHED_WAKING, b"server", 7, 120, 0, pid=8)
    switch(23, 8, 7)
    switch(35, 7, 0)
    switch(50, 0, 8)
    requests = [begin(2 * MS, "app:request"), end(3 * MS, "app:request")]
    requests += [begin(10 * MS, "app:request"), end(30 * MS, "app:request")]
    threads = [thread(7, "server"), thread(8, "holder")]
    host = write_recording("pair.weft", {0: requests}, threads, has_kernel=True)
    kernel.write(host / "kernel.dat")

    # The guest's clock is 5 s ahead, and wanders.
    ahead = 5000 * MS
    drift = [(0, 0), (20 * MS, 600), (40 * MS, 300)]
    sync = measured([(ahead + time, offset - ahead) for time, offset in drift], error_ns=250)
    query = [begin(ahead + 14 * MS, "db:query", 40, rows=3), end(ahead + 18 * MS, "db:query", 40)]
    add_peer(host, "vm", {0: query}, threads=[thread(40, "sql")], sync=sync, vcpu_threads=[900])
    add_peer(host, "adrift", {0: [event(5 * MS, "db:tick")]}, sync=unmeasured())
    in_browser("pair")


def test_answers_and_missing_data():
    write_shop("shop.weft")
    write_shop("slower.weft", lookup_ms=8)
    write_crowd("crowd.weft")
    write_dead_peer("dead.weft")
    write_robbed_guest()
    os.rename("trace.weft", "robbed.weft")
    streams = {0: [event(n * MS // 10, "a:b", n=n) for n in range(120)]}
    streams[1] = [Loss(2 * MS, 3 * MS, 5), Loss(3 * MS + 1, 4 * MS, 7), event(100 * MS, "a:b")]
    cut = write_recording("cut.weft", streams, [thread(7, "web")]) / "user/cpu0_0"
    os.truncate(cut, cut.stat().st_size - 200)
    in_browser("answers")


@needs_samples
def test_other_tools_traces():
    in_browser("samples")
