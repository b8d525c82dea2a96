"""Reading Chrome's Trace Event Format. Python's own JSON parser is the oracle."""

import json
import random
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest
from support import ROOT, events, needs, run, stats, weft
from text_support import SAVED, check_every_command, needs_exports, spans
from why_support import said

# By PyTorch 2.10 and VizTracer 0.17, which are too large to install for a test.
MADE = ROOT / "tests/made_by"


def event(ph, ts, name=None, **more):
    return {"ph": ph, "ts": ts, "pid": 1, "tid": 2} | ({"name": name} if name else {}) | more


def complete(name, ts, dur, **more):
    return event("X", ts, name, dur=dur, **more)


def write(content):
    text = content if isinstance(content, str) else json.dumps(content)
    Path("trace.json").write_text(text)
    return "trace.json"


def shape(*arguments, **options):
    """Each span's name, and its times in microseconds."""
    found = spans(*arguments, **options)
    return sorted((it["name"], it["ts"] / 1000, it["duration_ns"] / 1000) for it in found)


def parents(path):
    return {it["name"]: it["parent"] for it in spans(path)}


def check_complete_spans(path):
    stored = json.loads(Path(path).read_text(), parse_float=Decimal)["traceEvents"]
    wanted = Counter(
        (it["name"], it["ts"] * 1000, it["dur"] * 1000) for it in stored if it["ph"] == "X"
    )
    found = Counter((it["name"], it["ts"], it["duration_ns"]) for it in spans(path))
    assert wanted and not wanted - found
    sizes = Counter(it["ph"] for it in stored)
    assert stats(path)["events"] == len(stored) + sizes["X"] - sizes["M"]
    return stored


@needs("clang")
@needs_exports
def test_clangs_time_trace():
    Path("a.c").write_text("#include <stddef.h>\nint f(void) { return 1; }\n")
    run("clang", "-ftime-trace", "-ftime-trace-granularity=0", "-c", "a.c")
    check_complete_spans("a.json")
    check_every_command("a.json", "Frontend")
    groups = stats("--by", "detail", "-F", "Source", "a.json")["groups"]
    assert any(group["by"]["detail"].endswith("/stddef.h") for group in groups)
    answer = said("a.json")
    assert answer.startswith("ExecuteCompiler took") and "Total" not in answer
    assert events("--wall", "a.json")[0]["wall"].startswith("20")


def test_clangs_totals_are_not_taken_for_work():
    total = complete("Total Run", 0, 50, tid=3, args={"count": 1, "avg ms": 0})
    answer = said(write([total, complete("Run", 1, 50)]))
    assert answer.startswith("Run took") and "Total" not in answer


@needs("node")
def test_nodes_trace_events():
    script = "console.time('a'); fs.statSync('.'); console.count('c');"
    script += "setTimeout(() => console.timeEnd('a'), 5)"
    categories = "node,node.async_hooks,node.fs.sync,node.console"
    run("node", "--trace-events-enabled", "--trace-event-categories", categories, "-e", script)
    stored = check_complete_spans("node_trace.1.log")
    found = {it["name"]: it for it in spans("node_trace.1.log")}
    for name in ("time::a", "fs.sync.stat"):
        begin, end = (it["ts"] for it in stored if it["name"] == name)
        assert found[name]["duration_ns"] == (end - begin) * 1000
    assert found["time::a"]["comm"] == "JavaScriptMainThread"
    (counter,) = (it for it in events("node_trace.1.log") if it["kind"] == "counter")
    assert (counter["name"], counter["fields"]) == ("count::c.data", {"value": 1})


@needs_exports
def test_pytorchs_profile():
    path = MADE / "pytorch.json"
    check_complete_spans(path)
    check_every_command(path, "step")
    groups = stats("--by", "Input_Dims", "-F", "aten::mm", path)["groups"]
    assert {it["by"]["Input_Dims"]: it["count"] for it in groups} == {
        "[[4,8],[8,2]]": 2,
        "[[16,8],[8,2]]": 1,
    }
    assert parents(path)["aten::mm"] == "step"


def test_viztracers_calls():
    check_complete_spans(MADE / "viztracer.json")
    assert len(spans("-F", 'fib.*: func_args_n == "1"', MADE / "viztracer.json")) == 8
    assert stats(MADE / "viztracer.json")["losses"] == []
    (loss,) = stats(MADE / "viztracer-overflow.json")["losses"]
    assert loss["reason"] == "overwritten"


