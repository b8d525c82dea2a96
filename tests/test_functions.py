"""--span-of and `list --functions`."""

import collections
import os
import platform
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from recordings import needs_babeltrace, record
from support import BIN, BUILD, ROOT, WEFT, events, needs, run, weft
from watching import first_cause, needs_stacks
from why_support import why

sys.path.append(str(ROOT / "bench"))
from servers import SERVERS, public_copy_of, running  # noqa: E402

CALLED = BIN / "called"
pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 is patched")


def span_of(globs):
    return [word for glob in globs.split() for word in ("--span-of", glob)]


def traced(globs, *command, options=()):
    """Records the command, which must print what it does without weft."""
    result = record("--replace", "--when-full", "block", *options, *span_of(globs), "--", *command)
    assert result.stdout == run(*command).stdout
    return result


def marks():
    return events("-F", "fn:*")


def story():
    """The begins and ends, as in "f( g( ) )"."""
    open_names, words = [], []
    for line in marks():
        if line["kind"] == "begin":
            open_names.append(line["name"])
            words.append(line["name"][3:] + "(")
        else:
            assert open_names.pop() == line["name"]
            words.append(")")
    return " ".join(words)


def counts(kind="end"):
    return collections.Counter(line["name"][3:] for line in marks() if line["kind"] == kind)


def build(sources, *flags, output="program"):
    for name, text in sources.items():
        Path(name).write_text(text)
    run("gcc", "-O2", *sources, *flags, "-Wa,--noexecstack", "-o", output)
    return f"./{output}"


def assembly(functions):
    return "".join(
        f".text\n.p2align 4\n.globl {name}\n.type {name},@function\n{name}:\n.cfi_startproc\n"
        f"{body}\n.cfi_endproc\n.size {name},.-{name}\n"
        for name, body in functions.items()
    )


def refusals(binary):
    lines = weft("list", "--functions", binary).stdout.splitlines()
    return dict(line.partition("  cannot be patched: it ")[::2] for line in lines)


UNWOUND = "with_destructor( pass_through( ) )"
STORIES = {
    "throw": "catcher( with_destructor( pass_through( thrower( ) ) ) leaf( ) )",
    "longjmp": " ".join(3 * ["pass_through( jumper( ) ) leaf( )"]),
    "handler-jump": "pass_through( jumper( ) )",
    "thread-exit": f"thread_start( {UNWOUND} )",
    "cancel": f"thread_start( {UNWOUND} )",
    "exit": "pass_through( )",
    "backtrace": "with_destructor( pass_through( show_stack( ) ) )",
    "recursion": " ".join(1000 * ["descend("] + 1000 * [")"]),
}
ALL = "catcher with_destructor pass_through thrower leaf *jumper thread_start show_stack descend"


@pytest.mark.parametrize("way", STORIES)
def test_however_a_call_ends_its_span_does(way):
    traced(ALL, CALLED, way, options=["--strict"])
    assert story() == STORIES[way]


THROWS = """#include <stdio.h>
struct Noisy { ~Noisy() { puts("destroyed"); } };
[[gnu::noipa]] void inner() { throw 3; }
[[gnu::noipa]] void middle() { Noisy noisy; inner(); }
[[gnu::noipa]] void outer() { try { middle(); } catch (int n) { printf("%d\\n", n); } }
int main() { outer(); outer(); }"""
UNWINDERS = {
    "static": ["-l:libstdc++.a", "-static-libgcc"],
    "llvm": ["-l:libc++abi.so.1", "-l:libunwind.so.1"],
    "libunwind": ["-Wl,--no-as-needed", "-l:libunwind.so.8", "-lstdc++"],
}


@pytest.mark.parametrize("flags", UNWINDERS.values(), ids=UNWINDERS)
def test_exceptions_pass_with_other_unwinders(flags):
    for name in (flag[3:] for flag in flags if flag.startswith("-l:")):
        if "/" not in run("gcc", f"-print-file-name={name}").stdout:
            pytest.skip(f"{name} is not installed")
    traced("inner middle outer", build({"main.cpp": THROWS}, *flags))
    assert story() == " ".join(2 * ["outer( middle( inner( ) ) )"])


