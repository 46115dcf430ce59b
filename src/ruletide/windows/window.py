"""The kinds of window. A size is a number of baskets, or a span of event time."""

from __future__ import annotations

from datetime import UTC, date, datetime, timedelta, tzinfo
from numbers import Integral
from typing import TypeAlias, TypedDict, Unpack
from zoneinfo import ZoneInfo

from ruletide.model.errors import OptionError, Rejected
from ruletide.windows.times import MINUTE, Span, instant_of, span_of

Size: TypeAlias = int | str | timedelta

_A_MONDAY = datetime(2024, 1, 1)


class Timing(TypedDict, total=False):
    """The options of every window."""

    #: How long a boundary waits for stragglers: by default a tenth of the step, at most 5 minutes.
    grace: str | timedelta | int | None
    #: Where days begin, and how a time with no zone is read. UTC by default.
    timezone: str | tzinfo | None
    #: An instant at which a window ends: by default a Monday, at midnight.
    origin: datetime | date | str | None


class Window:
    """Holds the last `size` of the stream, or all of it, with a boundary each `step`."""

    def __init__(self, size: Size | None, every: Size | None, timing: Timing) -> None:
        for name in timing.keys() - Timing.__annotations__:
            raise OptionError(f"a window takes grace, timezone and origin, not {name!r}")
        self.size = None if size is None else _size(size, "a window's size")
        self.step = None if every is None else _size(every, "every")
        if self.size and self.step and type(self.size) is not type(self.step):
            raise OptionError(
                f"a window's size ({size!r}) and step ({every!r}) must both be numbers of "
                "baskets, or both be spans of time"
            )
        self.timed = isinstance(self.size or self.step, Span)
        self.zone = _zone(timing.get("timezone"))

        grace, origin = timing.get("grace"), timing.get("origin")
        if (grace or origin) and not isinstance(self.step, Span):
            raise OptionError("grace and origin need a window with boundaries in time")
        usual = min(self.step.micros // 10, 5 * MINUTE) if isinstance(self.step, Span) else 0
        self.grace = usual if grace is None else span_of(grace or "0s", "grace").micros  # type: ignore[arg-type]
        try:
            self.origin = instant_of(origin or _A_MONDAY, self.zone)
        except Rejected as error:
            raise OptionError(f"origin: {error.detail}") from None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._arguments})"

    def _show(self, *sizes: Size, **options: object) -> None:
        named = (f"{name}={value!r}" for name, value in options.items() if value is not None)
        self._arguments = ", ".join((*map(repr, sizes), *named))


class Landmark(Window):
    """Everything so far, with a boundary each `every` if that is given."""

    def __init__(self, every: Size | None = None, **timing: Unpack[Timing]) -> None:
        super().__init__(None, every, timing)
        self._show(every=every, **timing)


class Tumbling(Window):
    """One block at a time, with a boundary at its end."""

    def __init__(self, size: Size, **timing: Unpack[Timing]) -> None:
        super().__init__(size or 0, size, timing)
        self._show(size, **timing)


class Sliding(Window):
    """The last `size`, with a boundary each `every` if that is given."""

    def __init__(self, size: Size, every: Size | None = None, **timing: Unpack[Timing]) -> None:
        super().__init__(size or 0, every, timing)
        self._show(size, every=every, **timing)


def _size(value: Size, name: str) -> int | Span:
    counted = value.isdecimal() if isinstance(value, str) else isinstance(value, Integral)
    size = int(value) if counted and not isinstance(value, bool) else span_of(value, name)  # type: ignore[arg-type]
    if (size.micros if isinstance(size, Span) else size) <= 0:
        raise OptionError(f"{name} must be above zero, not {value!r}")
    return size


def _zone(timezone: str | tzinfo | None) -> tzinfo:
    if timezone is None or timezone == "UTC":
        return UTC
    try:
        # By way of its name, as pytz's zones give wrong offsets through the standard methods.
        named = getattr(timezone, "zone", timezone)
        return named if isinstance(named, tzinfo) else ZoneInfo(named)
    except (LookupError, ValueError, OSError, TypeError):
        raise OptionError(
            f"there is no timezone {timezone!r}; use a name such as 'Europe/London'"
        ) from None
