"""A stream in which something is always beginning or ending."""

import json
import random
from datetime import UTC, datetime, timedelta

from ruletide import Event

START = datetime(2026, 3, 20, tzinfo=UTC)  # nine days before London's clocks change


def seasons(n_days, per_day=150, day=timedelta(days=1)):
    """Sales of five staples. Every fifth day an item is in season for three, or two are linked."""
    rng, events = random.Random(0), []
    for id in range(n_days * per_day):
        season, age = divmod(id // per_day, 5)
        items = rng.sample("abcde", rng.randint(1, 3))
        if age < 3 and season % 3 != 2 and rng.random() < 0.4:
            items.append(f"season {season}")
        if rng.random() < 0.3:
            items += ["tea", "jam"] if age < 3 and season % 3 == 2 else [rng.choice(["tea", "jam"])]
        time = START + id * day / per_day
        events.append(Event(items, id, time, customer=rng.randrange(400)))
    return events


def message_of(sale):
    fields = {"id": sale.id, "time": sale.time.isoformat(), "customer": sale.customer}
    return json.dumps(fields | {"items": sale.items}).encode()
