"""A metric that values each rule in money."""

from __future__ import annotations

import csv
import math
from pathlib import Path
from typing import NamedTuple

from numpy.typing import ArrayLike

import ruletide


class Listing(NamedTuple):
    """An item's margin in a price list: for one of it, and as a share of its price."""

    each: float
    share: float


@ruletide.metric
def margin(r: ruletide.RuleCounts) -> ArrayLike:
    """The baskets above what chance predicts, times the margin on the consequent."""
    if set(r.settings) - {"prices"} or not (r.settings or r.has_amounts):
        raise ValueError(
            "it takes one setting, prices: a CSV file with item, price and cost. "
            "Only data with amounts can do without it"
        )
    extra_baskets = r.count - r.antecedent_count * r.consequent_count / r.n
    if not r.settings:
        return extra_baskets * r.consequent_amount / r.count
    listed = read_prices(Path(r.settings["prices"])).items()
    if r.has_amounts:
        earned = r.weighted_consequent_amount({item: listing.share for item, listing in listed})
        return extra_baskets * earned / r.count
    return extra_baskets * r.consequent_sum({item: listing.each for item, listing in listed})


def read_prices(path: Path) -> dict[str | int, Listing]:
    """Return each item's margin. Raises `ValueError` if the file is malformed."""
    margins: dict[str | int, Listing] = {}
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file, restval="")
        if not {"item", "price", "cost"} <= set(rows.fieldnames or ()):
            raise ValueError(f"{path} needs the columns item, price and cost")
        for row in rows:
            item, where = row["item"], f"line {rows.line_num} of {path}"
            if None in row:
                raise ValueError(f"{where} has more cells than the header")
            price, cost = _number(row["price"], where), _number(row["cost"], where)
            value = Listing(price - cost, (price - cost) / price if price else math.nan)
            if margins.setdefault(item, value).each != value.each:
                raise ValueError(f"{where} gives {item!r} a second margin")
            if item.isdecimal() and item == str(int(item)):  # baskets may hold it as a number
                margins[int(item)] = margins[item]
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
