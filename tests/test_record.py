"""`weft record`: options, losses, statuses and messages."""

import json
import os
import re
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest
from recordings import (
    AWKWARD,
    CPUS,
    EMIT,
    NO_RSEQ,
    SCRIPTED,
    Session,
    babeltrace_counts,
    check_ticks,
    check_with_babeltrace,
    in_private_mounts,
    is_running,
    losses,
    needs_babeltrace,
    numbers,
    preloading,
    record,
    record_script,
    recorded_session,
    segment_of,
    total,
    wait_until,
)
from support import BIN, WEFT, events, needs_root, not_sanitized, run, stats, weft


@needs_babeltrace
@pytest.mark.parametrize("mode", ["discard", "block", "overwrite"])
@pytest.mark.parametrize(
    "rings", [["--"], ["--buffers", "per-thread", "--"], ["-C", "mono", "--", *NO_RSEQ]], ids=str
)
def test_recorded_plus_lost_is_emitted(mode, rings):
    record("--when-full", mode, "--memory", "256K", *rings, EMIT, 3, 8000)
    lines = check_with_babeltrace()
    check_ticks(lines, 24000)
    allowed = {"discard": {"full"}, "block": set(), "overwrite": {"overwritten"}}[mode]
    assert set(losses(lines)) <= allowed | ({"no_ring"} if mode != "block" else set())
    assert stats()["lost"] == sum(losses(lines).values())


@needs_babeltrace
@pytest.mark.parametrize("buffers", ["per-cpu", "per-thread"])
def test_a_loss_shows_where_it_happened(buffers):
    with recorded_session("--memory", "128K", "--buffers", buffers, "--strict") as session:
        session.do(f"cpu {CPUS[0]}")
        session.pause()
        session.do("tick 200000")
        session.resume()
        wait_until(lambda: stats(status=3)["events"] > 0, "the drain")
        session.do("sleep 200", "tick 10")
        summary = session.finish(status=4)
    lines = check_with_babeltrace()
    check_ticks(lines, 200010)
    (gap,) = [i for i, line in enumerate(lines) if line["kind"] == "lost"]
    assert numbers(lines[:gap]) == list(range(gap))
    assert numbers(lines[gap:]) == list(range(gap + losses(lines)["full"], 200010))
    assert re.search(rf"{losses(lines)['full']} EVENTS DROPPED.*full", weft("report").stdout)
    weft("report", "--strict", status=4)

    # The option that it names does keep them.
    assert "--when-full block" in summary
    memory = re.search(r"--memory (\w+) would have held them", summary)[1]
    with recorded_session("--memory", memory, "--buffers", buffers, "--strict") as session:
        session.pause()
        session.do("tick 200000")
        session.resume()
        session.finish()


def test_an_event_too_big_for_small_rings_names_the_memory_that_takes_it():
    advice = record_script("text 60000", "--memory", "64K").stderr
    assert losses(events()) == {"too_big": 1}
    record_script("text 60000", "--strict", "--memory", re.search(r"--memory (\w+)", advice)[1])


@needs_babeltrace
def test_events_that_find_no_ring_are_counted():
    # There is room for one pool ring, and the event that the handler interrupts holds it.
    least = ["--memory", "16K", "-x", "life:*"]
    pinned = ["taskset", "-c", CPUS[0], WEFT, "record"]
    result = run(*pinned, *least, *NO_RSEQ, AWKWARD, "fault_inside_event")
    assert "no free ring" in result.stderr
    assert losses(check_with_babeltrace()) == {"no_ring": 5}
    assert stats()["by_name"] == {"test:guarded": 1}


@pytest.mark.slow
@not_sanitized
@pytest.mark.parametrize("buffers", ["per-cpu", "per-thread"])
@pytest.mark.parametrize("threads, each", [(2000, 1000), (10000, 10)])
def test_many_threads_lose_nothing(buffers, threads, each):
    # Either way nothing depends on how soon the recorder gets a CPU.
    room = (
        ["--when-full", "block"] if buffers == "per-thread" else ["--memory", f"{40 * len(CPUS)}M"]
    )
    record("--strict", "--buffers", buffers, *room, EMIT, threads, each)
    assert stats()["events"] == threads * each
    assert len(Path("trace.weft/threads.jsonl").read_text().splitlines()) == threads + 1


