"""perf.data files that are built by hand: order, mappings, losses and damage."""

import json
import os
import random
import subprocess
from pathlib import Path
from time import monotonic_ns

import pytest
from perf_builder import (
    BRANCHES,
    CPU,
    CPU_CLOCK,
    CYCLES,
    IN_KERNEL,
    IN_USER,
    KERNEL,
    PAGE_FAULTS,
    RAW,
    TIME,
    USER,
    USUAL,
    WRITE_BACKWARD,
    PerfData,
    padded,
)
from perf_support import build
from support import WEFT, events, needs, stats, weft
from viewing import viewing
from why_support import shares, why

MS = 1_000_000
TEXT = 0xFFFFFFFF81000000


def stacks(*arguments, **options):
    return [line["fields"]["stack"] for line in events(*arguments, **options)]


def folded(*arguments, **options):
    lines = weft("export", "--format", "folded", "-o", "-", *arguments, **options).stdout
    return {line.rsplit(" ", 1)[0]: int(line.split()[-1]) for line in lines.splitlines()}


def losses(*arguments, **options):
    found = (line for line in events(*arguments, **options) if line["kind"] == "lost")
    return [(one["ts"], one.get("cpu"), *one["fields"].values()) for one in found]


def in_rounds(rounds=6):
    data = PerfData()
    data.name(0, 7, "worker")
    for number in range(rounds):
        for cpu in (0, 1):
            for step in range(5):
                data.sample(1000 + 100 * number + 10 * step + cpu, 7, cpu=cpu)
        data.end_round()
    return data


@pytest.mark.parametrize("seed", range(8))
def test_any_rings_give_each_sample_once_in_order_with_the_mapping_of_its_time(seed):
    chance = random.Random(seed)
    data = PerfData((CPU_CLOCK, PAGE_FAULTS), order="<>"[seed % 2])
    rings, expected, pages, names = [[] for _ in range(3)], [], {1: {}}, {1: "first"}
    data.name(0, 1, "first")
    written = data.records
    for time in range(1, 2500):
        cpu, pid, what = chance.randrange(3), chance.choice(list(pages)), chance.random()
        data.records = rings[cpu]
        page, count = chance.randrange(1, 9), chance.randrange(1, 4)
        if what < 0.1:
            data.map(time, pid, page << 12, count << 12, f"/absent/{time}", offset=1 << 12)
            pages[pid] |= {page + i: f"{1 + i << 12:#x} ({time})" for i in range(count)}
        elif what < 0.11:
            data.fork(time, pid, time + 1)
            pages[time + 1], names[time + 1] = dict(pages[pid]), names[pid]
        elif what < 0.12:
            data.name(time, pid, f"from {time}", is_exec=True)
            pages[pid], names[pid] = {}, f"from {time}"
        else:
            kind = chance.randrange(2)
            data.sample(time, pid, page << 12, cpu, kind=kind)
            stack = pages[pid].get(page, hex(page << 12))
            expected.append((time, cpu, pid, names[pid], ("cpu-clock", "page-faults")[kind], stack))
        if chance.random() < 0.02 or time == 2499:
            for ring in rings:
                written += ring
                ring.clear()
    data.records = written
    path = data.write(pipe=seed % 4 > 1)
    start = chance.randrange(2500)
    for options, first in (((), 0), (("--from", f"{start}ns"), start)):
        got = [
            (*(line[key] for key in ("ts", "cpu", "tid", "comm", "name")), line["fields"]["stack"])
            for line in events(path, *options)
        ]
        assert got == [one for one in expected if one[0] >= first]


def test_a_caller_is_inside_its_call_and_numbers_after_the_last_frame_are_dropped():
    data = PerfData()
    data.map(1, 7, 0x1000, 0x1000, "/absent/program")
    data.sample(2, 7, chain=(IN_USER, 0x1010, 0x9000, 0x1021, 0x7777, 0))
    result = weft("report", data.write())
    assert "stack=0x10 (program) < 0x8fff < 0x20 (program)\n" in result.stdout
    assert "no names for the code of /absent/program" in result.stderr


def test_the_processor_s_list_of_calls_is_a_stack():
    data = PerfData(parts=USUAL | BRANCHES, branch_type=1 << 11 | 1 << 17)
    data.map(1, 7, 0x1000, 0x1000, "/absent/program")
    data.sample(2, 7, 0x1010, rest=data.pack("8Q", 2, 0, 0x1020, 0x1000, 0, 0x1030, 0x1018, 0))
    assert stacks(data.write()) == ["0x10 (program) < 0x20 (program) < 0x30 (program)"]


