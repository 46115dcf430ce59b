"""`FindingList`: the findings of a snapshot, as a sequence that prints and exports as a table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from ruletide.model.finding import Finding
from ruletide.results.record_list import ColumnType, RecordList

if TYPE_CHECKING:
    from plotly.graph_objects import Figure
    from rich.console import Group


class FindingList(RecordList[Finding]):
    """The findings of a snapshot: an immutable sequence of `Finding`.

    Bundles come first, then substitutes, then any other kind, each with its best first. It prints
    as a table, and its exports have a column for each field.

    >>> import ruletide
    >>> jam = ruletide.Finding("bundle", ("jam", "bun"), ("jam",), ("bun",), 40, 0.8, 8, 5, 1e-9)
    >>> print(ruletide.FindingList([jam]).to_csv())
    kind,items,antecedent,consequent,count,confidence,expected,ratio,p_value,customers,amount,...
    bundle,"[""jam"",""bun""]","[""jam""]","[""bun""]",40,0.8,8.0,5.0,1e-9,,,
    """

    _COLUMNS = (
        dict.fromkeys(Finding.__struct_fields__, ColumnType(float))
        | dict.fromkeys(("items", "antecedent", "consequent"), ColumnType(tuple))
        | dict.fromkeys(("amount", "extra_amount"), ColumnType(float, True))
        | {"kind": ColumnType(str), "count": ColumnType(int), "customers": ColumnType(int, True)}
    )

    def _cells(self, record: Finding) -> dict[str, Any]:
        return asdict(record)

    def plot(self) -> Figure:
        """Return a Plotly graph of the strongest pair of each of the first 15 findings."""
        from ruletide.results.plots import findings_figure  # here, since it loads Plotly

        return findings_figure(self._records)

    def __rich__(self) -> Group:
        from ruletide.results.findings_display import findings_tables  # here, since it loads rich

        return findings_tables(self._records)
