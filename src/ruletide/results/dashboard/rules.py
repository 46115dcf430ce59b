"""A snapshot's rules as columns of ints, which the page filters, sorts and draws for itself."""

from __future__ import annotations

import math
from decimal import Decimal
from itertools import count

import numpy as np

from ruletide.model.arrays import Floats
from ruletide.model.rule import CORE_METRICS
from ruletide.results.dashboard.words import Answer, heading, keys_of, notes
from ruletide.results.rule_display import decimals_for
from ruletide.results.snapshot_data import SnapshotData

#: The least decimals of the metrics that are shown as percentages.
_PERCENTAGES = {"support": 2, "confidence": 1}
_MAX_ITEMSETS = 5000


def rules_answer(snapshot: SnapshotData, name: str = "") -> Answer:
    """Return a snapshot's rules. `name` says which window it is of."""
    rules = snapshot.rules
    labels, trie = rules.sets
    is_side = np.zeros(len(trie), np.bool_)
    is_side[rules.nodes.antecedent] = is_side[rules.nodes.consequent] = True
    sides, places = np.flatnonzero(is_side), np.cumsum(is_side) - 1
    rows = trie.rows(sides)
    used, members = np.unique(rows.values, return_inverse=True)
    others = [name for name in rules.metrics if name not in CORE_METRICS]
    answer: Answer = heading(snapshot, "rules", name) | {
        "notes": notes(snapshot, "error", "raised"),
        "empty": _why_none(snapshot),
        "n_baskets": snapshot.n_baskets,
        "min_count": snapshot.min_count,
        "min_confidence": snapshot.min_confidence,
        "own": _own_thresholds(snapshot),
        "items": keys_of(labels[at] for at in used.tolist()),
        "sides": {
            "offsets": rows.offsets.tolist(),
            "items": members.tolist(),
            "count": trie.count[sides].tolist(),
        },
        "antecedent": places[rules.nodes.antecedent].tolist(),
        "consequent": places[rules.nodes.consequent].tolist(),
        "count": rules.column("count").tolist(),
        "metrics": {name: _json_numbers(rules.metrics[name]) for name in others},
        "decimals": {name: _decimals(name, values) for name, values in rules.metrics.items()},
    }
    if snapshot.min_confidence is None:
        shown, total = snapshot.itemsets[:_MAX_ITEMSETS], len(snapshot.itemsets)
        answer["itemsets"] = [(keys_of(each.items), each.count) for each in shown]
        if len(shown) < total:
            answer["narrowed"].append(f"Only the first {len(shown):,} of {total:,} are here.")
    return answer


def _why_none(snapshot: SnapshotData) -> str:
    if not snapshot.n_baskets and not snapshot.groups_left_out:
        return (
            "This window has no baskets"
            + f" in the group {snapshot.group}" * bool(snapshot.group)
            + "."
        )
    if snapshot.min_confidence is None:
        return "No rules were mined, because of --no-rules."
    if snapshot.error:
        return "The rules could not be mined."
    return next(iter(notes(snapshot, "hint")), "No rule meets these thresholds.")


def _own_thresholds(snapshot: SnapshotData) -> dict[str, str]:
    """Return the percentages for the boxes. If they are typed again, they give the same rules."""
    if snapshot.min_confidence is None or snapshot.min_count > snapshot.n_baskets:
        return {}
    least, n = snapshot.min_count, snapshot.n_baskets
    rounded_down = (Decimal(100 * least * 10**k // n).scaleb(-k) for k in count())
    support = next(each for each in rounded_down if math.ceil(each * n / 100) == least)
    return {"support": f"{support:f}", "confidence": f"{100 * snapshot.min_confidence:.10g}"}


def _decimals(name: str, values: Floats) -> int | None:
    if name in _PERCENTAGES:
        return decimals_for(100 * values, _PERCENTAGES[name])
    is_whole = name == "customers" and not (values % 1).any()
    return 0 if is_whole else 2 if name.endswith("amount") else decimals_for(values, 2)


def _json_numbers(values: Floats) -> list[float | str]:
    """Return values for JSON, which has no infinity, with the text that JavaScript reads as it."""
    numbers: list[float | str] = values.tolist()
    for row in np.flatnonzero(np.isinf(values)).tolist():
        numbers[row] = "Infinity" if values[row] > 0 else "-Infinity"
    return numbers
