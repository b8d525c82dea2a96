"""The ring protocol, checked by spin in every interleaving."""

import re

import pytest
from support import ROOT, needs, not_sanitized, run

pytestmark = [pytest.mark.slow, pytest.mark.extended, needs("spin"), not_sanitized]


def check(mode, bug="0"):
    run("spin", f"-DMODE={mode}", f"-DBUG={bug}", "-a", ROOT / "src/ring/model.pml")
    run("gcc", "-O1" if bug == "0" else "-O0", "-w", "-DSAFETY", "-o", "pan", "pan.c")
    report = run("./pan", "-m100000", "-n", timeout=600).stdout
    assert "too small" not in report
    return int(re.search(r"errors: (\d+)", report)[1]), report


@pytest.mark.parametrize("mode", ["DISCARD", "BLOCK", "OVERWRITE"])
def test_the_protocol_holds(mode):
    errors, report = check(mode)
    assert errors == 0 and "not completed" not in report, report


@pytest.mark.parametrize(
    "mode, bug, finding",
    [
        ("DISCARD", "COMMITS_BEFORE_COPYING", "assertion violated"),
        ("DISCARD", "FORGETS_TO_CHECK_CURSOR", "assertion violated"),
        ("DISCARD", "OPENS_ONE_TOO_MANY", "assertion violated"),
        ("OVERWRITE", "TRUSTS_OVERTAKEN_COPY", "assertion violated"),
        ("BLOCK", "SLEEPS_WITHOUT_LOOKING", "invalid end state"),
        ("BLOCK", "IGNORES_DEAD_RECORDER", "invalid end state"),
    ],
)
def test_a_planted_bug_is_found(mode, bug, finding):
    errors, report = check(mode, bug)
    assert errors == 1 and f"pan:1: {finding}" in report, report
