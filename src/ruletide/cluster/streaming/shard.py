"""A shard of the stream: it reads some of the source's parts into a window with its own state."""

from __future__ import annotations

import logging
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path
from time import monotonic, sleep
from typing import NamedTuple, cast

from msgspec.structs import replace

from ruletide.cluster.plugin_transfer import SerializedPlugin, deserialize_plugins
from ruletide.cluster.streaming.layout import (
    RequiredProgress,
    ShardLayout,
    ShardStateMissing,
    has_state,
)
from ruletide.cluster.streaming.partition_check import IdStatus, id_statuses
from ruletide.cluster.streaming.window import (
    BoundaryReached,
    CoordinatorPosition,
    WindowShard,
    WindowSummary,
)
from ruletide.hooks.parted_source import PartedSource
from ruletide.hooks.registry import Registry
from ruletide.hooks.source import Batch
from ruletide.ingest.mapping import Fields
from ruletide.model.basket_packing import pack, unpack
from ruletide.model.errors import OptionError, RuletideError, StateError
from ruletide.model.event import BasketId, Event
from ruletide.model.times import NEVER
from ruletide.model.tuning import tuning
from ruletide.service.connectors import make_source
from ruletide.service.consumer import SourceConsumer
from ruletide.service.decoding import BatchDecoder
from ruletide.service.ingestor import Ingestor
from ruletide.service.options import RunOptions
from ruletide.service.outbox import Outbox
from ruletide.service.retry import RateLimitedLogger
from ruletide.service.state_folder import ServiceState
from ruletide.service.status import Status
from ruletide.state.database import InUse
from ruletide.windows.id_index import Name, id_of
from ruletide.windows.time_operators import Frontier
from ruletide.windows.window import window_of

#: How long to wait for a shard that was released to unlock its state.
_UNLOCK_TIMEOUT_S = 20.0
#: How many ids are remembered of the edits that found no basket.
_MAX_UNKNOWN_IDS = 128
#: How many ids are remembered of the baskets that were dropped as repeats.
_MAX_REPEAT_IDS = 1000


@dataclass(frozen=True)
class ShardConfig:
    """The settings that every shard is made with, at first and after a loss."""

    address: str = field(repr=False)  # as it was written, so `${NAME}` is read on the worker
    fields: Fields
    options: RunOptions = field(repr=False)  # the decoder's address may hold a password
    plugins: list[SerializedPlugin]
    changes: bool
    keeps_past: bool


class ShardReport(NamedTuple):
    """A shard's answer to one round of reading."""

    is_settled: bool  # it is drained, or its next message may fire a boundary
    next_time: int | None  # the time of that next message
    ingestion_time: int  # of the last message that it applied since it was made
    stream_time: int
    frontier: Frontier
    mapping_unverified: bool
    status: Status
    logged: list[tuple[int, str, tuple[object, ...]]]  # each record's level, format and arguments


class BarrierAck(NamedTuple):
    """A shard's confirmation that it has saved its part of the window that is closing."""

    summary: WindowSummary
    progress_so_far: RequiredProgress


