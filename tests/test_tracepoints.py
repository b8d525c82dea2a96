"""<weft/trace.h>: what compiles, and what each field type records."""

from pathlib import Path

import pytest
from fields import C_EVENTS, CXX_EVENTS, EVALUATED_ONCE, content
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
from support import BIN, BUILD, events, needs, not_sanitized, run, stats, weft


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
@needs("mold")
def test_a_program_linked_with_mold_has_per_cpu_rings():
    compile_program("gcc", "emit.c", "-fuse-ld=mold", *STATIC)
    record("./program", 1, 5)
    assert ["cpu" in line for line in events()] == [True] * 5


@not_sanitized
def test_the_library_exports_what_was_released_and_no_more():
    listed = run("nm", "--dynamic", "--defined-only", BUILD / "lib/libweft.so").stdout
    assert [" ".join(line.split()[1:]) for line in listed.splitlines()] == [
        "W mlockall",
        "W prctl",
        "W prlimit",
        "W prlimit64",
        "T pthread_create",
        "W pthread_setname_np",
        "T setresuid",
        "T setreuid",
        "W setrlimit",
        "W setrlimit64",
        "T setuid",
        "W sigaltstack",
        "W syscall",
        "T weft_begin_small_",
        "T weft_describe",
        "T weft_end_span_",
        "T weft_enter",
        "T weft_enter_span_",
        "T weft_exit_span_",
        "T weft_forget",
        "D weft_generation_",
        "T weft_is_on",
        "T weft_leave",
        "T weft_printf_",
        "T weft_resolve_",
        "T weft_save",
        "T weft_write",
        "T weft_write_",
        "T weft_write_small_",
    ]
    assert "soname: [libweft.so.0]" in run("readelf", "-d", BUILD / "lib/libweft.so").stdout


@not_sanitized
def test_the_library_needs_libc_alone():
    dynamic = run("readelf", "-d", BUILD / "lib/libweft.so").stdout
    needed = [line.split()[-1] for line in dynamic.split("\n") if "NEEDED" in line]
    # The dynamic loader is a part of libc.
    assert [name for name in needed if not name.startswith("[ld-linux")] == ["[libc.so.6]"]


def test_list_reads_tracepoints_without_running():
    rows = [line.split() for line in weft("list", BIN / "kv_server").stdout.splitlines()]
    assert ["kv:request", "span", "(id,", "method)"] in [row[:4] for row in rows]
    assert len(rows) == 10 and all("kv_server.cpp:" in row[-1] for row in rows)
    run("strip", "-o", "stripped.so", BIN / "plugin_static.so")
    assert weft("list", "stripped.so").stdout.startswith("test:tick  event    (writer, n)")
    assert "not an ELF" in weft("list", __file__, status=1).stderr
    Path("cut").write_bytes((BIN / "kv_server").read_bytes()[:5000])
    assert "cut short" in weft("list", "cut", status=1).stderr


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
