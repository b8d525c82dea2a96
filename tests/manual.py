"""Finds the examples in the manual, and runs them.

The words after a code block's opening fence say what happens to it:

    console       Its commands, which follow "$ ", are run. The other lines are their output.
    sh run        Its commands are run. It shows no output.
    console root  The same two, but in a guest, as root.
    sh root
    diff          It changes shop.cpp, in the tutorial.

Any other block is a pattern for the reader's own programs and machines. test_manual.py checks its
options.
"""

import contextlib
import os
import re
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support import BIN, BUILD, ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^ *```(\w*) ?(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


@dataclass
class Example:
    command: str
    shown: str = ""
    needs_root: bool = False


def changed(source, change):
    def side(left_out):
        return "".join(line[1:] for line in change.splitlines(True) if line[0] != left_out)

    assert source.count(side("+")) == 1, change
    return source.replace(side("+"), side("-"))


def examples(page):
    """In the page's order. A change to shop.cpp is a command that writes the file."""
    found, source = [], (ROOT / "examples/shop.cpp").read_text()
    for language, mark, block in BLOCK.findall(page.read_text()):
        if language == "diff":
            source = changed(source, block)
            found.append(Example(f"cat > shop.cpp << 'END'\n{source}END"))
        elif language == "console":
            for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                command, _, shown = step.partition("\n")
                found.append(Example(command, shown, mark == "root"))
        elif mark in ("run", "root"):
            lines = block.replace("\\\n", " ").splitlines()
            found += [Example(line, "", mark == "root") for line in lines if line]
    return found


def script(steps):
    """One shell runs them all, so that one can wait for another. It leaves what they printed, and
    their statuses, in the directory `printed`."""
    lines = ["set +e -o pipefail", 'sudo() { "$@"; }', "mkdir printed"]
    for number, step in enumerate(steps):
        lines.append(f"{{ {step.command}\n}} &> printed/{number}; echo $? >> printed/statuses")
    return "\n".join(lines) + "\n"


def results():
    statuses = map(int, Path("printed/statuses").read_text().split())
    return [(status, Path(f"printed/{n}").read_text()) for n, status in enumerate(statuses)]


def run_here(steps):
    """As in a checkout, with weft installed and the example programs on the PATH."""
    assert not any(step.needs_root or "sudo" in step.command for step in steps)
    for name in "examples", "tests":
        Path(name).symlink_to(ROOT / name)
    Path("weft.pc").write_text(
        f"Name: weft\nDescription: the build\nVersion: 0\nCflags: -I{ROOT}/include\n"
        f"Libs: -L{BUILD}/lib -Wl,-rpath,{BUILD}/lib -lweft\n"
    )
    Path("steps.sh").write_text(script(steps))
    search = {"PATH": f"{BIN}:{os.environ['PATH']}", "PKG_CONFIG_PATH": os.getcwd()}
    with subprocess.Popen(
        ["bash", "steps.sh"],
        env=os.environ | search,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    ) as shell:
        try:
            shell.wait(600)
        finally:
            # The servers that the page started.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    return results()


def run_in_guest(vm, steps):
    vm.sh(
        """mountpoint -q /sys/fs/cgroup || mount -t cgroup2 none /sys/fs/cgroup
        echo +cpu > /sys/fs/cgroup/cgroup.subtree_control\n"""
        + script(steps)
    )
    vm.guest.fetch("printed", Path.cwd())
    return results()
