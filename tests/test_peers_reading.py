"""Reading recordings with peers, and trace-cmd's pairs of a host and a guest."""

import json
import random
import re
import shutil
from pathlib import Path

import dat_builder as dat
import pytest
from dat_builder import Dat, Lost
from dat_support import EVENT
from kernelshark import LEAD_NS
from peer_builder import KVM_ENTRY, KVM_EXIT, add_peer, measured, run_vcpu, unmeasured
from support import SAMPLES, events, needs, needs_samples, run, stats, weft
from timelines import WALL, Loss, begin, end, event, thread, write_recording

SECOND = 10**9


def kernel(*times, **settings):
    trace = Dat([EVENT, KVM_ENTRY, KVM_EXIT], **{"clock": "mono", **settings})
    for a, time in enumerate(times):
        time, cpu = time if isinstance(time, tuple) else (time, 0)
        trace.add(time, EVENT, a, 0, cpu=cpu)
    return trace


def host(*times, **manifest):
    return write_recording("trace.weft", {0: [event(ts, "h:e") for ts in times]}, **manifest)


def column(lines, *keys):
    return [tuple(line.get(key) for key in keys) for line in lines]


def dumped(*inputs, **options):
    return json.loads(weft("dump", "--format", "json", *inputs, **options).stdout)["peers"]


def test_a_peers_events_are_corrected_and_its_earliest_can_be_the_origin():
    sync = measured(
        [(50_000, -49_100), (60_000, -49_000)], [(50_000, 30), (55_000, 70)], growth=0.01
    )
    programs = {1: [event(50_000, "p:e"), event(55_000, "p:e")]}
    add_peer(host(1000, 7000), "vm", programs, kernel(52_000, 70_000), sync=sync)
    assert column(events(), "ts", "host", "source", "error_ns") == [
        (0, "vm", "user", 30),
        (100, "db1", "user", None),
        (2020, "vm", "kernel", 30),
        (5050, "vm", "user", 70),
        (6100, "db1", "user", None),
        (20_200, "vm", "kernel", 220),
    ]
    assert column(events("--from", "5050ns", "--to", "6000ns"), "ts") == [(5050,)]
    assert [line["ts"] for line in events("--raw-ts") if "error_ns" not in line][-1] == 70_000
    lines = weft("report").stdout.split("\n")[1:-1]
    assert [line[:5] for line in lines[:2]] == [" vm: ", "db1: "]


def test_each_vcpu_has_its_own_offset_and_the_recorders_scale():
    sync = measured([[(0, 400)], [(0, 800)]], protocol="kvm", per_cpu=True)
    programs = {0: [event(1000, "p:e")], 1: [event(1000, "p:e")]}
    recording = host(1000, mult=1, shift=1)
    add_peer(recording, "vm", programs, kernel((2000, 0), (2000, 1)), sync=sync, mult=7)
    assert column(events(), "ts", "error_ns") == [(0, None), (200, 0), (400, 0), (700, 0), (900, 0)]


def test_the_bound_of_an_event_without_a_cpu_covers_every_cpus_clock():
    lists = [[(0, 400), (5000, 400)], [(0, 800), (2000, 100), (5000, 100)]]
    sync = measured(lists, 3, "kvm", per_cpu=True)
    programs = {cpu: [event(1000, "p:e"), event(3000, "p:e")] for cpu in (1, -1)}
    add_peer(host(0), "vm", programs, sync=sync)
    assert column(events()[1:], "ts", "cpu", "error_ns") == [
        (1400, None, 403),
        (1800, 1, 3),
        (3100, 1, 3),
        (3400, None, 303),
    ]
    assert dumped()[0]["max_error_ns"] == 3


def test_a_peer_that_was_up_before_its_recorder_keeps_its_threads_names_in_order():
    threads = [thread(7, "before"), thread(7, "after", since=9150)]
    programs = {0: [event(9100, "p:e"), event(9200, "p:e")]}
    recording = host(0, mult=1, shift=2)
    add_peer(recording, "vm", programs, sync=measured([(0, -9000)]), threads=threads)
    assert column(events()[1:], "ts", "comm") == [(25, "before"), (50, "after")]


