import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sklearn_bop.datasets._download import RemoteFile


class Handler(BaseHTTPRequestHandler):
    """Serve `server.files`, after acting out each of `server.faults` once."""

    def do_GET(self):
        self.server.requests.append(self.path)
        fault = self.server.faults.pop(0) if self.server.faults else None
        body = self.server.files.get(self.path)
        if fault == "silent":
            self.server.closing.wait()
        elif isinstance(fault, int) or body is None:
            self.send_error(fault or 404)
        else:
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write({"cut": body[:5], "corrupt": body[::-1]}.get(fault, body))

    def log_message(self, *args):
        pass


@pytest.fixture
def publish(server):
    """Put a file on the loopback server, and return its description."""

    def put(name, content):
        server.files[f"/{name}"] = content
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        return RemoteFile(name, url, sha256(content).hexdigest())

    return put


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.requests = {}, [], []
        server.closing = threading.Event()
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.closing.set()
        server.shutdown()
        thread.join()
