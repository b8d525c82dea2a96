"""Scoped spans that do not end in order, or that end on another thread."""

import json
from pathlib import Path

import pytest
from export_support import span_summaries, summary_of
from perfetto_import import load
from perfetto_rpc import needs_perfetto
from recordings import NO_RSEQ, needs_babeltrace, record, record_script
from support import BIN, events, not_sanitized, run, stats, weft
from viewing import viewing
from why_support import said, why

pytestmark = not_sanitized
FIBERS = BIN / "fibers"


def true_spans():
    """The begin, duration and name of each. Only one fiber runs at a time."""
    begins, spans = {}, []
    for line in events("trace.weft"):
        if line["kind"] == "begin":
            begins[line["fields"]["n"]] = line["ts"]
        elif line["kind"] == "instant":
            began = begins.pop(line["fields"]["n"])
        else:
            assert line["fields"] == {}
            spans.append((began, line["ts"] - began, line["name"]))
    assert len(spans) == 360
    return sorted(spans)


def summaries(spans):
    names = {name for _, _, name in spans}
    return {name: summary_of([ns for _, ns, of in spans if of == name]) for name in names}


@pytest.mark.parametrize(
    "options, command",
    [([], [FIBERS, 1]), ([], [FIBERS, 2]), (["-C", "mono"], [*NO_RSEQ, FIBERS, 2])],
    ids=["one thread", "two threads", "slow path"],
)
def test_each_span_has_its_true_duration(options, command):
    record(*options, "--", *command)
    spans = true_spans()
    assert span_summaries(stats()) == summaries(spans)
    assert all(span["unmatched"] == 0 for span in stats()["spans"].values())
    assert why()[0]["duration_ns"] == max(ns for _, ns, _ in spans)
    assert span_summaries(stats("trace.weft/user")).keys() == {"f:query", "f:request"}
    weft("export", "--format", "ctf", "-o", "copy", "trace.weft")
    weft("export", "--format", "ctf", "-o", "second", "copy")
    assert stats("second")["spans"] == stats("copy")["spans"] == stats()["spans"]


def test_why_says_that_the_thread_may_have_run_other_fibers():
    record(FIBERS, 1)
    assert "as in fibers or coroutines" in said()
    record_script("span 1\n", "-o", "nested")
    assert "fibers" not in said("nested")


def test_the_viewer_draws_them():
    record(FIBERS, 2)
    spans = true_spans()
    with viewing() as viewer:
        threads = [track["id"] for track in viewer.tracks if track["kind"] == "thread"]
        for row in viewer.ask("spans")["spans"]:
            assert summaries(spans)[row["name"]].items() <= row.items()
        lanes = viewer.window(threads)["items"]
        drawn = [item for (_, kind, _), items in lanes.items() if kind == "spans" for item in items]
    assert sum(item.count for item in drawn) == len(spans)
    assert {item[:2] for item in drawn if item.count == 1} <= {span[:2] for span in spans}


@needs_perfetto
def test_perfetto_gets_slices_that_nest():
    record("--events-only", FIBERS, 2)
    weft("export", "--format", "perfetto", "-o", "out")
    [host] = load("out")
    assert sorted(each[:3] for each in host.slices if each.name != "f:ending") == true_spans()


def test_a_live_profile_pairs_them():
    output = weft("profile", "--format", "json", "--", FIBERS, 2).stdout
    pairs = json.loads(output.splitlines()[-1])["pairs"]
    assert 300 <= sum(pair["count"] for pair in pairs if pair["kind"] == "span") <= 360


def test_a_crossed_end_triggers_a_save_only_if_it_is_slow():
    record("--save-on", "j:outer>100s", FIBERS, "longjmp")
    assert not list(Path("trace.weft").glob("saves/*"))
    record("--save-on", "j:outer>1ns", FIBERS, "longjmp")
    assert stats("trace.weft/saves/1")["spans"]["j:outer"]["count"] == 1


def test_a_span_that_a_longjmp_leaves_is_not_hung():
    record(FIBERS, "longjmp")
    spans = stats()["spans"]
    assert (spans["j:outer"]["count"], spans["j:outer"]["unmatched"]) == (1, 0)
    assert (spans["j:left"]["unmatched"], spans["j:left"]["open"]) == (1, 0)


@needs_babeltrace
def test_only_a_crossed_end_names_its_begin():
    record_script("span 1\nspan 1\n", "-o", "nested")
    assert "span_began" not in run("babeltrace2", "nested/user").stdout
    record(FIBERS, 1)
    assert "{ end = { }, span_began = " in run("babeltrace2", "trace.weft/user").stdout
