"""<weft/trace.h>: what compiles, and what each field type records."""

import json
import platform
import random
import re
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


COMPILERS = [pytest.param(name, marks=needs(name)) for name in ("gcc", "clang", "g++", "clang++")]


@not_sanitized
@pytest.mark.parametrize("compiler", COMPILERS[:2])
def test_a_character_array_in_c_is_not_read_past_its_end(compiler):
    source = """
    #include <string.h>
    #include <sys/mman.h>
    struct Tag { int n; char name[4]; };
    struct Old { int n; char name[1]; };
    struct Open { int n; char name[]; };
    static void note(const struct Tag* tag, const char parameter[2], void* longer) {
      int calls = 0;
      WEFT_EVENT("a:b", (full, tag[calls++].name), (parameter, parameter),
                 (old, ((struct Old*)longer)->name), (open, ((struct Open*)longer)->name));
      WEFT_EVENT("a:c", (calls, calls));
    }
    int main(void) {
      char* pages = mmap(0, 1 << 17, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      struct Tag* last = (struct Tag*)(void*)(pages + (1 << 16)) - 1;
      mprotect(pages + (1 << 16), 1 << 16, PROT_NONE);
      memcpy(last->name, "full", 4);
      strcpy(pages + sizeof(int), "goes on");
      note(last, "a pointer", pages);
      return 0;
    }
    """
    compile_program(compiler, source, "-std=gnu11", *SHARED)
    record("./program")
    assert [line["fields"] for line in events()] == [
        {"full": "full", "parameter": "a pointer", "old": "goes on", "open": "goes on"},
        {"calls": 1},
    ]


def standard_for(compiler):
    return "-std=c++17" if "++" in compiler else "-std=c11"


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("disabled", [[], ["-DWEFT_DISABLE"]])
def test_a_field_without_a_name_is_shown_its_spelling(compiler, disabled):
    mistakes = {
        'WEFT_SPAN("a:b", id)': "id",
        'WEFT_EVENT("a:b", (id, id), id + 1)': "id + 1",
        'WEFT_EVENT("a:b", (id))': "value",
        'WEFT_BEGIN("a:b", 7, id)': "id",
        'WEFT_END("a:b", 7, "text")': None,
        'WEFT_EVENT("a:b", ("id", id))': None,
        "WEFT_FUNCTION(id)": "id",
        'WEFT_SPAN_AT(WEFT_LEVEL_INFO, "a:b", -id)': "-id",
    }
    body = "".join(f"{statement};\n" for statement in mistakes)
    source = f"int f(int id) {{ {body} return id; }}\n"
    output = compile_program(
        compiler, source, "-c", standard_for(compiler), *disabled, status=1
    ).stderr
    errors = [line for line in output.split("\n") if " error: " in line]
    assert len(errors) == len(mistakes)
    for error, value in zip(errors, mistakes.values()):
        assert "such as (id, id)" in error
        assert value is None or f"write (name, {value})" in error


FUNCTIONS_IN_C = """
static void plain(void) { WEFT_FUNCTION(); }
static void chatty(void) { WEFT_FUNCTION_AT(WEFT_LEVEL_DEBUG); }
static void* with_fields(int id) {
  WEFT_FUNCTION_AT(WEFT_LEVEL_INFO, (id, id), (linux, "yes"));
  return 0;
}
"""
FUNCTIONS_IN_CXX = """
namespace shop { namespace {
template <class Key, class Value> struct Cache {
  Cache() { WEFT_FUNCTION(); }
  ~Cache() { WEFT_FUNCTION(); }
  template <class T> const Cache<T, T>* get(T key) const {
    WEFT_FUNCTION((key, key));
    [] { WEFT_FUNCTION(); }();
    return nullptr;
  }
  bool operator<(int) { WEFT_FUNCTION(); return true; }
  operator bool() { WEFT_FUNCTION(); return true; }
}; } }
static void methods() {
  shop::Cache<int, unsigned long> cache;
  (void)(!cache.get(3) && cache < 1 && cache);
}
"""


