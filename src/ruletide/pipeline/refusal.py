"""Saying why a query was refused."""

from __future__ import annotations

import reprlib

from ruletide.model.itemsets import Task
from ruletide.pipeline.scope import Scope


def refusal(counting: str, scope: Scope, task: Task) -> str:
    view, query = scope.view, scope.query
    header, rows, _ = view.paths()
    longest = view.labels(header.items[rows.row(int(rows.lengths.argmax()))])
    advice = ["Lower top_k" if query.top_k else "Raise min_support or min_count", "set max_length"]
    if counting == "rules":
        advice += ["set max_consequent"] + ["raise min_confidence"] * (query.alpha is None)
    if query.itemsets == "all":
        advice.append("ask for itemsets='closed'")
    return (
        f"more than {query.max_patterns:,} {counting} qualify. The support came to a count of "
        f"{task.min_count:,} among {view.n:,} baskets, and the longest basket has "
        f"{len(longest):,} items: {reprlib.repr(sorted(longest, key=str))}. "
        f"{', '.join(advice)}, or raise max_patterns."
    )
