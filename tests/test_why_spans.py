"""`weft why` without kernel events: choosing spans, their children, and the other threads."""

import pytest
from support import BIN, stats, weft
from timelines import Loss, begin, end, thread, write_recording
from why_support import said, shares, why

THREADS = [thread(7, "worker"), thread(8, "compactor"), thread(9, "other")]


def span(start, stop, name, *children, tid=7, **fields):
    return [begin(start, name, tid, **fields), *sum(children, []), end(stop, name, tid)]


def record(*spans, threads=THREADS, losses=()):
    stream = sorted(sum(spans, []), key=lambda item: item.ts)
    write_recording("trace.weft", {0: stream, 1: list(losses)}, threads)


def flat(children, prefix=""):
    found = {}
    for child in children:
        found[prefix + child["name"]] = (child["count"], child["ns"])
        found |= flat(child["children"], f"{prefix}{child['name']} > ")
    return found


def requests():
    """Five take from 100 to 140 ns, and then one takes 900."""
    for number in range(5):
        start = number * 200
        yield span(
            start, start + 100 + 10 * number, "a:req", span(start, start + 5, "a:lock"), n=number
        )
    gets = [
        span(start, start + 20, "a:get", span(start, start + 5, "a:io")) for start in (1820, 1850)
    ]
    yield span(1000, 1900, "a:req", span(1010, 1810, "a:lock"), *gets, n=5)


def test_the_slowest_come_first_and_are_compared_with_a_median_one():
    record(*requests())
    answers = why("--span", "a:req", "--top", 3)
    assert [(answer["duration_ns"], answer["fields"]["n"]) for answer in answers] == [
        (900, 5),
        (140, 4),
        (130, 3),
    ]
    slowest = answers[0]
    assert shares(slowest) == {"unknown": 900} and slowest["causes"] == []
    assert flat(slowest["children"]) == {
        "a:lock": (1, 800),
        "a:get": (2, 40),
        "a:get > a:io": (2, 10),
    }
    median = slowest["median"]
    assert (median["duration_ns"], median["fields"]) == (120, {"n": 2})
    assert flat(median["children"]) == {"a:lock": (1, 5)}
    assert "800 ns was in a:lock, against 5 ns in the median one" in said()
    assert said("--top", 3).count("--kernel") == 1


def test_choosing():
    record(*requests(), span(0, 5000, "a:main", tid=8))

    def durations(*arguments):
        return [answer["duration_ns"] for answer in why(*arguments)]

    assert durations() == [5000]
    assert durations("--top", 3) == [5000, 900, 800]
    assert durations("--top", 1, "--tid", 7) == [900]
    assert durations("--span", "a:req", "--top", 100) == [900, 140, 130, 120, 110, 100]
    assert durations("-F", "a:req: n < 2", "--top", 5) == [110, 100]
    assert durations("--from", "100ns", "--to", "700ns", "--top", 2) == [120, 110]


def test_choosing_by_glob_and_by_a_threads_name():
    threads = [thread(7, "worker"), thread(8, "pool-7"), thread(9, "worker")]
    spans = span(0, 30, "a:x"), span(0, 20, "b:x", tid=8), span(0, 10, "a:y", tid=9)
    record(*spans, threads=threads)

    def tids(*arguments):
        return [answer["tid"] for answer in why(*arguments)]

    assert tids("--top", 5, "--span", "a:*") == tids("--top", 5, "--tid", "worker") == [7, 9]
    assert tids("--top", 5, "--span", "a:y", "--span", "b*") == [8, 9]
    assert tids("--tid", "pool-7") == tids("--tid", "db1:pool-7") == [8]
    assert "such as 7, 9" in weft("why", "--tid", "worker", status=2).stderr


def test_the_headline_names_the_largest_part():
    record(span(0, 1092, "a:req", span(0, 392, "db:query")))
    assert "Why: 700 ns was outside the child spans. 392 ns was in db:query." in said()


def test_a_caller_is_no_suspect():
    record(span(10, 1000, "back:query"), span(5, 1010, "front:call", tid=8))
    assert "which ended" not in said("--span", "back:query")


def test_the_thread_that_finishes_as_the_wait_ends_is_the_suspect():
    waiter = span(900, 1950, "a:req", span(905, 1940, "a:lock", tid=9), tid=9)
    record(*requests(), waiter, span(1100, 1800, "db:compact", tid=8))
    (answer,) = why("--span", "a:req", "--tid", 7)
    assert [(other["comm"], flat(other["spans"])) for other in answer["meanwhile"]] == [
        ("compactor", {"db:compact": (1, 700)}),
        ("other", {"a:req": (1, 900), "a:req > a:lock": (1, 900)}),
    ]
    text = said("--span", "a:req", "--tid", 7)
    assert "compactor-8 spent 700 ns in db:compact, which ended 10 ns before" in text


