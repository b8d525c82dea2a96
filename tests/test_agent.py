"""Recording through `weft agent`: --via, TCP, several peers, saves and recovery."""

import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from agents import LOCAL, Recorder, agent_pid, listed_peers, of_host, peer
from recordings import (
    SCRIPTED,
    Session,
    babeltrace_counts,
    in_private_mounts,
    is_running,
    named,
    needs_babeltrace,
    numbers,
    pause,
    record,
    record_script,
    wait_until,
)
from support import BIN, BUILD, WEFT, events, needs_root, not_sanitized, run, stats, weft

STATIC_AGENT = BUILD / "static/weft"
needs_static_agent = pytest.mark.skipif(
    not STATIC_AGENT.exists(), reason="needs a build with -DWEFT_STATIC_AGENT=ON"
)


@pytest.fixture(name="program")
def program_fixture():
    with Session(SCRIPTED) as session:
        yield session


@pytest.fixture(name="other")
def other_fixture():
    with Session(SCRIPTED) as session:
        yield session


def wait_for_ticks(name, count):
    """Until the peer's events have reached the disk of a running recorder."""

    def arrived():
        return len(numbers(events(f"trace.weft/peers/{name}", status=None))) == count

    wait_until(arrived, f"the events of {name}")


@needs_babeltrace
def test_each_peer_has_its_own_name_and_options(program, other):
    peers = [*peer("web", program, "-u", "test:tick"), *peer("db", other, "-x", "test:tick")]
    with Recorder(*peers) as recorder:
        program.do("tick 3", "span 1")
        other.do("tick 2", "span 1")
        summary = recorder.stop()
    lines = events()
    assert sorted((line["host"], line["name"]) for line in lines) == (
        [("db", "test:work")] * 2 + [("web", "test:tick")] * 3
    )
    assert {line["pid"] for line in of_host(lines, "web")} == {program.pid}
    assert all(line["comm"] == "scripted" and "error_ns" in line for line in lines)
    assert babeltrace_counts("trace.weft/peers/web") == 3
    assert "weft: 5 events, 0 lost" in summary
    assert re.search(r"web: 3 events, 0 lost; times within .* \(ptp\)", summary)


def test_the_recorders_command_and_a_peer_share_the_recording(program):
    script = f"echo tick 2 > /proc/{program.pid}/fd/0; head -n1 /proc/{program.pid}/fd/1"
    record(
        "--name",
        "here",
        *peer("db", program),
        "--",
        "sh",
        "-c",
        f"{script}; {SCRIPTED}",
        input="tick 3\nexit 7\n",
        status=7,
    )
    lines = events()
    assert numbers(of_host(lines, "db")) == [0, 1] and numbers(of_host(lines, "here")) == [0, 1, 2]


def test_the_recording_ends_with_the_last_peers_processes(program):
    with Recorder(*peer("db", program)) as recorder:
        program.do("tick 2")
        program.finish()
        assert "ended early" not in recorder.finish()
    assert numbers(events()) == [0, 1]


def test_ctrl_c_spares_the_command_that_reaches_a_peer(program):
    options = [str(word) for word in peer("db", program)]
    options[1] = f'relay() {{ cat | "$@" | cat; }}; relay {options[1]}'
    pid, terminal = os.forkpty()
    if pid == 0:
        os.execv(WEFT, [str(WEFT), "record", *options])
    wait_until(Path("trace.weft/peers.json").exists, "the peer to start")
    program.do("tick 2")
    os.write(terminal, b"\x03")
    assert os.waitpid(pid, 0)[1] == 0
    os.close(terminal)
    assert numbers(events()) == [0, 1]


@needs_root
@not_sanitized
def test_by_default_a_peers_programs_are_recorded_whenever_they_start():
    in_private_mounts(
        """mount -t tmpfs shm /dev/shm; export PATH=$BIN:$PATH
        unshare --pid --fork --mount-proc weft record --via env -- env WEFT_SEGMENT= emit 1 5"""
    )
    lines = events()
    assert numbers(lines) == list(range(5))
    assert {line["host"] for line in lines} == set(listed_peers())


