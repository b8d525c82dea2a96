"""Conditions in -u and -x. The reading filters are the oracle."""

import json
import os
import random
import shutil
import struct
import sys

import pytest
from agents import Recorder, peer
from recordings import (
    SCRIPTED,
    SHARED,
    Session,
    compile_program,
    named,
    numbers,
    record,
    record_script,
    recorded_session,
    segment_of,
)
from support import BIN, ROOT, events, not_sanitized, stats, weft

JUDGED = BIN / "judged"
QUICK = ["--replace", "--events-only", "--memory", "8M"]

SMALL = ["i8", "i64", "u16", "flag", "i16", "n"]
BIG = ["u8", "i32", "u64", "f32", "f64", "pointer", "bytes", "n", *4 * ["text", "view"]]
SELECTORS = {
    "small": SMALL,
    "SMALL:*": SMALL,
    "small:job, small/scope": SMALL,
    "big": BIG,
    r"b.g:\(job\|event\)": BIG,
    "scope,job": SMALL + BIG,
    ".*": [*SMALL, *BIG, "value", "span_id", "absent"],
}
WHOLE = [0, 1, 2, 7, -1, -2, 127, 128, -128, -129, 255, 256, 4096, 32767, 32768, 65535, -32768]
WHOLE += [
    2**31 - 1,
    -(2**31),
    2**63 - 1,
    -(2**63),
    2**63,
    2**64 - 1,
    1 - 2**64,
    "true",
    "0x80",
]
ORDERS = ["==", "!=", "<", "<=", ">", ">="]
TEXTS = ["", "a", "ab", "AB", "/api/a", "(null)", "é"]
ATOMS = [*"aAb/.1*$^", "[ab]", "[^a]", "[]a-b]", "[[:upper:]]", r"\w", r"\*", "api", "é"]
GLOB_PARTS = [*"aAb/**?[", "[ab]", "[!a]", "[[:upper:]]", r"\*", "api"]


def expression(pick, depth=0):
    def piece():
        is_group = depth < 2 and pick.random() < 0.2
        atom = rf"\({expression(pick, depth + 1)}\)" if is_group else pick.choice(ATOMS)
        repeats = ["*", r"\+", r"\?", r"\{2\}", r"\{1,2\}", r"\{,1\}", r"\{2,\}"]
        return atom + (pick.choice(repeats) if atom not in "*^$" and pick.random() < 0.3 else "")

    def branch():
        # glibc refuses a star after another repeat.
        pieces = [piece() for _ in range(pick.randint(1, 3))]
        body = pieces[0] + "".join(each for each in pieces[1:] if each != "*")
        return pick.choice(["", "", "^"]) + body + pick.choice(["", "", "$"])

    return r"\|".join(branch() for _ in range(pick.choice([1, 1, 2])))


def comparison(pick, field):
    if (field in ("text", "view")) == (pick.random() < 0.92):
        glob = "".join(pick.choices(GLOB_PARTS, k=pick.randint(0, 4)))
        return pick.choice(
            [
                f'{field} {pick.choice(["==", "!="])} "{pick.choice(TEXTS)}"',
                f'{field} {pick.choice(["=~", "!~"])} "{expression(pick)}"',
                f'{field} ~ "{glob}"',
            ]
        )
    return pick.choice(
        [
            *3 * [f"{field} {pick.choice(ORDERS)} {pick.choice(WHOLE)}"],
            f"{field} {pick.choice(ORDERS)} {pick.choice([0.1, 2.5, -1.0, 1e30])}",
            f"{field} {pick.choice('&&&|^+-*/%')} {pick.choice(WHOLE[1:])}",
            f"{field} {pick.choice(['<<', '>>'])} {pick.choice([0, 7, 31, 63])}",
        ]
    )


def condition(pick, fields, depth=0):
    form = pick.choice(["one", "one", "!", "&&", "||"]) if depth < 2 else "one"
    if form == "one":
        return comparison(pick, pick.choice(fields))
    if form == "!":
        return f"!({condition(pick, fields, depth + 1)})"
    return f"({condition(pick, fields, depth + 1)} {form} {condition(pick, fields, depth + 1)})"


