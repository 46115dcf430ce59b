"""`MessageReader`, which reads a stream's messages as events, a batch at a time.

`schema` finds their fields, `message_roles` works out what those mean, `message_lines` gives the
normaliser a line for each item, and `message_events` packs what it keeps.
"""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, tzinfo
from functools import partial
from itertools import compress
from operator import not_
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ruletide.hooks.source import MAX_MESSAGE_BYTES
from ruletide.ingest.ids import Outlets
from ruletide.ingest.known_items import KnownItems
from ruletide.ingest.labels import LabelCodes
from ruletide.ingest.mapping import Fields
from ruletide.ingest.message_events import EventAssembler
from ruletide.ingest.message_lines import MessageLines
from ruletide.ingest.message_roles import MessageRoles
from ruletide.ingest.records import Attribute, Path, Record, Records
from ruletide.ingest.schema import Schema
from ruletide.ingest.table import Report
from ruletide.ingest.typed_json import DECODE_ERRORS, TypedDecoder
from ruletide.model.arrays import Longs
from ruletide.model.event import Event, Item
from ruletide.model.event_table import BasketRules, EventTable, interleaved
from ruletide.model.times import now
from ruletide.model.tuning import tuning

#: If a larger share of a batch does not fit the typed decoder, another is made.
_MAX_UNUSUAL = 1 / 8
_VALUE_ERRORS = TypeError, ValueError, OverflowError
_FIELD_OPTIONS = "item", "item_separator", "quantity", "amount", "price", "customer", "op"
_EVENT_ATTRIBUTES: dict[Path, Attribute] = {(n,): Attribute(n) for n in Event.__struct_fields__}
_EVERY_FIELD = msgspec.structs.asdict(Event(["item"], 1, 0, "sale", [1], 1, [1]))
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
        unnamed: dict[str, Any] = dict.fromkeys(_FIELD_OPTIONS) | {"basket": (), "time": ()}
        self._plain = _Mapping(msgspec.structs.replace(fields, **unnamed), is_timed, {})
        self._plain.learn([_EVERY_FIELD])
        self._typed: TypedDecoder | None = None
        self._outlets = Outlets(self._settled.setdefault("outlets", []))
        self.set_spellings(())

    @property
    def n_spellings(self) -> int:
        """The number of labels and cells that are remembered."""
        return len(self._spellings.labels) + len(self._mapped.codes) + len(self._plain.codes)

    @property
    def has_customers(self) -> bool:
        """Whether records may hold customers' ids."""
        return bool(self._mapped.roles.customer)

    @property
    def has_numbers(self) -> bool:
        """Whether messages have held quantities or money."""
        settled = {*self._settled, *self._plain.roles.settled}
        return not settled.isdisjoint(("has quantity", "has amount", "has price"))

    def set_spellings(self, labels: Iterable[Item]) -> None:
        """Forget all labels but these. Of those that are one item, the first is its spelling."""
        self._spellings = LabelCodes(self._fields.exact_labels)
        for label in labels:
            self._spellings.code(label)

    def read(self, messages: Sequence[Any], arrivals: Longs | None = None) -> ReadMessages:
        """Read some messages, given when each arrived. An unreadable one raises nothing."""
        arrivals = np.full(len(messages), now()) if arrivals is None else arrivals
        return self._read_any(messages, arrivals)

    def peek(self, messages: Sequence[Any]) -> ReadMessages:
        """Read only the ids, ops and times of messages that have yet to be applied.

        That is quicker, and does not decide which spelling of a label came first.
        """
        return self._read_any(messages, None)

    def _read_any(self, messages: Sequence[Any], arrivals: Longs | None) -> ReadMessages:
        try:
            return self._read_groups(messages, arrivals)
        except _VALUE_ERRORS as error:  # a Python value may refuse even to be shown or compared
            if len(messages) == 1:
                return self._read_groups([error], arrivals)
        tables, report = [], Report()
        faults: dict[int, str] = {}
        for row, message in enumerate(messages):
            one = self._read_any([message], None if arrivals is None else arrivals[row : row + 1])
            tables.append(one.table)
            if one.faults:
                faults[row] = one.faults[0]
            report.add(one.report)
        return ReadMessages(interleaved(tables, np.arange(len(tables))), faults, report)

    def _read_groups(self, messages: Sequence[Any], arrivals: Longs | None) -> ReadMessages:
        faults: dict[int, str] = {}
        groups, tables, report = self._groups(messages, faults), [], Report()
        for mapping, records, rows in groups:
            own = {at: faults[r] for at, r in enumerate(rows) if r in faults} if faults else {}
            times = arrivals if arrivals is None or len(groups) == 1 else arrivals[rows]
            tables.append(self._read(mapping, records, own, times, report))
            faults |= {rows[at]: fault for at, fault in own.items()}
        if len(groups) > 1:
            tables = [interleaved(tables, np.concatenate([rows for *_, rows in groups]))]
        elif groups[0].records.attributes is None and _are_short_bytes(messages):
            self._typed = _decoder_like(groups[0].records, faults, self._mapped.roles)
        return ReadMessages(tables[0], faults, report)

    def _groups(self, messages: Sequence[Any], faults: dict[int, str]) -> list[_Group]:
        """Parse messages, and group them as the usual JSON, other records, and events or lists."""
        groups: list[_Group] = []
        rows: Sequence[int] = range(len(messages))
        if self._typed and _are_short_bytes(messages):
            usual, others = self._typed.decode(messages)
            if len(others) <= len(messages) * _MAX_UNUSUAL:
                fitting = np.delete(np.arange(len(rows)), others).tolist() if others else rows
                groups.append(_Group(self._mapped, usual, fitting))
                rows, messages = others, [messages[row] for row in others]
        parsed = _parse(messages, rows, faults)
        dicts = [isinstance(each, dict) for each in parsed]
        if any(dicts) or not (groups or parsed):
            records = Records(list(compress(parsed, dicts)))
            groups.append(_Group(self._mapped, records, list(compress(rows, dicts))))
        if not all(dicts):
            others_rows = list(compress(rows, map(not_, dicts)))
            values = list(compress(parsed, map(not_, dicts)))
            for row, value in zip(others_rows, values, strict=True) if self._fields.item else ():
                if isinstance(value, list):
                    faults[row] = f"it is a list, so has no field {self._fields.item!r}"
            events = [each if isinstance(each, Event) else Event(each) for each in values]
            groups.append(_Group(self._plain, Records(events, _EVENT_ATTRIBUTES), others_rows))
        return groups

    def _read(
        self,
        mapping: _Mapping,
        records: Records,
        faults: dict[int, str],
        arrivals: Longs | None,
        report: Report,
    ) -> EventTable:
        if records.attributes is None and mapping.schema.has_news(records, mapping.roles.parents):
            self._learn(mapping, records, faults)
        assembler, roles = self._assembler(mapping, records, faults), mapping.roles
        if arrivals is None:
            return assembler.heads()
        table = assembler.assemble(arrivals)
        report.add(assembler.report)
        report.add(Report(guessed=roles.guessed, notes=roles.notes))
        rules = BasketRules(
            self._fields.span,
            roles.splits_lines,
            *self._spellings.tag_prefixes(roles.time_tags),
            self._outlets.other_ids if self._outlets.suffixes else None,
            remembers_sales=True,
            splits_any_id=bool(self._fields.basket_span),
        )
        return replace(table, rules=rules)

    def _learn(self, mapping: _Mapping, records: Records, faults: dict[int, str]) -> None:
        """Take in new fields and settle guesses, but only from the records that prove sound."""
        self._typed, before = None, mapping.schema.copy()  # it may skip a field that gets a role
        mapping.learn([each for row, each in enumerate(records.records) if row not in faults])
        self._assembler(mapping, records, faults)
        sound = [each for row, each in enumerate(records.records) if row not in faults]
        if faults:
            mapping.schema = before
            mapping.learn(sound)
        if sound:
            mapping.roles.settled.update(mapping.roles.guesses)
        # This reads the fields that are still blank, so that a typed decoder will watch them.
        mapping.schema.has_news(records, ())

    def _assembler(
        self, mapping: _Mapping, records: Records, faults: dict[int, str]
    ) -> EventAssembler:
        mapping.use_spellings(self._spellings)
        lines = MessageLines(records, mapping.roles, faults)
        return EventAssembler(lines, mapping.codes, self._outlets, self._zone)


