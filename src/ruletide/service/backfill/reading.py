"""Reading history, whose columns may have other names than the stream's fields."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from ruletide.hooks.registry import Registry
from ruletide.ingest.database import connect, wrap_read_errors
from ruletide.ingest.formats import TableSource, list_sources, open_source, source_name
from ruletide.ingest.mapping import Fields, SkipRule
from ruletide.ingest.options import ReadOptions, WindowReadOptions
from ruletide.ingest.reader_group import SINGLE_READER
from ruletide.ingest.table import Report
from ruletide.ingest.table_checks import NoBasketsError
from ruletide.ingest.time_roles import TIME_TAGS
from ruletide.model.baskets import Baskets
from ruletide.model.errors import InputError, OptionError
from ruletide.model.event_table import EventTable
from ruletide.model.name_matching import fold
from ruletide.model.option_text import Option, OptionText
from ruletide.service.retry import log
from ruletide.service.table_source import given_options, read_table
from ruletide.windows.window import Window

#: Files or data frames, or what `read` made of some.
HistorySource: TypeAlias = TableSource | Sequence[TableSource] | Baskets

_SINGLE_COLUMNS = "item", "quantity", "amount", "price", "customer", "op"
_FILE_OPTIONS = {*ReadOptions.__struct_fields__} - {*Fields.__struct_fields__}


def read_history(
    source: HistorySource,
    fields: Fields,
    own: Mapping[str, Any],
    window: Window,
    registry: Registry,
) -> Baskets:
    """Return the history's baskets, with the stream's names for its tags.

    `own` has the options that are for the history alone. Raises `InputError` if it can't be read,
    or lacks a tag, amounts or customers that `fields` names, unless `own` turns those off.
    """
    own_tags = ReadOptions.parse({"tag": own.get("tag")}).tag
    try:
        if not isinstance(source, Baskets):
            options = _options_for(list_sources(source)[0], fields, own, registry)
            options["tag"] = tuple(dict.fromkeys([*options["tag"], *filter(None, own_tags)]))
            source = read_table(source, options, window, registry, True, _as_backfill_advice)
    except NoBasketsError as error:
        log.warning("%s", _as_backfill_advice(error.message))
        return Baskets([], np.zeros(1, np.int64), np.zeros(0, np.int32))
    except (InputError, OptionError) as error:
        raise type(error)(_as_backfill_advice(error.message)) from None
    if isinstance(source, EventTable):
        source = _with_tags_renamed(source, fields, own_tags)
    _check_nothing_is_lacking(source, fields, own)
    return source


def _options_for(
    first: TableSource, fields: Fields, own: Mapping[str, Any], registry: Registry
) -> dict[str, Any]:
    """Return the stream's options as far as the first file has their columns, and then its own."""
    options = given_options(fields)
    if not (fields.columns or fields.skip):
        return {"tag": ()} | options | {n: v for n, v in own.items() if n != "tag"}
    opening = {
        name: value for name, value in (options | dict(own)).items() if name in _FILE_OPTIONS
    }
    columns = {fold(name): name for name in _column_names(first, opening, registry)}

    def column_for(path: str) -> str | None:
        """Return the column with a field's name. `lines.sku` may have been flattened to `sku`."""
        return columns.get(fold(path)) or columns.get(fold(path.rpartition(".")[2]))

    for name in _SINGLE_COLUMNS:
        if path := options.get(name):
            options[name] = column_for(path)
    for name in "basket", "time":
        found = [column_for(path) for path in options.get(name, ())]
        options[name] = found if all(found) else None
    tags = (column_for(tag) or (fold(tag) in TIME_TAGS and tag) for tag in fields.tag)
    options["tag"], options["skip"] = tuple(filter(None, tags)), []
    for rule in map(SkipRule.parse, fields.skip):
        if column := column_for(rule.column):
            options["skip"].append("".join(rule._replace(column=column)))
        elif "skip" not in own:
            note = "The history has no column {!r}, so no line of it is skipped for that; see {}"
            log.warning("%s", OptionText(note, rule.column, _OwnOption.of("skip", None)))
    if "item" in own or not options.get("item"):
        options.pop("item_separator", None)
    if own.keys() & {"amount", "price"}:
        options["amount"] = options["price"] = None
    return options | {name: value for name, value in own.items() if name != "tag"}


