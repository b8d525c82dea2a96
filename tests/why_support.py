"""Running `why`, and reading its answers."""

import json

from support import weft

SHARES = ("unknown", "stolen", "interrupted", "running", "runnable", "blocked")


def why(*arguments, **options):
    """The objects of `why --format json`, each checked for what always holds."""
    output = weft("why", "--format", "json", *arguments, **options).stdout
    answers = [json.loads(line) for line in output.split("\n") if line]
    for answer in answers:
        assert all(ns > 0 for ns in shares(answer).values())
        assert sum(shares(answer).values()) == answer["duration_ns"]
        times = [cause["ns"] for cause in answer["causes"]]
        assert times == sorted(times, reverse=True) and sum(times) <= answer["duration_ns"]
    return answers


def said(*arguments, **options):
    """The text of `why`, on one line."""
    return " ".join(weft("why", *arguments, **options).stdout.split())


def shares(answer, unit=1):
    return {name: answer[f"{name}_ns"] / unit for name in SHARES if answer[f"{name}_ns"]}


def causes(answer, unit=1):
    return [(cause["kind"], cause["comm"], cause["ns"] / unit) for cause in answer["causes"]]
