"""Keeping a run from sending a sink sequences that it already holds from another run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ruletide.hooks.sink import Sink
from ruletide.model.errors import OptionError
from ruletide.service.retry import log
from ruletide.state.checkpointer import read_header
from ruletide.state.database import StateDatabase

#: By a sink's label: the sequence that it ended with, and the last entry that it had been sent.
_Marks = dict[str, tuple[int, int]]


class Numbering:
    """A snapshot is saved before it is sent, so only another run can put a sink ahead of it."""

    def __init__(self) -> None:
        self.sequence = 0  #: of the latest boundary
        # A renumbered sink stays ahead until it is sent something, even across a restart.
        self._renumbered: _Marks = {}
        self._known: set[str] = set()  # the labels of the sinks that the state was saved with
        self._database: StateDatabase | None = None

    def restore(self, database: StateDatabase, labels: Iterable[str]) -> None:
        self._known = set(labels)
        header = read_header(database)
        self.sequence = header.ledger["n_emitted"] if header else 0
        self._renumbered = next((marks for _, marks in database.get("renumbered", _Marks)), {})
        self._database = database

    def check(self, sinks: Sequence[Sink], sent: Mapping[str, int]) -> None:
        for sink, held in self._ahead(sinks, sent):
            cause = (
                f"this state is older, and would go on from {self.sequence + 1}"
                if self.sequence
                else "this run would number its own from 1"
            )
            raise OptionError(
                f"{sink.label} already holds snapshots up to {held}, but {cause}. Go on with the "
                "state that wrote them, give another sink, or start once with --renumber."
            )

    def renumber(self, sinks: Sequence[Sink], sent: Mapping[str, int]) -> None:
        ahead = list(self._ahead(sinks, sent))
        for sink, held in ahead:
            log.warning(
                "%s held snapshots up to %d; the next is %d", sink.label, held, self.sequence + 1
            )
            try:
                sink.set_aside()
            except OSError as error:
                raise OptionError(f"{sink.label} can't be renumbered: {error}") from error
            self._renumbered[sink.label] = held, sent[sink.label]
        if ahead and self._database:
            with self._database.transaction():
                self._database.delete("renumbered")
                self._database.put("renumbered", self._renumbered)

    def _ahead(self, sinks: Sequence[Sink], sent: Mapping[str, int]) -> Iterator[tuple[Sink, int]]:
        for sink in sinks:
            if sink.may_be_shared and sink.label in self._known:
                continue
            try:
                held = sink.last_sequence() or 0
            except OSError:  # the same fault will show in health once the sink is opened
                continue
            is_allowed = self._renumbered.get(sink.label) == (held, sent[sink.label])
            if held > self.sequence and not is_allowed:
                yield sink, held
