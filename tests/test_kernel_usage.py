"""Wrong kernel options are refused before weft looks for tracefs, so these need no guest."""

import pytest
from support import weft

MISTAKES = [
    ("-f x", "must follow the -e"),
    ("-b 100", "none are chosen"),
    ("-b 1k", "not a whole number"),
    ("-M 0", "selects no CPU"),
    ("-M zz", "not a mask"),
    ("--file-version 5", "from 6 to 7"),
    ("--compression lz4", "not zstd"),
    ("--nosplice", "an option of trace-cmd"),
]


# No case names an event, a tracer or a buffer, so none could reach this machine's tracefs even if
# it were let through.
@pytest.mark.parametrize("options, message", MISTAKES)
def test_record_refuses(options, message):
    assert message in weft("record", *options.split(), "--", "true", status=125).stderr
