"""Filling a fresh miner with history."""

from __future__ import annotations

from dataclasses import replace

from ruletide.ingest.table import plural
from ruletide.miner import Miner
from ruletide.model.baskets import Baskets
from ruletide.model.errors import InputError
from ruletide.model.times import datetime_of
from ruletide.service.backfill.history_index import StoredHistory, private_ids
from ruletide.service.backfill.matching import cannot_tell
from ruletide.service.backfill.overlap import Overlap
from ruletide.service.retry import log
from ruletide.windows.history import History
from ruletide.windows.table_batches import event_table, in_time_order


def fill(
    miner: Miner, baskets: Baskets, checks_overlap: bool, left_out: dict[str, int]
) -> Overlap | None:
    """Fill the window, and return what the stream must then be fed through, if anything.

    Raises `InputError` if the window needs times that the baskets lack, or if nothing in them could
    show which of the stream's sales they have.
    """
    window, has_times = miner.window, baskets.times is not None
    if not len(baskets):
        log.warning("The history has no sales")
        return None
    if window.timed and not has_times:
        raise InputError("a window of time needs each basket's time, and the history has none")
    table, _ = in_time_order(event_table(baskets, window.zone, may_lack_times=False))
    ids = table.ids if table.ids is not None and any(id is not None for id in table.ids) else None
    if checks_overlap and ids is None and not has_times:
        raise cannot_tell("the history has no ids and no times")
    fed_ids = private_ids(len(table)) if checks_overlap else ids
    history = History(replace(table, ids=fed_ids, times=table.times if has_times else None))
    miner.backfill(history)

    n_held = len(table) - history.n_expired
    text = f"Backfilled {plural(n_held, 'basket')}"
    if has_times:
        text += f", up to {datetime_of(history.last_time, window.zone).isoformat()}"
    text += f"; {history.n_expired:,} more are too old for the window" * bool(history.n_expired)
    fields = {"event": "backfill", "n_baskets": n_held, "n_too_old": history.n_expired}
    log.info("%s", text, extra={"fields": fields})
    if not checks_overlap:
        return None
    return Overlap(StoredHistory.of(history, ids, window.timed, window.zone), miner, left_out)
