"""Filters and CPU lists, as people type them."""

import pytest
from support import events, needs, run, stats, weft
from timelines import Loss, event, note, switch, thread, write_dat, write_recording


@pytest.fixture(autouse=True)
def recording(in_scratch_directory):
    first = [
        event(0, "cache:miss", a=1, b=1, path="/api/users", load=0.5),
        event(1, "cache:miss", a=2, b=2, path="/API/it's", load=1.5),
        event(2, "cache:miss", a=-1, b=2, path="", load=-2.0),
    ]
    second = [event(3, "cache:hit", tid=8, a=2), event(4, "db:cache", tid=8), event(5, "db:open")]
    write_recording("trace.weft", {0: first, 1: second}, [thread(7, "io"), thread(8, "worker")])


def selected(*arguments):
    return [e["ts"] for e in events(*arguments)]


@pytest.mark.parametrize(
    "text, expected",
    [
        ("miss", [0, 1, 2]),
        ("cache", [0, 1, 2, 3, 4]),
        ("cache:hit", [3]),
        ("cache/hit", [3]),
        (" Cache / HIT ", [3]),
        ("db:*", [4, 5]),
        ("db/.*", [4, 5]),
        ("*:cache", [4]),
        ("op*", [5]),
        (r"\(hit\|open\)", [3, 5]),
        ("cache:hit,db:open", [3, 5]),
        ("hit , open", [3, 5]),
        ("miss:a==2", [1]),
        ("cache:miss:a==2", [1]),
        ("cache:miss : a == 2", [1]),
        ("cache: a == 2", [1, 3]),
        ("cache:a&2", [1, 2, 3]),
        ("miss:\n\ta == 0x2", [1]),
        ("miss: a < 0", [2]),
        ("miss: a == -1", [2]),
        ("miss: a > 1", [1]),
        ("miss: a <= 1 && a >= 1", [0]),
        ("miss: a == 1 || a == 2 && b == 2", [0, 1]),
        ("miss: (a == 1 || a == 2) && b == 2", [1]),
        ("miss: !(a == 1) && !b != 2", [1, 2]),
        ("miss: a - 1", [1, 2]),
        ("miss: a % 2", [0, 2]),
        ("miss: b >> 1", [1, 2]),
        ("miss: load > 1", [1]),
        ("miss: load <= -1.5e0", [2]),
        ("miss: a > 1.5", [1]),
        ('miss: path == "/api/users"', [0]),
        ("miss: path == '/api/users'", [0]),
        ('miss: path == "/API/it\'s"', [1]),
        (r"miss: path == '/API/it\'s'", [1]),
        ("miss: path != ''", [0, 1]),
        ("miss: path =~ '^/api'", [0, 1]),
        ("miss: path !~ 'user'", [1, 2]),
        ("miss: path ~ '/api/*'", [0]),
        ("cache: b != 1", [1, 2]),
        (".*: CPU == 1", [3, 4, 5]),
        (".*: COMM =~ 'work'", [3, 4]),
        (".*: common_pid == 8 && a == 2", [3]),
    ],
)
def test_filter(text, expected):
    assert selected("-F", text) == expected
    assert stats("--filter", text)["events"] == len(expected)


def test_filters_are_alternatives_and_exclusion_wins():
    assert selected("-F", "hit", "-F", "open") == [3, 5]
    assert selected("-v", "-F", "miss: a > 0", "-F", "db") == [2, 3]
    assert selected("-F", "miss", "-v", "-F", "miss: a == 2") == [0, 2]


@pytest.mark.parametrize(
    "marked, message",
    [
        ("^", "expected the name"),
        ("hit,^", "expected the name"),
        ("a ^== 1", "EVENT: CONDITION"),
        ("miss: a ^= 1", "write =="),
        ("miss: a ==^", "expected a number"),
        ("miss: a == ^b", "quoted string"),
        ("miss: a == 12^x", "not part of a number"),
        ("miss: a == 0^9", "not part of a number"),
        ("miss: a == ^99999999999999999999", "too large"),
        ("miss: a ^&& b == 1", "expected an operator"),
        ("miss: a + 1 ^== 2", "expected && or ||"),
        ("miss: (a == 1^", "expected )"),
        ("miss: a == 1^)", "closes nothing"),
        ("miss: path == ^'open", "no closing quote"),
        ("miss: path < ^'a'", "a string is compared"),
        ("miss: path == 'é' && path =~ ^'['", "bad regular expression"),
        ("miss: a / ^0", "division by zero"),
        ("miss: a << ^64", "0 to 63"),
        ("miss: " + "(" * 65 + "^a == 1", "nested over 64"),
        ("hit, ^cache:mis", "did you mean cache:miss?"),
    ],
)
def test_a_mistake_is_shown_in_its_place(marked, message):
    result = weft("report", "-F", marked.replace("^", ""), status=2)
    first, _, mark = result.stderr.splitlines()
    assert message in first
    assert mark.index("^") - 2 == marked.index("^")
    assert result.stdout == ""


