"""Baskets' ids: one form for each however it was typed, and the shop whose number it is."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ruletide.ingest.field_names import SHOP, TILL, name_matches, names_for_role
from ruletide.ingest.lines import EncodedColumn
from ruletide.ingest.mapping import Fields, relative_name
from ruletide.model.amounts import customer_key
from ruletide.model.arrays import Indices
from ruletide.model.event import BasketId, Op
from ruletide.model.name_matching import fold
from ruletide.model.option_text import Option, OptionText
from ruletide.model.times import FOREVER

_INTEGER = re.compile("0|-?[1-9][0-9]{0,17}")
_NUMBER_OR_LIST = re.compile(r"\n(?:-?\d*\n|\[)")  # or a blank, among ids on lines of their own
#: What stands between a receipt's number and its outlet, and between a shop and its till.
_AT, _TILL_AT = " @ ", " / "
_MAX_OUTLETS = 10_000
_encoder = msgspec.json.Encoder()
_decode_parts = msgspec.json.Decoder(list[int | str]).decode


def canonical_id(id: BasketId) -> BasketId:
    """Return an id without spaces around it, and as an int if it is written as one.

    That also holds for each part of an id that `joined_ids` made.
    """
    if isinstance(id, str) and id.startswith("["):
        with suppress(msgspec.DecodeError):
            return _encoder.encode(list(map(_canonical_part, _decode_parts(id)))).decode()
    return _canonical_part(id)


def canonical_ids(ids: list[Any], kinds: set[type]) -> list[Any]:
    """Return `canonical_id` of each of some ids, whose types are `kinds`. A blank is None."""
    if str not in kinds:
        return ids
    if kinds == {str}:
        # Most ids need no closer look.
        may_change = _NUMBER_OR_LIST.search("\n".join(["", *ids, ""]))
        if not may_change and ids == list(map(str.strip, ids)):
            return ids
    canonical = (None if id is None else canonical_id(id) for id in ids)
    return [None if id == "" else id for id in canonical]


def joined_ids(parts: Sequence[list[Any]], is_customer: Sequence[bool]) -> list[Any]:
    """Return one id for each row of some columns of canonical ids.

    A column that `is_customer` is hashed, since a basket's id may be logged.
    """
    parts = [
        [None if id is None else customer_key(id) for id in part] if is_hashed else part
        for part, is_hashed in zip(parts, is_customer, strict=False)
    ]
    if len(parts) == 1 or not parts[0]:
        return parts[0]
    # As JSON, so that store 1 with receipt 23 is not store 12 with receipt 3.
    lines = _encoder.encode_lines(zip(*parts, strict=True))
    return lines.decode().split("\n")[:-1]


def parts_of(id: BasketId) -> list[BasketId]:
    """Return the parts that an id was made of, with any outlet's first."""
    if not isinstance(id, str):
        return [id]
    own, _, outlet = id.partition(_AT)
    places: list[BasketId] = [*filter(None, outlet.split(_TILL_AT))]
    with suppress(msgspec.DecodeError):
        return places + (_decode_parts(own) if own.startswith("[") else [_canonical_part(own)])
    return [*places, own]


def _canonical_part(id: BasketId) -> BasketId:
    if not isinstance(id, str):
        return id
    text = id.strip()
    return int(text) if _INTEGER.fullmatch(text) else text