def test_where_a_step_makes_times_overlap_the_larger_bound_counts():
    sync = measured([(0, 0), (2000, -500), (3000, -500)], [(0, 900), (2000, 5), (3000, 5)], "kvm")
    times = [1900, 2100, 2600]
    add_peer(host(0), "vm", {cpu: [event(ts, "p:e")] for cpu, ts in enumerate(times)}, sync=sync)
    assert column(events()[1:], "ts", "error_ns") == [(1600, 900), (1900, 900), (2100, 5)]


def test_machines_do_not_share_threads_or_spans():
    recording = write_recording(
        "trace.weft", {0: [begin(100, "s:s"), end(900, "s:s")]}, [thread(7, "server")]
    )
    programs = {0: [event(5100, "p:e"), begin(5200, "s:s"), end(6000, "s:s"), Loss(6100, 6200, 3)]}
    threads = [thread(7, "before"), thread(7, "after", since=5150)]
    add_peer(recording, "vm", programs, sync=measured([(0, -5000)]), threads=threads)
    names = [line["comm"] for line in events() if line["kind"] != "lost"]
    assert names == ["server", "before", "after", "server", "after"]
    summary = stats()
    assert summary["spans"]["s:s"]["count"] == 2 and summary["spans"]["s:s"]["max_ns"] == 800
    assert column(summary["losses"], "host", "count", "from") == [("vm", 3, 1000)]
    profile = json.loads(weft("report", "--profile", "--format", "json").stdout)
    assert column(profile["pairs"], "host", "comm") == [("db1", "server"), ("vm", "after")]


@pytest.mark.parametrize(
    "wall, expected", [(WALL + 3000, 2500), (WALL + 86_400 * SECOND, -500), (0, -500)]
)
def test_an_unsynchronised_peer_goes_by_its_wall_clock_if_that_can_be_believed(wall, expected):
    add_peer(host(1000), "vm", {0: [event(1000, "p:e")]}, sync=unmeasured(), wall=wall, shift=1)
    by_host = dict(column(events(), "host", "ts"))
    assert by_host["vm"] - by_host["db1"] == expected and min(by_host.values()) == 0


def test_an_unsynchronised_peer_is_flagged_in_every_output():
    recording = host(1000)
    spans = {0: [begin(2000, "s:s"), end(2100, "s:s")]}
    add_peer(recording, "far", spans, kernel(3000), sync=unmeasured("no reply"))
    add_peer(recording, "near", {0: [event(4000, "p:e")]}, sync=measured([(0, 0)], 9))
    assert column(events(), "host", "unsynchronised", "error_ns") == (
        [("db1", None, None)] + 3 * [("far", True, None)] + [("near", None, 9)]
    )
    for command, count in [
        (["report"], 3),
        (["report", "--format", "babeltrace"], 3),
        (["stats"], 1),
        (["report", "--profile"], 1),
        (["dump"], 1),
    ]:
        result = weft(*command)
        assert result.stdout.count("not synchronised") == count, command
        assert "far is not synchronised: no reply" in result.stderr
    assert stats()["unsynchronised"] == ["far"]
    profile = json.loads(weft("report", "--profile", "--format", "json").stdout)
    assert profile["unsynchronised"] == ["far"]
    assert column(dumped(), "name", "unsynchronised") == [("far", True), ("near", None)]
    weft("export", "--format", "ctf", "-o", "out")
    assert column(events("out"), "ts", "host") == [(0, "db1")] + [
        (ts, "far (not synchronised)") for ts in (1000, 1100, 2000)
    ] + [(3000, "near")]


def test_a_peer_that_ended_early_or_is_not_listed_is_read_and_told_of():
    recording = host(1000)
    add_peer(recording, "vm", {0: [event(10, "p:e")]}, sync=measured([(0, 2000)]), ended_early="x")
    result = weft("report", status=3)
    assert "vm ended early: x" in result.stderr and "p:e" in result.stdout
    (recording / "peers.json").unlink()
    assert ("vm", True) in column(events(status=3), "host", "unsynchronised")


def test_a_name_in_the_list_cannot_lead_out_of_the_recording():
    recording = host(1000)
    write_recording("elsewhere", {0: [event(10, "p:secret")]})
    (recording / "peers").mkdir()
    peer = {"name": "../../elsewhere", "vcpu_threads": [], "ended_early": "", **measured([(0, 0)])}
    (recording / "peers.json").write_text(json.dumps([peer]))
    result = weft("report", status=3)
    assert "cannot be a peer's name" in result.stderr and "secret" not in result.stdout


