"""An HTTP POST that gets the response even if the receiver stops reading the body.

It is apart from the webhook sink because `urllib.request` is slow to import.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection, InvalidURL
from ssl import SSLCertVerificationError
from time import time
from typing import Any, NamedTuple
from urllib.error import URLError
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request

from ruletide.model.errors import OptionError
from ruletide.write_timeouts import drain_timeout_s, limit_unsent_bytes

_MAX_RESPONSE_BYTES = 1 << 14
#: How long to wait for a response after the receiver has stopped reading the request.
_EARLY_RESPONSE_TIMEOUT_S = 0.1


class PostResponse(NamedTuple):
    """The parts of an HTTP response that the webhook sink acts on."""

    status: int
    location: str
    retry_after_s: float
    body_start: str  #: empty for a success


def post(url: str, headers: dict[str, str], body: Iterable[bytes], timeout: float) -> PostResponse:
    """Post a body and return the response, without following any redirect.

    Raises `OptionError` for a failure that no retry can cure.
    """
    opener = OpenerDirector()
    for handler in ProxyHandler(), _Handler():
        opener.add_handler(handler)
    try:
        response = opener.open(Request(url, body, headers), timeout=timeout)
    except (InvalidURL, ValueError):  # its text would quote the secret
        raise OptionError("it has a character that HTTP does not allow there") from None
    except URLError as error:
        if isinstance(error.reason, SSLCertVerificationError):
            raise OptionError(str(error.reason)) from None
        raise
    with response:
        body_start = b""
        if response.status >= 300:
            with suppress(OSError, HTTPException):
                body_start = response.read(_MAX_RESPONSE_BYTES)
    location = response.headers.get("Location", "")
    retry_after = _parse_retry_after(response.headers.get("Retry-After", ""))
    return PostResponse(response.status, location, retry_after, body_start.decode(errors="replace"))


def _parse_retry_after(retry_after: str) -> float:
    """Return the seconds that a `Retry-After` number or date asks for, or 0 if invalid."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(retry_after):
            return max(0, mktime_tz(date) - time())
    return 0


class _Connection(HTTPConnection):
    """A connection whose timeout measures progress, and which survives an early response."""

    def request(self, method: str, url: str, body: Any, headers: Any, **keywords: Any) -> None:  # type: ignore[override]
        self.connect()
        limit_unsent_bytes(self.sock)
        try:
            super().request(method, url, body, headers, **keywords)
        except OSError:
            # A receiver may answer 413 and read no more. If it sent nothing, the read fails.
            self.sock.settimeout(_EARLY_RESPONSE_TIMEOUT_S)
        else:
            size = int(headers["Content-Length"])
            assert self.timeout
            self.sock.settimeout(self.timeout + drain_timeout_s(size))


class _SecureConnection(_Connection, HTTPSConnection):
    """A `_Connection` over TLS."""


class _Handler(HTTPHandler, HTTPSHandler):
    """Makes urllib use `_Connection` and `_SecureConnection`."""

    def http_open(self, request: Request) -> HTTPResponse:
        return self.do_open(_Connection, request)

    def https_open(self, request: Request) -> HTTPResponse:
        return self.do_open(_SecureConnection, request)