@pytest.mark.parametrize("way", ["longjmp", "unseen-jump"])
def test_turns_go_on_after_a_jump(way):
    traced(ALL, CALLED, way)
    assert [line["kind"] for line in events("-F", "weft:turn")] == 3 * ["begin", "end"]
    assert counts()["leaf"] == 3


@needs_babeltrace
@pytest.mark.parametrize("clock", [[], ["-C", "mono"]])
def test_arguments_results_errno_and_cxx_names(clock):
    globs = "many Cache::get Cache::operator[]"
    result = traced(globs, CALLED, "arguments", options=["-u", "fn:many", *clock])
    assert counts() == {"many": 3, "Cache::get": 6, "Cache::operator[]": 3}
    assert "valid" not in result.stderr and len(events("-F", "fn:Cache::get")) == 12
    assert why("--span", "fn:Cache::get")[0]["name"] == "fn:Cache::get"
    assert run("babeltrace2", "trace.weft/user").stdout.count(" fn:Cache::operator[]: ") == 6


def test_a_signature_or_a_symbol_names_a_function():
    for name in "Cache::get(int)", "_ZNK5Cache3getEi":
        traced(name, CALLED, "arguments")
        assert counts() == {"Cache::get": 6}


def test_tail_calls_nest_and_an_endless_chain_is_still_counted():
    traced("tail_*", CALLED, "tail", options=["--strict"])
    assert story().startswith("tail_even( tail_odd( tail_even(")
    assert counts() == {"tail_even": 500, "tail_odd": 500}


def test_signals_may_come_at_any_instruction():
    result = traced("leaf on_signal", CALLED, "signals", options=["--strict"])
    calls, signals = map(int, re.search(r"calls (\d+) (\d+)", result.stderr).groups())
    text = weft("report", "-F", "fn:*").stdout
    assert (text.count("fn:leaf"), text.count("fn:on_signal")) == (2 * calls, 2 * signals)


def test_a_child_does_not_end_its_parents_span():
    traced(ALL, CALLED, "fork")
    assert counts("begin") == counts() == {"pass_through": 1, "leaf": 2}
    assert len({line["pid"] for line in marks()}) == 2


def test_fibers_may_cross_and_change_threads():
    traced(f"fiber_work {ALL}", CALLED, "fibers")
    assert counts("begin") == counts() and counts()["thrower"] == 2
    assert len({line["tid"] for line in marks() if line["name"] == "fn:fiber_work"}) == 2
    answers = why("--span", "fn:fiber_work", "--top", 5)
    assert [answer["open"] for answer in answers] == [False, False]


def test_a_library_is_patched_each_time_that_it_is_loaded_before_its_constructor():
    result = traced("*plugin* leaf", CALLED, "plugin", options=["--strict"])
    assert counts()["plugin_work"] == 10 and "open_plugin" in result.stderr


def test_a_wrapper_script_and_a_function_of_libc():
    Path("wrapper").write_text(f"#!/bin/sh\nexec env -i {CALLED} nap\n")
    Path("wrapper").chmod(0o755)
    traced("nap usleep strcspn getpid", "./wrapper")
    assert "nap( usleep( ) )" in story()


def test_threads_that_a_constructor_makes():
    source = """#include <pthread.h>
    int early_work(int n) { return pthread_self() ? n + 1 : 0; }
    static void* run(void* p) { for (int i = 0; i < 100; i = early_work(i)); return p; }
    pthread_t early;
    __attribute__((constructor)) static void start(void) { pthread_create(&early, 0, run, 0); }"""
    build({"early.c": source}, "-shared", "-fPIC", output="early.so")
    main = "#include <pthread.h>\nextern pthread_t early; int main() { pthread_join(early, 0); }"
    traced("early_work", build({"main.c": main}, "./early.so"), options=["--strict"])
    assert counts() == {"early_work": 100}


