"""`weft export --format parquet`, queried with DuckDB."""

import json
import os
import re
import resource
import shutil
import subprocess
from pathlib import Path

import pytest
from export_support import needs_parquet, query, span_summaries, summary_of, table
from export_support import tangled_recording
from peer_builder import add_peer, measured, unmeasured
from recordings import record
from support import BIN, CACHE, ROOT, SAMPLES, WEFT, events, needs, needs_samples, run, stats, weft
from scripted_kernel import Kernel
from timelines import WALL, Loss, begin, end, event, note, switch, thread
from timelines import write_dat, write_recording
from why_support import SHARES, shares, why

EXPORT = ["export", "--format", "parquet", "-o", "set"]


def export(*arguments, **options):
    return weft(*EXPORT, *arguments, **options)


def events_named(name):
    return table(f"set/events/name={name.replace(':', '%3A')}")


def counts():
    rows = query(f"select host, name, count(*) n from {table('set/events')} group by all")
    return {(row["host"], row["name"]): row["n"] for row in rows}


def files():
    return {path: path.read_bytes() for path in Path("set").rglob("*") if path.is_file()}


def ticks(path, count, **manifest):
    return write_recording(path, {0: [event(n, "a:b", n=n) for n in range(count)]}, **manifest)


def weft_with_encoder(script):
    """A copy of weft, with this in place of weft-parquet."""
    os.mkdir("bin")
    if script is not None:
        Path("bin/weft-parquet").write_text(f"#!/bin/sh\n{script}\n")
        os.chmod("bin/weft-parquet", 0o755)
    return shutil.copy(WEFT, "bin")


def test_without_arrow_it_says_how_to_get_it():
    assert "libparquet" in run(weft_with_encoder(None), *EXPORT, ticks("r", 1), status=1).stderr
    assert not os.path.exists("set")


@needs("cmake")
@pytest.mark.parametrize("place", ["advised", "XDG_CACHE_HOME", "CMAKE_PREFIX_PATH"])
def test_the_build_finds_arrow_after_it_is_installed(place):
    """Only the search runs, on empty files, and it has been run before with nothing to find."""
    advice = run(weft_with_encoder(None), *EXPORT, ticks("r", 1), status=1).stderr
    here = Path.cwd()
    prefix = {
        "advised": here / "home" / re.search(r"-p ~/(\S+)", advice)[1],
        "XDG_CACHE_HOME": here / "cache/weft/parquet",
        "CMAKE_PREFIX_PATH": here / "conda",
    }[place]
    encoder = ROOT / "src/output/parquet/encoder"
    search = (encoder / "CMakeLists.txt").read_text().split("\n# Arrow is not instrumented")[0]
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(search NONE)\n"
        f"set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)\n{search}\n"
        f'message(STATUS "runs on ${{runtime}}")'
    )
    variables = {"HOME": "home", "XDG_CACHE_HOME": "cache", "CMAKE_PREFIX_PATH": "conda"}
    env = os.environ | {name: str(here / value) for name, value in variables.items()}
    assert "No Apache Arrow" in run("cmake", "-G", "Ninja", "-B", "build", env=env).stdout
    libraries = [f"lib/lib{name}" for name in ("parquet.so", "arrow.so", "stdc++.so.6")]
    for name in ("include/parquet/size_statistics.h", *libraries):
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).touch()
    assert f"runs on {prefix}/lib/libstdc++.so.6" in run("cmake", "-B", "build", env=env).stdout


def test_weft_itself_needs_nothing_of_arrow():
    libraries = run("ldd", WEFT).stdout
    assert "libc.so" in libraries and "arrow" not in libraries and "/parquet/" not in libraries


@pytest.mark.parametrize(
    "script, message", [("kill -KILL $$", "Killed"), ("echo no room >&2; exit 1", "no room")]
)
def test_a_failed_encoder_is_reported(script, message):
    assert message in run(weft_with_encoder(script), *EXPORT, ticks("r", 1), status=1).stderr
    assert not os.path.exists("set")


def test_an_interrupted_export_leaves_nothing():
    copy = weft_with_encoder("kill -TERM $PPID; cat >/dev/null")
    run(copy, *EXPORT, ticks("r", 1), status=-15)
    assert not os.path.exists("set")