class _Group(NamedTuple):
    """Messages that are read together, and their indices in the batch."""

    mapping: _Mapping
    records: Records
    rows: Sequence[int]


class _Mapping:
    """The roles of the fields of one kind of message, which follow the fields that have come."""

    def __init__(self, fields: Fields, is_timed: bool, settled: dict[str, Any]) -> None:
        self.schema = Schema()
        self._find_roles = partial(MessageRoles, fields, is_timed=is_timed, settled=settled)
        self.roles = self._find_roles(self.schema)
        self.codes = KnownItems(LabelCodes(fields.exact_labels), self.roles.item_rules)

    def learn(self, records: Sequence[Record]) -> None:
        if records:
            self.schema.learn(records)
        self.roles = self._find_roles(self.schema)

    def use_spellings(self, spellings: LabelCodes) -> None:
        if self.codes.spellings is not spellings or self.codes.rules != self.roles.item_rules:
            self.codes = KnownItems(spellings, self.roles.item_rules)


def _are_short_bytes(messages: Sequence[Any]) -> bool:
    return set(map(type, messages)) == {bytes} and max(map(len, messages)) <= MAX_MESSAGE_BYTES


def _decoder_like(
    records: Records, faults: dict[int, str], roles: MessageRoles
) -> TypedDecoder | None:
    """Return a decoder for messages like the sound ones, if there are enough to tell."""
    sound = [record for row, record in enumerate(records.records) if row not in faults]
    paths = roles.paths.union(records.found)  # `peek` does not read every role
    return TypedDecoder(sound, paths) if len(sound) >= tuning.min_typed_messages else None


def _parse(messages: Sequence[Any], rows: Sequence[int], faults: dict[int, str]) -> list[Any]:
    """Return each message as a Python value. One that is not JSON gets a fault, under its row."""
    if set(map(type, messages)) <= {dict, list, Event}:
        return list(messages)
    parsed: list[Any] = []
    for row, message in zip(rows, messages, strict=True):
        try:
            parsed.append(_parse_one(message))
        except DECODE_ERRORS as error:
            faults[row] = str(error)
            parsed.append({})
    return parsed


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
