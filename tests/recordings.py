"""Making recordings of the test programs, and checking them against babeltrace2."""

import collections
import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

from support import BIN, BUILD, ROOT, WEFT, events, needs, run, stats, weft

needs_babeltrace = needs("babeltrace2")
EMIT = BIN / "emit"
SCRIPTED = BIN / "scripted"
AWKWARD = BIN / "awkward"
STATIC = [BUILD / "lib/libweft.a"]
SHARED = [f"-L{BUILD / 'lib'}", f"-Wl,-rpath,{BUILD / 'lib'}", "-lweft"]
NO_RSEQ = ["env", "GLIBC_TUNABLES=glibc.pthread.rseq=0"]
CPUS = sorted(os.sched_getaffinity(0))


def record(*arguments, **options):
    return weft("record", *arguments, **options)


def record_script(script, *arguments, **options):
    return record(*arguments, "--", SCRIPTED, input=script, **options)


def compile_program(compiler, source, *flags, output="program", status=0):
    """`source` is a file of tests/programs, or the text of one."""
    if "\n" in source:
        path = Path("source.cpp" if "++" in compiler else "source.c")
        path.write_text("#include <weft/trace.h>\n" + source)
    else:
        path = ROOT / "tests/programs" / source
    warnings = ["-Wall", "-Wextra", "-Wshadow", "-Werror"]
    return run(compiler, *warnings, f"-I{ROOT}/include", path, *flags, "-o", output, status=status)


def preloading(source, *flags):
    """The words that run a command with this C code in place of libc's."""
    compile_program("gcc", source, *flags, "-shared", "-fPIC", output="preloaded.so")
    return ["env", f"LD_PRELOAD={Path('preloaded.so').resolve()}"]


def in_private_mounts(script, **options):
    """Runs a shell script in a mount namespace of its own, with $WEFT and $BIN set."""
    variables = f"WEFT={shlex.quote(str(WEFT))} BIN={shlex.quote(str(BIN))}; "
    return run("unshare", "--mount", "sh", "-ec", variables + script, **options)


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.002)
    return value


def status_of(pid, key):
    """The first word of a line of /proc/PID/status."""
    return re.search(rf"^{key}:\s*(\S+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]


def is_running(pid):
    try:
        return status_of(pid, "State") not in "ZX"
    except OSError:
        return False


def pause(process):
    """Returns once the process has stopped: a signal takes a moment to arrive."""
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)


def segment_of(recording="trace.weft"):
    """The file of a running recorder's rings."""
    manifest = Path(recording, "weft.json")
    wait_until(manifest.exists, "the recorder to start")
    return Path(re.search(r'"segment": "(.*)"', manifest.read_text())[1])


class Session:
    """A process that is, or records, the scripted program."""

    def __init__(self, *command):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [str(word) for word in command], stdin=pipe, stdout=pipe, stderr=pipe, text=True
        )
        self.pid = self.do("tick 0")

    def start(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def do(self, *lines):
        """Returns the program's pid, as it sees it."""
        for line in lines:
            self.start(line)
            answer = self.process.stdout.readline()
            assert answer.startswith("done"), self.process.stderr.read()
        return int(answer.split()[1])

    def pause(self):
        pause(self.process)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def finish(self, status=0):
        _, errors = self.process.communicate(timeout=60)
        assert self.process.returncode == status, errors
        return errors

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        if not self.process.stdin.closed:
            self.process.communicate(timeout=60)


def recorded_session(*options):
    return Session(WEFT, "record", *options, "--", SCRIPTED)


def named(lines, name):
    return [line for line in lines if line["name"] == name]


def losses(lines):
    counts = collections.Counter()
    for line in lines:
        if line["kind"] == "lost" and line["fields"]["count"] is not None:
            counts[line["fields"]["reason"]] += line["fields"]["count"]
    return dict(counts)


def numbers(lines):
    """The n of each test:tick."""
    return [line["fields"]["n"] for line in named(lines, "test:tick")]


def check_ticks(lines, emitted):
    """Each writer's ticks are in order and none is doubled; with the losses, all are there."""
    last = {}
    for line in named(lines, "test:tick"):
        writer = (line.get("pid"), line["fields"]["writer"])
        assert line["fields"]["n"] > last.get(writer, -1)
        last[writer] = line["fields"]["n"]
    assert len(numbers(lines)) + sum(losses(lines).values()) == emitted
    assert [line["ts"] for line in lines] == sorted(line["ts"] for line in lines)


def babeltrace_counts(recording="trace.weft"):
    """How many events babeltrace2 reads, when it has nothing to complain of."""
    result = run(
        "babeltrace2", Path(recording, "user"), "-c", "sink.utils.counter", "-p", "step=+0"
    )
    assert result.stderr == ""
    return int(re.search(r"(\d+) Event message", result.stdout)[1])


def check_with_babeltrace(recording="trace.weft", status=0):
    """babeltrace2 shows the same events, values, times and losses. Returns weft's events."""
    theirs = run("babeltrace2", "--clock-seconds", "--no-delta", Path(recording, "user"))
    their_lines = [line.split("] ", 1) for line in theirs.stdout.split("\n")[:-1]]
    ours = weft("report", "--format", "babeltrace", recording, status=status).stdout
    our_text = [line.split(") ", 1)[1] for line in ours.split("\n")[:-1]]
    # Events of different streams with one time may come in either order.
    assert sorted(our_text) == sorted(text for _, text in their_lines)

    lines = events(recording, status=status)
    our_times = [line["ts"] for line in lines if line["kind"] != "lost"]
    their_times = [int(stamp[1:].replace(".", "")) for stamp, _ in their_lines]
    gaps = [a - b for a, b in zip(their_times, our_times, strict=True)]
    # Both round. babeltrace2 does so in doubles, which grow coarse after weeks of uptime.
    assert not gaps or max(gaps) - min(gaps) <= 2 + (time.monotonic_ns() >> 50)

    warnings = [line for line in theirs.stderr.split("\n") if line]
    for line in named(lines, "weft:lost"):
        if line["fields"]["count"] is None:
            warnings.remove(next(text for text in warnings if "discarded 1 packet" in text))
    discarded = [re.match(r"WARNING: Tracer discarded (\d+) event", line) for line in warnings]
    assert all(discarded), theirs.stderr
    assert sum(int(match[1]) for match in discarded) == sum(losses(lines).values())
    return lines


def total(recording="trace.weft", **options):
    """Recorded plus lost."""
    counts = stats(recording, **options)
    return counts["events"] + counts["lost"]


def check_victims(output, kills):
    """The recording has all that killed_writers says, in `output`, its processes wrote."""
    *victims, (healthy, healthy_count) = [map(int, x.split()) for x in output.splitlines()]
    finished = dict(victims)
    written = dict.fromkeys(finished, 0)
    lines = events()
    letters = "abcdefghijklmnopqrstuvwxyz" * 3
    for line in named(lines, "test:victim"):
        n = written[line["pid"]]
        assert line["fields"] == {
            "n": n,
            "text": letters[n % 26 :][: n % 50],
            "check": 2**32 - 1 - n,
        }
        written[line["pid"]] += 1
    assert len(finished) == kills and losses(lines) == {}
    # One may have been killed between its commit and its own count.
    assert all(written[pid] - count in (0, 1) for pid, count in finished.items())
    assert numbers(lines) == list(range(healthy_count))
    assert {line["pid"] for line in named(lines, "test:tick")} == {healthy}
