"""A recorder that is killed or stopped, and a program that spoils the shared memory."""

import contextlib
import json
import mmap
import platform
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from recordings import (
    CPUS,
    EMIT,
    SCRIPTED,
    Session,
    babeltrace_counts,
    check_ticks,
    check_with_babeltrace,
    losses,
    needs_babeltrace,
    numbers,
    record,
    recorded_session,
    segment_of,
    total,
    wait_until,
)
from support import WEFT, events, needs_root, run, stats, weft


@needs_babeltrace
@pytest.mark.parametrize("mode", ["discard", "block", "overwrite"])
@pytest.mark.parametrize("buffers", ["per-cpu", "per-thread"])
def test_recover_adds_what_was_still_in_memory(mode, buffers):
    with recorded_session("--when-full", mode, "--buffers", buffers) as session:
        segment = segment_of()
        session.do("tick 20000", "sleep 150", "tick 5")
        assert "still being recorded" in weft("recover", status=1).stderr
        session.kill()
        session.do("name 2", "span 0", "tick 5")
        assert "weft recover" in weft("report", status=3).stderr
        assert "20,012 events, 0 lost" in weft("recover").stderr
        session.do("tick 100000")  # unrecorded, and unharmed
    *lines, rest = check_with_babeltrace()
    assert numbers(lines) == list(range(20010))
    assert rest["fields"] == {"count": None, "reason": "no_ring"}
    assert (lines[0]["comm"], lines[-1]["comm"]) == ("scripted", "name2")
    assert not segment.exists()
    assert "finished already" in weft("recover").stderr


