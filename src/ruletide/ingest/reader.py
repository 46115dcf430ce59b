"""`read`, which reads files and data frames as baskets.

`formats` opens each source as a `RawTable`, `column_roles` works out what its columns mean,
`line_items` loads it as a line for each item, and `assemble` cleans those lines into baskets.
The advice in an error or a note is put to `trials` before it is given.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any, Unpack

from ruletide.ingest.advice import has_advice, with_tried_advice
from ruletide.ingest.assemble import BasketAssembler
from ruletide.ingest.database import connect, wrap_read_errors
from ruletide.ingest.formats import TableSource, list_sources, open_source, source_name
from ruletide.ingest.line_items import LineItems
from ruletide.ingest.options import ReadOptions, WindowReadOptions
from ruletide.ingest.reader_group import SINGLE_READER, ReaderGroup
from ruletide.ingest.table import Report, Table
from ruletide.ingest.trials import Trials
from ruletide.model.errors import InputError
from ruletide.model.keywords import ReadKeywords

#: Loading the sources is about this fraction of the work. Assembling baskets is the rest.
_LOADING_FRACTION = 0.6


def read(
    source: TableSource | Sequence[TableSource],
    *,
    progress: Callable[[float], None] | None = None,
    plugins: Iterable[object] | ModuleType | os.PathLike[str] = (),
    keep_ids: bool = False,
    **options: Unpack[ReadKeywords],
) -> Table:
    r"""Read baskets from a path, a list of paths, "-" (stdin), or a pandas, Polars or Arrow frame.

    `options` say how, as in `basket="Order", item="Item"`. What they leave open is guessed where
    the data has only one reading, and the table's `report` lists the guesses. `progress` is called
    now and then with the fraction done. `plugins` may add readers to those that are installed.
    With `keep_ids` the baskets have their ids and any evident times, as a stream's would.

    Raises `InputError` if the data can't be read, or has several readings; the message then names
    the option that settles it. Raises `OptionError` if an option is unknown or has a bad value.

    >>> import ruletide
    >>> from pathlib import Path
    >>> _ = Path("sales.csv").write_text("Order,Item\n1,tea\n1,bun\n2,tea\n")
    >>> list(ruletide.read("sales.csv", basket="Order", item="Item"))
    [['bun', 'tea'], ['tea']]
    """
    parsed = ReadOptions.parse(options)
    if keep_ids:
        parsed = WindowReadOptions.parse({**options, "keeps_ids": True})
    return read_shard(source, parsed, SINGLE_READER, progress, plugins)


def read_shard(
    source: TableSource | Sequence[TableSource],
    options: ReadOptions,
    readers: ReaderGroup,
    progress: Callable[[float], None] | None = None,
    plugins: Any = (),
) -> Table:
    """Return the baskets that fall to this one of the `readers`, with the report on all baskets."""
    sources, report = list_sources(source), Report()
    progress = progress or (lambda fraction: None)
    with connect(readers) as db:
        lines = LineItems(db, options, report)
        try:
            for n_done, each in enumerate(sources):
                trials = Trials(db, each, None, options, plugins)
                with wrap_read_errors(source_name(each)):
                    raw = trials.opened = open_source(db, each, options, report, plugins)
                    progress(_LOADING_FRACTION * (n_done + 0.4) / len(sources))
                    lines.load(raw)
                progress(_LOADING_FRACTION * (n_done + 1) / len(sources))
            table = BasketAssembler(lines).assemble()
        except InputError as error:
            if has_advice(error.message):
                trials.opened = trials.opened or error
                error.args = (with_tried_advice(error.message, trials),)
            raise
        report.notes[:] = [with_tried_advice(note, trials) for note in dict.fromkeys(report.notes)]
    progress(1.0)
    return table
