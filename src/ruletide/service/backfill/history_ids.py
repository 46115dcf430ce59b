"""Finds backfilled baskets by id, although the stream may name their shop in another way."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from ruletide.ingest.ids import parts_of
from ruletide.model.event import BasketId
from ruletide.model.name_matching import fold

_N_SAMPLED_IDS = 1000
#: The layout of an id that is a number alone.
_PLAIN = False, 1


class HistoryIds:
    """The ids of a history's baskets. Of an id's parts, the most varied is the receipt's number."""

    def __init__(self, ids: Sequence[BasketId | None]) -> None:
        self._ids = ids
        latest = [id for id in ids[-_N_SAMPLED_IDS:] if id is not None]
        columns = zip(*(parts_of(id)[::-1] for id in latest), strict=False)
        n_values = [len(set(column)) for column in columns] or [0]
        self._number_at = -1 - n_values.index(max(n_values))
        self._layouts = set(map(_layout, latest))
        self._forms = {_form(self.number_of(id)) for id in latest}
        self._has_found_any = False  # by an equal id

    @property
    def are_reused(self) -> bool:
        return bool(self._by_id[1])

    def number_of(self, id: BasketId) -> BasketId:
        """Return the receipt's number in one of these ids."""
        parts = parts_of(id)
        return parts[max(self._number_at, -len(parts))]

    def has_like(self, id: BasketId) -> bool:
        """Return whether a part of an id looks like the latest numbers, or is a digit longer."""
        forms = map(_form, parts_of(id))
        return any((kind, n - grown) in self._forms for kind, n in forms for grown in (0, 1))

    def find(self, id: BasketId) -> list[list[int]]:
        """Return, for each id here that may be the same, the indices of its baskets in order."""
        last, earlier = self._by_id
        same: Iterable[Any] = ()
        if id in last:
            same, self._has_found_any = [id], True
        elif self._layouts - {_layout(id)} or not (self._has_found_any or _layout(id) == _PLAIN):
            same = self._with_parts(parts_of(id))
        return [[*earlier.get(each, ()), last[each]] for each in same]

    def _with_parts(self, parts: list[BasketId]) -> Iterator[BasketId]:
        """Yield the ids that have one of the parts as their number, and contradict no other."""
        for at, number in enumerate(parts):
            place = _place(parts[:at] + parts[at + 1 :])
            found = self._by_number.get(number, ())
            # A shop's number must not be taken for a receipt's.
            is_number = at == len(parts) - 1
            yield from (
                id for id, its in found if (its <= place and (its or is_number)) or place <= its
            )

    @cached_property
    def _by_id(self) -> tuple[dict[Any, int], dict[Any, list[int]]]:
        """The last basket with each id, and the earlier ones of the ids that come again."""
        ids = self._ids
        last, earlier = dict(zip(ids, range(len(ids)), strict=True)), defaultdict(list)
        if len(last) < len(ids):
            for index, id in enumerate(ids):
                if id is not None and last[id] != index:
                    earlier[id].append(index)
        last.pop(None, None)
        return last, earlier

    @cached_property
    def _by_number(self) -> dict[BasketId, list[tuple[BasketId, frozenset[str]]]]:
        by_number, places = defaultdict(list), dict[frozenset[str], frozenset[str]]()
        for id in self._by_id[0]:
            parts, number = parts_of(id), self.number_of(id)
            parts.remove(number)
            place = _place(parts)
            by_number[number].append((id, places.setdefault(place, place)))
        return by_number


def _place(parts: Iterable[BasketId]) -> frozenset[str]:
    return frozenset(fold(str(part)) for part in parts)


def _layout(id: BasketId) -> tuple[bool, int]:
    return str(id).startswith("["), len(parts_of(id))


def _form(number: BasketId) -> tuple[str, int]:
    """Return the type and punctuation of a receipt's number, and its length."""
    return type(number).__name__ + re.sub(r"[^\W_]", "", str(number)), len(str(number))