def test_a_span_that_merely_surrounds_the_wait_is_no_suspect():
    record(*requests(), span(0, 5000, "a:main", tid=8))
    text = said("--span", "a:req")
    assert "compactor-8 in a:main" in text and "which ended" not in text


def test_a_child_with_an_id_may_end_in_another_thread():
    query = [begin(10, "db:query", span_id=3), end(80, "db:query", tid=8, span_id=3)]
    record(span(0, 100, "a:req", query))
    assert flat(why()[0]["children"]) == {"db:query": (1, 70)}


def test_recursion_finds_the_right_end():
    record(span(0, 100, "a:f", span(10, 60, "a:f", span(20, 30, "a:f")), span(70, 80, "a:g")))
    outer, inner = why("--top", 2)
    assert flat(outer["children"]) == {"a:f": (1, 50), "a:f > a:f": (1, 10), "a:g": (1, 10)}
    assert flat(inner["children"]) == {"a:f": (1, 10)}


def test_a_span_across_a_loss_is_left_out_and_the_user_is_told():
    record(*requests(), losses=[Loss(1500, 1600, 9)])
    assert why()[0]["duration_ns"] == 140
    assert "A slower span may be among them" in weft("why").stderr
    weft("why", "--strict", status=4)


def test_a_thread_of_another_namespace_with_the_same_number_is_a_bystander():
    threads = [thread(9, "worker") | {"tid": 8}, thread(8, "contained", pid=0) | {"tid": 0}]
    request = span(100, 900, "a:req", span(110, 800, "a:lock", tid=9), tid=9)
    record(request, span(200, 700, "b:job", tid=8), threads=threads)
    (answer,) = why("--span", "a:req")
    assert flat(answer["children"]) == {"a:lock": (1, 690)}
    assert [other["comm"] for other in answer["meanwhile"]] == ["contained"]


def test_a_span_whose_end_may_be_lost_counts_until_the_loss_and_is_no_suspect():
    request = span(100, 1000, "a:req", [begin(110, "a:query", span_id=1)])
    record(request, [begin(100, "b:job", tid=8)], losses=[Loss(900, 910, 2, "too_big", 8)])
    (answer,) = why("--span", "a:req")
    assert flat(answer["children"]) == {"a:query": (1, 790)}
    assert flat(answer["meanwhile"][0]["spans"]) == {"b:job": (1, 800)}
    assert "which ended" not in said("--span", "a:req")


def test_a_threads_range_has_its_spans():
    record(*requests())
    (answer,) = why("--tid", 7, "--from", "1500ns", "--to", "1830ns")
    assert flat(answer["children"])["a:req > a:lock"] == (1, 310)


def test_text_from_the_trace_stays_text():
    evil = '\x1b[2J\n"'
    spans = span(0, 100, "a:req", path=evil), span(0, 99, "a:other", tid=8, path=evil)
    record(*spans, threads=[thread(7, evil), thread(8, evil)])
    assert "\x1b" not in weft("why", "--top", 2).stdout
    (answer,) = why()
    assert answer["comm"] == answer["fields"]["path"] == answer["meanwhile"][0]["comm"] == evil


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ("--span a:rec", 2, "Did you mean a:req?"),
        ("--span something:else", 2, "The trace has a:get, a:io, a:lock, a:req."),
        ("--top 0", 2, "from 1 to"),
        ("--top 99999999999", 2, "from 1 to"),
        ("--tid 0", 2, "not a thread's number"),
        ("--tid nobody", 2, 'no thread is named "nobody"'),
        ("--span b:*", 2, "The trace has a:get"),
        ("--tid 7 -F a:req", 2, "--span"),
        ("--tid 7 --from 1s", 1, "no event in that range"),
        ("--from 1s", 1, "no span that was selected"),
    ],
)
def test_mistakes(arguments, status, message):
    record(*requests())
    result = weft("why", *arguments.split(), status=status)
    assert message in result.stderr and result.stdout == ""


def test_a_real_recording_agrees_with_stats():
    summary = weft("record", "--", BIN / "kv_server", 0.1).stderr
    assert "weft why" in summary
    counted = stats()["spans"]["db:compact"]
    answers = why("--span", "db:compact", "--top", 1000)
    assert len(answers) == counted["count"] and answers[0]["duration_ns"] == counted["max_ns"]
    assert {answer["comm"] for answer in answers} == {"compactor"}
