"""`weft report`: its formats, threads, statuses, and its bytes beside the peers'."""

import os
import random
import resource
import subprocess

import pytest
from support import SAMPLES, WEFT, events, needs, needs_samples, run, stats, weft
from timelines import Loss, begin, end, event, note, switch, thread
from timelines import write_ctf, write_dat, write_recording


def lines(*arguments, **options):
    return weft("report", *arguments, **options).stdout.split("\n")[:-1]


@pytest.fixture
def recording():
    streams = {
        0: [
            begin(1000, "http:request", id=1, path="/a"),
            event(2200, "cache:miss", key=7, size=512),
            end(3500, "http:request"),
        ],
        1: [
            begin(1500, "db:query", tid=8, span_id=9),
            Loss(1600, 1700, 42),
            end(4000, "db:query", tid=8, span_id=9),
        ],
    }
    return write_recording("trace.weft", streams, [thread(7, "io"), thread(8, "db")])


@pytest.fixture
def kernel():
    first = [note(5_000_001_500, 7, 1, b"a", flags=0x09), switch(5_000_002_000, 7, "io", 9, "new")]
    second = [note(5_000_001_500, 9, 2), 42, note(5_999_999_700, 9, 3), note(7_000_000_000, 0, 4)]
    return write_dat("trace.dat", [first, second], {7: "a-very-long-name"})


def test_text_of_a_recording(recording):
    assert lines("-t") == [
        "cpus=2",
        "              io-7     [000]     0.000000000: http:request:         begin id=1 path=/a",
        "              db-8     [001]     0.000000500: db:query:             begin span_id=9",
        "CPU:1 [42 EVENTS DROPPED] reason=full from=0.000000600 to=0.000000700",
        "              io-7     [000]     0.000001200: cache:miss:           key=7 size=512",
        "              io-7     [000]     0.000002500: http:request:         end",
        "              db-8     [001]     0.000003000: db:query:             end span_id=9",
    ]


def test_json_of_a_recording(recording):
    printed = lines("--format", "json")
    assert printed[1:4] == [
        '{"ts":500,"host":"db1","source":"user","cpu":1,"pid":5,"tid":8,"comm":"db",'
        '"kind":"begin","name":"db:query","span_id":9,"fields":{}}',
        '{"ts":600,"host":"db1","source":"user","cpu":1,'
        '"kind":"lost","name":"weft:lost","fields":{"count":42,"reason":"full"}}',
        '{"ts":1200,"host":"db1","source":"user","cpu":0,"pid":5,"tid":7,"comm":"io",'
        '"kind":"instant","name":"cache:miss","fields":{"key":7,"size":512}}',
    ]
    assert events("--wall")[3]["wall"] == "2023-11-14T22:13:20.000002200Z"


def test_json_of_awkward_values():
    fields = dict(least=-(2**63), nan=float("nan"), low=float("-inf"), real=0.1, many=[1, -2])
    text = b'"\\\n\x1b\x7f\xc2\x9b\xc3\xa9\xff'
    write_ctf("t", {0: [event(1, "a:b", text=text, **fields)]})
    assert events("t")[0]["fields"] == {
        **fields,
        "nan": "NaN",
        "low": "-Infinity",
        "text": '"\\\n\x1b\x7f\x9b\xe9\ufffd',
    }
    assert lines("--format", "json", "t")[0].isprintable()
    assert lines("t")[1].endswith(
        r'text="\\n\x1b\x7f\xc2\x9bé\xff least=-9223372036854775808 nan=nan low=-inf real=0.1'
        " many=[1,-2]"
    )


def test_kernel_events_as_json_and_as_babeltrace(kernel):
    assert events()[0] == {
        "ts": 5_000_001_500,
        "source": "kernel",
        "cpu": 0,
        "tid": 7,
        "comm": "a-very-long-name",
        "kind": "instant",
        "name": "test:note",
        "fields": {"value": 1, "text": "a"},
    }
    result = weft("report", "--format", "babeltrace", env={**os.environ, "TZ": "UTC"})
    assert result.stdout.split("\n")[0] == (
        "[00:00:05.000001500] (+?.?????????) test:note: { cpu_id = 0 }, "
        '{ tid = 7, procname = "a-very-long-name" }, { value = 1, text = "a" }'
    )
    assert "Tracer discarded 42 events" in result.stderr


OPTIONS = ["", "-t", "-l", "-R", "-N", "-l -R", "--ts-diff", "--ts-diff -t", "--raw-ts", "-I", "-S"]
OPTIONS += ["--align-ts", "--cpu 1"]


@needs("trace-cmd")
@pytest.mark.parametrize("options", OPTIONS)
def test_layout_is_trace_cmds(kernel, options):
    assert (
        lines(*options.split())
        == run("trace-cmd", "report", *options.split()).stdout.split("\n")[:-1]
    )


