"""Log levels and --level, and fields that are shown in hex or with labels."""

import re

import pytest
from recordings import SHARED, compile_program, needs_babeltrace, record
from support import BIN, ROOT, events, not_sanitized, run, weft

LEVELS = BIN / "levels"
TEXTS = [
    "flags=0xff name=x",
    "state=busy(1)",
    "state=failed(-1)",
    "a=a, b(5) b=9",
    "mask=0xfffe",
    "2 failed; sorry",
]


def assert_texts_are_reported(*trace):
    text = weft("report", *trace).stdout
    assert [wanted for wanted in TEXTS if wanted not in text] == []


def test_text_has_labels_and_hex_and_json_has_numbers():
    record("--", LEVELS)
    assert_texts_are_reported()
    assert [line["fields"] for line in events("-F", "app:state: state < 0")] == [{"state": -1}]
    weft("export", "--format", "ctf", "-o", "exported")
    assert_texts_are_reported("exported")
    record("--", BIN / "dynamic")
    assert re.search(r"u=0xf{16} .* state=failed\(-1\)", weft("report").stdout)


@not_sanitized
@pytest.mark.parametrize("compiler", ["g++", "clang", "clang++"])
def test_every_compiler_agrees(compiler):
    source = (ROOT / "tests/programs/levels.c").read_text()
    standard = "-std=c++17" if "++" in compiler else "-std=c11"
    compile_program(compiler, source, standard, "-O2", *SHARED)
    record("--", "./program")
    assert_texts_are_reported()
    compile_program(compiler, source, standard, "-DWEFT_DISABLE", "-fsyntax-only")


@pytest.mark.parametrize(
    "mistake",
    ['WEFT_EVENT("a:b", (x, WEFT_HEX(1.5)))', 'WEFT_EVENT_AT(15, "a:b")'],
    ids=["hex", "level"],
)
@pytest.mark.parametrize("compiler", ["gcc", "g++"])
def test_a_mistake_does_not_compile(compiler, mistake):
    source = f"int main(void) {{ {mistake}; }}\n"
    errors = compile_program(compiler, source, "-fsyntax-only", status=1).stderr
    assert "take an integer or an enum" in errors or "WEFT_LEVEL_TEXT_15" in errors


@needs_babeltrace
def test_babeltrace_reads_levels_and_labels():
    record("--", LEVELS)
    lines = run("babeltrace2", "--fields=loglevel", "trace.weft/user").stdout.splitlines()
    assert "TRACE_INFO (6) app:run" in lines[0] and "flags = 0xFF" in lines[0]
    assert "TRACE_WARNING (4)" in lines[2] and '( "failed" : container = -1 )' in lines[2]
    assert "TRACE_" not in lines[3] and '"a, b" : container = 5' in lines[3]


@pytest.mark.parametrize(
    "level, names",
    [
        ("emerg", set()),
        ("ERR", {"weft:printf"}),
        ("TRACE_INFO", {"weft:printf", "app:state", "app:run"}),
        ("10", {"weft:printf", "app:state", "app:run", "app:load"}),
        ("debug", {"weft:printf", "app:state", "app:run", "app:load", "app:job"}),
    ],
)
def test_level_keeps_the_more_severe_and_those_without(level, names):
    record("--level", level, "--", LEVELS)
    assert {line["name"] for line in events()} == names | {"app:plain"}


def test_level_explains_itself():
    assert "is not one of emergency" in record("--level", "15", "--", LEVELS, status=125).stderr
    errors = record("--level", "info", "-u", "app:job", "--", LEVELS).stderr
    assert "--level, -u and -x left out every tracepoint" in errors
