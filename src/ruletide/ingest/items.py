"""Which items were sold: one label however it was typed, and quantities netted against returns."""

from __future__ import annotations

import re
import unicodedata

import numpy as np

from ruletide.ingest.column_roles import FALSE_CELLS, TRUE_CELLS
from ruletide.ingest.line_items import UNIT_SEPARATOR, EncodedColumn, LineItems
from ruletide.ingest.reader_group import SINGLE_READER, ReaderGroup
from ruletide.ingest.table import Report, plural
from ruletide.model.arrays import Bools, Floats, Longs
from ruletide.model.event import Item
from ruletide.model.name_matching import fold
from ruletide.model.option_text import OptionText

# `2 x Latte` or `Latte x2`, but not the size in `2 x 4 timber`.
_COUNT = re.compile(r"^\s*[1-9]\d*\s*[x×]\s+(?=[^\d\s])|(?<=[^\d\s])\s+[x×]\s*[1-9]\d*\s*$")


def unify_spellings(column: EncodedColumn, readers: ReaderGroup = SINGLE_READER) -> EncodedColumn:
    """Give labels that differ only in case, spacing or Unicode form their commonest spelling."""
    counts = readers.sum(np.bincount(column.codes, minlength=len(column.values)))
    keys = [fold(value) for value in column.values]
    spellings: dict[str, str] = {}
    for code in np.argsort(-counts, kind="stable").tolist():
        spellings.setdefault(keys[code], normalize_label(column.values[code]))
    return EncodedColumn([spellings[key] for key in keys], column.codes)


def normalize_label(label: str) -> str:
    """Return a label in Unicode's composed form, with single spaces and its case unchanged."""
    return " ".join(unicodedata.normalize("NFC", label).split())


def strip_counts(column: EncodedColumn, report: Report) -> EncodedColumn:
    """Remove the number that was bought from items such as `2 x Latte`."""
    if example := next(filter(_COUNT.search, column.values), None):
        note = "Took the counts off items such as {!r}. To keep them, use {exact_labels}."
        report.notes.append(OptionText(note, normalize_label(example), exact_labels=True))
    return EncodedColumn([_COUNT.sub("", value) for value in column.values], column.codes)


def as_integers(values: list[str]) -> list[Item]:
    """Return the values as ints if that loses nothing, and otherwise as text: `007` is not 7."""
    if all(re.fullmatch("|0|-?[1-9][0-9]{0,19}", value) for value in values):
        return [int(value) if value else value for value in values]
    return list(values)


def one_hot_items(cells: EncodedColumn, lines: LineItems) -> EncodedColumn:
    """Return for each cell of a one-hot table its column's name if it says yes, and "" if no."""
    items = []
    for code, value in enumerate(cells.values):
        name, _, cell = value.partition(UNIT_SEPARATOR)
        folded = fold(cell)
        if folded in TRUE_CELLS or folded in FALSE_CELLS:
            items.append(name if folded in TRUE_CELLS else "")
        elif re.fullmatch(r"-?\d*[.,]?\d+", folded):
            items.append(name if float(folded.replace(",", ".")) > 0 else "")
        else:
            problem = f"{cell!r} in column {name!r} is neither yes nor no. "
            advice = "If that column is not an item, give it a role, as in {tag}."
            lines.raise_at_first(cells.codes == code, problem + OptionText(advice, tag=name))
    return EncodedColumn(items, cells.codes)


def cancelled_lines(lines: LineItems, keys: Longs, is_kept: Bools) -> Bools:
    """Return a mask of the kept lines whose quantities sum to zero or less.

    Lines are summed by `keys`, of which each pair of a basket and an item has its own. With no
    decimal mark in the options, both are tried.
    """
    column, readers, report = lines.column("quantity"), lines.readers, lines.report
    if n_blank := readers.count(is_kept & ~column.filled()):
        report.notes.append(f"Took the quantity as 1 in {plural(n_blank, 'row')} that had none.")

    marks = lines.options.decimal or ".,"
    readings = [np.array([_parse_quantity(v, mark) for v in column.values]) for mark in marks]
    if np.array_equal(readings[0], readings[-1], equal_nan=True):
        del readings[1:]
    failures = [is_kept & np.isnan(reading)[column.codes] for reading in readings]
    outcomes = [
        _sums_to_nothing(keys, reading[column.codes], is_kept)
        for reading, failed in zip(readings, failures, strict=True)
        if not readers.any(failed)
    ]
    if not outcomes:
        problem = "is not a number. Mend it, or ignore quantities with {quantity}."
        is_bad = min(failures, key=readers.count)
        lines.raise_at_first(is_bad, OptionText(problem, quantity=""), quoting="quantity")
    # 1,200 can be read in two ways, which matters only if it changes what was sold.
    if len(outcomes) > 1:
        problem = "may have decimals or thousands. Name the decimal mark, as in {decimal}."
        is_bad = (outcomes[0] != outcomes[1]) & (readings[0] != readings[1])[column.codes]
        lines.raise_at_first(is_bad, OptionText(problem, decimal="."), quoting="quantity")
    return outcomes[0]


def _sums_to_nothing(keys: Longs, quantities: Floats, is_kept: Bools) -> Bools:
    is_cancelled = np.zeros(len(keys), np.bool_)
    # Returns are rare, so only the lines that share a key with one are summed.
    returned_keys = np.unique(keys[is_kept & (quantities <= 0)])
    if len(returned_keys):
        group = np.searchsorted(returned_keys, keys).clip(max=len(returned_keys) - 1)
        involved = is_kept & (returned_keys[group] == keys)
        totals = np.bincount(group[involved], quantities[involved], len(returned_keys))
        # Rounded, since 0.1 + 0.2 - 0.3 kg is nothing.
        is_cancelled[involved] = totals.round(9)[group[involved]] <= 0
    return is_cancelled


def _parse_quantity(text: str, decimal: str) -> float:
    """Parse a quantity as people write it, such as 1,200.5, (2) or 2-. Returns NaN on failure."""
    text = fold(text).replace("−", "-")
    if not text:
        return 1.0
    text = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", text)
    thousands = "[, ']" if decimal == "." else "[. ']"
    whole = rf"[1-9]\d{{0,2}}({thousands}\d{{3}})+|\d*"
    if not re.fullmatch(rf"[-+]?(?=[{decimal}]?\d)({whole})([{decimal}]\d*)?(e[-+]?\d\d?)?", text):
        return np.nan
    return float(re.sub(thousands, "", text).replace(",", "."))
