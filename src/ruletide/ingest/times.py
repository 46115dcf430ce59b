"""Parsing times."""

from __future__ import annotations

import reprlib
from contextlib import suppress
from datetime import date, datetime, tzinfo
from numbers import Real
from typing import Any

import numpy as np

from ruletide.model.arrays import Longs
from ruletide.model.errors import Rejected
from ruletide.model.times import (
    DAY,
    EARLIEST,
    EPOCH,
    LATEST,
    MICROSECOND,
    NEVER,
    SECOND,
    instants_of_walls,
)

#: An epoch time from 10**11 on is in milliseconds: as seconds it would be after the year 5000. From
#: 10**13 on it is refused, as it is more likely in a finer unit, or a date written without dashes.
_MILLISECONDS_FROM, _MILLISECONDS_UNTIL = 10**11, 10**13


def instant_of(time: object, zone: tzinfo) -> int:
    """Parse an event's time, in `zone` if it names none. Raises `Rejected` if it is not a time."""
    try:
        moment = _parse(time) if isinstance(time, str) else time
        if isinstance(moment, datetime):
            aware = moment if moment.tzinfo else moment.replace(tzinfo=zone)
            instant = (aware - EPOCH) // MICROSECOND
        elif (
            isinstance(moment, Real)
            and not isinstance(moment, bool)
            and moment < _MILLISECONDS_UNTIL
        ):
            seconds = float(moment)
            instant = round(seconds * (SECOND if abs(seconds) < _MILLISECONDS_FROM else 1000))
        elif isinstance(moment, np.datetime64):
            return instant_of(moment.astype("datetime64[us]").item(), zone)
        elif isinstance(moment, date):
            return instant_of(moment.isoformat(), zone)
        else:
            raise ValueError
        if EARLIEST <= instant < LATEST:
            return instant
    except (ValueError, OverflowError, TypeError):
        pass
    raise Rejected(
        "malformed",
        f"the time {reprlib.repr(time)} is not ISO 8601, a datetime, or epoch seconds or "
        "milliseconds, between the years 1000 and 9000",
    )


def instants_of(times: list[Any], zone: tzinfo) -> Longs:
    """Parse many times as `instant_of` does, with `NEVER` for None. One type is the quickest."""
    kinds = set(map(type, times))
    with suppress(ValueError, OverflowError, TypeError):
        if kinds == {str} and {time[4:5] for time in times} == {"-"}:
            times, kinds = list(map(datetime.fromisoformat, times)), {datetime}
        # A mix of naive and aware raises TypeError.
        if kinds == {datetime} and not any(time.fold for time in times):
            epoch = EPOCH if times[0].tzinfo else EPOCH.replace(tzinfo=None)
            instants = np.array([(time - epoch) // MICROSECOND for time in times], np.int64)
            if instants.min() >= EARLIEST + DAY and instants.max() < LATEST - DAY:
                return instants if epoch.tzinfo else instants_of_walls(instants, zone)
        elif kinds <= {int, float}:
            numbers = np.array(times, np.float64)
            if np.abs(numbers).max() < _MILLISECONDS_UNTIL:
                scale = np.where(np.abs(numbers) < _MILLISECONDS_FROM, SECOND, 1000)
                if (instants := np.rint(numbers * scale).astype(np.int64)).min() >= EARLIEST:
                    return instants
    return np.array([NEVER if time is None else instant_of(time, zone) for time in times])


def _parse(text: str) -> datetime | float:
    return float(text) if len(text) > 8 and text[:9].isdigit() else datetime.fromisoformat(text)
