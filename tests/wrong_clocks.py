"""Sales with some wrong times, and the check that the others were not harmed."""

import random

from ruletide import Event

MARCH = 1_772_323_200  # 2026-03-01T00:00Z
HOUR, DAY, YEAR = 3600, 86_400, 365 * 86_400
#: How far a wrong clock is ahead, in seconds; None if it gives no time.
OFFSETS = [3 * HOUR, 13 * HOUR, 30 * DAY, 73 * YEAR, -13 * HOUR, -30 * DAY, -56 * YEAR, None]


def month(offset, wrong, n=6000):
    """Up to 30 days of 200 sales, and the good ones' times. Each good sale holds its own number."""
    rng, events, good = random.Random(0), [], {}
    for number in range(n):
        time = MARCH + 9 * HOUR + number // 200 * DAY + number % 200 * 150
        if rng.random() < 0.1 if wrong == "one till in ten" else number in wrong:
            events.append(Event(["wrong"], number, None if offset is None else time + offset))
        else:
            events.append(Event([number], number, time))
            good[number] = time
    return events, good


def assert_in_own_windows(snapshots, good, until=float("inf")):
    """Each snapshot holds just the good sales of its span, and each sale before `until` has one."""
    seen = set()
    for snapshot in snapshots:
        start = snapshot.start.timestamp() if snapshot.start else -float("inf")
        end = snapshot.end.timestamp()
        held = {itemset.items[0] for itemset in snapshot.itemsets} - {"wrong"}
        assert held == {number for number, time in good.items() if start <= time < end}, snapshot
        seen |= held
    assert seen >= {number for number, time in good.items() if time < until}
