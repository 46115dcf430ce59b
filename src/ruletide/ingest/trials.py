"""Trying advice: reading the top of a source with other options, and judging the baskets."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

from msgspec.structs import asdict

from ruletide.ingest import cell_kinds
from ruletide.ingest.advice import Changes
from ruletide.ingest.assemble import BasketAssembler
from ruletide.ingest.column_roles import ColumnRoles
from ruletide.ingest.column_search import is_size_of_baskets
from ruletide.ingest.database import RawTable, ScratchDatabase, wrap_read_errors
from ruletide.ingest.formats import open_source, source_name
from ruletide.ingest.formats.delimited import DelimitedTable, SeparatorError, open_delimited
from ruletide.ingest.formats.text import TextFile
from ruletide.ingest.line_items import LineItems
from ruletide.ingest.options import ReadOptions
from ruletide.ingest.reader_group import ReaderGroup
from ruletide.ingest.table import Report, Table, plural
from ruletide.model.errors import InputError, OptionError

_TRIAL_ROWS = 5000
_TRIAL_BYTES = 1 << 21
#: The options that choose how a source is opened, whatever its format.
_OPENING = {"file_type", "encoding", "sheet"}
#: The options that decide which cells are items, and which rows are baskets.
_SHAPING = _OPENING | {"basket", "item", "layout", "header", "separator", "item_separator"}


@dataclass
class Trials:
    """Reads the top of one `source` afresh, once the read itself has ended.

    `opened` is what opening it gave, if anything: standard input can't be opened twice. Each reader
    of a group tries all of the same rows alone, so all give the same advice.
    """

    db: ScratchDatabase
    source: Any
    opened: RawTable | InputError | None
    options: ReadOptions
    plugins: Any

    def __call__(self, changes: Changes) -> str | None:
        """Return what the options give with `changes`, or None if that is not sane."""
        try:
            options = self.options.parse({**asdict(self.options), **changes})
        except OptionError:
            return None
        alone = ReaderGroup(working_directory=self.db.readers.working_directory)
        db, report = replace(self.db, readers=alone), Report()
        # A trial's tables hide those of the same name that the read made.
        schema = db.unique_name()
        db.run(f"CREATE SCHEMA {schema}; SET search_path = '{schema},main'")
        with wrap_read_errors(source_name(self.source)):
            opened = self.opened
            if _OPENING & changes.keys() or not isinstance(opened, RawTable | SeparatorError):
                if source_name(self.source) == source_name("-"):
                    return None
                opened = open_source(db, self.source, options, report, self.plugins)
            raw, is_whole = _top_of(db, opened, options)
            lines = LineItems(db, options, report)
            lines.load(raw)
            table = BasketAssembler(lines).assemble()
        baskets = _Baskets(table, lines.roles[0], options)
        if _SHAPING & changes.keys() and not baskets.are_sane(changes, is_whole):
            return None
        result = f"{plural(len(table), 'basket')} of {plural(baskets.n_labels, 'item')}"
        return f"gives {result}" if is_whole else f"the first rows give {result}"


def _top_of(
    db: ScratchDatabase, opened: RawTable | SeparatorError, options: ReadOptions
) -> tuple[RawTable, bool]:
    """Return the first rows of a source as these options open it, and whether those are all."""
    if isinstance(opened, DelimitedTable | SeparatorError):
        top, is_whole = _first_lines(db, opened.text)
        return open_delimited(db, top, options, Report()), is_whole
    relation = f"(SELECT * FROM {opened.relation} LIMIT {_TRIAL_ROWS})"
    [(n_rows,)] = db.run(f"SELECT count(*) FROM {relation}")
    return replace(opened, relation=relation, check_scan=lambda: None), n_rows < _TRIAL_ROWS


def _first_lines(db: ScratchDatabase, text: TextFile) -> tuple[TextFile, bool]:
    with text.path.open("rb") as file:
        lines = file.readlines(_TRIAL_BYTES)
        if len(lines) <= _TRIAL_ROWS and not file.read(1):
            return text, True
    del lines[_TRIAL_ROWS:]
    # The cut may fall within a quoted field.
    if sum(line.count(b'"') for line in lines) % 2:
        del lines[max(i for i, line in enumerate(lines) if line.count(b'"') % 2) :]
    path = db.scratch_file()
    path.write_bytes(b"".join(lines))
    return replace(text, path=path), False


@dataclass
class _Baskets:
    """The `table` that a trial made, with the `roles` and `options` that made it."""

    table: Table
    roles: ColumnRoles
    options: ReadOptions

    @property
    def n_labels(self) -> int:
        return len({label for basket in self.table for label in basket})

    @cached_property
    def _items(self) -> list[list[str]]:
        """Each basket's items, without its tags."""
        tags = tuple(f"{tag.casefold()}=" for tag in self.options.tag)
        baskets = (map(str, basket) for basket in self.table)
        return [[each for each in b if not each.casefold().startswith(tags)] for b in baskets]

    def are_sane(self, changes: Changes, is_whole: bool) -> bool:
        """Return whether these are baskets of things, and not what is left of a misread table."""
        roles, items = self.roles, [item for basket in self._items for item in basket]
        has_pair = any(len(basket) > 1 for basket in self._items)
        if not items:
            return bool(self.options.tag)
        if roles.layout == "onehot":
            are_named = not all(cell_kinds.is_boolean(column.name) for column in roles.items)
            are_marks = all(cell_kinds.are_marks(column.sample) for column in roles.items)
            return len(roles.items) > 1 and are_named and are_marks
        if _are_mostly_lists(set(items)):
            return False
        if roles.layout == "long":
            if "basket" in changes and not is_size_of_baskets(len(self.table), len(items)):
                return False
            # A file may be sorted by item, so that a basket's other rows are beyond the sample.
            needs_pair = {"basket", "header"} & changes.keys() or ("item" in changes and is_whole)
            return cell_kinds.are_labels(items) and (has_pair or not needs_pair)
        if self.options.header == 0 and not self.options.item:
            first, *others = self._items
            is_widest = len(first) == max(map(len, self._items))
            if is_widest and set(first).isdisjoint(chain(*others)):  # It is a header.
                return False
            return has_pair and len(set(items)) < len(items) and cell_kinds.are_item_names(items)
        is_split = roles.item_separator and "separator" in changes
        return cell_kinds.are_item_names(items) if is_split else cell_kinds.are_labels(items)


def _are_mostly_lists(labels: set[str]) -> bool:
    separators = cell_kinds.list_separators(labels)
    return any(2 * sum(mark in label for label in labels) >= len(labels) for mark in separators)