def random_filter(pick):
    selector = pick.choice(list(SELECTORS))
    return f"{selector}: {condition(pick, SELECTORS[selector])}"


def spans(*arguments):
    lines = weft("spans", "--format", "json", *arguments).stdout.splitlines()
    return [json.loads(line) for line in lines]


def content(lines):
    return sorted(json.dumps([line["name"], line["fields"]]) for line in lines)


def but_ends(lines):
    return [line for line in lines if line["kind"] != "end"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("WEFT_FILTER_SEEDS", 2))))
def test_recording_with_filters_gives_what_reading_with_them_gives(seed):
    pick = random.Random(seed)
    record(*QUICK, "-o", "full", JUDGED, "values", seed)
    sizes = set()
    for _ in range(20):
        includes = [random_filter(pick) for _ in range(pick.choice([0, 1, 1, 1, 2]))]
        includes += pick.choice([[], [], [], ["small:job"]])
        excludes = [random_filter(pick) for _ in range(pick.choice([0, 0, 1]) if includes else 1)]
        options = [word for each in includes for word in ("-u", each)]
        options += [word for each in excludes for word in ("-x", each)]
        reading = [word for each in includes for word in ("-F", each)]
        reading += [word for each in excludes for word in ("-v", "-F", each)]

        record(*QUICK, "--strict", *options, JUDGED, "values", seed)
        lines = events()
        assert content(but_ends(lines)) == content(but_ends(events(*reading, "full"))), options
        # `report` judges an end by its own fields, and `spans` by those of its begin.
        ended = [one for one in spans(*reading, "full") if not one["open"]]
        assert sum(line["kind"] == "end" for line in lines) == len(ended), options
        if ended:
            assert content(one for one in spans() if not one["open"]) == content(ended), options
        sizes.add(len(lines))
    assert len(sizes) > 5


def test_a_span_takes_its_end_and_its_resumes_along_in_each_process():
    result = record(*QUICK, "-u", "test:job: size >= 20", JUDGED, "resumes")
    lines = events()
    jobs = [(it["kind"], it["span_id"], it["fields"]) for it in named(lines, "test:job")]
    assert jobs == [
        *[("begin", id, {"size": 10 * id}) for id in (2, 3)],
        *[("begin", id, {"size": 30 - 10 * id}) for id in (0, 1)],
        *[("end", id, {"status": 1}) for id in (0, 1)],
        *[("end", id, {"status": 0}) for id in (2, 3)],
    ]
    resumes = [line["fields"].get("id") for line in named(lines, "test:job.resume")]
    assert resumes == [2, None, 3, None] and "-u" not in result.stderr


@pytest.mark.parametrize("count, overflows", [(100_000, False), (300_000, True)])
def test_no_end_is_missing_however_many_spans_are_open(count, overflows):
    result = record("--when-full", "block", "-u", "test:open: odd == 1", JUDGED, "open", count)
    assert ("too many spans with an id" in result.stderr) == overflows
    assert stats()["spans"]["test:open"]["count"] == count // 2
    assert (stats()["events"] > count) == overflows


@not_sanitized
def test_more_comparisons_than_the_library_has_room_for():
    sites = "".join(f'WEFT_EVENT("a:e{i}", (n, n));' for i in range(20))
    compile_program("gcc", f"int main(void) {{\nfor (int n = 0; n < 4; ++n) {{{sites}}}}}", *SHARED)
    record(*QUICK, "-u", "a: " + " || ".join(f"n == {2 * i + 1}" for i in range(64)), "./program")
    assert [line["fields"]["n"] for line in events()] == 20 * [1] + 20 * [3]


