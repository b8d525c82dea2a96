"""weft removes only what it wrote itself, and only when it has said that it would."""

import base64
import os
import random
import shutil
from pathlib import Path

import pytest
from agents import peer
from recordings import EMIT, SCRIPTED, Session, numbers, record, recorded_session, segment_of, total
from support import events, not_sanitized, weft
from timelines import event, note, write_ctf, write_dat, write_recording

pytest_plugins = ["vm.fixtures"]

FLIGHT = ["--when-full", "overwrite", "--memory", "256K"]


def snapshot(directory="."):
    return {
        path.relative_to(directory): path.is_file() and path.read_bytes()
        for path in Path(directory).rglob("*")
    }


def test_every_earlier_recording_is_kept_in_order():
    for count in range(1, 5):
        summary = record(EMIT, 1, count).stderr
    kept = {"trace.weft.old.1": 1, "trace.weft.old.2": 2, "trace.weft.old": 3, "trace.weft": 4}
    assert {name: total(name) for name in os.listdir()} == kept and "earlier" not in summary
    shutil.rmtree("trace.weft.old.1")
    record(EMIT, 1, 5)
    assert total("trace.weft.old.3") == 3


@pytest.mark.parametrize("options", [[], ["--replace"]])
def test_a_command_that_does_not_start_moves_nothing(options):
    for count in range(1, 4):
        record(EMIT, 1, count)
    before = snapshot()
    record(*options, "./absent", status=127)
    assert snapshot() == before


def test_the_summary_says_when_earlier_recordings_take_much_room():
    record("true")
    with open("trace.weft/core", "wb") as large:
        large.truncate(200 << 20)
    record("true")
    assert "2 earlier recordings take 200 MiB in trace.weft.old*" in record("true").stderr


@pytest.mark.parametrize("options", [[], FLIGHT])
def test_a_moved_recorder_cannot_write_into_a_new_recording(options):
    with recorded_session(*options):
        os.rename("trace.weft", "moved")
        assert "another weft is recording" in record(EMIT, 1, 5, status=125).stderr
        assert not Path("trace.weft").exists()
    record(EMIT, 1, 5)
    assert total() == 5


def test_replace_deletes_the_recording_at_the_path_and_no_other():
    record(EMIT, 1, 1)
    with Session(SCRIPTED) as far, recorded_session(*FLIGHT, *peer("db", far)) as session:
        session.do("tick 100000")
        weft("save")
        session.finish()
    record("--replace", EMIT, 1, 3)
    left = {path.name: total(path) for path in Path().glob("*trace*")}
    assert left == {"trace.weft.old": 1, "trace.weft": 3}


def test_replace_frees_the_rings_of_a_killed_recorder():
    with recorded_session(*FLIGHT) as session:
        segment = segment_of()
        session.kill()
        record("--replace", "true")
        assert not segment.exists() and os.listdir() == ["trace.weft"]
        session.do("tick 1000")


@pytest.mark.parametrize(
    "mine", ["notes", ".notes", "rings", "kernel.dat", "user/cpu0_0.bak", "saves/1/a/b"]
)
def test_replace_spares_a_recording_with_a_file_of_the_users(mine):
    record(*FLIGHT, SCRIPTED, input="tick 2 save 1\n")
    path = Path("trace.weft", mine)
    path.parent.mkdir(exist_ok=True)
    path.write_text("mine")
    before = snapshot("trace.weft")
    assert "is kept as" in record("--replace", "-q", "true").stderr
    assert snapshot("trace.weft.old") == before


@pytest.mark.parametrize("options", [[], ["--replace"]])
@pytest.mark.parametrize("content", ['{"editor": "vi"}', '{"version": 1}', '{"version": 7}', ""])
def test_a_files_name_does_not_make_a_recording(content, options):
    Path("project").mkdir()
    Path("project/weft.json").write_text(content)
    Path("project/main.c").write_text("mine")
    before = snapshot()
    record(*options, "-o", "project", "true", status=125)
    assert snapshot() == before


def test_a_recording_whose_manifest_a_crash_emptied_moves_aside():
    record(EMIT, 1, 2)
    Path("trace.weft/weft.json").write_text("")
    record("true")
    assert total("trace.weft.old", status=3) == 2


@pytest.mark.parametrize("seed", range(3))
def test_no_series_of_recordings_loses_one(seed):
    chance = random.Random(seed)
    kept, annotated = [], set()
    for count in range(1, 9):
        replace, fails = chance.random() < 0.4, chance.random() < 0.2
        record(*["--replace"][:replace], "./absent" if fails else EMIT, 1, count, status=None)
        if fails:
            continue
        if replace and kept and kept[-1] not in annotated:
            kept.pop()
        kept.append(count)
        if chance.random() < 0.3:
            Path("trace.weft/notes").write_text(str(count))
            annotated.add(count)
    assert sorted(map(total, os.listdir())) == kept
    assert {int(path.read_text()) for path in Path().glob("*/notes")} == annotated


