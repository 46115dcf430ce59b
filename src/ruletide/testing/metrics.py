"""The conformance check for metrics."""

from __future__ import annotations

import math
import reprlib
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np

from ruletide.hooks.dispatch import wrap_errors
from ruletide.hooks.metric import Metric, PerItem, as_metric
from ruletide.miner import mine
from ruletide.model.arrays import Floats, read_only
from ruletide.model.event import Item
from ruletide.model.rule import Rule
from ruletide.testing.fixtures import Basket, failure_context, require, sample_datasets, subsets

_TOLERANCE = 1e-9


def check_metric(
    metric: Callable[[Any], Any],
    *,
    expected: Callable[[Any], float] | None = None,
    baskets: Iterable[Basket] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> None:
    """Raise `AssertionError` unless a metric keeps its contract on every rule of some baskets.

    It must give each rule a number within its range, and the same number as when it is shown that
    rule alone, counted by brute force. `expected` gives the right value for one rule's counts.
    A few short `baskets` may take the place of the usual ones; `settings` are the metric's own.

    >>> import ruletide.testing
    >>> failures = ruletide.metric(lambda r: r.antecedent_count - r.count, name="failures")
    >>> ruletide.testing.check_metric(failures, expected=lambda r: r.n10)
    """
    metric, settings, has_value = as_metric(metric), settings or {}, False
    name = metric.name
    for sample in sample_datasets() if baskets is None else [list(baskets)]:
        with failure_context(f"the metric {name!r}, on the baskets {reprlib.repr(sample)}"):
            rules = mine(
                sample, min_count=1, min_confidence=0, metrics=[metric], settings={name: settings}
            ).rules
            sets = list(map(frozenset, sample))
            for rule, value in zip(rules, rules.column(name).tolist(), strict=True):
                with failure_context(f"{rule.antecedent} → {rule.consequent}"):
                    counts = partial(_BruteForceCounts, rule, sets, settings)
                    _check_value(metric, value, counts(metric.per_rule))
                    if expected:
                        with np.errstate(all="ignore"):
                            right = expected(counts(per_rule=True))
                        require(_same(value, right), f"it gives {value}, but {right} was expected")
                has_value |= not math.isnan(value)
    fault = f"the metric {name!r} gave no rule a value; pass baskets and settings that suit it"
    require(has_value, fault)


def _check_value(metric: Metric, value: float, counts: Any) -> None:
    """Check that a value is in range, and equals what the metric gives for that rule alone."""
    low, high = metric.range
    if value < low - _TOLERANCE or value > high + _TOLERANCE:
        raise AssertionError(f"it gives {value}, outside its range of {low} to {high}")
    with wrap_errors("given this rule alone, it"), np.errstate(all="ignore"):
        alone = np.asarray(metric(counts), float).item()
    if not _same(value, alone):
        raise AssertionError(
            f"it gives {value} among the other rules but {alone} alone. "
            "A value may not depend on other rules, on their order or on earlier calls"
        )


def _same(a: float, b: float) -> bool:
    both_undefined = math.isnan(a) and math.isnan(b)
    return both_undefined or math.isclose(a, b, rel_tol=_TOLERANCE, abs_tol=1e-12)


class _BruteForceCounts:
    """Implements `RuleCounts` for one rule, by looking at every basket."""

    def __init__(
        self,
        rule: Rule,
        baskets: list[frozenset[Item]],
        settings: Mapping[str, Any],
        per_rule: bool,
    ) -> None:
        self._rule, self._baskets, self._per_rule = rule, baskets, per_rule
        self._left, self._right = left, right = frozenset(rule.antecedent), set(rule.consequent)
        self.antecedent = rule.antecedent if per_rule else (rule.antecedent,)
        self.consequent = rule.consequent if per_rule else (rule.consequent,)
        self.settings = MappingProxyType(settings)
        cells = Counter((left <= basket, right <= basket) for basket in baskets)
        self.count = self.n11 = self._number(cells[True, True])
        self.n10, self.n01 = self._number(cells[True, False]), self._number(cells[False, True])
        self.n00, self.n = self._number(cells[False, False]), self._number(len(baskets))
        self.antecedent_count = self._number(self._count(left))
        self.consequent_count = self._number(self._count(right))

    @property
    def item_counts(self) -> PerItem:
        counts = Counter(item for basket in self._baskets for item in basket)
        return MappingProxyType({item: float(count) for item, count in counts.items()})

    @property
    def rarest_item_count(self) -> Any:
        return self._number(min(self._count({item}) for item in self._left | self._right))

    @property
    def commonest_item_count(self) -> Any:
        return self._number(max(self._count({item}) for item in self._left | self._right))

    @property
    def subrule_confidence(self) -> Any:
        parts = subsets(self._left, len(self._left) - 1)
        confidences = [self._count(part | self._right) / self._count(part) for part in parts]
        return self._number(max(confidences, default=-math.inf))

    def antecedent_sum(self, values: PerItem, missing: float = math.nan) -> Any:
        return self._number(sum(values.get(item, missing) for item in self._rule.antecedent))

    def consequent_sum(self, values: PerItem, missing: float = math.nan) -> Any:
        return self._number(sum(values.get(item, missing) for item in self._rule.consequent))

    def count_many(self, itemsets: Iterable[Iterable[Item]]) -> Floats:
        return np.array(list(map(self._count, itemsets)), float)

    def by_size(self, cuts: Sequence[int]) -> Iterable[tuple[range, _BruteForceCounts]]:
        bands, cuts = defaultdict(list), sorted(cuts)
        for basket in sorted(self._baskets, key=len):
            bands[bisect_right(cuts, len(basket))].append(basket)
        for band in bands.values():
            sizes = range(len(band[0]), len(band[-1]) + 1)
            yield sizes, _BruteForceCounts(self._rule, band, self.settings, self._per_rule)

    def _count(self, items: Iterable[Item]) -> int:
        return sum(map(frozenset(items).issubset, self._baskets))

    def _number(self, value: float) -> Any:
        """Return a value as the metric expects it: a number, or an array of one."""
        return np.float64(value) if self._per_rule else read_only(np.array([value], float))
