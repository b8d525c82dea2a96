"""`weft compare`, on spans with chosen times. Its statistics are worked out again here."""

import json
import math
import os
import random
import shlex
import statistics

import pytest
from scripted_kernel import Kernel
from support import BIN, not_sanitized, weft
from timelines import Loss, begin, end, event, thread, write_recording
from watching import needs_stacks

US, MS = 10**3, 10**6
STEP = 20 * MS


def serve(path, seed=1, count=400, extra=lambda request: 0, pace=1, searches=0.3, more=()):
    """Requests with a parse and a render. Returns their fields, with their times as `ns`."""
    pick, items, requests = random.Random(seed), [], []
    for n in range(count):
        route = "/search" if pick.random() < searches else pick.choice(["/item", "/pay"])
        request = dict(id=n, path=route, tenant=pick.randrange(10), size=pick.randrange(10000))
        parse = round(pace * 300 * US * pick.lognormvariate(0, 0.1))
        render = round(pace * 700 * US * pick.lognormvariate(0, 0.1) + extra(request))
        at = n * STEP
        items += [begin(at, "a:req", **request), begin(at, "a:parse"), end(at + parse, "a:parse")]
        items += [begin(at + parse, "a:render"), end(at + parse + render, "a:render")]
        items.append(end(at + parse + render, "a:req"))
        requests.append(dict(request, ns=parse + render))
    write_recording(path, {0: items, 1: list(more)}, [thread(7, "io"), thread(8, "db")])
    return requests


def compare(*arguments, span="a:req", status=0):
    result = weft("compare", "--format", "json", "--span", span, *arguments, status=status)
    return json.loads(result.stdout)


def said(*arguments):
    return " ".join(weft("compare", *arguments).stdout.split())


