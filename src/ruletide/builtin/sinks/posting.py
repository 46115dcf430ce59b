"""HTTP requests that get the receiver's answer even if it stops reading the body."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection, InvalidURL
from ssl import SSLCertVerificationError
from typing import Any, NamedTuple
from urllib.error import URLError
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request

from ruletide.hooks.timeouts import drain_seconds, limit_unsent
from ruletide.model.errors import OptionError

_BYTES_READ = 1 << 14
#: Seconds in which to read an answer that has come already, if one has.
_BRIEF_TIMEOUT = 0.1


class Answer(NamedTuple):
    status: int
    location: str
    retry_after: str
    start: str  #: of its body, unless it is a success


def post(url: str, headers: dict[str, str], pieces: Iterable[bytes], timeout: float) -> Answer:
    """It follows no redirect. It raises `OptionError` for a failure that no retry can cure."""
    opener = OpenerDirector()
    for handler in ProxyHandler(), _Handler(), _SecureHandler():
        opener.add_handler(handler)
    try:
        answer = opener.open(Request(url, pieces, headers), timeout=timeout)
    except (InvalidURL, ValueError):  # its text would quote the secret
        raise OptionError("it has a character that HTTP does not allow there") from None
    except URLError as error:
        if isinstance(error.reason, SSLCertVerificationError):
            raise OptionError(str(error.reason)) from None
        raise
    with answer:
        start = b""
        if answer.status >= 300:
            with suppress(OSError, HTTPException):
                start = answer.read(_BYTES_READ)
    location, retry_after = (answer.headers.get(name, "") for name in ("Location", "Retry-After"))
    return Answer(answer.status, location, retry_after, start.decode(errors="replace"))


class _Connection(HTTPConnection):
    def request(self, method: str, url: str, body: Any, headers: Any, **keywords: Any) -> None:  # type: ignore[override]
        self.connect()
        limit_unsent(self.sock)
        try:
            super().request(method, url, body, headers, **keywords)
        except OSError:
            # A receiver may answer 413 and read no more. If it gave no answer, reading one fails.
            self.sock.settimeout(_BRIEF_TIMEOUT)
        else:
            size = int(headers["Content-Length"])
            assert self.timeout
            self.sock.settimeout(self.timeout + drain_seconds(size))


class _SecureConnection(_Connection, HTTPSConnection):
    pass


class _Handler(HTTPHandler):
    def http_open(self, request: Request) -> HTTPResponse:
        return self.do_open(_Connection, request)


class _SecureHandler(HTTPSHandler):
    def https_open(self, request: Request) -> HTTPResponse:
        return self.do_open(_SecureConnection, request)