@pytest.mark.parametrize("moved", [0, 0x2000000])
def test_kernel_names_come_from_the_same_build_wherever_it_was_loaded(moved):
    module = 0xFFFFFFFFC0000000
    cache = Path(".debug/[kernel.kallsyms]", "ab" * 20)
    cache.mkdir(parents=True)
    symbols = [(0, "_text"), (0x100, "early"), (0x200, "late"), (0x300, "_etext")]
    (cache / "kallsyms").write_text(
        "".join(f"{TEXT + offset:x} T {name}\n" for offset, name in symbols)
        + f"{module:x} t in_place\t[my_fs]\n{module + 0x1000:x} t other\t[replaced]\n"
    )
    data = PerfData()
    data.map(0, -1, TEXT + moved, 1 << 24, "[kernel.kallsyms]_text", TEXT + moved, KERNEL)
    data.map(0, -1, module, 0x1000, "/lib/modules/my-fs.ko.xz", mode=KERNEL)
    data.map(0, -1, module + 0x1000, 0x1000, "[second]", mode=KERNEL)
    chain = (TEXT + moved + 0x200, TEXT + moved + 0x200, TEXT + moved + 0x401)
    data.sample(1, 7, chain=(IN_KERNEL, *chain, module + 9, module + 0x1009), mode=KERNEL)
    data.build_id("[kernel.kallsyms]", b"\xab" * 20)
    home = os.environ | {"HOME": os.getcwd()}
    assert stacks(data.write(), env=home)[0].split(" < ") == [
        "late ([kernel])",
        "early ([kernel])",
        f"{TEXT + moved + 0x400:#x} ([kernel])",
        f"{hex(module + 8) if moved else 'in_place'} ([kernel my_fs])",
        f"{module + 0x1008:#x} ([kernel second])",
    ]
    data.features.clear()
    data.build_id("[kernel.kallsyms]", b"\xcd" * 20)
    result = weft("report", data.write(), env=home)
    assert "late" not in result.stdout and "no names for the code of the kernel" in result.stderr


def test_cycles_become_time_and_count_once_beside_a_clock():
    data = PerfData((PAGE_FAULTS, CYCLES, CPU_CLOCK))
    data.name(0, 7, "worker")
    for burst in range(1, 5):
        for step in range(10):
            for kind in range(3):
                data.sample((100 * burst + step) * MS, 7, 0x10 + kind, period=2 * MS, kind=kind)
    assert folded(data.write()) == {"worker;0x11": 40_000}


def test_what_stands_for_no_time_is_named():
    data = PerfData((PAGE_FAULTS, (1, 10)))
    data.sample(1, 7)
    data.sample(2**64 - 2**32, 7, kind=1)
    result = weft("report", "--profile", data.write())
    assert "page-faults stand for no time" in result.stderr and "--off-cpu" in result.stderr
    assert len(events()) == 1


def test_a_file_without_times_still_has_a_profile():
    data = PerfData(parts=USUAL & ~TIME)
    data.name(0, 7, "worker")
    for _ in range(3):
        data.sample(0, 7, period=MS)
    assert folded(data.write()) == {"worker;0x1": 3000}
    assert "has no times" in weft("stats").stderr


@pytest.mark.parametrize("parts", [USUAL, USUAL & ~CPU])
def test_switch_records_give_the_states_of_threads_that_run_side_by_side(parts):
    data = PerfData(parts=parts)
    for tid, cpu in ((7, 0), (8, 1)):
        data.name(0, tid, f"thread{tid}")
        for ms, way in ((1, "in"), (3, "preempted"), (4, "in"), (5, "out"), (20, "in")):
            data.switch((ms + tid - 7) * MS + cpu, tid, way, cpu)
        data.sample(22 * MS, tid, cpu=cpu)
        data.news(4, data.pack("iiiiQ", tid, 1, tid, 1, 0), (24 + tid - 7) * MS + cpu, tid, cpu)
    data.write()
    for tid in (7, 8):
        (answer,) = why("--tid", f"thread{tid}")
        assert shares(answer, MS) == {"running": 7, "runnable": 1, "blocked": 15}
    profile = json.loads(weft("report", "--profile", "--format", "json").stdout)
    assert json.dumps(profile).count('"total_ns": 15000000') == 2
    with viewing() as viewer:
        states = viewer.lane(viewer.track(tid=7), "state")
        assert [end - begin for begin, end, _ in states] == [ms * MS for ms in (2, 1, 1, 15, 4)]