def test_children_and_several_recordings_at_once():
    recorders = [
        subprocess.Popen(
            [WEFT, "record", "-qo", f"r{i}", "sh", "-c", f"{EMIT} 2 {i}; {EMIT} 1 {i}"]
        )
        for i in (1000, 2000, 3000)
    ]
    assert [recorder.wait() for recorder in recorders] == [0, 0, 0]
    assert [stats(f"r{i}")["events"] for i in (1000, 2000, 3000)] == [3000, 6000, 9000]


def test_a_quiet_ring_reaches_the_disk_while_the_program_runs():
    with recorded_session() as session:
        session.do("tick 1")
        wait_until(lambda: numbers(events(status=3)) == [0], "the flush")
        assert "another weft is recording" in record("true", status=125).stderr
        session.finish()


def test_packets_have_lttngs_fields_and_an_index():
    record("--when-full", "block", EMIT, 1, 400_000)
    size = 0
    for stream in Path("trace.weft/user").glob("cpu*"):
        data = stream.read_bytes()
        index = (stream.parent / "index" / f"{stream.name}.idx").read_bytes()
        assert struct.unpack(">4I", index[:16]) == (0xC1F1DCC1, 1, 1, 72)
        offset = 0
        for number, entry in enumerate(struct.iter_unpack(">9Q", index[16:])):
            (
                magic,
                _,
                stream_id,
                instance,
                begin,
                end,
                content,
                packet,
                sequence,
                lost,
            ) = struct.unpack_from("<I16sI7Q", data, offset)
            assert (magic, sequence) == (0xC1FC1FC1, number) and begin <= end
            assert entry == (offset, packet, content, begin, end, lost, stream_id, instance, number)
            offset += packet // 8
        assert offset == len(data)
        size += offset
    assert 16 <= size / 400_000 < 16.2


@pytest.mark.parametrize("clock", ["", "mono", "boot"])
def test_times_agree_with_the_wall(clock):
    before = time.time_ns()
    record_script("span 50", *(["-C", clock] if clock else []))
    after = time.time_ns()
    begin, end = events("--wall")
    assert begin["ts"] == 0 and 49_990_000 < end["ts"] < after - before
    wall = int(run("date", "-d", begin["wall"], "+%s%N").stdout)
    assert before < wall < after - end["ts"]


# Each clock for which STEPS holds jumps by STEP seconds once the file "stepped" exists.
STEPPING_CLOCK = """
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t id, struct timespec* now) {
  const long result = syscall(SYS_clock_gettime, id, now);
  if ((STEPS) && access("stepped", F_OK) == 0) now->tv_sec += STEP;
  return (int)result;
}
int gettimeofday(struct timeval* out, void* zone) {
  struct timespec now;
  (void)zone;
  clock_gettime(CLOCK_REALTIME, &now);
  *out = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
  return 0;
}
time_t time(time_t* out) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return out ? *out = now.tv_sec : now.tv_sec;
}
"""


@not_sanitized
@pytest.mark.parametrize(
    "step, options", [(3600, []), (-3600, ["-C", "mono"]), (-3600, ["--when-full", "overwrite"])]
)
def test_a_step_of_the_wall_clock_changes_no_order_and_no_duration(step, options):
    wall = "id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE || id == CLOCK_TAI"
    stepping = preloading(STEPPING_CLOCK, f"-DSTEP={step}", f"-DSTEPS={wall}")
    before = time.time_ns()
    with Session(*stepping, WEFT, "record", "--duration", "600s", *options, SCRIPTED) as session:
        session.do("tick 5")
        Path("stepped").touch()
        session.do("span 150")
        wait_until(lambda: "wall_steps" in Path("trace.weft/weft.json").read_text(), "the step")
        session.do("tick 5")
        session.finish()
    after = time.time_ns()
    assert abs(int(run(*stepping, "date", "+%s").stdout) - time.time() - step) < 600

    lines = events("--wall")
    assert numbers(lines[:5]) + numbers(lines[7:]) == list(range(10))
    assert lines[6]["ts"] - lines[5]["ts"] > 149_900_000 and lines[-1]["ts"] < after - before
    for line, ahead in [(lines[4], 0), (lines[7], step * 10**9)]:
        assert before < int(run("date", "-d", line["wall"], "+%s%N").stdout) - ahead < after


