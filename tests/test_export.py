"""`weft export`: what it selects, and what it leaves on disk."""

import fcntl
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import WEFT, events, needs, run, stats, weft
from timelines import Loss, begin, end, event, note, switch, thread
from timelines import write_ctf, write_dat, write_recording


@pytest.fixture
def kernel():
    first = [note(1000, 7, 1), switch(2000, 7, "io", 9, "new"), note(5000, 9, 2)]
    return write_dat(
        "k.dat", [first, [note(1500, 7, 3), 42, note(3000, 7, 4)]], {7: "io", 9: "new"}
    )


@pytest.fixture
def recording():
    first = [begin(100, "a:x", path="/a"), event(200, "a:b", n=1), end(300, "a:x")]
    streams = {0: first, 1: [event(350, "a:b", tid=8, n=2), Loss(360, 370, 5)]}
    return write_recording("r", streams, [thread(7, "io"), thread(8, "db")])


SELECTIONS = ["", "--from 150ns --to 3us", "--cpu 1", "-F note:value>1", "-v -F note"]


@pytest.mark.parametrize("selection", SELECTIONS)
def test_a_trace_dat_holds_what_was_selected(kernel, selection):
    weft("export", "--format", "dat", "-o", "out.dat", kernel, *selection.split())
    assert events("out.dat") == events(kernel, *selection.split())


@pytest.mark.parametrize("selection", ["", "--from 50ns", "--cpu 1", "-F a:b:n==1"])
def test_a_ctf_trace_holds_what_was_selected(recording, selection):
    weft("export", "--format", "ctf", "-o", "out", recording, *selection.split())
    assert events("out", "--wall") == events(recording, "--wall", *selection.split())


def test_kernel_and_program_events_go_into_one_ctf_tree(recording):
    write_dat("r/kernel.dat", [[note(150, 7, 1), note(400, 7, 2)]], {7: "io"})
    weft("export", "--format", "ctf", "-o", "out", recording)
    assert events("out") == events(recording)
    assert stats("out")["spans"] == stats(recording)["spans"]


@needs("trace-cmd")
@pytest.mark.parametrize(
    "options, start",
    [("--file-version 6", b"6\0"), ("", b"zstd\0"), ("--compression none", b"none\0")],
)
def test_trace_cmd_reads_each_encoding(kernel, options, start):
    weft("export", "--format", "dat", "-o", "out.dat", kernel, *options.split())
    assert start in Path("out.dat").read_bytes()[:32]
    assert run("trace-cmd", "report", "out.dat").stdout == run("trace-cmd", "report", kernel).stdout


def test_a_trace_dat_says_what_it_cannot_hold(recording):
    assert "--format ctf" in weft("export", "--format", "dat", "-o", "o", "r", status=1).stderr
    write_dat("r/kernel.dat", [[note(150, 7)]])
    assert "only the events of" in weft("export", "--format", "dat", "-o", "o", "r").stderr


@pytest.mark.parametrize(
    "words",
    ["-o out", "--format ctf", "--format ctf -o out --compression zstd", "--format dot -o out"]
    + ["--format dat -o out --file-version 6 --compression zlib", "--format perfetto -o -"],
)
def test_wrong_usage(kernel, words):
    weft("export", *words.split(), kernel, status=2)
    assert os.listdir() == ["k.dat"]


@pytest.mark.parametrize("earlier", ["perfetto", "ctf", "dat"])
@pytest.mark.parametrize("later", ["ctf", "dat"])
def test_an_earlier_export_is_replaced(kernel, earlier, later):
    weft("export", "--format", earlier, "-o", "out", kernel)
    weft("export", "--format", later, "-o", "out", kernel, "-F", "sched")
    assert stats("out")["events"] == 1
    assert sorted(os.listdir()) == ["k.dat", "out"]


@pytest.mark.parametrize("form", ["perfetto", "ctf", "dat"])
@pytest.mark.parametrize("output", ["notes", "annotated", "r", "link", "k.dat", "."])
def test_nothing_else_is_replaced(kernel, recording, form, output):
    Path("notes").write_text("mine")
    (write_ctf("annotated", {0: [event(1, "a:b")]}) / "README").write_text("mine")
    os.symlink("notes", "link")
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    assert "-o" in weft("export", "--format", form, "-o", output, kernel, status=1).stderr
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


@pytest.mark.parametrize("form", ["perfetto", "ctf", "dat"])
def test_a_failed_export_leaves_the_earlier_one(kernel, form):
    weft("export", "--format", "dat" if form == "perfetto" else form, "-o", "out", kernel)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))

    result = weft("export", "--format", form, "-o", "out", kernel, status=1, preexec_fn=limit)
    assert "File too large" in result.stderr
    assert events("out") == events(kernel)
    assert sorted(os.listdir()) == ["k.dat", "out"]


def test_an_interrupted_export_leaves_nothing(kernel):
    # The export stops at its warning until stderr, a full pipe, is read.
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    write_recording("r", {0: [event(1, "a:b")]})
    kernel.rename("r/kernel.dat")
    process = subprocess.Popen([WEFT, "export", "--format", "dat", "-o", "out", "r"], stderr=writer)
    os.close(writer)
    while os.listdir() == ["r"]:
        assert process.poll() is None
        time.sleep(0.01)
    process.terminate()
    with open(reader, "rb") as errors:
        errors.read()
    assert process.wait(60) == -signal.SIGTERM
    assert os.listdir() == ["r"]
