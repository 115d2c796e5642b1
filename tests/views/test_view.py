"""`rexec view`. The browser connects nowhere: the test carries its requests to the server."""

import http.client
import os
import re
import socket
import stat
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from harness import REXEC, ROOT
from harness.browser import chromium
from harness.folder import wait_until
from harness.trace import query
from playwright.sync_api import expect

NO_DESKTOP = dict.fromkeys(
    ["DISPLAY", "WAYLAND_DISPLAY", "BROWSER", "SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY"], ""
)


class Server:
    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().strip()
        assert self.url, process.stderr.read()
        self.port, self.path = urlsplit(self.url).port, urlsplit(self.url).path

    def get(self, path, method="GET", **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return response.status, dict(response.getheaders()), response.read()

    def stop(self):
        """Returns what it has said."""
        self.process.terminate()
        return self.process.communicate()[1]


@contextmanager
def serving(here, *options, **env):
    with here.start(REXEC, "view", *options, env=NO_DESKTOP | env) as process:
        try:
            yield Server(process)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def ui_folder():
    command = [ROOT / "scripts/perfetto-sql", "--ui-dir"]
    return Path(subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip())


@pytest.mark.parametrize("is_local", [False, True], ids=["public", "local"])
def test_the_button_hands_the_trace_to_perfetto(phases, ui_folder, is_local):
    """The offline copy of the UI also stands in for the public one."""
    options = ["--perfetto", ui_folder] if is_local else []
    with serving(phases, *options) as server, chromium() as browser:
        secret, told = server.path.strip("/"), []

        def answer(route):
            url = urlsplit(route.request.url)
            file = ui_folder / (url.path.lstrip("/") or "index.html")
            if url.netloc == f"127.0.0.1:{server.port}":
                status, headers, body = server.get(url.path)
                return route.fulfill(status=status, headers=headers, body=body)
            told.append(f"{route.request.url} {route.request.headers}")
            if url.netloc == "ui.perfetto.dev" and file.is_file() and not is_local:
                return route.fulfill(path=file)
            return route.abort()

        context = browser.new_context(service_workers="block")
        context.set_default_timeout(150_000)
        context.route("**/*", answer)
        page = context.new_page()
        page.goto(server.url)
        expect(page.locator("#activity svg")).to_be_visible()
        expect(page.locator("#source")).to_contain_text("MPI_Barrier(MPI_COMM_WORLD)")
        with context.expect_page() as opened:
            page.get_by_role("button", name="Open the trace in Perfetto").click()
        ui = opened.value
        ui.wait_for_function("() => window.app?.trace && !app.isLoadingTrace", polling=200)
        count = """async () => (await app.trace.engine.query(
            "select count(*) as n from slice where name = 'MPI_Barrier'")).firstRow({n: 0}).n"""
        assert ui.evaluate(count) == 8
        expect(page.locator("#trace-status")).to_be_empty()
        assert is_local or (secret not in " ".join(told) + ui.evaluate("document.referrer"))


def test_only_the_secret_opens_it(phases, here):
    (here / "ui").mkdir()
    (here / "ui/index.html").write_text("the UI")
    (here / "private").write_text("private")
    (here / "ui/link").symlink_to(here / "private")
    with serving(phases, "--perfetto", here / "ui") as server, serving(phases) as other:
        path = server.path
        assert re.fullmatch(r"/[0-9a-f]{32}/", path) and path != other.path
        status, headers, page = server.get(path)
        assert status == 200 and b"checkpoint" in page and "Set-Cookie" not in headers
        assert server.get(path + "perfetto/")[2] == b"the UI"
        assert server.get(path + "?a=b", Host="localhost:8000")[2] == page
        assert server.get(path, "HEAD")[::2] == (200, b"")
        assert server.get(path, "POST")[0] == 405

        wrong = [
            "/",
            "//",
            "/rexec.pftrace",
            "/perfetto/",
            other.path,
            path[:-2] + "/",
            "/x/.." + path,
        ]
        refusals = [server.get(it) for it in wrong]
        hosts = [
            "rebound.invalid",
            f"127.0.0.1.invalid:{server.port}",
            "localhost:80@a.invalid",
            "",
        ]
        refusals += [server.get(path, Host=host) for host in hosts]
        assert {status for status, _, _ in refusals} == {403}
        assert path[1:-1] not in repr(refusals)
        outside = ["../private", "%2e%2e/private", "link", str(here / "private")]
        for name in [*(f"perfetto/{it}" for it in outside), "rexec.data/latest/symbols", "../"]:
            assert server.get(path + name)[0] == 404

        tables = [Path(f"/proc/net/{it}") for it in ("tcp", "tcp6")]
        rows = [
            line.split() for it in tables if it.exists() for line in it.read_text().splitlines()
        ]
        listening = [
            it[1] for it in rows if it[3] == "0A" and it[1].endswith(f":{server.port:04X}")
        ]
        assert listening == [f"0100007F:{server.port:04X}"]


def test_bad_clients_do_not_stop_it(phases):
    with serving(phases) as server:
        silent = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(100)]
        with socket.create_connection(("127.0.0.1", server.port)) as garbled:
            garbled.sendall(b"\0\xff\r\n\r\n")
            assert garbled.recv(100).startswith(b"HTTP/1.1 400")
        with socket.create_connection(("127.0.0.1", server.port)) as hasty:
            hasty.sendall(f"GET {server.path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        assert server.get(server.path)[0] == 200
        assert (
            "cannot listen on port" in phases.rexec("view", "--port", server.port, status=1).stderr
        )
        for connection in silent:
            connection.close()


def test_the_browser_gets_the_secret_from_a_private_file(phases, here):
    (here / "xdg-open").write_text(
        f'#!/bin/sh\ncd {here.path}; echo "$@" > draft; mv draft words\n'
    )
    (here / "xdg-open").chmod(0o755)
    with serving(phases, DISPLAY=":99", PATH=f"{here.path}:{os.environ['PATH']}") as server:
        wait_until((here / "words").exists)
        file = Path((here / "words").read_text().strip())
        assert server.path[1:-1] not in str(file) and server.url in file.read_text()
        assert [stat.S_IMODE(it.stat().st_mode) for it in (file, file.parent)] == [0o600, 0o700]
        server.get(server.path)
        assert not file.parent.exists()
        assert "ssh" not in server.stop()


def test_a_login_node_prints_the_tunnel(phases):
    with serving(phases, SSH_CONNECTION="a 1 b 22", DISPLAY=":10", USER="ada") as server:
        forward = f"ssh -L {server.port}:127.0.0.1:{server.port} -N"
        assert f"{forward} ada@{socket.gethostname()}\n" in server.stop()
    with serving(phases, SLURM_SUBMIT_HOST="login.invalid", USER="ada") as server:
        assert f"-J ada@login.invalid ada@{socket.gethostname()}\n" in server.stop()


def test_the_trace_follows_the_selection(phases, steps_begin, here):
    with serving(phases, "--ranks", 1, "--from", steps_begin + 0.001) as server:
        (here / "trace").write_bytes(server.get(server.path + "rexec.pftrace")[2])
    [calls] = query(here / "trace", "select distinct process, name from calls")
    assert {rank for rank, _ in calls} == {"rank 1"}
    assert ("rank 1", "MPI_Barrier") in calls and ("rank 1", "MPI_Init") not in calls


def test_a_run_without_a_timeline_has_no_button(here):
    assert "no recording" in here.rexec("view", status=1).stderr
    here.rexec("-q", "--no-trace", "true")
    assert "no index.html" in here.rexec("view", "--perfetto", ".", status=1).stderr
    with serving(here) as server:
        assert b"open-trace" not in server.get(server.path)[2]
        assert server.get(server.path + "rexec.pftrace")[0] == 404