def percentile(values, percent):
    return sorted(values)[(len(values) * percent + 99) // 100 - 1]


def summary(times):
    at = {f"p{p}_ns": percentile(times, p) for p in (50, 90, 99)}
    return dict(at, count=len(times), max_ns=max(times), total_ns=sum(times))


def is_pair(request):
    return request["tenant"] == 7 and request["path"] == "/search"


def test_a_burst_in_the_tail_is_not_the_same():
    serve("before")
    serve("after", seed=2, extra=lambda request: 18 * MS * (100 <= request["id"] < 116))
    assert compare("before", "after")["verdict"] != "same"


def test_one_slow_request_does_not_explain_a_slower_median():
    for seed in range(3):
        serve(f"old{seed}", seed, pace=0.01, extra=lambda it: 19 * MS * (it["id"] == seed))
        serve(f"new{seed}", seed, pace=0.02, extra=lambda it: 19 * MS * (it["id"] == 84))
    answer = compare("old0", "old1", "old2", "vs", "new0", "new1", "new2")
    assert (answer["verdict"], answer["fields"]) == ("slower", [])


def test_the_pair_that_the_slowest_share_comes_first():
    requests = serve("r", extra=lambda request: 9 * MS * is_pair(request))
    requests.sort(key=lambda request: request["ns"])
    rest, slowest = requests[:-8], requests[-8:]
    answer = compare("--slowest", "2%", "r")
    for side, members in ("before", rest), ("after", slowest):
        assert summary([one["ns"] for one in members]).items() <= answer[side].items()
        share = statistics.mean(map(is_pair, members))
        assert answer["fields"][0][f"{side}_share"] == pytest.approx(share)
    assert [one["values"] for one in answer["fields"]][:2] == [
        {"path": "/search", "tenant": 7},
        {"tenant": 7},
    ]
    assert [part["span"] for part in answer["parts"]] == ["a:render"]
    render = statistics.mean(one["ns"] for one in slowest) - 300 * US
    assert answer["parts"][0]["after_ns"] == pytest.approx(render, rel=0.02)
    assert (answer["verdict"], answer["grows"]) == ("slower", [])
    assert "bursts" not in answer and "period_ns" not in answer
    child = compare("--slowest", 8, "r", span="a:render")
    assert child["fields"][0]["values"] == answer["fields"][0]["values"]

    lines = weft("compare", "--slowest", "2%", "r").stdout.splitlines()
    assert len(lines) <= 40 and max(map(len, lines)) <= 100
    example = weft(*shlex.split(lines[-1].split(": weft ")[1]), "--format", "json").stdout
    assert is_pair(json.loads(example)["fields"])


@pytest.mark.parametrize("seed", range(4))
def test_nothing_is_found_in_noise(seed):
    serve("r", seed)
    answer = compare("--slowest", "5%", "r")
    assert answer["fields"] == answer["grows"] == []
    assert "bursts" not in answer and "period_ns" not in answer


def test_one_value_gets_no_partner():
    serve("r", extra=lambda request: 9 * MS * (request["tenant"] == 9))
    answer = compare("--slowest", "5%", "r")
    assert [one["values"] for one in answer["fields"]] == [{"tenant": 9}] and answer["grows"] == []


def ranks(values):
    ordered = sorted(values)
    return [ordered.index(value) + ordered.count(value) / 2 for value in values]


def test_a_number_that_the_time_grows_with():
    requests = serve("r", extra=lambda request: 100 * request["size"])
    (growth,) = compare("--slowest", "5%", "r")["grows"]
    columns = ([request[key] for request in requests] for key in ("size", "ns"))
    assert growth["field"] == "size" and growth["after_p50"] > 9000
    assert growth["correlation"] == pytest.approx(statistics.correlation(*map(ranks, columns)))


@pytest.mark.parametrize(
    "is_slow, bursts, period",
    [
        (lambda n: n >= 380, 1, None),
        (lambda n: n % 20 == 3, None, 20 * STEP),
        (lambda n: n % 60 > 56, 6, 60 * STEP),
    ],
)
def test_bursts_and_periods(is_slow, bursts, period):
    serve("r", extra=lambda request: 9 * MS * is_slow(request["id"]))
    answer = compare("--slowest", sum(map(is_slow, range(400))), "r")
    assert (answer.get("bursts"), answer.get("period_ns"), answer["grows"]) == (bursts, period, [])


def t_99(degrees):
    """By integrating Student's density."""
    scale = math.gamma((degrees + 1) / 2) / math.gamma(degrees / 2) / math.sqrt(degrees * math.pi)
    t, area, step = 0, 0, 1e-4
    while area < 0.495:
        area += step * scale * (1 + (t + step / 2) ** 2 / degrees) ** (-(degrees + 1) / 2)
        t += step
    return t


MEASURES = {
    "p50": lambda ns: percentile(ns, 50),
    "p90": lambda ns: percentile(ns, 90),
    "mean": statistics.fmean,
}


def interval(before, after, measure):
    """As docs/reference/compare.md describes it."""
    runs, variance = before + after, 0.005**2
    clamped = 2 if measure is MEASURES["p50"] else 0
    free = 10 - 2 * clamped
    for side in before, after:
        for run in side:
            size = len(run) // 10
            values = sorted(measure(run[i : i + size]) for i in range(0, len(run), size))
            values = values[clamped : 10 - clamped]
            values += clamped * [values[0], values[-1]]
            own = 10 * statistics.pvariance(values) / free / (free - 1)
            if len(runs) < 4:
                low, high, most = (25, 75, 2500) if clamped else (50, 95, 25000)
                own += min((percentile(run, high) - percentile(run, low)) / 2, most) ** 2
            variance += own / measure(run) ** 2 / len(side) ** 2
    margin = t_99((free - 1) * len(runs)) * math.sqrt(variance)
    logs = [[math.log(measure(run)) for run in side] for side in (before, after)]
    if len(runs) > 2:
        pooled = sum(len(side) * statistics.pvariance(side) for side in logs) / (len(runs) - 2)
        margin = max(
            margin, t_99(len(runs) - 2) * math.sqrt(pooled / len(before) + pooled / len(after))
        )
    shift = statistics.mean(logs[1]) - statistics.mean(logs[0])
    return [math.expm1(shift + sign * margin) for sign in (0, -1, 1)]


@pytest.mark.parametrize(
    "before, after, verdict",
    [
        ([1], [1.25], "slower"),
        ([1], [0.8], "faster"),
        ([1], [1], "same"),
        ([1, 1.02, 0.99], [1.25, 1.27, 1.24], "slower"),
        ([1, 1.4, 0.8], [1.25, 0.9, 1.5], "cannot tell"),
    ],
)
def test_intervals(before, after, verdict):
    runs = [
        [
            [one["ns"] for one in serve(f"{side}/{n}", f"{side}{n}", 150, pace=pace)]
            for n, pace in enumerate(paces)
        ]
        for side, paces in (("a", before), ("b", after))
    ]
    answer = compare("a", "b")
    assert answer["verdict"] == verdict and len(answer["changes"]) == 3
    assert summary(sum(runs[1], [])).items() <= answer["after"].items()
    for change in answer["changes"]:
        expected = interval(*runs, MEASURES[change["of"]])
        assert [change[key] for key in ("change", "low", "high")] == pytest.approx(
            expected, abs=5e-4
        )
    names = [[f"{side}/{n}" for n in range(len(before))] for side in "ab"]
    gate = compare(
        "--fail-over", "10%", *names[0], "vs", *names[1], status=5 * (verdict == "slower")
    )
    assert gate == answer
    compare("--fail-over", "30%", "a", "b")


def is_search(request):
    return request["path"] == "/search"


def test_slower_code_is_told_from_a_changed_mix():
    serve("before", 1, extra=lambda request: 2 * MS * is_search(request))
    serve("code", 2, extra=lambda request: 4 * MS * is_search(request))
    serve("mix", 3, extra=lambda request: 2 * MS * is_search(request), searches=0.7)
    serve("hidden", 4, extra=lambda request: 2 * MS * is_search(request), pace=1.25, searches=0.05)
    code, mix = compare("before", "code"), compare("before", "mix")
    for answer in code, mix:
        assert (answer["verdict"], answer["fields"][0]["values"]) == ("slower", {"path": "/search"})
        assert answer["parts"][0]["span"] == "a:render"
    assert "mix" not in code and code["fields"][0]["after_ns"] == pytest.approx(5 * MS, rel=0.01)
    assert (mix["mix"]["field"], mix["mix"]["verdict"]) == ("path", "same")
    assert "the code is as fast as before" in said("before", "mix")
    assert (
        "at the same mix of path"
        in weft("compare", "--fail-over", "10%", "mix", "hidden", status=5).stderr
    )


def test_time_that_is_added_to_light_and_heavy_spans_alike_makes_no_pair():
    def heavy(request):
        return 5 * MS * (request["tenant"] < 2)

    serve("before", 1, extra=heavy)
    serve("after", 2, extra=lambda request: heavy(request) + 4 * MS * is_search(request))
    assert [one["values"] for one in compare("before", "after")["fields"]] == [{"path": "/search"}]


def test_a_new_hang_fails_the_gate():
    last = 99 * STEP + 2 * MS
    loop = begin(0, "a:loop", 9)
    serve("before", 1, 100, more=[loop])
    serve("hung", 2, 100, more=[loop, begin(STEP, "a:req", 8, id=-1)])
    serve("busy", 3, 100, more=[loop, begin(last, "a:req", 8, id=-1), event(last + MS, "a:tick")])
    answer = compare("--fail-over", "10%", "before", "hung", status=5)
    assert (answer["verdict"], answer["newly_hangs"], answer["after"]["open"]) == (
        "slower",
        True,
        1,
    )
    assert json.loads(weft(*shlex.split(answer["example"])[1:], "--format", "json").stdout)["open"]
    for pair in ("before", "busy"), ("hung", "hung"):
        weft("compare", "--fail-over", "10%", *pair)


def test_too_little_evidence_is_never_the_same():
    serve("whole", 1, 100)
    serve("few", 2, 5, more=[begin(0, "a:new", 8), end(1, "a:new", 8)])
    losses = [Loss(n * STEP + 10, n * STEP + 20, 2) for n in range(0, 100, 10)]
    serve("lossy", 3, 100, more=losses)
    serve("lossy and slow", 3, 100, pace=2, more=losses)
    for arguments, span, reason in [
        (("whole", "few"), "a:req", "too_few"),
        (("whole", "few"), "a:new", "one_sided"),
        (("whole", "lossy"), "a:req", "losses"),
        (("lossy", "lossy and slow"), "a:req", "losses"),
        (("--slowest", "1%", "few"), "a:req", "too_few"),
        (("--slowest", "5%", "lossy"), "a:req", "losses"),
    ]:
        answer = compare(*arguments, span=span)
        assert (answer["verdict"], answer["reason"]) == ("cannot tell", reason)
    assert compare("whole", "lossy and slow")["verdict"] == "slower"
    assert "cannot tell" in weft("compare", "--fail-over", "10%", "whole", "few").stderr
    weft("compare", "--strict", "whole", "lossy", status=4)


def test_states_and_causes_and_the_summary_of_why():
    kernel, items = Kernel({7: "worker", 8: "compactor"}), []
    kernel.run(1, 0, 7)
    kernel.run(1, 1, 8)
    for n in range(40):
        at, is_slow = 10 + 20 * n, n % 5 == 0
        items += [begin(at, "a:req", shard=n % 5), end(at + (11 if is_slow else 1), "a:req")]
        if is_slow:
            kernel.block(at + 0.5, 0, "futex")
            kernel.wake(at + 10.5, 1, 7, 0)
            kernel.resume(at + 10.6, 0, 7)
    kernel.with_program(*items)
    answer = compare("--slowest", "20%")
    assert answer["parts"] == [{"state": "blocked", "before_ns": 0, "after_ns": 10 * MS}]
    assert [(one["kind"], one["comm"], one["after_ns"]) for one in answer["causes"]] == [
        ("woken", "compactor", 10 * MS)
    ]
    assert len(weft("why", "--top", "20%", "--format", "json").stdout.splitlines()) == 8
    text = weft("why", "--top", "20%").stdout
    assert "shard=0" in text.split("-----")[0] and text.count("Why:") == 1
    assert "woken by compactor-8 8 11.0 ms" in " ".join(text.split())


def test_a_busier_machine_is_no_regression():
    for name in ("quiet", "busy"):
        kernel, items = Kernel({7: "worker", 10: "hog"}), []
        kernel.run(1, 0, 7)
        for n in range(100):
            at, is_hit = 2 + 9 * n, name == "busy" and n % 5 == 0
            items += [begin(at, "a:req"), end(at + 1 + 5 * is_hit, "a:req")]
            if is_hit:
                kernel.run(at + 0.5, 0, 10)
                kernel.run(at + 5.5, 0, 7)
        kernel.with_program(*items)
        os.rename("trace.weft", name)
    answer = compare("--fail-over", "10%", "quiet", "busy")
    assert (answer["verdict"], answer["reason"]) == ("cannot tell", "contention")
    assert (answer["causes"][0]["kind"], answer["causes"][0]["comm"]) == ("preempted", "hog")


def test_a_span_with_an_id_has_the_children_of_the_thread_that_ends_it():
    items = []
    for n in range(50):
        at, ns = n * STEP, 9 * MS if n % 10 == 0 else MS
        items += [begin(at, "a:req", 7, n), begin(at + 10, "a:work", 8)]
        items += [end(at + 10 + ns, "a:work", 8), end(at + 20 + ns, "a:req", 8, n)]
    write_recording("r", {0: items})
    assert compare("--slowest", 5, "r")["parts"] == [
        {"span": "a:work", "before_ns": MS, "after_ns": 9 * MS}
    ]


@needs_stacks
@not_sanitized
def test_the_function_that_is_new():
    for case in ("none", "function"):
        weft("record", "-o", case, BIN / "bench_compare", case, 300, 1)
    answer = compare("--slowest", "20%", "function", span="bench:request")
    assert [part["function"] for part in answer["parts"] if "function" in part][
        0
    ] == "planted_function"
    # A busy machine may leave the verdict open.
    answer = compare("none", "function", span="bench:request")
    functions = [part["function"] for part in answer["parts"] if "function" in part]
    assert answer["verdict"] != "slower" or functions[0] == "planted_function"


@pytest.mark.slow
@pytest.mark.extended
def test_more_spans_than_are_kept():
    requests = serve("r", count=60000, extra=lambda request: 9 * MS * is_pair(request))
    times = sorted(request["ns"] for request in requests)
    answer = json.loads(
        weft("compare", "--format", "json", "--slowest", "2%", "r").stdout.split("\n")[0]
    )
    for side, members in ("before", times[:-1200]), ("after", times[-1200:]):
        expected = summary(members)
        assert {key: answer[side][key] for key in expected} == pytest.approx(expected, rel=0.03)
    assert answer["fields"][0]["values"] == {"path": "/search", "tenant": 7}
    assert "bursts" not in answer


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        ("r", 2, "needs two traces"),
        ("r r r", 2, "needs two traces"),
        ("r vs", 2, "needs two traces"),
        ("--slowest 0% r", 2, "above 0%"),
        ("--fail-over 10 r r", 2, "not a percentage"),
        ("--fail-over 10% --slowest 1% r", 2, "is for two runs"),
        ("--span a:rq r r", 2, "Did you mean a:req"),
        ("r missing", 1, "missing"),
        ("--slowest 1% plain", 1, "no spans"),
        ("--fail-over 10% r plain", 1, "no span in common"),
    ],
)
def test_mistakes(arguments, status, words):
    serve("r", count=3)
    write_recording("plain", {0: [event(0, "a:tick")]})
    assert words in weft("compare", *arguments.split(), status=status).stderr


