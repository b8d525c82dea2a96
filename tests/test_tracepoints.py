"""<weft/trace.h>: what compiles, and what each field type records."""

import os
from pathlib import Path

import pytest
from recordings import (
    AWKWARD,
    SHARED,
    STATIC,
    check_with_babeltrace,
    compile_program,
    losses,
    named,
    needs_babeltrace,
    numbers,
    record,
    record_script,
)
from support import BIN, BUILD, ROOT, events, needs, not_sanitized, run, stats, weft

C_EVENTS = [
    ("instant", "c:empty", {}),
    ("instant", "c:signed", {"a": -(2**7), "b": -(2**15), "c": -(2**31), "d": -(2**63)}),
    ("instant", "c:unsigned", {"a": 255, "b": 65535, "c": 2**32 - 1, "d": 2**64 - 1}),
    ("instant", "c:other", dict(yes=True, f=1.5, d=-0.1, nan="NaN", p="0x1234", colour=1)),
    ("instant", "c:bits", {"small": 5, "negative": -3}),
    (
        "instant",
        "c:text",
        dict(literal="hello", null=None, empty="", word="(null)", temporary="temp")
        | dict(bytes="0001ff", none=""),
    ),
    ("instant", "c:names", dict(size=1, errno=2, struct=3, a=4, a_2=5, _a=6, vtid=7, id=8)),
    ("instant", "c:sixteen", dict(zip("abcdefghijklmnop", range(1, 17)))),
    ("instant", "c:once", {"value": 31}),
    ("counter", "c:count", {"value": -7}),
    ("counter", "c:load", {"value": 0.25}),
    ("begin", "c:query", {"table": "users"}),
    ("end", "c:query", {}),
    ("begin", "c:scope", {"early": 1}),
    ("end", "c:scope", {}),
    ("begin", "c:scope", {"early": 0}),
    ("begin", "c:inner", {}),
    ("end", "c:inner", {}),
    ("end", "c:scope", {}),
    ("instant", "weft:printf", {"msg": 'retry -3 of db1: 99.50% 0xff x "abc"\t7'}),
    ("instant", "weft:printf", {"msg": "then 1 2.5: No such file or directory"}),
    ("instant", "weft:printf", {"msg": "plain"}),
]
CXX_EVENTS = [
    (
        "instant",
        "cxx:text",
        dict(string="along enough to be on the heap", view="view", array="abc"),
    ),
    ("instant", "cxx:awkward", dict(nul="a\0b", bad="\ufffd\ufffd", empty="", marker="(null)\0")),
    (
        "instant",
        "cxx:time",
        dict(ms=3 * 10**6, hours=-36 * 10**11, fraction=1500, third=333333333),
    ),
    (
        "instant",
        "cxx:ranges",
        dict(vector=[1, -2, 3], array=[7, 8], plain=[0.5, 2], none=[], bytes=[9]),
    ),
    ("instant", "cxx:small", dict(level=-2, constant=5, bits=6, yes=True, null="0x0")),
    ("instant", "cxx:commas", {"size": 2, "odd": 2}),
    ("instant", "cxx:order", {"first": 1, "second": 2}),
    ("instant", "cxx:generic", {"value": 1}),
    ("instant", "cxx:generic", {"value": "one"}),
    ("begin", "cxx:throws", {}),
    ("end", "cxx:throws", {}),
    ("counter", "cxx:caught", {"value": 1}),
    ("begin", "cxx:handoff", {}),
    ("end", "cxx:handoff", {}),
]
EVALUATED_ONCE = 10  # fields_c's exit status


def content(lines):
    return [(line["kind"], line["name"], line["fields"]) for line in lines]


@needs_babeltrace
def test_c_fields():
    record(BIN / "fields_c", status=EVALUATED_ONCE)
    lines = check_with_babeltrace()
    assert content(lines) == C_EVENTS
    assert [line["span_id"] for line in named(lines, "c:query")] == [99, 99]
    assert lines[0]["ts"] == 0


@needs_babeltrace
def test_cxx_fields():
    record(BIN / "fields_cxx")
    lines = check_with_babeltrace()
    assert content(lines) == CXX_EVENTS
    begin, end = named(lines, "cxx:handoff")
    assert begin["span_id"] == end["span_id"] == 2**64 - 1 and begin["tid"] != end["tid"]


