"""A loopback server, and child interpreters."""

import json
import os
import subprocess
import sys
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

PATIENCE = 60


class Handler(BaseHTTPRequestHandler):
    """Echoes each request as JSON. `/status/N` has that status, and `/hold` waits for `release`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        is_json = self.headers.get("content-type") == "application/json"
        echo = {
            "method": self.command,
            "path": self.path,
            "headers": {name.lower(): value for name, value in self.headers.items()},
            "body": body,
            "json": json.loads(body) if is_json else None,
        }
        with self.server.changed:
            self.server.seen.append(echo)
            self.server.changed.notify_all()
        if self.path.startswith("/hold"):
            self.server.release.wait(PATIENCE)
        reply = self.server.replies.get(self.path, json.dumps(echo)).encode()
        self.send_response(int(self.path[8:11]) if self.path.startswith("/status/") else 200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen = []
        self.replies = {}
        self.changed = threading.Condition()
        self.release = threading.Event()

    def wait_for(self, count):
        with self.changed:
            assert self.changed.wait_for(lambda: len(self.seen) >= count, PATIENCE)

    def paths(self):
        return sorted(request["path"] for request in self.seen)

    def handle_error(self, *_):
        """Clients hang up on purpose."""


@pytest.fixture
def server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.release.set()
        server.shutdown()


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def python(server):
    """Starts an interpreter on some code, which has `reqflow` and the server's `URL`."""
    children = []

    def start(code, **options):
        prelude = (
            "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
            f"import asyncio, os, reqflow, sys, threading; URL = {server.url!r}\n"
        )
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-u", "-c", prelude + textwrap.dedent(code)]
        children.append(subprocess.Popen(command, **pipes | options))
        return children[-1]

    yield start
    for child in children:
        with child:
            child.kill()
