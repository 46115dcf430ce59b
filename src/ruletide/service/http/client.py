"""Asking a running process for its rules."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec

from ruletide.model.errors import OptionError, RuletideError
from ruletide.results.snapshot import Snapshot
from ruletide.service.http.address import check_token

_CONNECTIONS = {"http": HTTPConnection, "https": HTTPSConnection}
_TIMEOUT_SECONDS = 600


class _Refusal(msgspec.Struct):
    error: str


def fetch_snapshots(url: str, options: Mapping[str, Any], token: str | None) -> list[Snapshot]:
    """One for each group. No proxy or redirect is followed, so the token goes only to that host."""
    status, body = _get(url, f"/snapshot?{urlencode(options, doseq=True)}", token)
    try:
        if status == 200:
            grouped = body.startswith(b"[")
            each = msgspec.json.decode(body, type=list[msgspec.Raw]) if grouped else [body]
            return [Snapshot.from_json(bytes(text)) for text in each]
        reason = msgspec.json.decode(body, type=_Refusal).error
    except ValueError:
        raise RuletideError(f"what answers there is not ruletide (HTTP status {status})") from None
    if status == 401:
        raise OptionError("the token is missing or wrong; set RULETIDE_TOKEN, or pass --token")
    raise (OptionError if status in (400, 422) else RuletideError)(reason)


def _get(url: str, path: str, token: str | None) -> tuple[int, bytes]:
    headers = {}
    if token:
        check_token(token)
        headers["Authorization"] = f"Bearer {token}"
    try:
        parts = urlsplit(url)
        if parts.query or parts.username or not parts.hostname:
            raise ValueError
        connection = _CONNECTIONS[parts.scheme](parts.netloc, timeout=_TIMEOUT_SECONDS)
    except (KeyError, ValueError, HTTPException):  # the URL may hold a secret, so it is not shown
        raise OptionError("the URL is the process's own, such as http://127.0.0.1:8000") from None
    try:
        with closing(connection):
            root = parts.path.rstrip("/").removesuffix("/snapshot")
            connection.request("GET", root + path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read()
    except (OSError, HTTPException) as error:
        raise RuletideError(f"no answer from {parts.netloc}: {error}") from None
