"""The Litestar application: its routes, who may call them, and how errors are answered."""

from __future__ import annotations

import hmac
import logging
import re
from importlib.metadata import version
from typing import Any

import msgspec
from litestar import Litestar, MediaType, Response
from litestar.connection import ASGIConnection
from litestar.datastructures import MutableScopeHeaders
from litestar.di import Provide
from litestar.exceptions import HTTPException, NotAuthorizedException, PermissionDeniedException
from litestar.handlers import BaseRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme
from litestar.types import Guard, Message, Scope

from ruletide.model.errors import OptionError, RuletideError, TooManyPatterns
from ruletide.query.recommending.request import UnknownGroup
from ruletide.service.http import findings, monitoring, news, recommend, rules, trend
from ruletide.service.http.address import is_loopback
from ruletide.service.http.dashboard import routes as dashboard
from ruletide.service.http.limits import AnyRequest
from ruletide.service.http.snapshot_cache import SnapshotCache
from ruletide.service.status import Unavailable

Connection = ASGIConnection[Any, Any, Any, Any]
_STATUSES = {
    UnknownGroup: 404,
    OptionError: 400,
    TooManyPatterns: 422,
    Unavailable: 503,
    RuletideError: 500,
}
_BEARER_SCHEME = SecurityScheme("http", scheme="bearer")
_log = logging.getLogger(__name__)


def create_app(cache: SnapshotCache, token: str | None) -> Litestar:
    """Return the application. With a `token` it demands that, and otherwise a local client."""

    async def name_run(message: Message, _: Scope) -> None:
        # Litestar shares `response_headers` among the applications of a process.
        if message["type"] == "http.response.start":
            MutableScopeHeaders.from_message(message)["Ruletide-Run"] = cache.run

    return Litestar(
        [
            *(rules.snapshot, rules.snapshots, rules.stored, findings.findings),
            *(recommend.one_cart, recommend.many_carts),
            *(news.news, news.compare, trend.trend),
            *(monitoring.stats, monitoring.healthz, monitoring.livez, monitoring.metrics),
            *(dashboard.page, dashboard.answer_routes()),
        ],
        dependencies={"cache": Provide(lambda: cache, sync_to_thread=False)},
        guards=[_access_guard(token)],
        before_send=[name_run],
        exception_handlers={Exception: _error_response},
        response_headers={"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"},
        openapi_config=OpenAPIConfig(
            title="ruletide",
            version=version("ruletide"),
            use_handler_docstrings=True,
            render_plugins=[JsonRenderPlugin()],  # the viewers all load scripts from a CDN
            components=Components(security_schemes={"token": _BEARER_SCHEME}),
            security=[{"token": []}] if token else None,
        ),
        logging_config=None,
        debug=False,
    )


def _error_response(request: AnyRequest, error: Exception) -> Response[bytes]:
    """Answer an error as JSON. An unexpected one is logged, and its details are not sent."""
    status, headers = 500, None
    message = "an internal error; the process's log has the details"
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
        if isinstance(error.extra, list):
            message = "; ".join(f"{each['key']}: {each['message']}" for each in error.extra)
    elif isinstance(error, RuletideError):
        status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
        message = error.message
    else:
        _log.error("%r failed", request.url.path, exc_info=error)
    body = {"error": message} | rules.option_texts(request, error=message)
    text = msgspec.json.encode(body, enc_hook=str)  # the hook is for `OptionText`
    return Response(text, media_type=MediaType.JSON, status_code=status, headers=headers)


def _access_guard(token: str | None) -> Guard:
    """Return the guard of every route, except those marked `holds_no_data`."""

    async def guard(connection: Connection, handler: BaseRouteHandler) -> None:
        if handler.opt.get("holds_no_data"):
            return
        if token is None:
            _check_local(connection)
        else:
            _check_bearer(connection, token)

    return guard


def _check_local(connection: Connection) -> None:
    """Refuse requests from the pages of other sites that are open in a browser on this machine."""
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
