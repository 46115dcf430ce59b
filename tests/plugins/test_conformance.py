"""Every built-in passes the public checks, and the checks catch plugins that are broken."""

import itertools
import math
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from oracle import subsets

import ruletide
from ruletide.builtin.algorithms import ruletide_algorithms
from ruletide.builtin.metrics import ruletide_metrics
from ruletide.testing import check_algorithm, check_metric


def name_of(thing):
    return thing.name


@pytest.mark.parametrize("metric", ruletide_metrics(), ids=name_of)
def test_built_in_metric(metric):
    check_metric(metric)


@pytest.mark.parametrize("algorithm", ruletide_algorithms(), ids=name_of)
def test_built_in_algorithm(algorithm):
    check_algorithm(algorithm)


def test_the_checks_need_no_test_framework():
    code = "import sys, ruletide.testing; sys.exit(bool({'pytest', 'hypothesis'} & {*sys.modules}))"
    subprocess.run([sys.executable, "-c", code], check=True)


def in_bands(r):
    return sum(
        (sizes.start + 10 * sizes.stop) * (b.n11 + 2 * b.n10 + 3 * b.n01 + 5 * b.n00)
        + b.antecedent_sum(b.item_counts, 0) * b.count_many([["tea", "jam"]])[0]
        for sizes, b in r.by_size([4, 1, 3])
    )


def in_stretch(t):
    counts = t.n11 + 2 * t.n10 + 3 * t.n01 + 5 * t.n00 + 7 * t.customers
    money = t.amount + 2 * t.antecedent_amount + t.weighted_consequent_amount({"bread": 3}, 5)
    items = t.antecedent_sum(t.item_counts, 0) + t.consequent_sum(t.item_amounts, 0)
    return counts + money + items + t.count_many([["tea", "jam"]])[0] + t.has_customers


READINGS = {
    "sums": lambda r: r.antecedent_sum({"bread": 2, 1: 3}, 7) - r.consequent_sum({"coffee": 5}),
    "any itemset": lambda r: r.count_many([["jam", 1], ["unheard of"], []]) @ [1, 10, 100],
    "items": lambda r: 100 * r.rarest_item_count + r.commonest_item_count + len(r.item_counts),
    "subrules": lambda r: r.subrule_confidence,
    "bands": in_bands,
    "stretches": lambda r: in_stretch(r.before) + 100 * in_stretch(r.recent),
    "times": lambda r: r.count * ((r.end - r.start) / (r.end - r.recent_start)),
    "other metrics": lambda r: r.metric("lift") + r.metric("count") * r.metric("amount"),
}


@pytest.mark.parametrize("per_rule", [False, True])
@pytest.mark.parametrize("reading", READINGS)
def test_all_that_a_metric_can_read_equals_brute_force(reading, per_rule):
    check_metric(ruletide.metric(READINGS[reading], name="reading", per_rule=per_rule))


calls = itertools.count()
BROKEN_METRICS = {
    "outside its range of 0 to 1": ruletide.metric(lambda r: r.count, name="m", range=(0, 1)),
    "among the other rules": ruletide.metric(lambda r: r.count / r.count.sum(), name="m"),
    "on their order": ruletide.metric(lambda r: np.sort(r.antecedent_count), name="m"),
    "earlier calls": ruletide.metric(lambda r: r.count + next(calls), name="m"),
    "a number for each": ruletide.metric(lambda r: r.count[1:], name="m"),
    "read-only": ruletide.metric(lambda r: np.negative(r.count, out=r.count), name="m"),
    "alone, it failed: IndexError": ruletide.metric(lambda r: r.n[1], name="m"),
    "no rule a value": ruletide.metric(lambda r: math.nan, name="m"),
    "ZeroDivisionError": ruletide.metric(lambda r: 1 / int(r.n10), name="m", per_rule=True),
}


@pytest.mark.parametrize("message", BROKEN_METRICS)
def test_a_broken_metric_is_caught(message):
    with pytest.raises(AssertionError, match=f"the metric 'm'.*{message}"):
        check_metric(BROKEN_METRICS[message])


def test_a_metric_is_held_to_the_expected_value():
    @ruletide.metric
    def odds(r):
        return r.n11 / (r.n10 + r.settings["epsilon"])

    check_metric(odds, settings={"epsilon": 0}, expected=lambda r: r.n11 / r.n10)
    with pytest.raises(AssertionError, match=r"→ \('coffee',\): it gives 1000.0, but inf was"):
        check_metric(odds, settings={"epsilon": 0.001}, expected=lambda r: r.n11 / r.n10)


