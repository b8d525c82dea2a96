"""Other people's CTF traces: counts, babeltrace2's text, and the CTF 2 references."""

import csv
import json
import re

import pytest
from ctf_files import assert_same_as_babeltrace, loss_warnings
from support import SAMPLES, events, needs, needs_samples, run, stats, weft

pytestmark = needs_samples


def samples(wanted):
    if not SAMPLES.is_dir():
        return []
    with open(SAMPLES / "SOURCES.tsv", newline="") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["path"][:3] == "ctf"]
    return [
        pytest.param(row, id=row["path"], marks=[pytest.mark.slow] if is_large(row) else [])
        for row in rows
        if wanted(row)
    ]


def is_large(row):
    return int(row["events"] or 0) > 15000


def babeltrace_reads(row):
    return row["counted_by"] == "babeltrace2 2.0.4"


def without_stream_ids(warnings):
    """babeltrace2 numbers streams that have no id in the order of the directory's entries."""
    return sorted(re.sub(r", stream ID: \d+", "", line) for line in warnings)


@pytest.mark.parametrize("row", samples(lambda row: True))
def test_every_sample_has_its_count(row):
    counted = stats(SAMPLES / row["path"])
    # Trace Compass counts lost events too.
    lost = counted["lost"] if row["counted_by"].startswith("Trace Compass") else 0
    if row["events"]:
        assert int(row["events"]) in (counted["events"], counted["events"] + lost)
    assert weft("dump", SAMPLES / row["path"]).stdout.count("stream class") >= 1


@needs("babeltrace2")
@pytest.mark.parametrize("row", samples(babeltrace_reads))
def test_text_and_losses_are_babeltraces(row):
    ours, theirs = assert_same_as_babeltrace(SAMPLES / row["path"])
    assert without_stream_ids(loss_warnings(ours)) == without_stream_ids(loss_warnings(theirs))


@needs("babeltrace2")
@pytest.mark.parametrize("name, count", [("lttng-types", 20000), ("lttng-discards", 17956)])
def test_lttng_recordings_are_read_as_babeltrace_reads_them(name, count):
    ours, theirs = assert_same_as_babeltrace(SAMPLES / "recorded" / name)
    assert ours.stdout.count("\n") == count
    assert loss_warnings(ours)[:8] == loss_warnings(theirs)[:8]


@pytest.mark.parametrize("row", samples(lambda row: "twin" in row["counted_by"]))
def test_ctf2_prints_as_its_twin(row):
    twin = row["path"].replace("ctf2/", "ctf1/")
    texts = [weft("report", "--format", "babeltrace", SAMPLES / p) for p in (row["path"], twin)]
    assert texts[0].stdout == texts[1].stdout


def leaves(value):
    if isinstance(value, list):
        for item in value:
            yield from leaves(item[1] if isinstance(item, tuple) else item)
    else:
        yield value


def spellings(value):
    """The ways in which actf may print a value."""
    if value is None:
        return ["nil"]
    if isinstance(value, str):
        return [f'"{value}"', value]
    if isinstance(value, float):
        return [f"{value:.3f}"[:-1]]
    sign, size = "-" * (value < 0), abs(value)
    return [f"{sign}{form}" for form in (f"{size:d}", f"0x{size:x}", f"0{size:o}", f"0b{size:b}")]


@pytest.mark.parametrize("row", samples(lambda row: "actf" in row["path"]))
def test_ctf2_values_are_the_references(row):
    path = SAMPLES / row["path"]
    output = weft("report", "--format", "json", path).stdout.splitlines()
    lines = [json.loads(line, object_pairs_hook=list) for line in output]
    lines = [dict(line) for line in lines if ("kind", "lost") not in line]
    references = (path / "refs/out.ref").read_text().splitlines()
    assert len(lines) == len(references)
    for line, reference in zip(lines, references):
        if time := re.match(r"\[01:00:00\.(\d+)\] . event-header", reference):
            assert line["ts"] == int(time[1])
        rest = reference[reference.index("event-payload") :]
        for value in leaves(line["fields"]):
            end = "" if isinstance(value, float) else r"(?=[:,\] ])"
            choices = "|".join(map(re.escape, spellings(value)))
            found = re.search(rf"(?:: \[?|, )(?:{choices}){end}", rest)
            assert found, (value, rest)
            rest = rest[found.end() :]


