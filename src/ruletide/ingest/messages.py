"""Decoding a source's JSON messages as events, by the field paths that the user gives."""

from __future__ import annotations

import reprlib
from codecs import BOM_UTF8
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from ruletide.hooks.source import MAX_MESSAGE_BYTES
from ruletide.ingest.mapping import Fields
from ruletide.model.event import Event, Item

MAX_ITEMS = 10_000
_MIN_QUANTITY = 5e-10  # any less is a rounding error, as in 0.1 + 0.2 - 0.3

Record = dict[str, Any]
_ABSENT: Any = object()
_COLLECTIONS = (list, tuple, set, frozenset)
_DECODE_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)


class _PlainMessage(msgspec.Struct, gc=False):
    """A message with the default field names, decoded on the fast path. The miner checks values."""

    items: Annotated[list[Any], Meta(max_length=MAX_ITEMS)]
    id: Any = None
    time: Any = None
    op: Any = "sale"


_decode_plain = msgspec.json.Decoder(_PlainMessage).decode
_decode_any = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder(enc_hook=str).encode


class MessageReader:
    """Reads messages as events."""

    def __init__(self, fields: Fields) -> None:
        self.fields = fields

    def decode(self, messages: Sequence[Any]) -> tuple[list[Event], dict[int, str]]:
        """Return an event for each message, and what is wrong with each unreadable one, by index.

        An unreadable message raises nothing. It gets an empty `Event`, which a miner rejects.
        """
        events, errors, is_plain = [], {}, self.fields == _DEFAULT_FIELDS
        for message in messages:
            if is_plain and type(message) is bytes and len(message) <= MAX_MESSAGE_BYTES:
                try:
                    plain = _decode_plain(message)
                    events.append(Event(plain.items, plain.id, plain.time, plain.op))
                    continue
                except _DECODE_ERRORS:
                    pass
            try:
                events.append(self._decode_message(message))
            except _DECODE_ERRORS as error:
                errors[len(events)] = str(error)
                events.append(Event())
        return events, errors

    def _decode_message(self, message: Any) -> Event:
        """Return the event in JSON text or a Python value. Raises `ValueError` if it has none."""
        record = _parse_json(message)
        if isinstance(record, dict):
            event = self._record_to_event(record)
        elif self.fields.item and isinstance(record, list):
            raise ValueError(f"it is a list, so has no field {self.fields.item!r}")
        else:
            event = record if isinstance(record, Event) else Event(record)
        if isinstance(event.items, _COLLECTIONS) and len(event.items) > MAX_ITEMS:
            raise ValueError(f"it is oversized: over {MAX_ITEMS:,} items")
        return event

    def _record_to_event(self, record: Record) -> Event:
        id, time, op = record.get("id"), record.get("time"), record.get("op")
        if self.fields.basket:
            id = _basket_id(record, self.fields.basket)
        if self.fields.op is not None:
            op = _find_optional(record, self.fields.op) if self.fields.op else None
        if self.fields.time:  # a later operation on a basket needs no time of its own
            time = _event_time(record, self.fields.time, op is None or op == "sale")
        if op == "void":
            return Event(None, id, time, op)

        items = _find_required(record, self.fields.item or "items")
        if isinstance(items, str) and self.fields.item_separator:
            items = list(filter(None, map(str.strip, items.split(self.fields.item_separator))))
        elif self.fields.item and not isinstance(items, list):
            items, op = [items], op or (None if id is None else "append")
        if isinstance(items, list) and (self.fields.quantity or self.fields.tag):
            items = self._sold_items(record, items) + self._tags(record)
        return Event(items, id, time, "sale" if op is None else op)

    def _sold_items(self, record: Record, items: list[Any]) -> list[Any]:
        """Return the items whose quantities in the record sum to more than zero."""
        if not self.fields.quantity:
            return items
        found = _find_required(record, self.fields.quantity)
        quantities = found if isinstance(found, list) else [found] * len(items)
        if len(quantities) != len(items):
            raise ValueError(f"it has {len(items)} items but {len(quantities)} quantities")
        totals: dict[Item, float] = {}
        for item, quantity in zip(items, quantities, strict=True):
            if type(item) not in (str, int):
                raise ValueError(f"an item is text or an int, not {reprlib.repr(item)}")
            try:
                totals[item] = totals.get(item, 0) + (1 if quantity is None else float(quantity))
            except (TypeError, ValueError, OverflowError):
                raise ValueError(f"the quantity {reprlib.repr(quantity)} is no number") from None
        return [item for item, total in totals.items() if total >= _MIN_QUANTITY]

    def _tags(self, record: Record) -> list[str]:
        """Return an item `path=value` for each value of each tag."""
        tags = []
        for path in self.fields.tag:
            found = _find_optional(record, path)
            for value in found if isinstance(found, list) else [found]:
                if value is not None and value != "":
                    text = value if isinstance(value, str) else _encode(value).decode()
                    tags.append(f"{path}={text}")
        return tags


_DEFAULT_FIELDS = Fields()


def _parse_json(message: Any) -> Any:
    """Parse text or bytes as JSON. Any other value is returned as it is."""
    if isinstance(message, str):
        message = message.encode()
    elif not isinstance(message, bytes):
        return message
    if len(message) > MAX_MESSAGE_BYTES:
        raise ValueError(f"it is oversized: over {MAX_MESSAGE_BYTES:,} bytes")
    try:
        return _decode_any(message.removeprefix(BOM_UTF8))
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ValueError(f"it is not JSON in UTF-8 ({error})") from None


def _find(value: Any, path: str) -> Any:
    """Return the value at a dotted path, or `_ABSENT`.

    A path through a list gives a flat list of its members' values, with None for each absent one.
    """
    if isinstance(value, dict):
        if path in value:
            return value[path]
        name, _, rest = path.partition(".")
        return _find(value[name], rest) if name in value else _ABSENT
    if not isinstance(value, list):
        return _ABSENT
    found: list[Any] = []
    n_absent = 0
    for member in value:
        part = member[path] if type(member) is dict and path in member else _find(member, path)
        if type(part) is list:
            found += part
        elif part is _ABSENT:
            found.append(None)
            n_absent += 1
        else:
            found.append(part)
    return _ABSENT if 0 < n_absent == len(value) else found


def _find_optional(record: Record, path: str) -> Any:
    found = _find(record, path)
    return None if found is _ABSENT else found


def _find_required(record: Record, path: str) -> Any:
    if path in record:
        return record[path]
    found = _find(record, path)
    if found is _ABSENT:
        names = ", ".join(map(reprlib.repr, list(record)[:20])) or "none"
        raise ValueError(f"it has no field {path!r} (its fields are {names})")
    return found


def _basket_id(record: Record, paths: tuple[str, ...]) -> Any:
    """Return the id at one path, a text that joins the parts at several, or None for no path."""
    parts = []
    for path in filter(None, paths):
        part = _find_required(record, path)
        if type(part) is not str and type(part) is not int:
            raise ValueError(f"an id is made of text and ints, not {reprlib.repr(part)}")
        parts.append(part)
    # As JSON, so that store 1 with receipt 23 is not store 12 with receipt 3.
    return _encode(parts).decode() if len(parts) > 1 else parts[0] if parts else None


def _event_time(record: Record, paths: tuple[str, ...], is_required: bool) -> Any:
    """Return the time at one path, or the date and time of day at two, joined by a space."""
    find = _find_required if is_required else _find_optional
    if len(paths) == 1:
        return find(record, paths[0]) if paths[0] else None
    return " ".join(str(part) for path in paths if (part := find(record, path))) or None
