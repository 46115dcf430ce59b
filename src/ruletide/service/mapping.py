"""From the JSON that people already have to events, by field paths."""

from __future__ import annotations

import reprlib
from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import force_setattr

from ruletide.model.errors import OptionError
from ruletide.model.event import Event, Item
from ruletide.protocols.source import MAX_MESSAGE_BYTES

MAX_ITEMS = 10_000

_ABSENT: Any = object()


class _Plain(msgspec.Struct, gc=False):
    """A message that needs no mapping. The miner checks the rest."""

    items: Annotated[list[Any], Meta(max_length=MAX_ITEMS)]
    id: Any = None
    time: Any = None
    op: Any = "sale"


_decode_plain = msgspec.json.Decoder(_Plain).decode
_encode = msgspec.json.Encoder(enc_hook=str).encode


class Fields(msgspec.Struct, frozen=True, kw_only=True):
    """Where a message keeps each part of its event. A path such as `lines.sku` goes through lists.

    One path may stand for a tuple, and an empty one turns its default off. A message whose `item`
    is a single value is one scanned line, and is appended to its basket.
    """

    basket: Annotated[
        tuple[str, ...], Meta(description="The field, or fields, of a basket's id. Default: id.")
    ] = ()
    item: Annotated[
        str | None, Meta(description="The field of items, such as lines.sku. Default: items.")
    ] = None
    time: Annotated[
        tuple[str, ...],
        Meta(description="The field of the time, or of a date and then a time. Default: time."),
    ] = ()
    tag: Annotated[
        tuple[str, ...], Meta(description="A field whose value joins the basket as PATH=value.")
    ] = ()
    quantity: Annotated[
        str | None, Meta(description="The field of quantities, netted within a message.")
    ] = None
    op: Annotated[
        str | None,
        Meta(description="The field that says sale, append, replace or void. Default: op."),
    ] = None
    item_separator: Annotated[
        str | None, Meta(description="The text between items that share a field.")
    ] = None

    def __post_init__(self) -> None:
        for name in "basket", "time", "tag":
            paths = getattr(self, name)
            force_setattr(self, name, (paths,) if isinstance(paths, str) else tuple(paths))
        if self.quantity and self.item_separator:
            raise OptionError("items that share a text can't each have a quantity")

    def decode(self, messages: Sequence[Any]) -> tuple[list[Event], dict[int, str]]:
        """An event for each message; and by their places, what is wrong with the unreadable."""
        events, faults, is_plain = [], {}, self == _DEFAULTS
        for message in messages:
            if is_plain and type(message) is bytes and len(message) <= MAX_MESSAGE_BYTES:
                try:
                    plain = _decode_plain(message)
                    events.append(Event(plain.items, plain.id, plain.time, plain.op))
                    continue
                except (ValueError, RecursionError):
                    pass
            try:
                events.append(self._event(message))
            except (ValueError, RecursionError) as error:
                faults[len(events)] = str(error)
                events.append(Event())
        return events, faults

    def _event(self, message: Any) -> Event:
        record = _parse(message) if isinstance(message, bytes | str) else message
        if isinstance(record, Mapping):
            event = self._map(record)
        elif self.item and isinstance(record, list):
            raise ValueError(f"it is a list, so has no field {self.item!r}")
        else:
            event = record if isinstance(record, Event) else Event(record)
        if isinstance(event.items, list) and len(event.items) > MAX_ITEMS:
            raise ValueError(f"it is oversized: over {MAX_ITEMS:,} items")
        return event

    def _map(self, record: Mapping[str, Any]) -> Event:
        id, time, op = record.get("id"), record.get("time"), record.get("op")
        if self.basket:
            id = _id([_require(record, path) for path in self.basket if path])
        if self.op is not None:
            op = _optional(record, self.op) if self.op else None
        if self.time:  # a later operation on a basket needs no time of its own
            find = _require if op in (None, "sale") else _optional
            parts = [find(record, path) for path in self.time if path]
            time = parts[0] if len(parts) == 1 else " ".join(map(str, filter(None, parts))) or None
        if op == "void":
            return Event(None, id, time, op)

        items = _require(record, self.item or "items")
        if isinstance(items, str) and self.item_separator:
            items = list(filter(None, map(str.strip, items.split(self.item_separator))))
        elif self.item and not isinstance(items, list):
            items, op = [items], op or (None if id is None else "append")
        if isinstance(items, list) and (self.quantity or self.tag):
            items = self._sold(record, items) + self._tags(record)
        return Event(items, id, time, "sale" if op is None else op)

    def _sold(self, record: Mapping[str, Any], items: list[Any]) -> list[Any]:
        if not self.quantity:
            return items
        found = _require(record, self.quantity)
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
        return [item for item, total in totals.items() if round(total, 9) > 0]

    def _tags(self, record: Mapping[str, Any]) -> list[str]:
        tags = []
        for path in self.tag:
            found = _optional(record, path)
            for value in found if isinstance(found, list) else [found]:
                if value not in (None, ""):
                    tags.append(f"{path}={value if isinstance(value, str) else _json(value)}")
        return tags


_DEFAULTS = Fields()


def _parse(message: bytes | str) -> Any:
    text = message.encode() if isinstance(message, str) else message
    if len(text) > MAX_MESSAGE_BYTES:
        raise ValueError(f"it is oversized: over {MAX_MESSAGE_BYTES:,} bytes")
    try:
        return msgspec.json.decode(text.removeprefix(BOM_UTF8))
    except ValueError as error:
        raise ValueError(f"it is not JSON in UTF-8 ({error})") from None


def _find(value: Any, path: str) -> Any:
    """What is at a path. Beyond a list, that is a list of what each of its members has there."""
    if isinstance(value, list):
        parts = [_find(member, path) for member in value]
        if parts and all(part is _ABSENT for part in parts):
            return _ABSENT
        found: list[Any] = []
        for part in parts:
            found += part if isinstance(part, list) else [None if part is _ABSENT else part]
        return found
    if not isinstance(value, dict | Mapping):
        return _ABSENT
    if path in value:
        return value[path]
    name, _, rest = path.partition(".")
    return _find(value[name], rest) if name in value else _ABSENT


def _optional(record: Mapping[str, Any], path: str) -> Any:
    found = _find(record, path)
    return None if found is _ABSENT else found


def _require(record: Mapping[str, Any], path: str) -> Any:
    found = _find(record, path)
    if found is _ABSENT:
        names = ", ".join(map(reprlib.repr, list(record)[:20])) or "none"
        raise ValueError(f"it has no field {path!r} (its fields are {names})")
    return found


def _id(parts: list[Any]) -> Any:
    if not all(type(part) in (str, int) for part in parts):
        raise ValueError(f"an id is made of text and ints, not {reprlib.repr(parts)}")
    # As JSON, so that store 1 with receipt 23 is not store 12 with receipt 3.
    return _json(parts) if len(parts) > 1 else next(iter(parts), None)


def _json(value: Any) -> str:
    return _encode(value).decode()