def test_lttngs_events_and_losses_add_up_to_what_the_program_wrote():
    counted = stats(SAMPLES / "recorded/lttng-discards")
    assert counted["events"] + counted["lost"] == 40000


def test_contexts_say_who_wrote_an_event():
    first = events(SAMPLES / "recorded/lttng-types", "--to", "1798191162.043465543")[0]
    who = [first[key] for key in ("host", "source", "cpu", "pid", "tid", "comm")]
    assert who == ["vm", "user", 0, 12827, 12840, "worker-1"]
    perf = events(SAMPLES / "ctf1/tc-perf-taskset2")[0]
    assert (perf["source"], perf["tid"]) == ("kernel", perf["fields"]["perf_tid"])
    assert perf["pid"] == perf["fields"]["perf_pid"]


@needs("babeltrace2")
@pytest.mark.parametrize("row", samples(lambda row: True))
def test_an_export_reads_like_its_source(row):
    source = SAMPLES / row["path"]
    weft("export", "--format", "ctf", "-o", "out", source)
    ours, theirs = assert_same_as_babeltrace("out")
    assert " W " not in theirs.stderr
    if row["path"].startswith("ctf1"):
        # That sample keeps a length in its event header, and the export repeats it in a field.
        for style in ["json"] + ["babeltrace"] * ("ctfwriter" not in row["path"]):
            texts = [weft("report", "--format", style, path).stdout for path in (source, "out")]
            assert texts[0] == texts[1]
    else:
        # Names become identifiers, so only values are compared.
        lines = [weft("report", "--format", "json", path).stdout for path in (source, "out")]
        parsed = [
            json.loads(f"[{','.join(t.splitlines())}]", object_pairs_hook=list) for t in lines
        ]
        assert list(leaves(parsed[0])) == list(leaves(parsed[1]))


@needs("babeltrace2")
def test_an_export_keeps_the_times_of_losses():
    source = SAMPLES / "recorded/lttng-discards"
    weft("export", "--format", "ctf", "-o", "out", source)
    before, after = (run("babeltrace2", "-o", "text", path) for path in (source, "out"))
    ranges = [[line.split(" in trace")[0] for line in loss_warnings(r)] for r in (before, after)]
    # The ninth packet's counter is unwritten, and babeltrace2 miscounts from there on.
    assert ranges[0][:8] == ranges[1][:8] != []
    assert stats("out")["losses"] == stats(source)["losses"]


def dat_samples():
    paths = sorted(SAMPLES.glob("recorded/**/*.dat")) + sorted(SAMPLES.glob("dat/**/*.dat"))
    return [
        pytest.param(path, id=path.name, marks=[pytest.mark.slow] * (path.stat().st_size > 300_000))
        for path in paths
        if path.stat().st_size < 3_000_000
    ]


@needs("babeltrace2")
@pytest.mark.parametrize("source", dat_samples())
def test_a_trace_dat_exports_with_its_values(source):
    if weft("export", "--format", "ctf", "-o", "out", source, status=None).returncode not in (0, 3):
        assert weft("stats", source, status=None).returncode == 1
        return
    before, after = events(source, status=None), events("out")
    assert sorted(map(json.dumps, before)) == sorted(map(json.dumps, after))
    counted = run("babeltrace2", "-c", "sink.utils.counter", "-p", "step=+0", "out").stdout
    assert re.search(rf"\b{stats('out')['events']} Event message", counted)
