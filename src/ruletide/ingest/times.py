"""Dates and times in their common spellings, rewritten as ISO 8601 and parsed by DuckDB."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ruletide.ingest.database import Database
from ruletide.ingest.lines import Lines
from ruletide.ingest.options import DateOrder, flags
from ruletide.ingest.table import Report
from ruletide.model.arrays import Bools, Ints, Longs

_NEVER = np.iinfo(np.int64).max

_ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?(Z|[-+]\d\d(:?\d\d)?)?)?)?"
# 2026031415 is an hour of 2026, and not a second of 2034.
_COMPACT = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d\d){1,3}"
_SPELLED = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{8}|\w+[-/., ]+\w+[-/., ]+\d+)\.?"
    r"(?:(?:t|,? +|,? at )(\d\d?[:.]\d\d(?:[:.]\d\d(?:\.\d+)?)?|\d{6}) ?([ap]m)?"
    r" ?(z|utc|gmt)? ?([-+]\d\d(?::?\d\d)?)?)?$"
)
# Two-digit years go first, or %Y would read 26 as the year 26.
_ORDERS: dict[DateOrder, list[str]] = {
    "dmy": ["%d-%m-%y", "%d-%m-%Y"],
    "mdy": ["%m-%d-%y", "%m-%d-%Y"],
    "ymd": ["%y-%m-%d"],
}
_DAYS = [
    *(f"{day}-{year}" for day in ("%d-%b", "%d-%B", "%b-%d", "%B-%d") for year in ("%y", "%Y")),
]
_CLOCKS = ["%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%H%M%S", "%I:%M:%S%p", "%I:%M%p", "%I:%M:%S.%f%p"]


class _Reading(NamedTuple):
    """For each distinct text, its microseconds (`_NEVER` if unreadable), and if it has a zone."""

    micros: Longs
    zoned: Bools


def basket_times(
    lines: Lines, baskets: Ints, kept: Bools, order: DateOrder | None, report: Report
) -> tuple[NDArray[np.datetime64], bool]:
    """The earliest time of each `kept` basket, and whether those are UTC instants."""
    db, share = lines.db, lines.share
    table, codes = lines.number("time")
    [written] = db.arrays(f"SELECT trim(value) <> '' FROM {table}")
    used = kept[baskets] & written[codes]

    def refuse(texts: Bools, problem: str) -> None:
        lines.refuse(
            used & texts[codes], lambda at: f"the time {lines.cell('time', at)!r} {problem}"
        )

    orders = [order] if order else _possible_orders(db, table)
    readings = {each: _parse(db, table, each) for each in orders}
    failures = {
        each: share.count(used & (readings[each].micros == _NEVER)[codes]) for each in orders
    }
    best = min(orders, key=failures.__getitem__)
    micros, zoned = readings[best]
    in_order = f" in the order {best}" if order or len(orders) > 1 else ""
    refuse(micros == _NEVER, f"is not a date{in_order}. Write it like 2026-03-14 09:30:00.")
    for rival in (each for each in orders if each != best and not failures[each]):
        refuse(
            readings[rival].micros != micros,
            f"could be in the order {best} or {rival}. Say which, as in {flags(date_order=best)}.",
        )
    if len(orders) > 1:
        report.guessed["date_order"] = best
    if has_zone := share.any(used & zoned[codes]):
        refuse(~zoned, "has no time zone, though others have one.")

    earliest = np.full(len(kept), _NEVER)
    np.minimum.at(earliest, baskets, micros[codes])
    lines.refuse((kept & (earliest == _NEVER))[baskets], "this basket has no time.")
    return earliest[kept].astype("datetime64[us]"), has_zone


def _possible_orders(db: Database, table: str) -> list[DateOrder]:
    [(numeric, short_year)] = db.run(rf"""SELECT
        bool_or(regexp_matches(value, '^\D*\d\d?[-/. ]+\d\d?[-/. ]+\d\d')),
        bool_or(regexp_matches(value, '^\D*\d\d[-/. ]+\d\d?[-/. ]+\d\d\b')) FROM {table}""")
    numeric, short_year = db.share.any(numeric), db.share.any(short_year)
    return ["dmy", "mdy", "ymd"] if short_year else ["dmy", "mdy"] if numeric else ["ymd"]


def _parse(db: Database, table: str, order: DateOrder) -> _Reading:
    micros, zoned = db.arrays(rf"""
        WITH texts AS (
            SELECT value, CASE WHEN regexp_full_match(value, '{_ISO}') THEN NULL
                WHEN regexp_full_match(trim(value), '{_COMPACT}')
                    THEN trim(value)[:8] || 't' || rpad(trim(value)[9:], 6, '0')
                ELSE regexp_replace(lower(trim(regexp_replace(value, '[\pZ\s]+', ' ', 'g'))),
                    '([ap])\. ?m\.?', '\1m') END AS text
            FROM {table}
        ), parts AS (
            SELECT *, try_cast(replace(text, ',', '.') AS DOUBLE) AS number,
                regexp_extract(text, '{_SPELLED}', ['day', 'clock', 'half', 'utc', 'shift']) AS part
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
                        ELSE try_strptime(day, {_ORDERS[order] + _DAYS}) END::DATE
                    || ' ' || try_strptime(if(clock = '', '0:00', clock), {_CLOCKS})::TIME
                    || CASE WHEN part.shift = '' AND part.utc <> '' THEN 'Z' ELSE part.shift END
                END AS iso
            FROM pieces
        )
        SELECT coalesce(CASE WHEN zoned THEN epoch_us(try_cast(iso AS TIMESTAMPTZ))
            ELSE epoch_us(try_cast(iso AS TIMESTAMP)) END, {_NEVER}) AS micros, zoned
        FROM (SELECT iso, coalesce(regexp_matches(iso, ':.*[-+Z]'), false) AS zoned FROM standard)
    """)
    return _Reading(micros, zoned)
