"""Lets `mine`, `compare` and `add_many` take a data frame or a path in place of baskets."""

from __future__ import annotations

import logging
import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ruletide.hooks.registry import Registry
from ruletide.model.errors import OptionError
from ruletide.model.event import Event, Item
from ruletide.model.keywords import ReadKeywords
from ruletide.model.name_matching import unknown_name_message
from ruletide.model.option_text import Option, OptionText
from ruletide.windows.window import Window

_log = logging.getLogger("ruletide")


def split_keywords(
    source: object, keywords: Mapping[str, Any], known: Collection[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the keywords that are `read`'s, and the others. `known` names all that there are."""
    for name in keywords.keys() - known if _is_table(source) else ():
        raise OptionError(unknown_name_message("option", name, known))
    reading = {n: value for n, value in keywords.items() if n in ReadKeywords.__annotations__}
    return reading, {n: value for n, value in keywords.items() if n not in reading}


def read_if_table(
    source: Any, options: Mapping[str, Any], registry: Registry, window: Window | None = None
) -> Iterable[Iterable[Item] | Event]:
    """Return the baskets of a table, and log its report. Return any other source as it is.

    For a `window`, the baskets have their ids and times.
    """
    if not _is_table(source):
        for name in options:
            text = "{} is no option for a list of baskets, but only for a data frame or a path"
            raise OptionError(OptionText(text, Option(name)))
        return source  # type: ignore[no-any-return]
    from ruletide.ingest.options import ReadOptions, WindowReadOptions  # these are slow to import
    from ruletide.ingest.reader import read_shard
    from ruletide.ingest.reader_group import SINGLE_READER

    parsed = ReadOptions.parse(options)
    if window:
        for_window = {"is_timed": window.timed, "keeps_ids": True}
        parsed = WindowReadOptions.parse({"timezone": str(window.zone), **options, **for_window})
    table = read_shard(source, parsed, SINGLE_READER, None, registry)
    _log.log(logging.WARNING if table.report.notes else logging.INFO, "%s", table.report)
    return table


def _is_table(source: object) -> bool:
    return isinstance(source, str | os.PathLike) or hasattr(source, "columns")
