"""Findings as the page shows them: the terminal's tables, with a sentence for each row."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter

from ruletide.model.event import Item
from ruletide.model.finding import Finding
from ruletide.results.dashboard.words import Answer, heading, key_of, keys_of, notes
from ruletide.results.findings_display import (
    FAMILY_LEGEND,
    KIND_WORDS,
    LEGEND,
    figure_columns,
    format_ratio,
    format_share,
    format_side,
)
from ruletide.results.snapshot_data import SnapshotData
from ruletide.results.wording import format_count

Sides = tuple[Sequence[Item], Sequence[Item]]


def findings_answer(snapshot: SnapshotData, name: str = "") -> Answer:
    """Return a snapshot's findings, or why it has none. `name` says which window it is of."""
    findings = snapshot.findings or ()
    why = notes(snapshot, "findings_hint") or notes(snapshot, *["error"] * (not findings))
    why += ["No findings were looked for."] * (snapshot.findings is None)
    return heading(snapshot, "findings", name) | {"notes": why, "tables": _tables(findings)}


def product_answer(pairs: Sequence[Finding], count: int | None, n_baskets: int) -> Answer:
    """Return one item's findings, and the number of baskets that hold it if that is known."""
    share = f" ({count / n_baskets:.1%})" if count and count * 1000 >= n_baskets else ""
    sold = f"In {count or 0:,} of {format_count(n_baskets, 'basket')}{share}."
    if count == 0:
        sold = f"It was not sold: it is in none of these {format_count(n_baskets, 'basket')}."
    known = {"sold": None if count is None else sold, "is_unsold": count == 0}
    return known | {"tables": _tables(pairs)}


def items_named(snapshot: SnapshotData) -> list[Item]:
    """Return the items that a snapshot names without its baskets. Some may be repeated."""
    in_findings = (item for each in snapshot.findings or () for item in each.items)
    return [*in_findings, *snapshot.table.sets.labels]


def catalogue_answer(items: Iterable[Item], counts_as: Mapping[Item, list[Item]]) -> Answer:
    """Return the items that can be chosen, and what each product counts as under a taxonomy."""
    groups = [(key_of(product), keys_of(labels)) for product, labels in counts_as.items()]
    return {"items": keys_of(dict.fromkeys(items)), "counts_as": groups}


def trends_of(finding: Finding) -> list[Sides]:
    """Return the rule to chart for a finding; or for substitutes, each of the two items."""
    left, right = finding.antecedent, finding.consequent
    return [(left, ()), (right, ())] if finding.kind == "substitutes" else [(left, right)]


def _tables(findings: Sequence[Finding]) -> list[Answer]:
    return [_table(list(group)) for _, group in groupby(findings, attrgetter("kind"))]


def _table(findings: Sequence[Finding]) -> Answer:
    kind, columns = findings[0].kind, list(figure_columns(findings, always_cents=True))
    cells = zip(*(column.cells for column in columns), strict=True)
    rows = [_row(each) | {"cells": row} for each, row in zip(findings, cells, strict=True)]
    legend = [LEGEND[column.name] for column in columns if column.name in LEGEND]
    return {
        "kind": kind,
        "title": KIND_WORDS[kind][0] if kind in KIND_WORDS else kind,
        "columns": [column.name for column in columns],
        "rows": rows,
        "legend": legend + [FAMILY_LEGEND] * any(row["others"] for row in rows),
    }


def _row(finding: Finding) -> Answer:
    pair = *finding.antecedent, *finding.consequent
    return {
        "pair": keys_of(pair),
        "word": "or" if finding.kind == "substitutes" else "+",
        "others": keys_of(item for item in finding.items if item not in pair),
        "sentence": _sentence(finding),
        "trends": [list(map(keys_of, sides)) for sides in trends_of(finding)],
    }


def _sentence(finding: Finding) -> str:
    first, second = (format_side(side, "and") for side in (finding.antecedent, finding.consequent))
    together = f"{format_count(finding.count, 'basket')}, where chance would give "
    together += format_ratio(finding.expected)
    if finding.kind == "substitutes":
        return f"{first} and {second} are together in {together}."
    share = format_share(finding.confidence)
    return f"{share} of the baskets with {first} have {second} too. That is {together}."
