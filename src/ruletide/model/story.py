"""`Story`: a piece of news, and the record of the stories that have been told."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

import msgspec

from ruletide.model.event import Item
from ruletide.model.rule import Change

StoryKind = Literal["rose", "fell", "linked", "unlinked", "ended"]


class StretchCounts(msgspec.Struct, frozen=True, gc=False):
    """What was tested in one stretch of baskets: `count` of its `n_baskets` hold an item or a pair.

    An item is tested as a share of `n_lines`, the items in all those baskets. A pair has its two
    items' `item_counts`, and the count that chance gives it, `expected`.

    >>> import ruletide
    >>> ruletide.StretchCounts(count=30, n_baskets=600, n_lines=1500).support
    0.05
    """

    count: int
    n_baskets: int
    n_lines: int
    item_counts: tuple[int, int] | None = None
    expected: float | None = None

    @property
    def support(self) -> float:
        """The share of the baskets that `count` is, or 0 if there are none."""
        return self.count / max(self.n_baskets, 1)


class Story(msgspec.Struct, frozen=True, gc=False):
    """Items that sell more or less than before, or that go together more or less.

    `before` and `after` are for the first item, or for the first two if the story is about a link.
    `since` is where the stretch that showed it starts: a time, a place in the stream, or None in a
    comparison. `changes` are the rule changes that it accounts for.

    A story of the kind `ended` has the `items`, `since` and `before` of an earlier one, whose kind
    `was`. It `lasted` if things did not go back to how they were, and are now the usual.

    >>> import ruletide
    >>> before, after = ruletide.StretchCounts(3, 900, 2000), ruletide.StretchCounts(80, 300, 700)
    >>> print(ruletide.Story("rose", ("galette",), None, before, after, p_value=1e-30))
    rose: galette (3 of 900 baskets, then 80 of 300)
    """

    kind: StoryKind
    items: tuple[Item, ...]
    since: datetime | int | None
    before: StretchCounts
    after: StretchCounts
    p_value: float | None = None
    changes: tuple[Change, ...] = ()
    was: StoryKind | None = None
    lasted: bool | None = None

    def __str__(self) -> str:
        before, after = self.before, self.after
        return (
            f"{self.kind}: {', '.join(map(str, self.items))} ({before.count} of {before.n_baskets} "
            f"baskets, then {after.count} of {after.n_baskets})"
        )


class Episode(msgspec.Struct, frozen=True):
    """Internal: one item's or one pair's part in a story. It is stored in a checkpoint."""

    items: tuple[Item, ...]
    sign: Literal[-1, 1]
    usual: StretchCounts  #: before it began
    peak: StretchCounts  #: the furthest from that
    #: The window's keys at the boundary where it was seen, and at the one where it ended, if any.
    start: int
    end: int | None = None
    lasted: bool = False


class ToldStory(msgspec.Struct, frozen=True):
    """Internal: a story that must not be told again or echoed. It is stored in a checkpoint."""

    group: str | None
    story: Story  #: without its `changes`
    episodes: tuple[Episode, ...]
    has_ended: bool = False
