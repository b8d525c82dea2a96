"""The manual's examples run, and print what it shows, as far as that is the same in every run."""

import re
import shutil
from pathlib import Path

import pytest
from manual import PAGES, Example, examples, run_here, run_in_guest
from support import BIN, BUILD, needs, not_sanitized, weft

pytest_plugins = ["vm.fixtures"]
pytestmark = [pytest.mark.slow, not_sanitized]

# Where the manual shows one of these, the command must print it too. None depends on timing.
STABLE = [
    r"weft: [\d,]+ events, \d+ lost",
    r"Next: weft (stats|why)",
    r"[\d,]+ events in .*, none lost",
    r"span +count +unmatched +total +p50 +p90 +p99 +max +slowest at",
    r"span +verdict +change +before +after +count",
    r"span +the slowest have",
    r"kind +name +count +total",
    r"served \d+ requests",
    r"p50 [\d.]+ ms, p99 [\d.]+ ms",
    r"\nWhy: ",
    r"this one: ",
    r"path=/cart +200 ",
    r"fn:make_receipt +1,000 ",
    r"http:request +span +\(id, path, tenant\)",
    r"bank:transfer from=alice to=bob \(never ended\)",
    r"bank:transfer never ended",
    r"(?m)^serve$",
    r"(?m)^cpus=\d",
    r"db:compact: +begin entries=",
    r'"kind":"begin","name":"db:put","fields":\{"key":',
    r"a recording, finished",
    r"/dev/shm +.* free",
    r"db1: 0 events",
    *(f"{name} took " for name in "kv:request http:request shop:order front:request".split()),
    *(f"{name} took " for name in "weft:turn fn:serve".split()),
]
# These take many seconds, or give a program a fixed time to get somewhere.
EXTENDED = {"tutorial", "regressions", "hangs", "text-traces", "no-rebuild", "functions", "compare"}
NEEDS = {"no-rebuild": "redis-server", "text-traces": "clang++", "why": "jq"}


def pages(as_root):
    for page in PAGES:
        # `weft view` serves until it is stopped, and has tests of its own.
        if page.stem != "view" and any(step.needs_root == as_root for step in examples(page)):
            marks = [pytest.mark.extended] if as_root or page.stem in EXTENDED else []
            marks += [needs(NEEDS[page.stem])] if page.stem in NEEDS else []
            yield pytest.param(page, id=page.stem, marks=marks)


def check(steps, results):
    for step, (status, printed) in zip(steps, results, strict=True):
        # Whether a run is slower for certain depends on the machine's noise.
        assert status in ((0, 5) if "--fail-over" in step.command else (0,)), (step, printed)
        wanted = [pattern for pattern in STABLE if re.search(pattern, step.shown)]
        assert [one for one in wanted if not re.search(one, printed)] == [], (step, printed)


def with_the_package():
    """The step after which python3 has the build's package."""
    cache = (BUILD / "CMakeCache.txt").read_text()
    built_for = re.findall(r"^Python_EXECUTABLE:\w+=(.*)", cache, re.M)
    if not (built_for and (BUILD / "python/weft").exists()):
        pytest.skip("the Python package was not built")
    return Example(
        f"mkdir bin && ln -s {built_for[0]} bin/python3 && "
        f"export PATH=$PWD/bin:$PATH PYTHONPATH={BUILD}/python PYTHONDONTWRITEBYTECODE=1"
    )


@pytest.fixture(scope="module", name="recording")
def recording_fixture(tmp_path_factory):
    path = tmp_path_factory.mktemp("kv_server") / "trace.weft"
    weft("record", "-o", path, "--", BIN / "kv_server")
    return path


@pytest.mark.parametrize("page", pages(as_root=False))
def test_as_a_user(page, recording):
    shutil.copytree(recording, "trace.weft")
    steps = [step for step in examples(page) if not step.needs_root]
    if page.stem == "python":
        steps = [with_the_package(), *steps]
    check(steps, run_here(steps))


@pytest.mark.vm
@pytest.mark.parametrize("page", pages(as_root=True))
def test_as_root(page, vm):
    steps = examples(page)
    before = steps[: [step.needs_root for step in steps].index(True)]
    if before:
        check(before, run_here(before))
        vm.guest.put(Path("shop"))
        shutil.rmtree("printed")
    steps = [step for step in steps if step.needs_root]
    check(steps, run_in_guest(vm, steps))


def test_a_wrong_status_or_output_is_noticed():
    step = Example("weft why", "a:b took 1 ms\n\nWhy: running 1 ms.")
    check([step], [(0, "a:b took 2 s\n\nWhy: blocked 2 s.")])
    for result in (1, step.shown), (0, "weft: the trace has no spans"):
        with pytest.raises(AssertionError):
            check([step], [result])


def test_all_that_is_stable_is_shown_somewhere():
    shown = [step.shown for page in PAGES for step in examples(page)]
    assert [one for one in STABLE if not any(re.search(one, text) for text in shown)] == []