def _column_names(source: Any, options: Mapping[str, Any], registry: Registry) -> list[str]:
    if isinstance(source, str | os.PathLike) and os.fspath(source) == "-":
        raise OptionError("history can't come from stdin, since it is read twice; give a file")
    with connect(SINGLE_READER) as db, wrap_read_errors(source_name(source)):
        parsed = WindowReadOptions.parse(options)
        return open_source(db, source, parsed, Report(), registry).column_names


def _with_tags_renamed(table: EventTable, fields: Fields, own: Sequence[str]) -> EventTable:
    """Give each tag the stream's name: that of the same field, or else of one that is lacking."""
    prefixes = {fold(prefix[:-1]): prefix for prefix in table.rules.tags}
    spare = [
        prefixes[fold(tag)]
        for tag in own
        if fold(tag) in prefixes.keys() - {*map(fold, fields.tag)}
    ]
    names = {}
    for tag in fields.tag:
        prefix = prefixes.get(fold(tag)) or prefixes.get(fold(tag.rpartition(".")[2]))
        if prefix := prefix or (spare.pop(0) if spare else None):
            names[prefix] = f"{tag.strip()}="

    def renamed(label: Any) -> Any:
        old = next((each for each in names if str(label).startswith(each)), None)
        return label if old is None else names[old] + label.removeprefix(old)

    if all(old == new for old, new in names.items()):
        return table
    tags, time_tags = (
        tuple(map(renamed, each)) for each in (table.rules.tags, table.rules.time_tags)
    )
    rules = table.rules._replace(tags=tags, time_tags=time_tags)
    return replace(table, labels=list(map(renamed, table.labels)), rules=rules)


def _check_nothing_is_lacking(table: Baskets, fields: Fields, own: Mapping[str, Any]) -> None:
    held = {fold(str(label).partition("=")[0]) for label in table.labels} if fields.tag else set()
    lacking = [("tag", tag) for tag in fields.tag if fold(tag) not in held]
    if table.amounts is None and not own.keys() & {"amount", "price"}:
        lacking += [(name, path) for name in ("amount", "price") if (path := getattr(fields, name))]
    if table.customers is None and fields.customer:
        lacking.append(("customer", fields.customer))
    for name, path in lacking if len(table) else ():
        if "" not in ReadOptions.parse({"tag": own.get(name)}).tag:
            text = "the history has no column for {} {!r}. Name it with {}, or go without with {}."
            advice = _OwnOption.of(name, "COLUMN"), _OwnOption.of(name, "")
            raise InputError(OptionText(text, Option(name), path, *advice))


class _OwnOption(Option):
    """A mention of a reading option that is for the history alone."""

    @staticmethod
    def of(name: str, value: Any) -> _OwnOption:
        values = value if isinstance(value, list | tuple) else ["..." if value is None else value]
        return _OwnOption("backfill_options", [f"{name}={each}" for each in values])

    def __str__(self) -> str:
        name, values = self.value[0].partition("=")[0], [v.partition("=")[2] for v in self.value]
        return f"{self.name}={{{name!r}: {values if values[1:] else values[0]!r}}}"


def _as_backfill_advice(text: str) -> OptionText:
    """Return a reader's message with its options as the history's, which leave the stream alone."""
    return OptionText.of(
        _OwnOption.of(*part)
        if isinstance(part, Option) and part.name in {*ReadOptions.__struct_fields__} - {"timezone"}
        else part
        for part in OptionText.of([text]).parts
    )
