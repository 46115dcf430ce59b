"""Turning a table's lines into baskets. Whatever is left out is counted in the report."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from ruletide.ingest import table_checks
from ruletide.ingest.advice import advise
from ruletide.ingest.basket_ids import by_first_appearance, group_by_id, note_joined_files
from ruletide.ingest.basket_times import basket_times, line_times
from ruletide.ingest.cell_kinds import FALSE_CELLS, TRUE_CELLS
from ruletide.ingest.column_plan import UNIT_SEPARATOR
from ruletide.ingest.id_replay import CONFLICT, REPLACED, RESENT, UNKNOWN_ID, IdReplay
from ruletide.ingest.ids import Outlet, canonical_ids, joined_ids, note_unused_id, scoped_id
from ruletide.ingest.labels import BLANK, COUNT, ItemCodes, LabelCodes
from ruletide.ingest.line_items import LineItems
from ruletide.ingest.lines import EncodedColumn
from ruletide.ingest.negative_columns import note_negative_columns
from ruletide.ingest.normalise import (
    UNSOLD,
    LineFilter,
    Normaliser,
    customer_keys,
    op_codes,
    sum_by_key,
)
from ruletide.ingest.recurring_ids import note_recurring_ids
from ruletide.ingest.table import NO_BASKET, Table, plural
from ruletide.ingest.time_roles import time_tag_column
from ruletide.ingest.voids import VOIDED, cancel_marked
from ruletide.model.amounts import NO_CUSTOMER
from ruletide.model.arrays import Bools, Indices, Ints, Longs, offsets_of
from ruletide.model.event import Item, item_order
from ruletide.model.event_table import CANCEL, LINE, OPS, SALE, VOID, BasketRules
from ruletide.model.name_matching import fold
from ruletide.model.option_text import OptionText
from ruletide.model.times import NEVER, walls_of, zone_of


class BasketAssembler:
    """Makes a `Table` of the loaded lines.

    Its arrays have an entry for each line. `baskets` holds the line's basket, numbered by first
    appearance, and `is_counted` is false for a line that belongs to none, such as a repeat.
    """

    def __init__(self, lines: LineItems) -> None:
        if not lines.readers.sum(len(lines)):
            raise table_checks.NoBasketsError(f"{lines.name} has a header but no rows.")
        self.lines, self.readers, self.plan = lines, lines.readers, lines.plan
        self.options, self.report, self.roles = lines.options, lines.report, lines.roles[0]
        self.items = self.cells = lines.column("item")
        if self.roles.layout == "onehot":
            self.items = _one_hot_items(self.cells, lines)
        self.spellings = LabelCodes(self.options.exact_labels or lines.sources[0].is_verbatim)
        order = self._commonest_first(self.items)
        found = ItemCodes(self.spellings, self.plan.item_rules).encode(_at(self.items, order))
        codes, reasons = (each[np.argsort(order)] for each in found)
        self._reasons = reasons.astype(np.min_scalar_type(reasons.max(initial=0)))[self.items.codes]
        self._n_item_labels = len(self.spellings.labels)
        self.sold = Normaliser(lines, codes[self.items.codes])
        self.groups = group_by_id(lines, self.sold.has_item)
        self.baskets, self.no_id, is_header, _ = self.groups
        if lines.sources[0].is_json and not self.options.basket and self._id_names == ["id"]:
            # As in a stream, an event needs no id.
            self.baskets = by_first_appearance(np.where(self.no_id, ~lines.rows, self.baskets))
            self.no_id = np.zeros_like(self.no_id)
        self.is_counted = ~self.no_id & ~is_header
        self._is_replaced = np.zeros_like(self.no_id)

    def assemble(self) -> Table:
        """Check and clean the lines, and return their baskets. Raises `InputError` if it can't."""
        lines, options, report = self.lines, self.options, self.report
        if options.layout is None and options.item_separator is None:
            table_checks.check_items_per_cell(lines, self.items, self.groups)
        table_checks.check_no_rounded_items(lines, self.items)
        # `[]` and a row of zeros are baskets. A row of blanks is not.
        is_explicit = lines.places == 0
        if self.roles.layout == "onehot":
            is_explicit |= self.cells.filled()
        is_written = is_explicit | self.cells.filled()
        if self.roles.basket:
            is_written |= ~self.groups.no_id
        is_long = self.roles.layout == "long"
        report.unit = "row" if is_long else "item"
        n_written = len(lines) if is_long else np.count_nonzero(np.bincount(lines.rows[is_written]))
        report.rows = self.readers.sum(n_written)
        if not is_long and not lines.sources[0].is_text:
            n_blank = self.readers.count(lines.places <= 1) - report.rows
            report.rows += n_blank
            report.left_out |= {NO_BASKET: n_blank} if n_blank else {}
        table_checks.check_lists_align(lines)

        ops = self._ops()
        is_explicit &= self._clean(ops)
        is_timed = self._baskets_with(self.sold.is_kept | is_explicit)[self.baskets]
        times, zoned = line_times(lines, self.groups, is_timed)
        tags = [self._tag_codes(index) for index in range(len(self.plan.tags))]
        outlets = self._outlets()
        is_explicit &= ~self._separate(times, outlets, ops, tags)
        self.sold.leave_out(self.sold.unsold(self.baskets), UNSOLD)
        self.sold.check_sums(self.baskets)
        self._add_notes()

        has_item = self._baskets_with(self.sold.has_item & self.is_counted & ~self._is_replaced)
        kept = self._baskets_with(self.sold.is_kept) | (self._baskets_with(is_explicit) & ~has_item)
        report.emptied = self.readers.count(
            self._baskets_with(is_written & self.is_counted) & ~kept
        )
        report.baskets = self.readers.count(kept)
        if not report.baskets:
            raise table_checks.NoBasketsError(f"{lines.name} gave no baskets. " + report.message)
        earliest, is_zoned = basket_times(lines, self.baskets, kept, self.is_counted, times, zoned)
        keys = [self._tag_keys(codes, kept) for codes in tags]
        keys += [self._time_tag_keys(tag, kept, earliest, is_zoned) for tag in self.plan.time_tags]
        columns = self._pack(kept, keys) | (self._ids(kept, outlets) if self.plan.keeps_ids else {})
        moments = None if earliest is None else earliest.astype("datetime64[us]")
        return Table(
            times=moments, zoned=is_zoned, customers=self._customers(kept), report=report, **columns
        )

    @property
    def _id_names(self) -> list[str]:
        return [column.name for column in self.roles.basket]

    def _ops(self) -> Indices:
        """Return each line's op. A file's `op` that has none of them is about something else."""
        ops = np.full(len(self.lines), LINE if self.roles.layout == "long" else SALE, np.int8)
        if "op" not in self.plan.names:
            return ops
        column = self.lines.column("op")
        given = op_codes(column)
        if self.options.op or self.readers.any(given >= 0):
            problem = OptionText("is not one of {}. To ignore it, use {op}.", ", ".join(OPS), op="")
            self.lines.refuse(column.filled() & (given < 0), problem, quoting="op")
            self.lines.refuse(
                (given > SALE) & (self.groups.no_id | (not self.roles.basket)), "needs an id.", "op"
            )
        return np.where(given < 0, ops, given)

    def _clean(self, ops: Indices) -> Bools:
        """Leave out what was not sold, line by line. Return the lines that no rule matches."""
        sold = self.sold
        filtered = [
            (self._matches(i, each), each.reason) for i, each in enumerate(self.plan.filters)
        ]
        if self.lines.sources[0].is_json and self.roles.layout != "long":
            lists = [column.name for column in self.lines.sources[0].columns if column.is_list]
            for (mask, reason), each in zip(filtered, self.plan.filters, strict=True):
                if reason == VOIDED and each.column not in lists:
                    cancel_marked(ops, mask, ~self.groups.no_id)
        if self.roles.layout == "long":
            sold.leave_out(~sold.has_item & (ops < VOID), "no item", counts_blanks=True)
        sold.leave_out(self.groups.is_header, "a repeated header")
        sold.leave_out(self.no_id, "no basket id")
        sold.is_kept &= ops != VOID
        sold.is_voided |= ops == CANCEL
        is_unmatched = sold.is_kept & ~sold.is_voided
        for mask, _ in filtered:
            is_unmatched &= ~mask
        sold.apply_filters(self.plan.item_rules, self._reasons, filtered)
        sold.read_numbers(self.plan.names, lambda line: f"{self.baskets[line]} {sold.items[line]}")
        return is_unmatched

    def _matches(self, index: int, line_filter: LineFilter) -> Bools:
        """Return a mask of the lines that the filter at `index` leaves out."""
        column = self.lines.column(f"filter{index}")
        if not any(map(line_filter.test, column.values)):
            return np.zeros(len(self.lines), np.bool_)
        # An order's status is meant for all its lines; a note on one line is not.
        is_filled, is_first = column.filled(), self._first_lines() & ~self.no_id
        may_be_blank = _is_shopify_order_column(line_filter.column, self.roles.items[0].name)
        exceptions = is_filled & ~is_first if may_be_blank else is_filled != is_first
        codes = column.codes
        if not self.readers.any(exceptions) and (may_be_blank or not self.lines.sources[0].is_json):
            codes = self._from_first_lines(codes)
        return column._replace(codes=codes).mask(line_filter.test)

    def _outlets(self) -> EncodedColumn:
        """Return the suffix of each line's outlet."""
        if not self.plan.outlets:
            return EncodedColumn([""], np.zeros(len(self.lines), np.int8))
        columns = [self.lines.column(f"outlet{i}") for i in range(len(self.plan.outlets))]
        return EncodedColumn(*Outlet.suffixes(self.plan.outlets, columns))

    def _separate(
        self, times: Longs, outlets: EncodedColumn, ops: Indices, tags: list[Ints]
    ) -> Bools:
        """Split the ids that several baskets have, and apply corrections. Return what they drop."""
        lines, groups = self.lines, self.groups
        is_dropped = np.zeros_like(self.no_id)
        may_differ = any(name in self.plan.names for name in ("time", "outlet0", "op"))
        if self.roles.basket and (may_differ or self.roles.layout != "long"):
            table_checks.check_outlets_number_receipts(lines, groups, outlets)
            replay = IdReplay(lines, self.sold, groups, times, outlets, ops, tags)
            replay.run()
            table_checks.report_replay(lines, replay)
            for reason in RESENT, CONFLICT, UNKNOWN_ID, REPLACED, VOIDED:
                mask = replay.left_out.get(reason, np.zeros_like(is_dropped))
                self.sold.leave_out(mask, reason)
                is_dropped |= mask
                if reason == REPLACED:
                    self._is_replaced = mask
                elif reason != VOIDED:
                    self.is_counted &= ~mask
            if (replay.baskets != groups.numbers).any():
                self.baskets = by_first_appearance(
                    np.where(groups.no_id, ~self.baskets, replay.baskets)
                )
            if "time" in self.plan.names and self.plan.splits_ids:
                table_checks.note_long_baskets(
                    lines, self.baskets, np.where(ops == LINE, times, NEVER)
                )
        if not table_checks.note_spanning_ids(lines, groups):
            note_recurring_ids(lines, self.baskets, self.no_id)
        note_joined_files(lines, self.baskets, self.no_id)
        return is_dropped

    def _add_notes(self) -> None:
        notes, rules = self.report.notes, self.plan.item_rules
        if rules.are_split and rules.strips_counts:
            for example in [*filter(COUNT.search, self.items.values)][:1]:
                note = "Took the counts off items such as {!r}. To keep them, use {exact_labels}."
                notes.append(OptionText(note, example.strip(), exact_labels=True))
        if VOIDED in self.report.left_out and "op" not in self.plan.names:
            notes.append(OptionText("To count voided lines, use {keep_voided}.", keep_voided=True))
        for role, (is_blank, default) in self.sold.blanks.items():
            if n := self.readers.count(is_blank):
                notes.append(
                    f"Took the {role} as {default} in {plural(n, self.report.unit)} that had none."
                )
        raw = self.lines.sources[0]
        if raw.is_json and self.roles.layout != "long" and not self.roles.basket:
            notes += note_unused_id(self.options, [c.name for c in raw.columns if not c.is_list])
        if "negative" in self.plan.names and "quantity" not in self.plan.names:
            note_negative_columns(self.lines)

    def _baskets_with(self, mask: Bools) -> Bools:
        """Return a mask of the baskets that have any of the lines in `mask`."""
        found = np.zeros(self.baskets.max(initial=0) + 1, np.bool_)
        found[self.baskets[mask]] = True
        return found

    def _first_lines(self) -> Bools:
        """Return each basket's first line. They are numbered in order, so it is a new maximum."""
        return np.diff(np.maximum.accumulate(self.baskets), prepend=-1) > 0

    def _from_first_lines(self, codes: Indices) -> Indices:
        """Copy the code on each basket's first line to its other lines."""
        is_first, firsts = (
            self._first_lines(),
            np.zeros(self.baskets.max(initial=0) + 1, codes.dtype),
        )
        firsts[self.baskets[is_first]] = codes[is_first]
        return np.where(self.no_id, codes, firsts[self.baskets])

    def _commonest_first(self, column: EncodedColumn) -> Indices:
        """Return the order in which to read a column's values, since a first spelling stays."""
        counts = self.readers.sum(np.bincount(column.codes, minlength=len(column.values)))
        return np.argsort(-counts, kind="stable")

    def _tag_codes(self, index: int) -> Ints:
        """Return each line's label for the tag at `index`."""
        column = self.lines.column(f"tag{index}")
        order = self._commonest_first(column)
        codes = self.spellings.tag_codes(self.plan.tags[index], _at(column, order))
        return codes[np.argsort(order)][column.codes]

    def _tag_keys(self, codes: Indices, kept: Bools) -> Longs:
        """Return a key, of a basket and a label's code, for each line that has a tag."""
        # A value that is only on an order's first line still applies if that line is left out.
        is_on_others = (codes != BLANK) & ~self._first_lines() & ~self.no_id
        if not self.readers.any(is_on_others) and not self.lines.sources[0].is_json:
            codes = self._from_first_lines(codes)
        # An empty basket has tags, and a list of tags may be longer than the list of items.
        has_tag = self.sold.is_kept
        if self.roles.layout != "long":
            is_spare = ~self.sold.has_item & self.is_counted & ~self._is_replaced
            has_tag = has_tag | (kept[self.baskets] & is_spare)
        has_tag = has_tag & (codes != BLANK)
        keys: Longs = self.baskets[has_tag].astype(np.int64) << 32 | codes[has_tag]
        return keys

    def _time_tag_keys(self, tag: str, kept: Bools, times: Any, is_zoned: bool) -> Longs:
        column = time_tag_column(
            tag, walls_of(times, zone_of(self.options.timezone)) if is_zoned else times
        )
        # All the readers must give the labels the same codes.
        values = sorted(set().union(*self.readers.all_reduce(list, column.values)))
        self.spellings.tag_codes(tag, values)
        keys: Longs = np.flatnonzero(kept) << 32
        keys |= self.spellings.tag_codes(tag, column.values)[column.codes]
        return keys

    def _pack(self, kept: Bools, tags: list[Longs]) -> dict[str, Any]:
        """Return the labels, offsets, codes and amounts of the kept baskets, each item once."""
        sold, is_kept = self.sold, self.sold.is_kept
        [tag_keys] = sum_by_key(np.concatenate([np.empty(0, np.int64), *tags]))
        codes = np.concatenate((sold.items[is_kept], tag_keys.astype(np.int32)))
        labels, places = self._sorted_labels(codes)
        keys = np.concatenate((self.baskets[is_kept], tag_keys >> 32), dtype=np.int64)
        keys <<= 32
        keys |= places[codes]
        del codes  # this is the peak of a read's memory
        amounts = (
            None if sold.amounts is None else np.pad(sold.amounts[is_kept], (0, len(tag_keys)))
        )
        quantities = None
        if self.plan.keeps_ids:  # a stream may yet return some of them
            given = np.ones(len(is_kept)) if sold.quantities is None else sold.quantities
            quantities = np.pad(given[is_kept], (0, len(tag_keys)), constant_values=1)
        keys, quantities, amounts = sum_by_key(keys, quantities, amounts)
        return {
            "labels": labels,
            "offsets": offsets_of(np.bincount(keys >> 32, minlength=len(kept))[kept]),
            "codes": keys.astype(np.int32),
            "amounts": amounts,
            "quantities": None if quantities is None or (quantities == 1).all() else quantities,
        }

    def _sorted_labels(self, codes: Ints) -> tuple[list[Item], Ints]:
        """Return in order the labels that any reader's `codes` use, and each code's place there."""
        labels = self.spellings.labels
        is_used = np.zeros(len(labels), np.bool_)
        is_used[codes] = True
        used = np.flatnonzero(self.readers.sum(is_used)).tolist()
        are_integers = all(each.is_integer for roles in self.lines.roles for each in roles.items)
        if are_integers and self.roles.layout != "onehot":
            labels = _as_integers(labels, self._n_item_labels)
        used.sort(key=lambda code: item_order(labels[code]))
        places = np.zeros(len(labels), np.int32)
        places[used] = np.arange(len(used))
        return [labels[code] for code in used], places

    def _customers(self, kept: Bools) -> Longs | None:
        """Return the first customer on each kept basket's lines, or on those that replace them."""
        if "customer" not in self.plan.names:
            return None
        keys, found = customer_keys(self.lines.column("customer")), np.zeros(len(kept), np.int64)
        has_one = (keys != NO_CUSTOMER) & self.is_counted
        for mask in has_one & self._is_replaced, has_one & ~self._is_replaced:
            baskets, firsts = np.unique(self.baskets[mask], return_index=True)
            found[baskets] = keys[mask][firsts]
        return found[kept]

    def _ids(self, kept: Bools, outlets: EncodedColumn) -> dict[str, Any]:
        """Return the kept baskets' ids as a stream of the same sales has them, and its rules."""
        prefixes = self.spellings.tag_prefixes(self.plan.time_tags)
        rules = BasketRules(self.options.span, self.plan.splits_ids, *prefixes)
        found = {"rules": rules._replace(splits_any_id=bool(self.options.basket_span))}
        if not self.groups.table:
            return found
        firsts = np.flatnonzero(self._first_lines() & kept[self.baskets])
        [texts] = self.lines.db.fetch_arrays(f"FROM {self.groups.table}")
        cells = [text.split(UNIT_SEPARATOR) for text in texts[self.groups.numbers[firsts]].tolist()]
        parts = [canonical_ids([*part], {str}) for part in zip(*cells, strict=False)]
        is_customer = [fold(name) == fold(self.options.customer or "") for name in self._id_names]
        pairs = zip(joined_ids(parts, is_customer), outlets.codes[firsts].tolist(), strict=True)
        ids = (None if id is None else scoped_id(id, outlets.values[code]) for id, code in pairs)
        return found | {"ids": np.fromiter(ids, object, len(firsts))}


def _one_hot_items(cells: EncodedColumn, lines: LineItems) -> EncodedColumn:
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
            problem = f"{cell!r} in column {name!r} is neither yes nor no."
            as_tag = {"tag": (*lines.options.tag, name)}
            advice = advise("If that column is not an item, use {}.", as_tag)
            lines.refuse(cells.codes == code, problem + advice)
    return EncodedColumn(items, cells.codes)


def _at(column: EncodedColumn, order: Indices) -> list[str]:
    return [column.values[code] for code in order.tolist()]


def _as_integers(labels: list[Item], n_items: int) -> list[Item]:
    """Return the first labels as ints if that loses nothing, and else as text: `007` is not 7."""
    items = list(map(str, labels[BLANK + 1 : n_items]))
    if all(map(re.compile("0|-?[1-9][0-9]{0,19}").fullmatch, items)):
        return [labels[BLANK], *map(int, items), *labels[n_items:]]
    return labels


def _is_shopify_order_column(name: str, item_name: str) -> bool:
    """Return whether a column is about the whole order. Shopify prefixes those that are not."""
    return fold(item_name).startswith("lineitem ") and not fold(name).startswith("lineitem ")
