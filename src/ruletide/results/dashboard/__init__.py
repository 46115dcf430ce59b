"""The dashboard: one self-contained HTML page, served live or saved with its data."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from itertools import islice
from string import Template
from typing import Any

import msgspec
import numpy as np

from ruletide.model.arrays import Floats
from ruletide.model.event import Item
from ruletide.model.rule import CORE_METRICS
from ruletide.results.snapshot_data import SnapshotData

#: The scripts of both the live page and the saved one, in the order that they run.
_SCRIPTS = "text", "rules", "thresholds", "table", "charts", "graph", "changes", "cart", "board"
_MAX_CHANGES = 200
_SNAPSHOT_KEYS = ("sequence", "group", "start", "end", "partial", "error", "hint", "raised")


@cache
def live_page() -> str:
    """Return the page that holds no data, and asks the server that it came from."""
    return _build_page((*_SCRIPTS, "health", "live"), connect="'self'", data="")


def saved_page(payloads: Iterable[bytes]) -> str:
    """Return the page that holds these payloads, and may make no request."""
    # Escaping every `<` keeps an item's name from closing the script element.
    escaped = (payload.decode().replace("<", "\\u003c") for payload in payloads)
    data = "\n".join(f'<script type="application/json">{text}</script>' for text in escaped)
    return _build_page((*_SCRIPTS, "saved"), connect="'none'", data=data)


def payload(snapshot: SnapshotData) -> bytes:
    """Return a snapshot as the page's JSON: columns of ints, from which it derives the rest."""
    rules = snapshot.rules
    labels, trie = rules.sets
    sides, which = np.unique(np.concatenate(rules.nodes[1:]), return_inverse=True)
    rows = trie.rows(sides)
    used, members = np.unique(rows.values, return_inverse=True)
    extra_metrics = [name for name in rules.metrics if name not in CORE_METRICS]
    fields = {key: getattr(snapshot, key) for key in _SNAPSHOT_KEYS} | {
        "n_baskets": snapshot.n_baskets,
        "total": snapshot.total,
        "min_count": snapshot.min_count,
        "min_confidence": snapshot.min_confidence,
        "items": _item_literals(labels[at] for at in used.tolist()),
        "sides": {
            "offsets": rows.offsets.tolist(),
            "items": members.tolist(),
            "count": trie.count[sides].tolist(),
        },
        "antecedent": which[: len(rules)].tolist(),
        "consequent": which[len(rules) :].tolist(),
        "count": rules.column("count").tolist(),
        "metrics": {name: _json_numbers(rules.metrics[name]) for name in extra_metrics},
        "changes": _changes(snapshot),
    }
    return msgspec.json.encode(fields)


def _item_literals(items: Iterable[Item]) -> list[str]:
    """Return each item's own JSON, as JavaScript would round a long int and confuse 1 with "1"."""
    return [msgspec.json.encode(item).decode() for item in items]


def _json_numbers(values: Floats) -> list[float | str]:
    """Return values for JSON, which has no infinity, with the text that JavaScript reads as it."""
    numbers: list[float | str] = values.tolist()
    for row in np.flatnonzero(np.isinf(values)).tolist():
        numbers[row] = "Infinity" if values[row] > 0 else "-Infinity"
    return numbers


def _changes(snapshot: SnapshotData) -> dict[str, Any] | None:
    """Return the changes that the page lists, or None if the snapshot was compared with nothing."""
    changes = snapshot.changes
    if changes is None or snapshot.error or snapshot.sequence == 1:
        return None
    # Nearly every confidence drifts a little, which is worth showing only if it was tested.
    notable = (c for c in changes if c.q_value is not None or c.kind in ("appeared", "vanished"))
    rows = [
        {
            "antecedent": _item_literals(change.antecedent),
            "consequent": _item_literals(change.consequent),
            "kind": change.kind,
            "measure": change.measure or "confidence",
            "before": change.before,
            "after": change.after,
            "tested": change.q_value is not None,
        }
        for change in islice(notable, _MAX_CHANGES + 1)
    ]
    return {"rows": rows[:_MAX_CHANGES], "more": len(rows) > _MAX_CHANGES}


def _build_page(scripts: Iterable[str], connect: str, data: str) -> str:
    """Fill in the page. `connect` is what its content security policy lets it request."""
    from plotly.offline import get_plotlyjs

    plotly, script = get_plotlyjs(), "\n".join(_read_static(f"{name}.js") for name in scripts)
    policy = (
        f"default-src 'none'; script-src {_csp_hash(plotly)} {_csp_hash(script)}; "
        f"style-src 'unsafe-inline'; img-src data:; connect-src {connect}; base-uri 'none'; "
        "form-action 'none'"
    )
    return Template(_read_static("page.html")).substitute(
        policy=policy, style=_read_static("page.css"), data=data, plotly=plotly, script=script
    )


def _read_static(name: str) -> str:
    return (files("ruletide.results.dashboard") / "static" / name).read_text(encoding="utf-8")


def _csp_hash(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
