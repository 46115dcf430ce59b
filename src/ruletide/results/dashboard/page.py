"""Putting the page together, with its styles, scripts and data inside it."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from string import Template

_PANELS = ("text", "rules", "thresholds", "table", "charts", "graph", "changes", "cart", "board")


@cache
def live_page() -> str:
    """It holds no data, and asks the server that it came from."""
    return _page((*_PANELS, "health", "live"), connect="'self'", data="")


def saved_page(payloads: Iterable[bytes]) -> str:
    """It holds those snapshots, and may reach nothing."""
    # With no `<` in it, no item's name can end its element.
    escaped = (payload.decode().replace("<", "\\u003c") for payload in payloads)
    data = "\n".join(f'<script type="application/json">{text}</script>' for text in escaped)
    return _page((*_PANELS, "saved"), connect="'none'", data=data)


def _page(scripts: Iterable[str], connect: str, data: str) -> str:
    from plotly.offline import get_plotlyjs

    plotly, own = get_plotlyjs(), "\n".join(_read(f"{name}.js") for name in scripts)
    policy = (
        f"default-src 'none'; script-src {_hash(plotly)} {_hash(own)}; style-src 'unsafe-inline'; "
        f"img-src data:; connect-src {connect}; base-uri 'none'; form-action 'none'"
    )
    return Template(_read("page.html")).substitute(
        policy=policy, style=_read("page.css"), data=data, plotly=plotly, script=own
    )


def _read(name: str) -> str:
    return (files("ruletide.results.dashboard") / "static" / name).read_text(encoding="utf-8")


def _hash(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
