"""`MessageReader`, which reads a stream's messages as events, a batch at a time.

`records` finds their fields, `message_roles` works out what those mean, `message_lines` gives the
normaliser a line for each item, and `message_events` packs what it keeps.
"""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, tzinfo
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ruletide.hooks.source import MAX_MESSAGE_BYTES
from ruletide.ingest.ids import Outlets
from ruletide.ingest.labels import ItemCodes, LabelCodes
from ruletide.ingest.mapping import Fields
from ruletide.ingest.message_events import EventAssembler
from ruletide.ingest.message_lines import MessageLines
from ruletide.ingest.message_roles import MessageRoles
from ruletide.ingest.records import Record, Records, Schema
from ruletide.ingest.table import Report
from ruletide.model.arrays import Longs
from ruletide.model.event import Event, Item
from ruletide.model.event_table import BasketRules, EventTable, interleaved
from ruletide.model.times import now

_DECODE_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)
_decode_json = msgspec.json.Decoder().decode


class ReadMessages(NamedTuple):
    """A row for each message, what is wrong with the unreadable ones by index, and a report."""

    table: EventTable
    faults: dict[int, str]
    report: Report


class MessageReader:
    """Reads one stream. A message is JSON in bytes or text, a dict, a list of items or an `Event`.

    An exception stands for a message that could not be decoded. `settled` is changed in place, and
    holds the guesses that a later run must keep to.
    """

    def __init__(
        self,
        fields: Fields,
        zone: tzinfo = UTC,
        is_timed: bool = False,
        settled: dict[str, Any] | None = None,
    ) -> None:
        self._fields, self._zone = fields, zone
        self._settled = {} if settled is None else settled
        self._mapped = _Mapping(fields, is_timed, self._settled)
        # Lists and events have no other names for their parts.
        unnamed = dict.fromkeys(("item", "quantity", "amount", "price", "customer", "op"))
        plain = msgspec.structs.replace(fields, basket=(), time=(), item_separator=None, **unnamed)
        self._plain = _Mapping(plain, is_timed, {"item": "items"})
        self._outlets = Outlets(self._settled.setdefault("outlets", []))
        self.set_spellings(())

    @property
    def n_spellings(self) -> int:
        """The number of labels and cells that are remembered."""
        return len(self._spellings.labels) + len(self._mapped.codes) + len(self._plain.codes)

    @property
    def has_customers(self) -> bool:
        """Whether messages may hold customers' ids."""
        return bool(
            self._fields.customer or self._mapped.roles.customer or self._plain.roles.customer
        )

    @property
    def has_numbers(self) -> bool:
        """Whether messages may hold quantities or money."""
        return bool(self._mapped.roles.numbers or self._plain.roles.numbers)

    def set_spellings(self, labels: Iterable[Item]) -> None:
        """Forget all labels but these. Of those that are one item, the first is its spelling."""
        self._spellings = LabelCodes(self._fields.exact_labels)
        for label in labels:
            self._spellings.code(label)

    def read(self, messages: Sequence[Any], arrivals: Longs | None = None) -> ReadMessages:
        """Read some messages, given when each arrived. An unreadable one raises nothing."""
        arrivals = np.full(len(messages), now()) if arrivals is None else arrivals
        records, faults = _parse(messages)
        if set(map(type, records)) <= {dict}:
            return self._read(self._mapped, records, faults, arrivals)
        for row, record in enumerate(records):
            if self._fields.item and isinstance(record, list):
                faults[row] = f"it is a list, so has no field {self._fields.item!r}"

        is_mapped = np.array([isinstance(record, dict) for record in records])
        tables, report, groups = (
            [],
            Report(),
            (np.flatnonzero(~is_mapped), np.flatnonzero(is_mapped)),
        )
        for mapping, group in zip((self._plain, self._mapped), groups, strict=True):
            if rows := group.tolist():
                own = {at: faults[row] for at, row in enumerate(rows) if row in faults}
                read = self._read(
                    mapping, [_as_record(records[r]) for r in rows], own, arrivals[group]
                )
                faults |= {rows[at]: fault for at, fault in own.items()}
                tables.append(read.table)
                report.add(read.report)
        return ReadMessages(interleaved(tables, np.concatenate(groups)), faults, report)

    def _read(
        self, mapping: _Mapping, parsed: list[Record], faults: dict[int, str], arrivals: Longs
    ) -> ReadMessages:
        records = Records(parsed)
        mapping.update(records, self._spellings)
        roles = mapping.roles
        lines = MessageLines(records, roles, faults)
        table = EventAssembler(lines, mapping.codes, self._outlets, self._zone).assemble(arrivals)
        lines.report.guessed |= roles.guessed
        lines.report.notes += roles.notes
        rules = BasketRules(
            self._fields.span,
            roles.splits_lines,
            *self._spellings.tag_prefixes(roles.time_tags),
            self._outlets.other_ids if self._outlets.suffixes else None,
        )
        return ReadMessages(replace(table, rules=rules), faults, lines.report)


class _Mapping:
    """The roles of the fields of one kind of message, which follow the fields that have come."""

    def __init__(self, fields: Fields, is_timed: bool, settled: dict[str, Any]) -> None:
        self._schema = Schema()
        self._arguments = fields, self._schema, is_timed, settled
        self.roles = MessageRoles(*self._arguments)
        self.codes = ItemCodes(LabelCodes(fields.exact_labels), self.roles.item_rules)

    def update(self, records: Records, spellings: LabelCodes) -> None:
        if self._schema.learn(records, self.roles.parents):
            self.roles = MessageRoles(*self._arguments)
        if self.codes.spellings is not spellings or self.codes.rules != self.roles.item_rules:
            self.codes = ItemCodes(spellings, self.roles.item_rules)


def _parse(messages: Sequence[Any]) -> tuple[list[Any], dict[int, str]]:
    """Return each message as a Python value, and the faults of those that are not JSON."""
    if set(map(type, messages)) == {bytes} and max(map(len, messages)) <= MAX_MESSAGE_BYTES:
        try:
            return list(map(_decode_json, messages)), {}
        except _DECODE_ERRORS:
            pass
    records: list[Any] = []
    faults = {}
    for message in messages:
        try:
            records.append(_parse_one(message))
        except _DECODE_ERRORS as error:
            faults[len(records)] = str(error)
            records.append({})
    return records, faults


def _parse_one(message: Any) -> Any:
    if isinstance(message, Exception):
        raise ValueError(str(message))
    if isinstance(message, str):
        message = message.encode()
    elif not isinstance(message, bytes):
        return message
    if len(message) > MAX_MESSAGE_BYTES:
        raise ValueError(f"it is oversized: over {MAX_MESSAGE_BYTES:,} bytes")
    try:
        return _decode_json(message.removeprefix(BOM_UTF8))
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ValueError(f"it is not JSON in UTF-8 ({error})") from None


def _as_record(message: Any) -> Record:
    if isinstance(message, dict):
        return message
    return msgspec.structs.asdict(message) if isinstance(message, Event) else {"items": message}
