"""Reading a flight recorder's saves: their triggers, and several that overlap."""

import random

import pytest
from ctf_files import counting_packet, metadata, write_trace
from export_support import needs_parquet, query, table
from recordings import record_script
from scripted_kernel import Kernel
from support import events, stats, weft
from timelines import BOOT, Loss, begin, end, event, note, write_dat, write_recording
from why_support import why


@pytest.mark.parametrize("gap_begins", [0, 150])
@pytest.mark.parametrize("trigger_ns, longest", [(900, 900), (700, 5)])
def test_a_trigger_survives_a_loss_if_it_took_what_its_program_said(
    gap_begins, trigger_ns, longest
):
    items = [begin(1, "a:outer"), begin(100, "a:x"), begin(160, "a:x"), end(600, "a:x")]
    items += [end(1000, "a:x"), end(1001, "a:outer"), begin(1002, "a:x"), end(1007, "a:x")]
    streams = {0: items, 1: [Loss(gap_begins, 500, 99, "overwritten")]}
    write_recording("s", streams, save_number=1, trigger_ns=trigger_ns)
    spans = stats("s")["spans"]
    assert (spans["a:x"]["count"], spans["a:x"]["max_ns"]) == (1 + (longest == 900), longest)
    assert spans["a:outer"]["count"] == 0 and why("s")[0]["duration_ns"] == longest


@pytest.mark.parametrize("seed", range(6))
def test_overlapping_saves_have_each_event_once_and_count_the_rest_as_lost(seed):
    pick = random.Random(seed)
    saves, kept, first, stop = [], set(), 0, 0
    for number in (1, 2, 3, 0):
        stop += pick.randrange(1, 30)
        first = max(first, stop - pick.randrange(1, 40))
        items = [Loss(0, 10 * first, first, "overwritten")] if first else []
        items += [event(10 * n, "a:tick", n=n) for n in range(first, stop)]
        saves.append(write_recording(f"s{number}", {0: items}, save_number=number))
        kept |= set(range(first, stop))
    pick.shuffle(saves)
    ticks = [line["fields"]["n"] for line in events(*saves) if line["kind"] != "lost"]
    assert ticks == sorted(kept)
    counted = stats(*saves)
    assert (counted["events"], counted["lost"]) == (len(kept), stop - len(kept))


def test_a_span_reaches_from_one_save_into_the_next():
    items = [begin(0, "a:x"), event(10, "a:tick"), end(90, "a:x")]
    write_recording("s1", {0: items[:2]}, save_number=1)
    write_recording("s2", {0: [Loss(10, 10, 1, "overwritten"), *items[1:]]}, save_number=2)
    write_dat("s1/kernel.dat", [[note(1, 7), note(2, 7)]])
    write_dat("s2/kernel.dat", [[note(2, 7), note(3, 7)]])
    assert stats("s1", "s2")["by_name"] == {"a:x": 2, "a:tick": 1, "test:note": 3}
    answers = why("--top", 5, "s1", "s2")
    assert [(one["duration_ns"], one["open"]) for one in answers] == [(90, False)]


def overlapping_saves():
    """The first has a type of event and a task that the second lacks, in each of its traces."""
    items = [event(0, "a:first"), begin(5, "a:x"), event(10, "a:tick"), end(90, "a:x")]
    write_recording("s1", {0: items[:3]}, save_number=1, has_kernel=True)
    later = [Loss(10, 10, 2, "overwritten"), *items[2:]]
    write_recording("s2", {0: later}, save_number=2, has_kernel=True)
    first, second = Kernel({7: "early", 8: "late"}, cpus=1), Kernel({7: "early", 8: "late"}, cpus=1)
    first.run(1, 0, 7)
    first.enter(2, 0, "read")
    first.cmdlines, second.cmdlines = "7 early\n", "8 late\n"
    second.formats = [each for each in second.formats if each.name != "sys_enter"]
    first.run(3, 0, 8)
    second.current = [7]
    second.run(3, 0, 8)
    first.write("s1/kernel.dat")
    second.finish("s2/kernel.dat", ms=4)
    return "s1", "s2"


@pytest.mark.parametrize("form, selection", [("ctf", ".*"), ("dat", "sched_switch,sys_enter,done")])
def test_an_export_of_saves_has_each_event_once(form, selection):
    def described(*inputs):
        keys = "name", "tid", "comm", "fields"
        return [[line.get(key) for key in keys] for line in events("-F", selection, *inputs)]

    saves = overlapping_saves()
    weft("export", "--format", form, "-o", "copy", *saves)
    assert described("copy") == described(*saves)
    assert stats("copy")["by_name"]["sched:sched_switch"] == 2
    assert stats("copy")["spans"] == (stats(*saves)["spans"] if form == "ctf" else {})


@needs_parquet
def test_so_have_the_tables_and_later_saves_replace_no_earlier_rows():
    def count(name):
        return query(f"select count(*) n from {table('set/' + name)}")[0]["n"]

    saves = overlapping_saves()
    for _ in range(2):
        weft("export", "--format", "parquet", "-o", "set", *saves)
        assert (count("events"), count("spans")) == (stats(*saves)["events"], 1)
    weft("export", "--format", "parquet", "-o", "set", "s2")
    assert count("events/name=a%3Afirst") == 1


def test_lttngs_snapshots_have_each_event_once_also_when_each_is_named():
    text = metadata("u32 n;", uuid=BOOT)
    for name, kept in (("a", (0, 1)), ("b", (1, 2)), ("c", (4,))):
        write_trace(text, f"snapshots/{name}", s=b"".join(map(counting_packet, kept)))
    apart = "snapshots/c", "snapshots/a", "snapshots/b"
    assert events(*apart) == events("snapshots")
    assert (stats(*apart)["events"], len(stats(*apart)["losses"])) == (40, 1)


def test_the_next_step_explains_the_trigger():
    summary = record_script("span 30\n", "--save-on", "test:w*>5ms", "--save-on", "no:such>1s")
    assert "Next: weft why --span 'test:w*' trace.weft/saves/1\n" in summary.stderr
    (answer,) = why("--span", "test:w*", "trace.weft/saves/1")
    assert answer["duration_ns"] >= 30 * 10**6
    assert stats("trace.weft", "trace.weft/saves/1")["spans"]["test:work"]["count"] == 1
    weft("export", "--format", "perfetto", "-o", "both", "trace.weft", "trace.weft/saves/1")
