"""The query options that leave a snapshot with only its findings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ruletide.model.query import SIDE_OPTIONS, Query

#: The options that choose the baskets and items, and so mean the same to findings as to rules.
SCOPE_OPTIONS = (
    "exclude",
    "given",
    "loose_items",
    "by",
    "min_baskets",
    "taxonomy",
    "level",
    "across",
)
_FINDINGS_OPTIONS = (*SCOPE_OPTIONS, "findings", *SIDE_OPTIONS, "sort_by", "alpha")
#: No item reaches this count, so there is nothing to search, and `limit` turns the hint off.
_NO_RULES = {"min_count": 2**31 - 1, "limit": 0, "rules": False}


def without_rules(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return overrides for any query: those of `options` that findings use, and no rules."""
    kept = {name: value for name, value in options.items() if name in _FINDINGS_OPTIONS}
    reset = dict.fromkeys(n for n in Query.__struct_fields__ if n not in _FINDINGS_OPTIONS)
    del reset["max_patterns"]  # a service refuses a request that would raise its own
    return reset | _NO_RULES | kept
