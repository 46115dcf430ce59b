"""`ruletide rejected`: listing the messages that a run refused, from its state."""

from __future__ import annotations

import heapq
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
import typer

from ruletide.cli.terminal import notify, show
from ruletide.model.errors import Reason
from ruletide.service.customer_ids import may_show_customer, without_records
from ruletide.service.options import DEFAULT_STATE

if TYPE_CHECKING:
    from ruletide.service.state_folder import Rejection

_MAX_ROWS = 50
_PREVIEW_BYTES = 80
_HIDDEN = b"(hidden)"


def rejected(
    state: Annotated[
        str, typer.Argument(metavar="STATE_DIR", help="A run's state.")
    ] = DEFAULT_STATE,
    reason: Annotated[Reason | None, typer.Option(help="Only those with this reason.")] = None,
    format: Annotated[
        Literal["table", "json", "raw"],
        typer.Option(help="The latest as a table; all as JSON Lines; or the messages, one a line."),
    ] = "table",
    show_customers: Annotated[
        bool,
        typer.Option(
            "--show-customers",
            help="Show messages that may hold a customer's id. --format raw always does.",
        ),
    ] = False,
) -> None:
    """List or export the messages that a run refused. It may still be running."""
    from ruletide.cluster.streaming.layout import local_shard_folders
    from ruletide.service.state_folder import read_progress, read_rejections
    from ruletide.state.database import StateDatabase

    latest: deque[tuple[int, Rejection]] = deque(maxlen=_MAX_ROWS)
    n_found = n_evicted = n_hidden = 0
    hides_customers, has_customers = format != "raw" and not show_customers, False
    with ExitStack() as stack:
        tables = []
        for folder in local_shard_folders(state) or [Path(state)]:
            database = stack.enter_context(StateDatabase(folder, write=False))
            table = read_rejections(stack.enter_context(database.transaction()))
            has_customers |= read_progress(database).has_customers
            for number, oldest in islice(table, 1):
                n_evicted += number - 1
                tables.append(chain([oldest], (rejection for _, rejection in table)))
        merged = heapq.merge(*tables, key=lambda rejection: rejection.received)
        for number, rejection in enumerate(merged, n_evicted + 1):
            if reason not in (None, rejection.reason):
                continue
            n_found += 1
            if hides_customers and may_show_customer(rejection.raw, has_customers):
                rejection = rejection._replace(
                    detail=without_records(rejection.detail), raw=_HIDDEN
                )
                n_hidden += 1
            if format == "table":
                latest.append((number, rejection))
            else:
                line = _as_json(number, rejection) if format == "json" else _as_line(rejection.raw)
                sys.stdout.buffer.write(line + b"\n")
    if latest:
        _show_table(latest)
    shown = f", the latest {len(latest)} shown" * (0 < len(latest) < n_found)
    notify(f"Rejections: {n_found:,} stored{shown}; {n_evicted:,} evicted for room.", "dim")
    if n_hidden:
        notify(
            f"Hidden, as they may hold a customer's id: {n_hidden:,}. --show-customers shows them, "
            "and --format raw exports them whole.",
            "dim",
        )


def _as_json(number: int, rejection: Rejection) -> bytes:
    """Return a rejection as JSON. A message that is not UTF-8 goes under `raw_base64`."""
    record = {"number": number, **rejection._asdict(), "received": _received(rejection)}
    try:
        record["raw"] = rejection.raw.decode()
    except UnicodeError:
        record["raw_base64"] = record.pop("raw")
    return msgspec.json.encode(record)


def _as_line(raw: bytes) -> bytes:
    """Return a message on one line, with control characters escaped for a terminal.

    In JSON a line break is only white space, so replacing it loses nothing.
    """
    line = raw.replace(b"\n", b" ")
    return repr(line)[2:-1].encode() if sys.stdout.isatty() else line


def _received(rejection: Rejection) -> datetime:
    return datetime.fromtimestamp(rejection.received / 1e6, UTC)


def _show_table(rows: Sequence[tuple[int, Rejection]]) -> None:
    from ruletide.results.display import text_table

    columns = {
        "number": [str(number) for number, _ in rows],
        "received": [f"{_received(each):%Y-%m-%d %H:%M:%S}Z" for _, each in rows],
        "reason": [each.reason for _, each in rows],
        "detail": [each.detail for _, each in rows],
        "message": [r.raw[:_PREVIEW_BYTES].decode(errors="backslashreplace") for _, r in rows],
    }
    show(text_table(columns, wrapping=["detail", "message"]), sys.stdout)
