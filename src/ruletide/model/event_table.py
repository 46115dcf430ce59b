"""`EventTable`, the columnar batch that files and messages are both read into."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ruletide.model.arrays import Bytes, Floats, Indices, Rows
from ruletide.model.baskets import Baskets
from ruletide.model.event import BasketId, Op
from ruletide.model.times import FOREVER, HOUR

#: An `EventTable` holds each op as its index here.
OPS: tuple[Op, ...] = get_args(Op)
SALE, LINE, APPEND, REPLACE, VOID, CANCEL = range(len(OPS))
#: An id that comes again this long after its basket began is another basket's.
DEFAULT_BASKET_SPAN = 6 * HOUR
# A UUID, a long number, or a long run that has letters between digits. A running number may be
# padded with zeros, or follow a shop's name.
_UNIQUE_ID = re.compile(
    r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-|(?<!\d)[1-9]\d{11}|(?=[0-9a-z]{14})(\d{1,6}[a-z]{1,6}){3}",
    re.IGNORECASE,
)


def is_unique_id(id: BasketId) -> bool:
    """Return whether an id is too long to be a till's running number, as a UUID is."""
    return bool(_UNIQUE_ID.search(str(id)))


class BasketRules(NamedTuple):
    """Internal: how the events that share an id make up baskets. The defaults are `Miner.add`'s."""

    #: A sale, or a line if `splits_lines`, dated this far from its id's basket starts another.
    span: int = DEFAULT_BASKET_SPAN
    splits_lines: bool = True
    #: Items that start with one of these are tags. A basket that sold only tags sold nothing.
    tags: tuple[str, ...] = ()
    #: Those of `tags` that come from the time. A basket keeps the ones of its first event.
    time_tags: tuple[str, ...] = ()
    #: Returns the ids that an event may mean if its own is not held, as when it names no shop.
    other_ids: Callable[[BasketId, Op], Sequence[BasketId]] | None = None
    #: Whether a resend of one of the latest sales is a duplicate after it has left a count window.
    remembers_sales: bool = False
    #: Whether `span` holds even for ids that are too long to be a till's running numbers.
    splits_any_id: bool = False

    def span_for(self, id: BasketId) -> int:
        """Return how long an id lasts. One such as a UUID never comes again."""
        return FOREVER if not self.splits_any_id and is_unique_id(id) else self.span


DEFAULT_RULES = BasketRules()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EventTable(Baskets):
    """Internal: events as columns, already checked. Row `i` is an event, and its codes are lines.

    A time of NaT is no time. With no `ops` all are sales, and with no `quantities` each is 1. Where
    there are `quantities` or `amounts`, a row has an item once, with its net values. A line whose
    quantity is below `MIN_QUANTITY` is a return, or at 0 a line that was left out.
    """

    ids: NDArray[Any] | None = None  # objects: text, ints and None
    ops: Bytes | None = None
    quantities: Floats | None = None
    rules: BasketRules = DEFAULT_RULES

    _PER_BASKET: ClassVar[tuple[str, ...]] = *Baskets._PER_BASKET, "ids", "ops"
    _PER_LINE: ClassVar[tuple[str, ...]] = *Baskets._PER_LINE, "quantities"

    def __post_init__(self) -> None:
        """Skip the checks, which would cost as much as the catalogue for each small batch."""


def interleaved(tables: Sequence[EventTable], places: Indices) -> EventTable:
    """Return one table of several that share their labels. `places` has each row's new index."""
    if len(tables) == 1:
        return tables[0]
    offsets, codes = Rows.concatenate([table.rows for table in tables])
    defaults = {"times": np.datetime64("NaT"), "ids": None, "quantities": 1}
    columns: dict[str, Any] = {}
    for name in *EventTable._PER_BASKET, *EventTable._PER_LINE:
        parts = [getattr(table, name) for table in tables]
        if given := [part for part in parts if part is not None]:
            sizes = [len(t.codes if name in EventTable._PER_LINE else t) for t in tables]
            blanks = (np.full(size, defaults.get(name, 0), given[0].dtype) for size in sizes)
            pairs = zip(parts, blanks, strict=True)
            columns[name] = np.concatenate(
                [blank if part is None else part for part, blank in pairs]
            )
    return replace(tables[-1], offsets=offsets, codes=codes, **columns).take(np.argsort(places))
