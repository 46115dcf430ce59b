"""A worker's side: reading some of the source's parts, into a window with a state of its own."""

from __future__ import annotations

import logging
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path
from time import monotonic, sleep
from typing import NamedTuple, cast

from msgspec.structs import replace

from ruletide.cluster.plugins import SerializedPlugin, unpacked
from ruletide.cluster.streaming.layout import (
    MinCheckpoint,
    ShardLayout,
    ShardStateMissing,
    has_state,
)
from ruletide.cluster.streaming.operators import CoordinatorPosition, Trigger, WindowSummary
from ruletide.cluster.streaming.partition_check import Sighting
from ruletide.cluster.streaming.window import ShardMiner, WindowShard
from ruletide.hooks.parts import PartedSource
from ruletide.hooks.registry import Registry
from ruletide.hooks.source import Batch
from ruletide.ingest.messages import Fields
from ruletide.model.errors import OptionError, StateError
from ruletide.model.event import BasketId, Event
from ruletide.model.packing import pack, unpack
from ruletide.model.tuning import tuning
from ruletide.service.connectors import source_of
from ruletide.service.consumer import SourceConsumer
from ruletide.service.ingestor import Ingestor
from ruletide.service.options import RunOptions
from ruletide.service.outbox import Outbox
from ruletide.service.retry import RateLimitedLogger
from ruletide.service.state import ServiceState
from ruletide.service.status import Status
from ruletide.state.database import InUse
from ruletide.windows.time_operators import Frontier
from ruletide.windows.times import NEVER
from ruletide.windows.window import window_of

#: In seconds: a round's reading, and the wait for a shard that was let go to unlock its state.
_UNLOCKING = 20.0
#: How many ids are remembered: of edits that found no basket, and of baskets that were repeats.
_MOST_UNKNOWN, _MOST_REPEATS = 128, 1000


@dataclass(frozen=True)
class ShardConfig:
    """What is the same for every shard, and for every time that one is made."""

    address: str = field(repr=False)  # as it was written, so `${NAME}` is read on the worker
    fields: Fields
    plugins: list[SerializedPlugin]
    options: RunOptions
    changes: bool


class ShardReport(NamedTuple):
    is_settled: bool  # it is drained, or held back
    next_time: int | None  # of the message that holds it back
    stamp: int  # of the last message that it has applied since it was made
    clock: int
    frontier: Frontier
    is_on_trial: bool
    status: Status
    logged: list[tuple[int, str]]


class BarrierAck(NamedTuple):
    census: WindowSummary
    floor: MinCheckpoint


