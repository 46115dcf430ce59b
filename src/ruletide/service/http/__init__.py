"""The HTTP API, and the live dashboard."""

from ruletide.service.http.server import serve

__all__ = ["serve"]
