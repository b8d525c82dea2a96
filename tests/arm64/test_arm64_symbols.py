"""The unit tests of unwinding and naming, on an emulated CPU with pointer authentication."""

import pytest
from support import ROOT
from vm import Guest
from vm.arm64 import Arm64Kernel

CROSS = ROOT / "build/arm64"
SUBJECTS = CROSS / "src/symbols/subjects"
SOURCE = ROOT / "tests/symbols/subject.cpp"
# Emulation is slow, so those that have nothing to do with the architecture are left out.
CHOSEN = "*/optimised:*/protected:*Blocked*:Mappings.*:Naming.Gives*:Naming.Prefers*-*Shuffled*"


@pytest.mark.skipif(not CROSS.exists(), reason="run scripts/test arm64")
def test_unit_tests_of_symbols():
    with Guest(Arm64Kernel(cpu="max,pauth-impdef=on,sve=off")) as guest:
        guest.put(CROSS / "bin/symbols_test", SOURCE, *SUBJECTS.iterdir())
        result = guest.run(
            f"""set -e; grep -q paca /proc/cpuinfo
            mkdir -p {SUBJECTS} {SOURCE.parent}
            mv *.so {SUBJECTS}; mv {SOURCE.name} {SOURCE.parent}
            ./symbols_test --gtest_brief=1 --gtest_filter='{CHOSEN}'""",
            timeout=600,
        )
    assert result.status == 0, result.stdout + result.stderr
