"""The server of `weft view` as a server: whom it answers, and what it refuses."""

import contextlib
import os
import pty
import re
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest
from recordings import wait_until
from support import ROOT, WEFT, needs_root, run, weft
from timelines import begin, end, event, write_recording
from viewing import Viewer, viewing

STREAMS = {0: [begin(0, "a:span"), event(5, "a:secret", n=1), end(10, "a:span")]}


@pytest.fixture(scope="module")
def viewer(tmp_path_factory):
    with viewing(write_recording(tmp_path_factory.mktemp("view") / "trace.weft", STREAMS)) as one:
        yield one


def test_it_listens_on_loopback_alone(viewer):
    tables = Path("/proc/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    own = {os.path.basename(fd.resolve()) for fd in Path(f"/proc/{viewer.pid}/fd").iterdir()}
    listening = [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]
    assert listening == [f"0100007F:{viewer.port:04X}"]


def test_each_run_has_its_own_token(viewer):
    with viewing(write_recording("trace.weft", STREAMS)) as other:
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[0-9a-f]{32}/", other.address)
        assert other.get(other.prefix).status == 200
        assert other.get(viewer.prefix).status == 403


def test_nothing_is_served_without_the_whole_token(viewer):
    token = viewer.prefix.strip("/")
    wrong = token[:-1] + ("0" if token[-1] != "0" else "1")
    for prefix in ["/", "//", f"/{token[:-1]}/", f"/{wrong}/", f"/{token}0/", f"/x/{token}/"]:
        for path in ["", "index.html", "api/status", f"api/tracks?token={token}"]:
            response = viewer.get(prefix + path)
            assert (response.status, token.encode() in response.body) == (403, False)
    assert viewer.get(f"/{token}").getheader("Location") == viewer.prefix


@pytest.mark.parametrize(
    "host, status",
    [(host, 200) for host in ("127.0.0.1", "localhost:1", "LocalHost:65535", "[::1]:8080")]
    + [(host, 403) for host in ("example.com", "localhost.example.com:80", "127.0.0.1.example.com")]
    + [(host, 403) for host in ("", "localhost:", "localhost:80@example.com", "127.0.0.10")],
)
def test_the_host_header_must_name_loopback(viewer, host, status):
    assert viewer.get(viewer.prefix + "api/status", Host=host).status == status


def test_another_page_may_not_ask(viewer):
    path = viewer.prefix + "api/status"
    assert viewer.get(path, Origin=f"http://127.0.0.1:{viewer.port}").status == 200
    for origin in ("http://example.com", "http://127.0.0.1:1", "null"):
        assert viewer.get(path, Origin=origin).status == 403


def test_it_works_through_a_forwarded_port(viewer):
    def copy(source, sink):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)

    def forward():
        with listener.accept()[0] as near, viewer.connect() as far:
            back = threading.Thread(target=copy, args=(far, near))
            back.start()
            copy(near, far)
            back.join()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        relay = threading.Thread(target=forward, daemon=True)
        relay.start()
        forwarded = Viewer(f"http://127.0.0.1:{listener.getsockname()[1]}{viewer.prefix}")
        assert forwarded.ask("status")["events"] == 3
        forwarded.connection.close()
        relay.join()


def test_the_page_is_served_as_it_was_written(viewer):
    page = ROOT / "src/view/page"
    types = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
    assert viewer.get(viewer.prefix).body == (page / "index.html").read_bytes()
    for file in page.iterdir():
        response = viewer.get(viewer.prefix + file.name)
        assert response.body == file.read_bytes()
        assert response.getheader("Content-Type").startswith(types.get(file.suffix, "image/svg"))


def test_no_other_file_is_served(viewer):
    own = Path("private.html").resolve()
    own.write_text("private")
    climb = "../" * 12
    for path in [own, f"{climb}{own}", f"{climb.replace('.', '%2e')}{own}", "weft.json", "api/"]:
        assert viewer.get(f"{viewer.prefix}{path}").status == 404


