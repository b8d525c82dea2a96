"""The tutorial's changes apply to its program, and give the spans that it shows."""

import re
from pathlib import Path

import pytest
from manual import changed
from support import BUILD, ROOT, not_sanitized, run, weft
from why_support import why

pytestmark = [pytest.mark.slow, not_sanitized]


def build(source, *options):
    Path("shop.cpp").write_text(source)
    run("c++", "-std=c++20", "shop.cpp", f"-I{ROOT}/include", *options)


def test_following_it():
    page = (ROOT / "docs/guides/tutorial.md").read_text()
    *marks, fix = re.findall(r"^```diff\n(.*?)^```", page, re.S | re.M)
    source = (ROOT / "examples/shop.cpp").read_text()
    assert "WEFT_" not in source
    for change in marks:
        source = changed(source, change)
    build(changed(source, fix), "-fsyntax-only")
    build(source, "-g", "-o", "shop", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lweft")
    weft("record", "--", "./shop")
    # On a busy machine the slowest orders may be those that were preempted.
    answers = why("--span", "shop:order", "--top", 1000)
    assert {child["name"] for answer in answers for child in answer["children"]} == {"log:append"}
    others = [other for answer in answers for other in answer["meanwhile"]]
    assert ("flusher", "log:flush") in {
        (one["comm"], span["name"]) for one in others for span in one["spans"]
    }
    held = [cause for answer in answers for cause in answer["causes"] if cause["kind"] == "woken"]
    assert ("flusher", "AuditLog::flush") in {
        (cause["comm"], frame["function"]) for cause in held for frame in cause.get("stack", [])
    }
