"""Running `why`, and reading its answers."""

import json

import pytest
from scripted_kernel import Kernel
from support import weft
from timelines import begin, end

SHARES = ("unknown", "stolen", "interrupted", "running", "runnable", "blocked")
NAMES = {7: "worker", 8: "compactor", 9: "middle", 10: "hog"}
REQUEST = begin(10, "http:request", id=4), end(50, "http:request")


@pytest.fixture(name="kernel")
def kernel_fixture():
    """The worker runs on CPU 0, and the compactor on CPU 1."""
    kernel = Kernel(NAMES, cpus=3)
    kernel.run(1, 0, 7)
    kernel.run(1, 1, 8)
    return kernel


def request(kernel, *other_events):
    kernel.with_program(*REQUEST, *other_events)
    (answer,) = why("--span", "http:request")
    return answer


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