def test_recover_leaves_the_users_files():
    with recorded_session() as session:
        session.do("tick 3")
        session.kill()
    mine = [Path("trace.weft", name) for name in ("rings", "user/.notes", "user/notes")]
    for path in mine:
        path.write_text("mine")
    record("-o", "other", "true")
    weft("recover")
    assert [path.read_text() for path in mine] == 3 * ["mine"]
    mine[-1].unlink()
    assert numbers(events()) == [0, 1, 2]


def test_a_save_that_the_user_has_added_to_is_never_dropped():
    with recorded_session(*FLIGHT, "--max-size", "1M") as session:
        session.do("tick 100000")
        weft("save")
        Path("trace.weft/saves/1/keep").touch()
        while Path("trace.weft/saves/2").exists() or not Path("trace.weft/saves/3").exists():
            weft("save")
        assert "to keep to --max-size" in session.finish()
    assert total("trace.weft/saves/1") == 100_000 and Path("trace.weft/saves/1/keep").exists()


@pytest.mark.parametrize("form", ["perfetto", "ctf", "dat"])
@pytest.mark.parametrize(
    "output", ["foreign", "tree", "recorded.dat", "numbered", "annotated", "copied", "nested"]
)
def test_an_export_replaces_no_other_trace(form, output):
    write_dat("k.dat", [[note(1, 7)]])
    write_dat("recorded.dat", [[note(2, 7)]])
    write_ctf("foreign", {0: [event(1, "a:b")]})
    shutil.copytree("foreign", "tree/monday/ust")
    Path("numbered").mkdir()
    for path in ("numbered/1", "numbered/2", "annotated", "copied", "nested"):
        weft("export", "--format", "ctf", "-o", path, "k.dat")
    Path("annotated/notes").touch()
    shutil.copy("nested/stream_0_0", "copied/stream_0_9")
    shutil.copytree("foreign", "nested/more")
    before = snapshot()
    result = weft("export", "--format", form, "-o", output, "k.dat", status=1)
    assert "left alone" in result.stderr and snapshot() == before


def test_an_export_of_several_traces_is_replaced():
    write_recording("r", {0: [event(1, "a:b")]})
    write_dat("r/kernel.dat", [[note(2, 7)]])
    weft("export", "--format", "ctf", "-o", "out", "r")
    weft("export", "--format", "ctf", "-o", "out", "r", "-F", "a:b")
    assert [line["name"] for line in events("out")] == ["a:b"]


@pytest.mark.vm
@not_sanitized
def test_a_plain_trace_dat_and_its_saves_replace_nothing(vm):
    result = vm.sh(
        """
        echo mine > t.1.dat
        for run in 1 2 3; do
          weft record -q -e sched:sched_switch --when-full overwrite -o t.dat -- weft save t.dat
        done
        weft record -q -e sched:sched_switch --replace -o t.dat -- sh -c 'echo late > t.dat'
        weft record -q -e sched:sched_switch -o u.dat -- sh -c 'echo inner > u.dat.recording/notes'
        weft start -e sched:sched_switch
        for option in "" "" "" --replace; do weft extract $option -o x.dat; done
        weft reset
        weft record -q -e sched:sched_switch -o r.weft true
        weft record -q -e sched:sched_switch -o r.weft --replace true
        cat t.1.dat t.dat.old u.dat.recording/notes
        LC_ALL=C ls -d t.* x.* r.*"""
    )
    assert result.stdout.split() == [
        *("t.2.dat", "t.3.dat", "t.4.dat", "mine", "late", "inner", "r.weft"),
        *("t.1.dat", "t.2.dat", "t.3.dat", "t.4.dat"),
        *("t.dat", "t.dat.old", "t.dat.old.1", "t.dat.old.2", "x.dat", "x.dat.old", "x.dat.old.1"),
    ]


@pytest.mark.vm
@not_sanitized
def test_replace_spares_a_trace_dat_of_another_tool(vm):
    write_dat("t.dat", [[note(1, 7)]])
    data = base64.b64encode(Path("t.dat").read_bytes()).decode()
    result = vm.sh(
        f"""echo {data} | base64 -d | tee t.dat > copy
        weft record --replace -e sched:sched_switch -o t.dat true || echo $?; cmp t.dat copy"""
    )
    assert result.stdout == "125\n" and "not recorded by weft" in result.stderr
