import signal
import socket
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from rolloutdiff.cli.view import _open_browser
from rolloutdiff.viewer.app import PAGES
from tests.cli.helpers import run, write_rows
from tests.viewer.helpers import gushing_rows, serving

PATHS = [*PAGES, "viewer.js", "version", "nothing"]


@pytest.mark.parametrize("token", [None, "", "wrong", "é"])
def test_nothing_is_served_without_the_token(viewer, token):
    for path in PATHS:
        response = viewer.client.get(f"/{path}", query_string={"token": token})
        assert response.status_code == 403 and "Use the address" in response.text
        assert viewer.site.token not in response.text and "gushing" not in response.text


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("other.example", 403),
        ("127.0.0.1.example", 403),
        ("localhost:1@other.example", 403),
        ("localhost:9000", 200),
        ("127.0.0.1", 200),
    ],
)
def test_only_its_own_host_is_answered(viewer, host, status):
    response = viewer.client.get(f"/version?token={viewer.site.token}", headers={"Host": host})
    assert response.status_code == status


def test_a_page_may_load_nothing_from_elsewhere_and_leaks_no_address(viewer):
    headers = viewer.client.get(f"/?token={viewer.site.token}").headers
    assert "default-src 'none'; script-src 'self';" in headers["Content-Security-Policy"]
    assert headers["Referrer-Policy"] == "no-referrer"


def test_nothing_can_be_posted(viewer):
    assert viewer.client.post(f"/rollouts?token={viewer.site.token}").status_code == 405


def test_no_parameter_is_taken_for_a_file_or_for_sql(viewer, tmp_path):
    file = tmp_path / "note.txt"
    file.write_text("not for the browser")
    names = ("id", "has", "text", "sort", "env", "steps", "metric", "where", "track")
    for value in (str(file), f"text:' or (from read_text('{file}')) --"):
        for path, name in [("rollout", "id"), ("group", "id"), *(("rollouts", n) for n in names)]:
            query = {name: value, "token": viewer.site.token}
            response = viewer.client.get(f"/{path}", query_string=query)
            assert response.status_code < 500 and "not for the browser" not in response.text
    viewer.get(f"static/..{file}", 404)


def test_a_busy_port_is_told_before_the_dump_is_read():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        outcome = run("view", "no-such-dump", "--port", port, "--no-browser")
    assert outcome.status == 2 and f"Port {port} is in use" in outcome.err


def test_the_command_serves_on_loopback_writes_nothing_and_stops_on_ctrl_c(tmp_path):
    dump = write_rows(tmp_path / "run.jsonl", gushing_rows([1]))
    before = dump.read_bytes()
    with serving(tmp_path, "--port", 0) as (process, address):
        with build_opener(ProxyHandler({})).open(address) as response:
            assert b"56 rollouts" in response.read()
        sockets = psutil.Process(process.pid).net_connections()
        assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=30)
    assert (process.returncode, out) == (0, "") and "Traceback" not in err
    assert list(tmp_path.iterdir()) == [dump] and dump.read_bytes() == before


def test_the_token_is_on_no_browsers_command_line(monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", lambda address: opened.append(address) or True)
    _open_browser("http://127.0.0.1:8642/?token=s3cr3t")
    page = Path(opened[0].removeprefix("file://"))
    assert "s3cr3t" not in opened[0] and "token=s3cr3t" in page.read_text()
    assert not page.stat().st_mode & 0o077
