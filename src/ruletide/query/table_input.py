"""Lets `mine` and `compare` take a data frame or a path in place of baskets."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping
from typing import Any

from ruletide.hooks.registry import as_plugin_list
from ruletide.model.baskets import Baskets
from ruletide.model.errors import OptionError
from ruletide.model.event import Event, Item
from ruletide.model.keywords import ReadKeywords
from ruletide.model.option_text import Option, OptionText

_log = logging.getLogger("ruletide")


def read_if_table(
    source: Any, keywords: Mapping[str, Any]
) -> tuple[Iterable[Iterable[Item] | Event], dict[str, Any]]:
    """Return the baskets, which are read if they are a table, and the keywords that are left."""
    reading = {n: value for n, value in keywords.items() if n in ReadKeywords.__annotations__}
    others = {n: value for n, value in keywords.items() if n not in reading}
    if reading and isinstance(source, Baskets):
        text = "{} says how to read a data frame or a file, and these baskets are read already"
        raise OptionError(OptionText(text, Option(next(iter(reading)))))
    if not (reading or isinstance(source, str | os.PathLike) or hasattr(source, "columns")):
        return source, others
    from ruletide.ingest.reader import read  # here, since it loads DuckDB

    others["plugins"] = as_plugin_list(others.get("plugins", ()))
    table = read(source, plugins=others["plugins"], **reading)
    _log.log(logging.WARNING if table.report.notes else logging.INFO, "%s", table.report)
    return table, others