@pytest.mark.parametrize(
    "text, message",
    [
        ("big:job: DURATION > 5ms", "DURATION cannot be judged while recording"),
        ("big:job: end.ended == 1", "when it begins"),
        ("big:job: ended == 1", "ended is a field of the end of big:job"),
        ("big:scope: parent.i8 == 1", "the spans around an event"),
        ("big:scope: i8 == 1", "i8 is a field of small:"),
        ('.*: COMM == "a"', "COMM cannot be judged"),
        ('printf: msg == "a"', "formatted only when it is read"),
        ("weft:wait: fd == 1", "weft's own events"),
        (r'big: text =~ "\(a\)\1"', r"\1 cannot be matched"),
        (r'big: text =~ "a.\{20\}$"', "too intricate"),
        ("big: " + " || ".join(65 * ["n == 1"]), "64 comparisons"),
        ("big: n = 1", "write == to compare"),
    ],
)
def test_what_a_program_cannot_judge_is_refused(text, message):
    assert message in record("-u", text, JUDGED, status=125).stderr
    assert not os.path.exists("trace.weft")


@pytest.mark.parametrize(
    "text, message",
    [
        ("test:jbo: size > 1", "matched no tracepoint"),
        ("test:job: sise > 1", 'has a field "sise"'),
        ('test:job: size == "1"', "is not text"),
        ("test:job: status == 1", "a field of a span's end"),
    ],
)
def test_the_summary_says_what_shows_only_in_the_program(text, message):
    assert message in record(*QUICK, "-q", "-u", text, "env", JUDGED, "resumes").stderr


def test_stream_and_the_flight_recorder():
    options = ["-u", "test:tick: n % 1000", "-x", "tick: n > 3 && n < 9998"]
    output = weft("stream", "--format", "json", *options, SCRIPTED, input="tick 10000\n").stdout
    lines = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    record_script("tick 10000\n", "--when-full", "overwrite", *options)
    assert numbers(lines) == numbers(events()) == [1, 2, 3, 9998, 9999]


@not_sanitized
def test_a_process_with_rings_of_its_own():
    command = f"ulimit -v 70000; exec {SCRIPTED}"
    options = ["--when-full", "overwrite", "--keep", "test:work", "-x", "tick: n >= 3"]
    record(*options, "sh", "-c", command, input="span 0\ntick 9\n")
    assert numbers(events()) == [0, 1, 2] and len(spans()) == 1


def test_each_attachment_has_its_own_filters():
    with Session(SCRIPTED) as program:
        first = 0
        for text, expected in [
            ("tick: n & 1", [1, 3]),
            ("tick: absent == 1", []),
            ("test:tick", [0, 1, 2, 3]),
            (f"tick: !(n & 1) && vtid == {program.pid}", [0, 2]),
        ]:
            with Recorder(*QUICK, *peer("a", program, "-u", text)) as recorder:
                program.do("tick 4")
                recorder.stop()
            assert numbers(events()) == [first + n for n in expected]
            shutil.rmtree("trace.weft")
            first += 4


@pytest.mark.parametrize("options", [["-u", "tick: n > 1"], ["--keep", "test:*"]])
def test_an_agent_that_would_ignore_them_is_refused(options):
    agent = ["--via", f"{sys.executable} -S {ROOT}/tests/mock_agent.py old finish"]
    result = record("--when-full", "overwrite", *agent, *options, status=125)
    assert "earlier release" in result.stderr


def test_a_program_that_ignores_them_is_reported():
    joins = 324  # all that a program of the first release counts itself in
    options = ["-u", "tick: n > 1", "--keep", "test:text", "--when-full", "overwrite"]
    with recorded_session(*options) as session:
        with open(segment_of(), "r+b") as segment:
            segment.seek(joins)
            segment.write(struct.pack("<I", 2))
        errors = session.finish()
    assert "knows no conditions" in errors and "does not know --keep" in errors
    assert "--keep 'test:text'" not in errors


@pytest.mark.parametrize("seed", range(4))
def test_rubbish_in_place_of_the_filters_does_not_harm_the_program(seed):
    pick = random.Random(seed)
    text = '.*: n / 3 || text =~ "x*y" || ms >> 1 || text == "xx"'
    with recorded_session("--memory", "1M", "-u", text) as session:
        with open(segment_of(), "r+b") as segment:
            start = segment.read().rindex(text.encode())
            end = start + len(text)
            for _ in range(600):
                segment.seek(pick.randrange(end - 6000, end))
                segment.write(bytes([pick.choice([0, 1, 2, 255, pick.randrange(256)])]))
        session.do("tick 9", "text 2", "text 300", "span 0")
        session.finish()
