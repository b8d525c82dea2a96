"""Archives, compressed files and pipes as inputs, `export --format archive`, and files that are no
traces. tar, zip and the compressors are the oracles."""

import gzip
import io
import os
import random
import shutil
import signal
import subprocess
import tarfile
import time
import zipfile
from pathlib import Path

import pytest
from support import BIN, SAMPLES, WEFT, needs, needs_samples, run, stats, weft


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("recorded") / "run.weft"
    weft("record", "-o", path, "--when-full", "block", BIN / "bench_export", 40000)
    return path


@pytest.fixture
def recording(recorded):
    return shutil.copytree(recorded, "run.weft")


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(directory))
    yield directory
    assert not list(directory.iterdir())


def shell(script, **options):
    return run("bash", "-c", script, env=os.environ | {"W": str(WEFT)}, **options)


def report(*arguments, **options):
    return weft("report", "--format", "json", *arguments, **options).stdout


def add_entry(tar, name, data=b"", **attributes):
    entry = tarfile.TarInfo(name)
    entry.size = len(data)
    for key, value in attributes.items():
        setattr(entry, key, value)
    tar.addfile(entry, io.BytesIO(data))


@needs("zip")
@pytest.mark.parametrize(
    "script",
    [
        "tar cf packed run.weft",
        "tar czf packed ./run.weft",
        "tar -I 'xz -0' -cf packed -C run.weft .",
        "tar cjf packed run.weft",
        "find run.weft | tar cf packed -T -",
        "tar --zstd --format=pax -cf packed $PWD/run.weft",
        "zip -qr packed.zip run.weft && mv packed.zip packed",
        "zip -qr - run.weft | cat > packed",
        "mkdir 'Größe 1' && cp -r run.weft Gr* && zip -qr - Gr* > packed",
        "tar czf a.tgz run.weft && echo hi | gzip > hi.gz && zip -q - a.tgz hi.gz > packed",
    ],
)
def test_a_packed_recording_reads_as_the_recording(recording, script):
    shell(script)
    result = weft("report", "--format", "json", "packed")
    assert result.stdout == report(recording) and result.stderr == ""


@pytest.mark.parametrize(
    "script",
    ["$W stats - < a.tgz", "cat a.tgz | $W stats -i -", "$W stats <(tar c run.weft)"],
)
def test_pipes(recording, script):
    shell("tar czf a.tgz run.weft")
    assert shell(script).stdout == weft("stats", recording).stdout


@needs_samples
@pytest.mark.parametrize("packer", ["cat", "gzip", "xz -0", "zstd"])
def test_a_single_file(packer):
    sample = SAMPLES / "recorded/stack.dat"
    piped = shell(f"{packer} < {sample} | tee packed | $W report --format json -")
    assert piped.stdout == report("packed") == report(sample)


def test_every_command_takes_an_archive_and_names_it_as_typed(recording, scratch):
    shell("tar czf a.tgz run.weft")
    for command in (
        ["why"],
        ["report", "--profile"],
        ["spans"],
        ["compare", "--slowest", "1%"],
        ["dump"],
    ):
        expected = weft(*command, recording).stdout.replace("run.weft", "a.tgz/run.weft")
        assert weft(*command, "a.tgz").stdout == expected
    assert weft("profile", "a.tgz").stdout == weft("report", "--profile", recording).stdout
    assert "http:request" in weft("compare", "a.tgz", recording).stdout
    weft("export", "--format", "ctf", "-o", "ctf", "a.tgz")
    assert stats("ctf")["events"] == 40000
    assert "a.tgz/absent: No such file" in weft("stats", "a.tgz/absent", status=1).stderr


