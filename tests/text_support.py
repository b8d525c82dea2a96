"""What the tests of traces in text share."""

import json
from pathlib import Path

from export_support import needs_parquet, query, table
from perfetto_import import load
from perfetto_rpc import needs_perfetto
from support import stats, weft
from viewing import viewing


def needs_exports(test):
    return needs_parquet(needs_perfetto(test))


# A file as people save it.
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blanks": lambda text: ("\n \n" + text.replace("\n", " \t\n\n")).encode(),
    "no last newline": lambda text: text.rstrip("\n").encode(),
}


def spans(*arguments, **options):
    output = weft("spans", "--format", "json", *arguments, **options).stdout
    return [json.loads(line) for line in output.split("\n") if line]


def check_every_command(path, name):
    """`name` is that of some spans in the trace."""
    whole = stats(path)
    count = whole["spans"][name]["count"]
    assert count == len([span for span in spans(path) if span["name"] == name]) > 0
    assert f"{name} took" in weft("why", "--span", name, path).stdout
    assert name in weft("report", "--profile", path).stdout
    compared = map(json.loads, weft("compare", "--format", "json", path, path).stdout.splitlines())
    (line,) = (line for line in compared if line["name"] == name)
    assert line["before"] == line["after"] and line["after"]["count"] == count
    assert f"{path}: " in weft("dump", path).stdout
    with viewing(path) as viewer:
        assert len(list(viewer.hits(name))) >= count

    def export(form):
        weft("export", "--format", form, "-o", f"out.{form}", path)
        return Path(f"out.{form}")

    assert stats(export("ctf"))["spans"] == whole["spans"]
    assert stats("out.ctf")["by_name"] == whole["by_name"]
    assert stats(export("dat"))["events"] == whole["events"]
    # trace.dat has spans as atrace's markers, which its text gives back.
    Path("again.txt").write_text(weft("report", "-t", "-l", "out.dat").stdout)
    assert stats("again.txt")["spans"][name] == whole["spans"][name]
    machine = load(export("perfetto"))[0]
    assert len([it for it in machine.slices if it.name == name]) == count
    rows = query(
        f"select count(*) as n from {table(export('parquet') / 'spans')} where name = '{name}'"
    )
    assert rows == [{"n": count}]
    assert export("folded").exists()
