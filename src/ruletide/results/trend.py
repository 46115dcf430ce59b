"""`Trend`: an itemset's or a rule's counts in each step, which print and export as a table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from ruletide.model.event import Item
from ruletide.model.trend_point import TrendPoint
from ruletide.results.record_list import ColumnType, RecordList

if TYPE_CHECKING:
    from plotly.graph_objects import Figure
    from rich.console import Group

_ITEMS, _COUNT, _SHARE = ColumnType(tuple), ColumnType(np.int64), ColumnType(np.float64, True)
_COUNTS = {"partial": ColumnType(np.bool_), "n_baskets": _COUNT, "count": _COUNT, "support": _SHARE}
_RULE_COUNTS = {"antecedent_count": _COUNT, "consequent_count": _COUNT}
_RULE_COUNTS |= {"confidence": _SHARE, "lift": _SHARE}


class Trend(RecordList[TrendPoint]):
    """An immutable sequence of `TrendPoint`, one for each step, the oldest first.

    It prints as a table with a bar for each step, and its exports have a column for each field.

    >>> import ruletide
    >>> trend = ruletide.trend([["tea"], ["tea"], ["tea"], ["jam"], ["jam"]], "tea", step=2)
    >>> [(point.start, point.count, point.partial) for point in trend]
    [(0, 2, False), (2, 1, False), (4, 0, True)]
    """

    def __init__(
        self,
        points: Iterable[TrendPoint],
        step: int | str,
        sides: Iterable[tuple[Item, ...]],
        notes: Iterable[str],
        spellings: Mapping[Item, Item],
        low: int,
    ) -> None:
        """Internal: users get one from `Miner.trend` or `ruletide.trend`."""
        super().__init__(points)
        #: A number of baskets, or a span such as `"7d"`.
        self.step = step
        #: As the baskets spell them. For a rule, `items` is the antecedent.
        self.given, self.items, self.consequent = sides
        #: Such as that no basket holds an item.
        self.notes = tuple(notes)
        #: Internal: the label of each name that some basket holds.
        self.spellings = spellings
        #: Internal: where the window starts, as an instant or a place.
        self.low = low

    @property
    def _COLUMNS(self) -> Mapping[str, ColumnType]:  # type: ignore[override]
        edge = ColumnType(object) if isinstance(self.step, str) else _COUNT
        columns = {"start": edge, "end": edge, **_COUNTS}
        if self.consequent:
            return {"antecedent": _ITEMS, "consequent": _ITEMS, **columns, **_RULE_COUNTS}
        return {"items": _ITEMS, **columns}

    def _cells(self, record: TrendPoint) -> Mapping[str, Any]:
        sides = {"items": self.items, "antecedent": self.items, "consequent": self.consequent}
        return sides | msgspec.structs.asdict(record)

    def plot(self) -> Figure:
        """Return a Plotly line of the rule's confidence, or the itemset's support, in each step."""
        from ruletide.results.plots import trend_figure  # here, since it loads Plotly
        from ruletide.results.trend_display import trend_title

        title = trend_title(self.items, self.consequent, self.given, self._records)
        return trend_figure(title, self._records, is_rule=bool(self.consequent))

    def to_json(self) -> str:
        """Return the trend as one line of JSON.

        >>> import json, ruletide
        >>> json.loads(ruletide.trend([["tea"]], "tea").to_json())["points"][0]["count"]
        1
        """
        return msgspec.json.encode(self.json_keys()).decode()

    def json_keys(self) -> dict[str, object]:
        """Internal: return the keys of the trend's JSON."""
        keys = {name: getattr(self, name) for name in ("items", "consequent", "given", "step")}
        return keys | {"notes": list(map(str, self.notes)), "points": self._records}

    def __repr__(self) -> str:
        return f"<trend of {len(self):,} steps of {self.step}>"

    def __rich__(self) -> Group:
        return self.table(self.notes)

    def table(self, notes: Sequence[str]) -> Group:
        """Internal: return the trend as a table for people, with some notes below it."""
        from ruletide.results.trend_display import trend_table  # here, since it loads rich

        return trend_table(self.items, self.consequent, self.given, self._records, notes)