@needs_root
@not_sanitized
def test_a_root_agent_finds_the_user_who_runs_the_programs():
    script = """mount -t tmpfs shm /dev/shm; export PATH=$BIN:$PATH; mkfifo in out
        setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps +dac_read_search \\
            --ambient-caps +dac_read_search scripted < in > out &
        exec 3> in 4< out
        echo tick 0 >&3; read answer <&4
        weft record --via env -- sh -c 'echo tick 2 >&3; read answer <&4'"""
    run(
        "unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-ec", f"BIN={BIN}; {script}"
    )
    assert numbers(events()) == [0, 1]


def test_a_peer_that_dies_costs_only_the_rest_of_its_own_events(program, other):
    with Recorder("--strict", *peer("dies", program), *peer("lives", other)) as recorder:
        program.do("tick 3")
        wait_for_ticks("dies", 3)
        os.kill(agent_pid("dies"), signal.SIGKILL)
        program.do("tick 1")
        other.do("tick 5")
        summary = recorder.stop(status=4)
    assert "dies ended early: the connection closed" in summary and "lives ended" not in summary
    lines = events(status=3)
    assert numbers(of_host(lines, "dies")) == [0, 1, 2]
    assert [line["fields"]["count"] for line in lines if line["kind"] == "lost"] == [None]
    assert numbers(of_host(lines, "lives")) == list(range(5))


@pytest.mark.slow
def test_a_peer_that_stalls_is_given_up(program, other):
    with Recorder(*peer("stalls", program), *peer("lives", other)) as recorder:
        program.do("tick 3")
        wait_for_ticks("stalls", 3)
        os.kill(agent_pid("stalls"), signal.SIGSTOP)
        other.do("tick 5")
        summary = recorder.stop()
    assert "stalls ended early: it was silent for 10 s" in summary
    assert len(numbers(events(status=3))) == 8
    wait_until(lambda: not is_running(agent_pid("stalls")), "the agent to end")


def test_an_agent_that_is_told_to_end_sends_what_it_has(program):
    with Recorder(*peer("db", program)) as recorder:
        program.do("tick 3")
        os.kill(agent_pid("db"), signal.SIGTERM)
        assert "db: its agent was told to end" in recorder.finish()
    assert numbers(events()) == [0, 1, 2]


def test_a_slow_recorder_costs_counted_events(program):
    with Recorder(*peer("db", program, "--buffers", "per-thread", "--memory", "4M")) as recorder:
        pause(recorder.process)
        program.do("tick 400000")
        recorder.process.send_signal(signal.SIGCONT)
        summary = recorder.stop()
    counts = stats()
    assert counts["lost"] > 0 and counts["events"] + counts["lost"] == 400000
    assert "--memory" in summary


def test_recover_finishes_the_peers_and_their_agents_let_go(program):
    with Recorder(*peer("db", program)) as recorder:
        program.do("tick 3")
        wait_for_ticks("db", 3)
        recorder.process.kill()
    wait_until(lambda: not is_running(agent_pid("db")), "the agent to end")
    summary = weft("recover").stderr
    assert "db: 3 events" in summary and "its recorder was killed" in summary
    ticks = named(events(status=3), "test:tick")
    assert numbers(ticks) == [0, 1, 2] and all("error_ns" in line for line in ticks)
    record("-o", "next.weft", *peer("db", program), "--", "true")


def test_saves_hold_every_machine(program):
    flight = ["--name", "here", *peer("db", program, "--save-on", "test:work>1ms")]
    with Session(WEFT, "record", *flight, "--", SCRIPTED) as local:
        local.do("tick 2")
        program.do("tick 3")
        weft("save")
        program.do("tick 1", "span 5")
        wait_until(Path("trace.weft/saves/2").exists, "the peer's trigger")
        program.do("tick 1")
        assert re.search(r"slowest trigger took .* is in trace.weft/saves/2", local.finish())
    for recording, count in [
        ("trace.weft/saves/1", 3),
        ("trace.weft/saves/2", 4),
        ("trace.weft", 5),
    ]:
        lines = events(recording)
        assert numbers(of_host(lines, "here")) == [0, 1]
        assert numbers(of_host(lines, "db"))[:count] == list(range(count))
        assert all(
            line["comm"] == "scripted" and "error_ns" in line for line in of_host(lines, "db")
        )
    assert len(of_host(events("trace.weft/saves/1"), "db")) == 3
    assert "--save-on on db" in Path("trace.weft/saves/2/weft.json").read_text()