@needs("trace-cmd")
def test_several_files_are_trace_cmds(kernel):
    write_dat("second-file.dat", [[note(5_000_001_500, 7, 5), note(6_000_000_000, 7, 6)]])
    for words in (
        "-i trace.dat -i second-file.dat",
        "-i trace.dat -i second-file.dat -F note:value==6",
    ):
        expected = run("trace-cmd", "report", *words.split()).stdout
        assert weft("report", *words.split()).stdout == expected


@needs("trace-cmd")
@needs_samples
@pytest.mark.parametrize(
    "words",
    [
        "-l instances.dat",
        "--ts-diff clock-tsc.dat",
        "-F sched_switch stack.dat",
        "-v -F sched_switch stack.dat",
        "-F funcgraph_exit function-graph.dat",
        "--ts-diff -I -S function-graph.dat",
        "-i pair-kvm/host.dat -i pair-kvm/guest.dat --raw-ts -R",
        "-i instances.dat -i lost.dat -R",
    ],
)
def test_samples_are_trace_cmds(words):
    place = SAMPLES / "recorded"
    expected = run("trace-cmd", "report", *words.split(), cwd=place).stdout.split("\n")
    printed = weft("report", *words.split(), cwd=place).stdout.split("\n")
    # trace-cmd's letters for task states are wrong on this kernel.
    assert [line[:66] for line in printed] == [line[:66] for line in expected]


@needs("babeltrace2")
@pytest.mark.parametrize("zone", ["UTC", "XYZ-5:30"])
def test_babeltrace_format_is_babeltrace2s(zone):
    first = [event(5, "a:b", n=1), Loss(5, 9, 1), event(3 * 10**9, "a:b", n=2)]
    write_recording("r", {0: first, 1: [event(7, "a:c", s="x"), Loss(7, 20, 3)]})
    environment = {**os.environ, "TZ": zone}
    expected = run("babeltrace2", "r/user", env=environment)
    for path in ("r", "r/user"):
        printed = weft("report", "--format", "babeltrace", path, env=environment)
        assert printed.stdout == expected.stdout
        assert printed.stderr == expected.stderr


def test_names_are_learned_from_scheduler_events(kernel):
    assert [e.get("comm") for e in events() if e.get("tid") == 9] == [None, "new"]
    assert "<...>-9" in lines("-N")[-2]


def test_threads_are_named_as_they_were_at_the_time():
    threads = [thread(7, "first", 150), thread(7, "renamed", 200)]
    threads.append(thread(7, "reused", 300, pid=6, vpid=6))
    write_recording("r", {0: [event(ts, "a:b") for ts in (100, 199, 200, 299, 300)]}, threads)
    expected = [("first", 5)] * 2 + [("renamed", 5)] * 2 + [("reused", 6)]
    assert [(e["comm"], e["pid"]) for e in events("r")] == expected
    assert events("r", "--from", "150ns")[0]["comm"] == "renamed"


def test_threads_of_another_namespace():
    known, gone = 1 << 24 | 2, 1 << 24 | 3
    threads = [thread(70, "known", key=known, vpid=1), thread(0, "gone", key=gone, vpid=1, pid=0)]
    write_recording("r", {0: [event(10, "a:b", tid=known), event(20, "a:b", tid=gone)]}, threads)

    def numbers():
        return [[e.get(k) for k in ("pid", "tid", "vpid", "vtid")] for e in events("r", "-F", "a")]

    assert numbers() == [[5, 70, 1, 2], [None, None, 1, 3]]
    assert "gone-3 " in lines("r")[2]

    cpus = [[switch(15, 70, "known", 71, "gone"), switch(25, 71, "gone", 0, "idle")]]
    write_dat("r/kernel.dat", cpus, tasks=[(0, 71, 5, "gone")])
    assert numbers() == [[5, 70, 1, 2], [5, 71, 1, 3]]


def test_kernel_tasks_follow_the_task_table():
    write_recording("r")
    tasks = [(0, 7, 6, "sh"), (200, 7, 6, "ls")]
    write_dat("r/kernel.dat", [[note(100, 7), note(200, 7)]], {7: "ls"}, tasks=tasks)
    for path in ("r", "r/kernel.dat"):
        assert [(e["comm"], e["pid"]) for e in events(path)] == [("sh", 6), ("ls", 6)]
    assert "sh-7" in lines("r")[1]
    assert "ls-7" in lines("r/kernel.dat")[1]


def test_many_chunks_come_in_order():
    times = random.Random(1).sample(range(1, 10**7), 30_000)
    write_ctf("t", {c: [event(ts, "a:b", n=ts) for ts in sorted(times[c::3])] for c in range(3)})
    times.sort()
    printed = [line.split() for line in lines("-t", "--ts-diff", "t")[2:]]
    assert [(words[3], words[5]) for words in printed] == [
        (f"(+{ts - previous})", f"n={ts}") for previous, ts in zip(times, times[1:])
    ]