@pytest.mark.parametrize("seed", range(3))
def test_a_span_with_an_id_has_all_its_inner_spans(seed):
    """Two workers, with other work between the requests, which a third thread begins."""
    pick, items, slow = random.Random(seed), [], []
    for n in range(40):
        at, tid, is_slow = n * 10 * MS, 8 + n % 2, n % 10 == 3
        for step in range(pick.randrange(150)):
            items += [begin(at + step * US, "a:step", tid), end(at + step * US + 9, "a:step", tid)]
        at += MS
        items.append(begin(at, "a:req", span_id=n))
        count = pick.randrange(1200, 1500) if is_slow else 3
        for _ in range(count):
            items += [begin(at, "a:step", tid), end(at + 9 * US, "a:step", tid)]
            at += 10 * US
        items.append(end(at, "a:req", tid, span_id=n))
        slow += [count] * is_slow
    items.sort(key=lambda item: item.ts)
    write_recording("r", {0: items}, [thread(7, "io"), thread(8, "w1"), thread(9, "w2")])
    parts = compare("--slowest", len(slow), "r")["parts"]
    assert [(part["span"], part["before_ns"], part["after_ns"]) for part in parts] == [
        ("a:step", 27 * US, statistics.mean(slow) * 9 * US),
        ("a:req", 3 * US, statistics.mean(slow) * US),
    ]


@pytest.mark.parametrize(
    "first, second, group", [("io", "io", "io 8"), ("io1", "io2", "io* 8"), ("io", "gc", "gc-9 4")]
)
def test_why_counts_the_threads_of_a_pool_as_one_cause(first, second, group):
    kernel, items = Kernel({7: "worker", 8: first, 9: second}, cpus=3), []
    for cpu in range(3):
        kernel.run(1, cpu, 7 + cpu)
    for n in range(8):
        at = 10 + 20 * n
        items += [begin(at, "a:req"), end(at + 11, "a:req")]
        kernel.block(at + 0.5, 0, "futex")
        kernel.wake(at + 10.5, 1 + n % 2, 7, 0)
        kernel.resume(at + 10.6, 0, 7)
    kernel.with_program(*items)
    assert f"woken by {group} 11.0 ms" in " ".join(weft("why", "--top", 8).stdout.split())