@needs_root
@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
def test_two_allowed_cpus_of_256_share_all_the_memory():
    Path("cpus").write_text("0-255\n")
    fake = 'for f in possible present; do mount -B cpus /sys/devices/system/cpu/$f; done; exec "$@"'
    machine = [
        "unshare",
        "--mount",
        "sh",
        "-ec",
        fake,
        "-",
        "taskset",
        "-c",
        "%d,%d" % (*CPUS[:2],),
    ]
    with Session(*machine, WEFT, "record", "--strict", "--memory", "8M", SCRIPTED) as session:
        assert segment_of().stat().st_size < (8 + 3) << 20
        # Nothing is drained, so each CPU's ring must hold 3 MB.
        session.pause()
        session.do(f"cpu {CPUS[0]}", "tick 190000", f"cpu {CPUS[1]}", "tick 190000")
        session.resume()
        session.finish()
    assert json.loads(Path("trace.weft/weft.json").read_text())["cpu_count"] == 256
    assert [stats("--cpu", cpu)["events"] for cpu in CPUS[:2]] == [190000, 190000]


@needs_root
def test_an_untrusted_tsc_gives_mono_and_a_note():
    sources = "/sys/devices/system/clocksource/clocksource0"
    result = in_private_mounts(
        f"mount -t tmpfs fake {sources}; echo hpet > {sources}/current_clocksource;"
        "$WEFT record $BIN/emit 1 5; $WEFT doctor"
    )
    clock = json.loads(Path("trace.weft/weft.json").read_text())["clock"]
    assert clock["name"] == "mono" and "hpet" in clock["note"]
    assert re.search(r"note +clock +mono, because .*hpet", result.stdout)
    assert numbers(events()) == list(range(5))


def test_globs():
    record("-u", "c:s*,c:[e]mpt?", "-u", "weft:*", "-x", "*:scope", BIN / "fields_c")
    assert stats()["by_name"] == {"c:empty": 1, "c:signed": 1, "c:sixteen": 1, "weft:printf": 3}


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["-u", "test:tikc", EMIT, 1, 1], "matched no tracepoint\n  Did you mean 'test:tick'?"),
        (["-u", "tset:*", EMIT, 1, 1], "Did you mean 'test:*'?"),
        (["-u", "tick", "sh", "-c", f"{EMIT} 1 1"], "Did you mean 'test:tick'?"),
        (["-u", "test:work", SCRIPTED], "the program never reached test:work"),
        (["-x", "*", EMIT, 1, 1], "left out every tracepoint"),
        (["true"], "true has no tracepoints"),
        ([SCRIPTED], "reached no tracepoint"),
    ],
)
def test_an_empty_trace_is_explained(arguments, message):
    assert message in record("-q", *arguments, input="").stderr
    assert events() == []


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--memory", "1000000G"], "does not fit in /dev/shm"),
        (["--memory", "1K"], "too little"),
        (["--memory", "64X"], "unknown unit"),
        (["--when-full", "drop"], "not one of discard, block, overwrite"),
        (["--buffer", "per-cpu"], "Did you mean --buffers?"),
        (["--save-on", "a:b"], "SPAN>TIME"),
        (["--save-on", "a:b>5"], "needs a unit"),
        (["--save-on", "a:b>5ms", "--when-full", "block"], "needs --when-full overwrite"),
        (["-C", "local"], "programs cannot read such a clock"),
        (["-o", "trace.dat"], "holds only kernel events"),
        (["-o", "absent/trace"], "No such file or directory"),
        (["-o", "/proc/trace"], "Choose a place that you can write to"),
        (["--user", "no-such-user"], "there is no user"),
    ],
)
def test_refusals_come_before_the_command_runs(arguments, message):
    assert message in record(*arguments, "touch", "ran", status=125).stderr
    assert list(Path().iterdir()) == []


def test_exit_statuses():
    record_script("exit 7", status=7)
    Path("data").touch()
    assert "Permission denied" in record("./data", status=126).stderr
    assert "No such file" in record("./absent", status=127).stderr
    assert "no program to record" in record(status=125).stderr


def test_the_command_inherits_what_weft_did():
    show = ["sh", "-c", 'grep -E "Sig(Blk|Ign)" /proc/self/status; ls /proc/self/fd; echo "$@"']
    words = ["-", "-o", "--", "[a,b]", "", "--help"]
    assert record(*show, *words).stdout == run(*show, *words).stdout


