"""From cells to items: one item for each label, however it was typed."""

from __future__ import annotations

import re
import unicodedata

import numpy as np

from ruletide.ingest.layout import NO, YES
from ruletide.ingest.lines import GLUE, Column, Lines
from ruletide.ingest.names import fold
from ruletide.ingest.options import flags
from ruletide.ingest.share import ALONE, Share
from ruletide.ingest.table import Report
from ruletide.model.event import Item

# `2 x Latte` or `Latte x2`, but not the size in `2 x 4 timber`.
_COUNT = re.compile(r"^\s*[1-9]\d*\s*[x×]\s+(?=[^\d\s])|(?<=[^\d\s])\s+[x×]\s*[1-9]\d*\s*$")


def unify(column: Column, share: Share = ALONE) -> Column:
    """Give labels that differ only in case, spacing or Unicode form their commonest spelling."""
    counts = share.total(np.bincount(column.codes, minlength=len(column.values)))
    keys = [fold(value) for value in column.values]
    spellings: dict[str, str] = {}
    for code in np.argsort(-counts, kind="stable").tolist():
        spellings.setdefault(keys[code], tidy(column.values[code]))
    return Column([spellings[key] for key in keys], column.codes)


def tidy(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", label).split())


def without_counts(column: Column, report: Report) -> Column:
    """The items of a cell such as `2 x Latte, Bun`, without the number that was bought."""
    if example := next(filter(_COUNT.search, column.values), None):
        report.notes.append(
            f"Took the counts off items such as {tidy(example)!r}. "
            "To keep them, use --exact-labels (in Python, exact_labels=True)."
        )
    return Column([_COUNT.sub("", value) for value in column.values], column.codes)


def as_integers(values: list[str]) -> list[Item]:
    """The values as ints, if that loses nothing: `007` is not 7."""
    if all(re.fullmatch("|0|-?[1-9][0-9]{0,19}", value) for value in values):
        return [int(value) if value else value for value in values]
    return list(values)


def marked_items(marks: Column, lines: Lines) -> Column:
    """For each cell of a one-hot table, its column's name if it says yes, and blank if no."""
    items = []
    for code, mark in enumerate(marks.values):
        name, _, cell = mark.partition(GLUE)
        answer = fold(cell)
        if answer in YES or answer in NO:
            items.append(name if answer in YES else "")
        elif re.fullmatch(r"-?\d*[.,]?\d+", answer):
            items.append(name if float(answer.replace(",", ".")) > 0 else "")
        else:
            lines.refuse(
                marks.codes == code,
                f"{cell!r} in column {name!r} is neither yes nor no. If that column is not an "
                f"item, give it a role, as in {flags(tag=name)}.",
            )
    return Column(items, marks.codes)