class StreamShard(WindowShard):
    """A shard that the coordinator drives by calls. It unlocks its state when it is released."""

    def __init__(
        self,
        config: ShardConfig,
        layout: ShardLayout,
        number: int,
        folder: Path,
        position: CoordinatorPosition,
    ) -> None:
        registry, options = Registry(deserialize_plugins(config.plugins)), config.options
        super().__init__(window_of(layout.window), config.changes, config.keeps_past, registry)
        log, self._logged = logging.Logger("shard", logging.INFO), BufferingHandler(1000)
        log.addHandler(self._logged)
        warn, check = RateLimitedLogger(log), options.check_mapping
        try:
            self._source = cast(PartedSource, make_source(config.address, registry, False))
            decoder = BatchDecoder(options.decoder, registry)
        except OptionError as error:  # the coordinator has made the same source
            raise OptionError(f"on the worker of shard {number}, " + error.message) from None
        self._source.assigned_parts, self._source.all_parts = layout.parts_of(number), layout.parts
        self._is_inconsistent = False

        with ExitStack() as opened:
            self._state = self._open_state(folder, layout, options.max_rejected_bytes)
            opened.callback(self._state.close)
            progress = self._state.progress
            self._ingestor = ingestor = Ingestor(
                self._processor, config.fields, check, warn, progress
            )
            # These two lists are saved in the state, so that no restart forgets them.
            self._unknown_ids, self._repeat_ids = progress.unknown_ids, progress.repeat_ids
            ingestor.on_unknown_id = partial(_note_unknown, self._unknown_ids, self._repeat_ids)
            self._dirty_slots = self._operator.store.follow_dirty_slots()
            self._unchecked: set[Name | None] = set()
            self._n_voids_seen = self._operator.tombstones.n_added
            self._consumer = SourceConsumer(
                self._source, ingestor, progress, options.skip_gaps, decoder
            )
            opened.callback(self._consumer.client.close)
            self._check_state(layout, number, position)
            if progress.shard is None:
                progress.shard = layout.id, number
                self._state.checkpoint([])
            weakref.finalize(self, opened.pop_all().close)

    def read(self, position: CoordinatorPosition) -> ShardReport:
        """Catch up with the coordinator, and apply messages up to the next that may be due."""
        source, consumer, operator = self._source, self._consumer, self._operator
        if position.last_boundary != operator.position.last_boundary:
            self.follow(position)
            self._unknown_ids.clear()
            consumer.is_dirty = True
        # Once stream time has started, some shard has shown that the mapping works.
        self._ingestor.check_mapping &= position.stream_time == NEVER
        source.until, deadline = operator.due, monotonic() + tuning.cluster_round_s
        while True:
            batch = consumer.read(0)  # with no wait, as other shards may share this worker's thread
            self._apply(batch)
            is_down = not consumer.client.is_open
            is_held_back = not is_down and source.has_reached_until
            if is_held_back or batch.drained or is_down or monotonic() > deadline:
                return self._report(batch.drained, source.next_time if is_held_back else None)

    def try_next(self) -> int | None:
        """Return the stream time that the next message reaches if that is due; or else apply it."""
        try:
            self._apply(self._source.peek())
        except BoundaryReached as reached:
            self._is_inconsistent = False
            return reached.time
        self._source.skip()
        self._consumer.move(self._source.position)
        return None

    def close_window(self) -> BarrierAck:
        """Take a checkpoint, so that after a loss the shard has just this boundary's baskets."""
        self._ingestor.check_mapping = False
        self.checkpoint()
        return BarrierAck(self._operator.summary(), self.progress_so_far())

    def new_ids(self) -> bytes:
        """Return, packed, the ids that were added, changed or voided since the last checkpoint."""
        operator = self._operator
        operator.commit()
        self._unchecked.update(operator.staging.index.names_in(self._dirty_slots.take()))
        self._unchecked.update(each.id for each in operator.tombstones.since(self._n_voids_seen))
        self._n_voids_seen = operator.tombstones.n_added
        return pack(list({*map(id_of, self._unchecked), *self._unknown_ids} - {None}))

    def known_ids(self, packed_ids: Sequence[bytes]) -> list[BasketId]:
        """Return those of other shards' `new_ids` that have a basket or a tombstone here."""
        operator, ids = self._operator, [id for each in packed_ids for id in unpack(each)]
        if operator.are_unknown(ids):
            return []
        return [id for id in ids if not operator.are_unknown([id])]

    def id_statuses(self, times: Mapping[BasketId, Sequence[int]]) -> list[IdStatus]:
        """Return what this shard knows of each id, leaving out those that it has never seen."""
        found = [*id_statuses(self._processor, times, self._unchecked)]
        known = {status.id for status in found}
        unknown = (id for id in times if id not in known and id in self._unknown_ids)
        return found + [IdStatus(id, voids_repeat=id in self._repeat_ids) for id in unknown]

    def drop(self, repeats: Sequence[Name], voided: Sequence[BasketId]) -> None:
        """Remove the baskets that repeat another shard's, and void those that another voided."""
        self._processor.remove_as_duplicates(repeats)
        ids = [id for name in repeats if (id := id_of(name)) is not None]
        self._repeat_ids[:] = [*self._repeat_ids, *ids][-_MAX_REPEAT_IDS:]
        for id in voided:
            self._processor.add(None, id, None, "void")
        self._consumer.is_dirty = True

    def status(self) -> Status:
        status, problem = self._consumer.status(), self._consumer.client.problem
        return replace(status, problems=(*status.problems, problem)) if problem else status

    def progress_so_far(self) -> RequiredProgress:
        return RequiredProgress(
            self._operator.position.last_boundary, self._processor.stats.handled
        )

    @property
    def needs_checkpoint(self) -> bool:
        """Whether the shard has read something that is not saved yet, and can be."""
        is_unsafe = self._is_inconsistent or self._ingestor.mapping_unverified
        return self._consumer.is_dirty and not is_unsafe

    def checkpoint(self) -> None:
        """Save and acknowledge. First, `new_ids` must have been looked for in the other shards."""
        self._unchecked.clear()
        if self.needs_checkpoint:
            self._is_inconsistent = True
            self._state.checkpoint(self._ingestor.rejected)
            self._ingestor.rejected.clear()
            self._is_inconsistent = False
            if self._consumer.acknowledge():
                self._state.checkpoint([])

    def _open_state(
        self, folder: Path, layout: ShardLayout, max_rejected_bytes: int
    ) -> ServiceState:
        """Lock and restore the shard's state, waiting for the shard that it replaces to let go."""
        if layout.required_progress and not has_state(folder):
            raise ShardStateMissing(folder)
        deadline = monotonic() + _UNLOCK_TIMEOUT_S
        while True:
            try:
                max_bytes = max_rejected_bytes // layout.n_shards
                return ServiceState(folder, self, Outbox([], 0, 1), max_bytes)
            except InUse:
                if monotonic() > deadline:
                    raise
                sleep(0.1)

    def _check_state(self, layout: ShardLayout, number: int, position: CoordinatorPosition) -> None:
        """Raise `StateError` unless the shard's state belongs with the coordinator's."""
        owner, (last_boundary, n_handled) = self._state.progress.shard, self.progress_so_far()
        progress_so_far = layout.required_progress[number] if layout.required_progress else None
        if owner != (layout.id, number) and (owner or progress_so_far):
            fault = "is another shard's, or another run's"
        elif progress_so_far and (
            last_boundary < progress_so_far.last_boundary or n_handled < progress_so_far.n_handled
        ):
            fault = "is older than the coordinator's"
        elif last_boundary > position.last_boundary:
            fault = "is newer than the coordinator's"
        else:
            return
        raise StateError(
            f"the state in {self._state.folder} {fault}. Restore the coordinator's and all the "
            "shards' states from one backup, or move them all away to start afresh."
        )

    def _apply(self, batch: Batch) -> None:
        self._is_inconsistent = True  # if this fails, the position won't match the window
        self._consumer.apply(batch)
        self._is_inconsistent = False

    def _report(self, is_drained: bool, next_time: int | None) -> ShardReport:
        logged = [
            (each.levelno, each.msg, (*map(_plain, each.args or ()),))
            for each in self._logged.buffer
        ]
        self._logged.flush()
        return ShardReport(
            is_settled=is_drained or next_time is not None,
            next_time=next_time,
            ingestion_time=self._consumer.ingestion_time,
            stream_time=self._operator.position.stream_time,
            frontier=self._operator.frontier(),
            mapping_unverified=self._ingestor.mapping_unverified,
            status=self.status(),
            logged=logged,
        )


def _plain(value: object) -> object:
    """Return a log record's argument as a number or as text, which keeps any options it names."""
    if isinstance(value, RuletideError):
        return value.message
    return value if isinstance(value, str | int | float) else str(value)


def _note_unknown(unknown_ids: list[BasketId], repeat_ids: list[BasketId], edit: Event) -> None:
    """Remember the id of a void or replace that found no basket, as another shard may have it."""
    assert edit.id is not None
    is_repeat = edit.id in repeat_ids
    if is_repeat and edit.op != "void":  # only a void can be passed on
        repeat_ids.remove(edit.id)
    if is_repeat or len(unknown_ids) < _MAX_UNKNOWN_IDS:
        unknown_ids.append(edit.id)
