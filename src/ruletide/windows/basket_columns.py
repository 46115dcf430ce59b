"""Baskets as columns: the form in which they enter and leave a window's store."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ruletide.engine.tree.dictionary import Dictionary
from ruletide.model.amounts import NO_CUSTOMER
from ruletide.model.arrays import Bools, Floats, Indices, Longs, Rows
from ruletide.windows.basket_lines import Content, lines_of, pack_lines


class BasketColumns(NamedTuple):
    """Some baskets. A column is None if none of them has it."""

    rows: Rows  # the ids of the items that count; one that is repeated has its values summed
    amounts: Longs | None = None  # for each of `rows.values`
    quantities: Floats | None = None  # likewise; None for ones
    customers: Longs | None = None  # for each row
    is_counted: Bools | None = None  # None if all are
    #: By row, the packed `BasketLines` of each basket that has an id and is not regular.
    details: Mapping[int, bytes] = {}
    #: Whether any has an id. Quantities are kept only then, as only later lines need them.
    has_ids: bool = False

    def take(self, indices: Indices) -> BasketColumns:
        """Return the baskets at `indices`, in that order."""
        rows, amounts, quantities, customers, is_counted, details, has_ids = self

        def of_lines(column: Any) -> Any:
            return None if column is None else Rows(rows.offsets, column).take(indices).values

        def of_rows(column: Any) -> Any:
            return None if column is None else column[indices]

        taken = enumerate(indices.tolist() if details else ())
        details = {new: details[old] for new, old in taken if old in details}
        columns = of_lines(amounts), of_lines(quantities), of_rows(customers), of_rows(is_counted)
        return BasketColumns(rows.take(indices), *columns, details, has_ids)


def columns_of(
    contents: Sequence[Content], dictionary: Dictionary, names: Sequence[object]
) -> BasketColumns:
    """Encode baskets that were each checked, adding their labels to `dictionary`.

    `names` has None for each basket with no id, or is empty if none has one.
    """
    has_ids = any(name is not None for name in names)
    with suppress(TypeError):  # unless all are bytes
        rows = dictionary.encode(b"".join(contents), len(contents))  # type: ignore[arg-type]
        assert rows is not None
        return BasketColumns(rows, has_ids=has_ids)
    baskets = [*map(lines_of, contents)]
    sold = [basket.sold or [] for basket in baskets]
    rows = dictionary.encode_lists(sold)
    assert rows is not None

    def of_lines(numbers: Sequence[Mapping[Any, Any]], default: int, dtype: type) -> Any:
        pairs = zip(numbers, sold, strict=True)
        return np.array([each.get(item, default) for each, items in pairs for item in items], dtype)

    amounts = quantities = customers = None
    if any(basket.amounts is not None for basket in baskets):
        amounts = of_lines([basket.amounts or {} for basket in baskets], 0, np.int64)
    if has_ids:
        quantities = of_lines([basket.quantities for basket in baskets], 1, np.float64)
    if any(basket.customer is not None for basket in baskets):
        customers = np.array([basket.customer or NO_CUSTOMER for basket in baskets], np.int64)
    is_counted = np.array([basket.is_counted for basket in baskets])
    named = ((row, baskets[row]) for row, name in enumerate(names) if name is not None)
    details = {row: pack_lines(basket) for row, basket in named if not basket.is_regular}
    mask = None if is_counted.all() else is_counted
    return BasketColumns(rows, amounts, quantities, customers, mask, details, has_ids)
