"""`weft stream` on real processes. Waits are for things to happen, never for a time to be met."""

import json
import os
import re
import signal
import subprocess
import time
from datetime import datetime
from pathlib import Path

import pytest
from recordings import SCRIPTED, pause, wait_until
from streams import (
    PATIENCE,
    WORKLOAD,
    check_order,
    next_event,
    private_kb,
    rest,
    streaming,
    summary_of,
)
from support import BIN, events, not_sanitized, weft

NO_RSEQ = {**os.environ, "GLIBC_TUNABLES": "glibc.pthread.rseq=0"}
ENDLESS = 2**31 - 1


def stream(*arguments, **options):
    output = weft("stream", "--format", "json", *arguments, **options).stdout
    return [json.loads(line) for line in output.splitlines()]


def lost_in(lines):
    return sum(line["fields"]["count"] for line in lines if line["kind"] == "lost")


# A rate that a sanitized weft cannot keep up with would put minutes of backlog before the event.
@pytest.mark.parametrize("rate", [0, 20_000])
@pytest.mark.parametrize("buffers", ["per-cpu", "per-thread"])
def test_one_event_on_a_quiet_cpu_comes_through_a_pipe(buffers, rate):
    with streaming("--buffers", buffers, WORKLOAD, "quiet", "user", rate) as process:
        for _ in range(3):
            process.stdin.write("1\n")
            assert any("live:quiet" in line for line in process.stdout)
        process.stdin.close()
        assert "live:quiet" not in process.stdout.read()
        assert process.wait() == 0


@pytest.mark.parametrize(
    "options, environment", [([], None), (["--buffers", "per-thread"], None), ([], NO_RSEQ)]
)
def test_the_sequence_is_that_of_a_recording(options, environment):
    def essence(lines):
        keys = ("host", "source", "cpu", "comm", "kind", "name", "span_id", "fields")
        return [[line.get(key) for key in keys] for line in lines]

    arguments = ["-C", "mono", *options, WORKLOAD, "relay", 600]
    live = stream(*arguments, env=environment)
    assert os.listdir() == []
    weft("record", *arguments, env=environment)
    assert len(live) == 600 * 5 - 1 + 299
    assert essence(sorted(live, key=lambda line: line["ts"])) == essence(events())
    check_order(live)
    assert 0 < live[0]["ts"] < PATIENCE * 10**9


@pytest.mark.parametrize("layout", ["text", "babeltrace"])
def test_lines_are_those_of_report(layout):
    def without_times_and_ids(text):
        lines = [line for line in text.splitlines() if not line.startswith("cpus=")]
        return [re.sub(r"^\[.*?\] \(.*?\)|-\d+ +| +\d+\.\d{6}:|vtid = \d+", "", x) for x in lines]

    arguments = ["-C", "mono", WORKLOAD, "relay", 8]
    live = weft("stream", "--format", layout, *arguments).stdout
    weft("record", *arguments)
    assert "leg" in live
    assert without_times_and_ids(live) == without_times_and_ids(
        weft("report", "--format", layout).stdout
    )


def test_times_are_nanoseconds_and_wall_times_are_now():
    with streaming("--wall", WORKLOAD, "quiet", "user", 0) as process:
        lines = []
        for _ in range(2):
            before = time.time()
            process.stdin.write("0\n")
            lines.append(next_event(process))
            wall = datetime.fromisoformat(lines[-1]["wall"]).timestamp()
            assert before - 0.01 < wall < time.time() + 0.01
            time.sleep(0.05)
        assert lines[1]["ts"] - lines[0]["ts"] > 50_000_000


def test_many_busy_threads_are_merged_whole_and_in_order():
    lines = stream("--when-full", "block", "--memory", "2M", WORKLOAD, "flood", 8, 10_000, -1)
    check_order(lines)
    assert sorted((x["fields"]["thread"], x["fields"]["n"]) for x in lines) == [
        (thread, n) for thread in range(8) for n in range(10_000)
    ]


def test_filters_and_globs():
    lines = stream("--filter", "relay:leg: n >= 4 && COMM == 'left'", WORKLOAD, "relay", 10)
    assert [line["fields"]["n"] for line in lines] == [4, 6, 8]
    lines = stream("-u", "relay:*", "-x", "*:leg,*:baton", WORKLOAD, "relay", 3)
    assert [line["fields"]["value"] for line in lines] == [0, 0.5, 1]
    result = weft("stream", "--filter", "relay:lag", WORKLOAD, "relay", 3)
    assert result.stdout == ""
    assert "did you mean relay:leg?" in result.stderr