@needs_parquet
def test_a_span_has_its_fields_its_parent_and_what_why_says():
    kernel = Kernel({7: "worker", 8: "compactor"})
    kernel.run(1, 0, 7)
    kernel.run(1, 1, 8)
    kernel.block(20, 0, "futex")
    kernel.wake(40, 1, 7, 0)
    kernel.resume(41, 0, 7)
    inner = begin(15, "a:lock"), end(45, "a:lock")
    kernel.with_program(begin(10, "a:req", path="/a"), *inner, end(50, "a:req", status=500))
    export("trace.weft")
    rows = query(f"select * exclude (wall) from {table('set/spans')} order by ts")
    assert [(row["parent"], row["parent_ts"]) for row in rows] == [
        (None, None),
        ("a:req", rows[0]["ts"]),
    ]
    assert json.loads(rows[0]["fields"]) == {"path": "/a", "status": 500}
    for row, answer in zip(rows, why("--top", 2), strict=True):
        assert shares(row) == shares(answer)
        cause = [row[key] for key in ("cause", "cause_comm", "cause_syscall", "cause_ns")]
        assert cause == ["woken", "compactor", "futex", answer["causes"][0]["ns"]]
    page = (ROOT / "docs/reference/export.md").read_text()
    (manual,) = re.findall(r"^with requests.*?(?=;)", page, re.S | re.M)
    (row,) = query(manual.replace("fleet", "set").replace("http:request", "a:req"))
    assert (row["path"], row["cause"], row["spans"]) == ("/a", "woken", 1)
    export("-F", "a:req: status == 500 && DURATION > 35ms", "trace.weft")
    assert query(f"select name from {table('set/spans')}") == [{"name": "a:req"}]


