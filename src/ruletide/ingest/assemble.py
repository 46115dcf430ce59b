"""From lines to baskets: leave out what was not sold, add the tags, and account for it all."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ruletide.ingest.identity import check_digits, check_grouping, check_numbering, identify
from ruletide.ingest.labels import as_integers, marked_items, tidy, unify, without_counts
from ruletide.ingest.lines import Column, Lines, skip_field
from ruletide.ingest.names import fold, is_order_field
from ruletide.ingest.options import ReadOptions, Skip
from ruletide.ingest.quantities import mention_negatives, unsold
from ruletide.ingest.table import Report, Table
from ruletide.ingest.times import basket_times
from ruletide.model.arrays import Bools, Ints, Longs
from ruletide.model.errors import InputError
from ruletide.model.event import Item, item_order


def assemble(lines: Lines, options: ReadOptions, report: Report) -> Table:
    if not lines.share.total(len(lines)):
        raise InputError(f"{lines.name} has a header but no rows.")
    return _Assembly(lines, options, report).table()


class _Assembly:
    """`baskets` says whose each line is, and `live` marks the lines that still count."""

    def __init__(self, lines: Lines, options: ReadOptions, report: Report) -> None:
        self.lines, self.share = lines, lines.share
        self.options = options
        self.report = report
        self.plan = lines.plans[0]
        self.cells = lines.column("item")
        one_hot = self.plan.layout == "onehot"
        self.items = marked_items(self.cells, lines) if one_hot else self.cells
        if self.plan.joiner and not options.exact_labels:
            self.items = without_counts(self.items, report)
        self.has_item = self.items.where(str.strip)
        self.baskets, self.no_id, self.headers = identify(lines, self.has_item, report)
        self.live = np.ones(len(lines), np.bool_)
        self.labels = self.item_labels()

    def table(self) -> Table:
        report = self.report
        if self.options.layout is None and self.options.item_separator is None:
            check_grouping(self.lines, self.items, self.baskets, self.no_id)
        check_digits(self.lines, self.items)
        check_numbering(self.lines)
        kept = self.clean()
        report.baskets = self.share.count(kept)
        if not report.baskets:
            raise InputError(f"{self.lines.name} gave no baskets. {report}")
        labels, offsets, codes = self.pack(kept)
        if not self.options.time:
            return Table(labels, offsets, codes, report=report)
        times, zoned = basket_times(self.lines, self.baskets, kept, self.options.date_order, report)
        return Table(labels, offsets, codes, times, zoned, report)

    def clean(self) -> Bools:
        """Narrow `live` to the items that were sold, and return the baskets to keep."""
        lines, report = self.lines, self.report
        # `[]` and a row of zeros are baskets. A row of blanks is not.
        written = (lines.places == 0) | self.cells.where(str.strip)
        if self.plan.basket:
            written |= ~self.no_id
        if self.plan.layout == "long":
            report.rows = self.share.total(len(lines))
            self.leave_out(~self.has_item, "no item")
        else:
            report.rows = self.share.count(np.bincount(lines.rows[written]) > 0)
            report.unit = "item"
        self.leave_out(self.headers, "a repeated header")
        self.leave_out(self.no_id, "no basket id")
        for index, rule in enumerate(self.options.skip):
            self.leave_out(self.matching(index, Skip.parse(rule)), f"matching {rule}")

        stated = lines.places == 0
        if self.plan.layout == "onehot":
            stated |= self.cells.where(str.strip)
        empty = self.containing(self.live & stated) & ~self.containing(self.has_item)
        self.live &= self.has_item
        if self.plan.quantity:
            labels, [codes] = _dictionary([self.labels], [self.items.codes])
            keys = self.baskets.astype(np.int64) * len(labels) + codes
            cancelled = unsold(lines, keys, self.live, self.options.decimal, report)
            self.leave_out(cancelled, "returned, or a quantity of zero or less")
        elif self.plan.numbers:
            mention_negatives(lines, report)

        kept = self.containing(self.live) | empty
        found = self.containing(written & ~self.no_id & ~self.headers)
        report.emptied = self.share.count(found & ~kept)
        return kept

    def leave_out(self, lines: Bools, reason: str) -> None:
        lost = self.live & lines
        # Among a row's items, a blank is only padding.
        counted = lost if self.plan.layout == "long" else lost & self.has_item
        if n := self.share.count(counted):
            self.report.left_out[reason] = n
        self.live &= ~lost

    def containing(self, lines: Bools) -> Bools:
        """The baskets that have any of these lines."""
        found = np.zeros(self.baskets.max(initial=0) + 1, np.bool_)
        found[self.baskets[lines]] = True
        return found

    def matching(self, index: int, rule: Skip) -> Bools:
        column = self.items
        if field := skip_field(rule, self.lines.grids[0], self.plan):
            column = self.lines.column(f"skip{index}")
            # An order's status is meant for all its lines; a note on one line is not.
            filled, heads = column.where(str.strip), self.heads & ~self.no_id
            if not self.share.any(filled != heads) or (
                is_order_field(field.name, self.plan.items[0].name)
                and not self.share.any(filled & ~heads)
            ):
                column = self.spread(column)
        text = fold(rule.text)
        return column.where(lambda v: text in fold(v) if rule.operator == "~" else text == fold(v))

    @cached_property
    def heads(self) -> Bools:
        """The first line of each basket: as they are numbered in order, it sets a new record."""
        heads: Bools = np.diff(np.maximum.accumulate(self.baskets), prepend=-1) > 0
        return heads

    def spread(self, column: Column) -> Column:
        """Copy the value on each basket's first line to its other lines."""
        firsts = np.zeros(self.baskets.max(initial=0) + 1, np.int32)
        firsts[self.baskets[self.heads]] = column.codes[self.heads]
        return Column(column.values, np.where(self.no_id, column.codes, firsts[self.baskets]))

    def item_labels(self) -> list[Item]:
        """The item for each of `items.values`."""
        as_typed = self.options.exact_labels or self.lines.grids[0].verbatim
        values = (self.items if as_typed else unify(self.items, self.share)).values
        if self.plan.layout != "onehot" and all(
            field.is_integer for plan in self.lines.plans for field in plan.items
        ):
            return as_integers(values)
        return list(values)

    def tag(self, index: int) -> tuple[list[Item], Column]:
        column = self.lines.column(f"tag{index}")
        # A field of the order outlives its first line, should that be left out.
        if not self.share.any(column.where(str.strip) & ~self.heads & ~self.no_id):
            column = self.spread(column)
        if not self.options.exact_labels:
            column = unify(column, self.share)
        name = tidy(self.lines.grids[0].find(self.options.tag[index]).name)
        return [f"{name}={value}" for value in column.values], column

    def pack(self, kept: Bools) -> tuple[list[Item], Longs, Ints]:
        """The labels, offsets and codes of the `kept` baskets, with each item once and in order."""
        vocabularies, codes, owners = [self.labels], [self.items.codes[self.live]], [self.live]
        # An empty basket has tags, and a list of tags may be longer than the list of items.
        tagged = self.live
        if self.plan.layout != "long":
            tagged = tagged | (kept[self.baskets] & ~self.has_item)
        for index in range(len(self.options.tag)):
            labels, column = self.tag(index)
            carriers = tagged & column.where(str.strip)
            vocabularies.append(labels)
            codes.append(column.codes[carriers])
            owners.append(carriers)
        labels, codes = _dictionary(vocabularies, codes)
        baskets = np.concatenate([self.baskets[lines] for lines in owners], dtype=np.int64)
        pairs = baskets << 32 | np.concatenate(codes)
        pairs.sort()
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        sizes = np.bincount(pairs >> 32, minlength=len(kept))[kept]
        return labels, np.concatenate(([0], np.cumsum(sizes))), pairs.astype(np.int32)


def _dictionary(vocabularies: list[list[Item]], codes: list[Ints]) -> tuple[list[Item], list[Ints]]:
    """One sorted list of the labels in use, and each array of codes rewritten to point into it."""
    used = {
        vocabulary[code]
        for vocabulary, each in zip(vocabularies, codes, strict=True)
        for code in np.flatnonzero(np.bincount(each)).tolist()
    }
    labels = sorted(used, key=item_order)
    position = {label: code for code, label in enumerate(labels)}
    return labels, [
        np.array([position.get(label, -1) for label in vocabulary], np.int32)[each]
        for vocabulary, each in zip(vocabularies, codes, strict=True)
    ]
