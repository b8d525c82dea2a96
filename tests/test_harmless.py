"""A program observes the same with and without weft."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from recordings import STATIC, compile_program, record, status_of, wait_until
from support import BIN, WEFT, events, needs, not_sanitized, run, stats

pytestmark = not_sanitized

OBSERVER = BIN / "observer"
CURRENT, FUTURE, ON_FAULT = 1, 2, 4
MIB = 1 << 20
# Root may lock any amount, unless it gives that up.
USUAL_LOCK_LIMIT = ["prlimit", f"--memlock={8 * MIB}"] + (
    ["setpriv", "--bounding-set", "-ipc_lock"] if os.geteuid() == 0 else []
)
IGNORING = ["sh", "-c", 'trap "" INT HUP CHLD PIPE USR1; umask 077; exec "$@" <&-', "-"]

# What starts weft or, without it, the program; what starts the program; and what that does.
CASES = {
    "plain": ([], [], ["surroundings"]),
    "inherited": ([*IGNORING, "nice", "prlimit", "--nofile=200:"], [], ["surroundings"]),
    "no-environment": ([], ["env", "-i"], ["surroundings"]),
    "orphan": ([], [], ["orphan"]),
    **{
        f"mlockall-{flags}": ([], USUAL_LOCK_LIMIT, ["lock", flags])
        for flags in (0, CURRENT, FUTURE, CURRENT | FUTURE, CURRENT | FUTURE | ON_FAULT, 9)
    },
    "mlockall-again": ([], USUAL_LOCK_LIMIT, ["lock-again", CURRENT]),
    "mlockall-too-much": ([], USUAL_LOCK_LIMIT, ["lock-much", CURRENT | FUTURE]),
    "mlockall-as-allowed": ([], [], ["lock-much", CURRENT | FUTURE]),
    "mlockall-forbidden": ([], [*USUAL_LOCK_LIMIT, "prlimit", "--memlock=0"], ["lock", CURRENT]),
    **{
        f"ulimit-v-{size}": ([], ["prlimit", f"--as={size * MIB}"], ["room"])
        for size in (64, 256, 4096)
    },
    "ulimit-v-inherited": (["prlimit", f"--as={2048 * MIB}"], [], ["room"]),
    "ulimit-v-by-itself": ([], [], ["limit"]),
    "ulimit-f": ([], ["prlimit", "--fsize=0"], ["surroundings"]),
    "ulimit-f-and-v": ([], ["prlimit", "--fsize=0", f"--as={128 * MIB}"], ["room"]),
    "ulimit-n": ([], ["prlimit", "--nofile=4"], ["surroundings"]),
}


def observed(*command):
    result = run(*command, status=None, env={"PATH": os.environ["PATH"]})
    return result.returncode, result.stdout, result.stderr


@pytest.mark.parametrize("outer, inner, arguments", CASES.values(), ids=CASES)
def test_all_that_a_program_can_observe(outer, inner, arguments):
    plain = observed(*outer, *inner, OBSERVER, *arguments)
    assert plain[0] == 0 and "errno: Numerical argument out of domain" in plain[1]
    assert observed(*outer, WEFT, "record", "-q", "--", *inner, OBSERVER, *arguments) == plain
    assert stats("--strict")["by_name"] == {"test:before": 1, "test:after": 1}


def test_a_static_program_locks_its_memory():
    compile_program("gcc", "observer.c", "-static", *STATIC)
    command = [*USUAL_LOCK_LIMIT, "./program", "lock", CURRENT | FUTURE]
    assert "mlockall: ok" in run(*command).stdout
    assert record(*command).stdout == run(*command).stdout


def test_python_locks_and_limits_itself_with_a_traced_plugin():
    script = f"""if True:
        import ctypes, resource
        resource.setrlimit(resource.RLIMIT_AS, (512 << 20, 512 << 20))
        tick = ctypes.CDLL("{BIN}/plugin_weft.so").run
        tick(0)
        print(len(bytes(470 << 20)))
        tick(1)"""
    assert record(sys.executable, "-c", script).stdout == run(sys.executable, "-c", script).stdout
    assert stats("--strict")["events"] == 2


@pytest.mark.parametrize("size", [4, 8, 30, 63])
def test_a_limit_too_low_for_any_rings_costs_only_the_events(size):
    command = ["prlimit", "--fsize=0", f"--as={size * MIB}", OBSERVER, "room"]
    result = record("--strict", *command, status=4)
    assert result.stdout == run(*command).stdout and "ulimit -v" in result.stderr
    assert [(line["kind"], line["comm"]) for line in events()] == [("lost", "observer")]


@pytest.mark.parametrize(
    "starter",
    [USUAL_LOCK_LIMIT, [], ["prlimit", f"--as={256 * MIB}"]],
    ids=["usual", "as-allowed", "ulimit-v"],
)
def test_attaching_leaves_nothing_locked_or_resident(starter):
    command = [*starter, OBSERVER, "serve", CURRENT | FUTURE]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), **pipes) as server:

        def serve():
            server.stdin.write("\n")
            server.stdin.flush()
            while server.stdout.readline() not in ("done\n", ""):
                pass
            return {key: int(status_of(server.pid, key)) for key in ("VmLck", "VmRSS", "VmSize")}

        before = serve()
        for turn in range(3):
            output = Path(f"{turn}.weft")
            with subprocess.Popen([WEFT, "record", "-o", output, f"--attach={server.pid}"]) as weft:
                maps = Path(f"/proc/{server.pid}/maps")
                wait_until(lambda: serve() and "weft-rings" in maps.read_text(), "it to join")
                assert serve()["VmLck"] == before["VmLck"] > 0
                weft.terminate()
            assert stats("--strict", output)["by_name"]["test:served"] >= 2
            after = serve()
            assert after["VmLck"] == before["VmLck"] and after["VmRSS"] < before["VmRSS"] + 200
            assert after["VmSize"] == before["VmSize"] or "--as" not in "".join(starter)


SAMPLED = {
    "calls": "0 calls were cut short\n",
    "signals": "waited for -1\n",
    "profiler": "its own profiler ran\n",
    "interruptions": "0 reads went on after a signal\n",
    "fiber": "a fiber with no room to spare ran\n",
    "signal-stacks": "at first: (nil), 0, 2\nits own: 1, untouched: 1\n"
    "a fiber with no room to spare ran\n",
    "deep-handler": "the handler returned: 1\n",
    "uring": "no timer is left: 1\n",
    "sandbox": "",
    "threads": "cancelled: 1\n",
    "children": "the child's timer is there: 1\nstatus 0\n",
    "many-threads": "few timers are left: 1\n",
}


@pytest.mark.parametrize("what", SAMPLED)
def test_being_sampled_changes_nothing(what):
    command = [BIN / "sampled", what]
    assert observed(WEFT, "record", "-q", "--", *command) == observed(*command)
    assert observed(*command) == (0, SAMPLED[what], "")


FILTERING = """#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char** argv) {
  struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_timer_create, 3, 0),
                                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 2, 0),
                                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 1, 0),
                                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (argc < 2 || prctl(PR_SET_SECCOMP, 2, &(struct sock_fprog){6, rules}) != 0) abort();
  return execv(argv[1], argv + 1);
}
"""


def test_an_inherited_filter_that_kills_for_sampling():
    compile_program("gcc", FILTERING, output="filtering")
    for command in (
        ["./filtering", WEFT, "record", "-q", "--replace"],
        [WEFT, "record", "-q", "--replace", "./filtering"],
    ):
        assert observed(*command, BIN / "sampled", "threads") == (0, SAMPLED["threads"], "")
        assert stats("--strict")["events"] == 4


@pytest.mark.slow
@needs("gdb")
def test_a_debugger_sees_no_signal():
    gdb = ["gdb", "-nx", "-batch", "-ex", "run", "--args", BIN / "sampled", "profiler"]
    output = record(*gdb).stdout
    assert "exited normally" in output and "SIG" not in output
    assert stats("--strict")["events"] == 2
