"""Saying why a query was refused."""

from __future__ import annotations

import reprlib

from ruletide.model.itemsets import Task
from ruletide.query.scope import Scope


def refusal(counting: str, is_certain: bool, scope: Scope, task: Task) -> str:
    view, query = scope.view, scope.query
    size, first = view.longest(reprlib.aRepr.maxlist + 1)
    advice = ["Lower top_k" if query.top_k else "Raise min_support or min_count", "set max_length"]
    if counting == "rules":
        advice += ["set max_consequent", *["raise min_confidence"] * (query.alpha is None)]
    if len(query.levels) > 1:
        advice.append("choose one level")
    elif query.itemsets == "all":
        advice.append("ask for itemsets='closed' with rules=False")
    elif counting == "rules":
        advice.append("set rules=False")
    verdict = f"more than {query.max_patterns:,} {counting} qualify"
    if not is_certain:
        verdict = f"finding the {counting} takes more than max_patterns={query.max_patterns} allows"
    return (
        f"{verdict}. The support came to a count of {task.min_count:,} among {view.n:,} baskets, "
        f"and the longest basket has {size:,} items{' and groups' * bool(query.taxonomy)}: "
        f"{reprlib.repr(first)}. {', '.join(advice)}, or raise max_patterns."
    )
