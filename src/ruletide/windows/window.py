"""The kinds of window. A size is a number of baskets, or a span of event time."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta, tzinfo
from numbers import Integral
from typing import Any, TypeAlias, TypedDict, Unpack

from ruletide.ingest.times import instant_of
from ruletide.model.errors import OptionError, Rejected
from ruletide.model.option_text import Option, OptionText
from ruletide.model.times import MINUTE, Span, datetime_of, span_of, zone_of

Size: TypeAlias = int | str | timedelta

_A_MONDAY = datetime(2024, 1, 1)


class Timing(TypedDict, total=False):
    """The keyword options of every kind of window."""

    #: How long a boundary waits for stragglers: by default a tenth of the step, at most 5 minutes.
    grace: str | timedelta | int | None
    #: Where days begin, and how a time with no zone is read. UTC by default.
    timezone: str | tzinfo | None
    #: An instant at which a window ends: by default a Monday, at midnight.
    origin: datetime | date | str | None


class Window:
    """The base of `Landmark`, `Tumbling` and `Sliding`, which say which baskets count.

    A window holds the last `size` of the stream, or all of it, and has a boundary at each `step`.
    Both are numbers of baskets, or both are spans of event time such as `"15m"`. Making one raises
    `OptionError` if a size, a span or the timezone is not valid.

    >>> import ruletide
    >>> ruletide.Sliding("7d", every="1d").timed
    True
    """

    def __init__(self, size: Size | None, every: Size | None, timing: Timing) -> None:
        for name in timing.keys() - Timing.__annotations__:
            raise OptionError(f"a window takes grace, timezone and origin, not {name!r}")
        self.size = None if size is None else checked_size(size, "a window's size")
        self.step = None if every is None else checked_size(every, Option("every"))
        if self.size and self.step and type(self.size) is not type(self.step):
            raise OptionError(
                f"a window's size ({size!r}) and step ({every!r}) must both be numbers of "
                "baskets, or both be spans of time"
            )
        self.timed = isinstance(self.size or self.step, Span)
        self.zone = zone_of(timing.get("timezone"))

        grace, origin = timing.get("grace"), timing.get("origin")
        if (grace or origin) and not isinstance(self.step, Span):
            raise OptionError(
                OptionText("{grace} and {origin} need a window with boundaries in time")
            )
        default = min(self.step.micros // 10, 5 * MINUTE) if isinstance(self.step, Span) else 0
        self.grace = default if grace is None else span_of(grace or "0s", Option("grace")).micros  # type: ignore[arg-type]
        try:
            self.origin = instant_of(origin or _A_MONDAY, self.zone)
        except Rejected as error:
            raise OptionError(OptionText("{origin}: {}", error.detail)) from None

    def __repr__(self) -> str:
        shape = {name: self.spec[name] for name in self.spec.keys() & {"kind", "size", "every"}}
        default = window_of(shape).spec
        shown = [repr(self.spec["size"])] if self.size else []
        shown += [
            f"{name}={value!r}"
            for name, value in self.spec.items()
            if name == "every" or value != default[name]
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def __eq__(self, other: object) -> bool:
        return self.spec == other.spec if isinstance(other, Window) else NotImplemented

    def __hash__(self) -> int:
        return hash((self.size, self.step))

    @property
    def spec(self) -> dict[str, Any]:
        """The window as plain values, as it is saved."""
        sizes = {"size": self.size, "every": None if isinstance(self, Tumbling) else self.step}
        spec: dict[str, Any] = {"kind": type(self).__name__}
        spec |= {name: str(s) if isinstance(s, Span) else s for name, s in sizes.items() if s}
        spec["timezone"] = str(self.zone)
        if isinstance(self.step, Span):
            spec["grace"] = str(Span(self.grace, calendar=False))
            origin = datetime_of(self.origin, self.zone)
            spec["origin"] = (origin if origin.fold else origin.replace(tzinfo=None)).isoformat()
        return spec


class Landmark(Window):
    """A window of every basket so far, with a boundary each `every` if that is given.

    Raises `OptionError` if an argument is not valid.

    >>> import ruletide
    >>> ruletide.Landmark(every=1000)
    Landmark(every=1000)
    """

    def __init__(self, every: Size | None = None, **timing: Unpack[Timing]) -> None:
        super().__init__(None, every, timing)


class Tumbling(Window):
    """A window of one block of the stream at a time, with a boundary at the end of each.

    Raises `OptionError` if an argument is not valid.

    >>> import ruletide
    >>> ruletide.Tumbling("1d", timezone="Europe/London")
    Tumbling('1d', timezone='Europe/London')
    """

    def __init__(self, size: Size, **timing: Unpack[Timing]) -> None:
        super().__init__(size or 0, size, timing)


class Sliding(Window):
    """A window of the last `size` of the stream, with a boundary each `every` if that is given.

    Raises `OptionError` if an argument is not valid.

    >>> import ruletide
    >>> ruletide.Sliding("7d", every="1d")
    Sliding('7d', every='1d')
    """

    def __init__(self, size: Size, every: Size | None = None, **timing: Unpack[Timing]) -> None:
        super().__init__(size or 0, every, timing)


def window_from(window: Window | Size | None, every: Size | None, timing: Timing) -> Window:
    """Return a `Window` as it is, or the one that a size and a step describe, as the flags do.

    Raises `OptionError` if they are not valid.
    """
    if isinstance(window, Window):
        for name in (name for name, value in {"every": every, **timing}.items() if value):
            text = "{} goes with a size such as {window}; with {!r}, give it to that window"
            raise OptionError(OptionText(text, Option(name), window, window="7d"))
        return window
    if window is None or window == "all":
        return Landmark(every, **timing)
    if not isinstance(window, str | Integral | timedelta):
        text = "{window} is a size such as '7d', or a Landmark, Tumbling or Sliding, not {!r}"
        raise OptionError(OptionText(text, window))
    return Tumbling(window, **timing) if every is None else Sliding(window, every, **timing)


def window_of(spec: Mapping[str, Any]) -> Window:
    """Return the window that a `Window.spec` describes."""
    arguments = dict(spec)
    kinds: dict[str, Callable[..., Window]] = {k.__name__: k for k in (Landmark, Tumbling, Sliding)}
    return kinds[arguments.pop("kind")](**arguments)


def checked_size(value: Size, name: str | Option) -> int | Span:
    """Return a number of baskets or a span. Raises `OptionError`, which calls the value `name`."""
    counted = value.isdecimal() if isinstance(value, str) else isinstance(value, Integral)
    size = int(value) if counted and not isinstance(value, bool) else span_of(value, name)  # type: ignore[arg-type]
    if (size.micros if isinstance(size, Span) else size) <= 0:
        raise OptionError(OptionText("{} must be above zero, not {!r}", name, value))
    return size
