"""A stand-in for a model's endpoint, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rolloutdiff.commands.endpoint import KEY_VARIABLE
from rolloutdiff.config import SummarizeSettings


def reply(content, tokens=50, finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return 200, json.dumps({"choices": [choice], "usage": {"total_tokens": tokens}})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = {"path": self.path, "headers": str(self.headers), **body}
        self.server.requests.append(request)
        status, text = self.server.answer(request)
        if status is None:
            self.server.released.wait()
            return
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Location", "/elsewhere")
        self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@pytest.fixture
def model_server(tmp_path, monkeypatch):
    """Set its `answer` to a function from a request to (status, body). A status of None hangs."""
    monkeypatch.setenv("ROLLOUTDIFF_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.released = [], threading.Event()
        server.retry_after = "0"
        server.settings = SummarizeSettings(f"http://127.0.0.1:{server.server_port}/v1", "tiny")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.released.set()
        server.shutdown()