def test_a_message_to_a_closed_stderr_spoils_nothing():
    command = f"kill -USR1 $PPID; sleep 0.1; {EMIT} 1 5; test ! -e /proc/self/fd/2"
    run("sh", "-c", 'exec "$@" <&- 2>&-', "-", WEFT, "record", "--strict", "sh", "-c", command)
    assert numbers(events()) == list(range(5))


def test_a_recording_that_is_moved_away_is_not_blamed_on_the_disk():
    errors = record("sh", "-c", f"mv trace.weft moved; {EMIT} 1 5", status=125).stderr
    assert "moved or removed" in errors and "space" not in errors


def test_duration_ends_the_command():
    patient = ["env", "--block-signal=TERM", WEFT]
    emitted = int(run(*patient, "record", "--duration", "0.2s", EMIT, 1, 0, 5000).stdout)
    assert total() == emitted > 0
    record("--duration", "20ms", "sleep", "100")


@not_sanitized
@pytest.mark.parametrize("has_failed", [True, False])
def test_only_a_command_that_failed_before_the_duration_passed_keeps_its_status(has_failed):
    stepping = preloading(STEPPING_CLOCK, "-DSTEP=3600", "-DSTEPS=id == CLOCK_MONOTONIC")
    with Session(*stepping, WEFT, "record", "--duration", "3000s", SCRIPTED) as session:
        # A flush shows that the duration has begun.
        session.do("tick 1")
        wait_until(lambda: stats(status=3)["events"] == 1, "the flush")
        session.pause()
        if has_failed:
            session.start("exit 7")
            wait_until(lambda: not is_running(session.pid), "the command to end")
        Path("stepped").touch()
        session.resume()
        assert session.process.wait(120) == (7 if has_failed else 0)


# Holds the recorder up just after it has found the command running, until the command has failed
# and the duration has passed.
HELD_UP_AFTER_LOOKING = """
#include <fcntl.h>
#include <sys/wait.h>
pid_t waitpid(pid_t pid, int* status, int options) {
  const pid_t found = (pid_t)syscall(SYS_wait4, pid, status, options, NULL);
  if (found == 0 && unlink("armed") == 0) {
    siginfo_t ended;
    waitid(P_PID, (id_t)pid, &ended, WEXITED | WNOWAIT);
    close(creat("stepped", 0600));
  }
  return found;
}
"""


@not_sanitized
def test_a_recorder_that_is_held_up_as_the_duration_passes_keeps_the_commands_failure():
    source = STEPPING_CLOCK + HELD_UP_AFTER_LOOKING
    held_up = preloading(source, "-DSTEP=3600", "-DSTEPS=id == CLOCK_MONOTONIC")
    with Session(*held_up, WEFT, "record", "--duration", "3000s", SCRIPTED) as session:
        Path("armed").touch()
        wait_until(lambda: not Path("armed").exists(), "the recorder to look")
        session.start("exit 7")
        assert session.process.wait(120) == 7 and Path("stepped").exists()


@not_sanitized
@needs_babeltrace
def test_a_process_that_cannot_map_the_rings_is_a_loss_of_unknown_size():
    both = f"{EMIT} 1 3; prlimit --as=30000000 {EMIT} 1 5"
    assert "ulimit -v" in record("--strict", "--memory", "32M", "sh", "-c", both, status=4).stderr
    lost = [line["fields"] for line in events("--strict", status=4) if line["kind"] == "lost"]
    assert lost == [{"count": None, "reason": "no_ring"}] and babeltrace_counts() == 3


def test_an_empty_directory_is_used_as_it_is():
    Path("private").mkdir(0o700)
    record("-o", "private", "./absent", status=127)
    assert list(Path("private").iterdir()) == []
    record("-o", "private", EMIT, 1, 3)
    assert total("private") == 3 and Path("private").stat().st_mode & 0o777 == 0o700


@needs_root
def test_a_mount_point_as_the_output():
    script = "mkdir volume; mount -t tmpfs disk volume; $WEFT record -o volume $BIN/emit 1 3;"
    in_private_mounts(script + "cp -r volume trace.weft")
    assert total() == 3


