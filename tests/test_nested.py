"""A host and its KVM guest on one timeline. One boot serves every test here."""

import pytest
from nested_why import TestStolenTime  # noqa: F401
from support import needs, not_sanitized

pytest_plugins = ["vm.nested"]
pytestmark = [pytest.mark.vm, needs("trace-cmd"), not_sanitized]


def test_the_guest_runs_under_kvm(nested):
    script = "in_guest 'cat /sys/devices/system/clocksource/*/current_clocksource; nproc'"
    assert nested.sh(script).stdout == "kvm-clock\n2\n"
