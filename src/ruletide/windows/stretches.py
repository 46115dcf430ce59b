"""The two stretches of a stream that are tested against each other."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

from ruletide.engine.views.view import BaseView


class StretchBounds(NamedTuple):
    """The earlier stretch has the keys `[low, cut)`, and the recent one `[cut, high)`."""

    low: int
    cut: int
    high: int
    since: datetime | int  #: `cut`, as a time or a place in the stream
    #: Whether the recent stretch has its whole length, and the stream had run that long before it.
    is_complete: bool


class Stretches(NamedTuple):
    """Views of the recent baskets, and of those before them, with their customers."""

    before: BaseView
    recent: BaseView
    bounds: StretchBounds
