"""Who may ask."""

from __future__ import annotations

import hmac
import re
from typing import Any

from litestar.connection import ASGIConnection
from litestar.exceptions import NotAuthorizedException, PermissionDeniedException
from litestar.handlers import BaseRouteHandler
from litestar.types import Guard

from ruletide.service.http.address import is_loopback

Connection = ASGIConnection[Any, Any, Any, Any]


def guard_for(token: str | None) -> Guard:
    async def guard(connection: Connection, handler: BaseRouteHandler) -> None:
        if handler.opt.get("holds_no_data"):
            return
        if token is None:
            _check_local(connection)
        else:
            _check_bearer(connection, token)

    return guard


def _check_local(connection: Connection) -> None:
    """With no token, keep out the pages of other sites that are open in a browser here."""
    host = re.sub(r":\d+$", "", connection.headers.get("host", "")).strip("[]")
    if not is_loopback(host):  # DNS rebinding
        raise PermissionDeniedException("with no token, the Host must be localhost or 127.0.0.1")
    if connection.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        raise PermissionDeniedException("with no token, pages of other sites may not call this")


def _check_bearer(connection: Connection, token: str) -> None:
    scheme, _, given = connection.headers.get("authorization", "").partition(" ")
    if not (hmac.compare_digest(given.encode(), token.encode()) and scheme.lower() == "bearer"):
        raise NotAuthorizedException(
            "the token is missing or wrong; send it as 'Authorization: Bearer TOKEN'",
            headers={"WWW-Authenticate": "Bearer"},
        )