@pytest.mark.slow
def test_everything_at_once():
    traced("* malloc free", CALLED, "fibers")
    assert counts()["main"] == 1


def test_calls_without_a_span_are_counted():
    text = traced("descend", CALLED, "abyss").stderr
    missing = int(re.search(r"no span for ([\d,]+) of the calls", text)[1].replace(",", ""))
    assert weft("report", "-F", "fn:*").stdout.count("fn:descend") == 2 * (100_000 - missing)
    text = record("--strict", *span_of("leaf"), "--", CALLED, "generated", status=4).stderr
    assert "1 of the calls, the first of leaf: the caller was generated code" in text


@needs_stacks
@pytest.mark.parametrize("way", ["nap", "burn"])
def test_stacks_stay_whole(way):
    traced(f"{way} main {ALL}", CALLED, way)
    stack = first_cause(why("--span", f"fn:{way}")[0])["stack"]
    names = [frame["function"] for frame in stack]
    known = [way, "pass_through", "with_destructor", "main"]
    assert [name for name in names if name in known] == known and "libweft" not in str(stack)


def test_a_live_session():
    lines = weft("stream", *span_of("catcher"), "--", CALLED, "throw").stdout
    assert lines.count("fn:catcher") == 2


def test_a_slow_call_has_the_flight_recorder_save():
    result = record("--save-on", "fn:nap>20ms", *span_of("nap"), "--", CALLED, "nap")
    assert "save" in result.stderr and why("--span", "fn:nap")[0]["duration_ns"] >= 100_000_000


