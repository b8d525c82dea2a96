"""What the programs fields_c and fields_cxx write."""

C_EVENTS = [
    ("instant", "c:empty", {}),
    ("instant", "c:signed", {"a": -(2**7), "b": -(2**15), "c": -(2**31), "d": -(2**63)}),
    ("instant", "c:unsigned", {"a": 255, "b": 65535, "c": 2**32 - 1, "d": 2**64 - 1}),
    ("instant", "c:other", dict(yes=True, f=1.5, d=-0.1, nan="NaN", p="0x1234", colour=1)),
    ("instant", "c:bits", {"small": 5, "negative": -3}),
    (
        "instant",
        "c:text",
        dict(literal="hello", null=None, empty="", word="(null)", temporary="temp")
        | dict(bytes="0001ff", none=""),
    ),
    ("instant", "c:names", dict(size=1, errno=2, struct=3, a=4, a_2=5, _a=6, vtid=7, id=8)),
    ("instant", "c:sixteen", dict(zip("abcdefghijklmnop", range(1, 17)))),
    ("instant", "c:once", {"value": 31}),
    ("counter", "c:count", {"value": -7}),
    ("counter", "c:load", {"value": 0.25}),
    ("begin", "c:query", {"table": "users"}),
    ("end", "c:query", {}),
    ("begin", "c:scope", {"early": 1}),
    ("end", "c:scope", {}),
    ("begin", "c:scope", {"early": 0}),
    ("begin", "c:inner", {}),
    ("end", "c:inner", {}),
    ("end", "c:scope", {}),
    ("instant", "weft:printf", {"msg": 'retry -3 of db1: 99.50% 0xff x "abc"\t7'}),
    ("instant", "weft:printf", {"msg": "then 1 2.5: No such file or directory"}),
    ("instant", "weft:printf", {"msg": "plain"}),
]
CXX_EVENTS = [
    (
        "instant",
        "cxx:text",
        dict(string="along enough to be on the heap", view="view", array="abc"),
    ),
    ("instant", "cxx:awkward", dict(nul="a\0b", bad="\ufffd\ufffd", empty="", marker="(null)\0")),
    (
        "instant",
        "cxx:time",
        dict(ms=3 * 10**6, hours=-36 * 10**11, fraction=1500, third=333333333),
    ),
    (
        "instant",
        "cxx:ranges",
        dict(vector=[1, -2, 3], array=[7, 8], plain=[0.5, 2], none=[], bytes=[9]),
    ),
    ("instant", "cxx:small", dict(level=-2, constant=5, bits=6, yes=True, null="0x0")),
    ("instant", "cxx:commas", {"size": 2, "odd": 2}),
    ("instant", "cxx:order", {"first": 1, "second": 2}),
    ("instant", "cxx:generic", {"value": 1}),
    ("instant", "cxx:generic", {"value": "one"}),
    ("begin", "cxx:throws", {}),
    ("end", "cxx:throws", {}),
    ("counter", "cxx:caught", {"value": 1}),
    ("begin", "cxx:handoff", {}),
    ("end", "cxx:handoff", {}),
]
EVALUATED_ONCE = 10  # fields_c's exit status


def content(lines):
    return [(line["kind"], line["name"], line["fields"]) for line in lines]
