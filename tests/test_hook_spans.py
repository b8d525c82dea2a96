"""-H in the commands that read spans."""

import json
import random

from scripted_kernel import MS, ON_DISK, Kernel
from support import SAMPLES, events, needs_samples, stats, weft
from timelines import Loss, begin, end, event, thread, write_ctf, write_recording
from viewing import viewing
from why_support import why

JOB = "job:start,id/job:done,id"


def job(since, until, number, tid=7, ender=None, **fields):
    start = event(since, "job:start", tid, id=number, **fields)
    return [start, event(until, "job:done", ender or tid, id=number)]


def recording(*items):
    stream = sorted(items, key=lambda item: item.ts)
    return write_recording("trace.weft", {0: stream}, [thread(7, "front"), thread(8, "back")])


def test_a_pair_is_a_span_with_the_fields_of_its_start():
    items = job(10, 30, 1, path="/a", sizes=[1, 2]) + job(40, 140, 2, path="/b", sizes=[3, 4])
    path = write_ctf("foreign", {0: items})
    counted = stats("-H", JOB, path)
    assert counted["by_name"] == {"job:start": 2, "job:done": 2} and counted["events"] == 4
    assert counted["spans"]["job:start"]["count"] == 2
    (answer,) = why("-H", JOB, path)
    assert (answer["name"], answer["tid"], answer["duration_ns"]) == ("job:start", 7, 100)
    assert answer["fields"] == {"id": 2, "path": "/b", "sizes": [3, 4]}
    assert why("-H", JOB, "-F", 'job:start: path == "/a"', path)[0]["duration_ns"] == 20
    with viewing("-H", JOB, path) as viewer:
        lane = viewer.lane(viewer.track(tid=7), "spans")
        assert lane == [(0, 20, "job:start"), (30, 130, "job:start")]
    weft("export", "--format", "perfetto", "-H", JOB, "-o", "out", path)
    assert "-H" in weft("export", "--format", "ctf", "-H", JOB, "-o", "c", path, status=2).stderr


def test_pairs_count_as_own_spans():
    recording(*job(10, 30, 1), begin(5, "weft:turn"), end(50, "weft:turn"))
    assert list(stats("-H", "start/done")["spans"]) == ["job:start"]
    assert "Did you mean job:done?" in weft("why", "-H", "job:start/job:don", status=2).stderr


def test_the_kernels_pairs_are_explained_by_its_scheduler():
    kernel = Kernel({7: "db"})
    kernel.run(1, 0, 7)
    kernel.at(10, 0, "issue", 77, 0)
    kernel.run(12, 0, 0, ON_DISK)
    kernel.wake(40, 0, 7, 0)
    kernel.run(40, 0, 7)
    kernel.at(41, 0, "done", 77)
    (answer,) = why("-H", "issue,sector/done,sector", kernel.finish())
    assert (answer["comm"], answer["fields"]["sector"]) == ("db", 77)
    assert (answer["running_ns"], answer["blocked_ns"]) == (3 * MS, 28 * MS)


def test_what_lacks_a_partner_is_told():
    start, done = job(10, 30, 1)
    hung, _ = job(50, 0, 2)
    recording(start, Loss(20, 21, 1), done, hung._replace(ts=40), hung, event(90, "app:tick"))
    result = weft("stats", "--format", "json", "-H", JOB)
    assert "losses broke 1 of its pairs" in result.stderr and "1 of its starts" in result.stderr
    spans = json.loads(result.stdout)["spans"]["job:start"]
    assert (spans["count"], spans["unmatched"], spans["oldest_open_ns"]) == (0, 2, 40)


def test_spans_agree_with_the_profile():
    pick, items = random.Random(17), []
    for n in range(400):
        since = pick.randrange(10_000)
        threads = pick.choices([7, 8], k=2)
        items += job(since, since + pick.randrange(1, 300), n % 50, *threads)
    recording(*items)
    for hook in (JOB, JOB + ",g", "start/done"):
        pairs = json.loads(weft("report", "--profile", "--format", "json", "-H", hook).stdout)
        spans = stats("-H", hook)["spans"]["job:start"]
        assert spans["count"] == sum(pair["count"] for pair in pairs["pairs"]) > 50
        assert spans["max_ns"] == max(pair["max_ns"] for pair in pairs["pairs"])


def test_many_spans_go_through_a_temporary_file(tmp_path):
    count, text = 5000, "x" * 1000
    recording(*(it for n in range(count) for it in job(10 * n, 10 * n + n % 7, n, text=text)))
    (answer,) = why("-H", JOB, "-F", f"job:start: id == {count - 1}", env={"TMPDIR": str(tmp_path)})
    assert answer["fields"]["text"] == text and not list(tmp_path.glob("weft-spill*"))
    assert "TMPDIR" in weft("stats", "-H", JOB, env={"TMPDIR": "/nowhere"}, status=1).stderr


@needs_samples
def test_ros_callbacks():
    path = SAMPLES / "ctf1/tc-ros2"
    hook = "ros2:callback_start,callback/ros2:callback_end,callback"
    ends = events("-F", "ros2:callback_end", path)
    assert stats("-H", hook, path)["spans"]["ros2:callback_start"]["count"] == len(ends) > 0
    assert "callback" in why("-H", hook, path)[0]["fields"]