def test_two_thousand_streams_need_few_descriptors():
    write_ctf("t", {c: [event(2000 * i + c, "a:b") for i in range(3)] for c in range(2000)})

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    assert [e["cpu"] for e in events("t", preexec_fn=limit)] == list(range(2000)) * 3


def test_default_inputs(kernel):
    assert events()[0]["source"] == "kernel"
    write_recording("trace.weft", {0: [event(1, "a:b")]})
    assert events()[0]["source"] == "user"


def test_saves_are_not_read_with_their_parent(recording):
    write_recording("trace.weft/saves/1", {0: [event(1, "saved:one")]})
    assert "saved:one" not in stats()["by_name"]
    assert stats("trace.weft/saves/1/")["by_name"] == {"saved:one": 1}


def test_a_recording_without_events():
    write_recording("r")
    assert lines("r") == ["cpus=2"]
    assert stats("r") == {"events": 0, "lost": 0, "by_name": {}, "spans": {}, "losses": []}


@pytest.mark.parametrize("command", ["report", "stats", "dump"])
def test_unreadable_inputs_are_status_1(command, tmp_path):
    assert "no trace.weft or trace.dat" in weft(command, status=1).stderr
    assert "absent: No such file" in weft(command, "absent", status=1).stderr
    (tmp_path / "notes").write_text("hello")
    assert "notes is not a trace" in weft(command, "notes", status=1).stderr
    write_recording("later", version=99)
    assert "newer weft" in weft(command, "later", status=1).stderr


def test_an_unfinished_recording_is_read_with_status_3():
    write_recording("r", {0: [event(1, "a:b")]}, finished=False)
    result = weft("report", "r", status=3)
    assert "a:b" in result.stdout
    assert "`weft recover r`" in result.stderr


@pytest.mark.parametrize("name", ["weft.json", "threads.jsonl", "kernel.dat"])
def test_one_damaged_file_hides_no_event(recording, name):
    (recording / name).write_text("{ nonsense")
    result = weft("report", status=3)
    assert result.stdout.count("http:request") == 2
    assert name in result.stderr


def test_a_recording_that_lacks_its_kernel_events_is_status_3():
    write_recording("r", has_kernel=True)
    assert "r/kernel.dat is missing" in weft("report", "r", status=3).stderr


def test_a_recording_that_lacks_its_program_events_is_status_3():
    write_recording("r", has_programs=True)
    write_dat("r/kernel.dat", [[note(1, 7)]])
    assert len(events("r", status=3)) == 1
    assert "r/user is missing" in weft("report", "r", status=3).stderr


def test_a_recording_that_lacks_its_events_is_status_3():
    write_recording("r", events=12)
    assert "should hold 12 events" in weft("report", "r", status=3).stderr


@pytest.mark.parametrize("command", ["report", "stats"])
def test_strict_makes_a_loss_status_4(recording, command):
    assert "http:request" in weft(command, "--strict", status=4).stdout
    weft(command, "--strict", "--from", "1us")


def test_wrong_usage_is_status_2(recording):
    assert "Did you mean json?" in weft("report", "--format", "jsno", status=2).stderr
    assert "option of trace-cmd" in weft("report", "--ts2secs", "5", status=2).stderr
    assert "after the -i" in weft("report", "--ts-offset", "5", status=2).stderr


def test_a_closed_pipe_ends_it_quietly():
    write_ctf("t", {0: [event(ts, "a:b", text="x" * 200) for ts in range(20_000)]})
    pipe = subprocess.PIPE
    with subprocess.Popen([WEFT, "report", "t"], stdout=pipe, stderr=pipe) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait(60) == 0


@pytest.mark.parametrize("command", ["report", "stats", "dump"])
def test_a_write_error_is_reported(recording, command):
    with open("/dev/full", "w") as full:
        result = subprocess.run([WEFT, command], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1
    assert "No space left on device" in result.stderr


def test_dump_describes_a_recording():
    write_recording("r", {0: [event(1000, "a:b")]}, whole_from=1500, trigger="a:b>5ms")
    text = weft("dump", "r").stdout
    for fact in ("server", "tick 1000", "a:b>5ms", "from 0.000000500 on", "r/user"):
        assert fact in text


def test_no_part_of_a_recording_is_left_out_in_silence():
    recording = write_recording("runs/1", {0: [event(0, "a:b")]})
    write_dat("runs/1/kernel.dat", [[note(1, 7)]])
    assert "runs/1 is a recording, and only its program events" in weft("report", "runs").stderr
    assert weft("report", "runs/1/user").stderr == ""
    (recording / "weft.json").unlink()
    assert "runs/1/kernel.dat is not read" in weft("report", "runs/1", status=3).stderr