def test_ctf_traces_are_one_tree_and_other_traces_must_be_chosen(recording):
    for name, selector in ("a", "http"), ("b", "cache"):
        Path("session").mkdir(exist_ok=True)
        weft("export", "--format", "ctf", "-o", f"session/{name}", "-F", selector, recording)
    shell(
        "echo junk > session/a/._metadata; tar cf one.tar session; tar cf two.tar session run.weft"
    )
    assert report("one.tar") == report("session")
    listed = weft("stats", "two.tar", status=1).stderr
    assert listed.split()[-2:] == ["two.tar/run.weft", "two.tar/session"]
    assert report("two.tar/run.weft") == report(recording)
    shell("echo hi > notes; tar cf none.tar notes")
    assert "none.tar holds no trace" in weft("stats", "none.tar", status=1).stderr


def test_nothing_is_written_outside(recording, tmp_path):
    Path("outside").mkdir()
    Path("outside/kept").write_text("mine")
    with tarfile.open("a.tar", "w") as tar:
        tar.add(recording)
        add_entry(tar, "link", type=tarfile.SYMTYPE, linkname=str(tmp_path / "outside"))
        add_entry(tar, "link/through", b"x")
        add_entry(tar, "hard", type=tarfile.LNKTYPE, linkname=str(tmp_path / "outside/kept"))
        add_entry(tar, "hard", b"x")
        add_entry(tar, str(tmp_path / "outside/absolute"), b"x")
        add_entry(tar, "../../../above\x1b[2J", b"x")
    result = weft("report", "--format", "json", "a.tar", status=3)
    assert result.stdout == report(recording)
    assert "above\\x1b" in result.stderr and "a.tar/link is left out" in result.stderr
    assert [path.read_text() for path in Path("outside").iterdir()] == ["mine"]


def test_archives_past_the_limits_are_refused():
    entry = tarfile.TarInfo("trace.dat")
    entry.size = 1 << 40
    Path("claims.tgz").write_bytes(gzip.compress(entry.tobuf() + bytes(4096)))
    entry.name = "._skipped"
    Path("skips.tgz").write_bytes(gzip.compress(entry.tobuf() + bytes(4096)))
    shell("(printf '\\027\\010Dtracing6'; head -c 400M /dev/zero) | zstd > grows.zst")
    for name in "claims.tgz", "skips.tgz", "grows.zst":
        assert f"{name} unpacks to more than the limit" in weft("stats", name, status=1).stderr
    assert "- is not a trace" in shell("yes | $W stats -", status=1).stderr
    assert "- is not a trace: it is empty" in shell(": | $W stats -", status=1).stderr


@needs("zip")
def test_a_password_is_named(recording):
    shell("zip -qr -P secret a.zip run.weft")
    assert "a.zip needs a password" in weft("stats", "a.zip", status=1).stderr


@pytest.mark.parametrize("form", ["gz", "zip", "export"])
def test_damage_is_never_silent(recording, form):
    if form == "gz":
        shell("tar czf whole run.weft")
    elif form == "zip":
        with zipfile.ZipFile("whole", "w", zipfile.ZIP_DEFLATED) as packed:
            for path in sorted(Path(recording).rglob("*")):
                packed.write(path)
    else:
        weft("export", "--format", "archive", "-o", "whole", recording)
    whole, expected = Path("whole").read_bytes(), stats(recording)
    seeded = random.Random(1)
    for _ in range(8):
        at = seeded.randrange(len(whole))
        flipped = whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]
        for damaged in whole[:at], flipped:
            Path("damaged").write_bytes(damaged)
            result = weft("stats", "damaged", status=None)
            assert result.returncode in (1, 3) or stats("damaged") == expected, at
            assert "weft-unpacked" not in result.stderr