def test_the_program_outlives_its_recorder():
    command = [WEFT, "record", *span_of("leaf pass_through plugin_*"), "--", CALLED, "lines"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as tool:
        for _ in range(3):
            tool.stdin.write(b"\n")
            tool.stdin.flush()
            assert tool.stdout.readline() == b"2\n"
            tool.kill()
            tool.wait()
    weft("recover", "trace.weft")
    assert counts()["leaf"] >= 1


GENERAL = "rax rcx rdx rsi rdi r8 r9 r10 r11".split()


@pytest.mark.parametrize("clock", [[], ["-C", "mono"]])
def test_every_register_outlasts_a_call(clock):
    """As gcc's -fipa-ra may rely on."""
    flags = Path("/proc/cpuinfo").read_text().split()
    move, vector, count = ("movups", "xmm", 16)
    if "avx" in flags:
        move, vector, count = (
            ("vmovups", "zmm", 32) if "avx512f" in flags else ("vmovups", "ymm", 16)
        )
    places = [("mov", f"%{name}", 8 * i) for i, name in enumerate(GENERAL)]
    places += [(move, f"%{vector}{i}", 128 + 64 * i) for i in range(count)]
    places += [("kmovw", f"%k{i}", 80 + 2 * i) for i in range(8) if count == 32]
    loads = "".join(f"{how} before+{at}(%rip), {name}\n" for how, name, at in places)
    stores = "".join(f"{how} {name}, after+{at}(%rip)\n" for how, name, at in places)
    functions = {
        "idle": ".skip 5, 0x90\nret",
        "copy": f"{loads}fldt real(%rip)\ncall idle\nfstpt result(%rip)\n{stores}ret",
    }
    main = """#include <stdio.h>
    unsigned char before[2304], after[2304];
    long double real = 1.0L / 3, result;
    void copy(void);
    int main() {
      for (int round = 0; round < 3; ++round) {
        for (int i = 0; i < 2304; ++i) before[i] = i * 7 + i / 256 + round;
        copy();
        for (int i = 0; i < 2304; ++i) printf("%d ", after[i]);
        printf("%La\\n", result);
      }
    }"""
    traced("idle", build({"main.c": main, "f.s": assembly(functions)}), options=clock)
    assert counts() == {"idle": 3}


def random_function(chance, name):
    """It takes a number and a function, and has only instructions that can be moved."""
    steps = [
        "inc %edi",
        "nop",
        "test %edi, %edi",
        "lea 3(%rdi,%rdi), %edi",
        "add cell(%rip), %edi",
        "addl $5, cell(%rip)",
        "imul $77777, cell(%rip), %ecx; add %ecx, %edi",
        "lea cell(%rip), %rcx; sub (%rcx), %edi",
        f"test %edi, %edi; js .L{name}",
        f"cmp %edi, %edi; {{disp32}} jne .L{name}",
        f"xor %ecx, %ecx; jne .L{name}; js .L{name}",
    ]
    push = "push %rbx; .cfi_adjust_cfa_offset 8"
    pop = "pop %rbx; .cfi_adjust_cfa_offset -8"
    calls = ["call twice", "call *pointer(%rip)", "mov %rsi, %rax; call *%rax"]
    ends = ["jmp twice", "jmp *%rsi", "jmp *pointer(%rip)", "mov %edi, %eax; ret"]
    ends += [f"{push}; {call}; {pop}; ret" for call in calls]
    lines = ["endbr64"] if chance.random() < 0.3 else []
    lines += [*chance.choices(steps, k=chance.randrange(3)), chance.choice(ends)]
    return "\n".join([*lines, ".skip 4, 0x90", f".L{name}: lea 1(%rdi), %eax; ret"])


@pytest.mark.parametrize("seed, flags", [(1, ["-pie"]), (2, ["-no-pie"])])
def test_random_starts_do_the_same_when_moved(seed, flags):
    chance = random.Random(seed)
    functions = {f"f{i}": random_function(chance, f"f{i}") for i in range(300)}
    main = f"""#include <stdio.h>
    typedef unsigned Function(unsigned, unsigned (*)(unsigned));
    Function {", ".join(functions)};
    Function* all[] = {{{", ".join(functions)}}};
    unsigned twice(unsigned n) {{ return 2 * n; }}
    unsigned cell = 11, (*pointer)(unsigned) = twice;
    int main() {{
      for (int i = 0; i < 600; ++i) printf("%u\\n", all[i / 2](i % 2 ? i : -i - 9999, twice));
    }}"""
    traced("f[0-9]*", build({"main.c": main, "f.s": assembly(functions)}, *flags))
    assert counts() == dict.fromkeys(functions, 2)


LOOP = "xor %eax, %eax\n.L{0}: inc %eax; dec %edi; {1}; ret"
TABLE = "lea .Ltable(%rip), %rcx; movslq (%rcx), %rdx; add %rcx, %rdx; jmp *%rdx"
FAR = ".skip 300, 0x90; ret"
UNSAFE = {
    "loops": (LOOP.format("loops", "jnz .Lloops"), "jump"),
    "entered_by_neighbour": (LOOP.format("near", "nop"), "jump"),
    "neighbour": ("nop; nop; nop; nop; nop; jmp .Lnear", ""),
    "entered_from_cold": (LOOP.format("far", FAR), "jump"),
    "cold": (f"{FAR}; jmp .Lfar", ""),
    "switches": (
        LOOP.format("case", TABLE) + "\n.data\n.Ltable: .long .Lcase - .Ltable\n.text",
        "jump",
    ),
    "calls_early": ("push %rbx; call *%rdi; pop %rbx; ret", "call that returns"),
    "counts": ("jrcxz 1f; nop; nop; nop; 1: ret", "cannot be moved"),
    "pops": ("nop; nop; nop; nop; nop; ret $8", "pops"),
    "peeks": ("mov (%rsp), %rax; ret", "return address"),
    "midway": (".cfi_def_cfa_offset 32; add $24, %rsp; nop; ret", "not entered by a call"),
    "tiny": ("ret\n.type next,@function\nnext: nop; nop; nop; nop; ret", "jump"),
    "spins": ("1: dec %edi; nop; nop; nop; jnz 1b; ret", ""),
}


def test_what_is_unsafe_is_refused_by_name_before_the_program_runs():
    functions = assembly({name: body for name, (body, _) in UNSAFE.items()})
    main = 'int puts(const char*), spins(int); int main() { spins(9); puts("ran"); }'
    program = build({"main.c": main, "f.s": functions})
    found = refusals(program)
    for name, (_, words) in UNSAFE.items():
        assert words in found[name] and bool(words) == bool(found[name]), name
    result = record(*span_of("main loops"), "--", program, status=125)
    assert "loops in program cannot be patched" in result.stderr and not result.stdout
    assert not os.path.exists("trace.weft")
    assert "switches in program cannot be patched" in traced("s*s", program).stderr
    assert counts() == {"spins": 1}
    found = refusals(CALLED)
    assert "loader" in found["open_plugin"] and "return address" in found["whose_caller"]


def test_programs_that_cannot_be_patched():
    main = {"main.c": 'int puts(const char*); int main() { puts("ran"); }'}
    go = '.section .note.go.buildid,"a",@note\n.p2align 2\n.long 4,4,4\n.ascii "Go\\0\\0name"\n'
    shadowed = {**os.environ, "GLIBC_TUNABLES": "glibc.cpu.hwcaps=SHSTK"}
    for words, sources, flags in (
        ("statically", main, ["-static"]),
        ("Go", {**main, "go.s": go}, []),
        ("shadow stack", main, ["-fcf-protection", "-Wl,-z,shstk"]),
    ):
        result = record(*span_of("main"), "--", build(sources, *flags), status=125, env=shadowed)
        assert words in result.stderr and not result.stdout
    text = record(*span_of("main"), "--attach", os.getpid(), status=125).stderr
    assert "needs root" in text


def test_an_unknown_name_suggests_near_ones():
    for typed, meant in ("pass_thruogh", "pass_through"), ("get", "Cache::get"):
        result = record(*span_of(typed), "--", CALLED, "throw", status=125)
        assert f"Did you mean '{meant}'" in result.stderr and not result.stdout
    result = record(*span_of("plugin_wrok"), "--", CALLED, "plugin", status=125)
    assert "Did you mean 'plugin_work'" in result.stderr


def test_names_come_from_a_separate_debug_file():
    run("objcopy", "--only-keep-debug", CALLED, "called.debug")
    run("objcopy", "--strip-all", CALLED, "called")
    assert "stripped" in weft("list", "--functions", "./called").stderr
    run("objcopy", "--add-gnu-debuglink=called.debug", "called")
    traced("descend", "./called", "recursion")
    assert counts() == {"descend": 1000}


def test_a_damaged_file_is_no_crash():
    chance = random.Random(3)
    whole = Path(build({"main.c": "int main() {}"})).read_bytes()
    for _ in range(20):
        damaged = bytearray(whole)
        for _ in range(200):
            damaged[chance.randrange(20, len(whole))] = chance.randrange(256)
        Path("damaged").write_bytes(damaged)
        assert weft("list", "--functions", "./damaged", status=None).returncode in (0, 1)


@needs("redis-server")
@pytest.mark.slow
def test_redis_replies_the_same_and_its_slow_command_is_named():
    server = SERVERS["redis"]
    with public_copy_of(BUILD) as public:
        with running(server, public) as (port, _):
            expected = server.ask(port)
        recorder = "bin/weft", "record", *span_of("processCommand"), "--"
        with running(server, public, *recorder) as (port, _):
            assert server.ask(port) == expected
        answers = why("--span", "fn:processCommand", "--top", 5, public / "trace.weft")
    stacks = [str(cause.get("stack")) for answer in answers for cause in answer["causes"]]
    assert any("keysCommand" in stack and "aeMain" in stack for stack in stacks), answers


def test_a_call_in_the_child_of_a_vfork_is_counted_and_does_not_hang():
    source = """#include <sys/wait.h>
#include <unistd.h>
__attribute__((noipa)) void launch(void) { execl("/bin/true", "true", (char*)0); _exit(1); }
__attribute__((noipa)) int spawn(void) { if (vfork() == 0) launch(); return wait(0) < 0; }
int main(void) { return spawn() + spawn(); }
"""
    result = traced("launch spawn", build({"main.c": source}))
    assert story() == "spawn( ) spawn( )"
    assert "no span for 2 of the calls, the first of launch" in result.stderr