def switches():
    fields = ["u16 common_type", "u16 common_flags", "int common_pid"]
    fields += ["int prev_pid", "int prev_state", "int next_pid"]
    text, offset = "name: sched_switch\nID: 300\nformat:\n", 0
    for field in fields:
        size = 2 if "u16" in field else 4
        text += f"\tfield:{field};\toffset:{offset};\tsize:{size};\tsigned:0;\n"
        offset += size
    data = PerfData(((2, 300),), USUAL | RAW)
    data.describe_tracepoints("sched", text + '\nprint fmt: "to %d", REC->next_pid\n')
    data.name(0, 7, "worker")
    data.map(0, 7, 0x1000, 0x1000, "/absent/program")
    for ms, prev, state, following in ((1, 0, 0, 7), (2, 7, 1, 0), (9, 0, 0, 7), (10, 7, 0, 0)):
        raw = data.pack("IHHiiii", 20, 300, 0, prev, prev, state, following)
        data.sample(ms * MS, prev, chain=(IN_USER, 0x1000 + ms), rest=raw)
        # Each side's own record repeats what the tracepoint has said.
        data.switch(ms * MS + 1, prev, "out" if state else "preempted")
        data.switch(ms * MS + 2, following, "in")
    return data


def test_a_tracepoint_has_its_format_and_gives_its_stack_to_the_wait():
    data = switches()
    result = weft("report", "-N", data.write())
    assert "to 0 stack=0x2 (program)\n" in result.stdout
    assert "took only samples of" in result.stderr
    (answer,) = why("--tid", 7)
    assert shares(answer) == {"running": 2 * MS, "blocked": 7 * MS, "runnable": 1}
    assert folded() == {"worker;0x2;[blocked]": 7000}
    weft("export", "--format", "dat", "-o", "out.dat")
    assert why("out.dat", "--tid", 7)[0]["blocked_ns"] == 7 * MS

    Path("perf.data").write_bytes(data.content()[:-30])
    assert events(status=3)[0]["name"] == "tracepoint-300"


def test_a_loss_hides_the_time_since_its_cpu_s_last_event():
    data = PerfData()
    data.switch(1 * MS, 7, "in")
    data.switch(2 * MS, 7, "out")
    data.sample(3 * MS, 8, cpu=1)
    data.lose(9 * MS, 40)
    data.switch(10 * MS, 7, "in")
    data.switch(12 * MS, 7, "out")
    # perf's own total has those, and two that the kernel never told of.
    data.news(13, data.pack("Q", 42), 0)
    assert [loss[:4] for loss in losses(data.write())] == [
        (1 * MS, None, 2, "full"),
        (2 * MS, 0, 40, "full"),
    ]
    data.records.pop()
    (answer,) = why(data.write(), "--tid", 7)
    assert shares(answer, MS) == {"running": 3, "unknown": 8}
    assert "CPU:0 [40 EVENTS DROPPED]" in weft("report", "--strict", status=4).stdout


@pytest.mark.parametrize("pipe", [False, True])
def test_a_cut_file_gives_its_whole_records(pipe):
    data = in_rounds()
    content = data.content(pipe)
    Path("perf.data").write_bytes(content[: -8 - 2 * len(data.records[1]) - 5])
    lines = events(status=3)
    assert sum(line["kind"] != "lost" for line in lines) == 57
    assert [line["fields"]["reason"] for line in lines if line["kind"] == "lost"] == ["damaged"]
    assert "cut short" in weft("stats", status=3).stderr


def test_reading_goes_on_after_damage():
    data = in_rounds()
    data.records[25] = b"\xff" * len(data.records[25])
    data.records[40] = data.records[40][:-8] + data.pack("Q", 2**61)
    lines = events(data.write(), status=3)
    assert sum(line["kind"] != "lost" for line in lines) == 58
    assert [loss[2:4] for loss in losses(status=3)] == [(None, "damaged"), (1, "damaged")]
    assert "is damaged at byte" in weft("stats", status=3).stderr


