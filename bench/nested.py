"""Guest events that each tool puts outside their vCPU's time. Usage: nested.py [ROUNDS]"""

import importlib
import json
import sys

from harness import BIN, ROOT, WEFT, Table, run, scratch_directory

FILES = {"weft": ("trace.weft",), "trace-cmd": ("trace.dat", "trace-inner.dat")}


def main(rounds: int) -> None:
    windows = importlib.import_module("vm.windows")
    nested = importlib.import_module("vm.nested").Nested(BIN)
    misses: dict[str, list[int]] = {tool: [] for tool in FILES}
    try:
        for tool in [*FILES] * rounds:
            with scratch_directory():
                nested.sh(windows.recording_script(tool, tool, "mono", "inner@$CID"), FILES[tool])
                report = run(WEFT, "report", "--format", "json", *FILES[tool], keep_output=True)
            lines = [json.loads(line) for line in report.output.splitlines()]
            misses[tool] += [miss for _, miss in windows.misses(lines, "inner")]
    finally:
        nested.close()

    table = Table("A guest under nested KVM")
    share = {tool: sum(map(bool, found)) / len(found) for tool, found in misses.items()}
    for tool, found in misses.items():
        table.row(
            f"Guest events outside their kvm_entry..kvm_exit window, {tool} with ptp",
            f"{sum(map(bool, found)):,} of {len(found):,}; the worst by {max(found) / 1000:.0f} µs",
            "fewer than trace-cmd" if tool == "weft" else "",
            share[tool] < share["trace-cmd"] if tool == "weft" else None,
        )


sys.path.insert(0, str(ROOT / "tests"))
try:
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
except importlib.import_module("vm").Unavailable as reason:
    print(f"skipped: {reason}", file=sys.stderr)
