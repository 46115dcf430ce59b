"""Netting quantities within a basket, so that a return is not a sale."""

from __future__ import annotations

import re

import numpy as np

from ruletide.ingest.lines import Lines
from ruletide.ingest.names import fold
from ruletide.ingest.options import flags
from ruletide.ingest.table import Report, counted
from ruletide.model.arrays import Bools, Floats, Longs


def unsold(lines: Lines, keys: Longs, live: Bools, decimal: str | None, report: Report) -> Bools:
    """The `live` lines whose `keys`, one for each basket and item, net to nothing or less."""
    column, share = lines.column("quantity"), lines.share
    if blank := share.count(live & ~column.where(str.strip)):
        report.notes.append(f"Took the quantity as 1 in {counted(blank, 'row')} that had none.")

    def refuse(culprits: Bools, problem: str) -> None:
        lines.refuse(culprits, lambda at: f"the quantity {lines.cell('quantity', at)!r} {problem}")

    readings = [np.array([_number(v, mark) for v in column.values]) for mark in decimal or ".,"]
    if np.array_equal(readings[0], readings[-1], equal_nan=True):
        del readings[1:]
    failures = [live & np.isnan(reading)[column.codes] for reading in readings]
    outcomes = [
        _net(keys, reading[column.codes], live)
        for reading, failed in zip(readings, failures, strict=True)
        if not share.any(failed)
    ]
    if not outcomes:
        refuse(
            min(failures, key=share.count),
            f"is not a number. Mend it, or ignore quantities with {flags(quantity='')}.",
        )
    # 1,200 can be read in two ways, which matters only if it changes what was sold.
    if len(outcomes) > 1:
        refuse(
            (outcomes[0] != outcomes[1]) & (readings[0] != readings[1])[column.codes],
            f"may have decimals or thousands. Name the decimal mark, as in {flags(decimal='.')}.",
        )
    return outcomes[0]


def mention_negatives(lines: Lines, report: Report) -> None:
    """Point out an unused column that may hold returns. It may as well hold discounts."""
    own = lines.db.run("SELECT DISTINCT negative FROM lines WHERE negative <> ''")
    for (name,) in sorted(set().union(*lines.share.all_reduce(list, own))):
        report.notes.append(
            f"{name!r} has negative numbers, and their rows count as sales. "
            f"If they are returns, use {flags(quantity=name)}."
        )


def _net(keys: Longs, amounts: Floats, live: Bools) -> Bools:
    cancelled = np.zeros(len(keys), np.bool_)
    # Returns are rare, so only the lines that they touch are summed.
    suspects = np.unique(keys[live & (amounts <= 0)])
    if len(suspects):
        group = np.searchsorted(suspects, keys).clip(max=len(suspects) - 1)
        involved = live & (suspects[group] == keys)
        totals = np.bincount(group[involved], amounts[involved], len(suspects))
        # Rounded, since 0.1 + 0.2 - 0.3 kg is nothing.
        cancelled[involved] = totals.round(9)[group[involved]] <= 0
    return cancelled


def _number(text: str, decimal: str) -> float:
    """A quantity as people write it, such as 1,200.5, (2) or 2-; NaN if it is not one."""
    text = fold(text).replace("−", "-")
    if not text:
        return 1.0
    text = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", text)
    thousands = "[, ']" if decimal == "." else "[. ']"
    whole = rf"[1-9]\d{{0,2}}({thousands}\d{{3}})+|\d*"
    if not re.fullmatch(rf"[-+]?(?=[{decimal}]?\d)({whole})([{decimal}]\d*)?(e[-+]?\d\d?)?", text):
        return np.nan
    return float(re.sub(thousands, "", text).replace(",", "."))
