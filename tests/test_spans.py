"""`weft spans`, filters that judge a whole span, and `stats --by`."""

import collections
import json
import random

import pytest
from export_support import tangled_recording
from support import events, stats, weft
from timelines import Loss, begin, end, event, thread, write_recording
from why_support import why

MS = 10**6
SLOW = "a:req: DURATION > 5ms"


def spans(*arguments):
    return [
        json.loads(line)
        for line in weft("spans", "--format", "json", *arguments).stdout.splitlines()
    ]


def ids(*arguments):
    return [span["fields"]["id"] for span in spans(*arguments)]


@pytest.fixture(name="requests")
def requests_fixture():
    """Four requests with a query each. The last never ends."""
    items = []
    for n, (ms, path, status) in enumerate([(2, "/a", 200), (9, "/b", 500), (6, "/a", 200)]):
        at = 10 * n * MS
        items += [begin(at, "a:req", id=n, path=path), begin(at + 10, "a:query", id=10 + n)]
        items += [end(at + MS, "a:query"), end(at + ms * MS, "a:req", status=status)]
    items += [begin(30 * MS, "a:req", id=3, path="/b"), event(37 * MS, "a:tick", tid=8)]
    write_recording("trace.weft", {0: items}, [thread(7, "io"), thread(8, "db")])


def test_a_span_has_the_fields_of_its_begin_and_its_end(requests):
    first, query, *_, hung = spans()
    who = dict(host="db1", pid=5, tid=7, comm="io", open=False)
    fields = dict(id=0, path="/a", status=200)
    assert first == dict(who, name="a:req", ts=0, duration_ns=2 * MS, fields=fields, parent=None)
    inner = dict(name="a:query", ts=10, duration_ns=MS - 10, parent="a:req", parent_ts=0)
    assert query == dict(who, **inner, fields={"id": 10})
    assert (hung["open"], hung["duration_ns"], hung["fields"]["id"]) == (True, 7 * MS, 3)
    lines = [" ".join(line.split()) for line in weft("spans").stdout.splitlines()]
    assert lines[0] == "0.000000000 2.00 ms io-7 a:req id=0 path=/a status=200"
    assert lines[1].endswith("(in a:req)") and lines[-1].endswith("(never ended)")


def test_order_and_number(requests):
    assert ids() == [0, 10, 1, 11, 2, 12, 3]
    assert ids("--sort", "duration", "--span", "*req") == [1, 3, 2, 0]
    assert ids("--top", 2) == [1, 3] and ids("--top", 2, "--sort", "time") == [0, 10]
    assert ids("--top", "1%") == [1] and ids("--top", "50%", "--span", "*req") == [1, 3]


def test_odd_fields():
    items = [begin(0, "a:x", n=1, same=2, list=[1, 2], text="\x1b"), end(5, "a:x", n=3, same=2)]
    write_recording("trace.weft", {0: items})
    assert spans()[0]["fields"] == {"n": 1, "same": 2, "list": [1, 2], "text": "\x1b", "end.n": 3}
    assert weft("spans").stdout.endswith(r"n=1 same=2 list=[1,2] text=\x1b end.n=3" + "\n")
    assert len(spans("-F", "a:x: end.n == 3")) == 1 and not spans("-F", "a:x: n == 3")


@pytest.mark.parametrize(
    "filters, expected",
    [
        ([SLOW], [1, 2, 3]),
        (["a:req: DURATION>=0.006 s&&status==200"], [2]),
        (["a:req: (DURATION < 2000001)"], [0]),
        (['a:req: status == 500 || path == "/a"'], [0, 1, 2]),
        (['a:query: path == "/a"'], [10, 12]),
        (["a:query: parent.id == 1"], [11]),
        ([".*: id == 1"], [1]),
        (['a:req: COMM == "io" && CPU == 0 && DURATION < 3ms', "a:query: id == 12"], [0, 12]),
    ],
)
def test_every_command_selects_the_same_spans(requests, filters, expected):
    options = [word for text in filters for word in ("-F", text)]
    assert ids(*options) == expected and weft("spans", *options).stderr == ""
    assert sorted(answer["fields"]["id"] for answer in why("--top", 9, *options)) == expected
    assert sum(one["count"] + one["open"] for one in stats(*options)["spans"].values()) == len(
        expected
    )


