"""Runs a shell script as root in a guest: python3 -m tests.vm [--kernel 6.1] 'SCRIPT'

Without a script, it only fetches the kernel.
"""

import argparse
import sys

from . import USUAL, VERSIONS, Guest, GuestFailed, Unavailable
from .kernels import prepare


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tests.vm", description=__doc__)
    parser.add_argument("--kernel", default=USUAL, help=", ".join(VERSIONS))
    parser.add_argument("--cpus", type=int, default=2)
    parser.add_argument("--timeout", type=float, default=600, help="in seconds")
    parser.add_argument("script", nargs="?")
    arguments = parser.parse_args()
    try:
        if arguments.script is None:
            print(prepare(arguments.kernel).directory)
            return 0
        with Guest(arguments.kernel, cpus=arguments.cpus) as guest:
            result = guest.run(arguments.script, timeout=arguments.timeout)
    except (Unavailable, GuestFailed) as error:
        print(error, file=sys.stderr)
        return 125
    print(result.stdout, end="")
    print(result.stderr, end="", file=sys.stderr)
    return result.status


sys.exit(main())
