"""`weft export --format perfetto`. Loading a file runs Perfetto's own importer."""

import collections
from pathlib import Path

import pytest
from dat_builder import Dat, Format, Lost
from export_support import span_summaries, summary_of, tangled_recording
from peer_builder import KVM_ENTRY, KVM_EXIT, add_peer, measured, run_vcpu, unmeasured
from perfetto_import import BOOTTIME, REALTIME, load, machine_names
from perfetto_rpc import needs_perfetto
from recordings import record
from support import BIN, SAMPLES, events, needs_samples, stats, weft
from timelines import SWITCH, WALL, Loss, begin, end, event, note, switch, thread
from timelines import write_ctf, write_dat, write_recording

pytestmark = needs_perfetto


def export(*arguments, **options):
    weft("export", "--format", "perfetto", "-o", "out", *arguments, **options)
    return load("out")


def test_spans_nest_on_the_threads_of_a_process():
    io = [begin(100, "a:x", path="/a"), begin(100, "a:y"), event(150, "a:b", n=-1)]
    io += [end(300, "a:y"), end(300, "a:x"), begin(300, "a:y"), end(300, "a:y")]
    threads = [thread(5, "server"), thread(7, "io"), thread(8, "db")]
    write_recording("r", {0: io, 1: [begin(200, "a:x", tid=8)]}, threads)
    [host] = export("r")
    assert [(s.ts, s.duration, s.name, s.depth, s.track.tid, s.args) for s in host.slices] == [
        (0, 200, "a:x", 0, 7, {"path": "/a"}),
        (0, 200, "a:y", 1, 7, {}),
        (50, 0, "a:b", 2, 7, {"n": -1}),
        (100, None, "a:x", 0, 8, {}),
        (200, 0, "a:y", 0, 7, {}),
    ]
    assert (host.processes, host.threads) == ({5: "server"}, {7: (5, "io"), 8: (5, "db")})
    assert host.clocks == {BOOTTIME: 0, REALTIME: WALL + 100}
    assert machine_names("out") == ["db1"]


def test_overlapping_spans_get_as_few_tracks_as_they_need():
    items = [begin(0, "a:q", span_id=1), begin(10, "a:q", span_id=2), end(20, "a:q", 8, 1)]
    items += [begin(20, "a:q", span_id=3), end(30, "a:q", 8, 2), end(50, "a:q", 8, 3)]
    [host] = export(write_recording("r", {0: items}, [thread(7, "io"), thread(8, "db")]))
    found = [(s.ts, s.duration, s.depth, s.args["span_id"]) for s in host.slices]
    assert found == [(0, 20, 0, 1), (10, 20, 0, 2), (20, 30, 0, 3)]
    assert {s.track[1:4] for s in host.slices} == {("a:q", 5, None)}
    assert len({s.track for s in host.slices}) == 2


def test_two_traces_of_one_thread_do_not_tangle():
    one = write_ctf("one", {0: [begin(10, "a:x"), end(30, "a:x")]}, tracer="weft")
    two = write_ctf("two", {0: [begin(20, "a:y"), end(45, "a:y")]}, tracer="weft")
    [host] = export(one, two)
    assert [(s.name, s.duration) for s in host.slices] == [("a:x", 20), ("a:y", 25)]


@pytest.mark.parametrize("seed, selection", [(1, ""), (2, "-F a:x:n>200"), (3, "--cpu 1")])
def test_the_spans_are_those_of_stats(seed, selection):
    words = [tangled_recording("r", seed), *selection.split()]
    durations, unmatched = collections.defaultdict(list), collections.Counter()
    for piece in export(*words)[0].slices:
        if piece.duration is None or "weft_unmatched" in piece.args:
            unmatched[piece.name] += 1
        elif piece.name != "weft:lost":
            durations[piece.name].append(piece.duration)
    expected = stats(*words)
    assert {name: summary_of(each) for name, each in durations.items()} == span_summaries(expected)
    assert unmatched == {n: s["unmatched"] for n, s in expected["spans"].items() if s["unmatched"]}


def test_a_loss_is_drawn_and_ends_the_spans_that_it_cuts():
    items = [begin(0, "a:x"), Loss(10, 30, 5), end(40, "a:x")]
    write_recording("r", {1: items}, [thread(7, "io")])
    [host] = export("r", "--strict", status=4)
    assert [(s.ts, s.duration, s.track.name, s.args) for s in host.slices] == [
        (0, 10, "", {"weft_unmatched": "its end is missing"}),
        (10, 20, "Lost user events, CPU 1", {"count": 5, "reason": "full"}),
        (40, 0, "", {"weft_unmatched": "its begin is missing"}),
    ]


