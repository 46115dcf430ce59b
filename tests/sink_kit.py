"""Helpers for the tests of connectors, and receivers that are slow or that refuse."""

import re
import socket
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest
from service_kit import Webhook

from ruletide.hooks.registry import Registry
from ruletide.service.connectors import make_sinks


def sink_at(address):
    return make_sinks(address, Registry())[0]


@contextmanager
def raises_with_flags(kind, match):
    """Like `pytest.raises`, but it matches the message as the command line spells it."""
    with pytest.raises(kind) as raised:
        yield
    message = raised.value.message.render(lambda option: "--" + option.name.replace("_", "-"))
    assert re.search(match, message), message


@contextmanager
def opened(address):
    sink = sink_at(address)
    sink.open()
    try:
        yield sink
    finally:
        sink.close()


class Scripted(Webhook):
    """`answer(path, length)` gives a status, headers and a body. Only a 200 reads the request."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass, self.times = _ScriptedReceiver, []


class _ScriptedReceiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.times.append(time.time())
        length = int(self.headers["Content-Length"])
        status, headers, body = self.server.answer(self.path, length)
        if status == 200:
            self.server.posts.append((self.path, self.headers, self.rfile.read(length)))
        elif length < 10_000:
            self.rfile.read(length)
        self.send_response(status)
        for header in (headers | {"Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class SlowProxy(ThreadingTCPServer):
    """Passes bytes on to a local port at `rate` a second, and stops after `most` of them."""

    daemon_threads = True

    def __init__(self, target, rate, most=float("inf")):
        self.target, self.rate, self.most = target, rate, most
        self.is_closed = threading.Event()
        super().__init__(("127.0.0.1", 0), _Relay)
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def server_bind(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        super().server_bind()

    def close(self):
        self.is_closed.set()
        self.shutdown()
        self.server_close()


class _Relay(BaseRequestHandler):
    def handle(self):
        server, n_bytes = self.server, 0
        with suppress(OSError), socket.create_connection(("127.0.0.1", server.target)) as target:
            threading.Thread(target=self._answer, args=[target], daemon=True).start()
            while data := self.request.recv(1 << 16):
                n_bytes += len(data)
                server.is_closed.wait(None if n_bytes > server.most else len(data) / server.rate)
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def _answer(self, target):
        with suppress(OSError):
            while data := target.recv(1 << 16):
                self.request.sendall(data)
