"""The manual names every command and option and no others, and its links lead somewhere."""

import functools
import re

from manual import BLOCK, PAGES
from support import ROOT
from test_package import COMMANDS, options_of

# These also name other programs' options, which would hide a missing one of weft's.
ABOUT_OTHERS = {"CONTRIBUTING.md", "install.md", "from-lttng.md", "from-trace-cmd.md"}
WORD = re.compile(r"""'[^']*'|"[^"]*"|\S+""")

known_options = functools.cache(options_of)


def prose(page):
    return BLOCK.sub("", page.read_text())


def code(page):
    """The page's code spans, and the lines of it that a user types."""
    pieces = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]
    for language, _, block in BLOCK.findall(page.read_text()):
        lines = block.replace("\\\n", " ").splitlines()
        if language == "console":
            pieces += [line[2:] for line in lines if line.startswith("$ ")]
        elif language in ("sh", ""):
            pieces += [line for line in lines if language or "weft " in line[:10]]
    return pieces


def calls(piece):
    """The command and the options of each use of weft in a piece of shell."""
    if piece.split(" ")[0] in COMMANDS:
        piece = f"weft {piece}"
    for call in re.finditer(r"(?<![\w./-])weft ([a-z][\w-]*)(?=(.*))", piece):
        options = []
        for word in WORD.findall(call[2]):
            if word in ("--", "|", "&&", "#"):
                break
            if word.startswith("-") and word != "-":
                options.append(word.split("=")[0])
        yield call[1], options


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        if "://" not in path:
            yield (page.parent / path).resolve() if path else page, anchor


def test_calls_are_found_in_shell():
    line = "sudo weft record -e a --via 'ssh -t b' -- make -j2 && weft why --top=3 | tail -n 1"
    assert list(calls(line)) == [("record", ["-e", "--via"]), ("why", ["--top"])]
    assert list(calls("weft stats -v # -x")) == [("stats", ["-v"])]
    assert list(calls("report --profile")) == [("report", ["--profile"])]
    assert list(calls("trace-cmd report -i trace.weft -w")) == []


def test_the_page_of_commands_has_them_all():
    named = {
        name for piece in code(ROOT / "docs/reference/commands.md") for name, _ in calls(piece)
    }
    assert named == set(COMMANDS)


def test_every_option_is_named():
    pieces = [piece for page in PAGES if page.name not in ABOUT_OTHERS for piece in code(page)]
    named = set(re.findall(r"(?<![\w-])-[\w-]+", " ".join(pieces)))
    wanted = {(command, option) for command in COMMANDS for option in known_options(command)}
    assert ("record", "--save-on") in wanted
    assert {(command, option) for command, option in wanted if option not in named} == set()


def test_every_call_has_only_options_that_exist():
    found = [(page.name, *call) for page in PAGES for piece in code(page) for call in calls(piece)]
    assert ("README.md", "export", ["--format", "-o"]) in found
    wrong = [
        (page, command, options)
        for page, command, options in found
        if command not in COMMANDS or not set(options) <= known_options(command)
    ]
    assert wrong == []


def test_links_and_anchors_exist():
    broken = [
        (page.name, target.name, anchor)
        for page in [*PAGES, ROOT / "CHANGELOG.md"]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_leads_to_every_page():
    readme, index = ROOT / "README.md", ROOT / "docs/README.md"
    assert index in {target for target, _ in links(readme)}
    assert set(PAGES) - {readme, index} <= {target for target, _ in links(index)}


def test_the_files_that_it_names_exist():
    pattern = re.compile(r"(?:src|tests|scripts|examples|docs|bench|include)/[\w./-]+")
    named = {piece for page in PAGES for piece in code(page) if pattern.fullmatch(piece)}
    assert "scripts/test" in named
    assert {path for path in named if not (ROOT / path).exists()} == set()
