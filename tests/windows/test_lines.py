"""Streams of lines and receipts with values equal the oracle, however they are cut into batches."""

import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from unittest.mock import patch

import pytest
from internals import check_store, quorum_of, tiny_batches
from table_kit import assert_values, batch_of
from window_oracle import MINUTE, Rules, WindowOracle

import ruletide
from ruletide.model.event_table import OPS
from ruletide.model.tuning import tuning
from ruletide.state.database import StateDatabase

WINDOWS = [
    ("landmark", {}),
    ("tumbling", {"size": 9}),
    ("sliding", {"size": 2}),
    ("sliding", {"size": 8, "every": 6}),
    ("tumbling", {"size": 300 * MINUTE}),
    ("sliding", {"size": 40 * MINUTE}),
    ("sliding", {"size": 900 * MINUTE, "every": 200 * MINUTE}),
    ("sliding", {"size": 40 * MINUTE, "every": 200 * MINUTE}),
]
TAGS = {"tags": ("s=", "h="), "time_tags": ("h=",)}


def stream(rng, has_tags):
    """A few tills' events. Each stream has its own rate of oddities, and its own fields."""
    odd, n_ids, usual = rng.choice([0, 0.03, 0.3]), rng.choice([4, 12, 99]), rng.choice("lls")
    has_amounts, has_customers, has_quantities = (rng.random() < 0.6 for _ in range(3))
    time, newest = datetime(2026, 3, 2, 9, tzinfo=UTC), 0

    def usually(value, *others):
        return rng.choice(others) if rng.random() < odd else value

    for _ in range(60):
        op = usually({"l": "line", "s": "sale"}[usual], *OPS, "line")
        newest += op == "sale" or rng.random() < 0.4
        time += usually(rng.choice([0, 0, 1, 7]), 70, 200) * MINUTE
        items = rng.sample("abc", usually(1 if op == "line" else 2, 0, 1, 3))
        quantities = [usually(rng.choice([1, 1, 2]), -1, -1, -2, 0, 0.5) for _ in items]
        amounts = [rng.choice([0, 1.5, 40, 300_000]) * n for n in quantities]
        tags = [usually("s=1", "s=2"), f"h={time.hour}"][: usually(2, 0, 1) * has_tags]
        yield (
            items + tags,
            (newest - usually(rng.choice([0, 0, 0, op == "line"]), 1, 2, 5)) % n_ids,
            time - usually(0, 3, 50, 200) * MINUTE,
            op,
            amounts + [0] * len(tags) if has_amounts else None,
            rng.choice([None, "ann", "bo"]) if has_customers else None,
            quantities + [1] * len(tags) if has_quantities else None,
        )


def check(seed, folder):
    rng, (kind, shape) = random.Random(seed), WINDOWS[seed % len(WINDOWS)]
    rules = rng.choice([{}, TAGS]) | {"splits_lines": rng.random() < 0.8}
    rules["remembers_sales"] = rng.random() < 0.5
    if rng.random() < 0.2:
        rules["other_ids"] = lambda id, op: [2, 3] * (id == 0)
    span, events = rng.choice([30, 120, 360]) * MINUTE, list(stream(rng, "tags" in rules))
    for at in rng.sample(range(len(events)), 3):
        events.insert(at, events[max(0, at - rng.choice([1, 5, 20]))])
    model = WindowOracle(kind, **shape, quorum=2, rules=Rules(span, **rules))
    window, heard = getattr(ruletide, kind.title())(**shape), []
    cuts = sorted({0, len(events), *rng.sample(range(len(events)), rng.choice([2, 9]))})
    with StateDatabase(folder, write=True) as database:
        for start, stop in pairwise(cuts):
            if not start or rng.random() < 0.5:
                miner = ruletide.Miner(window=window, min_count=1, max_length=1)
                miner.subscribe(heard.append)
                checkpointer = miner.checkpointer(database)
                with database.transaction():
                    checkpointer.restore()
            given = [ruletide.Event(*event) for event in events[start:stop]]
            outcomes = miner.feed(batch_of(given, span=span // timedelta.resolution, **rules))
            expected = [model.apply(*event) for event in events[start:stop]]
            assert [getattr(outcome, "reason", outcome) for outcome in outcomes] == expected
            assert_values(miner, model.now(), detached=stop % 2)
            check_store(miner)
            with checkpointer.checkpoint():
                pass
    miner.flush()
    model.flush()
    assert [(each.n_baskets, each.partial) for each in heard] == [
        (len(each.baskets), each.partial) for each in model.emitted
    ]
    stats = miner.stats
    assert (stats.reused_ids, stats.distant_lines) == (model.n_reused_ids, model.n_distant_lines)


@pytest.mark.parametrize(
    "seeds", [range(24), pytest.param(range(24, 300), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_a_stream_equals_the_oracle(seeds, tmp_path):
    for seed in seeds:
        with tiny_batches() as patches, quorum_of(2):
            if seed // len(WINDOWS) % 2:
                patches.enter_context(patch.multiple(tuning, feed_batch=99, max_staged_events=99))
            try:
                check(seed, tmp_path / str(seed))
            except AssertionError as error:
                error.add_note(f"The seed was {seed}.")
                raise
