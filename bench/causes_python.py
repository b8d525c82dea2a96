"""causes_python.py CAUSE REQUESTS GAP_MS DELAY_MS: the scoreboard's service in Python.

The request in the middle is slow for that cause.
"""

import asyncio
import sys
import threading
import time

import weft

CAUSE = sys.argv[1]
REQUESTS = int(sys.argv[2])
GAP, DELAY = (int(word) / 1000 for word in sys.argv[3:5])
CALLS = 10


def burn(seconds: float) -> None:
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        sum(len(str(n)) for n in range(1000))


def rank_offers() -> None:
    burn(DELAY)


def rebuild_index(wanted: threading.Event, done: threading.Event) -> None:
    wanted.wait()
    burn(2 * DELAY)
    done.set()


def serve() -> None:
    sys.setswitchinterval(DELAY / CALLS)
    wanted, done = threading.Event(), threading.Event()
    threading.Thread(target=rebuild_index, args=(wanted, done), name="helper", daemon=True).start()
    for number in range(1, REQUESTS + 1):
        is_victim = number == REQUESTS // 2
        with weft.span("http:request", id=number):
            if is_victim and CAUSE == "gil":
                wanted.set()
            if is_victim and CAUSE == "python":
                rank_offers()
            # Each sleep stands for a call of a back end, and gives up the GIL.
            for _ in range(CALLS):
                time.sleep(0.00005)
        if wanted.is_set():
            done.wait()
        time.sleep(GAP)


async def ask_pricing(number: int) -> None:
    await asyncio.sleep(DELAY if number == REQUESTS // 2 else 0)


async def handle(number: int) -> None:
    with weft.span("http:request", id=number):
        burn(GAP / 3)
        await ask_pricing(number)


async def serve_in_tasks() -> None:
    async with asyncio.TaskGroup() as tasks:
        for number in range(1, REQUESTS + 1):
            tasks.create_task(handle(number))
            await asyncio.sleep(GAP)


if CAUSE == "await":
    asyncio.run(serve_in_tasks())
else:
    serve()
