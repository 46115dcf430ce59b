"""Examples worked by hand, so that the oracle can be trusted to judge the engine."""

from datetime import datetime, timedelta

import pytest
from window_oracle import Days, Window, WindowOracle

HOUR = timedelta(hours=1)
NO_GRACE = timedelta(0)


def utc(text):
    return datetime.fromisoformat(text + "Z")


def at(time):
    return utc(f"2024-05-01 {time}")


def spell(window):
    """Items are letters here, so that a window can be written as "ab c"."""
    return " ".join("".join(sorted(basket)) for basket in window.baskets)


def emitted(oracle):
    return [spell(window) for window in oracle.emitted]


def sell(oracle, **times):
    """Sell each keyword at its time, with itself as the id."""
    return [oracle.apply(name, name, at(time)) for name, time in times.items()]


@pytest.mark.parametrize(
    ("kind", "size", "every", "boundaries", "now"),
    [
        ("landmark", None, None, [], "a b c d e f"),
        ("landmark", None, 3, ["a b c", "a b c d e f"], "a b c d e f"),
        ("tumbling", 4, None, ["a b c d"], "e f"),
        ("sliding", 3, 2, ["a b c", "c d e"], "d e f"),
        ("sliding", 2, 3, ["a b", "d e"], "e f"),
        ("sliding", 2, None, [], "e f"),
    ],
)
def test_count_windows(kind, size, every, boundaries, now):
    oracle = WindowOracle(kind, size, every)
    for item in "abcdef":
        oracle.apply(item)
    assert emitted(oracle) == boundaries
    assert spell(oracle.now()) == now


def test_an_id_is_known_only_while_its_basket_is_held():
    oracle = WindowOracle("sliding", 2)
    assert oracle.apply("ab", 1, at("09:00")) == "applied"
    assert oracle.apply("ba", 1) == "duplicate"
    assert oracle.apply("ab", 1, at("09:01")) == "conflict"
    assert oracle.apply("a", 1) == "conflict"
    assert oracle.apply("c", 2) == "applied"
    assert oracle.apply(None, 2, op="void") == "applied"
    assert oracle.apply("d", 2, op="replace") == "unknown_id"
    assert oracle.apply("e", 2) == "applied"
    assert spell(oracle.now()) == "e"  # The voided basket kept its place, and pushed the first out.
    assert oracle.apply(None, 1, op="void") == "unknown_id"


def test_a_count_boundary_waits_for_an_appended_basket_to_end():
    oracle = WindowOracle("tumbling", 2)
    for item, id in [("a", 1), ("b", 2), ("c", 2), ("d", 1)]:
        oracle.apply(item, id, op="append")
    assert oracle.apply("x", 1) == "conflict"
    assert emitted(oracle) == []
    oracle.apply("e", 3)
    assert emitted(oracle) == ["ad bc"]
    oracle.apply("f", 4, op="append")
    oracle.flush()
    assert oracle.emitted[1:] == [Window([{"e"}, {"f"}], partial=False)]


def test_grace_lateness_and_a_run_of_empty_windows():
    oracle = WindowOracle("tumbling", HOUR)
    outcomes = sell(oracle, a="09:10", b="10:04", c="09:59", d="10:05", e="09:58", f="14:30")
    assert outcomes == ["applied"] * 4 + ["late", "applied"]
    oracle.flush()
    assert oracle.emitted == [
        Window([{"a"}, {"c"}], at("09:00"), at("10:00"), partial=True),
        Window([{"b"}, {"d"}], at("10:00"), at("11:00")),
        Window([], at("11:00"), at("12:00")),
        Window([{"f"}], at("14:00"), at("15:00"), partial=True),
    ]


def test_a_basket_that_misses_a_boundary_counts_in_later_windows():
    oracle = WindowOracle("sliding", 2 * HOUR, HOUR)
    assert sell(oracle, a="09:10", b="10:30", c="09:00", d="08:59")[2:] == ["applied", "late"]
    assert oracle.apply(None, "z", at("11:05"), "void") == "unknown_id"  # It moves the clock.
    assert emitted(oracle) == ["a", "a b c"]
    assert oracle.now() == Window([{"b"}], at("10:00"), at("12:00"))


def test_a_basket_between_windows_is_applied_but_never_held():
    oracle = WindowOracle("sliding", HOUR, 3 * HOUR)
    assert sell(oracle, a="09:30", b="11:00", c="08:59") == ["applied", "applied", "late"]
    assert oracle.apply(None, "a", op="void") == "unknown_id"
    assert oracle.now() == Window([{"b"}], at("11:00"), at("12:00"))


def test_sliding_with_no_step_is_open_at_its_start():
    oracle = WindowOracle("sliding", HOUR)
    assert sell(oracle, a="09:00", b="09:01", c="10:00", d="09:00")[-1] == "late"
    assert oracle.now() == Window([{"b"}, {"c"}], at("09:00"), at("10:00"))


def test_flush_ignores_grace_and_emits_only_news():
    oracle = WindowOracle("landmark", every=HOUR)
    sell(oracle, a="09:10", b="10:01")
    oracle.flush()
    oracle.flush()
    assert oracle.emitted == [
        Window([{"a"}], None, at("10:00")),
        Window([{"a"}, {"b"}], None, at("11:00"), partial=True),
    ]
    oracle.apply("x", "a", op="replace")
    oracle.flush()
    assert emitted(oracle)[2:] == ["x b"]


@pytest.mark.parametrize(
    ("timezone", "start", "hours"),
    [
        ("Europe/London", "2024-03-31 00:00", 23),
        ("Europe/London", "2024-10-26 23:00", 25),
        ("America/Sao_Paulo", "2018-11-04 03:00", 23),  # No midnight: the day began at 01:00.
        ("America/Sao_Paulo", "2018-02-17 02:00", 25),  # Midnight became 23:00.
        ("Australia/Lord_Howe", "2024-04-06 13:00", 24.5),
    ],
)
def test_a_calendar_day_follows_the_clocks(timezone, start, hours):
    oracle = WindowOracle("tumbling", Days(1), timezone=timezone)
    oracle.apply("a", time=utc(start))
    oracle.apply("b", time=utc(start) + 26 * HOUR)
    assert oracle.emitted == [Window([{"a"}], utc(start), utc(start) + hours * HOUR)]


def test_a_skipped_boundary_does_not_shift_the_start_of_its_window():
    origin = datetime(2024, 1, 1, 1, 30)
    oracle = WindowOracle("tumbling", Days(1), origin=origin, timezone="Europe/London")
    oracle.apply("a", time=utc("2024-03-30 12:00"))
    assert oracle.now() == Window([{"a"}], utc("2024-03-30 01:30"), utc("2024-03-31 01:00"))


def test_starts_stand_still_while_an_hour_repeats():
    oracle = WindowOracle("sliding", Days(1), HOUR / 2, timezone="Europe/London", grace=NO_GRACE)
    oracle.apply("a", time=utc("2024-10-27 00:00"))  # At 01:00 UTC, 02:00 becomes 01:00.
    oracle.apply("b", time=utc("2024-10-27 02:30"))
    assert [f"{window.start:%d %H:%M} to {window.end:%d %H:%M}" for window in oracle.emitted] == [
        "26 00:30 to 27 00:30",
        "26 01:00 to 27 01:00",
        "26 01:00 to 27 01:30",
        "26 01:00 to 27 02:00",
        "26 01:30 to 27 02:30",
    ]
