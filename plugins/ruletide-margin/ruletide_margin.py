"""A metric that values each rule in money."""

from __future__ import annotations

import csv
import math
from pathlib import Path

from numpy.typing import ArrayLike

import ruletide


@ruletide.metric
def margin(r: ruletide.RuleCounts) -> ArrayLike:
    """The baskets above what chance predicts, times the margin on the consequent."""
    if set(r.settings) != {"prices"}:
        raise ValueError("it takes one setting, prices: a CSV file with item, price and cost")
    extra_baskets = r.count - r.antecedent_count * r.consequent_count / r.n
    return extra_baskets * r.consequent_sum(read_margins(Path(r.settings["prices"])))


def read_margins(path: Path) -> dict[str | int, float]:
    """Return each item's price less its cost. Raises `ValueError` if the file is malformed."""
    margins: dict[str | int, float] = {}
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file, restval="")
        if not {"item", "price", "cost"} <= set(rows.fieldnames or ()):
            raise ValueError(f"{path} needs the columns item, price and cost")
        for row in rows:
            item, where = row["item"], f"line {rows.line_num} of {path}"
            if None in row:
                raise ValueError(f"{where} has more cells than the header")
            value = _number(row["price"], where) - _number(row["cost"], where)
            if margins.setdefault(item, value) != value:
                raise ValueError(f"{where} gives {item!r} a second margin")
            if item.isdecimal() and item == str(int(item)):  # baskets may hold it as a number
                margins[int(item)] = value
    return margins


def _number(text: str, where: str) -> float:
    try:
        if math.isfinite(amount := float(text)):
            return amount
    except ValueError:
        pass
    raise ValueError(f"{where} has {text!r} in place of a number")


@ruletide.hookimpl
def ruletide_metrics() -> list[ruletide.Metric]:
    return [margin]