def test_counters_belong_to_their_process():
    def count(ts, name, value, tid=7):
        return event(ts, name, tid, value=value)._replace(kind="counter")

    items = [
        count(0, "a:n", 0),
        count(5, "a:n", -3, 8),
        count(6, "a:n", 4, 9),
        count(7, "a:f", 0.5),
    ]
    threads = [thread(7, "io"), thread(8, "db"), thread(9, "other", pid=9, vpid=9)]
    [host] = export(write_recording("r", {0: items}, threads))
    assert host.counters == {
        ("a:n", 5): [(0, 0), (5, -3)],
        ("a:n", 9): [(6, 4)],
        ("a:f", 5): [(7, 0.5)],
    }


def test_a_program_s_fields_keep_their_values():
    record("--events-only", BIN / "fields_cxx")
    [host] = export()
    args = {piece.name: piece.args for piece in host.slices}
    # Perfetto's queries end a text at a NUL, and have only signed integers.
    assert args["cxx:awkward"] == dict(nul="a", bad="\ufffd\ufffd", empty="", marker="(null)")
    assert b"a\0b" in Path("out").read_bytes()
    assert args["cxx:ranges"] == dict(
        vector=[1, -2, 3], array=[7, 8], plain=[0.5, 2], none="[]", bytes=[9]
    )
    assert args["cxx:small"] == dict(level=-2, constant=5, bits=6, yes=True, null=0)
    assert args["cxx:handoff"] == {"span_id": -1}
    record("--events-only", BIN / "fields_c", status=None)
    [text] = export()[0].named("c:text")
    assert (text.args["bytes"], text.args["null"]) == ("0001ff", "(null)")


def test_kernel_events_share_the_program_s_threads_and_times():
    write_recording("r", {0: [event(1500, "a:b")]}, [thread(7, "io")])
    cpus = [[switch(1000, 0, "swapper/0", 7, "io"), note(2000, 7, -4, b"hi\xff")]]
    write_dat("r/kernel.dat", cpus, {7: "io"})
    [host] = export("r")
    first, second = host.kernel
    assert first[:4] == (0, 0, 0, "sched_switch")
    assert list(first.fields.values()) == ["swapper/0", 0, 120, 1, "io", 7, 120]
    assert second == (1000, 0, 7, "note", {"value": -4, "text": "hi\ufffd"})
    assert (host.slices[0].ts, host.slices[0].track.tid, host.threads) == (500, 7, {7: (5, "io")})


def test_threads_are_named_without_scheduler_events():
    [host] = export(write_dat("k.dat", [[note(10, 7)]], {7: "io"}))
    assert host.threads == {7: (7, "io")}


SCHED_SWITCH = Format("sched:sched_switch", 300, SWITCH, '""')


@pytest.mark.parametrize(
    "release, stored, stated, written",
    [
        ("6.1.0", [0, 0x100, 0x80, 0x20, 0x40, 2], "6.1.0", [0, 0x100, 0x80, 0x20, 0x40, 2]),
        ("4.4.0", [0x800, 0x402], "4.4.0", [0x800, 0x402]),
        (None, [0x800, 0x402, 1], "4.14.0", [0x100, 0x80, 1]),
    ],
)
def test_task_states_fit_the_stated_release(release, stored, stated, written):
    dat = Dat([SCHED_SWITCH])
    if release:
        dat.option(5, f"Linux box {release} x86_64\0".encode())
    for ts, state in enumerate(stored):
        dat.add(100 + ts, SCHED_SWITCH, b"a", ts, 120, state, b"b", ts + 1, 120)
    [host] = export(dat.write())
    assert host.release == stated
    assert [item.fields["prev_state"] for item in host.kernel] == written


def test_a_second_instance_does_not_break_the_chain_of_switches():
    dat = Dat([SCHED_SWITCH])
    for instance in ("", "copy"):
        for tid in (1, 2):
            fields = b"a", tid, 120, 1, b"b", tid + 1, 120
            dat.add(100 * tid, SCHED_SWITCH, *fields, instance=instance)
    [host] = export(dat.write())
    assert host.runs[0] == [(100, 2), (200, 3)] and len(host.kernel) == 4


def test_interrupts_are_slices_and_end_at_a_loss():
    entry = Format("irq:irq_handler_entry", 1, [("int irq", 4), ("char name[8]", 8)], '""')
    timer = Format("irq_vectors:local_timer_entry", 2, [("int vector", 4)], '""')
    timer_exit = Format("irq_vectors:local_timer_exit", 3, [("int vector", 4)], '""')
    dat = Dat([entry, timer, timer_exit])
    dat.add(100, entry, 24, b"nvme0")
    dat.put(Lost(3))
    dat.add(200, timer, 236)
    dat.add(230, timer_exit, 236)
    [host] = export(dat.write())
    assert [piece[:3] for piece in host.kernel_slices] == [(100, 0, "IRQ (nvme0)")]
    [piece] = host.named("local_timer")
    assert (piece.ts, piece.duration, piece.track.name) == (200, 30, "Interrupt vectors, CPU 0")