@not_sanitized
@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_span_is_named_after_its_function(compiler):
    is_cxx = "++" in compiler
    source = FUNCTIONS_IN_C + (FUNCTIONS_IN_CXX if is_cxx else "static void methods(void) {}\n")
    source += "int main(void) { plain(); plain(); chatty(); with_fields(7); methods(); }\n"
    compile_program(compiler, source, "-O1", standard_for(compiler), *SHARED)
    assert "not a valid" not in record("--level", "info", "./program").stderr
    lines = map(json.loads, weft("spans", "--format", "json").stdout.splitlines())
    expected = [("plain", {}), ("plain", {}), ("with_fields", {"id": 7, "linux": "yes"})]
    for name in (
        "Cache",
        "get",
        "get::operator()",
        "operator<",
        "operator_bool",
        "~Cache",
    ) * is_cxx:
        expected.append((f"shop::Cache::{name}", {"key": 3} if name == "get" else {}))
    spans = [(line["name"], line["fields"]) for line in sorted(lines, key=lambda line: line["ts"])]
    assert spans == [(f"fn:{name}", fields) for name, fields in expected]


@not_sanitized
@pytest.mark.parametrize("buffers", ["per-cpu", "per-thread"])
def test_random_events_cross_sub_buffers_intact(buffers):
    """There are more sites than compact ids, and the strings have every way of being copied."""
    choose = random.Random(23).randrange
    script = [(choose(12), choose(71), choose(71)) for _ in range(5000)]
    letters = "".join(chr(choose(97, 123)) for _ in range(70))
    cases = "".join(
        f'case {site}: WEFT_EVENT("r:e{site}", (a, letters + a), (n, n), (b, letters + b)); '
        f'WEFT_EVENT("r:s{site}", (n, n), (a, a)); '
        f'WEFT_EVENT("r:t{site}", (n, n), (c, (char)a), (l, -1L - b), '
        f"(a, letters + a), (b, b)); break;\n"
        for site in range(12)
    )
    source = f"""#include <stdio.h>
        int main(void) {{
          const char* letters = "{letters}";
          for (int site, a, b, n = 0; scanf("%d %d %d", &site, &a, &b) == 3; ++n)
            switch (site) {{ {cases} }}
        }}
    """
    compile_program("gcc", source, *SHARED)
    text = "".join(f"{site} {a} {b}\n" for site, a, b in script)
    record("--buffers", buffers, "--when-full", "block", "--memory", "4M", "./program", input=text)
    expected = []
    for n, (site, a, b) in enumerate(script):
        expected += [(f"r:e{site}", {"a": letters[a:], "n": n, "b": letters[b:]})]
        expected += [(f"r:s{site}", {"n": n, "a": a})]
        expected += [(f"r:t{site}", {"n": n, "c": a, "l": -1 - b, "a": letters[a:], "b": b})]
    found = [(line["name"], line["fields"]) for line in events()]
    assert sorted(found, key=lambda event: (event[1]["n"], event[0])) == expected


@not_sanitized
def test_a_program_that_cannot_load_a_library_is_told_which():
    source = 'int main(void) { WEFT_EVENT("a:b"); }\n'
    compile_program("gcc", "int other(void) { return 0; }\n", "-shared", output="libother.so")
    compile_program("gcc", source, *SHARED, "-L.", "-Wl,--no-as-needed", "-lother")
    said = record("./program", status=127).stderr
    assert "could not load libother.so" in said and "set-uid" not in said

    compile_program("gcc", source, f"-L{BUILD / 'lib'}", "-lweft")
    if run("./program", status=None).returncode == 0:
        pytest.skip("this machine has libweft installed")
    said = record("./program", status=127).stderr
    assert "could not load libweft.so.0" in said and "set-uid" not in said
    assert f"LD_LIBRARY_PATH={BUILD / 'lib'}" in said
    assert "names libweft" in record("sh", "-c", "./program; exit", status=127).stderr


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
        "T weft_resolve_function_",
        "T weft_save",
        *(["T weft_try_sequence_"] if platform.machine() == "x86_64" else []),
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
    # Linked by c++, the static one would load libgcc_s for these at every start.
    assert not re.findall(r"__\w+ti(3|df)\b", run("nm", "-u", *STATIC).stdout)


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