def test_commands_that_show_events_get_both_of_a_span(requests):
    assert [line["ts"] // MS for line in events("-F", SLOW)] == [10, 19, 20, 26, 30]
    assert [line["ts"] // MS for line in events("-F", "a:req", "-v", "-F", SLOW)] == [0, 2]
    assert ids("-v", "-F", SLOW) == [0, 10, 11, 12]
    assert [line["kind"] for line in events("-F", "a:req: status == 500")] == ["end"]
    profile = weft("report", "--profile", "--format", "json", "-F", "a:req: status == 500").stdout
    assert f'"count":1,"total_ns":{9 * MS}' in profile


def test_mistakes(requests):
    assert "unknown unit" in weft("spans", "-F", "a:req: DURATION > 5mss", status=2).stderr
    assert "did you mean parent.path" in weft("spans", "-F", "a:query: parent.pth == 1").stderr
    assert 'a field "DURATION"' in weft("report", "-F", "a:tick: DURATION > 1ms").stderr
    assert "weft spans" in weft("stream", "--filter", SLOW, "--", "true", status=125).stderr
    assert "Did you mean path" in weft("stats", "--by", "pth", status=2).stderr
    assert "Did you mean a:req" in weft("spans", "--span", "a:rq", status=2).stderr


def test_fields_outlast_the_events_and_the_parent():
    items = [begin(0, "a:outer", user="ann"), begin(1, "a:job", span_id=1, n=5), end(2, "a:outer")]
    items += [begin(3, "a:other", user="bob"), *(event(4 + n, "a:tick") for n in range(5000))]
    write_recording("trace.weft", {0: [*items, end(9000, "a:job", 8, 1), Loss(9001, 9002, 2)]})
    result = weft("spans", "--format", "json", "-F", 'a:job: user == "ann"')
    job = json.loads(result.stdout)
    assert (job["fields"], job["parent"], job["span_id"]) == ({"n": 5}, "a:outer", 1)
    assert "are not listed: 1" in weft("spans", "--strict", status=4).stderr


@pytest.mark.parametrize("seed", range(3))
def test_tangled_spans_agree_with_stats(seed):
    tangled_recording("trace.weft", seed)
    whole = [span for span in spans() if not span["open"]]
    assert [span["ts"] for span in whole] == sorted(span["ts"] for span in whole)
    totals = collections.Counter()
    for span in whole:
        totals[span["name"]] += span["duration_ns"]
    assert totals == {name: one["total_ns"] for name, one in stats()["spans"].items()}
    long = [span for span in whole if span["duration_ns"] > 900]
    assert [span for span in spans("-F", "a: DURATION > 900ns") if not span["open"]] == long


def test_groups_have_the_figures_of_their_spans():
    pick, items, truth = random.Random(1), [], collections.defaultdict(list)
    for n in range(600):
        tid, path, status, ns = (
            7 + n % 2,
            pick.choice("ab"),
            pick.choice([200, 500]),
            pick.randrange(2, 999),
        )
        items += [
            begin(1000 * n, "a:req", tid, path=path),
            end(1000 * n + ns, "a:req", tid, status=status),
        ]
        truth[path, status, tid].append(ns)
    write_recording("trace.weft", {0: items}, [thread(7, "io"), thread(8, "db")])
    answer = stats("--by", "path,status,tid")
    assert len(answer["groups"]) == 8 and answer["left_out"] == []
    for group in answer["groups"]:
        ranked = sorted(truth[tuple(group.pop("by").values())])
        at = {f"p{p}_ns": ranked[(len(ranked) * p + 99) // 100 - 1] for p in (50, 90, 99)}
        assert group == dict(
            at, span="a:req", count=len(ranked), max_ns=ranked[-1], total_ns=sum(ranked)
        )
    (group,) = stats("--by", "process", "--by", "host")["groups"]
    assert (group["by"], group["count"]) == ({"process": 5, "host": "db1"}, 600)


def test_a_child_is_grouped_by_its_parents_field(requests):
    found = [
        (one["span"], one["by"]["path"], one["count"]) for one in stats("--by", "path")["groups"]
    ]
    assert found == [
        ("a:query", "/a", 2),
        ("a:query", "/b", 1),
        ("a:req", "/b", 1),
        ("a:req", "/a", 2),
    ]
    assert {group["span"] for group in stats("--by", "status")["groups"]} == {"a:req"}


def test_of_very_many_groups_those_that_matter_stay_whole():
    items = []
    for n in range(12000):
        user, ns = (-1, 50) if n % 100 == 0 else (n, 900 if n == 7 else 100 + n % 7)
        items += [begin(1000 * n, "a:req", user=user), end(1000 * n + ns, "a:req")]
    write_recording("trace.weft", {0: items}, [thread(7, "io")])
    answer = stats("--by", "user")
    groups, (left_out,) = answer["groups"], answer["left_out"]
    assert [(one["by"]["user"], one["total_ns"]) for one in groups[:2]] == [(-1, 6000), (7, 900)]
    assert len(groups) <= 4096
    for key in ("count", "total_ns"):
        assert sum(one[key] for one in groups) + left_out[key] == answer["spans"]["a:req"][key]


def test_stats_says_that_it_pools(requests):
    write_recording("other", {0: [begin(0, "a:req"), end(5, "a:req")]})
    assert "2 inputs are pooled" in weft("stats", "trace.weft", "other").stdout
    assert stats("trace.weft", "other")["pooled"] == 2 and "pooled" not in stats()
