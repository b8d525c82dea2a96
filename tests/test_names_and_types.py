"""Thread names at any rate, and the table of event types."""

import contextlib
import json
import re
import signal
import subprocess
from pathlib import Path

import pytest
from agents import LOCAL, Recorder, agent_pid
from recordings import (
    SHARED,
    babeltrace_counts,
    compile_program,
    losses,
    named,
    needs_babeltrace,
    pause,
    record,
    wait_until,
)
from support import BIN, ROOT, WEFT, events, needs, not_sanitized, run, stats, weft

PROGRAM = BIN / "names_and_types"
# With this much memory there are 16,384 notes, and the rings take what the floods below write.
SMALL = ["--memory", "6M", "--buffers", "per-thread"]
FIRST_RELEASE = "9b8cd7e"


@contextlib.contextmanager
def started(*command):
    pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
    with subprocess.Popen([str(word) for word in command], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def flood(program):
    program.stdin.write("\n")
    program.stdin.flush()
    assert program.stdout.readline() == "done\n"


@contextlib.contextmanager
def flooded_while_stopped(mode, count, *options):
    with started(WEFT, "record", *options, PROGRAM, mode, count) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        pause(recorder)
        flood(recorder)
        yield recorder


def resume_and_finish(recorder):
    recorder.send_signal(signal.SIGCONT)
    errors = recorder.communicate("\n", timeout=120)[1]
    assert recorder.returncode == 0, errors
    return errors


def count_names(lines):
    """How many of the flood's events have the right name, and how many none. None has another."""
    jobs = named(lines, "test:job")
    assert [job for job in jobs if job.get("comm") not in (None, "", job["fields"]["name"])] == []
    right = sum(job.get("comm") == job["fields"]["name"] for job in jobs)
    return right, len(jobs) - right


@pytest.mark.parametrize("when_full", ["discard", "overwrite"])
def test_a_stopped_recorder_gets_every_name(when_full):
    with flooded_while_stopped("self", 40_000, "--when-full", when_full) as recorder:
        assert "lack their names" not in resume_and_finish(recorder)
    assert count_names(events()) == (40_000, 0)


@pytest.mark.parametrize("mode", ["self", "another"])
def test_names_past_the_table_are_unknown_and_counted(mode):
    with flooded_while_stopped(mode, 17_000, *SMALL) as recorder:
        summary = resume_and_finish(recorder)
    right, unknown = count_names(events())
    assert right + unknown == 17_000 and right > 16_380
    assert f"{unknown} of the threads' names" in summary


def test_a_name_is_known_again_once_the_recorder_has_caught_up():
    with flooded_while_stopped("self", 17_000, *SMALL) as recorder:
        recorder.send_signal(signal.SIGCONT)
        threads = Path("trace.weft/threads.jsonl")
        wait_until(lambda: threads.exists() and "job-16999" in threads.read_text(), "the name")
        resume_and_finish(recorder)
    assert events("-F", "test:last")[0]["comm"] == "job-16999"


@pytest.mark.slow
def test_new_threads_past_the_table_get_no_other_name():
    with flooded_while_stopped("threads", 40_000, "--memory", "6M") as recorder:
        assert "lack their names" in resume_and_finish(recorder)
    lines = events()
    right, unknown = count_names(lines)
    assert right > 0 and unknown > 0 and right + unknown + sum(losses(lines).values()) == 40_000


def test_a_program_that_may_block_waits_for_its_names():
    record("--when-full", "block", *SMALL, PROGRAM, "self", 60_000, input="")
    assert count_names(events()) == (60_000, 0)


@pytest.mark.parametrize("when_full", ["discard", "overwrite"])
def test_recover_gives_no_wrong_name(when_full):
    with flooded_while_stopped("self", 17_000, "--when-full", when_full, *SMALL) as recorder:
        recorder.kill()
        recorder.wait()
    weft("recover")
    right, unknown = count_names(events())
    assert right > 16_380 and unknown > 600


@pytest.mark.slow
def test_names_older_than_a_flight_recorder_keeps_are_unknown():
    options = ["--when-full", "overwrite", "--memory", "24M", "--buffers", "per-thread"]
    assert "lack their names" in record(*options, PROGRAM, "self", 150_000, input="").stderr
    right, unknown = count_names(events())
    assert right > 30_000 and unknown > 0


@not_sanitized
def test_a_stopped_stream_gets_every_name():
    with started(PROGRAM, "self", 60_000) as program:
        assert program.stdout.readline() == "ready\n"
        with started(WEFT, "stream", "--format", "json", "--attach", program.pid) as stream:
            wait_until(lambda: is_asked_to_join(program), "the stream to attach")
            pause(stream)
            flood(program)
            program.communicate("\n")
            stream.send_signal(signal.SIGCONT)
            lines = [json.loads(line) for line in stream.stdout]
    assert count_names(lines) == (60_000, 0)


def is_asked_to_join(program):
    """Whether the control page that the program maps holds a request."""
    path = re.search(r"/dev/shm/\S+/control", Path(f"/proc/{program.pid}/maps").read_text())[0]
    page = Path(path).read_bytes()
    return any(page[:8]) and program.pid.to_bytes(4, "little") in page[64:]


@pytest.mark.parametrize("mode, count", [("self", 40_000), ("strings", 300)])
def test_through_a_stopped_agent(mode, count):
    with started(PROGRAM, mode, count) as program:
        assert program.stdout.readline() == "ready\n"
        with Recorder("--via", LOCAL.format("p"), "--name", "p", "--attach", program.pid) as it:
            run("kill", "-STOP", agent_pid("p"))
            flood(program)
            run("kill", "-CONT", agent_pid("p"))
            program.communicate("\n")
            it.stop()
    if mode == "self":
        assert count_names(events()) == (count, 0)
    else:
        check_strings(events(), count)
        assert count_types("trace.weft/peers/p") <= 11


def texts_of(mask, count=14):
    return ["" if mask >> bit & 1 else f"text{bit}" for bit in range(count)]


def check_strings(lines, count):
    headers = [line["fields"] for line in named(lines, "test:headers")]
    messages = [line["fields"]["msg"] for line in named(lines, "weft:printf")]
    assert len(headers) == len(messages) == count
    for fields in headers:
        mask = fields["mask"]
        texts = {f"s{bit}": text for bit, text in enumerate(texts_of(mask))}
        assert fields == {"mask": mask, **texts, "odd": bool(mask & 1)}
        assert isinstance(fields["odd"], bool)
    for message in messages:
        mask, *texts = message.split(",")
        assert texts == texts_of(int(mask), 3)


def count_types(recording="trace.weft"):
    return Path(recording, "user/metadata").read_text().count("\nevent {")


def check_strings_in_babeltrace(trace, count):
    shown = [it for it in run("babeltrace2", trace).stdout.split("\n") if "test:headers" in it]
    assert len(shown) == count
    for line in shown:
        mask = int(re.search(r"mask = (\d+)", line)[1])
        assert re.findall(r' s\d+ = (?:\{ )?"(\w*)"', line) == texts_of(mask)


@needs_babeltrace
@pytest.mark.parametrize("options", [[], ["--buffers", "per-thread"], ["-C", "mono"]])
def test_optional_strings_do_not_multiply_types(options):
    record(*options, "sh", "-c", f"for n in 1 2 3; do {PROGRAM} strings 500; done", input="")
    check_strings(events(), 1500)
    # At most five for each of the two tracepoints with strings, and test:last.
    assert count_types() <= 11
    check_strings_in_babeltrace("trace.weft/user", 1500)
    assert "_empty" not in weft("report", "--format", "babeltrace").stdout


@needs_babeltrace
def test_an_export_keeps_optional_strings():
    record(PROGRAM, "strings", 500, input="")
    weft("export", "--format", "ctf", "-o", "exported", "trace.weft")
    check_strings(events("exported"), 500)
    check_strings_in_babeltrace("exported", 500)


# As many sites as the macros would make, which would take the compiler minutes.
MANY_SPANS = """
#include <stdio.h>
#include <stdlib.h>
static struct weft_span_site_ scoped[10000];
static struct weft_site_ begins[10000], ends[10000];
static uint64_t write_one(struct weft_site_* site, char kind, int n) {
  char* text = malloc(128);
  sprintf(text, "%cstorage.engine:compact_%s_level_%d table_name row_count", kind,
          kind == 'b' ? "scoped" : "request", n);
  struct weft_piece_ pieces[3];
  struct weft_draft_ draft = {.pieces = pieces, .is_small = 1};
  if (!weft_is_on_(site, text)) abort();
  if (kind != 'b') weft_add_scalar_(&draft, WEFT_U64_, n);
  weft_add_cstring_(&draft, WEFT_CSTRING_, "orders");
  weft_add_scalar_(&draft, WEFT_I32_, n);
  return weft_send_(site, &draft);
}
int main(void) {
  for (int n = 0; n < 10000; ++n) {
    weft_end_span_(&scoped[n], write_one(&scoped[n].begin, 'b', n));
    write_one(&begins[n], 'B', n);
    write_one(&ends[n], 'E', n);
  }
}
"""


@pytest.mark.slow
@not_sanitized
def test_ten_thousand_span_names_of_each_kind_fit():
    compile_program("gcc", MANY_SPANS, *SHARED)
    record("--strict", "sh", "-c", "./program; ./program")
    counts = stats()
    assert (counts["events"], counts["lost"], len(counts["by_name"])) == (80_000, 0, 20_000)
    last = events("-F", "storage.engine:compact_request_level_9999")[-1]
    assert last["fields"] == {"table_name": "orders", "row_count": 9999}
    lines = weft("stream", "--format", "json", "./program").stdout.splitlines()
    assert len(lines) == 40_000 and json.loads(lines[-1])["fields"] == last["fields"]


@pytest.mark.slow
@not_sanitized
@needs("git")
@needs_babeltrace
def test_programs_of_the_first_release_record_beside_new_ones():
    archive = ["archive", "-o", Path("old.tar").resolve(), FIRST_RELEASE]
    folders = ["include", "src/probe", "src/ring"]
    if run("git", "-C", ROOT, *archive, *folders, status=None).returncode != 0:
        pytest.skip("this checkout lacks the first release")
    run("tar", "-xf", "old.tar")
    Path("library.cpp").write_text(
        "".join(f'#include "{it}"\n' for it in sorted(Path("src/probe").glob("*.cpp")))
    )
    flags = ["-O1", "-Iinclude", "-c"]
    run("g++", "-std=c++20", "-fno-exceptions", "-Isrc", *flags, "library.cpp")
    run("gcc", *flags, ROOT / "tests/programs/names_and_types.c", "-o", "program.o")
    run("g++", "program.o", "library.o", "-o", "old_library")
    run("gcc", "program.o", *SHARED, "-o", "old_header")
    compile_program("gcc", MANY_SPANS, *SHARED)

    # The old library still finds ids, after a new program has taken more than it knows of.
    each = "$it strings 100 & $it self 1000 &"
    script = f"./program; for it in ./old_library ./old_header {PROGRAM}; do {each} done; wait"
    record("--strict", "sh", "-c", script, input="")
    lines = events("-F", "test:*", "-F", "weft:printf")
    check_strings(lines, 300)
    assert count_names(lines) == (3000, 0)

    record("-o", "old", "./old_library", "strings", 100, input="")
    check_strings_in_babeltrace("old/user", 100)
    assert babeltrace_counts("old") == 201
