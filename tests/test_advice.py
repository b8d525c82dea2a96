"""What weft suggests to someone who typed the wrong thing."""

from pathlib import Path

import pytest
from recordings import EMIT
from support import WEFT, run, weft


@pytest.mark.parametrize(
    "words, status, advice",
    [
        ("reprot", 2, "Did you mean report?"),
        ("split", 2, "`weft export --format dat --from TIME --to TIME`"),
        ("listen", 2, "`weft record -A HOST`"),
        ("report --fromat json", 2, "Did you mean --format?"),
        ("report --json", 2, "no option --json\n  See "),
        ("record --temp x true", 125, "--temp is an option of trace-cmd"),
    ],
)
def test_a_wrong_command_or_option(words, status, advice):
    assert advice in weft(*words.split(), status=status).stderr


def test_a_program_that_is_here_but_not_in_path():
    Path("own-server").touch(mode=0o755)
    assert "type ./own-server" in weft("record", "own-server", status=127).stderr
    assert "./" not in weft("record", "other-server", status=127).stderr


def test_a_name_that_is_neither_a_guest_nor_a_host():
    offline = ["unshare", "--user", "--map-root-user", "--net"]
    if run(*offline, "true", status=None).returncode != 0:
        pytest.skip("needs user namespaces")
    result = run(*offline, WEFT, "record", "-A", "nobody.invalid", "true", status=125)
    assert "try NAME@CID" in result.stderr


@pytest.mark.parametrize("options", [[], ["--functions"]])
def test_output_that_cannot_be_written_is_an_error(options):
    result = run("sh", "-c", '"$@" > /dev/full', "sh", WEFT, "list", *options, EMIT, status=1)
    assert "No space left" in result.stderr