def test_a_cut_archive_gives_what_is_intact(recording):
    weft("export", "--format", "ctf", "-o", "ctf", recording)
    shell("tar cf whole.tar --sort=name ctf; gzip < whole.tar > whole.tgz")
    whole = Path("whole.tgz").read_bytes()
    Path("cut.tgz").write_bytes(whole[: len(whole) * 9 // 10])
    part = set(report("cut.tgz", status=3).splitlines())
    lines = set(report("ctf").splitlines())
    assert 10000 < len(part & lines) < len(lines)
    with tarfile.open("whole.tar") as tar:
        last = tar.getmembers()[-1].offset
    Path("cut.tar").write_bytes(Path("whole.tar").read_bytes()[:last])
    assert "its end is missing" in weft("stats", "cut.tar", status=None).stderr


def test_a_killed_reader_leaves_nothing(recording, scratch):
    shell("tar czf a.tgz run.weft")
    with subprocess.Popen([WEFT, "report", "a.tgz"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert list(scratch.iterdir())
        process.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 60
    while list(scratch.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.01)


def test_an_exported_archive_is_the_recording_and_no_more(recording):
    Path("run.weft/my-passwords").write_text("secret")
    weft("export", "--format", "archive", "-o", "a.tar.zst", recording)
    shell("rm run.weft/my-passwords; mkdir x; tar -C x -xf a.tar.zst; diff -r run.weft x/run.weft")
    assert report("a.tar.zst") == report(recording)
    assert Path("a.tar.zst").stat().st_size < int(shell("tar c run.weft | zstd | wc -c").stdout)


def test_an_archive_replaces_nothing_of_value_and_holds_no_selection(recording):
    shell("tar --zstd -cf mine.tar.zst run.weft")
    export = ["export", "--format", "archive", "-o"]
    assert "left alone" in weft(*export, "mine.tar.zst", recording, status=1).stderr
    weft(*export, "a.tar.zst", recording)
    assert "destroy the input" in weft(*export, "a.tar.zst", "a.tar.zst", status=1).stderr
    for more in ["-F", "http"], ["--to", "1ms"], [recording]:
        assert "one whole trace" in weft(*export, "b", recording, *more, status=2).stderr


def test_a_tree_of_ctf_is_archived_without_its_neighbours(recording):
    Path("tree").mkdir()
    Path("tree/notes").write_text("mine")
    weft("export", "--format", "ctf", "-o", "tree/ctf", recording)
    shell("ln -s ctf tree/latest; ln -s . tree/self; ln -s . tree/again")
    weft("export", "--format", "archive", "-o", "a.tar.zst", "tree")
    assert report("a.tar.zst") == report("tree")
    assert "notes" not in run("tar", "tf", "a.tar.zst").stdout


@pytest.mark.parametrize(
    "content, name",
    [
        (b"tr\xfdP\x01\x04rest", "a Tracy capture"),
        (b"tlZ\x04\x10\0\0\0", "a Tracy capture"),
        (
            b"  my worker  812 [001]  71.250113:     250000 cpu-clock:u: \n\t 4011 f\n",
            "perf script",
        ),
        (b"# ====\nperf 90 [000] 3.000001: sched:sched_switch: prev_comm=perf\n", "perf script"),
        (b'12:00:01.5 openat(AT_FDCWD, "a", O_RDONLY) = 3 <0.1>\n', "strace"),
        (b"main;serve;read 12\n", "folded stacks"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n\n<!DOCTYPE html>\n<html>", "a web page"),
        (b"\nDear all,\n\nno trace today.\n", "is not a trace"),
    ],
)
def test_other_files_are_named(content, name):
    Path("file").write_bytes(content)
    Path("file.gz").write_bytes(gzip.compress(content))
    for path in "file", "file.gz":
        error = weft("stats", path, status=1).stderr
        assert error.startswith(f"weft: {path} is ") and name in error


def test_wefts_own_output_is_named(recording):
    weft("export", "--format", "perfetto", "-o", "perfetto", recording)
    Path("json").write_text(report(recording))
    Path("text").write_text(weft("report", "--format", "babeltrace", recording).stdout)
    stream = max(Path("run.weft/user").glob("*_*"), key=lambda path: path.stat().st_size)
    names = {"perfetto": "Perfetto", "json": "weft report", "text": "babeltrace", stream: "stream"}
    for path, name in (names | {WEFT: "a program"}).items():
        assert name in weft("stats", path, status=1).stderr
