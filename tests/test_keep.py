"""--keep: what a program said at its start is in every save."""

from pathlib import Path

import pytest
from agents import Recorder, peer
from recordings import (
    CPUS,
    NO_RSEQ,
    SCRIPTED,
    Session,
    check_with_babeltrace,
    losses,
    named,
    needs_babeltrace,
    numbers,
    record,
    record_script,
    recorded_session,
)
from support import BIN, events, stats, weft

JUDGED = BIN / "judged"
FLIGHT = ["--when-full", "overwrite", "--memory", "256K"]


def save():
    return weft("save").stdout.strip()


def texts(*inputs):
    return [line["fields"]["text"] for line in events("-F", "test:text", *inputs) if "tid" in line]


def total(*inputs):
    counts = stats(*inputs)
    return counts["events"] + counts["lost"]


def names():
    lines = named(events("-F", "init:name"), "init:name")
    return sorted((line["fields"]["writer"], line["fields"]["n"]) for line in lines)


def test_every_save_has_them_and_saves_together_have_them_once():
    with recorded_session(*FLIGHT, "--keep", "test:text") as session:
        session.do("text 1", "tick 50000")
        first = save()
        session.do("text 2", "tick 50000", "text 0")
        second = save()
        session.do("tick 50000")
        session.finish()
    assert texts(first) == ["x"] and total(first) == 50_001
    for inputs in ([second], ["trace.weft"], [first, second, "trace.weft"]):
        assert texts(*inputs) == ["x", "xx", ""]
    assert total(first, second, "trace.weft") == total() == 150_003

    # The gap reaches back to the first kept event, since ticks are missing from there on.
    lines = events()
    assert losses(lines).keys() == {"overwritten"}
    assert (
        min(line["ts"] for line in named(lines, "weft:lost")) <= named(lines, "test:text")[0]["ts"]
    )


def test_saves_that_cut_a_ring_into_files_differently_have_each_event_once():
    with recorded_session("--when-full", "overwrite", "--memory", f"{7 * len(CPUS)}M") as session:
        session.do(f"cpu {CPUS[0]}", "tick 350000")
        first = save()
        session.do("tick 200000")
        session.finish()
    counts = stats(first, "trace.weft")
    assert counts["events"] + counts["lost"] == 550_000


@needs_babeltrace
@pytest.mark.parametrize("prefix", [[], NO_RSEQ])
def test_many_threads(prefix):
    result = record(*FLIGHT, "--keep", "init:*", *prefix, JUDGED, "start", 6, 500, 20_000)
    assert names() == [(writer, n) for writer in range(6) for n in range(500)]
    assert len(named(check_with_babeltrace(), "init:all")) == 12
    assert total() == 6 * 20_502 and "--keep" not in result.stderr


def test_what_does_not_fit_is_counted():
    result = record(*FLIGHT, "--keep", "init:name", JUDGED, "start", 1, 100_000, 50_000)
    assert "did not fit in its 2.00 MiB" in result.stderr
    kept = names()
    assert 60_000 < len(kept) < 100_000 and kept[:60_000] == [(0, n) for n in range(60_000)]
    assert total() == 150_002


def test_with_a_filter():
    record(*FLIGHT, "--keep", "init:*", "-x", "name: n > 2", JUDGED, "start", 1, 9, 50_000)
    assert names() == [(0, 0), (0, 1), (0, 2)]


@pytest.mark.parametrize("mode", ["block", "overwrite"])
def test_a_limit_on_the_disk_spares_them(mode):
    options = ["--when-full", mode, "--max-size", "2M", "--keep", "test:text"]
    record_script("text 1\ntick 500000\n", *options)
    assert texts() == ["x"] and total() == 500_001 and stats()["lost"] > 0


def test_a_kept_span_can_trigger_a_save():
    record_script("span 0\nspan 150\n", "--save-on", "test:work>100ms", "--keep", "test:work")
    assert stats("trace.weft/saves/1")["spans"]["test:work"]["max_ns"] > 100e6


def test_recover_has_them():
    with recorded_session(*FLIGHT, "--keep", "test:text") as session:
        session.do("text 1", "tick 50000")
        session.kill()
        weft("recover", "trace.weft")
    assert texts() == ["x"] and total() == 50_001


def test_a_peer():
    with Session(SCRIPTED) as program:
        options = peer("a", program, "--memory", "256K", "--keep", "test:text")
        with Recorder("--when-full", "overwrite", *options) as recorder:
            program.do("text 1", "tick 50000")
            first = save()
            program.do("tick 50000")
            recorder.stop()
    assert texts(first) == texts() == texts(first, "trace.weft") == ["x"]
    assert total(first, "trace.weft") == 100_001 and 0 not in numbers(events())


def test_mistakes():
    assert "--keep needs" in record("--keep", "a:*", "true", status=125).stderr
    assert "no condition" in record(*FLIGHT, "--keep", "a:b: n > 1", "true", status=125).stderr
    assert not Path("trace.weft").exists()
    errors = record_script("tick 1\n", *FLIGHT, "--keep", "test:tikc").stderr
    assert "--keep 'test:tikc' matched no tracepoint" in errors
