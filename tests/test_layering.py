"""The check that includes follow the folders' arrows."""

import sys
from pathlib import Path

from support import ROOT, run

CHECK = [sys.executable, ROOT / "scripts/check_includes.py"]


def test_the_source_follows_them():
    run(*CHECK, ROOT / "src")


def test_an_include_against_them_is_found():
    Path("src/probe").mkdir(parents=True)
    Path("src/probe/a.cpp").write_text('#include "ring/ring.h"\n#include "base/error.h"\n')
    assert run(*CHECK, status=1).stderr == "src/probe/a.cpp:2: probe does not build on base\n"


def test_answers_may_not_know_a_format():
    Path("src/view").mkdir(parents=True)
    Path("src/view/a.cpp").write_text('#include "formats/formats.h"\n#include "dat/reader.h"\n')
    assert run(*CHECK, status=1).stderr == "src/view/a.cpp:2: view does not build on dat\n"
