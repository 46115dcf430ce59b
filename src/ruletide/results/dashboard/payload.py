"""A snapshot as the page takes it: columns of small integers, from which it derives the rest."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from ruletide.model.arrays import Floats
from ruletide.model.event import Item
from ruletide.model.rule import CORE_METRICS
from ruletide.results.snapshot import Snapshot

_CHANGES_SHOWN = 200


def payload(snapshot: Snapshot) -> bytes:
    rules = snapshot.rules
    labels, trie = rules.sets
    sides, which = np.unique(np.concatenate(rules.splits[1:]), return_inverse=True)
    rows = trie.rows(sides)
    used, members = np.unique(rows.values, return_inverse=True)
    return msgspec.json.encode(
        {
            "sequence": snapshot.sequence,
            "group": snapshot.group,
            "start": snapshot.start,
            "end": snapshot.end,
            "partial": snapshot.partial,
            "error": snapshot.error,
            "hint": snapshot.hint,
            "raised": snapshot.raised,
            "n_baskets": snapshot.n_baskets,
            "min_count": snapshot.min_count,
            "min_confidence": snapshot.min_confidence,
            "items": _literals(labels[at] for at in used.tolist()),
            "sides": {
                "offsets": rows.offsets.tolist(),
                "items": members.tolist(),
                "count": trie.count[sides].tolist(),
            },
            "antecedent": which[: len(rules)].tolist(),
            "consequent": which[len(rules) :].tolist(),
            "count": rules.column("count").tolist(),
            "metrics": {
                name: _numbers(values)
                for name, values in rules.metrics.items()
                if name not in CORE_METRICS
            },
            "changes": _changes(snapshot),
        },
        enc_hook=str,  # for `OptionText`
    )


def _literals(items: Iterable[Item]) -> list[str]:
    """Each item's own JSON, as JavaScript would round a long number and mix up 1 and "1"."""
    return [msgspec.json.encode(item).decode() for item in items]


def _numbers(values: Floats) -> list[float | str]:
    """NaN becomes null. JSON has no infinity, so that is the text that JavaScript reads as it."""
    numbers: list[float | str] = values.tolist()
    for row in np.flatnonzero(np.isinf(values)).tolist():
        numbers[row] = "Infinity" if values[row] > 0 else "-Infinity"
    return numbers


def _changes(snapshot: Snapshot) -> dict[str, Any] | None:
    changes = snapshot.changes
    if changes is None or snapshot.error or snapshot.sequence == 1:
        return None  # it was compared with nothing
    # Nearly every confidence drifts a little, which is news only if it was tested.
    news = (c for c in changes if c.q_value is not None or c.kind in ("appeared", "vanished"))
    rows = [
        {
            "antecedent": _literals(change.antecedent),
            "consequent": _literals(change.consequent),
            "kind": change.kind,
            "measure": change.measure or "confidence",
            "before": change.before,
            "after": change.after,
            "tested": change.q_value is not None,
        }
        for change in islice(news, _CHANGES_SHOWN + 1)
    ]
    return {"rows": rows[:_CHANGES_SHOWN], "more": len(rows) > _CHANGES_SHOWN}
