"""--when-full overwrite, and its saves."""

import json
import os
import re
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
    check_ticks,
    check_with_babeltrace,
    losses,
    named,
    needs_babeltrace,
    numbers,
    preloading,
    record,
    record_script,
    recorded_session,
    segment_of,
    status_of,
    total,
    wait_until,
)
from support import BIN, WEFT, events, not_sanitized, stats, weft

FLIGHT = ["--when-full", "overwrite", "--memory", "256K"]


def saves():
    return sorted(int(path.name) for path in Path("trace.weft/saves").glob("*"))


def manifest(number):
    return json.loads(Path(f"trace.weft/saves/{number}/weft.json").read_text())


@needs_babeltrace
def test_it_writes_nothing_until_asked_and_each_save_is_complete():
    with recorded_session(*FLIGHT) as session:
        session.do(f"cpu {CPUS[0]}", "name 1", "tick 100000", "sleep 250")
        assert [path.name for path in Path("trace.weft").glob("[!.]*")] == ["weft.json"]
        assert weft("save").stdout == "trace.weft/saves/1\n"
        session.do("tick 10")
        session.process.send_signal(signal.SIGUSR1)
        wait_until(lambda: saves() == [1, 2], "the second save")
        session.do("tick 10")
        assert "2 saves" in session.finish()

    for recording, emitted in (("saves/1", 100000), ("saves/2", 100010), (".", 100020)):
        lines = check_with_babeltrace(f"trace.weft/{recording}")
        kept = numbers(lines)
        assert kept == list(range(emitted - len(kept), emitted)) and len(kept) > 500
        assert lines[0]["fields"] == {"count": emitted - len(kept), "reason": "overwritten"}
        assert lines[0]["ts"] == 0 and {line["comm"] for line in lines[1:]} == {"name1"}
    assert "no stream lacks" in weft("stats", "trace.weft/saves/1").stdout


def test_a_crash_leaves_the_history_as_the_recording():
    record_script(f"tick 100000 raise {signal.SIGKILL.value}", *FLIGHT, status=137)
    lines = events()
    check_ticks(lines, 100000)
    assert numbers(lines)[-1] == 99999


def test_weft_save_merges_triggers_and_is_served_at_exit():
    with recorded_session(*FLIGHT) as session:
        session.pause()
        session.do("tick 3", "save 5", "tick 2")
        session.resume()
        assert "4 further triggers" in session.finish()
    assert saves() == [1] and manifest(1)["merged_triggers"] == 4
    assert numbers(events("trace.weft/saves/1")) == list(range(5))


def test_save_on_slow_spans_alone():
    rules = ["--save-on", "test:work > 50ms", "--save-on", "test:wrok>1ns"]
    with recorded_session(*rules) as session:
        session.pause()
        session.do("span 0", "span 25", "sleep 60", "span 60", "span 0", "tick 3")
        session.resume()
        wait_until(saves, "the save")
        summary = session.finish()
    assert "'test:wrok' matched no tracepoint\n  Did you mean 'test:work'?" in summary
    lines = events("trace.weft/saves/1")
    assert numbers(lines) == [0, 1, 2] and saves() == [1]
    # Any span may have been held up, so the trace says which were slow.
    times = [line["ts"] for line in named(lines, "test:work")]
    ms = [(end - begin) / 1e6 for begin, end in zip(times[::2], times[1::2], strict=True)]
    triggers = 1 + manifest(1)["merged_triggers"]
    assert len(ms) == 4 and sum(x > 51 for x in ms) <= triggers <= sum(x > 49 for x in ms)


def test_a_save_waits_for_what_follows_its_trigger():
    with recorded_session(*FLIGHT) as session:
        before = time.monotonic()
        session.do("save 1")
        wait_until(saves, "the save")
        assert time.monotonic() - before >= 0.1
        session.finish()


@pytest.mark.slow
def test_the_first_and_the_latest_saves_are_kept():
    with recorded_session(*FLIGHT) as session:
        for _ in range(20):
            weft("save")
        assert "Dropped 4 saves with 4 triggers" in session.finish()
    assert saves() == [*range(1, 9), *range(13, 21)]