THREE = [complete("b", 20, 5), complete("a", 10, 20), complete("c", 40, 1)]
LINES = [json.dumps(it) for it in THREE]
THREE_SPANS = [("a", 10, 20), ("b", 20, 5), ("c", 40, 1)]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(THREE, indent=2),
        json.dumps({"other": {"traceEvents": 1, "pad": "]}" * 5000}, "traceEvents": THREE, "z": 1}),
        "[" + ",\n".join(LINES),
        "[\n" + ",\n".join(LINES) + ",\n",
        "[{}," + ",".join(LINES) + ",{},]",
        '{"traceEvents":[' + ",".join(LINES),
        "\n".join(LINES),
        "```json\n// a run\n" + json.dumps(THREE) + "\n```\n",
        json.dumps(THREE[:1]) + json.dumps({"traceEvents": THREE[1:]}),
    ],
    ids="array object unclosed comma empties unclosed-object lines fenced joined".split(),
)
def test_every_container(text):
    assert shape(write(text)) == THREE_SPANS


@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them(way):
    Path("trace.json").write_bytes(SAVED[way](json.dumps({"traceEvents": THREE}, indent=1) + "\n"))
    assert shape("trace.json") == THREE_SPANS


@pytest.mark.parametrize(
    "text", ["{}", "[]", "[1]", '[{"ph": 7.1, "ts": 1}]', '{"a": [{"ph": "X"}]}']
)
def test_other_json_is_no_trace(text):
    assert weft("stats", write(text), status=1).stdout == ""


def test_times_are_exact():
    times = {"1700000000123456.789": 1700000000123456789, "1.5e3": 1500000, "-0.0016": -2}
    times |= {'"12.5"': 12500, "0.30000000000000004": 300, "25E-3": 25}
    times |= {"1700000000123456.78950": 1700000000123456790, "0": 0, "7": 7000}
    text = ",".join(f'{{"ph":"i","name":"{ns}","ts":{ts}}}' for ts, ns in times.items())
    found = events(write(f"[{text}]"))
    assert [it["ts"] for it in found] == [int(it["name"]) for it in found] == sorted(times.values())


def test_arguments_are_fields():
    arguments = {"n": -1, "big": 2**64 - 1, "r": 0.5, "on": True, "none": None, "a b": "é\n\x1b"}
    arguments |= {"a_b": 2, "in": {"x": {"y": 1}}, "list": [1, {"k": "v"}], "nan": float("nan")}
    path = write([event("i", 1, "one", cat="c", args=arguments)])
    assert events(path)[0]["fields"] == {
        **{"n": -1, "big": 2**64 - 1, "r": 0.5, "on": True, "a_b": "é\n\x1b", "a_b_2": 2},
        **{"in_x_y": 1, "list": '[1,{"k":"v"}]', "nan": "NaN", "cat": "c"},
    }
    assert len(events("-F", 'one: in_x_y == 1 && cat == "c"', path)) == 1
    assert "\x1b" not in weft("report", path).stdout


def test_odd_text_costs_no_event():
    Path("trace.json").write_bytes(b'[{"ph":"i","ts":1,"name":"caf\xe9","args":{"s":"\\ud800"}}]')
    assert [it["name"] for it in events("trace.json")] == ["caf\ufffd"]


def test_threads_keep_their_numbers_where_they_can():
    def named(what, name, **ids):
        return event("M", 0, what, args={"name": name}, **ids)

    ids = [(1, 2), (1.0, 3.0), (7, 2), ("GPU", "stream 7"), (0, 0), (1, 2**47)]
    path = write(
        [complete("s", at, 100, pid=pid, tid=tid) for at, (pid, tid) in enumerate(ids)]
        + [named("process_name", "app"), named("thread_name", "main")]
    )
    found = sorted(spans(path), key=lambda it: it["ts"])
    assert [(it["pid"], it["tid"], it["comm"]) for it in found] == [
        (1, 2, "main"),
        (1, 3, "app"),
        (7, 5000001, "tid 2"),
        (5000001, 5000002, "GPU stream 7"),
        (5000002, 5000003, "pid 0 tid 0"),
        (1, 5000004, f"app tid {2**47}"),
    ]
    assert not any(it["parent"] for it in found)


def test_begins_and_ends_pair_and_nest_with_complete_spans():
    path = write(
        [event("E", 0), event("E", 50, args={"status": 5}), event("B", 10, "pair")]
        + [complete("outer", 10, 40.5), complete("inner", 10, 40), event("B", 60, "hung")]
        + [event("i", 70, "last")]
    )
    assert parents(path) == {"outer": None, "pair": "outer", "inner": "pair", "hung": None}
    assert shape("-F", "pair: status == 5", path) == [("pair", 10, 40)]
    found = stats(path)["spans"]
    assert found["(unnamed)"]["unmatched"] == found["hung"]["open"] == 1


