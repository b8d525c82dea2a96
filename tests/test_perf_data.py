"""Files from the real perf, which samples a program's own code, against `perf script`."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from perf_support import FIELDS, build, frames_of, heads, parse_script
from recordings import wait_until
from support import BIN, events, needs, run, stats, weft
from viewing import viewing
from why_support import shares, why

pytestmark = needs("perf")

RECORD = ["perf", "record", "-q", "--no-bpf-event", "-e", "cpu-clock:u", "-c", "1000000"]
OWN = ("heavy", "light", "work", "main")


@pytest.fixture(scope="module", name="programs")
def programs_fixture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    trial = run(*RECORD, "-N", "-B", "-o", folder / "trial", "true", status=None)
    if trial.returncode != 0:
        pytest.skip(f"perf may not record here: {trial.stderr[:200]}")
    build(folder / "framed", "-fno-omit-frame-pointer")
    build(folder / "frameless", "-fomit-frame-pointer")
    build(folder / "other", "-fno-omit-frame-pointer", "-Dheavy=wrong", "-Dlight=wrong2")
    return folder


@pytest.fixture(autouse=True)
def with_own_cache(programs, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    shutil.copy(programs / "framed", "program")


def record(*arguments):
    """Without `-o`, through a pipe."""
    if "-o" in arguments:
        return run(*RECORD, *arguments)
    with open("perf.data", "wb") as file:
        return subprocess.run([*RECORD, "-o", "-", *map(str, arguments)], stdout=file, check=True)


def functions(*arguments, **options):
    return {frame[0] for line in events(*arguments, **options) for frame in frames_of(line)}


@pytest.mark.parametrize(
    "options",
    [
        "-o perf.data",
        "-o perf.data -g -z --sample-cpu -k mono",
        "-o perf.data -g --threads --buildid-mmap",
        "-o perf.data --call-graph dwarf,2048 -e task-clock:u",
        "-g",
    ],
)
def test_samples_agree_with_perf_script(programs, options):
    if "dwarf" in options:
        shutil.copy(programs / "frameless", "program")
    record(*options.split(), "./program", "spin", 40)
    script = run("perf", "script", "-i", "perf.data", *FIELDS, "--no-inline", "-f")
    theirs = sorted(parse_script(script.stdout))
    ours = sorted(events("perf.data"), key=lambda line: heads([line]))
    assert heads(ours) == [sample[:4] for sample in theirs]
    for line, sample in zip(ours, theirs):
        own = [name for name, _ in frames_of(line) if name in OWN]
        assert own == [name for name, _ in sample[4] if name in OWN]
    busy = [line for line in ours if line["comm"] == "second thread" and "heavy" in str(line)]
    expected = ["heavy", "work"] if "-g" in options else ["heavy"]
    assert any([name for name, _ in frames_of(line)][:2] == expected for line in busy)
    assert any(frames_of(line)[0][1].startswith("profiled.c:") for line in busy)


def test_every_command_takes_it():
    record("-o", "perf.data", "-g", "--switch-events", "./program", "nap", 80)
    lines = events()
    samples = [line for line in lines if line["name"] == "cpu-clock:u"]
    assert stats()["events"] == len(lines) > len(samples) > 0
    assert "cpu-clock:u, with callchains" in weft("dump").stdout

    in_light = sum(frames_of(line)[0][0] == "light" for line in samples)
    profile = json.loads(weft("report", "--profile", "--format", "json").stdout)
    assert profile["functions"][0]["function"] == "light"
    assert profile["functions"][0]["on_cpu_ns"] >= in_light * 1_000_000 > 0
    folded = weft("export", "--format", "folded", "-o", "-").stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in folded) == 1000 * len(samples)
    assert any(";main;nap;light " in line for line in folded)

    (answer,) = why("--tid", "program")
    assert answer["blocked_ns"] > 0 and answer["running_ns"] >= 30_000_000
    assert answer["blocked_ns"] + answer["runnable_ns"] >= 319_000_000
    assert "unknown" not in shares(answer)
    with viewing() as viewer:
        assert viewer.track(tid=answer["tid"])

    for form in ("ctf", "dat"):
        weft("export", "--format", form, "-o", form)
        assert [line[:3] for line in heads(events(form))] == [line[:3] for line in heads(lines)]
        assert "light" in functions(form)
    assert run("trace-cmd", "report", "dat").stdout.count("stack=light") == in_light
    weft("export", "--format", "perfetto", "-o", "perfetto")
    assert b"On the CPU (sampled)" in Path("perfetto").read_bytes()
    if (BIN / "weft-parquet").exists():
        weft("export", "--format", "parquet", "-o", "parquet")
        assert list(Path("parquet/events").rglob("*.parquet"))

    pairs = ["-H", "perf:switch_out/perf:switch_in"]
    compared = weft("compare", "--format", "json", *pairs, "perf.data", "perf.data").stdout
    returns = sum(line["name"] == "perf:switch_in" for line in lines)
    assert 0 < json.loads(compared)["after"]["count"] <= returns


def test_samples_alone_name_the_function_and_leave_the_rest_unknown():
    record("-o", "perf.data", "-g", "./program", "spin", 100)
    (answer,) = why("--tid", "second thread")
    assert set(shares(answer)) <= {"running", "unknown"}
    assert "heavy (profiled.c:" in weft("why", "--tid", "second thread").stdout


def test_a_rebuilt_program_gives_no_wrong_name(programs):
    record("-o", "cached.data", "./program", "spin", 20)
    record("./program", "spin", 20)
    assert "heavy" in functions("perf.data")
    os.remove("program")
    shutil.copy(programs / "other", "program")
    assert "heavy" in functions("cached.data")
    shutil.rmtree(".debug")
    for path in ("cached.data", "perf.data"):
        assert not {"heavy", "wrong"} & functions(path)
        assert f"no names for the code of {os.getcwd()}/program" in weft("report", path).stderr


def test_a_program_that_is_replaced_while_perf_records_gives_no_wrong_name(programs):
    script = f"./program spin 20; cp {programs}/other new; mv new program; ./program spin 20"
    record("-o", "perf.data", "sh", "-c", script)
    lines = events()
    first = next(line["pid"] for line in lines if line["comm"] == "second thread")
    for line in lines:
        assert ("wrong" if line["pid"] == first else "heavy") not in line["fields"]["stack"]
    assert "wrong" in functions()


def test_a_perf_map_names_compiled_code():
    path = Path(record("-o", "perf.data", "./program", "jit", 30).stdout.strip())
    try:
        assert "compiled code" in functions()
    finally:
        path.unlink()


def test_a_killed_perf_leaves_its_samples():
    command = [*RECORD, "-m", "1", "-g", "-o", "perf.data", "./program", "spin", "100000"]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            path = Path("perf.data")
            wait_until(lambda: path.exists() and path.stat().st_size > 20_000, "samples")
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    assert "heavy" in functions(status=3)
    assert "perf is still running, or was killed" in weft("stats", status=3).stderr


def test_overwrite_shows_that_the_start_is_missing():
    record("-o", "perf.data", "--overwrite", "-g", "-m", 1, "./program", "spin", 400)
    assert [loss["reason"] for loss in stats()["losses"]] == ["overwritten"]
    record("-o", "perf.data", "--overwrite", "-g", "./program", "spin", 20)
    assert stats()["losses"] == []
