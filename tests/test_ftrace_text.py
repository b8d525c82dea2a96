"""Reading ftrace's text. The same events as a trace.dat are the oracle."""

import random
from pathlib import Path

import pytest
from profile_support import profile
from scripted_kernel import ASLEEP, HARD_IRQ, ON_DISK, PREEMPTED, Kernel
from support import SAMPLES, events, needs, needs_samples, not_sanitized, run, stats, weft
from text_support import SAVED, check_every_command, needs_exports, spans
from why_support import causes, why

pytest_plugins = ["vm.fixtures"]

HEADING = "# tracer: nop\n#\n# entries-in-buffer/entries-written: {}/{}   #P:4\n#\n"
APP, OTHER = ("my app-2", 20), ("rs:main Q:Reg", 30)
IDLE = ("<idle>", 0)


def line(task, cpu, us, text):
    return f"{task[0]:>16}-{task[1]:<7} [{cpu:03}] d..2. {5 + us / 1e6:12.6f}: {text}\n"


def switch(task, cpu, us, state, to):
    return line(
        task,
        cpu,
        us,
        f"sched_switch: prev_comm={task[0]} prev_pid={task[1]} prev_prio=120 prev_state={state}"
        f" ==> next_comm={to[0]} next_pid={to[1]} next_prio=120",
    )


def mark(task, cpu, us, text):
    return line(task, cpu, us, f"tracing_mark_write: {text}")


STORY = [
    switch(IDLE, 1, 0, "R", OTHER),
    switch(IDLE, 0, 1, "R", APP),
    mark(APP, 0, 10, "B|19|draw"),
    mark(APP, 0, 11, "S|19|load|7"),
    mark(APP, 0, 12, "C|19|queue depth|3"),
    switch(APP, 0, 20, "S", IDLE),
    # In one microsecond, so that only the file gives their order.
    line(OTHER, 1, 900, "sched_waking: comm=my app-2 pid=20 prio=120 target_cpu=000"),
    switch(IDLE, 0, 900, "R", APP),
    mark(APP, 0, 950, "E|19"),
    mark(("helper", 21), 2, 960, "F|19|load|7"),
    switch(APP, 0, 999, "R+", IDLE),
]
TEXT = HEADING.format(11, 11) + "".join(STORY)


def write(text):
    Path("trace.txt").write_text("".join(text))
    return "trace.txt"


def answers(*arguments):
    """Without the host's name, which text lacks."""

    def bare(value):
        if isinstance(value, dict):
            return {key: bare(it) for key, it in value.items() if key != "host"}
        return list(map(bare, value)) if isinstance(value, list) else value

    return bare(why(*arguments))


def losses(*arguments, **options):
    found = stats(*arguments, **options)["losses"]
    return [(it.get("cpu"), it["reason"], it["count"], it["from"], it["to"]) for it in found]


def at(us):
    return 5 * 10**9 + us * 1000


def test_markers_are_spans_that_the_scheduler_explains():
    path = write(TEXT)
    assert [(it["name"], it["pid"], it["comm"], it["duration_ns"]) for it in spans(path)] == [
        ("draw", 19, "my app-2", 940_000),
        ("load", 19, "my app-2", 949_000),
    ]
    (counter,) = events("-F", "queue.depth", path)
    assert (counter["kind"], counter["fields"]) == ("counter", {"value": 3})
    (answer,) = why("--span", "draw", path)
    assert causes(answer)[0] == ("woken", "rs:main Q:Reg", 880_000)
    assert stats(path)["events"] == 11 and losses(path) == []
    assert weft("stats", path).stderr == ""
    assert [it["tid"] for it in events("--cpu", "1-2", path)] == [0, 30, 21]
    assert len(events("--from", "5.0009", "--to", "5.00095", path)) == 3


@needs_exports
def test_every_command():
    check_every_command(write(TEXT), "draw")
    (answer,) = why("--span", "draw", "again.txt")
    assert causes(answer)[0] == ("woken", "rs:main Q:Reg", 880_000)


@needs("trace-cmd")
def test_trace_cmd_reads_the_export():
    weft("export", "--format", "dat", "-o", "out.dat", write(TEXT))
    theirs = run("trace-cmd", "report", "out.dat").stdout
    assert "my app-2:20 [120] S ==> <idle>:0 [120]" in theirs
    assert theirs == weft("report", "out.dat").stdout


@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them(way):
    wanted = events(write(TEXT))
    Path("trace.txt").write_bytes(SAVED[way](TEXT))
    assert events("trace.txt") == wanted


@pytest.mark.parametrize(
    "before, after",
    [
        ("", ""),
        (STORY[0][40:], ""),
        ("$ sudo cat trace_pipe\n", "^C\n$ \n"),
        ("```text\n", "```\n"),
        ("capturing trace... done\nTRACE:\n", ""),
    ],
)
def test_what_is_pasted_around_the_events(before, after):
    wanted = events(write(TEXT))
    assert events(write([before, *STORY, after])) == wanted