@needs_babeltrace
@pytest.mark.parametrize("kills", [5, pytest.param(100, marks=pytest.mark.slow)])
def test_a_recorder_killed_at_any_moment(kills):
    chance = random.Random(kills)
    for _ in range(kills):
        shutil.rmtree("trace.weft", ignore_errors=True)
        mode = chance.choice(["discard", "block"])
        command = [WEFT, "record", "--when-full", mode, "--memory", "4M", EMIT, "2", "400000"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as recorder:
            # The program is running once its threads are known.
            wait_until(Path("trace.weft/threads.jsonl").exists, "the program")
            time.sleep(chance.uniform(0, 0.02))
            recorder.kill()
            assert recorder.stdout.read() == "800000\n"
        report = weft("stats", "--format", "json", status=None)
        assert report.returncode in (0, 3) and "packet" not in report.stderr
        assert babeltrace_counts() == stats(status=report.returncode)["events"]
        weft("recover")
        assert total() == 800_000
    assert babeltrace_counts() == stats()["events"]


@pytest.mark.parametrize("mode", ["discard", "overwrite"])
def test_a_stopped_recorder_stalls_nobody(mode):
    with recorded_session("--when-full", mode, "--memory", "256K") as session:
        session.pause()
        session.do("tick 1000000", "save 1")
        session.resume()
        session.finish()
    check_ticks(events(), 1_000_000)


@pytest.mark.parametrize("then", [signal.SIGCONT, signal.SIGKILL])
def test_blocked_writers_sleep_until_the_recorder_drains_or_dies(then):
    with recorded_session("--when-full", "block", "--memory", "256K") as session:
        session.pause()
        session.start("tick 50000")
        waiting = Path(f"/proc/{session.pid}/syscall")
        futex = {"x86_64": "202", "aarch64": "98"}[platform.machine()]
        wait_until(lambda: waiting.read_text().split()[0] == futex, "the futex")
        session.process.send_signal(then)
        assert session.process.stdout.readline().startswith("done")
        session.finish(status=0 if then == signal.SIGCONT else -signal.SIGKILL)
    weft("recover")
    lines = events()
    check_ticks(lines, 50000)
    assert set(losses(lines)) == (set() if then == signal.SIGCONT else {"full"})


def test_the_next_recorder_moves_stale_rings_out_of_memory():
    with recorded_session("-o", "kept", "--when-full", "overwrite") as session:
        segment = segment_of("kept")
        session.kill()
        session.do("tick 7")
        assert f"weft recover {Path('kept').resolve()}" in weft("doctor").stdout
        record("true")
        assert segment.exists()  # The program still writes to it.
    wait_until(lambda: record("true") and not segment.exists(), "the sweep")
    weft("recover", "kept")
    assert numbers(events("kept")) == list(range(7))
    assert sorted(path.name for path in Path("kept").iterdir()) == [
        "threads.jsonl",
        "user",
        "weft.json",
    ]


def test_the_rings_of_a_later_releases_recording_stay_in_memory():
    with recorded_session("--when-full", "overwrite") as session:
        segment = segment_of("trace.weft")
        session.kill()
        session.do("tick 7")
        manifest = Path("trace.weft/weft.json")
        own = manifest.read_text()
        manifest.write_text(json.dumps(json.loads(own) | {"version": 2}))
    record("-o", "other", "true")
    assert segment.exists()
    manifest.write_text(own)
    weft("recover", "trace.weft")
    assert numbers(events()) == list(range(7))


@needs_babeltrace
def test_rings_that_are_gone_become_a_loss_of_unknown_size():
    with recorded_session() as session:
        session.do("tick 3")
        wait_until(lambda: stats(status=3)["events"] == 3, "the flush")
        session.kill()
        for path in segment_of().parent.glob(segment_of().name + "*"):
            path.unlink()
    assert "is gone" in weft("recover").stderr
    lines = events()
    assert numbers(lines) == [0, 1, 2]
    assert [line["fields"] for line in lines if line["kind"] == "lost"] == [
        {"count": None, "reason": "damaged"}
    ]
    assert "discarded 1 packet" in run("babeltrace2", "trace.weft").stderr


def test_a_copy_of_a_running_recording_is_finished_without_its_rings():
    with recorded_session() as session:
        session.do("tick 3")
        wait_until(lambda: stats(status=3)["events"] == 3, "the flush")
        session.pause()
        shutil.copytree("trace.weft", "copy")
        session.resume()
        assert "is a copy of" in weft("recover", "copy").stderr
        session.do("tick 2")
        session.finish()
    assert (numbers(events("copy")), total()) == ([0, 1, 2], 5)


@contextlib.contextmanager
def small_disk():
    """Yields a 1 MB directory, and a function that enlarges it."""
    Path("disk").mkdir()
    script = f"mount -t tmpfs -o size=1M disk disk; exec {SCRIPTED}"
    with Session("unshare", "--mount", "sh", "-ec", script) as holder:
        enlarge = ["nsenter", "-m", "-t", holder.pid, "mount", "-o", "remount,size=64M"]
        yield Path(f"/proc/{holder.pid}/cwd/disk"), lambda: run(*enlarge, Path("disk").resolve())


@needs_root
@needs_babeltrace
def test_recover_counts_what_a_full_disk_had_refused():
    with small_disk() as (disk, enlarge):
        with recorded_session("-o", disk / "t", "--when-full", "block", "--memory", "1M") as s:
            s.do(f"cpu {CPUS[0]}", "tick 200000")
            s.kill()
        enlarge()
        weft("recover", disk / "t")
        assert total(disk / "t") == 200_000
        shutil.copytree(disk / "t", "trace.weft")
    assert babeltrace_counts() == stats()["events"] < 200_000


@needs_root
def test_a_recover_that_fills_the_disk_can_be_repeated():
    with small_disk() as (disk, enlarge):
        with recorded_session("-o", disk / "t") as session:
            session.kill()
            session.do("tick 200000")
        assert "No space left" in weft("recover", disk / "t", status=1).stderr
        enlarge()
        assert "200,000 events, 0 lost" in weft("recover", disk / "t").stderr
        assert stats("--strict", disk / "t")["events"] == 200_000


@needs_root
def test_a_flight_recorder_keeps_its_history_when_the_disk_is_full():
    with small_disk() as (disk, enlarge):
        with recorded_session("-o", disk / "t", "--when-full", "overwrite") as session:
            session.do("tick 200000")
            assert "weft recover" in session.finish(status=125)
        enlarge()
        weft("recover", disk / "t")
        assert stats("--strict", disk / "t")["events"] == 200_000


def scribble(path, chance):
    """Random bytes, mostly over what is in use: there they do the most harm."""
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        used = [at for at in range(0, len(memory), 4096) if any(memory[at : at + 64])]
        spared = 512 if chance.random() < 0.8 else 0  # so that the program keeps writing
        for _ in range(chance.choice([3, 30, 3000])):
            at = max(spared, chance.choice(used) + chance.randrange(chance.choice([128, 4096])))
            size = min(chance.choice([1, 8, 64, 10_000]), len(memory) - at)
            memory[at : at + size] = chance.randbytes(size)
        if chance.random() < 0.1:
            memory[:] = chance.randbytes(len(memory))


@needs_babeltrace
@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 80), marks=pytest.mark.slow)])
def test_scribbling_cannot_crash_the_recorder_or_make_the_trace_invalid(seeds):
    damaged = 0
    for seed in seeds:
        chance = random.Random(seed)
        mode = chance.choice(["discard", "overwrite"])
        buffers = chance.choice(["per-cpu", "per-thread"])
        with recorded_session("--when-full", mode, "--buffers", buffers, "--memory", "256K") as s:
            for _ in range(3):
                s.do(f"cpu {chance.choice(CPUS)}", "tick 1500", "text 40", "span 0")
                scribble(segment_of(), chance)
            s.do("tick 10000", "text 0")
            s.finish()
        counts = stats()
        assert babeltrace_counts() == counts["events"], seed
        damaged += any(line["fields"].get("reason") == "damaged" for line in events())
    assert damaged > 0
