"""`weft stats`: counts, losses, and the pairing of spans."""

import json
import math
import random

import pytest
from support import stats, weft
from timelines import NO_SUSPECT, Loss, begin, end, event, note, thread, write_dat, write_recording


def spans(streams, *arguments, threads=()):
    """Each name's count, unmatched events and longest duration."""
    write_recording("r", streams, threads)
    found = stats("r", *arguments)["spans"]
    return {name: (s["count"], s["unmatched"], s["max_ns"]) for name, s in found.items()}


def test_counts_and_losses():
    first = [event(0, "a:b"), Loss(5, 9, 3), event(10, "a:b"), Loss(11, 12, 4)]
    write_recording("r", {0: first, 1: [event(2, "a:c"), Loss(3, 3, 1, "too_big")]}, whole_from=2)
    write_dat("r/kernel.dat", [[note(1, 7), 1000, note(20, 7)]])
    found = stats("r")
    assert (found["events"], found["lost"], found["whole_from"]) == (5, 1008, 2)
    assert found["by_name"] == {"a:b": 2, "a:c": 1, "test:note": 2}
    keys = ("source", "cpu", "reason", "count", "gaps", "from", "to")
    assert [tuple(loss[key] for key in keys) for loss in found["losses"]] == [
        ("kernel", 0, "overwritten", 1000, 1, 20, 20),
        ("user", 0, "full", 7, 2, 5, 12),
        ("user", 1, "too_big", 1, 1, 3, 3),
    ]
    rows = [" ".join(line.split()) for line in weft("stats", "r").stdout.splitlines()]
    assert rows[0] == "5 events in 20 ns (0.000000000 to 0.000000020), 1,008 lost"
    assert "from 0.000000002 on" in rows[1]
    assert "a:b 2 40.0%" in rows
    assert "user CPU 0 full 7 2 0.000000005 0.000000012" in rows


def test_scoped_spans_pair_by_thread_and_nesting():
    first = [begin(0, "a:x"), begin(1, "a:x", tid=8), begin(2, "a:x"), begin(3, "a:y")]
    second = [end(5, "a:y"), end(7, "a:x"), end(11, "a:x", tid=8), end(100, "a:x")]
    assert spans({0: first, 1: second}) == {"a:x": (3, 0, 100), "a:y": (1, 0, 2)}
    found = stats("r")
    assert (found["events"], found["spans"]["a:x"]["p50_ns"]) == (8, 10)


def test_a_skipped_end_spoils_only_its_own_span():
    items = [begin(0, "a:outer"), begin(1, "a:jumped"), end(9, "a:outer"), end(10, "a:stray")]
    items.append(begin(11, "a:outer"))
    expected = {"a:outer": (1, 1, 9), "a:jumped": (0, 1, None), "a:stray": (0, 1, None)}
    assert spans({0: items}) == expected


def test_any_number_of_skipped_ends_spoils_no_other_name():
    items = [begin(0, "a:outer"), *(begin(1 + n, "a:leak") for n in range(600))]
    items += [end(700, "a:stray"), begin(701, "a:stray"), begin(702, "a:leak")]
    items += [end(705, "a:stray"), end(706, "a:stray"), end(900, "a:outer")]
    expected = {"a:outer": (1, 0, 900), "a:leak": (0, 601, None), "a:stray": (1, 2, 4)}
    assert spans({0: items}) == expected


def test_other_spans_pair_by_process_name_and_id():
    threads = [thread(7, "a"), thread(8, "b"), thread(9, "other", vpid=9, pid=9)]
    items = [begin(0, "a:x", span_id=1), begin(1, "a:x", span_id=2), begin(2, "a:y", span_id=1)]
    items += [end(3, "a:x", tid=9, span_id=1), end(4, "a:x", span_id=2)]
    items += [end(50, "a:x", tid=8, span_id=1), begin(51, "a:y", span_id=1)]
    items += [end(53, "a:y", span_id=1)]
    assert spans({0: items}, threads=threads) == {"a:x": (2, 1, 50), "a:y": (1, 1, 2)}


