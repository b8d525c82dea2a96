"""`why` on spans whose times are damaged."""

import pytest
from peer_builder import add_peer, measured
from support import weft
from timelines import begin, end, event, write_recording
from why_support import why

HIGHEST = 2**63 - 1


def wrapped(span_id=None):
    return [begin(HIGHEST - 50, "a:x", span_id=span_id), end(HIGHEST + 500, "a:x", span_id=span_id)]


def with_peer(own, peers):
    recording = write_recording("trace.weft", {0: [event(0, "a:start"), *own]})
    add_peer(recording, "vm", {0: peers}, sync=measured([(0, 0)]))


def found(*arguments, **options):
    return [(answer["host"], answer["duration_ns"]) for answer in why(*arguments, **options)]


@pytest.mark.parametrize("span_id", [None, 4])
def test_a_span_whose_times_wrap_costs_only_itself(span_id):
    with_peer(
        [begin(10, "a:x"), end(40, "a:x")], [begin(10, "a:x"), end(30, "a:x"), *wrapped(span_id)]
    )
    assert found(status=3) == [("db1", 30)]
    assert found("--top", 5, status=3) == [("db1", 30), ("vm", 20)]
    assert "peers/vm/user: the times of the a:x" in weft("why", status=3).stderr


def test_a_wrapped_span_is_damage_even_if_it_is_the_only_one():
    with_peer([], [event(5, "a:start"), *wrapped()])
    assert found(status=3) == []
    assert weft("why", status=3).stdout == ""


def test_a_span_after_an_absurd_time_is_still_explained():
    peers = [
        event(5, "a:start"),
        event(2**62, "a:absurd"),
        begin(100, "a:x", n=3),
        end(170, "a:x"),
    ]
    with_peer([begin(10, "a:x"), end(40, "a:x")], peers)
    assert found("--top", 2) == [("vm", 70), ("db1", 30)]
    assert why()[0]["fields"] == {"n": 3}
    assert "time runs backwards" in weft("why").stderr