def test_an_event_after_a_pause_wakes_the_stream():
    with streaming(WORKLOAD, "quiet", "user", 0) as process:
        process.stdin.write("0\n")
        next_event(process)
        maps = Path(f"/proc/{process.pid}/maps").read_text()
        with open(re.search(r"/dev/shm/weft-rings-\w+", maps)[0], "rb") as segment:

            def is_awaited():
                return os.pread(segment.fileno(), 1, 376) != b"\0"  # Header::awaits_event

            wait_until(is_awaited, "weft to ask for a wake-up")
            pause(process)
            time.sleep(0.2)  # Wherever weft was stopped, the next event now takes the slow path.
            process.stdin.write("0\n")
            wait_until(lambda: not is_awaited(), "the writer to ring the doorbell")
        process.send_signal(signal.SIGCONT)
        assert next_event(process)["name"] == "live:quiet"


def held_writer(**options):
    return streaming("-C", "mono", BIN / "live_held_writer", **options)


def test_a_preempted_writer_takes_a_new_time_and_is_not_late():
    with held_writer() as process:
        lines = [next_event(process), next_event(process)]
        process.stdin.close()
        lines += rest(process)
    assert [line["name"] for line in lines] == ["held:writer", "held:overtaker", "held:writer"]
    assert not any("late" in line for line in lines)
    check_order(lines)


def test_a_writer_without_rseq_holds_the_merge_for_a_second_and_is_then_late():
    started = time.monotonic()
    with held_writer(env=NO_RSEQ) as process:
        lines = [next_event(process), next_event(process)]
        assert time.monotonic() - started > 0.95
        process.stdin.close()
        lines += rest(process)
        assert "1 event came late" in process.stderr.read()
    assert [(line["name"], line.get("late")) for line in lines] == [
        ("held:writer", None),
        ("held:overtaker", None),
        ("held:writer", True),
    ]
    check_order(lines)


def test_a_thousand_brief_processes_all_appear_by_name():
    lines = stream(WORKLOAD, "processes", 1000)
    assert sorted(line["fields"]["n"] for line in lines) == list(range(1000))
    for line in lines:
        assert line["comm"] == f"brief{line['fields']['n']}"
        assert line["pid"] == line["tid"] == line["fields"]["pid"]


def test_a_stalled_consumer_does_not_stall_the_program_and_learns_of_the_gap():
    script = f"{WORKLOAD} flood 1 1000000 -1; touch done; read go; {WORKLOAD} relay 1"
    with streaming("--strict", "--memory", "2M", "sh", "-c", script) as process:
        wait_until(Path("done").exists, "the flood")
        lines = [next_event(process)]
        # The gap is reported without any later event to show it.
        total = lost_in(lines) or 1
        while total < 1_000_000:
            lines.append(next_event(process))
            total += lost_in(lines[-1:]) or 1
        process.stdin.close()
        after = rest(process)
        assert process.wait() == 4
        stderr = process.stderr.read()
    assert total == 1_000_000
    assert [line["name"] for line in after][-1] == "relay:baton"
    assert {line["fields"]["reason"] for line in lines if line["kind"] == "lost"} == {"full"}
    assert summary_of(stderr) == [total - lost_in(lines) + len(after), lost_in(lines)]
    check_order(lines + after)


@not_sanitized
def test_a_stalled_consumer_does_not_grow_memory():
    flood = f"{WORKLOAD} flood 1 3000000 -1"
    script = f"{flood}; touch first; read go; {flood}; {flood}; touch second; read go"
    with streaming("sh", "-c", script) as process:
        wait_until(Path("first").exists, "the flood")
        process.stdin.write("\n")
        wait_until(Path("second").exists, "the flood")
        # The events are 144 MB in the rings, and 1.3 GB as lines.
        assert private_kb(process) < 24_000