@pytest.mark.parametrize("span_id", [None, 1])
@pytest.mark.parametrize("begun", [5, 15])
def test_a_loss_never_invents_a_duration(span_id, begun):
    # The thread moved to CPU 1, where one span's end and the next one's begin were lost.
    times = [(begin, 0), (end, 2), (begin, begun), (end, 1000), (begin, 1001), (end, 1004)]
    items = [make(ts, "a:x", span_id=span_id) for make, ts in times]
    assert spans({0: items, 1: [Loss(10, 20, 2)]}) == {"a:x": (2, 2, 3)}


@pytest.mark.parametrize(
    "losses, kept",
    [
        ([Loss(10, 20, 1)], {"a:id"}),
        ([Loss(10, 20, 2)], set()),
        ([Loss(10, 10, 1), Loss(20, 20, 1)], set()),
        ([Loss(10, 20, 1, "damaged")], set()),
        ([Loss(10, 10, 1, "too_big")], {"a:id"}),
        ([Loss(10, 10, 1, "too_big", 8)], {"a:id", "a:seven"}),
        ([Loss(10, 20, 2, "too_big", 7)], {"a:eight"}),
        ([Loss(0, 20, 2, "too_big", 7)], {"a:eight"}),
        ([Loss(0, 20, 1), Loss(30, 30, 1)], set()),
        ([Loss(10, 20, 9, "too_big", NO_SUSPECT)], {"a:id", "a:seven", "a:eight"}),
        ([Loss(10, 20, 9, "full", NO_SUSPECT)], set()),
    ],
)
def test_a_span_survives_a_loss_that_cannot_have_confused_it(losses, kept):
    who = {"a:id": {"span_id": 1}, "a:seven": {}, "a:eight": {"tid": 8}}
    items = [make(ts, name, **who[name]) for make, ts in [(begin, 1), (end, 101)] for name in who]
    expected = {name: (1, 0, 100) if name in kept else (0, 2, None) for name in who}
    assert spans({0: items, 1: losses}) == expected
    profile = json.loads(weft("report", "--profile", "--format", "json", "r").stdout)
    assert {pair["name"]: pair["max_ns"] for pair in profile["pairs"]} == dict.fromkeys(kept, 100)
    assert profile["dropped"] == 3 - len(kept)


def test_single_losses_on_two_cpus_add_up():
    items = [begin(5, "a:x", span_id=1), end(100, "a:x", span_id=1)]
    assert spans({0: items, 1: [Loss(0, 20, 1)], 2: [Loss(1, 9, 1)]}) == {"a:x": (0, 2, None)}


def test_a_kernel_loss_breaks_no_program_span():
    write_recording("r", {0: [begin(0, "a:x"), end(10, "a:x")]})
    write_dat("r/kernel.dat", [[3, note(5, 7)]])
    assert stats("r")["spans"]["a:x"]["count"] == 1


def test_a_filter_selects_spans_by_their_begins():
    items = [begin(0, "a:x", id=1), begin(1, "a:x", id=2), end(3, "a:x"), end(100, "a:x")]
    assert spans({0: items}, "-F", "a:x: id == 1") == {"a:x": (1, 0, 100)}


def test_a_cpu_list_never_invents_a_duration():
    streams = {0: [begin(0, "a:x"), end(100, "a:x")], 1: [end(2, "a:x"), begin(99, "a:x")]}
    assert spans(streams, "--cpu", "0") == {"a:x": (1, 0, 2)}


def test_percentiles_are_within_one_percent():
    generator = random.Random(2)
    durations = [int(generator.lognormvariate(12, 3)) for _ in range(5000)]
    items, now = [], 0
    for duration in durations:
        items += [begin(now, "a:x"), end(now + duration, "a:x")]
        now += duration + 1
    write_recording("t", {0: items})
    found = stats("t")["spans"]["a:x"]
    durations.sort()
    assert (found["count"], found["max_ns"]) == (5000, durations[-1])
    for percent in (50, 99):
        exact = durations[math.ceil(percent * 5000 / 100) - 1]
        assert found[f"p{percent}_ns"] == pytest.approx(exact, rel=0.01)