def save_by(session, line):
    """Has the program trigger a save and write a third of a ring. Returns the number."""
    number = saves()[-1] + 1 if saves() else 1
    session.do(line)
    session.do("tick 2500")
    wait_until(Path(f"trace.weft/saves/{number}").exists, "the save", seconds=8)
    return number


def spans_in(number):
    lines = named(events(f"trace.weft/saves/{number}"), "test:work")
    return [line["fields"]["ms"] for line in lines if line["kind"] == "begin"]


@pytest.mark.slow
def test_the_slowest_trigger_and_a_persons_save_outlast_a_storm():
    with recorded_session(*FLIGHT, "--save-on", "test:work>1ms") as session:
        session.do(f"cpu {CPUS[0]}", "tick 100000")
        for _ in range(8):
            save_by(session, "span 2")
        # Its first save comes while it is open.
        slowest = len(saves()) + 2
        session.do("span 1500")
        wait_until(lambda: slowest in saves(), "the save at its end")
        asked = int(Path(weft("save").stdout.strip()).name)
        for _ in range(24):
            save_by(session, "span 2")
        summary = session.finish()
    assert {slowest, asked} <= set(saves()) and len(saves()) <= 25 and 1500 in spans_in(slowest)
    assert re.search(r"slowest trigger took [\d.]+ s, and is in trace.weft/saves/10\n", summary)
    dropped = 35 - len(saves())
    assert f"Dropped {dropped} saves with {dropped} triggers, the slowest of which" in summary


def test_a_throttled_trigger_is_saved_before_its_history_is_overwritten():
    with recorded_session(*FLIGHT) as session:
        session.do(f"cpu {CPUS[0]}", "tick 100000")
        # One failed save starts the throttling, as sixteen good ones do.
        Path("trace.weft/saves").touch()
        weft("save", status=1)
        Path("trace.weft/saves").unlink()
        session.do("span 0", "sleep 250")
        # The recorder sees the trigger only when all that follows it has been written.
        session.pause()
        session.do("save 1", "tick 2500")
        session.resume()
        wait_until(saves, "the save", seconds=8)
        assert spans_in(1) == [0]
        session.finish()


def test_the_slowest_save_stays_within_max_size():
    with recorded_session("--save-on", "test:work>1ms", "--max-size", "2M") as session:
        session.do("tick 200000")
        for line in ["span 2", "span 1000"] + 8 * ["span 2"]:
            save_by(session, line)
        summary = session.finish()
    assert re.search(rf"Dropped {10 - len(saves())} saves .* to keep to --max-size", summary)
    files = [path for path in Path("trace.weft").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) <= 2**21
    assert {2, 10} <= set(saves()) and 1000 in spans_in(2)


def test_saves_keep_to_max_size():
    with recorded_session("--when-full", "overwrite", "--max-size", "2M") as session:
        session.do("tick 200000")
        for _ in range(3):
            weft("save")
        session.finish()
    files = [path for path in Path("trace.weft").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) <= 2**21 and saves()[-1] == 3
    check_ticks(events("trace.weft/saves/3"), 200000)


