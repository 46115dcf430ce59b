"""Makes by hand the tables that a stream's messages are read into, and checks a window's values."""

from collections import Counter
from datetime import UTC

import numpy as np
from internals import values_in

import ruletide
from ruletide.model.amounts import MONEY_SCALE, customer_key, money_units
from ruletide.model.event_table import OPS, BasketRules, EventTable


def batch_of(events, **rules):
    """Return `Event`s as an `EventBatch` of one table, with only the columns that they use."""

    def lines(name, default):
        return [n for e in events for n in getattr(e, name) or [default] * len(e.items or ())]

    def if_any(name, column, dtype, default=None):
        is_used = any(getattr(event, name) != default for event in events)
        return np.array(column, dtype) if is_used else None

    labels = list(dict.fromkeys(lines("items", None)))
    rows = ruletide.Rows.of([[labels.index(item) for item in e.items or ()] for e in events])
    times = [e.time and e.time.astimezone(UTC).replace(tzinfo=None) for e in events]
    table = EventTable(
        labels,
        *rows,
        np.array(times, "datetime64[us]"),
        zoned=True,
        amounts=if_any("amounts", [*map(money_units, lines("amounts", 0))], np.int64),
        customers=if_any("customer", [customer_key(e.customer) for e in events], np.int64),
        quantities=if_any("quantities", lines("quantities", 1), float),
        ids=if_any("id", [event.id for event in events], object),
        ops=if_any("op", [OPS.index(event.op) for event in events], np.uint8, "sale"),
        rules=BasketRules(**rules),
    )
    return ruletide.EventBatch(table)


def tally(baskets):
    """Count what `values_in` gives, whose order means nothing."""
    return Counter((frozenset(money.items()), customer) for money, customer in baskets)


def assert_values(miner, window, detached=False):
    """The window on demand has the baskets of an oracle's, each with its money and customer."""
    assert_same_values(values_in(miner, detached), window.values)


def assert_same_values(found, values):
    expected = [
        ({item: amount * MONEY_SCALE for item, amount in money.items()}, customer_key(customer))
        for money, customer in values
    ]
    assert tally(found) == tally(expected)
