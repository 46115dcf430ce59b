"""`StoryList`: news, as a sequence that prints and exports as a table."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from ruletide.model.story import Story
from ruletide.results.record_list import ColumnType, RecordList

if TYPE_CHECKING:
    from rich.console import Group

_STRETCHES = ("before", "after")
_STRETCH_COLUMNS = (
    dict.fromkeys(("count", "n_baskets", "n_lines"), ColumnType(int))
    | dict.fromkeys(("first_count", "second_count"), ColumnType(int, True))
    | {"expected": ColumnType(float, True)}
)


class StoryList(RecordList[Story]):
    """The news of a boundary, or of a comparison: an immutable sequence of `Story`.

    It prints as a table in plain words. In its exports `before` and `after` are spread over columns
    such as `count_before`, `since` is text, and `n_changes` counts a story's `changes`.

    >>> import ruletide
    >>> before, after = ruletide.StretchCounts(3, 900, 2000), ruletide.StretchCounts(80, 300, 700)
    >>> print(ruletide.StoryList([ruletide.Story("rose", ("galette",), 900, before, after)]))
    since     kind  story
    sale 901  rose  galette sells more: in 80 of 300 baskets, up from 3 of 900.
    """

    _COLUMNS = (
        {"kind": ColumnType(str), "items": ColumnType(tuple), "since": ColumnType(str, True)}
        | {f"{name}_{when}": t for when in _STRETCHES for name, t in _STRETCH_COLUMNS.items()}
        | {"p_value": ColumnType(float, True), "n_changes": ColumnType(int)}
        | {"was": ColumnType(str, True), "lasted": ColumnType(bool, True)}
    )

    def _cells(self, record: Story) -> dict[str, Any]:
        cells, since = asdict(record) | {"n_changes": len(record.changes)}, record.since
        if since is not None:
            cells["since"] = since.isoformat() if isinstance(since, datetime) else str(since)
        for when in _STRETCHES:
            counts = asdict(getattr(record, when))
            counts["first_count"], counts["second_count"] = counts["item_counts"] or (None, None)
            cells |= {f"{name}_{when}": value for name, value in counts.items()}
        return cells

    def __repr__(self) -> str:
        return f"<{len(self):,} stories>"

    def __rich__(self) -> Group:
        from ruletide.results.news_display import stories_table  # here, since it loads rich

        return stories_table(self._records)