def test_a_misspelt_field_gets_a_warning():
    result = weft("report", "--format", "json", "-F", "miss: pth != 'x'")
    assert result.stdout == ""
    assert "did you mean path?" in result.stderr


@pytest.mark.parametrize(
    "pattern, meant",
    [("api|x", r"api\|x"), ("(a|b)[+]", r"\(a\|b\)[+]"), ("[0-9]+", r"[0-9]\+")]
    + [(r"api\|x", None), ("a[|]b", None), ("/a?b=c+d", None)],
)
def test_an_extended_expression_is_answered_with_its_basic_form(pattern, meant):
    told = weft("stats", "-F", f"miss: path =~ '{pattern}'").stderr
    assert f'write "{meant}"' in told if meant else "operators" not in told


@pytest.mark.parametrize("command", ["report", "stats"])
def test_a_selection_that_matches_nothing_says_so(command):
    for selection in (["-F", "miss: path == 'none'"], ["--from", "9s"]):
        assert "no event matches the selection" in weft(command, *selection).stderr
    assert weft(command, "-F", "miss").stderr == ""


def test_losses_are_not_filtered_away():
    streams = {-1: [Loss(1, 1, 1, "no_ring")], 0: [event(0, "a:b"), Loss(2, 3, 5)]}
    write_recording("r", {**streams, 1: [event(4, "a:c")]})
    assert selected("r", "-F", "a:c") == [1, 2, 4]
    assert selected("r", "-F", ".*: COMM == 'none'") == [1, 2]
    assert selected("r", "-v", "-F", ".*") == [1, 2]
    assert selected("r", "--cpu", "1") == [1, 4]


@pytest.mark.parametrize("cpus", ["1", "1,3", "1:2", "1-4", " 1 - 4 , 9"])
def test_cpu_lists(cpus):
    assert selected("--cpu", cpus) == [3, 4, 5]


@pytest.mark.parametrize("cpus", ["", "one", "3-1", "1,", "1 2", "99999999999"])
def test_bad_cpu_lists(cpus):
    assert "such as 0,2-4" in weft("report", "--cpu", cpus, status=2).stderr


@needs("trace-cmd")
@pytest.mark.parametrize(
    "text",
    ["sched", "test/no.*", "note: value & 2", "note: text =~ 'B' || value == 3"]
    + [".*: COMM == 'new'", "note: common_pid != 7", "note: absent != 1"],
)
def test_filters_select_what_trace_cmds_do(text):
    items = [note(1000, 7, 1, b"ab"), switch(2000, 7, "io", 9, "new"), note(3000, 9, 2)]
    write_dat("k.dat", [items + [note(4000, 9, 3)]], {7: "io"})
    expected = run("trace-cmd", "report", "-F", text, "k.dat").stdout
    assert weft("report", "-F", text, "k.dat").stdout == expected


@pytest.mark.parametrize(
    "condition, advice",
    [
        ('n == "1"', "Leave out the quotes"),
        ('n > 0 && !(real ~ "1*")', "Leave out the quotes"),
        ('CPU == "0"', "Leave out the quotes"),
        ("text == 1", "Put the value in quotes"),
        ("COMM == 1", "Put the value in quotes"),
        ("list == 1", "neither a number nor text"),
        ('n == 1 && text == "1" && COMM != "x" && CPU == 0 && real > 0', None),
        ('either == 1 || either == "1"', None),
    ],
)
def test_a_constant_of_the_wrong_type_gets_a_warning(condition, advice):
    first = event(0, "a:x", n=1, text="1", real=1.5, list=[1], either=1)
    write_recording("typed", {0: [first, event(1, "a:x", either="1")]})
    warning = weft("report", "-F", f"a:x: {condition}", "typed").stderr
    assert advice in warning if advice else warning == ""