class Outlet(NamedTuple):
    """The shop and the till that numbered a receipt. Either is "" where a sale doesn't say."""

    shop: str = ""
    till: str = ""

    @staticmethod
    def of(names: Sequence[str], cells: Iterable[str]) -> Outlet:
        """Make one from the cells of the columns that `outlet_columns` found."""
        shops: list[str] = []
        tills: list[str] = []
        for name, cell in zip(names, map(fold, cells), strict=True):
            if cell:
                (tills if name_matches(name, TILL) else shops).append(cell)
        return Outlet(", ".join(shops), ", ".join(tills))

    @staticmethod
    def suffixes(
        names: Sequence[str], columns: Sequence[EncodedColumn]
    ) -> tuple[list[str], Indices]:
        """Return the suffixes of the outlets in some columns, and each cell's index among them."""
        codes: Indices = np.zeros(len(columns[0].codes), np.int64)
        for column in columns:
            combined = codes * len(column.values) + column.codes
            _, firsts, codes = np.unique(combined, return_index=True, return_inverse=True)
        cells = ([each.values[each.codes[at]] for each in columns] for at in firsts.tolist())
        found = [Outlet.of(names, each).suffix for each in cells]
        distinct, merged = np.unique(np.array(found, object), return_inverse=True)
        return distinct.tolist(), merged[codes]

    @staticmethod
    def parse(suffix: str) -> Outlet:
        shop, _, till = suffix.removeprefix(_AT).partition(_TILL_AT)
        return Outlet(shop, till)

    @property
    def suffix(self) -> str:
        """What follows a receipt's number in its basket's id."""
        return _AT + self.shop + (_TILL_AT + self.till if self.till else "") if any(self) else ""

    def may_mean(self, other: Outlet, op: Op) -> bool:
        """Return whether an event from here, with no basket of its own, may be about `other`'s."""
        is_correction = op in ("void", "replace")  # which may be made at any till of the shop
        is_same_till = is_correction or self.till in ("", other.till)
        return (self.shop in ("", other.shop) and is_same_till) or (op != "line" and not any(other))


class Outlets:
    """The outlets that have sent receipts. `suffixes` lists the latest, and is changed in place."""

    def __init__(self, suffixes: list[str]) -> None:
        self.suffixes = suffixes
        self._known: dict[str, Outlet] = {}
        self._by_shop: dict[str, list[str]] = {}
        self._index(suffixes)

    def add(self, suffixes: Iterable[str]) -> None:
        new = [each for each in dict.fromkeys(suffixes) if each and each not in self._known]
        self.suffixes += new
        if len(self.suffixes) > _MAX_OUTLETS:
            new = self.suffixes[:] = self.suffixes[-_MAX_OUTLETS // 2 :]
            self._known, self._by_shop = {}, {}
        self._index(new)

    def other_ids(self, id: BasketId, op: Op) -> list[BasketId]:
        """Return the ids of the baskets that an event may mean, if there is none with its own."""
        number, at, place = id.rpartition(_AT) if isinstance(id, str) else ("", "", "")
        own = at + place if at + place in self._known else ""
        outlet = self._known.get(own, Outlet())
        if op == "line" and all(outlet):
            return []
        near = self._by_shop[outlet.shop] if outlet.shop else self.suffixes
        others = [s for s in ("", *near) if outlet.may_mean(self._known.get(s, Outlet()), op)]
        return [scoped_id(_canonical_part(number) if own else id, s) for s in others if s != own]

    def _index(self, suffixes: Iterable[str]) -> None:
        for suffix in suffixes:
            self._known[suffix] = outlet = Outlet.parse(suffix)
            self._by_shop.setdefault(outlet.shop, []).append(suffix)


def scoped_id(id: BasketId, suffix: str) -> BasketId:
    """Return the id of a basket, given its receipt's number and its outlet's `suffix`."""
    return f"{id}{suffix}" if suffix else id


def note_unused_id(options: Fields, names: list[str]) -> list[str]:
    """Return a note if whole receipts have no id, though one of these fields may be it."""
    note = "Sales have no id, so one that is sent again counts again. If {!r} is one, use {}."
    found = [] if options.basket else names_for_role("basket", names)
    return [
        OptionText(note, name, Option("basket", name)) for name in found[:1] if "id" not in names
    ]


def splits_lines(options: Fields, uses_time: bool) -> bool:
    """Return whether lines with one id are separate baskets if they are far apart in time.

    An id that was typed may be a customer's, to make one basket of a year's purchases. So it is
    split only where a basket needs one time.
    """
    return options.span < FOREVER and (uses_time or not options.basket or bool(options.basket_span))


def outlet_columns(
    options: Fields, names: Iterable[str], item: str | None, must_be_tags: bool
) -> list[str]:
    """Return the columns that name a shop or a till, and are not already a part of the id."""
    if options.span == FOREVER:
        return []
    in_id, tags = set(map(fold, options.basket)), set(map(fold, options.tag))
    return sorted(
        name
        for name in names
        if name_matches(relative_name(name, item), SHOP)
        if fold(name) not in in_id and (fold(name) in tags or not must_be_tags)
    )