def test_a_save_goes_on_without_a_dead_peer(program, other):
    peers = [*peer("dies", program), *peer("lives", other)]
    with Recorder("--when-full", "overwrite", *peers) as recorder:
        other.do("tick 2")
        os.kill(agent_pid("dies"), signal.SIGKILL)
        weft("save")
        weft("save")
        recorder.stop()
    for recording in ("trace.weft/saves/1", "trace.weft/saves/2", "trace.weft"):
        assert numbers(events(recording, status=3)) == [0, 1]


def test_max_size_is_for_all_the_machines(program):
    with Recorder("--max-size", "2M", "--when-full", "block", *peer("db", program)) as recorder:
        program.do("tick 300000")
        recorder.stop()
    assert sum(file.stat().st_size for file in Path("trace.weft").rglob("*")) <= 2 << 20
    counts = stats()
    assert counts["lost"] > 0 and counts["events"] + counts["lost"] == 300000


@pytest.mark.parametrize(
    "options, message",
    [
        (["--via", "false"], "--via 'false': the command ended with status 1"),
        (["--via", "yes"], "must run weft there"),
        (["--via", LOCAL.format("a"), "--attach", "4194303"], "there is no process 4194303"),
        (["--via", "false", "--name", "../up"], "cannot be the name"),
        (["--via", "false", "--name", "a", "--via", "false", "--name", "a"], "given twice"),
        (["--via", "false", "-b", "100"], "--via 'false': -b applies to kernel events"),
        (["--via", "false", "-F"], "goes before -A and --via"),
        (["--via", "false", "-o", "t.dat"], "holds one machine"),
        (["--via", "false", "--max-size", "1M"], "1M for each machine"),
        (["--tsync-interval", "5"], "needs -A or --via"),
    ],
)
def test_a_peer_that_cannot_be_recorded_stops_all_before_it_begins(options, message):
    record_script("tick 1\n")
    assert message in record(*options, "--", "touch", "ran", status=125).stderr
    assert not Path("ran").exists() and numbers(events()) == [0]


def test_tcp_serves_its_client_alone(program):
    command = [WEFT, "agent", "-N", "127.0.0.1", "-p", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as agent:
        try:
            port = int(agent.stderr.readline().split()[-1])
            assert "not encrypted" in agent.stderr.readline()
            with socket.create_connection(("127.0.0.1", port), 60, ("127.0.0.2", 0)) as stranger:
                assert stranger.recv(1) == b""
            assert "refused a connection from 127.0.0.2" in agent.stderr.readline()
            for first in (0, 2):
                Path("trace.weft/peers.json").unlink(missing_ok=True)
                with Recorder("-A", f"127.0.0.1:{port}", "--attach", program.pid) as recorder:
                    program.do("tick 2")
                    recorder.stop()
                assert numbers(events()) == [first, first + 1]
        finally:
            agent.terminate()
    assert agent.returncode == 0


def test_an_agent_on_ipv6_and_a_port_that_is_taken(program):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("no IPv6 loopback")
    command = [WEFT, "agent", "-N", "[::1]", "-p"]
    with subprocess.Popen([*command, "0"], stderr=subprocess.PIPE, text=True) as agent:
        try:
            port = int(agent.stderr.readline().split()[-1])
            assert "choose a port with -p" in run(*command, port, status=1).stderr
            with Recorder("-A", f"[::1]:{port}", "--attach", program.pid) as recorder:
                program.do("tick 2")
                recorder.stop()
        finally:
            agent.terminate()
    assert numbers(events()) == [0, 1]


@needs_static_agent
@needs_root
def test_the_static_agent_needs_nothing_but_proc_and_shared_memory(program):
    for name in ("bin", "proc", "dev/shm"):
        Path("bare", name).mkdir(parents=True)
    run("cp", STATIC_AGENT, "bare/bin")
    mounts = "mount --bind /proc bare/proc; mount --bind /dev/shm bare/dev/shm"
    via = f"unshare --mount sh -ec '{mounts}; exec chroot bare /bin/\"$@\"' -"
    with Recorder("--via", via, "--attach", program.pid) as recorder:
        program.do("tick 2")
        recorder.stop()
    assert numbers(events()) == [0, 1]
