"""`why` on a span that waits for many threads, whose breakdowns share a reading."""

from scripted_kernel import Kernel
from timelines import begin, end
from why_support import why

WORKER = 7
WAKERS = range(100, 111)


def test_each_waker_has_its_own_time_and_span():
    kernel = Kernel({WORKER: "worker"} | {tid: f"waker{tid}" for tid in WAKERS})
    kernel.run(1, 0, WORKER)
    spans, now = [begin(2, "a:request")], 10
    for tid in sorted([*WAKERS] * 2):
        wait = tid - 80
        if kernel.current[1] != tid:
            kernel.run(now - 0.5, 1, tid)
        kernel.block(now, 0, "futex")
        spans += [begin(now, f"a:job{tid}", tid), end(now + wait, f"a:job{tid}", tid)]
        # Enough that the first wakers' breakdowns are closed while the later ones are open.
        for step in range(1, 200):
            kernel.enter(now + step / 100, 1, "read")
            kernel.leave(now + step / 100 + 0.001, 1)
        kernel.wake(now + wait, 1, WORKER, 0)
        kernel.resume(now + wait + 0.1, 0, WORKER)
        now += wait + 1
    kernel.with_program(*spans, end(now, "a:request"))
    (answer,) = why("--span", "a:request")
    assert [(cause["comm"], cause["span"], cause["ns"]) for cause in answer["causes"]] == [
        (f"waker{tid}", f"a:job{tid}", 2 * (tid - 80) * 10**6) for tid in reversed(WAKERS)
    ]
