"""Baskets as MessagePack, the form in which they cross from Python objects into kernels.

One library call turns any number of lists of text and ints into bytes that keep their types
apart. That is several times faster than looking the items up in a dict.
"""

from __future__ import annotations

import reprlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from ruletide.model.errors import Rejected
from ruletide.model.event import Event, Item

_PACKING_ERRORS = (TypeError, ValueError, OverflowError, RecursionError)


def _to_builtin(value: Any) -> object:
    """Convert a NumPy value or an unusual collection for msgspec, never consuming an iterator."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuUOT":
        return value.tolist()
    if isinstance(value, Collection) and not isinstance(value, Mapping | bytes):
        return list(value)
    raise TypeError


# Decimals and UUIDs would pass for text by default; as numbers and bytes they are refused.
_pack = msgspec.msgpack.Encoder(
    enc_hook=_to_builtin, decimal_format="number", uuid_format="bytes"
).encode
unpack = msgspec.msgpack.Decoder(list[Item]).decode


def pack(basket: Any) -> bytes:
    """Pack one basket. Raises `Rejected` if it is not a collection of items."""
    try:
        if type(basket) is list and basket and type(basket[0]) is str:
            "".join(basket)  # by far the quickest way to check that every item is text
            return _pack(basket)
    except _PACKING_ERRORS:
        pass
    basket = list(basket) if isinstance(basket, Iterator) else basket
    try:
        unpack(packed := _pack(basket))
    except _PACKING_ERRORS:
        raise Rejected("malformed", _explain_malformed(basket)) from None
    return packed


def pack_unchecked(baskets: Sequence[object]) -> bytes | None:
    """Pack baskets end to end, for a reader that checks their items. Return None on failure."""
    if baskets and isinstance(baskets[0], Event):
        return None
    try:
        packed = _pack(baskets if type(baskets) is list else list(baskets))
    except _PACKING_ERRORS:
        return None
    # Drop the header of the outer list.
    return packed[1 if len(baskets) < 1 << 4 else 3 if len(baskets) < 1 << 16 else 5 :]


def _explain_malformed(basket: object) -> str:
    """Return a message that says why a basket can't be packed."""
    shown = reprlib.repr(basket)
    if isinstance(basket, str):
        return f"a basket is a list of items, not a bare string; for one item write [{shown}]"
    if isinstance(basket, Iterable) and not isinstance(basket, Mapping | bytes):
        for item in basket:
            try:
                unpack(_pack([item]))
            except OverflowError:
                return "an int item must fit in 64 bits; pass a longer one as text"
            except UnicodeError:
                return f"the item {reprlib.repr(item)} is not valid Unicode"
            except _PACKING_ERRORS:
                return f"an item is text or an int, not {type(item).__name__}: {reprlib.repr(item)}"
    return f"a basket is a list of items, not {type(basket).__name__}: {shown}"