def test_a_peers_absurd_time_does_not_move_the_origin():
    start = 1000 * SECOND
    recording = host(start, start + 50)
    manifest = json.loads((recording / "weft.json").read_text())
    manifest["clock"]["anchor"] = start
    (recording / "weft.json").write_text(json.dumps(manifest))
    programs = {0: [event(5, "p:e")], 1: [event(start - 10, "p:e")]}
    add_peer(recording, "vm", programs, sync=measured([(0, 0)]))
    assert [line["ts"] for line in events()] == [15 - start, 0, 10, 60]


def test_a_damaged_peer_costs_only_its_own_data():
    recording = host(0, 5000)
    add_peer(recording, "good", {0: [event(700, "p:e")]}, sync=measured([(0, 300)], 4))
    programs = {0: [event(2000 + n, "p:e", n=n) for n in range(20)]}
    bad = add_peer(recording, "bad", programs, kernel(3000, 3100), sync=measured([(0, 0)]))
    intact = [line for line in events() if line["host"] != "bad"]
    generator = random.Random(7)
    for path in sorted(path for path in bad.rglob("*") if path.is_file()):
        content = path.read_bytes()
        flipped = bytes(
            generator.randrange(256) if generator.random() < 0.02 else b for b in content
        )
        for damaged in (content[: len(content) // 2], flipped, generator.randbytes(300)):
            path.write_bytes(damaged)
            result = weft("report", "--format", "json", status=None)
            assert result.returncode in (0, 3), (path, result.stderr)
            lines = [json.loads(line) for line in result.stdout.split("\n") if line]
            assert [line for line in lines if line["host"] != "bad"] == intact, path
        path.write_bytes(content)
    (bad / "weft.json").write_text('{"version": 99}')
    assert len(events(status=3)) == len(intact) + 22
    shutil.rmtree(bad)
    assert events(status=3) == intact


def test_dump_gives_the_samples_and_counts_events_outside_their_windows():
    recording = host(0, has_kernel=True)
    own = kernel()
    for entered in (1000, 2000, 3000):
        run_vcpu(own, 900, entered, entered + 500)
    run_vcpu(own, 901, 1500, 2000, vcpu=1, cpu=1)
    own.put(Lost(4))
    run_vcpu(own, 900, 5000, 5500)
    own.write(recording / "kernel.dat")
    # Before the host's trace, inside twice, 20 and 200 outside, at an edge, and in the host's gap.
    guest = kernel(*(ts + 10_000 for ts in (500, 1200, 1520, 1800, 2000, 4000)), (11_700, 1))
    sync = measured([(10_000, -10_000), (20_000, -10_000)], 50, drift_ppm=1.5)
    add_peer(recording, "vm", kernel=guest, sync=sync, vcpu_threads=[900, 901])
    (peer,) = dumped()
    assert peer["windows"] == {"checked": 5, "outside": 2, "beyond_error": 1, "worst_ns": 200}
    assert column([peer], "protocol", "flags", "drift_ppm", "max_error_ns") == [("ptp", 1, 1.5, 50)]
    assert column(peer["cpus"][0]["samples"], "ts", "time", "offset", "error_ns") == [
        (0, 10_000, -10_000, 50),
        (10_000, 20_000, -10_000, 50),
    ]
    text = weft("dump").stdout
    for part in [
        "vm: a guest of db1",
        "ptp",
        "0x1 (interpolate)",
        "+1.500 ppm",
        "±50 ns",
        "2 of 5",
    ]:
        assert part in text


def test_dump_gives_the_clock_of_a_peer_without_events():
    add_peer(host(1000), "vm", sync=measured([(50, 2000), (90, 2000)], 7))
    (peer,) = dumped()
    assert column(peer["cpus"][0]["samples"], "ts", "error_ns") == [(1050, 7), (1090, 7)]


def test_a_stay_that_another_host_cpu_has_lost_puts_no_event_outside():
    recording = host(0, has_kernel=True)
    own = kernel()
    for entered in (1000, 3000, 5000):
        run_vcpu(own, 900, entered, entered + 500)
    own.add(1600, EVENT, 0, 0, cpu=1)
    own.put(Lost(2), cpu=1)
    own.add(4000, EVENT, 0, 0, cpu=1)
    own.write(recording / "kernel.dat")
    guest = kernel(1200, 2200, 5200)
    add_peer(recording, "vm", kernel=guest, sync=measured([(0, 0)]), vcpu_threads=[900])
    assert dumped()[0]["windows"] == {"checked": 2, "outside": 0, "beyond_error": 0, "worst_ns": 0}


def test_trace_cmds_guest_is_named_by_its_host_and_flagged_if_it_has_no_samples():
    own, guest = kernel(1000), kernel(50)
    own.option(dat.TRACEID, own.pack("Q", 0x1234))
    own.option(dat.GUEST, b"vm1\0" + own.pack("QIIi", 0xABC, 1, 0, 900))
    guest.option(dat.TRACEID, guest.pack("Q", 0xABC))
    pair = own.write("host.dat"), guest.write("guest.dat")
    assert column(events(*pair), "host", "unsynchronised") == [("vm1", True), (None, None)]
    guest.time_shift([[(0, 2000, 1, 0), (10**6, 1990, 1, 0)]], 1)
    guest.write("guest.dat")
    assert column(events(*pair), "ts", "unsynchronised", "error_ns")[1] == (2050, None, None)
    (peer,) = dumped(*pair)
    assert peer["vcpu_threads"] == [900] and peer["drift_ppm"] == pytest.approx(10, rel=1e-4)
    assert [sample["moved_ns"] for sample in peer["cpus"][0]["samples"]] == [0, -10]


def their_times(*paths):
    """(file, CPU, thread, nanoseconds, event) of each line that trace-cmd prints."""
    text = run("trace-cmd", "report", "-t", *(w for path in paths for w in ("-i", path))).stdout
    lines = re.findall(r"^ *(\S+): .*?-(\d+) +\[(\d+)\] *([\d.]+): (\w+):", text, re.M)
    return [
        (f, int(cpu), int(tid), int(t.replace(".", "")), name) for f, tid, cpu, t, name in lines
    ]


@pytest.mark.slow
@needs_samples
@needs("trace-cmd")
@pytest.mark.parametrize("protocol", ["kvm", "ptp"])
def test_the_count_for_a_real_pair_follows_from_trace_cmds_report(protocol):
    pair = [SAMPLES / f"recorded/pair-{protocol}/{name}.dat" for name in ("host", "guest")]
    (peer,) = dumped(*pair)
    lines, outside = their_times(*pair), 0
    for vcpu, host_thread in enumerate(peer["vcpu_threads"]):
        left_at, waiting = None, []
        for file, cpu, tid, ts, name in lines:
            if file == "guest.dat" and cpu == vcpu and left_at is not None and ts > left_at:
                waiting.append(ts)
            elif file == "host.dat" and tid == host_thread and name in ("kvm_entry", "kvm_exit"):
                outside += sum(name == "kvm_entry" and each < ts for each in waiting)
                left_at, waiting = ts if name == "kvm_exit" else None, []
    assert peer["windows"]["outside"] == outside and peer["windows"]["checked"] > 100
    assert (outside == 0) == (protocol == "kvm")


def joined(recording):
    """Has weft finish the recording, which is when it writes the files' clock options."""
    manifest = json.loads((recording / "weft.json").read_text())
    (recording / "weft.json").write_text(json.dumps({**manifest, "finished": False}))
    weft("recover", recording)
    paths = {"db1": recording / "kernel.dat"}
    paths.update({path.parent.name: path for path in recording.glob("peers/*/kernel.dat")})
    return [shutil.copy(path, name) for name, path in paths.items()]


@needs("trace-cmd")
@pytest.mark.parametrize(
    "settings", [{}, {"compression": "zstd"}, {"version": 6}, {"endian": "big"}], ids=str
)
def test_trace_cmd_prints_wefts_times_for_a_day_of_drift(settings):
    start, day = 7 * 10**15, 86_400 * 3 * SECOND
    recording = write_recording("trace.weft", mult=1431655765, shift=32, has_kernel=True)
    own = kernel(start + 900, start + day, **settings)
    own.option(dat.TSC2NSEC, own.pack("IIQ", 5, 0, 17))
    own.option(dat.OFFSET, "-85")
    own.write(recording / "kernel.dat")
    times = [(10**12 + day * n // 7, n % 2) for n in range(8)]
    offset = start - 10**12
    drifting = measured([(10**12, offset), (10**12 + day, offset - day // 10_000)], 40)
    add_peer(recording, "vm", None, kernel(*times, **settings), sync=drifting, vcpu_threads=[9, 8])
    steps = [[(0, offset + 60), (day // 2, offset + 6000), (2 * day, 0)], [(0, offset + 90)]]
    stepping = measured(steps, protocol="kvm", per_cpu=True)
    add_peer(recording, "exact", None, kernel(*times, **settings), sync=stepping)
    wall = WALL + start // 3
    add_peer(recording, "far", None, kernel(start // 3, **settings), sync=unmeasured(), wall=wall)
    before = events()
    files = joined(recording)
    assert events() == before and column(before, "ts", "host")[0][0] == 0

    ours = sorted(column(before, "host", "ts"))
    theirs = sorted((file, ts - LEAD_NS) for file, _, _, ts, _ in their_times(*files))
    plain = events(*files)
    for other in (theirs, sorted((line.get("host", "db1"), line["ts"]) for line in plain)):
        assert [name for name, _ in other] == [name for name, _ in ours]
        # The guess for a peer without samples has a rate of limited precision.
        assert all(abs(a[1] - b[1]) <= (10 if a[0] == "far" else 2) for a, b in zip(ours, other))
    flags = set(column(plain, "host", "unsynchronised", "error_ns"))
    assert flags == {(None, None, None), ("vm", None, 40), ("exact", None, 0), ("far", True, None)}
    options = run("trace-cmd", "dump", "--options", "-i", files[0]).stdout
    assert options.count("Option GUEST") == 3 and options.count("Option TSC2NSEC") == 1


def test_a_damaged_list_of_peers_does_not_stop_a_recovery():
    recording = write_recording("trace.weft", has_kernel=True)
    kernel(1000).write(recording / "kernel.dat")
    add_peer(recording, "vm", None, kernel(2000), sync=measured([(0, 5)]))
    (recording / "peers.json").write_text("")
    joined(recording)
    assert column(events(), "host", "unsynchronised") == [("db1", None), ("vm", True)]
    assert "peers.json is damaged" in weft("report").stderr


def test_a_peers_file_that_is_cut_short_is_left_as_it_is():
    recording = write_recording("trace.weft", has_kernel=True)
    kernel(1000).write(recording / "kernel.dat")
    directory = add_peer(recording, "vm", None, kernel(10, 20, version=6), sync=measured([(0, 5)]))
    cut = (directory / "kernel.dat").read_bytes()[:-3000]
    (directory / "kernel.dat").write_bytes(cut)
    joined(recording)
    assert Path("vm").read_bytes() == cut
    assert [line["ts"] for line in events("db1")] == [985]


def test_a_peers_directory_alone_keeps_its_own_clock_and_its_file_exports_with_its_bound():
    recording = write_recording("trace.weft", has_kernel=True)
    kernel(1000).write(recording / "kernel.dat")
    programs = {0: [event(30, "p:e")]}
    directory = add_peer(recording, "vm", programs, kernel(10, 50), sync=measured([(0, 5000)], 7))
    joined(recording)
    assert column(events(directory), "ts", "source") == [
        (0, "kernel"),
        (20, "user"),
        (40, "kernel"),
    ]
    weft("export", "--format", "dat", "-o", "own.dat", recording)
    weft("export", "--format", "dat", "-o", "peer.dat", directory / "kernel.dat")
    assert column(events("own.dat", "peer.dat"), "ts", "host", "error_ns") == [
        (0, None, None),
        (4010, "vm", 7),
        (4050, "vm", 7),
    ]


@needs("trace-cmd")
def test_files_in_wefts_own_layout_are_amended_in_place_and_can_be_again():
    recording = write_recording("trace.weft", has_kernel=True)
    directory = add_peer(recording, "vm", sync=measured([(0, 500)]))
    for place, times in [(recording, [1000]), (directory, [10, 900])]:
        weft("export", "--format", "dat", "-o", place / "kernel.dat", kernel(*times).write())
    inode = (directory / "kernel.dat").stat().st_ino
    for _ in range(2):
        lines = their_times(*joined(recording))
        assert [(line[0], line[3]) for line in lines] == [("vm", 20), ("db1", 510), ("vm", 910)]
    assert (directory / "kernel.dat").stat().st_ino == inode
