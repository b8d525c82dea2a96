"""`weft why` never guesses over what a kernel's events leave out."""

import pytest
from dat_builder import CPUSTAT
from scripted_kernel import ASLEEP, MS
from support import weft
from timelines import begin, end, thread, write_recording
from why_support import REQUEST, causes, kernel_fixture, request, said, shares, why  # noqa: F401


def test_a_loss_makes_a_sleeping_threads_time_unknown(kernel):
    kernel.block(12, 0, "futex")
    kernel.tick(19, 20, 2)
    kernel.lose(2)
    kernel.tick(30, 31, 2)
    kernel.wake(43, 1, 7, on=0)
    kernel.resume(45, 0, 7)
    answer = request(kernel)
    assert shares(answer, MS) == {"unknown": 23, "running": 7, "runnable": 2, "blocked": 8}
    assert answer["causes"] == []
    assert "unknown 23.0 ms, since events were lost" in said()
    weft("why", "--strict", status=4)


@pytest.mark.parametrize("cpu, expected", [(1, {"running": 38}), (0, {"unknown": 10})])
def test_a_loss_hides_a_running_thread_only_on_its_own_cpu(kernel, cpu, expected):
    kernel.tick(19, 20, 0)
    kernel.lose(cpu)
    kernel.at(30, cpu, "done", 0)
    kernel.tick(40, 41, 0)
    assert shares(request(kernel), MS) == {"interrupted": 2, "running": 28} | expected


def test_a_switch_that_was_not_recorded_is_not_guessed_over(kernel):
    kernel.block(12, 0, "futex")
    kernel.current[0] = 7
    kernel.run(30, 0, 10)
    kernel.run(35, 0, 7)
    assert shares(request(kernel), MS) == {"unknown": 18, "running": 17, "runnable": 5}


def test_a_buffer_that_filled_long_before_still_hides_what_its_cpu_did(kernel):
    kernel.option(CPUSTAT, "CPU: 2\ndropped events: 30\n")
    for step in range(3000):
        kernel.at(9.9 + step / 40000, 1, "done", 0)
    kernel.run(9.99, 1, 9)
    kernel.run(9.99, 0, 10)
    kernel.run(9.99, 0, 7)
    kernel.block(12, 0, "futex")
    kernel.resume(45, 0, 7)
    kernel.at(1000, 0, "done", 0)
    (answer,) = why("--tid", 7, "--from", "10ms", "--to", "50ms", kernel.write())
    assert shares(answer, MS) == {"running": 7, "unknown": 33}


def test_a_preemptor_that_left_unseen_is_not_blamed(kernel):
    kernel.run(12, 0, 10)
    kernel.current[0] = 9
    kernel.run(40, 0, 8)
    kernel.run(45, 0, 7)
    answer = request(kernel)
    assert shares(answer, MS) == {"running": 7, "runnable": 33}
    assert causes(answer, MS) == [("preempted", "compactor", 5)]


def test_the_same_switch_twice_in_one_buffer_means_that_others_are_missing(kernel):
    kernel.current[0] = 0
    kernel.run(30, 0, 7)
    assert shares(request(kernel), MS) == {"unknown": 20, "running": 20}


def test_a_namespace_s_number_is_not_taken_for_the_kernel_s(kernel):
    kernel.block(12, 0, "futex")
    kernel.wake(43, 1, 7, on=0)
    kernel.resume(45, 0, 7)
    threads = [thread(7, "worker"), thread(8, "contained", pid=0) | {"tid": 0}]
    streams = {0: [item._replace(ts=item.ts * MS) for item in REQUEST]}
    streams[2] = [begin(5 * MS, "other:job", tid=8), end(60 * MS, "other:job", tid=8)]
    kernel.finish(write_recording("trace.weft", streams, threads, has_kernel=True) / "kernel.dat")
    (cause,) = why("--span", "http:request")[0]["causes"]
    assert (cause["comm"], cause.get("span")) == ("compactor", None)


def test_time_after_the_kernels_last_event_is_unknown(kernel):
    kernel.with_program(begin(990, "http:request"), end(1020, "http:request"))
    assert shares(why()[0], MS) == {"running": 10, "unknown": 20}


def test_entries_without_exits_are_not_believed(kernel):
    kernel.enter(11, 0, "write")
    kernel.at(12, 0, "local_timer_entry")
    kernel.run(40, 0, 0, ASLEEP)
    kernel.run(45, 0, 7)
    assert shares(request(kernel), MS) == {"running": 35, "blocked": 5}
    assert "write" not in said() and "no wake-ups" in said()


def test_a_thread_that_the_kernel_never_names_is_unknown(kernel):
    kernel.names[11] = "stranger"
    kernel.with_program(begin(10, "http:request", tid=11), end(50, "http:request", tid=11))
    assert shares(why()[0], MS) == {"unknown": 40}
    assert "names the thread" in said()
