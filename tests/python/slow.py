"""slow.py WHAT: one span, test:slow, that is slow in a known way. Tests find lines by comments."""

import asyncio
import os
import sys
import threading
import time

import weft

SECONDS = 0.3


def crunch(seconds=SECONDS):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        sum(range(20_000))  # crunch


class Größe:
    def nap(self):
        time.sleep(SECONDS)  # Größe.nap


def running():
    with weft.span("test:slow"):
        crunch()  # running


@weft.span("test:slow")
def sleeping():
    Größe().nap()  # sleeping


def forked():
    with weft.span("test:parent"):
        child = os.fork()
    if child == 0:
        sleeping()
        os._exit(0)
    os.waitpid(child, 0)


def hog(go):
    go.wait()
    crunch()  # hog


def gil():
    sys.setswitchinterval(10)
    go = threading.Event()
    thread = threading.Thread(target=hog, args=(go,), name="indexer")
    thread.start()
    with weft.span("test:slow"):
        go.set()
        while thread.is_alive():
            time.sleep(0.001)  # gil


async def fetch(reply):
    with weft.span("test:fetch"):
        await reply  # fetch


@weft.span("test:slow")
async def awaiting(reply=None):
    await fetch(reply or asyncio.sleep(SECONDS))  # awaiting


async def other_work(reply):
    with weft.span("test:other"):
        crunch(SECONDS / 2)
    asyncio.get_running_loop().call_later(SECONDS / 2, reply.set_result, None)


async def busy_loop():
    reply = asyncio.Future()
    await asyncio.gather(awaiting(reply), other_work(reply))


async def blocker():
    crunch()  # blocker


async def blocked_loop():
    other = asyncio.create_task(blocker())
    with weft.span("test:slow"):
        await asyncio.sleep(0.001)  # blocked_loop
    await other


async def hung():
    asyncio.get_running_loop().call_later(SECONDS, os._exit, 0)
    with weft.span("test:slow"):
        await asyncio.Event().wait()  # hung


if coroutine := globals()[sys.argv[1]]():
    asyncio.run(coroutine)
