"""The rules of one window."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from ruletide.model.bounds import WindowBounds
from ruletide.model.event import Item
from ruletide.model.rule import Change, Recommendation
from ruletide.results import frames
from ruletide.results.columns import ItemsetList, RuleList
from ruletide.results.recommend import Recommender


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Snapshot:
    """Immutable, and independent of the miner that made it."""

    rules: RuleList
    itemsets: ItemsetList
    n_baskets: int
    min_count: int  #: what the support came to
    min_confidence: float | None  #: None if rules were not asked for
    extent: WindowBounds
    group: str | None = None  #: with `by`, the tag's value; blank if the window has none
    unmapped: tuple[Item, ...] = ()  #: the items that the taxonomy doesn't list
    #: Under a taxonomy, what a product in a cart counts as. It is not kept in JSON.
    counts_as: Callable[[Item], list[Item]] | None = None
    hint: str | None = None  #: on demand, why nothing was found and what would find something
    raised: str | None = None  #: why `min_count` is above what the default thresholds come to
    error: str | None = None  #: why a boundary's snapshot has no rules
    changes: Sequence[Change] | None = None  #: at a boundary, with `changes=True`

    @property
    def sequence(self) -> int:
        """The boundary's number, from 1. On demand, that of the next."""
        return self.extent.sequence

    @property
    def partial(self) -> bool:
        """Whether the window is still open, or is longer than the stream so far."""
        return self.extent.partial

    @property
    def start(self) -> datetime | None:
        return self.extent.start

    @property
    def end(self) -> datetime | None:
        return self.extent.end

    def recommend(self, cart: Iterable[Item], k: int | None = 5) -> list[Recommendation]:
        """Items that are not in the cart, in the order of the best rule that leads to each."""
        return self._recommender.recommend(cart, k, self.counts_as)

    @cached_property
    def _recommender(self) -> Recommender:
        return Recommender(self.rules)

    def diff(self, older: Snapshot, fdr: float | None = 0.05) -> Sequence[Change]:
        """How the rules changed, at that false discovery rate; with None, every difference.

        Changes that the two snapshots hold too little to test come last.
        """
        from ruletide.results.diff import diff

        return diff(older, self, fdr)

    def to_json(self) -> str:
        """One line of strict JSON: NaN is `null`, and infinity `"inf"`."""
        from ruletide.results.json_export import json_pieces

        return b"".join(json_pieces(self)).decode()

    @staticmethod
    def from_json(text: str | bytes) -> Snapshot:
        from ruletide.results.json_export import load_json

        return load_json(text)

    def to_csv(self) -> str:
        """A side is a JSON array."""
        from ruletide.results.csv_export import csv_header, csv_pieces

        names = self.table.arrays(slice(0))
        return b"".join([csv_header(names), *csv_pieces(self.table)]).decode()

    def to_pandas(self, mlxtend: bool = False) -> Any:
        """Sides are tuples. With `mlxtend`, they are frozensets, under that library's names."""
        return frames.to_pandas(self.table, self.n_baskets, mlxtend)

    def to_polars(self) -> Any:
        return frames.to_polars(self.table)

    def to_arrow(self) -> Any:
        return frames.to_arrow(self.table)

    def to_parquet(self, path: str | os.PathLike[str]) -> None:
        frames.write_parquet([({}, self.table)], path)

    def __eq__(self, other: object) -> bool:
        return self.to_json() == other.to_json() if isinstance(other, Snapshot) else NotImplemented

    def __hash__(self) -> int:
        return hash((self.sequence, self.n_baskets, len(self.rules), len(self.itemsets)))

    def __repr__(self) -> str:
        return f"<Snapshot {self.sequence}: {self.summary}>"

    def __str__(self) -> str:
        from ruletide.results.display import as_text

        return as_text(self)

    def __rich__(self) -> object:
        from ruletide.results.display import snapshot_table

        return snapshot_table(self)

    def _repr_html_(self) -> str:
        from ruletide.results.display import as_html

        return as_html(self)

    @property
    def table(self) -> RuleList | ItemsetList:
        """What exports hold: the rules, or the itemsets if rules were not asked for."""
        return self.itemsets if self.min_confidence is None else self.rules

    @property
    def summary(self) -> str:
        found = [_many(len(self.rules), "rule")] * (self.min_confidence is not None)
        found.append(_many(len(self.itemsets), "itemset"))
        text = f"{' and '.join(found)} from {_many(self.n_baskets, 'basket')}"
        if self.group:
            text += f" in the group {self.group}"
        if self.end:
            text += f", {_clock(self.start)} to" if self.start else ", up to"
            text += f" {_clock(self.end)} {self.end.tzname()}"
        return text + " (partial)" * self.partial + (f": {self.error}" if self.error else "")


def _many(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def _clock(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(":00")