@pytest.mark.slow
@not_sanitized
def test_memory_is_flat_and_names_stay_right_while_names_come_and_go():
    # Each batch waits for the last, so that neither pipe fills.
    count, batch, right = 600_000, 5000, 0
    with streaming("-C", "mono", "sh", "-c", f"exec {SCRIPTED} >/dev/null") as process:
        for first in range(0, count, batch):
            process.stdin.write("".join(f"name {n} tick 1\n" for n in range(first, first + batch)))
            lines = (next_event(process) for _ in range(batch))
            right += sum(line.get("comm") == f"name{line['fields']['n']}" for line in lines)
        # Remembering every name would take about 200 MB.
        assert private_kb(process) < 100_000
        process.stdin.close()
        # A weft that is never up to date stops learning names for a while, and says so.
        assert right == count or "may lack their names" in process.stderr.read()


@pytest.mark.parametrize("rate", [0, 1_000_000])
def test_a_closed_pipe_ends_it_and_its_command(rate):
    with streaming(WORKLOAD, "quiet", "user", rate) as process:
        process.stdin.write("1\n")
        next_event(process)
        process.stdout.close()
        assert process.wait() == 0
        # The command holds this pipe for as long as it lives.
        assert "weft:" in process.stderr.read()


def test_ctrl_c_ends_it_after_the_last_events():
    script = f"trap '{WORKLOAD} relay 1; exit 7' INT; {WORKLOAD} flood 1 1 -1; read never"
    with streaming("sh", "-c", script) as process:
        assert next_event(process)["name"] == "live:flood"
        process.send_signal(signal.SIGINT)
        assert (len(rest(process)), process.wait()) == (4, 7)


def test_a_command_that_ends_slowly_after_ctrl_c_outlasts_the_consumer():
    ending = f"touch caught; read go; sleep 0.7; {WORKLOAD} flood 1 200000 -1; exit 7"
    script = f"trap '{ending}' INT; {WORKLOAD} flood 1 1 -1; read never"
    with streaming("--when-full", "block", "--memory", "1M", "sh", "-c", script) as process:
        next_event(process)
        process.send_signal(signal.SIGINT)
        process.stdout.close()
        wait_until(Path("caught").exists, "the signal")
        process.stdin.write("\n")
        assert process.wait() == 7


@pytest.mark.parametrize("stderr", [subprocess.PIPE, subprocess.STDOUT])
def test_ctrl_c_ends_it_while_the_consumer_is_stalled(stderr):
    script = f"{WORKLOAD} flood 1 50000 -1; touch done; exec cat"
    with streaming("sh", "-c", script, stderr=stderr) as process:
        wait_until(Path("done").exists, "the flood")
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
        lines = [json.loads(line) for line in process.stdout if line.startswith("{")]
        assert sorted(line["fields"]["n"] for line in lines)[0] == 0 < len(lines) < 50_000
        if process.stderr:
            assert summary_of(process.stderr.read()) == [len(lines), 50_000 - len(lines)]


def test_attaching_to_a_running_program():
    with subprocess.Popen([WORKLOAD, "quiet", "user", "500"], stdin=subprocess.PIPE) as program:
        wait_until(lambda: len(os.listdir(f"/proc/{program.pid}/task")) > 1, "the threads")
        with streaming("--attach", program.pid) as process:
            assert next_event(process)["pid"] == program.pid
            program.stdin.close()
            program.wait()
            check_order(rest(process))
            assert process.wait() == 0


def test_exit_statuses_are_those_of_record():
    weft("stream", "sh", "-c", "exit 3", status=3)
    weft("stream", "sh", "-c", "kill -KILL $$", status=137)
    weft("stream", "./absent", status=127)
    weft("stream", status=125)
    weft("stream", "--filter", "a: b >", "true", status=125)
    assert weft("stream", "-q", "--duration", "0.1", WORKLOAD, "flood", 1, ENDLESS, 1000)
    with open("/dev/full", "w") as full, streaming(WORKLOAD, "relay", 1, stdout=full) as process:
        assert process.wait() == 125
        assert "No space left" in process.stderr.read()


@pytest.mark.parametrize(
    "option",
    ["-o x", "--max-size 1G", "--save-on a:b>1s", "--when-full overwrite", "-m 64", "-a"]
    + ["--date", "--file-version 6", "--compression none", "-C counter"],
)
def test_options_that_mean_nothing_live_are_refused_by_name(option):
    stderr = weft("stream", *option.split(), "touch", "ran", status=125).stderr
    assert option.split()[0] in stderr.splitlines()[0]
    assert os.listdir() == []
