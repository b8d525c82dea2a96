"""Makes one recording of each kind, and its transcript: python3 -m released.make DIRECTORY

Run it in tests/, with build/release and build/arm64 built. Everything is recorded in guests, so
that no file says anything about this machine.
"""

import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from released.transcript import Step, play, unpack, write
from vm import USUAL, Guest
from vm.arm64 import Arm64Kernel
from vm.shell import prelude

BUILDS = Path(__file__).resolve().parents[2] / "build"
WEFT = BUILDS / "release/bin/weft"
MOST_EVENTS = 150  # of a report in a transcript
INSTALLED = Path("/usr/local/bin")
PROGRAMS = ["weft", "emit", "fields_c", "fields_cxx", "kernel_workload"]
SEEKS = "-e sys_enter_lseek -f 'fd > 1000000'"
DAT = f"{SEEKS} -B calls -p function -l ksys_sync -- sh -c 'kernel_workload tasks 2; sync'"


@dataclass(frozen=True)
class Kind:
    name: str
    script: str  # writes the trace to $OUT
    parts: tuple[str, ...] = ()  # directories within it that can be read alone
    report: str = "report"
    is_unfinished: bool = False


X86_KINDS = [
    Kind(
        "programs.weft",
        """weft record -o $OUT -- sh -c 'fields_c; fields_cxx; unshare --pid --fork emit 2 2
            echo tick 1 name 1 sleep 300 tick 1 text 70000 span 2 | scripted'""",
        parts=("user",),
    ),
    Kind("per-thread.weft", "weft record -o $OUT --buffers per-thread -C mono emit 3 4"),
    Kind(
        "full.weft",
        """weft record -o $OUT --memory 256K -- sh -c 'kill -STOP $PPID
            yes text 4000 | head -n 50 | taskset 1 scripted; kill -CONT $PPID'""",
    ),
    Kind(
        "flight.weft",
        """begin -o $OUT --memory 256K --save-on 'test:work>1ms'
        join; yes text 8000 | head -n 20 | taskset 1 scripted; weft save $OUT
        echo span 5 | scripted; until_true "[ -e $OUT/saves/2 ]"; emit 1 2; finish""",
        parts=("saves/1", "saves/2"),
    ),
    Kind(
        "killed.weft",
        """begin -o $OUT
        join; emit 1 3; until_true "weft report $OUT | grep -q n=2"
        kill -STOP $recorder; emit 1 2; kill -KILL $recorder; finish || true""",
        is_unfinished=True,
    ),
    Kind("recovered.weft", "cp -r killed.weft $OUT; weft recover $OUT"),
    Kind(
        "max-size.weft",
        """weft record -o $OUT --max-size 1M -- \
            sh -c 'yes text 50000 | head -n 30 | taskset 1 scripted'""",
    ),
    Kind(
        "kernel.weft",
        "echo span 2 tick 1 | weft record -o $OUT --kernel scripted",
        parts=("kernel.dat",),
    ),
    Kind("version6.dat", f"weft record -o $OUT --file-version 6 {DAT}"),
    Kind("version7.dat", f"weft record -o $OUT --compression none --date -C mono {DAT}"),
    Kind("zstd.dat", f"weft record -o $OUT {DAT}"),
    Kind(
        "peer.weft",
        f"""weft record -o $OUT -C x86-tsc {SEEKS} --via env --name db1 -C mono {SEEKS} -- \
            sh -c 'emit 1 2; env WEFT_SEGMENT= kernel_workload bracket 2'""",
        parts=("peers/db1", "peers/db1/kernel.dat"),
        report="report --wall",
    ),
    Kind("exported-programs.ctf", "weft export --format ctf -o $OUT programs.weft"),
    Kind("exported-peer.ctf", "weft export --format ctf -o $OUT peer.weft"),
    Kind("exported.dat", "weft export --format dat -o $OUT -F sched_switch kernel.weft"),
]
ARM64_KINDS = [
    Kind("arm64.weft", "weft record -o $OUT -- bash -c 'fields_c; fields_cxx'"),
    Kind(
        "arm64-kernel.weft",
        f"weft record -o $OUT -e sched_switch {SEEKS} -- kernel_workload bracket 2",
    ),
]


def install(guest: Guest, build: Path, programs: list[str]) -> None:
    guest.put(build / "lib/libweft.so.0", *(build / "bin" / name for name in programs))
    run(guest, f"mkdir -p {INSTALLED}; mv * {INSTALLED}; echo web1 > /proc/sys/kernel/hostname")


def run(guest: Guest, script: str) -> None:
    result = guest.run(
        f"""{prelude(INSTALLED)}
        export LD_LIBRARY_PATH={INSTALLED}
        # Puts the programs that follow in the recording that `begin` began.
        join() {{ export WEFT_SEGMENT=$(ls /dev/shm/weft-rings-????????????????); }}
        {script}"""
    )
    if result.status != 0:
        sys.exit(f"{script}\nfailed with status {result.status}:\n{result.stderr}")


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def pack(trace: Path, archive: Path) -> None:
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(trace, trace.name, filter=without_owner)


def readings(kind: Kind, directory: Path) -> list[Step]:
    def ask(command: str, part: str = "") -> Step:
        return play(WEFT, f"{command} --format json {Path(kind.name, part)}", directory)

    events = ask(kind.report)
    if len(events.lines) > MOST_EVENTS:
        events = ask(f"{kind.report} --from {events.lines[-MOST_EVENTS]['ts']}ns")
    counts = ask("stats")
    causes = [ask("why --top 20")] if counts.lines[0]["spans"] else []
    return [events, counts, *causes, *(ask("stats", part) for part in kind.parts)]


def transcribe(kind: Kind, archive: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        unpack(archive, directory)
        steps = readings(kind, directory)
        if kind.is_unfinished:
            steps += [play(WEFT, f"recover {kind.name}", directory), *readings(kind, directory)]
    write(archive.with_name(f"{kind.name}.txt"), steps)


def make(guest: Guest, kind: Kind, directory: Path) -> None:
    run(guest, f"OUT={kind.name}\n{kind.script}")
    archive = directory / f"{kind.name}.tar.gz"
    with tempfile.TemporaryDirectory() as fetched:
        pack(guest.fetch(kind.name, Path(fetched)), archive)
    transcribe(kind, archive)


def main() -> None:
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("Usage: python3 -m released.make NEW-DIRECTORY")
    directory = Path(sys.argv[1])
    directory.mkdir()
    with Guest(USUAL) as guest:
        install(guest, BUILDS / "release", [*PROGRAMS, "scripted"])
        for kind in X86_KINDS:
            make(guest, kind, directory)
    with Guest(Arm64Kernel()) as guest:
        install(guest, BUILDS / "arm64", PROGRAMS)
        for kind in ARM64_KINDS:
            make(guest, kind, directory)


if __name__ == "__main__":
    main()
