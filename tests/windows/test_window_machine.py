"""Every kind of window equals brute force over the baskets that an independent model puts in it."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from tempfile import TemporaryDirectory
from unittest.mock import patch
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import strategies
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from internals import (
    check_store,
    quorum_of,
    store_of,
    stretches_at_boundary,
    stretches_in,
    tiny_batches,
    values_of,
)
from oracle import ALGORITHMS, assert_compared_exactly, assert_exact
from recommend_oracle import assert_offers_all
from table_kit import assert_same_values, assert_values, batch_of
from trend_oracle import assert_aligned, assert_counts
from window_oracle import MINUTE, STRAY_GAP, Days, Rules, WindowOracle, nominal

import ruletide
from ruletide.query.recommending.refresher import Refresher
from ruletide.state.database import StateDatabase

# Each is shortly before a change of the clocks.
SCENES = [
    ("UTC", datetime(2026, 3, 1, 23, tzinfo=UTC)),
    ("Europe/London", datetime(2026, 3, 28, 22, tzinfo=UTC)),
    ("Europe/London", datetime(2026, 10, 24, 22, tzinfo=UTC)),
    ("America/Sao_Paulo", datetime(2018, 11, 3, 23, tzinfo=UTC)),
    ("America/Sao_Paulo", datetime(2018, 2, 17, 23, tzinfo=UTC)),
    ("Australia/Lord_Howe", datetime(2026, 4, 4, 13, tzinfo=UTC)),
]
SPANS = [40 * MINUTE, 60 * MINUTE, 150 * MINUTE, 1440 * MINUTE, Days(1), Days(2)]
KINDS = {"landmark": ruletide.Landmark, "tumbling": ruletide.Tumbling, "sliding": ruletide.Sliding}
baskets = st.lists(st.sampled_from("abcde"), max_size=4)
# In tenths of a step: ties, small steps either way, and gaps.
moves = st.sampled_from([0, 0, 0, 1, 1, 2, 3, 5, 10, -1, -1, -3, -12, 45])
# In minutes: one event from a wrong clock, which the others don't follow.
WRONG = [13 * 60, -13 * 60, 3 * 1440, -30 * 1440, 73 * 525_600, -56 * 525_600]

TAGS = {"tags": ("s=", "h="), "time_tags": ("h=",)}
# With any but the first, events come only as tables. Ids 0 and 1 stand for ids that name no shop.
RULES = [
    {},
    TAGS,
    TAGS | {"span": 30 * MINUTE},
    {"span": 30 * MINUTE, "splits_lines": False},
    {"span": 90 * MINUTE, "other_ids": lambda id, op: [2, 3] * (id in (0, 1))},
]
OPS = ["sale"] * 3 + ["line"] * 6 + ["append", "replace", "void", "cancel"]


@st.composite
def purchases(draw):
    """An event's items, amounts, customer and quantities, and the tags that it may have."""
    items = draw(st.lists(st.sampled_from("aabc"), max_size=2, unique=True))

    def numbers(*choices):
        return st.lists(st.sampled_from(choices), min_size=len(items), max_size=len(items))

    amounts = draw(st.none() | numbers(0, 0.01, 2.1, -3, 250_000))
    quantities = draw(numbers(1, -1, 1, -1, 2, 0, 0.1, 300) | st.none())
    tags = draw(st.lists(st.sampled_from(["s=1", "s=2", "h=1", "h=2"]), max_size=2, unique=True))
    return items, amounts, draw(st.sampled_from([None, None, "ann", "bo"])), quantities, tags


def spelled(size):
    if isinstance(size, Days):
        return f"{size.n}d"
    return f"{size // MINUTE}m" if isinstance(size, timedelta) else size


@st.composite
def windows(draw):
    kind, timed = draw(st.sampled_from([*KINDS, "sliding"])), draw(st.sampled_from([1, 1, 0]))
    sizes = st.sampled_from(SPANS) if timed else st.integers(1, 6)
    shape = {} if kind == "landmark" else {"size": draw(sizes)}
    if kind != "tumbling" and draw(st.integers(0, 4)):
        shape["every"] = draw(sizes)
    timing = {}
    if timed and (kind == "tumbling" or "every" in shape):
        timing["grace"] = draw(st.sampled_from([None, 0 * MINUTE, 20 * MINUTE, 200 * MINUTE]))
        timing["origin"] = draw(st.sampled_from([None, datetime(2017, 6, 7, 1, 30)]))
    return kind, shape, timing


class WindowMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.patches = tiny_batches()
        self.patches.enter_context(patch.object(Refresher, "_keep_running"))
        folder = self.patches.enter_context(TemporaryDirectory())
        self.database = self.patches.enter_context(StateDatabase(folder, write=True))

    def teardown(self):
        self.patches.close()

    @initialize(
        window=windows(),
        scene=st.sampled_from(SCENES),
        query=strategies.thresholds,
        quorum=st.sampled_from([1, 2, 3, 3, 5, 16]),
        rules=st.sampled_from(RULES),
        recent=st.sampled_from([None, None, 0, 1, 4]),
    )
    def start(self, window, scene, query, quorum, rules, recent):
        self.patches.enter_context(quorum_of(quorum))
        (kind, shape, timing), (zone, self.time), self.query = window, scene, query
        self.zone = ZoneInfo(zone)
        self.model = WindowOracle(
            kind, **shape, **timing, timezone=zone, quorum=quorum, rules=Rules(**rules)
        )
        self.rules = (
            rules | {"span": rules["span"] // timedelta.resolution} if "span" in rules else rules
        )
        step = self.model.step or self.model.size
        self.tick = nominal(step) / 10 if self.model.timed else MINUTE
        self.outcomes, self.refusals, self.n_checked = Counter(), [], 0

        class Refusals:
            @ruletide.hookimpl
            def ruletide_rejected(plugin, reason, error):
                self.refusals += [] if error.is_stray else [reason]

        shape = {name: spelled(size) for name, size in shape.items()}
        window = KINDS[kind](**shape, **timing, timezone=zone)
        self.arguments = {"window": window, "plugins": [Refusals()], "changes": True, "fdr": None}
        self.recent = (
            recent if recent is None else SPANS[recent] if self.model.timed else recent + 1
        )
        size = self.model.size
        if not self.model.step or (self.recent and size and nominal(self.recent) >= nominal(size)):
            self.recent = None
        self.arguments["recent"] = spelled(self.recent)
        self.heard, self.stretches = [[] for _ in ALGORITHMS], []
        self.miners = list(map(self.make, ALGORITHMS, self.heard))
        self.checkpointer = self.miners[-1].checkpointer(self.database)

    def make(self, algorithm, heard):
        miner = ruletide.Miner(algorithm=algorithm, **self.arguments, **self.query)
        miner.subscribe(heard.append)
        if algorithm == ALGORITHMS[-1]:
            miner.subscribe(lambda _: self.stretches.append(stretches_at_boundary(miner)))
        return miner

    def at(self, move):
        time = self.time + move * self.tick
        self.time = max(self.time, time)
        return time

    def feed(self, events, give):
        outcomes = [self.model.apply(*event) for event in events]
        self.outcomes.update(outcomes)
        for miner in self.miners:
            self.refusals.clear()
            give(miner)
            assert self.refusals == [o for o in outcomes if o not in ("applied", "duplicate")]

    def feed_events(self, given, as_table=False):
        events = [ruletide.Event(*event) for event in given]
        batch = batch_of(events, **self.rules) if as_table or self.rules else events
        self.feed(given, lambda miner: miner.add_many(batch))

    def with_values(self, purchase, id, time, op):
        items, amounts, customer, quantities, tags = purchase
        tags = tags if "tags" in self.rules else []
        amounts, quantities = (
            amounts and amounts + [0] * len(tags),
            quantities and quantities + [1] * len(tags),
        )
        return items + tags, id, time, op, amounts or None, customer, quantities or None

    @rule(
        events=st.lists(
            st.tuples(purchases(), st.none() | st.integers(0, 3), moves, st.sampled_from(OPS)),
            max_size=8,
        ),
        as_table=st.booleans(),
    )
    def lines(self, events, as_table):
        """With no id, an event takes that of the one before."""
        given, last_id = [], 0
        for purchase, id, move, op in events:
            last_id = last_id if id is None else id
            given.append(self.with_values(purchase, last_id, self.at(move), op))
        self.feed_events(given, as_table)

    @rule(sales=st.lists(st.tuples(purchases(), st.none() | st.integers(0, 12)), max_size=7))
    def receipts(self, sales):
        self.feed_events([self.with_values(*sale, self.at(0), "sale") for sale in sales], True)

    @rule(
        events=st.lists(
            st.tuples(
                baskets,
                st.integers(0, 7),
                moves,
                st.sampled_from(["sale", "sale", "sale", "append", "append", "replace", "void"]),
                st.booleans(),
            ),
            max_size=6,
        )
    )
    def events(self, events):
        given = []
        for items, id, move, op, twice in events:
            time = None if op in ("replace", "void") and move < 0 else self.at(move)
            given += [(items, id, time, op)] * (1 + twice)
        self.feed_events(given)

    @rule(sales=st.lists(st.tuples(baskets, moves), min_size=1, max_size=8))
    def table(self, sales):
        sales = [(items, None, self.at(move), "sale") for items, move in sales]
        rows = ruletide.Rows.of([["abcde".index(item) for item in sale[0]] for sale in sales])
        times = np.array([sale[2].replace(tzinfo=None) for sale in sales], "datetime64[us]")
        table = ruletide.Baskets(list("abcde"), *rows, times, zoned=True)
        self.feed(sorted(sales, key=lambda sale: sale[2]), lambda miner: miner.add_many(table))

    @rule(sales=st.lists(baskets, min_size=4, max_size=4), wrong=st.sampled_from(WRONG))
    def wrong_clock(self, sales, wrong):
        """Then enough good sales to outvote it, or the oracle would walk through the decades."""
        if self.model.quorum > 2:
            times = [self.time + wrong * MINUTE, *(self.at(0) for _ in sales[1:])]
            given = [(items, None, time, "sale") for items, time in zip(sales, times, strict=True)]
            self.feed_events(given)

    @rule(move=moves)
    def advance(self, move):
        if self.model.timed:
            self.model.advance(time := self.at(move))
            for miner in self.miners:
                miner.advance(time)

    @rule(lists=st.lists(baskets, max_size=9))
    def lists(self, lists):
        """Sales with no time."""
        if not self.model.timed or (self.model.clock and self.model.own_clock.votes):
            self.feed([(items,) for items in lists], lambda miner: miner.add_many(lists))

    @rule(query=st.one_of(st.just({}), strategies.queries()), resort=st.booleans())
    def on_demand(self, query, resort):
        window, query = self.model.now(), self.query | query
        for miner in self.miners:
            if resort:
                store_of(miner).counted.resort()
            snapshot = miner.snapshot(**query)
            assert_exact(snapshot, window.baskets, **query)
            assert in_utc(snapshot) == (window.start, window.end)
            assert miner.count(["a"]) == sum("a" in b for b in window.baskets)
            assert_values(miner, window, detached=resort)
        before, recent, bounds = stretches_in(miner, detached=resort)()
        self.assert_stretches(values_of(before), values_of(recent), bounds, window)
        check_store(self.miners[0])
        assert_offers_all(self.miners[0].recommend(["a"], None), ["a"], window.baskets)

    @rule(sales=st.lists(st.tuples(baskets, st.none() | st.integers(0, 30), moves), max_size=9))
    def sales(self, sales):
        given = [(items, id, self.at(move), "sale") for items, id, move in sales]
        self.feed_events(given)

    @rule(
        sides=st.lists(st.sampled_from("abcde"), min_size=1, max_size=3, unique=True),
        n_left=st.integers(1, 2),
        given=st.sampled_from([(), (), ("a",), ("s=1",)]),
        step=st.sampled_from([None, 1, 3, *SPANS]),
    )
    def trend(self, sides, n_left, given, step):
        window, (items, consequent) = self.model.now(), (sides[:n_left], sides[n_left:])
        times = [time for _, time, _ in window.keys if time]
        is_far_apart = times and max(times) - min(times) > timedelta(days=100)
        if is_far_apart or (self.model.timed if isinstance(step, int) else not times):
            step = None
        trend = self.miners[-1].trend(items, spelled(step), consequent=consequent, given=given)
        which = 0 if self.model.timed else 1 if isinstance(trend.step, str) else 2
        keyed = [(keys[which], b) for keys, b in zip(window.keys, window.baskets, strict=True)]
        keyed = [(key, basket) for key, basket in keyed if key is not None]
        assert_counts(trend, keyed, items, consequent, given)
        if step in SPANS:
            assert_aligned(trend, step, self.model.origin, self.zone.key)

    @rule(lists=st.lists(baskets, min_size=2, max_size=2), given=st.sampled_from("ad"))
    def compare(self, lists, given):
        """First come enough sales of two kinds to make stories."""
        first, second = ["a", "b", *lists[0]], ["d", "e", *lists[1]]
        self.feed_events([(items, None, self.at(0), "sale") for items in [first, second] * 7])
        held = self.model.now().baskets
        if 0 < sum(given in basket for basket in held) < len(held):
            stories = self.miners[-1].compare(given=given, fdr=1)
            assert_compared_exactly(stories, held, [given])
        else:
            with pytest.raises(ruletide.OptionError, match="basket"):
                self.miners[-1].compare(given=given)

    @rule(restart=st.booleans())
    def checkpoint(self, restart):
        """The last miner is saved as it goes, and now and then is replaced by what was saved."""
        with self.checkpointer.checkpoint():
            pass
        if restart:
            miner = self.miners[-1] = self.make(ALGORITHMS[-1], self.heard[-1])
            self.checkpointer = miner.checkpointer(self.database)
            with self.database.transaction():
                assert self.checkpointer.restore()
            assert miner.stats == self.miners[0].stats
            assert_values(miner, self.model.now())
            check_store(miner)

    @rule()
    def flush(self):
        self.model.flush()
        for miner in self.miners:
            miner.flush()

    def assert_stretches(self, before, recent, bounds, window):
        model = self.model
        so_far = model.so_far if window.so_far is None else window.so_far
        if model.timed and not window.end:
            assert before == recent == []
        elif (
            model.size and model.step and nominal(self.recent or model.step) >= nominal(model.size)
        ):
            assert_same_values(before, model.window_before(window, so_far).values)
            assert_same_values(recent, window.values)
        else:
            cut = bounds.since.astimezone(UTC) if model.timed else bounds.since
            keyed = [
                *zip((k[0 if model.timed else 2] for k in window.keys), window.values, strict=True)
            ]
            assert_same_values(before, [values for key, values in keyed if key < cut])
            assert_same_values(recent, [values for key, values in keyed if key >= cut])
            has_stray = model.timed and so_far and cut - so_far > STRAY_GAP / 4
            if bounds.is_complete and (model.step or not model.timed) and not has_stray:
                assert cut == model.usual_cut(window, so_far, self.recent)

    @invariant()
    def boundaries_agree(self):
        first, *others = self.heard
        assert len(first) == len(self.model.emitted)
        for at in range(self.n_checked, len(first)):
            snapshot, window = first[at], self.model.emitted[at]
            assert_exact(snapshot, window.baskets, **self.query)
            assert in_utc(snapshot) == (window.start, window.end)
            assert (snapshot.sequence, snapshot.partial) == (at + 1, window.partial)
            assert all(other[at] == snapshot for other in others)
            self.assert_stretches(*self.stretches[at], window)
            if at:
                assert_changes(snapshot, first[at - 1], window, self.model.emitted[at - 1])
        self.n_checked = len(first)
        stats = self.miners[0].stats
        counted = {"applied": stats.applied, "duplicate": stats.duplicates}
        expected = self.outcomes + Counter(self.model.strays)
        expected["applied"] -= len(self.model.strays)
        assert Counter(counted | stats.rejected_by_reason) == expected
        assert stats.untimed == self.model.n_untimed
        assert stats.reused_ids == self.model.n_reused_ids
        assert stats.distant_lines == self.model.n_distant_lines


def assert_changes(newer, older, window, older_window):
    """Every difference is listed, with its true counts in both windows."""
    was, now = (
        {(r.antecedent, r.consequent): r.confidence for r in s.rules} for s in (older, newer)
    )
    expected = dict.fromkeys(now.keys() - was, "appeared") | dict.fromkeys(
        was.keys() - now, "vanished"
    )
    for sides in was.keys() & now:
        if was[sides] != now[sides]:
            expected[sides] = "strengthened" if now[sides] > was[sides] else "weakened"
    assert {(c.antecedent, c.consequent): c.kind for c in newer.changes} == expected
    for change in newer.changes:
        left, whole = set(change.antecedent), {*change.antecedent, *change.consequent}
        for tally, held in (change.before, older_window), (change.after, window):
            assert tally.count == sum(whole <= basket for basket in held.baskets)
            assert tally.antecedent_count == sum(left <= basket for basket in held.baskets)


def in_utc(snapshot):
    return tuple(moment and moment.astimezone(UTC) for moment in (snapshot.start, snapshot.end))


TestWindowMachine = WindowMachine.TestCase
TestWindowMachine.settings = settings(stateful_step_count=15)