@needs_parquet
def test_the_three_kinds_of_table():
    items = [begin(1000, "a:x", span_id=3, path="/a"), end(3000, "a:x", 8, 3), Loss(4000, 4500, 5)]
    export(write_recording("r", {1: items}, [thread(7, "io"), thread(8, "db")]))
    [name] = {path.name for path in files()}
    assert sorted(map(str, files())) == [
        f"set/{each}/host=db1/date=2023-11-14/{name}"
        for each in ("events/name=a%3Ax", "losses", "spans")
    ]
    place = dict(cpu=1, error_ns=None, unsynchronised=False, recording=name.split(".")[0])
    place.update(host="db1", date="2023-11-14")
    first = dict(place, ts=0, wall=WALL // 1000 + 1, pid=5, tid=7, vpid=None, vtid=None, comm="io")
    first.update(name="a:x", span_id=3)
    last = dict(first, ts=2000, wall=WALL // 1000 + 3, tid=8, comm="db")
    select = "select * replace (epoch_us(wall) as wall) from"
    span = dict(first, duration_ns=2000, fields='{"path":"/a"}', parent=None, parent_ts=None)
    span.update({f"{share}_ns": 0 for share in SHARES}, unknown_ns=2000, cause=None)
    span.update({f"cause_{key}": None for key in ("ns", "comm", "span", "syscall", "function")})
    assert query(f"{select} {table('set/spans')}") == [span]
    assert query(f"{select} {events_named('a:x')}") == [
        dict(first, kind="begin", path="/a"),
        dict(last, kind="end", path=None),
    ]
    assert query(f"select * exclude (wall) from {table('set/losses')}") == [
        dict(place, ts=3000, until=3500, source="user", count=5, reason="full")
    ]


@needs_parquet
def test_a_program_s_fields_keep_their_types_and_values():
    record("--", BIN / "fields_cxx")
    export()

    def typed(name, *columns):
        pairs = ", ".join(f'[to_json(typeof("{c}")), to_json("{c}")] "{c}"' for c in columns)
        return [tuple(map(tuple, row.values())) for row in query(f"select {pairs} from {name}")]

    assert typed(events_named("cxx:small"), "level", "bits", "yes") == [
        (("BIGINT", -2), ("UBIGINT", 6), ("BOOLEAN", True))
    ]
    assert typed(events_named("cxx:ranges"), "vector", "plain", "none") == [
        (("BIGINT[]", [1, -2, 3]), ("DOUBLE[]", [0.5, 2]), ("FLOAT[]", []))
    ]
    assert query(f"select nul, bad, empty from {events_named('cxx:awkward')}") == [
        dict(nul="a\0b", bad="\ufffd\ufffd", empty="")
    ]
    assert query(f"select value, value_string from {events_named('cxx:generic')}") == [
        dict(value=1, value_string=None),
        dict(value=None, value_string="one"),
    ]
    assert query(f"select max(span_id) id from {table('set/spans')}") == [{"id": 2**64 - 1}]


@needs_parquet
def test_bytes_nulls_and_pointers_keep_their_values():
    record("--", BIN / "fields_c", status=None)
    export()
    columns = 'hex(bytes) bytes, "null", word, f, isnan(nan) nan, p'
    tables = f"{events_named('c:text')} cross join {events_named('c:other')}"
    assert query(f"select {columns} from {tables}") == [
        dict(bytes="0001FF", null=None, word="(null)", f=1.5, nan=True, p=0x1234)
    ]


@needs_parquet
def test_extreme_numbers_and_long_lists_survive():
    numbers = [-(2**63), 2**63 - 1, 0, -1, 2**63 - 1, 1] * 50
    long = list(range(2500))
    items = [event(ts, "a:b", n=n) for ts, n in enumerate(numbers)]
    export(write_recording("r", {0: items + [event(999, "a:c", items=long)] * 2}))
    assert [row["n"] for row in query(f"select n from {events_named('a:b')}")] == numbers
    assert query(f"select items from {events_named('a:c')}") == [{"items": long}] * 2


@needs_parquet
@pytest.mark.parametrize("seed, selection", [(4, ""), (5, "-F a:x:n>200"), (6, "--cpu 1")])
def test_the_tables_agree_with_stats(seed, selection):
    words = [tangled_recording("r", seed), *selection.split()]
    export(*words)
    expected = stats(*words)
    rows = query(f"select name, list(duration_ns) ns from {table('set/spans')} group by name")
    assert {row["name"]: summary_of(row["ns"]) for row in rows} == span_summaries(expected)
    assert {name: count for (_, name), count in counts().items()} == expected["by_name"]
    [lost] = query(f"select coalesce(sum(count), 0)::bigint n from {table('set/losses')}")
    assert lost["n"] == expected["lost"]


@needs_parquet
def test_each_row_has_its_own_thread_and_cpu():
    def tid_of(n):
        return 10 + n * 7 % 300

    streams = {cpu: [event(n, "a:b", tid_of(n)) for n in range(cpu, 3000, 2)] for cpu in (0, 1)}
    export(write_recording("r", streams, [thread(tid, f"t{tid}") for tid in range(10, 200)]))
    keys = ("ts", "cpu", "pid", "tid", "vtid", "comm")
    assert query(f"select {', '.join(keys)} from {events_named('a:b')}") == [
        {key: line.get(key) for key in keys} for line in events("r")
    ]


@needs_parquet
def test_exports_add_up_even_at_the_same_time():
    paths = [ticks(f"r{n}", n, host=f"db{n % 2}", wall=WALL + n) for n in range(1, 5)]
    processes = [subprocess.Popen([WEFT, *EXPORT, path]) for path in paths]
    assert [process.wait(120) for process in processes] == [0] * 4
    assert counts() == {("db1", "a:b"): 1 + 3, ("db0", "a:b"): 2 + 4}
    assert sorted(os.listdir("set")) == ["events", "losses", "spans"]


@needs_parquet
def test_a_recording_counts_once_however_often_it_is_exported():
    write_recording("r", {0: [event(1, "a:b"), event(2, "a:c")]})
    shutil.copytree("r", "copy")
    export("r", ticks("other", 5, wall=WALL + 1))
    assert "exported once" in export("copy", "r").stderr
    assert counts() == {("db1", "a:b"): 6, ("db1", "a:c"): 1}
    export("copy", "-F", "a:b")
    assert counts() == {("db1", "a:b"): 6}


@needs_parquet
def test_another_tool_s_trace_is_known_by_its_content():
    write_dat("k.dat", [[note(10, 7, 1), switch(20, 7, "io", 9, "new")]])
    write_dat("other.dat", [[note(10, 7, 1), note(20, 7, 2)]])
    export("k.dat", "other.dat")
    export(shutil.copy("k.dat", "copy.dat"))
    assert counts() == {(None, "test:note"): 3, (None, "sched:sched_switch"): 1}


@needs_parquet
def test_names_stay_inside_the_directory_and_read_back():
    names = [
        "../../up",
        "/etc",
        "it's *?[a]",
        "a=b/host=c",
        "100%41",
        "NULL",
        "..",
        "é:É",
        "a",
        "A",
    ]
    os.mkdir("inner")
    os.chdir("inner")
    items = [event(ts, name) for ts, name in enumerate(names + ["x" * 300, "x" * 301])]
    export(write_recording("r", {0: items}, host="../../h'\n"))
    assert (os.listdir(".."), sorted(os.listdir())) == (["inner"], ["r", "set"])
    assert {len(path.parts) for path in files()} == {5, 6}
    found = counts()
    assert {host for host, _ in found} == {"../../h'\n"} and set(found.values()) == {1}
    assert sorted(name for _, name in found if not name.startswith("xxx")) == sorted(names)
    assert len(found) == len(items)


@needs_parquet
def test_a_field_never_takes_another_column_s_name():
    fields = {"ts": 1, "Host": 2, "name": 3, "size": 4, "SIZE": 5, "field_ts": 6}
    export(write_recording("r", {0: [event(9, "a:b")._replace(fields=fields)]}))
    [row] = query(f"select * from {events_named('a:b')}")
    wanted = dict(ts=0, host="db1", name="a:b", field_ts=1, field_Host=2, field_name=3, size=4)
    assert row.items() >= dict(wanted, SIZE_2=5, field_ts_2=6).items()


@needs_parquet
def test_peers_are_hosts_with_their_bounds():
    write_recording("r", {0: [event(1000, "a:b")]})
    sync = measured([(0, 1000), (10**6, 1000)], error_ns=50)
    add_peer("r", "vm", {0: [event(200, "a:b")]}, sync=sync)
    add_peer("r", "far", {0: [event(2000, "a:b")]}, sync=unmeasured())
    export("r")
    rows = query(f"select host, ts, error_ns, unsynchronised from {events_named('a:b')}")
    times = {line["host"]: line["ts"] for line in events("r")}
    assert {tuple(row.values()) for row in rows} == {
        ("db1", 0, None, False),
        ("vm", 200, 50, False),
        ("far", times["far"], None, True),
    }


@needs_parquet
def test_a_failed_export_leaves_the_data_set_as_it_was():
    write_recording("r", {0: [event(1, "a:b"), event(2, "a:c")]})
    export("r", "-F", "a:b")
    before = files()

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))

    assert "File too large" in export("r", status=1, preexec_fn=limit).stderr
    assert files() == before
    Path("set/events/name=a%3Ac").write_text("in the way")
    before = files()
    assert "name=a%3Ac" in export("r", status=1).stderr
    assert files() == before and sorted(os.listdir("set")) == ["events", "losses", "spans"]


