"""The application: its routes, and what its errors look like."""

from __future__ import annotations

import logging
from importlib.metadata import version

from litestar import Litestar, Response
from litestar.di import Provide
from litestar.exceptions import HTTPException
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme

from ruletide.model.errors import OptionError, RuletideError, TooManyPatterns
from ruletide.service.http import dashboard as board
from ruletide.service.http import monitoring, rules
from ruletide.service.http.auth import guard_for
from ruletide.service.http.snapshot_cache import SnapshotCache
from ruletide.service.status import Unavailable

_log = logging.getLogger(__name__)


def create_app(desk: SnapshotCache, token: str | None) -> Litestar:
    return Litestar(
        [
            *(rules.snapshot, rules.snapshots, rules.stored, rules.recommend),
            *(monitoring.stats, monitoring.healthz, monitoring.livez, monitoring.metrics),
            *(board.page, board.open_window, board.closed_window, board.history),
        ],
        dependencies={"desk": Provide(lambda: desk, sync_to_thread=False)},
        guards=[guard_for(token)],
        exception_handlers={Exception: _explain},
        response_headers={"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"},
        openapi_config=OpenAPIConfig(
            title="ruletide",
            version=version("ruletide"),
            use_handler_docstrings=True,
            render_plugins=[JsonRenderPlugin()],  # the viewers all load scripts from a CDN
            components=Components(
                security_schemes={"token": SecurityScheme("http", scheme="bearer")}
            ),
            security=[{"token": []}] if token else None,
        ),
        logging_config=None,
        debug=False,
    )


def _explain(request: rules.AnyRequest, error: Exception) -> Response[dict[str, str]]:
    status, message, headers = 500, str(error), None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
        if isinstance(error.extra, list):
            message = "; ".join(f"{fault['key']}: {fault['message']}" for fault in error.extra)
    elif isinstance(error, OptionError):
        status = 400
    elif isinstance(error, TooManyPatterns):
        status = 422
    elif isinstance(error, Unavailable):
        status = 503
    elif not isinstance(error, RuletideError):
        _log.error("%r failed", request.url.path, exc_info=error)
        message = "an internal error; the process's log has the details"
    return Response({"error": message}, status_code=status, headers=headers)