def test_fields_are_not_evaluated_when_off():
    run(BIN / "fields_c", status=0)
    record("-x", "c:once", BIN / "fields_c", status=0)


@pytest.mark.slow
@not_sanitized
@pytest.mark.parametrize("optimisation", ["-O0", "-O3"])
@pytest.mark.parametrize(
    "compiler, standard",
    [
        pytest.param(compiler, standard, marks=needs(compiler))
        for compiler, standard in [
            ("gcc", "c11"),
            ("clang", "c11"),
            ("g++", "c++17"),
            ("clang++", "c++17"),
            ("clang++", "c++20"),
        ]
    ],
)
def test_every_compiler(compiler, standard, optimisation):
    is_c = standard == "c11"
    source = "fields_c.c" if is_c else "fields_cxx.cpp"
    compile_program(compiler, source, f"-std={standard}", optimisation, *SHARED)
    record("./program", status=EVALUATED_ONCE if is_c else 0)
    assert content(events()) == (C_EVENTS if is_c else CXX_EVENTS)
    assert "c:scope" in weft("list", "program").stdout or not is_c


@pytest.mark.parametrize("compiler, source", [("gcc", "fields_c.c"), ("g++", "fields_cxx.cpp")])
def test_disabled_tracepoints_leave_nothing(compiler, source):
    compile_program(compiler, source, "-DWEFT_DISABLE", "-s")
    run("./program")
    assert b"c:empty" not in Path("program").read_bytes()
    assert "has no tracepoints" in weft("list", "program").stderr


@pytest.mark.parametrize(
    "compiler, statement, message",
    [
        ("gcc", 'struct {int a;} s; WEFT_EVENT("a:b", (s, s));', "unsupported type for field s"),
        ("gcc", 'WEFT_EVENT("a:b", (s, 1.0L));', "unsupported type for field s"),
        ("gcc", 'WEFT_COUNTER("a:b", "text");', "a counter must be"),
        ("gcc", 'WEFT_EVENT("a:b"' + ", (a, 1)" * 17 + ");", "at most 16 fields"),
        ("gcc", 'goto out; WEFT_SPAN("a:b"); out:;', "jump into scope"),
        ("gcc", 'WEFT_PRINTF("%s", 1);', "format"),
        ("g++", 'struct {int a;} s; WEFT_EVENT("a:b", (s, s));', "unsupported field type"),
        ("g++", 'WEFT_EVENT("nogroup");', 'a name is "group:name"'),
        ("g++", 'WEFT_EVENT("weft:mine");', "the group weft is reserved"),
        ("g++", 'WEFT_SPAN("a:b c");', 'a name is "group:name"'),
    ],
)
def test_mistakes_do_not_compile(compiler, statement, message):
    source = f"void f(void) {{ {statement} }}\n"
    errors = compile_program(compiler, source, "-c", status=1).stderr
    assert message in next(line for line in errors.split("\n") if "error" in line)


@not_sanitized
def test_a_bad_name_in_c_is_mended_and_reported():
    compile_program("gcc", 'int main(void) { WEFT_EVENT("weft:a/b"); }\n', *SHARED)
    assert '"weft:a/b" is not a valid event name' in record("./program").stderr
    assert [line["name"] for line in events()] == ["weft_:a_b"]


@pytest.mark.slow
@not_sanitized
@needs_babeltrace
def test_a_thousand_event_types():
    body = "".join(f'WEFT_EVENT("many:e{i}", (i, {i}));\n' for i in range(1000))
    compile_program("gcc", f"int main(void) {{ for (int n = 3; n--;) {{ {body} }} }}\n", *SHARED)
    record("sh", "-c", "./program; ./program")
    expected = [("instant", f"many:e{i}", {"i": i}) for i in range(1000)]
    assert content(check_with_babeltrace()) == 6 * expected
    assert Path("trace.weft/user/metadata").read_text().count("\nevent {") == 1000


@needs_babeltrace
def test_strings_of_every_length():
    record(AWKWARD, "every_length")
    letters = "".join(chr(ord("a") + i % 23) for i in range(200))
    texts = [line["fields"] for line in named(check_with_babeltrace(), "test:text")]
    assert texts == [{"text": letters[:length], "length": length} for length in range(200)]


