"""`record --lttng`, on programs that were built against the real LTTng-UST."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from recordings import Session, named, needs_babeltrace, record, segment_of, wait_until
from support import BIN, BUILD, ROOT, WEFT, events, needs, needs_root, run, stats, weft

SHOP = BIN / "lttng_shop"
# Its tracepoints have LTTng's RCU inlined, and its DT_RPATH leads to the real library.
INLINED = BIN / "lttng_shop_inlined"
STAND_IN = BUILD / "lib/weft/lttng"
WITH_STAND_IN = ["env", f"LD_LIBRARY_PATH={STAND_IN}"]
KINDS = 218

pytestmark = pytest.mark.skipif(not SHOP.exists(), reason="liblttng-ust-dev is not installed")


def payloads(trace):
    """Each event's level, name and fields, as babeltrace2 prints them."""
    text = run("babeltrace2", "--fields=loglevel", trace).stdout
    pattern = r"(TRACE_\w+ \(\d+\) \S+): \{ cpu_id = -?\d+ \}, \{ [^}]*\}(.*)"
    return [re.search(pattern, line).groups() for line in text.splitlines()]


def shown(lines):
    return [(line["name"], line["fields"]) for line in lines]


@needs_babeltrace
@needs("lttng-sessiond")
@needs_root
def test_babeltrace_prints_the_same_as_under_lttng():
    globs = "shop:*,lttng_ust_trace*"
    run(sys.executable, ROOT / "bench/lttng.py", "real", globs, SHOP, "kinds", 7)
    wanted = payloads("real")
    assert len(wanted) == KINDS
    record("--lttng", "--", SHOP, "kinds", 7)
    assert payloads("trace.weft/user") == wanted
    weft("export", "--format", "ctf", "-o", "exported")
    assert payloads("exported") == wanted
    # weft hides the lengths of its own sequences.
    theirs = shown(events("real"))
    for _, fields in theirs:
        for name in [name for name in fields if name.endswith("_length")]:
            del fields[name]
    assert shown(events()) == theirs


@pytest.mark.parametrize("program", [SHOP, INLINED])
def test_every_kind_of_field_is_recorded(program):
    assert record("-q", "--lttng", "--", program, "kinds").stderr == ""
    lines = shown(events())
    assert len(lines) == KINDS
    assert lines[:3] == [
        ("shop:nothing", {}),
        ("shop:tick", {"a": -1, "b": 2}),
        ("shop:tock", {"a": 3, "b": -4}),
    ]
    assert [fields for _, fields in lines[12:16]] == [
        {"whole": "(null)", "fixed": "ab", "part": "ab", "after": 7},
        {"whole": 'café "\n', "fixed": "abcdef", "part": "abcdefg", "after": 7},
        {"from": "127.0.0.1", "to": "10.0.0.2"},
        {"msg": "3 of four: No such file or directory"},
    ]
    name, fields = lines[16]
    assert name == "lttng_ust_tracelog:LTTNG_UST_TRACEPOINT_LOGLEVEL_ERR"
    assert (fields["func"], fields["msg"]) == ("write_kinds", "no luck")
    for name, fields in lines[18:]:
        if name == "shop:numbers":
            assert (fields["port"], fields["host"]) == (fields["i16"], fields["u32"])
        if name == "shop:lists":
            assert fields["hex"] == fields["some"] and fields["both"] == fields["turned"]
            assert fields["fixed"][: len(fields["some"])] == fields["some"][:3]
    assert "state=done(6)" in weft("report").stdout


@needs_babeltrace
def test_an_export_has_the_contexts_of_ros():
    record("--lttng", "--", SHOP, "family")
    weft("export", "--format", "ctf", "-o", "exported")
    printed = run("babeltrace2", "exported").stdout.splitlines()
    for line, event in zip(printed, events(), strict=True):
        assert f'procname = "lttng_shop", vpid = {event["pid"]}, vtid = {event["tid"]} ' in line


@needs_babeltrace
def test_empty_texts_are_empty_and_huge_ones_are_counted():
    assert "4 lost: over 64 KiB" in record("--lttng", "--", SHOP, "edges").stderr
    lines = [line["fields"] for line in events() if line["kind"] != "lost"]
    assert [len(line.get("whole", line.get("msg"))) for line in lines] == [4, 0, 60000, 60000, 0]
    assert (
        'whole = "", fixed = "", _part_length = 0, part = ""' in payloads("trace.weft/user")[1][1]
    )


@pytest.mark.parametrize("options", [[], ["--preload"], ["--buffers", "per-thread"]], ids=str)
def test_children_and_threads_are_recorded(options):
    record("--lttng", *options, "--", "sh", "-c", f"{SHOP} family; true")
    ticks = named(events(), "shop:tick")
    assert sorted(tuple(line["fields"].values()) for line in ticks) == [
        (0, 0),
        (0, 1),
        (1, 0),
        (1, 1),
    ]
    assert len({line["pid"] for line in ticks}) == 2 and len({line["tid"] for line in ticks}) == 4


def test_a_signal_handler_may_interrupt_an_event():
    record("--lttng", "--when-full", "block", "--", SHOP, "signals")
    texts = {line.split(" whole=")[1] for line in weft("report").stdout.splitlines()[1:]}
    assert texts == {
        "main fixed=mmmmmm part=mmm after=7",
        "handler fixed=HHHHHH part=HHHHHHH after=7",
    }