class Naive:
    name = "naive"

    def mine(self, view, task):
        counts = {s: n for s, n in self.count(view, task).items() if n >= task.min_count}
        task.check(len(counts))
        return ruletide.Itemsets.of(counts)

    def count(self, view, task):
        counts = Counter()
        for ids, weight in view.paths(task.min_count).weighted():
            counts.update(dict.fromkeys(subsets(ids, task.max_length), weight))
        return counts


class Following(Naive):
    """Keeps the window's baskets by reading the change log."""

    cursor = None

    def count(self, view, task):
        if view.live is None:
            return super().count(view, task)
        deltas = self.changes() if self.cursor else None
        if deltas is None:
            self.cursor, self.baskets = view.live.cursor(), Counter()
            deltas = [(1, None, view.live.read(view.live.slots()))]
        for sign, _, rows in deltas:
            for row in range(rows.n):
                self.baskets[frozenset(rows.row(row).tolist())] += sign
        counts, wanted = Counter(), set(view.header(task.min_count).items.tolist())
        for ids, weight in (+self.baskets).items():
            counts.update(dict.fromkeys(subsets(ids & wanted, task.max_length), weight))
        return counts

    def changes(self):
        return self.cursor.read()


@pytest.mark.parametrize("algorithm", [Naive, Following()])
def test_a_sound_algorithm_passes(algorithm):
    check_algorithm(algorithm)


class Exclusive(Naive):
    def count(self, view, task):
        return {s: n for s, n in super().count(view, task).items() if n > task.min_count}


class Unweighted(Naive):
    def count(self, view, task):
        paths = view.paths().weighted()
        return Counter(s for ids, _ in paths for s in subsets(ids, task.max_length))


class Unlimited(Naive):
    def count(self, view, task):
        return super().count(view, ruletide.Task(task.min_count, 99, task.budget))


class Spendthrift(Naive):
    def mine(self, view, task):
        return super().mine(view, ruletide.Task(task.min_count, task.max_length, 10**9))


class Crashing(Naive):
    def count(self, view, task):
        return {}["key"]


class FalselyMaximal(Naive):
    """Gives the longest sets only, which are not all the maximal ones."""

    kinds = ("all", "maximal")

    def count(self, view, task):
        counts = {s: n for s, n in super().count(view, task).items() if n >= task.min_count}
        longest = max(map(len, counts), default=0)
        return {s: n for s, n in counts.items() if task.kind == "all" or len(s) == longest}


class NeverForgets(Following):
    def changes(self):
        deltas = self.cursor.read()
        return deltas and [delta for delta in deltas if delta.sign > 0]


class NeverRebuilds(Following):
    def changes(self):
        return self.cursor.read() or []


@pytest.mark.parametrize(
    ("algorithm", "message"),
    [
        (Exclusive, "it misses {'bread'}, whose count is 1"),
        (Unweighted, "it counts 2 of {'bread'}, not 4"),
        (Unlimited, "'max_length': 1}: it gives .*, which does not qualify"),
        (Spendthrift, "call task.check"),
        (Crashing, "KeyError: 'key'"),
        (FalselyMaximal, "finding maximal itemsets: .* it misses {'jam'}"),
        (NeverForgets, "of a sliding window"),
        (NeverRebuilds, "snapshot 41 of a sliding window"),
    ],
)
def test_a_broken_algorithm_is_caught(algorithm, message):
    with pytest.raises(AssertionError, match=f"the algorithm 'naive'.*{message}"):
        check_algorithm(algorithm)


@pytest.mark.parametrize("slot", [-(10**8), -1, 5, 10**8])
def test_reading_a_slot_that_has_no_basket_is_refused(slot):
    class Stray(Naive):
        def count(self, view, task):
            view.live.read(np.array([0, slot], np.int32))

        @ruletide.hookimpl
        def ruletide_algorithms(self):
            return [self]

    miner = ruletide.Miner(plugins=[Stray()], algorithm="naive")
    miner.add_many([["bread"]] * 5)
    with pytest.raises(ruletide.PluginError, match="no basket in one of those slots"):
        miner.snapshot()
