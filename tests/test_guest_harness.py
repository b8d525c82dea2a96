"""The harness of the kernel tests must not turn a failure into a pass or a skip."""

import contextlib

import pytest
from vm import GuestFailed, Result, Unavailable, fixtures, nested

INT3 = "[ 9.1] Oops: int3: 0000 [#1] PREEMPT SMP NOPTI\n"
FAULT = "[ 9.0] Oops: general protection fault: 0000 [#1] PREEMPT SMP NOPTI\n"


@pytest.mark.filterwarnings("ignore:booting again")
@pytest.mark.parametrize(
    "console, runs",
    [(INT3, 2), (FAULT, 1), (FAULT + INT3.replace("#1", "#2"), 1), ("", 1)],
    ids=["emulator", "crash", "crash and then int3", "hang"],
)
def test_a_script_runs_again_only_after_the_emulator_s_fault(monkeypatch, tmp_path, console, runs):
    scripts = []

    class CrashesOnce:
        def __init__(self, *_, **__):
            pass

        def close(self):
            pass

        def run(self, script, timeout):
            if "the script" in script:
                scripts.append(script)
                if len(scripts) == 1:
                    raise GuestFailed("Linux ended", console)
            return Result(0, "0.0 0.0", "")

    monkeypatch.setattr(nested, "Guest", CrashesOnce)
    monkeypatch.setattr(nested, "prepare", lambda _: None)
    monkeypatch.setattr(nested, "boot_script", lambda _: "")
    with pytest.raises(GuestFailed) if runs == 1 else contextlib.nullcontext():
        nested.Nested(tmp_path).sh("the script")
    assert len(scripts) == runs


@pytest.mark.parametrize("needs, outcome", [("1", pytest.fail), ("", pytest.skip)])
def test_a_missing_kernel_fails_a_run_that_needs_guests(monkeypatch, needs, outcome):
    def no_kernel(*_, **__):
        raise Unavailable("apt has none")

    monkeypatch.setenv("WEFT_NEEDS_GUESTS", needs)
    monkeypatch.setattr(fixtures, "Guest", no_kernel)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match="apt has none") as got:
        fixtures.Machine("6.12").sh("true")
    assert got.type is outcome.Exception
