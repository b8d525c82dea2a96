"""The Python package. WEFT_PYTHON may name an interpreter that has it installed."""

import json
import os
import random
import re
import textwrap
from pathlib import Path

import pytest
from recordings import check_with_babeltrace, compile_program, named, needs_babeltrace, record
from support import BUILD, ROOT, WEFT, events, not_sanitized, run, weft
from watching import WITHOUT_PERF, first_cause, needs_perf, needs_stacks
from why_support import SHARES, why

pytestmark = not_sanitized
SLOW = ROOT / "tests/python/slow.py"
BUILT_FOR = re.findall(r"^Python_EXECUTABLE:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)
PYTHON = (
    [os.environ["WEFT_PYTHON"], "-B"]
    if "WEFT_PYTHON" in os.environ
    else ["env", f"PYTHONPATH={BUILD / 'python'}", *BUILT_FOR, "-B"]
)


def program(text):
    Path("program.py").write_text("import asyncio, os, weft\n" + textwrap.dedent(text))
    return [*PYTHON, "-X", "dev", "-W", "error", "program.py"]


def record_python(text, *options):
    """The program must behave alike with and without a recorder. Returns what it printed."""
    command = program(text)
    alone = run(*command)
    recorded = record("-q", *options, "--", *command)
    assert (recorded.stdout, alone.stderr) == (alone.stdout, "")
    assert recorded.stderr == "" or recorded.stderr.startswith("weft: 0 events")
    return alone.stdout


def spans(*options):
    lines = weft("spans", "--format", "json", *options).stdout.splitlines()
    return sorted(map(json.loads, lines), key=lambda span: span["ts"])


@needs_babeltrace
def test_values_keep_their_types():
    record_python(
        r"""
        import decimal, http
        with weft.span("http:request", id=7, path="/pay", name="é😀", absent=None):
            weft.event("a:numbers", low=-2**63, high=2**64 - 1, yes=True, half=0.5,
                       status=http.HTTPStatus.OK, price=decimal.Decimal("1.5"))
            weft.event("a:texts", empty="", file="\udcff", raw=b"\1\2", more=bytearray(1))
        weft.counter("pool:busy", 3)
        weft.counter("pool:busy", value=2.5)

        async def widest():
            with weft.span("a:wide", **{f"f{n}": n * "x" for n in range(16)}):
                pass
        asyncio.run(widest())
        """
    )
    numbers = dict(low=-(2**63), high=2**64 - 1, yes=True, half=0.5, status=200, price=1.5)
    assert [(line["kind"], line["name"], line["fields"]) for line in check_with_babeltrace()] == [
        ("begin", "http:request", {"id": 7, "path": "/pay", "name": "é😀"}),
        ("instant", "a:numbers", numbers),
        ("instant", "a:texts", {"empty": "", "file": r"\udcff", "raw": "0102", "more": "00"}),
        ("end", "http:request", {}),
        ("counter", "pool:busy", {"value": 3}),
        ("counter", "pool:busy", {"value": 2.5}),
        ("begin", "a:wide", {f"f{n}": n * "x" for n in range(16)}),
        ("end", "a:wide", {}),
    ]


def test_a_bad_argument_is_a_type_error_recorded_or_not():
    calls = {
        "weft.span()": "takes a name",
        "weft.event('a:b', 1)": "fields as keywords",
        "weft.span(print)": "must be a str",
        "weft.span('request')": "'group:name'",
        "weft.event('weft:turn')": "reserved",
        "weft.event('a:b\\0c')": "not a name",
        "weft.counter('é:b', 1)": "not a name",
        "weft.event('a:' + 'b' * 5000)": "too long",
        "weft.event('a:b', **{'x y': None})": "cannot name a field",
        "weft.event('a:b', **{f'f{n}': n for n in range(17)})": "16 is the most",
        "weft.span('a:b', ok='x', items=[1])": "'items' must be a number, str, bytes or None",
        "weft.event('a:b', z=1j)": "not complex",
        "weft.event('a:b', n=2**64)": "64 bits",
        "weft.event('a:b', n=-2**63 - 1)": "64 bits",
        "weft.counter('a:b', '3')": "must be a number, not str",
        "weft.counter('a:b', None)": "must be a number",
        "weft.counter('a:b')": "a name and a value",
        "weft.span('a:b')(3)": "decorates a function",
        "weft.span('a:b')(int)": "decorates a function",
        "(span := weft.span('a:off')).__enter__().__enter__()": "open already",
    }
    said = record_python(
        f"""
        for call in {list(calls)!r}:
            try:
                eval(call)
            except TypeError as error:
                print(error)
        """,
        "-x",
        "a:off",
    )
    for words, line in zip(calls.values(), said.splitlines(), strict=True):
        assert words in line
    assert events() == []


def test_decorated_functions_behave_as_before():
    said = record_python(
        """
        import contextlib, inspect

        class Shop:
            @weft.span("d:function", n=1)
            @staticmethod
            def count(n):
                "Counts."
                return n and 1 + Shop().count(n - 1)

        @weft.span("d:generator")
        def echo():
            try:
                yield (yield 1)
            except KeyError:
                return "caught"

        @weft.span("d:coroutine")
        async def fail():
            await asyncio.sleep(0.02)
            raise KeyError

        @weft.span("d:stream")
        async def stream():
            try:
                yield (yield 1)
            except KeyError:
                yield "caught"
            finally:
                await asyncio.sleep(0)
                print("closed")

        async def main():
            global abandoned
            with contextlib.suppress(KeyError):
                await fail()
            items, abandoned = stream(), stream()
            print(await anext(items), await items.asend(2), await items.athrow(KeyError()))
            await items.aclose()
            await anext(abandoned)

        print(Shop.count(2), Shop.count.__doc__, inspect.signature(Shop.count))
        print(inspect.isgeneratorfunction(echo), inspect.iscoroutinefunction(fail),
              inspect.isasyncgenfunction(stream))
        items = echo()
        print(next(items), items.send(2))
        try:
            items.throw(KeyError())
        except StopIteration as end:
            print(end.value)
        with contextlib.ExitStack() as stack:
            stack.enter_context(weft.span("d:stack"))
        asyncio.run(main())
        """
    )
    assert said == "2 Counts. (n)\nTrue True True\n1 2\ncaught\n1 2 caught\nclosed\nclosed\n"
    found = spans()
    names = 3 * ["function"] + ["generator", "stack", "coroutine", "stream", "stream"]
    assert [(span["name"], span["open"]) for span in found] == [(f"d:{n}", False) for n in names]
    assert found[2]["fields"] == {"n": 1} and found[2]["parent"] == "d:function"
    assert found[5]["duration_ns"] > 19e6


@pytest.mark.parametrize("seed", range(2))
def test_random_trees_of_spans_in_threads_and_tasks(seed):
    """Each span lies between its own two events, and has the parent that it has in the tree."""
    chance = random.Random(seed)
    parents = {n: chance.choice([None, *range(n)]) for n in range(150)}
    record_python(
        f"""
        import random, threading
        parents, chance = {parents}, random.Random({seed})
        below = lambda parent: [n for n in parents if parents[n] == parent]

        async def visit(n):
            with weft.span(f"tree:s{{n % 40}}", n=n):
                weft.event("tree:in", n=n)
                for _ in range(chance.randrange(4)):
                    await asyncio.sleep(0)
                if n % 2:
                    await asyncio.gather(*map(visit, below(n)))
                else:
                    for child in below(n):
                        await visit(child)
                weft.event("tree:out", n=n)

        threads = [threading.Thread(target=asyncio.run, args=[visit(n)]) for n in below(None)]
        for step in threading.Thread.start, threading.Thread.join:
            for thread in threads:
                step(thread)
        """
    )
    found = {span["fields"]["n"]: span for span in spans()}
    assert found.keys() == parents.keys()
    lines = events()
    for line in named(lines, "tree:in") + named(lines, "tree:out"):
        span = found[line["fields"]["n"]]
        assert 0 <= line["ts"] - span["ts"] <= span["duration_ns"] and line["tid"] == span["tid"]
    for n, parent in parents.items():
        assert found[n]["parent"] == (None if parent is None else found[parent]["name"])


def test_generators_that_take_turns_keep_their_durations():
    record_python(
        """
        def rows(n):
            with weft.span("db:rows", n=n):
                yield
        first, second = rows(1), rows(2)
        for step in first, second, first, second:
            next(step, None)
        """
    )
    first, second = spans()
    assert first["ts"] + first["duration_ns"] < second["ts"] + second["duration_ns"]


def test_a_span_that_is_open_at_a_fork_is_the_parents():
    record_python(
        """
        def split():
            with weft.span("fork:around"):
                child = os.fork()
            if child == 0:
                with weft.span("fork:child"):
                    pass
                os._exit(0)
            os.waitpid(child, 0)

        async def in_task():
            split()
        split()
        asyncio.run(in_task())
        """
    )
    assert len(events()) == 8
    found = spans()
    assert [span["name"] for span in found] == 2 * ["fork:around", "fork:child"]
    assert len({span["pid"] for span in found}) == 3
    assert not any(span["open"] or span["parent"] for span in found)


def test_names_without_end_take_bounded_memory():
    said = run(
        *program(
            """
            import sys
            def blocks_after(numbers):
                for n in numbers:
                    with weft.span(f"user:n{n}", text=str(n)):
                        weft.event("a:b", text=str(n))
                return sys.getallocatedblocks()
            print(blocks_after(range(1 << 14)), blocks_after(range(1 << 14, 4 << 14)))
            """
        )
    )
    first, later = map(int, said.stdout.split())
    assert later < first + 10_000


def library_of(source):
    libraries = [f"-L{BUILD / 'lib'}", "-lweft"]
    compile_program("gcc", source, "-g", "-shared", "-fPIC", *libraries, output="inner.so")


def test_spans_nest_with_those_of_c():
    library_of('void inner(void) { WEFT_SPAN("c:inner"); }\n')
    record_python(
        """
        import ctypes
        with weft.span("python:outer"):
            ctypes.CDLL("./inner.so").inner()
        """
    )
    assert spans()[1]["parent"] == "python:outer"


def watch(what, *options):
    run(*WITHOUT_PERF, WEFT, "record", *options, "--", *PYTHON, SLOW, what)
    (answer,) = why("--span", "test:slow")
    assert sum(answer[f"{share}_ns"] for share in SHARES) == answer["duration_ns"]
    return answer


def assert_is_in(stack, *functions):
    """The innermost frames of slow.py are these, at the lines that have their names as comments."""
    lines = SLOW.read_text().splitlines()
    own = [frame for frame in stack if frame["file"] == str(SLOW)][: len(functions)]
    assert [frame["function"] for frame in own] == list(functions), stack
    for frame in own:
        assert lines[frame["line"] - 1].endswith(f"# {frame['function']}"), stack


@needs_stacks
def test_why_names_the_line_that_ran():
    cause = first_cause(watch("running"))
    assert (cause["kind"], cause["evidence"]) == ("running", "sampled")
    assert_is_in(cause["stack"], "crunch", "running")


@needs_stacks
@pytest.mark.parametrize("words", ["sleeping", "forked", "sleeping --preload"])
def test_why_names_the_line_that_slept(words):
    cause = first_cause(watch(*words.split()))
    assert (cause["kind"], cause["syscall"]) == ("blocked", "clock_nanosleep")
    assert_is_in(cause["stack"], "Größe.nap", "sleeping")
    assert {frame["module"] for frame in cause["stack"]} == {"libc.so.6", "slow.py"}


@needs_stacks
def test_why_names_the_holder_of_the_gil():
    causes = watch("gil")["causes"]
    cause = next(cause for cause in causes if cause["kind"] == "woken")
    assert (cause["comm"], cause["target"]) == ("indexer", "GIL")
    assert_is_in(cause["stack"], "crunch", "hog")
    assert_is_in(cause["waited_at"], "gil")
    assert re.search(r"on the GIL .*held by indexer-", " ".join(weft("why").stdout.split()))


@needs_stacks
@pytest.mark.parametrize("what", ["awaiting", "busy_loop"])
def test_why_names_the_await(what):
    answer = watch(what)
    cause = first_cause(answer)
    assert cause["kind"] == "blocked"
    assert_is_in(cause["stack"], "fetch", "awaiting")
    assert [child["name"] for child in answer["children"]] == ["test:fetch"]


@needs_stacks
def test_why_names_the_await_of_a_hung_task():
    answer = watch("hung")
    assert answer["open"]
    assert_is_in(first_cause(answer)["stack"], "hung")


@needs_stacks
def test_why_names_the_task_that_kept_the_loop():
    cause = first_cause(watch("blocked_loop"))
    assert (cause["kind"], cause["evidence"]) == ("running", "inferred")
    assert_is_in(cause["stack"], "crunch", "blocker")
    assert_is_in(cause["waited_at"], "blocked_loop")


@needs_stacks
@needs_perf
def test_with_perf_why_goes_on_into_c():
    # The first perf event on an idle machine takes tens of milliseconds to open.
    library_of(
        "#include <time.h>\nvoid spin(void) {\n"
        "  for (clock_t end = clock() + CLOCKS_PER_SEC * 3 / 4; clock() < end;)\n"
        "    for (volatile int i = 0; i < 1000000; ++i) {}\n}\n"
    )
    text = "import ctypes\nwith weft.span('a:b'):\n  ctypes.CDLL('./inner.so').spin()"
    record("--", *program(text))
    stack = first_cause(why()[0])["stack"]
    assert [stack[0]["function"], stack[-1]["function"], stack[-1]["line"]] == [
        "spin",
        "<module>",
        4,
    ]


@pytest.mark.slow
@pytest.mark.extended
def test_a_wheel_needs_nothing_beside_it():
    """It is built from the source distribution, which must therefore be whole too."""
    python = BUILT_FOR[0]
    backend = f"PYTHONPATH={ROOT / 'packaging'}"
    run("env", backend, python, "-Bc", "import python_backend as it; it.build_sdist('.')")
    pip = [python, "-m", "pip", "--isolated", "--no-cache-dir"]
    (source,) = Path().glob("weft-*.tar.gz")
    run(*pip, "wheel", "--no-index", source, timeout=900)
    run(*pip, "install", "--no-index", "--target", "site", *Path().glob("weft-*.whl"))
    text = (
        "import weft; weft.event('a:b', v=weft.__version__); print(open('/proc/self/maps').read())"
    )
    maps = record("--", python, "-c", text, cwd="site").stdout
    assert set(re.findall(r"/.*libweft.*", maps)) == {str(Path("site/weft/libweft.so.0").resolve())}
    assert events("site/trace.weft")[0]["fields"]["v"] in weft("--version").stdout
    assert Path("site/weft/py.typed").exists() and Path("site/weft/_weft.pyi").exists()