@pytest.mark.parametrize("host", ["lttng_host", "lttng_host_inlined"])
def test_a_provider_may_come_and_go(host):
    record("--lttng", "--when-full", "block", "--", BIN / host, BIN / "lttng_provider.so")
    assert [line["fields"]["a"] for line in events("-F", "shop:t[io]ck")] == list(range(20))
    assert stats()["events"] >= 40


def test_tracepoints_that_are_left_out_are_off():
    assert record("--lttng", "--", SHOP, "ask").stdout == "1 1\n"
    assert record("--lttng", "-x", "*:tick", "--", SHOP, "ask").stdout == "0 1\n"
    record("--lttng", "-u", "shop:t*,*_tracef:*", "-x", "*:texts", "--", SHOP, "kinds")
    names = [line["name"] for line in events()]
    assert names == ["shop:tick", "shop:tock", "lttng_ust_tracef:event"]
    record("--lttng", "--level", "info", "--", SHOP, "kinds")
    assert [line["name"][-4:] for line in events()] == ["hing", "tock", "_ERR"]


def test_an_unknown_version_is_refused_by_name():
    errors = record("--lttng", "--", SHOP, "future").stderr
    assert "future is not recorded: it is a provider of version 4.0" in errors
    assert shown(events()) == [("shop:tick", {"a": 1, "b": 2})]


def test_the_real_library_is_left_to_others():
    assert str(BUILD) not in run("ldd", SHOP).stdout
    assert not list((BUILD / "lib").glob("*lttng-ust*"))
    assert "or with --lttng" in record("--", SHOP, "kinds").stderr
    script = 'echo "$LD_LIBRARY_PATH|$LD_PRELOAD"'
    variables = {"PATH": "/usr/bin:/bin", "LD_LIBRARY_PATH": ""}
    result = record("--lttng", "--", "sh", "-c", script, env=variables)
    assert result.stdout == f"{STAND_IN}|\n"
    assert "did not load weft's stand-in" in result.stderr


def test_the_stand_in_brings_no_other_library():
    listed = run("readelf", "--dynamic", *STAND_IN.iterdir()).stdout
    needed = set(re.findall(r"Shared library: \[(lib.*)\]", listed))
    assert needed - {"libc.so.6"} == {"liblttng-ust.so.1"}


def test_a_program_that_insists_on_the_real_library_runs_on():
    real = re.search(r"=> (\S+/liblttng-ust\.so\.1)", run("ldd", SHOP).stdout)[1]
    result = record("--lttng", "--", "env", f"LD_PRELOAD={real}", SHOP, "ask")
    assert result.stdout == "0 0\n" and "did not load weft's stand-in" in result.stderr


def test_a_child_with_the_real_library_is_a_loss():
    Path("keeper").symlink_to(SHOP)
    script = f"{SHOP} kinds > /dev/null; env -u LD_LIBRARY_PATH ./keeper serve"
    with Session(WEFT, "record", "--lttng", "--", "sh", "-c", script) as session:
        session.do("tick 1")
        wait_until(lambda: b"keeper" in segment_of().read_bytes(), "weft to notice it")
        summary = session.finish()
    assert f"keeper (pid {session.pid}) uses LTTng's own library" in summary
    (loss,) = [line for line in events() if line["kind"] == "lost"]
    assert (loss["fields"]["count"], stats()["events"]) == (None, KINDS)


def test_an_environment_with_its_own_library_is_recorded():
    Path("env/bin").mkdir(parents=True)
    Path("env/lib").mkdir()
    Path("env/lib/liblttng-ust.so.1").touch()
    variables = os.environ | {"PATH": f"{Path('env/bin').resolve()}:/usr/bin:/bin"}
    record("--lttng", "--", "sh", "-c", f"{INLINED} kinds", env=variables)
    assert stats()["events"] == KINDS


def test_stream_and_the_flight_recorder():
    record("--lttng", "--", SHOP, "kinds")
    wanted = shown(events())
    lines = weft("stream", "--format", "json", "--lttng", "--", SHOP, "kinds").stdout
    assert shown(map(json.loads, lines.splitlines())) == wanted
    options = ["--lttng", "--when-full", "overwrite", "--memory", "4M"]
    with Session(WEFT, "record", *options, "--", SHOP, "serve") as session:
        session.do("tick 500000")
        weft("save")
        session.finish()
    saved = events("trace.weft/saves/1", "-v", "-F", "shop:tick: b == 500000")
    assert shown(line for line in saved if line["kind"] != "lost") == wanted


@pytest.mark.parametrize("where", [[], ["--via", f"env PATH={BIN}"]], ids=["here", "peer"])
def test_a_program_with_the_stand_in_can_be_attached_to(where):
    record("--lttng", "--level", "debug_line", "--", SHOP, "kinds")
    wanted = weft("report", "-F", "shop:state").stdout
    assert str(STAND_IN) in record("--lttng", *where, "--attach", 1, status=125).stderr
    with Session(*WITH_STAND_IN, SHOP, "serve") as session:
        words = [WEFT, "record", *where, "--level", "debug_line", "--attach", str(session.pid)]
        with subprocess.Popen(words, stderr=subprocess.DEVNULL) as recorder:
            maps = Path(f"/proc/{session.pid}/maps")
            wait_until(lambda: session.do("tick 1") and "weft-rings" in maps.read_text(), "rings")
            session.do("tick 2")
            session.finish()
            if where:
                recorder.terminate()
    found = weft("report", "-F", "shop:state").stdout
    assert re.findall("state=.*", found)[-9:] == re.findall("state=.*", wanted)
    names = {line["name"] for line in events()}
    assert "shop:lists" in names and "lttng_ust_tracef:event" not in names