@pytest.mark.parametrize(
    "head",
    [
        "   a b-1 [2]-1234    [003] d.h2.    12.345678:",
        "   a b-1 [2]-1234    (   1200) [003] dNh2    12.345678:",
        "   a b-1 [2]-1234    (-------) [003]    12.345678000:",
        "one:  a b-1 [2] long-1234  [003]  12.345678: (+159)  ",
        "a b-1 [2-1234    3d.h2.    12.345678:",
        "a b-1 [2-1234    3-0x9    12.345678:",
        "a b-1 [2-1234    3d.h2. 12345678us+:",
    ],
)
def test_every_layout(head):
    path = write(f"{head} sched_wakeup:   kworker/0:1:9 [100] CPU:002\n")
    (found,) = events(path)
    assert (found["ts"], found["cpu"], found["tid"]) == (12345678000, 3, 1234)
    assert found["comm"].startswith("a b-1 [2") and found["name"] == "sched:sched_wakeup"
    assert found["fields"] == {"comm": "kworker/0:1", "pid": 9, "prio": 100, "target_cpu": 2}
    assert found.get("pid") == (1200 if "1200" in head else None)
    assert bool(events("-I", path)) == ("h2" not in head and "0x9" not in head)


@pytest.mark.parametrize(
    "text, name, fields",
    [
        ("sys_read(fd: a, buf: 0x10)", "syscalls:sys_enter_read", {"fd": 10, "buf": 16}),
        ("sys_read -> 0xfffffffffffffff5", "syscalls:sys_exit_read", {"ret": -11}),
        ("sys_enter: NR 9 (ff, 1)", "raw_syscalls:sys_enter", {"id": 9, "args": [255, 1]}),
        ("sys_enter_futex: op=FUTEX_WAKE|FUTEX_PRIVATE_FLAG", None, {"op": 129}),
        ("softirq_entry: vec=9 [action=RCU]", "irq:softirq_entry", {"vec": 9, "action": "RCU"}),
        ("odd: comm=1 2 ns=5 [ns], p=0x1f", "odd", {"comm": "1 2", "ns": 5, "p": "0x1f"}),
        ("odd: any words\n and more", "odd", {"text": "any words\n and more"}),
    ],
)
def test_fields(text, name, fields):
    (found,) = events(write(line(APP, 0, 0, text)))
    assert found["fields"] == fields and found["name"] == (name or found["name"])


def test_stacks_and_functions_have_their_symbols():
    stack = line(APP, 0, 21, "<stack trace>") + " => schedule\n => do_nanosleep+0x1/0x20\n"
    path = write([*STORY[:6], stack, *STORY[6:], line(APP, 0, 999, "vfs_read <-ksys_read")])
    assert "do_nanosleep" in str(profile(path))
    assert len(events("-F", 'function: ip == "vfs_read" && parent_ip == "ksys_read"', path)) == 1


@pytest.mark.parametrize(
    "calls, name", [([202, 0, 232], "futex"), ([98, 63, 22], "futex"), ([240, 3, 168], "240")]
)
def test_the_numbers_of_calls_show_the_architecture(calls, name):
    forms = ("sys_enter: NR {} (0)", "sys_exit: NR {} = 0")
    path = write(line(APP, 0, 0, form.format(call)) for call in calls for form in forms)
    assert name in [pair["name"] for pair in profile(path)["pairs"]]
    assert ("which architecture" in weft("stats", path).stderr) == name.isdigit()


@pytest.mark.parametrize(
    "text, count", [("[LOST 12 EVENTS]", 12), ("[12 EVENTS DROPPED]", 12), ("[LOST EVENTS]", 0)]
)
def test_lost_events(text, count):
    path = write([*STORY[:7], f"CPU:0 {text}\n", *STORY[7:]])
    gap = at(20), at(900)
    assert losses(path) == [(0, "overwritten", count, *gap), (0, "overwritten", 0, *gap)]
    assert losses("--from", "5.0005", path)[0][2] == count
    assert stats(path)["spans"]["draw"]["count"] == 0
    weft("export", "--format", "dat", "-o", "out.dat", path)
    assert stats("out.dat")["lost"] == count and len(losses("out.dat")) == 1


def test_an_overwritten_buffer():
    kernel = [it for it in STORY if "mark_write" not in it]
    path = write(
        [HEADING.format(5, 105), kernel[0], "##### CPU 0 buffer started ####\n", *kernel[1:]]
    )
    assert stats(path)["lost"] == 100
    assert (0, "overwritten", 0, at(0), at(1)) in losses(path)


@pytest.mark.parametrize("broken", [STORY[5][:90] + "\n" + STORY[5][90:], "...\n", "\0\0\0\n"])
def test_a_broken_line_is_a_loss(broken):
    path = write([*STORY[:2], broken, *STORY[6:8]])
    assert "trace.txt: line" in weft("stats", path, status=3).stderr
    assert losses(path, status=3) == [(None, "damaged", 0, at(1), at(900))]
    assert stats(path, status=3)["events"] == 4


