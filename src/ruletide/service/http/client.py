"""The HTTP client with which the command line asks a running process for its results."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec

from ruletide.model.errors import OptionError, RuletideError
from ruletide.model.option_text import Option, OptionText
from ruletide.results.snapshot import Snapshot
from ruletide.results.snapshot_data import MESSAGE_FIELDS
from ruletide.results.story_json import ComparisonBody
from ruletide.results.story_list import StoryList
from ruletide.service.http.address import check_token

T = TypeVar("T")

#: Asks for the key `option_texts`, which has the parts of each text that mentions options.
OPTION_TEXTS_HEADER = "Ruletide-Option-Texts"
_CONNECTIONS = {"http": HTTPConnection, "https": HTTPSConnection}
_TIMEOUT_S = 600


class _Body(msgspec.Struct):
    """The keys that an error's JSON and a snapshot's share."""

    error: str | None
    option_texts: dict[str, list[str | Option]] = {}


def fetch_snapshots(url: str, options: Mapping[str, Any], token: str | None) -> list[Snapshot]:
    """Return the process's snapshot now, or one for each group, with `options` overriding its own.

    Raises `OptionError` if the URL, the token or the query is refused, and `RuletideError` for any
    other failure.
    """
    return _fetch(url, "/snapshot", options, token, _load_snapshots)


def fetch_comparison(url: str, options: Mapping[str, Any], token: str | None) -> StoryList:
    """Return the stories of a comparison in the process's window. Raises as `fetch_snapshots`."""
    decode = msgspec.json.Decoder(ComparisonBody).decode
    return StoryList(_fetch(url, "/compare", options, token, decode).stories)


def _load_snapshots(body: bytes) -> list[Snapshot]:
    grouped = body.startswith(b"[")
    documents = msgspec.json.decode(body, type=list[msgspec.Raw]) if grouped else [body]
    return [replace(Snapshot.from_json(bytes(d)), **_texts(d)) for d in documents]


def _fetch(
    url: str, route: str, options: Mapping[str, Any], token: str | None, load: Callable[[bytes], T]
) -> T:
    """Load a route's answer. No proxy or redirect is followed, so the token goes to one host."""
    parameters = {name: "" if value is None else value for name, value in options.items()}
    status, body = _get(url, f"{route}?{urlencode(parameters, doseq=True)}", token)
    try:
        if status == 200:
            return load(body)
        reason = _texts(body)["error"]
    except ValueError:
        raise RuletideError(f"what answers there is not ruletide (HTTP status {status})") from None
    if status == 401:
        raise OptionError("the token is missing or wrong; set RULETIDE_TOKEN, or pass --token")
    raise (OptionError if status in (400, 422) else RuletideError)(reason)


def _texts(document: bytes | msgspec.Raw) -> dict[str, Any]:
    """Return a document's `error`, and as `OptionText`s those of its texts that mention options."""
    body = msgspec.json.decode(document, type=_Body)
    known = body.option_texts.keys() & set(MESSAGE_FIELDS)
    return {"error": body.error} | {key: OptionText.of(body.option_texts[key]) for key in known}


def _get(url: str, path: str, token: str | None) -> tuple[int, bytes]:
    """Return the status and the body of a GET request for `path` under `url`."""
    headers = {OPTION_TEXTS_HEADER: "1"}
    if token:
        check_token(token)
        headers["Authorization"] = f"Bearer {token}"
    try:
        parts = urlsplit(url)
        if parts.query or parts.username or not parts.hostname:
            raise ValueError
        connection = _CONNECTIONS[parts.scheme](parts.netloc, timeout=_TIMEOUT_S)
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