def test_every_response_has_a_strict_policy(viewer):
    for path in (viewer.prefix, viewer.prefix + "api/status", viewer.prefix + "none", "/"):
        response = viewer.get(path)
        policy = response.getheader("Content-Security-Policy")
        rules = dict(rule.split(" ", 1) for rule in policy.split("; "))
        assert rules.pop("require-trusted-types-for") == "'script'"
        assert rules["default-src"] == rules["frame-ancestors"] == rules["base-uri"] == "'none'"
        assert set(rules.values()) == {"'none'", "'self'"}
        assert response.getheader("X-Content-Type-Options") == "nosniff"
        assert response.getheader("Referrer-Policy") == "no-referrer"
        assert response.getheader("Access-Control-Allow-Origin") is None


GOOD = "GET {}api/status HTTP/1.1\r\nHost: localhost\r\n"
REQUESTS = {
    "good": (GOOD + "\r\n", 200),
    "endless line": ("GET /" + "a" * 50_000, 414),
    "endless header": (GOOD + "X: " + "a" * 50_000, 431),
    "endless headers": (GOOD + "X: a\r\n" * 8000, 431),
    "huge body": (GOOD + "Content-Length: 99999999999999999999\r\n\r\nabc", 413),
    "chunks": (GOOD + "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n", 413),
    "post": (GOOD.replace("GET", "POST") + "\r\n", 405),
    "no host": ("GET {} HTTP/1.1\r\n\r\n", 400),
    "two hosts": (GOOD + "Host: localhost\r\n\r\n", 400),
    "proxy": (GOOD.replace("{}", "http://localhost{}") + "\r\n", 403),
    "version": (GOOD.replace("1.1", "2.0") + "\r\n", 505),
    "bare line ends": (GOOD.replace("\r", "") + "Origin: null\n\n", 403),
    "no colon": (GOOD + "header\r\n\r\n", 400),
    "folded": (GOOD + " X: a\r\n\r\n", 400),
    "nul": (GOOD.replace("status", "sta\0tus") + "\r\n", 404),
    "escaped nul": (GOOD.replace("status", "status?a=%00") + "\r\n", 400),
    "twice": (GOOD.replace("status", "status?a=1&a=2") + "\r\n", 400),
    "binary": ("\x16\x03\x01\x02\x00\r\n\r\n", None),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_huge_or_malformed_request_is_refused(viewer, name):
    text, status = REQUESTS[name]
    assert viewer.send_raw(text.replace("{}", viewer.prefix).encode()) == status
    assert viewer.ask("status")["events"] == 3


def test_bad_parameters_are_refused_and_extreme_ones_are_answered(viewer):
    thread = viewer.track(kind="thread")
    span = {"name": "a:span", "begin": 0, "duration": 10}
    region = {"name": "a:span", "from": 0, "to": 10, "least": 0, "most": 20}
    questions = [
        ("window", {"tracks": thread, "from": 0, "to": 10, "pixels": 100, "patient": 1}),
        ("item", {"track": thread, "lane": "spans", "row": 0, "time": 1, "tolerance": 1}),
        ("wakeups", {"track": thread, "from": 0, "to": 10}),
        ("search", {"filter": "a:secret", "direction": "next", "time": 0}),
        ("search", {"filter": "a:secret", "direction": "previous", "cursor": "9.0"}),
        ("histogram", {"name": "a:span"}),
        ("span", span),
        ("why", span),
        ("sync", {"track": thread}),
        ("neighbour", {"track": thread, "lane": "spans", "row": 0, "time": 1, "direction": "next"}),
        ("item", {"track": thread, "lane": "stack", "time": 1, "tolerance": 1}),
        ("loss", {"time": 0}),
        ("span_around", {"name": "a:span", "track": thread, "time": 1}),
        ("matches", {"filter": "a:secret", "cursor": "9.0"}),
        ("groups", {"by": "tid"}),
        ("group_slowest", {"name": "a:span", "by": "tid", "label": "tid=7", "duration": 10}),
        ("region", region),
        ("region_flame", region),
        ("flame", {"scopes": f"{thread}:0:10"}),
    ]
    for route, good in questions:
        viewer.ask(route, **good)
        for key in good:
            if key != "patient":
                viewer.ask(route, 400, **{name: good[name] for name in good if name != key})
            for value in ["nan", "1x", "%00"] if isinstance(good[key], int) else []:
                viewer.ask(route, 400, **{**good, key: value})
            others = "&".join(f"{name}={good[name]}" for name in good if name != key)
            for value in [
                "",
                -1,
                2**32,
                2**63 - 1,
                -(2**63),
                "1e300",
                "-1e300",
                f"{2**63 - 1}.0",
            ]:
                response = viewer.get(f"{viewer.prefix}api/{route}?{others}&{key}={value}")
                assert response.status in (200, 400, 404), (route, key, value)
    viewer.ask("window", tracks=thread, from_="-1e300", to="1e300", pixels=1)
    assert (
        "8192" in viewer.ask("window", 400, tracks=thread, from_=0, to=1, pixels=10**9)["error"]
    )
    deep = "a:secret: " + "(" * 2000 + "n == 1" + ")" * 2000
    viewer.ask("search", 400, filter=deep, direction="next", time=0)


def test_idle_connections_do_not_lock_the_user_out():
    with viewing(write_recording("trace.weft", STREAMS)) as own, contextlib.ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(own.connect()).sendall(b"GET /")
        assert own.send_raw((GOOD.format(own.prefix) + "\r\n").encode()) == 200


def test_strangers_do_not_push_the_page_s_connection_out():
    with viewing(write_recording("trace.weft", STREAMS)) as own, contextlib.ExitStack() as stack:
        for _ in range(100):
            stranger = stack.enter_context(own.connect())
            stranger.sendall((GOOD.format("/") + "\r\n").encode())
            assert stranger.recv(1)
        own.connection.request("GET", own.prefix + "api/status")
        assert own.connection.getresponse().status == 200


def test_only_view_loads_the_web_server(viewer):
    assert "libmicrohttpd" in Path(f"/proc/{viewer.pid}/maps").read_text()
    assert "libmicrohttpd" not in run("ldd", WEFT).stdout


def test_a_port_can_be_chosen_and_a_taken_one_is_explained(viewer):
    write_recording("trace.weft", STREAMS)
    error = weft("view", "--port", viewer.port, status=1).stderr
    assert f"127.0.0.1:{viewer.port}: Address already in use" in error and "--port" in error
    assert "not a port" in weft("view", "--port", 65536, status=2).stderr


@contextlib.contextmanager
def viewing_with_browser(terminal=True, display=":0"):
    write_recording("trace.weft", STREAMS)
    Path("xdg-open").write_text('#!/bin/sh\necho "$1" >opening && /bin/mv opening opened\n')
    Path("xdg-open").chmod(0o755)
    reading, writing = pty.openpty() if terminal else os.pipe()
    variables = {**os.environ, "PATH": str(Path.cwd()), "DISPLAY": display, "WAYLAND_DISPLAY": ""}
    with subprocess.Popen([WEFT, "view"], stdout=writing, env=variables) as process:
        os.close(writing)
        try:
            with open(reading) as output:
                own = Viewer(output.readline().strip())
                own.wait()
                yield own
                process.send_signal(signal.SIGTERM)
                assert process.wait(120) == 0
        finally:
            process.kill()


def opened_path():
    wait_until(Path("opened").exists, "the browser")
    return Viewer(Path("opened").read_text().strip()).prefix


@pytest.mark.parametrize("terminal, display", [(True, ""), (False, ":0")])
def test_a_browser_opens_only_for_a_person_with_a_screen(terminal, display):
    with viewing_with_browser(terminal, display):
        pass
    assert not Path("opened").exists()


def test_the_browser_gets_a_ticket_that_works_once():
    with viewing_with_browser() as own:
        ticket = opened_path()
        assert own.prefix.strip("/") not in ticket
        assert own.get(ticket).getheader("Location") == own.prefix
        assert own.get(ticket).status == 403


@needs_root
def test_another_user_who_sees_the_ticket_cannot_use_it():
    with viewing_with_browser() as own:
        ticket = opened_path()
        os.seteuid(65534)
        try:
            others = socket.socket()
        finally:
            os.seteuid(0)
        with others:
            others.connect(("127.0.0.1", own.port))
            others.sendall(f"GET {ticket} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            with others.makefile("rb") as answer:
                assert answer.readline().split()[1] == b"403"
        assert own.get(ticket).status == 303
