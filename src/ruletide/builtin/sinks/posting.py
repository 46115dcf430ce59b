"""HTTP requests that get the receiver's answer even if it stops reading the body."""

from __future__ import annotations

from contextlib import suppress
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request


def new_opener() -> OpenerDirector:
    """It follows no redirect, which would turn a POST into a GET and lose the body."""
    opener = OpenerDirector()
    for handler in ProxyHandler(), _Handler(), _SecureHandler():
        opener.add_handler(handler)
    return opener


class _Connection(HTTPConnection):
    def request(self, *arguments: Any, **keywords: Any) -> None:
        self.connect()
        # A receiver may answer 413 and close at once. If it gave no answer, reading one fails.
        with suppress(OSError):
            super().request(*arguments, **keywords)


class _SecureConnection(_Connection, HTTPSConnection):
    pass


class _Handler(HTTPHandler):
    def http_open(self, request: Request) -> HTTPResponse:
        return self.do_open(_Connection, request)


class _SecureHandler(HTTPSHandler):
    def https_open(self, request: Request) -> HTTPResponse:
        return self.do_open(_SecureConnection, request)
