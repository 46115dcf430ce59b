from datetime import datetime

import pytest


def timed(*times):
    return "Order,Item,When\n" + "".join(f'{i},a,"{time}"\n' for i, time in enumerate(times))


@pytest.mark.parametrize(
    ("text", "zoned"),
    [
        ("2026-03-14 15:30:00", False),
        ("2026-03-14T15:30", False),
        (" 2026/3/14 15:30:00.000 ", False),
        ("14/03/2026 15:30", False),
        ("14.03.2026, 15.30", False),
        ("3/14/2026 3:30:00 p.m.", False),
        ("14/03/2026 3:30 p. m.", False),
        ("202603141530", False),
        ("20260314153000", False),
        ("3/14/2026 3:30 PM", False),
        ("3/14/26 3:30:00\u202fpm", False),
        ("14-Mar-26 15:30", False),
        ("Saturday, March 14th, 2026 at 3:30pm", False),
        ("20260314T153000", False),
        ("46095.6458333", False),
        ("2026-03-14T15:30:00Z", True),
        ("2026-03-14T21:00+05:30", True),
        ("2026-03-14 11:30:00 -0400", True),
        ("Sat, 14 Mar 2026 15:30:00 GMT", True),
        ("1773502200", True),
        ("1773502200000", True),
    ],
)
def test_spellings(read_text, text, zoned):
    table = read_text(timed(text), time="When")
    assert (table.times.tolist(), table.zoned) == ([datetime(2026, 3, 14, 15, 30)], zoned)


def test_a_basket_takes_its_earliest_time_from_two_columns(read_text):
    rows = "1,a,2026-03-14,10:00\n2,a,2026-03-13 00:00:00,9:05 PM\n1,b,2026-03-14,9:00\n"
    table = read_text(f"Order,Item,Day,At\n{rows}2,b,2026-03-13,\n", time=["Day", "At"])
    assert table.times.tolist() == [datetime(2026, 3, 14, 9), datetime(2026, 3, 13, 21, 5)]


def test_a_compact_hour_is_not_epoch_seconds(read_text):
    assert read_text(timed("2026031415"), time="When").times[0] == datetime(2026, 3, 14, 15)


def test_times_are_read_only_on_request(read_text):
    assert read_text(timed("soon")).times is None


def test_one_late_date_settles_the_order(read_text):
    table = read_text(timed(*["03/04/2026"] * 600, "03/13/2026"), time="When")
    assert table.times[0] == datetime(2026, 3, 4)
    assert table.report.guessed["date_order"] == "mdy"


@pytest.mark.parametrize(
    ("order", "date"), [("dmy", (2005, 4, 3)), ("mdy", (2005, 3, 4)), ("ymd", (2003, 4, 5))]
)
def test_a_stated_order(read_text, order, date):
    assert read_text(timed("03-04-05"), time="When", date_order=order).times[0] == datetime(*date)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/01/2026", "03/04/2026"], "line 3: the time '03/04/2026' .*--date-order"),
        (["26-03-14"], "dmy or ymd"),
        (["26/03/14"], "dmy or ymd"),
        (["26.3.14 09:30"], "dmy or ymd"),
        (["2026023015"], "not a date"),
        (["13/01/2026", "14/01/2026", "01/13/2026"], "line 4: .* not a date in the order dmy"),
        (["2026-02-30"], "line 2: .* not a date"),
        (["09:30:00"], "not a date"),
        (["12"], "not a date"),
        (["2026-03-14 09:30 EST"], "not a date"),
        (["2026-03-14 09:30:00Z", "2026-03-14 09:30:00"], "line 3: .* no time zone"),
        (["2026-03-14", ""], "line 3: this basket has no time"),
    ],
    ids=str,
)
def test_doubtful_times_are_refused(read_text, times, message, refused):
    with refused(match=message):
        read_text(timed(*times), time="When")