class StreamShard(WindowShard):
    """It does nothing unless it is called, and unlocks its state when it is let go."""

    def __init__(
        self,
        orders: ShardConfig,
        layout: ShardLayout,
        number: int,
        folder: Path,
        place: CoordinatorPosition,
    ) -> None:
        plugins, options = unpacked(orders.plugins), orders.options
        log, self._logged = logging.Logger("shard", logging.INFO), BufferingHandler(1000)
        log.addHandler(self._logged)
        window, changes = window_of(layout.window), orders.changes
        self._feeder = Ingestor(
            lambda itself: ShardMiner(window=window, changes=changes, plugins=[*plugins, itself]),
            orders.fields,
            options.check_mapping,
            RateLimitedLogger(log),
        )
        super().__init__(cast(ShardMiner, self._feeder.miner))
        try:
            self._source = cast(PartedSource, source_of(orders.address, Registry(plugins), False))
        except OptionError as error:  # the coordinator has made the same source
            raise OptionError(f"on the worker of shard {number}, {error}") from None
        self._source.share, self._source.whole = layout.share(number), layout.parts
        self._is_spoilt = False

        with ExitStack() as opened:
            self._state = self._open(folder, layout, options.max_rejected_bytes)
            opened.callback(self._state.close)
            progress = self._state.progress
            # In the state, so that no restart forgets them.
            self._unknown_ids, self._repeat_ids = progress.unknown_ids, progress.repeat_ids
            self._feeder.on_unknown_id = partial(_note_unknown, self._unknown_ids, self._repeat_ids)
            self._touched = self._miner.operator.store.follow_touches()
            self._unchecked: set[BasketId | None] = set()
            self._n_voids_seen = self._miner.operator.tombstones.n_added
            self._reader = SourceConsumer(self._source, self._feeder, progress, options.skip_gaps)
            opened.callback(self._reader.link.close)
            self._check(layout, number, place)
            if progress.shard is None:
                progress.shard = layout.id, number
                self._state.checkpoint([])
            weakref.finalize(self, opened.pop_all().close)

    def read(self, place: CoordinatorPosition) -> ShardReport:
        """Go on to where the coordinator is, and apply what comes before its next trigger."""
        source, reader, ledger = self._source, self._reader, self._miner.operator
        if place.passed != ledger.place.passed:
            self._miner.follow(place)
            self._unknown_ids.clear()
            reader.is_dirty = True
        self._feeder.check_mapping &= place.clock == NEVER  # or some message has passed the trial
        source.until, deadline = ledger.due, monotonic() + tuning.cluster_round_s
        while True:
            batch = reader.read(0)  # with no wait, as other shards may share this worker's thread
            self._apply(batch)
            is_held_back = reader.link.is_open and source.is_held_back
            if is_held_back or batch.drained or not reader.link.is_open or monotonic() > deadline:
                return self._report(batch.drained, source.next_time if is_held_back else None)

    def try_next(self) -> int | None:
        """The time of the message that holds it back, if that is a trigger. If not, apply it."""
        try:
            self._apply(self._source.peek())
        except Trigger as trigger:
            self._is_spoilt = False
            return trigger.time
        self._source.skip()
        self._reader.move(self._source.position)
        return None

    def close_window(self) -> BarrierAck:
        """After this, a lost shard comes back with just the baskets that the snapshot is of."""
        self._feeder.check_mapping = False
        self.checkpoint()
        return BarrierAck(self._miner.operator.census(), self.floor())

    def new_ids(self) -> bytes:
        """Packed: the ids of its baskets that came, changed or were voided since its checkpoint."""
        ledger = self._miner.operator
        ledger.commit()
        self._unchecked.update(ledger.staging.ids_in(self._touched.take()))
        self._unchecked.update(each.id for each in ledger.tombstones.since(self._n_voids_seen))
        self._n_voids_seen = ledger.tombstones.n_added
        return pack(list(self._unchecked.union(self._unknown_ids) - {None}))

    def known(self, packed_ids: Sequence[bytes]) -> list[BasketId]:
        """Those of some other shards' `new_ids` that it has a basket or a tombstone for."""
        ledger, ids = self._miner.operator, [id for each in packed_ids for id in unpack(each)]
        return [] if ledger.are_unknown(ids) else [id for id in ids if not ledger.are_unknown([id])]

    def sightings(self, ids: Sequence[BasketId]) -> list[Sighting]:
        ledger, found = self._miner.operator, []
        for id in ids:
            place = ledger.staging.find(id, ledger.store.low)
            basket = None if place is None else ledger.staging.record(id, place)
            basket = basket or ledger.tombstones.by_id.get(id)
            if basket and basket.key >= ledger.store.low:
                low = ledger.low_at(basket.key)
                found.append(Sighting(id, basket, place is not None, id in self._unchecked, low))
            elif id in self._unknown_ids:
                found.append(Sighting(id, voids_repeat=id in self._repeat_ids))
        return found

    def drop(self, repeats: Sequence[BasketId], voided: Sequence[BasketId]) -> None:
        """Take out the baskets that another shard has already, and those that it had a void for."""
        self._miner.intake.take_back_duplicates(repeats)
        self._repeat_ids[:] = [*self._repeat_ids, *repeats][-_MOST_REPEATS:]
        for id in voided:
            self._miner.remove(id)
        self._reader.is_dirty = True

    def status(self) -> Status:
        status, problem = self._reader.status(), self._reader.link.problem
        return replace(status, problems=(*status.problems, problem)) if problem else status

    def floor(self) -> MinCheckpoint:
        return MinCheckpoint(self._miner.operator.place.passed, self._miner.intake.n_handled)

    def checkpoint(self) -> None:
        """Call it only once its `new_ids` have been looked for in the other shards."""
        self._unchecked.clear()
        if self._reader.is_dirty and not (self._is_spoilt or self._feeder.is_on_trial):
            self._is_spoilt = True
            self._state.checkpoint(self._feeder.rejected)
            self._feeder.rejected.clear()
            self._is_spoilt = False
            if self._reader.acknowledge():
                self._state.checkpoint([])

    def _open(self, folder: Path, layout: ShardLayout, max_rejected_bytes: int) -> ServiceState:
        if layout.floors and not has_state(folder):
            raise ShardStateMissing(folder)
        deadline = monotonic() + _UNLOCKING
        while True:
            try:
                room = max_rejected_bytes // layout.n_shards
                return ServiceState(folder, self._miner, Outbox([], 0, 1), room)
            except InUse:
                if monotonic() > deadline:
                    raise
                sleep(0.1)

    def _check(self, layout: ShardLayout, number: int, place: CoordinatorPosition) -> None:
        owner, (passed, n_handled) = self._state.progress.shard, self.floor()
        floor = layout.floors[number] if layout.floors else None
        if owner != (layout.id, number) and (owner or floor):
            fault = "is another shard's, or another run's"
        elif floor and (passed < floor.passed or n_handled < floor.n_handled):
            fault = "is older than the coordinator's"
        elif passed > place.passed:
            fault = "is newer than the coordinator's"
        else:
            return
        raise StateError(
            f"the state in {self._state.folder} {fault}. Restore the coordinator's and all the "
            "shards' states from one backup, or move them all away to start afresh."
        )

    def _apply(self, batch: Batch) -> None:
        self._is_spoilt = True  # if that fails half way, the position doesn't go with the window
        self._reader.apply(batch)
        self._is_spoilt = False

    def _report(self, is_drained: bool, next_time: int | None) -> ShardReport:
        reader, logged = self._reader, [(r.levelno, r.getMessage()) for r in self._logged.buffer]
        self._logged.flush()
        return ShardReport(
            is_settled=is_drained or next_time is not None,
            next_time=next_time,
            stamp=reader.stamp,
            clock=self._miner.operator.place.clock,
            frontier=self._miner.operator.frontier(),
            is_on_trial=self._feeder.is_on_trial,
            status=self.status(),
            logged=logged,
        )


def _note_unknown(unknown_ids: list[BasketId], repeat_ids: list[BasketId], edit: Event) -> None:
    """Another shard may have the basket that a void or a replace did not find."""
    assert edit.id is not None
    is_repeat = edit.id in repeat_ids
    if is_repeat and edit.op != "void":  # only a void can be passed on
        repeat_ids.remove(edit.id)
    if is_repeat or len(unknown_ids) < _MOST_UNKNOWN:
        unknown_ids.append(edit.id)