@pytest.mark.parametrize("seed", range(4))
def test_changed_bytes_never_crash(seed):
    chance = random.Random(seed)
    data = in_rounds(2)
    data.map(1, 7, 0, 4096, "/absent")
    data.switch(2000, 7, "out")
    data.lose(2001, 3)
    data.build_id("/absent", b"1" * 20)
    commands = (["report"], ["report", "--profile"], ["why", "--tid", 7], ["stats"])
    for number in range(16):
        content = bytearray(data.content(pipe=seed % 2 == 1))
        for _ in range(chance.randrange(1, 12)):
            content[chance.randrange(8, len(content))] = chance.choice((0, 1, 9, 64, 128, 255))
        Path("perf.data").write_bytes(content)
        assert weft(*commands[number % 4], status=None).returncode in (0, 1, 3)


def compressed(plain, aligned):
    stream = subprocess.run(["zstd", "-c"], input=plain, capture_output=True, check=True).stdout
    data = PerfData()
    for at in range(0, len(stream), 101):
        piece = stream[at : at + 101]
        body = data.pack("Q", len(piece)) + piece + bytes(-len(piece) % 8)
        data.records.append(data.framed(83, body) if aligned else data.framed(81, piece))
    return data


@needs("zstd")
@pytest.mark.parametrize("aligned", [False, True])
def test_compressed_records_may_be_cut_anywhere(aligned):
    data = in_rounds(500)
    expected = weft("report", data.write()).stdout
    packed = compressed(b"".join(data.records), aligned)
    assert weft("report", packed.write()).stdout == expected
    del packed.records[-2:]
    assert 1000 < len(events(packed.write(), status=3)) < 5000


@needs("zstd")
def test_a_file_that_expands_too_far_is_refused():
    data = PerfData()
    path = compressed(data.framed(70, bytes(60_000)) * 3000, True).write()
    assert "which is weft's limit" in weft("stats", path, status=1).stderr


def test_names_stay_text():
    data = PerfData()
    data.name(0, 7, "a\x1b[2J;\n")
    data.map(1, 7, 0, 4096, "/absent/b\x1b]0;\n")
    data.sample(2 * MS, 7, period=MS)
    for command in (["report"], ["report", "--profile"], ["dump"], ["why", "--tid", 7]):
        result = weft(*command, data.write())
        assert "\x1b" not in result.stdout + result.stderr
    assert weft("report").stdout.count("\n") == 2


def test_a_header_that_describes_nothing_is_an_error():
    Path("perf.data").write_bytes(PerfData(kinds=()).content())
    assert "describes no events" in weft("stats", status=1).stderr


@pytest.mark.parametrize(
    "option, size",
    [("", 512), ("-m 2", 8), ("-m3", 16), ("--mmap-pages=32K", 32), ("--mmap-pages 1,8", 4)],
)
def test_a_full_ring_of_overwrite_has_lost_its_start(option, size):
    def rings(*counts):
        data = PerfData()
        data.flags.append(WRITE_BACKWARD)
        data.command(f"perf record --overwrite {option} -- program -m 64")
        for cpu, count in enumerate(counts):
            for step in range(count, 0, -1):
                data.sample((cpu + 1) * MS + step * MS, 7, cpu=cpu)
        assert len(data.records[0]) == 64
        return stats(data.write())["losses"]

    full = size * 1024 // 64
    assert rings(full - 2, full - 1) == []
    (loss,) = rings(5, full)
    assert (loss["reason"], loss["from"], loss["to"]) == ("overwritten", 2 * MS, 3 * MS)


@needs("gcc")
def test_a_pipe_gives_no_names_from_a_program_that_is_newer_than_its_samples():
    program = Path(build("program", "-Wl,--build-id=none")).resolve()
    status = program.stat()

    def names(time):
        data = PerfData()
        inode = os.major(status.st_dev), os.minor(status.st_dev), status.st_ino, 0
        body = data.pack("iiQQQIIQQII", 7, 7, 1 << 30, 1 << 20, 0, *inode, 5, 2)
        data.news(10, body + padded(str(program)), time, 7, misc=USER)
        data.sample(time, 7, ip=1 << 30 | int.from_bytes(program.read_bytes()[24:32], "little"))
        piped = subprocess.run([WEFT, "report", "-"], input=data.content(True), capture_output=True)
        return b"stack=_start" in piped.stdout

    assert names(monotonic_ns())
    # At the start of this boot, and long after the start of another.
    assert not names(1000) and not names(2**62)
