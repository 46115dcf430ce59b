"""Parsing dates and times in their common spellings, by rewriting them as ISO 8601 in DuckDB."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ruletide.ingest.database import ScratchDatabase
from ruletide.ingest.line_items import LineItems
from ruletide.ingest.mapping import DateOrder
from ruletide.model.arrays import Bools, Ints, Longs
from ruletide.model.option_text import OptionText

_NO_TIME = np.iinfo(np.int64).max

_ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?(Z|[-+]\d\d(:?\d\d)?)?)?)?"
# 2026031415 is an hour of 2026, and not a second of 2034.
_COMPACT = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d\d){1,3}"
_WRITTEN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{8}|\w+[-/., ]+\w+[-/., ]+\d+)\.?"
    r"(?:(?:t|,? +|,? at )(\d\d?[:.]\d\d(?:[:.]\d\d(?:\.\d+)?)?|\d{6}) ?([ap]m)?"
    r" ?(z|utc|gmt)? ?([-+]\d\d(?::?\d\d)?)?)?$"
)
# Two-digit years go first, or %Y would read 26 as the year 26.
_FORMATS_BY_ORDER: dict[DateOrder, list[str]] = {
    "dmy": ["%d-%m-%y", "%d-%m-%Y"],
    "mdy": ["%m-%d-%y", "%m-%d-%Y"],
    "ymd": ["%y-%m-%d"],
}
_NAMED_MONTH_FORMATS = [
    f"{day}-{year}" for day in ("%d-%b", "%d-%B", "%b-%d", "%B-%d") for year in ("%y", "%Y")
]
_CLOCK_FORMATS = ["%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%H%M%S"]
_CLOCK_FORMATS += ["%I:%M:%S%p", "%I:%M%p", "%I:%M:%S.%f%p"]


def basket_times(
    lines: LineItems, baskets: Ints, kept_baskets: Bools
) -> tuple[NDArray[np.datetime64], bool]:
    """Return the earliest time of each kept basket, and whether those are UTC instants.

    Unless the options give the order of day, month and year, it is guessed. Raises `InputError`
    if that is in doubt.
    """
    db, readers, order = lines.db, lines.readers, lines.options.date_order
    table, codes = lines.factorize("time")
    [is_filled] = db.fetch_arrays(f"SELECT trim(value) <> '' FROM {table}")
    is_used = kept_baskets[baskets] & is_filled[codes]

    def refuse(is_bad_text: Bools, problem: str) -> None:
        lines.raise_at_first(is_used & is_bad_text[codes], problem, quoting="time")

    orders = [order] if order else _possible_orders(db, table)
    parsed = {each: _parse_times(db, table, each) for each in orders}
    n_failures = {
        each: readers.count(is_used & (micros == _NO_TIME)[codes])
        for each, (micros, _) in parsed.items()
    }
    best = min(orders, key=n_failures.__getitem__)
    micros, zoned = parsed[best]
    in_order = f" in the order {best}" if order or len(orders) > 1 else ""
    refuse(micros == _NO_TIME, f"is not a date{in_order}. Write it like 2026-03-14 09:30:00.")
    for other, (other_micros, _) in parsed.items():
        if other != best and not n_failures[other]:
            problem = "could be in the order {} or {}. Say which, as in {date_order}."
            refuse(other_micros != micros, OptionText(problem, best, other, date_order=best))
    if len(orders) > 1:
        lines.report.guessed["date_order"] = best
    if has_zone := readers.any(is_used & zoned[codes]):
        refuse(~zoned, "has no time zone, though others have one.")

    earliest = np.full(len(kept_baskets), _NO_TIME)
    np.minimum.at(earliest, baskets, micros[codes])
    has_no_time = kept_baskets & (earliest == _NO_TIME)
    lines.raise_at_first(has_no_time[baskets], "this basket has no time.")
    return earliest[kept_baskets].astype("datetime64[us]"), has_zone


def _possible_orders(db: ScratchDatabase, table: str) -> list[DateOrder]:
    """Return the orders of day, month and year that the shapes of the dates in `table` allow."""
    [(numeric, short_year)] = db.run(rf"""SELECT
        bool_or(regexp_matches(value, '^\D*\d\d?[-/. ]+\d\d?[-/. ]+\d\d')),
        bool_or(regexp_matches(value, '^\D*\d\d[-/. ]+\d\d?[-/. ]+\d\d\b')) FROM {table}""")
    numeric, short_year = db.readers.any(numeric), db.readers.any(short_year)
    return ["dmy", "mdy", "ymd"] if short_year else ["dmy", "mdy"] if numeric else ["ymd"]


def _parse_times(db: ScratchDatabase, table: str, order: DateOrder) -> tuple[Longs, Bools]:
    """Return the microseconds of each text in `table`, or `_NO_TIME`, and whether it has a zone."""
    date_formats = _FORMATS_BY_ORDER[order] + _NAMED_MONTH_FORMATS
    micros, zoned = db.fetch_arrays(rf"""
        WITH texts AS (
            SELECT value, CASE WHEN regexp_full_match(value, '{_ISO}') THEN NULL
                WHEN regexp_full_match(trim(value), '{_COMPACT}')
                    THEN trim(value)[:8] || 't' || rpad(trim(value)[9:], 6, '0')
                ELSE regexp_replace(lower(trim(regexp_replace(value, '[\pZ\s]+', ' ', 'g'))),
                    '([ap])\. ?m\.?', '\1m') END AS text
            FROM {table}
        ), parts AS (
            SELECT *, try_cast(replace(text, ',', '.') AS DOUBLE) AS number,
                regexp_extract(text, '{_WRITTEN}', ['day', 'clock', 'half', 'utc', 'shift']) AS part
            FROM texts
        ), pieces AS (
            SELECT *,
                regexp_replace(regexp_replace(replace(part.day, 'sept ', 'sep '),
                    '(\d)(st|nd|rd|th)', '\1'), '[-/., ]+', '-', 'g') AS day,
                regexp_replace(part.clock, '^(\d+)\.(\d+)', '\1:\2') || part.half AS clock
            FROM parts
        ), standard AS (
            SELECT CASE
                WHEN text IS NULL THEN value
                -- A spreadsheet's days since 1900, then epoch seconds and milliseconds.
                WHEN number BETWEEN 2e4 AND 8e4
                    THEN make_timestamp(round((number - 25569) * 86400)::BIGINT * 1000000)::VARCHAR
                WHEN number BETWEEN 1e8 AND 1e10 THEN make_timestamp((number * 1e6)::BIGINT) || 'Z'
                WHEN number BETWEEN 5e11 AND 1e13 THEN make_timestamp((number * 1e3)::BIGINT) || 'Z'
                ELSE CASE WHEN regexp_matches(day, '^\d{{4}}')
                        THEN try_strptime(day, ['%Y-%m-%d', '%Y%m%d', '%Y-%b-%d'])
                        ELSE try_strptime(day, {date_formats}) END::DATE
                    || ' ' || try_strptime(if(clock = '', '0:00', clock), {_CLOCK_FORMATS})::TIME
                    || CASE WHEN part.shift = '' AND part.utc <> '' THEN 'Z' ELSE part.shift END
                END AS iso
            FROM pieces
        )
        SELECT coalesce(CASE WHEN zoned THEN epoch_us(try_cast(iso AS TIMESTAMPTZ))
            ELSE epoch_us(try_cast(iso AS TIMESTAMP)) END, {_NO_TIME}) AS micros, zoned
        FROM (SELECT iso, coalesce(regexp_matches(iso, ':.*[-+Z]'), false) AS zoned FROM standard)
    """)
    return micros, zoned