@needs_parquet
@pytest.mark.parametrize("mine", ["set", "set/notes"])
def test_it_adds_to_nothing_but_a_data_set(mine):
    Path(mine).parent.mkdir(exist_ok=True)
    Path(mine).write_text("mine")
    assert "-o" in export(ticks("r", 1), status=1).stderr
    assert Path(mine).read_text() == "mine" and not Path("set/spans").exists()


@pytest.mark.slow
@needs_parquet
def test_more_tables_than_descriptors_and_more_rows_than_memory():
    items = [event(n, f"a:t{n % 80}", text=f"{n:08}" * 2500) for n in range(4000)]
    items += [event(4000 + n, "a:big", text="x" * 20000) for n in range(1000)]

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))

    export(write_recording("r", {0: items}), preexec_fn=limit)
    whole = "text = if(ts < 4000, repeat(format('{:08d}', ts), 2500), repeat('x', 20000))"
    assert query(f"select count(distinct ts) n from {table('set/events')} where {whole}") == [
        {"n": 5000}
    ]
    [groups] = query("select max(row_group_id) + 1 n from parquet_metadata('set/**/*.parquet')")
    assert groups["n"] > 1


@pytest.mark.slow
@needs_parquet
@needs_samples
@pytest.mark.parametrize(
    "sample",
    ["recorded/all-events.dat", "recorded/stack.dat", "recorded/lttng-types"]
    + ["ctf1/bt-lttng-tracefile-rotation", "ctf1/barectf-dynamic-array-of-static-array-of-str"],
)
def test_real_traces_lose_nothing(sample):
    export(SAMPLES / sample)
    assert {name: n for (_, name), n in counts().items()} == stats(SAMPLES / sample)["by_name"]


def without_host_or_date():
    return write_dat("k.dat", [[note(10, 7), note(20, 7)]])


@needs_parquet
def test_an_unknown_date_is_null_and_replaces_the_rows_of_the_last_release():
    export(without_host_or_date())
    for key in ("date", "host"):
        for path in list(Path("set").rglob(f"{key}=NULL")):
            path.rename(path.with_name(f"{key}=__HIVE_DEFAULT_PARTITION__"))
    export("k.dat", ticks("r", 1))
    assert not [path for path in files() if "HIVE" in str(path)]
    rows = query(f"select host, date from {table('set/events')} order by 1")
    assert rows == [{"host": "db1", "date": "2023-11-14"}] + [{"host": None, "date": None}] * 2


PYARROW = CACHE / "pyarrow/bin/python"


@pytest.mark.extended
@needs_parquet
@pytest.mark.skipif(not PYARROW.exists(), reason="no pyarrow: `scripts/test extended` installs it")
def test_pyarrow_reads_a_data_set_in_which_no_date_is_known():
    export(without_host_or_date())
    script = "import pyarrow.parquet as p; print(p.read_table('set/events')['ts'].to_pylist())"
    assert run(PYARROW, "-c", script).stdout == "[10, 20]\n"
