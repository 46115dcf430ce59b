"""When the command line shows findings alone, and its advice on how to list the rules instead."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ruletide.model.errors import TooManyPatterns
from ruletide.model.option_text import Option, OptionText
from ruletide.model.query import Query
from ruletide.query.without_rules import SCOPE_OPTIONS

if TYPE_CHECKING:
    from ruletide.results.snapshot import Snapshot

#: The advised thresholds let through the rules of this many of the first bundles.
_ADVISED_BUNDLES = 10


def is_for_findings_alone(typed: Mapping[str, Any]) -> bool:
    """Return whether the typed query flags neither ask about rules nor turn findings off."""
    is_off = not Query().override({"findings": typed.get("findings", True)}).findings
    about_rules = typed.keys() - {*SCOPE_OPTIONS, "findings", "limit"}
    return not (is_off or about_rules or typed.get("limit", 1) < 1)


def rules_advice(snapshot: Snapshot | None = None) -> OptionText:
    """Return a sentence with flags that would list rules, judging by a snapshot's bundles alone.

    With no snapshot, it advises the query's own thresholds.
    """
    bundles = [each for each in (snapshot and snapshot.findings) or () if each.kind == "bundle"]
    default = Query()
    min_count = default.threshold(snapshot.n_baskets) if snapshot else 0
    flags: dict[str, object]
    if not snapshot or any(
        each.count >= min_count and each.confidence >= default.min_confidence for each in bundles
    ):
        flags = {"rules": True}
    elif first := bundles[:_ADVISED_BUNDLES]:
        percent = int(100 * min(each.confidence for each in first) - 1e-9)
        flags = {"min_count": min(each.count for each in first), "min_confidence": percent / 100}
        flags["max_length"] = 2  # at so low a count, longer rules could be too many
    else:
        flags = {"top_k": 20, "min_confidence": 0, "max_length": 2}
    words = (part for flag in flags.items() for part in (" ", Option(*flag)))
    return OptionText.of(["To list the rules, add", *words])


def unused_columns_advice(unused: Mapping[str, str]) -> OptionText:
    """Return a sentence on what findings would gain from the columns in `Report.unused`."""
    flags = [part for each in unused.items() for part in (" and ", Option(*each))][1:]
    gains = ["how many customers buy it" if n == "customer" else "what it is worth" for n in unused]
    return OptionText.of([*flags, f" would add to each finding {' and '.join(gains)}."])


def raise_if_refused(snapshots: list[Snapshot]) -> None:
    """Raise the error of a snapshot on demand, which has findings where it would have failed."""
    for each in snapshots:
        if each.error:
            group = f"in the group {each.group}, " * bool(each.group)
            raise TooManyPatterns(group + each.marked(each.error))