def test_negative_times_are_moved():
    write_recording("r", {0: [event(500, "a:b")]})
    write_ctf("earlier", {0: [event(200, "a:early")]}, host="db1")
    result = weft("export", "--format", "perfetto", "-o", "out", "r", "earlier")
    assert "0.000000300 s later" in result.stderr
    [host] = load("out")
    assert [(s.ts, s.name) for s in host.slices] == [(0, "a:early"), (300, "a:b")]
    assert host.clocks[REALTIME] == WALL + 200


def test_peers_are_machines_on_the_host_s_clock():
    write_recording("r", {0: [event(1000, "a:host")]}, [thread(7, "io")])
    kernel = Dat([KVM_ENTRY, KVM_EXIT])
    run_vcpu(kernel, 900, 1100, 1800)
    kernel.write("r/kernel.dat")
    streams = {0: [begin(200, "a:x"), end(500, "a:x")]}
    sync = measured([(0, 1000), (10**6, 1000)], error_ns=50)
    add_peer("r", "vm", streams, sync=sync, vcpu_threads=[900], threads=[thread(7, "inner")])
    add_peer("r", "far", {0: [event(2000, "a:b")]}, sync=unmeasured("it answered no probe"))
    host, *peers = export("r")
    peers = dict(zip(machine_names("out")[1:], peers))
    assert [(s.ts, s.duration) for s in host.named("vm CPU 0")] == [(100, 700)]
    assert [(s.ts, s.duration) for s in peers["vm"].slices] == [(200, 300)]
    assert (host.threads[7], peers["vm"].threads[7]) == ((5, "io"), (5, "inner"))
    assert peers["vm"].counters == {("vm error_ns", None): [(200, 50), (500, 50)]}
    [flag] = peers["far (not synchronised)"].named("not synchronised")
    assert "it answered no probe" in flag.args["reason"]


def test_the_counter_of_the_bound_is_never_below_any_cpus():
    write_recording("r", {0: [event(0, "a:host")]})
    sync = measured([[(0, 0)], [(0, 0)]], protocol="kvm", per_cpu=True)
    sync["errors"] = [
        {"growth": 0.5, "points": [(0, 1), (700, 1)]},
        {"growth": 0, "points": [(0, 1), (300, 80), (400, 1)]},
    ]
    add_peer("r", "vm", {0: [event(100, "a:b"), event(901, "a:b")]}, sync=sync)
    [values] = export("r")[1].counters.values()
    assert values == [(100, 1), (300, 80), (400, 1), (700, 101), (901, 102)]


def test_it_replaces_its_own_file_but_no_other_that_starts_alike():
    write_recording("r", {0: [event(1, "a:b"), event(2, "a:c")]})
    export("r")
    assert [s.name for s in export("r", "-F", "a:c")[0].slices] == ["a:c"]
    Path("out").write_text("\nmy notes")
    weft("export", "--format", "perfetto", "-o", "out", "r", status=1)
    assert Path("out").read_text() == "\nmy notes"


SAMPLE_TRACES = [
    "recorded/sched-v6.dat",
    "recorded/lost.dat",
    "recorded/instances.dat",
    "recorded/syscalls.dat",
    "recorded/function.dat",
    "recorded/lttng-types",
    "recorded/lttng-discards",
    "recorded/pair-kvm/guest.dat recorded/pair-kvm/host.dat",
    "dat/trappy-trace.dat",
    "ctf1/bt-lttng-tracefile-rotation",
    "ctf1/barectf-dynamic-array-nested-5-uint8",
]


@pytest.mark.slow
@needs_samples
@pytest.mark.parametrize("names", SAMPLE_TRACES)
def test_real_traces_lose_nothing(names):
    paths = [SAMPLES / name for name in names.split()]
    machines = export(*paths)
    found = collections.Counter(
        (item.ts, item.name.split(":")[-1].removeprefix("irq_").removeprefix("power_"))
        for machine in machines
        for item in machine.kernel + machine.slices
    )
    expected = collections.Counter(
        (line.get("ts", 0), line["name"].split(":")[-1].removeprefix("irq_").removeprefix("power_"))
        for line in events(*paths)
        if line["kind"] != "lost"
    )
    assert expected and not expected - found


@needs_samples
def test_lttng_s_scheduler_events_become_the_kernel_s():
    words = [
        SAMPLES / "ctf1/bt-lttng-tracefile-rotation",
        "-F",
        "sched_switch",
        "-F",
        "sched_waking",
    ]
    [host] = export(*words)
    kernel = host.kernel
    theirs = next(line for line in events(*words) if line["name"] == "sched_switch")
    ours = next(item for item in kernel if item.name == "sched_switch")
    assert (ours.ts, ours.fields["next_pid"]) == (theirs["ts"], theirs["fields"]["next_tid"])
    idle = {item.fields["prev_prio"] for item in kernel if item.fields.get("prev_pid") == 0}
    assert idle == {120} and sum(map(len, host.runs.values())) > 1000
