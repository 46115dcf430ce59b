"""The index from baskets' ids to their handles."""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Callable, Collection, Sequence
from itertools import repeat
from typing import NamedTuple, TypeAlias

import numpy as np

from ruletide.model.arrays import Ints
from ruletide.model.event import BasketId


class FormerId(NamedTuple):
    """The name of a basket whose id has passed to another. Events still find it by their time."""

    id: BasketId
    time: int


#: What a basket is found by.
Name: TypeAlias = BasketId | FormerId
#: Returns what an id is to be replaced by, or None for no id.
NewId: TypeAlias = Callable[[BasketId], BasketId | None]


def id_of(name: Name | None) -> BasketId | None:
    return name.id if isinstance(name, FormerId) else name


class IdIndex:
    """Maps names to `Staging`'s handles, and slots back to names."""

    def __init__(self) -> None:
        self.handles: dict[Name | None, int] = {}
        #: For each id that has been reused, the times of its `FormerId`s, ascending.
        self.former_times: dict[BasketId | None, list[int]] = {}
        self._name_by_slot = np.empty(0, object)

    def are_unknown(self, ids: Collection[BasketId | None]) -> bool:
        former = self.former_times.keys()
        return self.handles.keys().isdisjoint(ids) and (not former or former.isdisjoint(ids))

    def formers_near(self, id: BasketId, time: int, span: int) -> list[FormerId]:
        """Return an id's former baskets that are less than `span` from a time, nearest first."""
        times = self.former_times.get(id, [])
        near = times[bisect_right(times, time - span) : bisect_left(times, time + span)]
        return [FormerId(id, each) for each in sorted(near, key=lambda each: abs(each - time))]

    def note_former(self, name: FormerId) -> None:
        """Let a name that is being put in `handles` be found by `formers_near`."""
        insort(self.former_times.setdefault(name.id, []), name.time)

    def drop(self, name: Name | None) -> int:
        """Remove a name, and return its handle."""
        if isinstance(name, FormerId):
            times = self.former_times[name.id]
            del times[bisect_left(times, name.time)]
            if not times:
                del self.former_times[name.id]
        if (handle := self.handles.pop(name)) >= 0:
            self._name_by_slot[handle] = None
        return handle

    def rename(self, name: Name, new: Name | None) -> int:
        """Replace a name with one that is unused, or with none. Return its handle."""
        handle = self.drop(name)
        if new is not None:
            self.handles[new] = handle
        if isinstance(new, FormerId):
            self.note_former(new)
        if handle >= 0:
            self._name_by_slot[handle] = new
        return handle

    def register(self, slots: Ints, names: Sequence[Name | None]) -> None:
        """Index the baskets that have just reached the store. Nothing may be staged.

        A slot of -1 means that the basket has already expired.
        """
        handles, is_held = self.handles, slots >= 0
        handles.update(zip(names, slots.tolist(), strict=True))
        handles.pop(None, None)
        for at in np.flatnonzero(~is_held).tolist():
            if handles.get(names[at]) == -1:  # otherwise a newer basket has the name
                self.drop(names[at])
        if handles:
            self._reserve(slots)
            self._name_by_slot[slots[is_held]] = np.fromiter(names, object, len(names))[is_held]

    def restore(self, slots: Ints, names: Sequence[Name | None]) -> None:
        """Index saved baskets."""
        self.register(slots, names)
        for name in names:
            if isinstance(name, FormerId):
                self.note_former(name)

    def rekey(self, slots: Ints, new_id: NewId) -> None:
        """Replace the ids in some slots. Of those that get the same name, the last keeps it."""
        kept: dict[Name, int] = {}
        for name, slot in zip(self.names_in(slots), slots.tolist(), strict=True):
            if (old := id_of(name)) is not None and (id := new_id(old)) is not None:
                kept[FormerId(id, name.time) if isinstance(name, FormerId) else id] = slot
        self.forget(slots)
        self.restore(np.fromiter(kept.values(), np.int32), [*kept])

    def names_in(self, slots: Ints) -> list[Name | None]:
        if not self.handles:
            return [None] * len(slots)
        self._reserve(slots)
        return self._name_by_slot[slots].tolist()  # type: ignore[no-any-return]

    def forget(self, slots: Ints) -> None:
        """Remove the names of baskets that have left the store."""
        if len(self._name_by_slot):
            slots = slots[slots < len(self._name_by_slot)]
            names, pop = self._name_by_slot[slots].tolist(), self.handles.pop
            for name in names if self.former_times else ():
                if isinstance(name, FormerId):
                    self.drop(name)
            deque(map(pop, names, repeat(None)), maxlen=0)  # quicker than a loop
            self._name_by_slot[slots] = None

    def _reserve(self, slots: Ints) -> None:
        n_before, size = len(self._name_by_slot), int(slots.max(initial=-1)) + 1
        if size > n_before:  # in place, since a copy would touch each name's reference count twice
            self._name_by_slot.resize(max(size, n_before * 5 // 4), refcheck=False)
            self._name_by_slot[n_before:] = None