@needs_babeltrace
@pytest.mark.parametrize("rounds", [3, pytest.param(15, marks=pytest.mark.slow)])
@pytest.mark.parametrize("buffers", ["per-cpu", "per-thread"])
def test_a_writer_that_overtakes_the_copy_tears_nothing(buffers, rounds):
    command = [WEFT, "record", *FLIGHT, "--buffers", buffers, EMIT, "1", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as recorder:
        try:
            segment_of()
            children = Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children")
            (program,) = children.read_text().split()
            wait_until(lambda: int(status_of(program, "Threads")) > 1, "the writer")
            paths = [weft("save").stdout.strip() for _ in range(rounds)]
        finally:
            recorder.terminate()
    for path in paths:
        lines = check_with_babeltrace(path)
        assert set(losses(lines)) <= {"overwritten"}
        # A torn copy would mix two laps, and n would jump back.
        check_ticks(lines, len(numbers(lines)) + sum(losses(lines).values()))


STOP_AT_FIRST_PACKET = """
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>
ssize_t pwrite(int fd, const void* data, size_t size, off_t at) {
  static int packets;
  if (size > 65536 && packets++ == 0) raise(SIGSTOP);
  return syscall(SYS_pwrite64, fd, data, size, at);
}
"""


@not_sanitized
def test_a_save_does_not_pause_the_program():
    recorder = [*preloading(STOP_AT_FIRST_PACKET), WEFT, "record"]
    # A ring under 384 KiB has no packet large enough to stop at.
    memory = f"{max(8, os.sysconf('SC_NPROCESSORS_CONF') // 2)}M"
    with Session(*recorder, "--when-full", "overwrite", "--memory", memory, SCRIPTED) as session:
        session.do(f"cpu {CPUS[0]}", "tick 200000")
        session.process.send_signal(signal.SIGUSR1)
        wait_until(lambda: status_of(session.process.pid, "State") == "T", "a save to be halfway")
        assert Path("trace.weft/.save/user").exists() and saves() == []
        session.do("tick 800000")  # more than a lap of the ring
        session.resume()
        session.finish()
    assert total() == 1_000_000 and total("trace.weft/saves/1") >= 200_000


def test_triggers_do_not_hammer_a_disk_that_failed():
    with recorded_session(*FLIGHT) as session:
        Path("trace.weft/saves").touch()
        session.do(*6 * ["save 1", "sleep 120"])
        summary = session.finish()
    # The first trigger, and the rest merged at the end.
    assert 1 <= summary.count("save 1 failed") <= 2 and "of the saves failed" in summary


def test_save_says_why_it_cannot():
    assert "does not exist" in weft("save", status=1).stderr
    with recorded_session() as session:
        assert "--when-full overwrite" in weft("save", status=1).stderr
        session.finish()
    assert "is finished" in weft("save", status=1).stderr
    with recorded_session(*FLIGHT) as session:
        session.kill()
        assert "weft recover" in weft("save", status=1).stderr
    weft("recover")


@pytest.mark.parametrize("what", ["hang", "id-hang"])
def test_a_span_that_hangs_is_saved_while_it_is_open(what):
    command = [WEFT, "record", "--save-on", "test:*>20ms", BIN / "slow", what, "100000"]
    with subprocess.Popen(command) as recorder:
        wait_until(Path("trace.weft/saves/1").exists, "the save")
        recorder.terminate()
    answer = json.loads(weft("why", "--format", "json", "trace.weft/saves/1").stdout)
    assert answer["open"] and answer["duration_ns"] > 20_000_000
    assert os.listdir("trace.weft/saves") == ["1"]


@pytest.mark.parametrize("watching", [[], ["--events-only"]])
@pytest.mark.parametrize("what", ["id-nap", "id-hang", "hang"])
def test_spans_with_an_id_and_those_open_at_the_end_trigger_saves(what, watching):
    quick = record(*watching, "--save-on", "test:slow>100s", BIN / "slow", what, 30)
    assert not Path("trace.weft/saves").exists() and "matche" not in quick.stderr
    record(*watching, "--replace", "--save-on", "test:slow>20ms", BIN / "slow", what, 150)
    answer = json.loads(weft("why", "--format", "json", "trace.weft/saves/1").stdout)
    assert answer["open"] == what.endswith("hang") and answer["duration_ns"] > 20_000_000


@pytest.mark.parametrize("watching", [[], ["--events-only"]])
@pytest.mark.parametrize("what", ["left-by-exit", "left-by-exec"])
def test_a_span_that_its_thread_has_left_triggers_no_save(what, watching):
    record(*watching, "--save-on", "test:slow>300ms", BIN / "slow", what, 700)
    assert not Path("trace.weft/saves").exists()
    assert "nanosleep" not in weft("why").stdout


def test_leaked_spans_cost_no_other_name_its_save():
    record("--save-on", "test:slow>20ms", BIN / "slow", "leaks", 40)
    assert stats("trace.weft/saves/1")["spans"]["test:slow"]["count"] == 1