def test_the_order_of_the_file_decides_between_equal_spans():
    nested = [complete("x", 1, 9), complete("y", 2, 1), complete("a", 20, 5), complete("b", 20, 5)]
    assert parents(write(nested))["b"] == parents(write(nested[::-1]))["b"] == "a"


def test_asynchronous_spans_pair_by_category_id_and_name():
    def pair(name, begin, end, ender=None, **both):
        return [event("b", begin, name, **both), event("e", end, name, **both) | (ender or {})]

    path = write(
        pair("r", 1, 10, id="0x10", cat="one", ender={"tid": 3})
        + pair("r", 2, 20, id="0x10", cat="two")
        + pair("r", 3, 5, id="0x10", cat="one")
        + pair("far", 4, 30, id2={"global": "g"}, ender={"pid": 9})
        + pair("bare", 5, 40, id=7, ender={"name": ""})
        + pair("near", 6, 50, id2={"local": 1})
        + [event("e", 7, "near", id2={"local": 1}, pid=9)]
    )
    assert shape(path) == [
        *[("bare", 5, 35), ("far", 4, 26), ("near", 6, 44)],
        *[("r", 1, 9), ("r", 2, 18), ("r", 3, 2)],
    ]
    assert events(path)[0]["span_id"] == 16


def test_counters_and_other_phases():
    counter = event("C", 1, "heap", args={"used": 1.5, "value": "7"})
    found = events(write([counter, event("s", 2, "flow", id=4)]))
    assert [(it["kind"], it["name"], it["fields"]) for it in found] == [
        ("counter", "heap.used", {"value": 1.5}),
        ("counter", "heap", {"value": 7}),
        ("instant", "flow", {"ph": "s", "id": "4"}),
    ]


def test_any_spans_in_any_order_keep_their_times():
    for seed in range(8):
        chance, stored, wanted = random.Random(seed), [], []
        for number in range(150):
            name, begin, length = f"s{number}", chance.randrange(60), chance.randrange(1, 12)
            ids = {"tid": chance.randrange(4), "pid": chance.randrange(2)}
            if phases := chance.choice(["", "BE", "be"]):
                stored += [event(phases[0], begin, name, id=1, **ids)]
                stored += [event(phases[1], begin + length, name, id=1, **ids)]
            else:
                stored += [complete(name, begin, length, **ids)]
            wanted.append((name, begin, length))
        chance.shuffle(stored)
        assert shape(write(stored)) == sorted(wanted), seed
    assert shape("--from", "30us", "trace.json") == sorted(it for it in wanted if it[1] >= 30)


@pytest.mark.parametrize(
    "broken",
    [
        LINES[1][:-1],
        LINES[1].replace('"', "", 1),
        LINES[1].replace('a"', "a", 1),
        LINES[1].replace("10", "ten"),
        LINES[1].replace('"ph"', '"p"'),
        "\0" * 100,
        "] nonsense",
    ],
    ids="brace quote closing-quote time phase zeros bracket".split(),
)
def test_damage_costs_only_its_event(broken):
    path = write('{"traceEvents":[' + ",".join([LINES[0], broken, LINES[2]]) + "]}")
    assert shape(path, status=3) == THREE_SPANS[1:]
    result = weft("stats", "--format", "json", path, status=3)
    assert "trace.json: at byte " in result.stderr
    assert [it["reason"] for it in json.loads(result.stdout)["losses"]] == ["damaged"]


def test_a_file_that_is_cut_short():
    text = json.dumps(THREE + [event("B", 41, "open"), event("i", 42, "x"), event("E", 50)])
    found = stats(write(text[:-9]), status=3)
    assert sum(it["count"] for it in found["spans"].values()) == 3
    assert found["spans"]["open"]["open"] == 0 and found["losses"][0]["reason"] == "damaged"


def test_a_lost_end_and_begin_do_not_make_one_span():
    edges = [event("BE"[at % 2], at, "s") for at in range(6)]
    edges[1:3] = [{"ph": "E"}, {"ph": "B"}]
    assert shape(write(edges), status=3) == [("s", 4, 1)]


def test_too_many_names_are_refused():
    text = ",".join(f'{{"ph":"i","ts":1,"name":"{number}"}}' for number in range(2**18 + 1))
    assert "more than 262144 different names" in weft("stats", write(f"[{text}]"), status=1).stderr