@needs_root
def test_the_rings_keep_within_the_memory_limit_of_a_container():
    limit = (
        "mount -t tmpfs fake /sys/fs/cgroup; mkdir /sys/fs/cgroup/memory; echo 33554432 |"
        "tee /sys/fs/cgroup/memory.max >/sys/fs/cgroup/memory/memory.limit_in_bytes; $WEFT record "
    )
    result = in_private_mounts(limit + "sh -c 'stat -c %s $WEFT_SEGMENT'")
    assert int(result.stdout) < 20 << 20 and "only 32.0 MiB of memory" in result.stderr
    assert "cgroup" in in_private_mounts(limit + "--memory 40M true", status=125).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_is_passed_on_and_the_recording_finished(number):
    with recorded_session() as session:
        session.do("tick 10")
        segment = segment_of()
        session.process.send_signal(number)
        session.process.wait(60)
        session.finish(status=-number if number == signal.SIGINT else 128 + number)
    assert numbers(events()) == list(range(10))
    assert not list(segment.parent.glob(segment.name + "*"))


def test_sigusr2_for_the_whole_group_reaches_the_command_alone():
    script = f"trap '{EMIT} 1 5' USR2; kill -USR2 0"
    record("sh", "-c", script, start_new_session=True)
    assert total() == 5


def test_an_earlier_recording_moves_aside_and_nothing_else_does():
    for count in (1, 2, 3):
        record(EMIT, 1, count)
    record("./absent", status=127)
    assert (total(), total("trace.weft.old")) == (3, 2)
    assert total("trace.weft.old.1") == 1 and len(list(Path().iterdir())) == 3

    Path("notes").mkdir()
    Path("notes/precious").write_text("mine")
    Path("link").symlink_to("trace.weft")
    for path in ("notes", "notes/precious", "link"):
        assert "is not a recording" in record("-o", path, "true", status=125).stderr
    assert Path("notes/precious").read_text() == "mine"


@needs_root
def test_a_small_dev_shm():
    mount = "mount -t tmpfs -o size={} shm /dev/shm; "
    result = in_private_mounts(mount.format("64M") + "$WEFT record $BIN/emit 1 9; $WEFT doctor")
    assert "/dev/shm has only 64.0 MiB free" in result.stderr and total() == 9
    assert re.search(r"note +/dev/shm", result.stdout) and "--shm-size" in result.stdout
    for size, option in (("64M", "--memory 64M"), ("1M", "")):
        script = mount.format(size) + f"$WEFT record {option} true"
        assert "--shm-size" in in_private_mounts(script, status=125).stderr
    assert "FAIL" in in_private_mounts(mount.format("1M") + "$WEFT doctor", status=1).stdout


@needs_root
@needs_babeltrace
def test_a_full_disk_keeps_what_was_written_and_counts_the_rest():
    result = in_private_mounts(
        "mkdir small; mount -t tmpfs -o size=1M disk small;"
        "$WEFT record --when-full block -o small/t $BIN/emit 1 500000 || echo $?;"
        "cp -r small/t trace.weft"
    )
    assert result.stdout.split() == ["500000", "125"] and "No space left" in result.stderr
    assert total() == 500_000 and babeltrace_counts() == stats()["events"] > 10_000


@needs_babeltrace
@pytest.mark.parametrize(
    "buffers, threads", [("per-cpu", 1), pytest.param("per-thread", 40, marks=pytest.mark.slow)]
)
def test_max_size_keeps_the_newest(buffers, threads):
    def size():
        files = [Path(top, name) for top, _, names in os.walk("trace.weft") for name in names]
        return sum(file.stat().st_size for file in files)

    each = 400_000 // threads
    record("--max-size", "2M", "--when-full", "block", "--buffers", buffers, EMIT, threads, each)
    assert 2**19 < size() <= 2**21
    lines = check_with_babeltrace()
    check_ticks(lines, 400_000)
    assert set(losses(lines)) == {"overwritten"} and numbers(lines)[-1] == each - 1


def test_doctor_covers_each_topic():
    topics = [line.split()[1] for line in weft("doctor").stdout.splitlines() if line[0] != " "]
    assert {"clock", "rseq", "/dev/shm", "limits"} <= set(topics)
    assert "GLIBC_TUNABLES" in run(*NO_RSEQ, WEFT, "doctor").stdout
    assert "ulimit -f" in run("prlimit", "--fsize=100000", WEFT, "doctor", status=1).stdout


def test_the_example_has_a_tail_that_compaction_explains():
    record(BIN / "kv_server", 0.5)
    spans = stats()["spans"]
    assert all(span["unmatched"] == 0 for span in spans.values())
    assert spans["kv:request"]["count"] == spans["client:call"]["count"] > 0
    assert spans["db:compact"]["p50_ns"] > 20 * spans["db:get"]["p50_ns"]
