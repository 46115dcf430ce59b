"""Builds the page from its static files: to be served, or saved with its answers inside."""

from __future__ import annotations

import base64
import gzip
import hashlib
from functools import cache
from importlib.resources import files
from string import Template

import msgspec

from ruletide.model.tuning import tuning

_LIBRARIES = "vendor/preact", "vendor/hooks", "vendor/htm"
#: They share one scope. The live page or the saved one then adds its `source` of answers.
_SCRIPTS = (
    *("text", "state", "answers", "parts", "picker", "trend", "findings", "news", "rules"),
    *("rule_table", "scatter", "graph", "rules_view", "itemsets", "product", "cart", "stream"),
    *("menus", "app"),
)


def live_page() -> str:
    """Return the page that holds no data, and asks the server that it came from."""
    names = "poll", "timeout", "refresh"
    return _page("live", "'self'", {n: 1000 * getattr(tuning, f"page_{n}_s") for n in names})


class SavedPage:
    """Collects the answers of a page that may make no request. Each is compressed on its own."""

    def __init__(self) -> None:
        self._answers: dict[str, dict[str, bytes]] = {}

    def add(self, path: str, group: str | None, answer: object) -> None:
        """Keep what a server would answer for a path under `/dashboard/` and a group."""
        packed = gzip.compress(msgspec.json.encode(answer), compresslevel=4, mtime=0)
        self._answers.setdefault(path, {})[group or ""] = packed

    def html(self) -> str:
        return _page("saved", "'none'", self._answers)


def _page(source: str, connect: str, data: object) -> str:
    """Fill in the page. `connect` is what its content security policy lets it request."""
    libraries, script = _scripts(*_LIBRARIES), _scripts(*_SCRIPTS, source)
    policy = (
        f"default-src 'none'; script-src {_csp_hash(libraries)} {_csp_hash(script)}; "
        f"style-src 'unsafe-inline'; img-src data:; connect-src {connect}; base-uri 'none'; "
        "form-action 'none'"
    )
    return Template(_static("page.html")).substitute(
        policy=policy,
        licences=_static("vendor/LICENSES.txt"),
        style=_static("page.css"),
        # Escaping every `<` keeps a group's name from closing the script element.
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
        libraries=libraries,
        script=script,
    )


def _scripts(*names: str) -> str:
    return "\n".join(_static(f"{name}.js") for name in names)


@cache
def _static(name: str) -> str:
    return (files("ruletide.results.dashboard") / "static" / name).read_text(encoding="utf-8")


def _csp_hash(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