@pytest.mark.parametrize("size", [15, 40, 52, 90, -15])
def test_a_file_that_is_cut_short(size):
    found = stats(write([*STORY[:-1], STORY[-1][:size]]), status=3)
    assert found["events"] == 10 and found["losses"][0]["reason"] == "damaged"


def test_perf_script_is_not_taken_for_it():
    for task in ("bash  1234", "kworker/0:1-1    12", ":-1    -1"):
        path = write(f"{task:>22} [000] 12.345678: sched:sched_wakeup: comm=a pid=1\n")
        assert weft("stats", path, status=1).stdout == ""


def test_text_that_cannot_be_read_is_named():
    graph = "# tracer: function_graph\n 0)   0.5 us    |  mutex_unlock();\n"
    assert "function_graph tracer" in weft("stats", write(graph), status=1).stderr
    several = ["a.dat: cpus=2\n", "b.dat: cpus=2\n", "a.dat: " + STORY[0]]
    assert "several files" in weft("stats", write(several), status=1).stderr


def test_any_schedule_gives_the_same_why_as_its_dat():
    for seed in range(4):
        chance = random.Random(seed)
        names = {7: "a b", 8: "c-1", 9: "d:2", 10: "e=3 f"}
        kernel = Kernel(names, cpus=2, priorities={7: 120})
        for step in range(1, 200):
            cpu, ms = chance.randrange(2), step * 1.000001
            tid = chance.choice([it for it in names if it not in kernel.current])
            if chance.random() < 0.02:
                kernel.lose(cpu)
            kernel.wake(ms, 1 - cpu, tid, cpu, chance.choice([0, HARD_IRQ]))
            kernel.run(ms + 0.1, cpu, tid, chance.choice([ASLEEP, ON_DISK, PREEMPTED]))
        kernel.finish(ms=200)
        write(weft("report", "-t", "-l", "-R", "trace.dat").stdout)
        assert stats("trace.txt")["lost"] == stats("trace.dat")["lost"]
        for tid in names:
            assert answers("--tid", tid, "trace.txt") == answers("--tid", tid, "trace.dat"), seed


@needs_samples
@needs("trace-cmd")
@pytest.mark.parametrize("options", ["-t -l", "-t -l -N", "-t -l -R"])
@pytest.mark.parametrize(
    "name, question", [("dat/trappy-trace_idle", "--tid 376"), ("recorded/lost", "--top 3")]
)
def test_trace_cmds_report_gives_the_same_why(name, question, options):
    dat = SAMPLES / f"{name}.dat"
    path = write(run("trace-cmd", "report", *options.split(), dat).stdout)
    assert answers(*question.split(), path) == answers(*question.split(), dat)
    for key in ("by_name", "lost", "spans"):
        assert stats(path)[key] == stats(dat)[key]


@pytest.mark.vm
@not_sanitized
def test_the_kernels_own_text(vm, tmp_path):
    vm.sh(
        """I=$T/instances/text; mkdir $I; trap "rmdir $I" EXIT
        for event in sched raw_syscalls irq; do echo 1 > $I/events/$event/enable; done
        sleep 0.02 & echo $! > tid; wait
        echo 0 > $I/tracing_on
        echo 1 > $I/options/record-tgid; cat $I/trace > plain.txt
        echo 1 > $I/options/latency-format; cat $I/trace > latency.txt
        weft extract -B text -o whole.dat
        echo 8 > $I/buffer_size_kb; echo 1 > $I/tracing_on
        kernel_workload seek 1000; echo 0 > $I/tracing_on
        cat $I/trace > overwritten.txt; cat $I/per_cpu/*/stats > counts"""
    )
    for name in ("tid", "plain.txt", "latency.txt", "whole.dat", "overwritten.txt", "counts"):
        vm.guest.fetch(name, tmp_path)
    tid = Path("tid").read_text().strip()
    (wanted,) = why("--tid", tid, "whole.dat")
    for name in ("plain.txt", "latency.txt"):
        assert stats(name)["by_name"] == stats("whole.dat")["by_name"]
        (found,) = why("--tid", tid, name)
        assert abs(found["blocked_ns"] - wanted["blocked_ns"]) < 100_000
        assert "clock_nanosleep" in str(profile(name))
    counts = [it.split() for it in Path("counts").read_text().splitlines()]
    assert (
        stats("overwritten.txt")["lost"]
        == sum(int(it[1]) for it in counts if it[0] == "overrun:")
        > 0
    )


def test_spans_on_a_clock_that_only_counts_have_no_unit():
    marks = [(1000, "B|7|draw"), (6000, "E|7")]
    path = write(f"app-7 [000] .... {ts}: tracing_mark_write: {text}\n" for ts, text in marks)
    assert "draw 1 0 5,000 5,000" in " ".join(weft("stats", path).stdout.split())