@needs_babeltrace
def test_empty_strings_between_others():
    record(AWKWARD, "empty_strings")
    check_with_babeltrace()
    shown = run("babeltrace2", "trace.weft").stdout
    assert shown.count('first = ""') == shown.count('arg2 = ""') == 134
    assert shown.count('second = ""') == len([i for i in range(400) if i % 5 == 0 or i % 7 == 0])


@needs_babeltrace
@pytest.mark.parametrize("buffers", ["per-cpu", "per-thread"])
def test_the_largest_event_and_one_too_big(buffers):
    script = "tick 1 text 65534 text 65535 text 300000 tick 1"
    assert "over 64 KiB" in record_script(script, "--buffers", buffers).stderr
    lines = check_with_babeltrace()
    # A flush, or a move to another CPU, may part the two losses.
    first, largest, *lost, last = lines
    assert (numbers([first, last]), largest["fields"]) == ([0, 1], {"text": "x" * 65534})
    assert {line["kind"] for line in lost} == {"lost"} and losses(lost) == {"too_big": 2}


@not_sanitized
def test_a_static_binary():
    compile_program("gcc", "fields_c.c", "-static", *STATIC)
    record("./program", status=EVALUATED_ONCE)
    assert content(events()) == C_EVENTS


@not_sanitized
def test_the_library_needs_libc_alone():
    dynamic = run("readelf", "-d", BUILD / "lib/libweft.so").stdout
    assert [line.split()[-1] for line in dynamic.split("\n") if "NEEDED" in line] == ["[libc.so.6]"]


def test_list_reads_tracepoints_without_running():
    rows = [line.split() for line in weft("list", BIN / "kv_server").stdout.splitlines()]
    assert ["kv:request", "span", "(id,", "method)"] in [row[:4] for row in rows]
    assert len(rows) == 10 and all("kv_server.cpp:" in row[-1] for row in rows)
    run("strip", "-o", "stripped.so", BIN / "plugin_static.so")
    assert weft("list", "stripped.so").stdout.startswith("test:tick  event    (writer, n)")
    assert "not an ELF" in weft("list", __file__, status=1).stderr
    Path("cut").write_bytes((BIN / "kv_server").read_bytes()[:5000])
    assert "cut short" in weft("list", "cut", status=1).stderr


@pytest.mark.slow
@not_sanitized
def test_installed_files_serve_pkg_config_and_cmake():
    prefix = Path("prefix").resolve()
    run("cmake", "--install", BUILD, "--prefix", prefix)
    source = ROOT / "tests/programs/fields_c.c"
    libraries = next(prefix.rglob("libweft.a")).parent
    paths = os.environ | {"PKG_CONFIG_PATH": f"{libraries}/pkgconfig"}
    flags = run("pkg-config", "--cflags", "--libs", "weft", env=paths).stdout.split()
    run("gcc", source, *flags, f"-Wl,-rpath,{libraries}", "-o", "by_pkg_config")
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(user C)\nfind_package(weft REQUIRED)\n"
        + "".join(
            f"add_executable(by_{kind} {source})\ntarget_link_libraries(by_{kind} weft::{kind})\n"
            for kind in ("weft", "static")
        )
    )
    run("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "out")
    for program in ("./by_pkg_config", "out/by_weft", "out/by_static"):
        run(prefix / "bin/weft", "record", program, status=EVALUATED_ONCE)
        assert content(events()) == C_EVENTS


@not_sanitized
def test_an_event_too_big_costs_only_the_spans_that_it_may_belong_to():
    source = """#include <string>
    #include <thread>
    int main() {
      const std::string big(70000, 'x');
      {
        WEFT_SPAN("t:kept");
        WEFT_EVENT("t:instant", (text, big));
        std::thread([&] { WEFT_SPAN("t:kept", (text, big)); }).join();
      }
      WEFT_SPAN("t:nested");
      { WEFT_SPAN("t:nested", (text, big)); }
    }
    """
    compile_program("g++", source, *STATIC)
    record("./program")
    assert losses(events()) == {"too_big": 3}
    found = {name: (s["count"], s["unmatched"]) for name, s in stats()["spans"].items()}
    assert found == {"t:kept": (1, 1), "t:nested": (0, 3)}
