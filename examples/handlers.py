"""A request that is slow because another thread holds Python's global interpreter lock.

weft record -- python3 examples/handlers.py
weft why
"""

import threading
import time

import weft


def rebuild_index() -> None:
    time.sleep(0.1)
    # One call of a C function, which keeps the lock until it returns.
    sum(range(10_000_000))


def handle(number: int) -> None:
    with weft.span("http:request", id=number):
        time.sleep(0.002)


indexer = threading.Thread(target=rebuild_index, name="indexer")
indexer.start()
for number in range(100):
    handle(number)
indexer.join()
