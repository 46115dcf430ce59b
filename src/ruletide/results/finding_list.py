"""`FindingList`: the findings of a snapshot, as a sequence that prints and exports as a table."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from ruletide.model.arrays import Indices, Rows
from ruletide.model.finding import Finding
from ruletide.results.columnar import ColumnarList, ColumnArrays, ItemsetColumn
from ruletide.results.exports import Exports

if TYPE_CHECKING:
    from rich.console import Group

_ITEM_FIELDS = ("items", "antecedent", "consequent")
_NULLABLE_FIELDS = ("customers", "amount", "extra_amount")
_TYPES = {"kind": np.str_, "count": np.int64, "customers": np.int64}  # the rest are floats


class FindingList(ColumnarList[Finding], Exports):
    """The findings of a snapshot: an immutable sequence of `Finding`.

    Bundles come first, then substitutes, then any other kind, each with its best first. It prints
    as a table, and its exports have a column for each field.

    >>> import ruletide
    >>> jam = ruletide.Finding("bundle", ("jam", "bun"), ("jam",), ("bun",), 40, 0.8, 8, 5, 1e-9)
    >>> print(ruletide.FindingList([jam]).to_csv())
    kind,items,antecedent,consequent,count,confidence,expected,ratio,p_value,customers,amount,...
    bundle,"[""jam"",""bun""]","[""jam""]","[""bun""]",40,0.8,8.0,5.0,1e-9,,,
    """

    def __init__(self, findings: Iterable[Finding]) -> None:
        self._findings = tuple(findings)

    def __len__(self) -> int:
        return len(self._findings)

    def read(self, rows: slice) -> list[Finding]:
        return list(self._findings[rows])

    def arrays(self, rows: slice | Indices = slice(None)) -> ColumnArrays:
        items = (i for each in self._findings for name in _ITEM_FIELDS for i in getattr(each, name))
        ids = {label: at for at, label in enumerate(dict.fromkeys(items))}
        chosen = [self._findings[row] for row in np.arange(len(self))[rows]]
        arrays: ColumnArrays = {}
        for name in Finding.__struct_fields__:
            values, dtype = [getattr(each, name) for each in chosen], _TYPES.get(name, np.float64)
            if name in _ITEM_FIELDS:
                sets = Rows.of([[ids[item] for item in each] for each in values])
                arrays[name] = ItemsetColumn(tuple(ids), np.arange(sets.n), sets.take)
            elif name in _NULLABLE_FIELDS:
                mask = np.array([value is None for value in values], np.bool_)
                arrays[name] = np.ma.array([value or 0 for value in values], dtype, mask=mask)
            else:
                arrays[name] = np.array(values, dtype)
        return arrays

    def __rich__(self) -> Group:
        from ruletide.results.findings_display import findings_tables  # here, since it loads rich

        return findings_tables(self._findings)

    def __str__(self) -> str:
        from ruletide.results.text_table import as_text

        return as_text(self.__rich__())

    def _repr_html_(self) -> str:
        from ruletide.results.text_table import as_html

        return as_html(self.__rich__())
