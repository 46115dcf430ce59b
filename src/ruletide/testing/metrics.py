"""The conformance check for metrics."""

from __future__ import annotations

import math
import random
import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from ruletide.engine.rules.measure import GroupStretches
from ruletide.hooks.dispatch import wrap_errors
from ruletide.hooks.metric import Metric, as_metric
from ruletide.hooks.registry import Registry
from ruletide.miner import view_of
from ruletide.model.event import Event
from ruletide.model.window_bounds import WindowBounds
from ruletide.query.build_snapshot import run_query
from ruletide.query.plan import QueryPlan, Settings
from ruletide.query.scope import Scope
from ruletide.results.columns import RuleList
from ruletide.testing.fixtures import Basket, failure_context, require, sample_datasets
from ruletide.testing.rule_counts import BruteForceCounts, Sale, Trial

_TOLERANCE = 1e-9
_RECENT_START = datetime(2026, 2, 23, tzinfo=UTC)
_BOUNDS = WindowBounds(start=_RECENT_START - timedelta(21), end=_RECENT_START + timedelta(7))


def check_metric(
    metric: Callable[[Any], Any],
    *,
    expected: Callable[[Any], float] | None = None,
    baskets: Iterable[Basket | Event] | None = None,
    settings: Mapping[str, Any] | None = None,
    group: str | None = None,
    plugins: Iterable[object] = (),
    other_settings: Settings | None = None,
) -> None:
    """Raise `AssertionError` unless a metric keeps its contract on every rule of some baskets.

    It must give each rule a number within its range, and the same number as when it is shown that
    rule alone, counted by brute force. `expected` gives the right value for one rule's counts.
    The usual baskets have amounts and customers. A few short `baskets` may take their place, as
    lists of items or as `Event`s of sales. `settings` are the metric's own.

    The baskets stand for a window of 28 days in `group`, and their last quarter for its last 7.
    Other metrics that it uses may come from `plugins`, and have `other_settings` by their names.

    >>> import ruletide.testing
    >>> failures = ruletide.metric(lambda r: r.antecedent_count - r.count, name="failures")
    >>> ruletide.testing.check_metric(failures, expected=lambda r: r.n10)
    """
    metric, registry, has_value = as_metric(metric), Registry(plugins), False
    name = metric.name
    query = {"min_count": 1, "min_confidence": 0, "metrics": [metric]}
    with failure_context(f"the metric {name!r}"):
        plan = QueryPlan.of(registry, {**(other_settings or {}), name: settings or {}}, query)
    for sample in map(_with_values, sample_datasets()) if baskets is None else [list(baskets)]:
        with failure_context(f"the metric {name!r}, on the baskets {reprlib.repr(sample)}"):
            sales = list(map(Sale.of, sample))
            trial = Trial(sales, len(sales) * 3 // 4, _RECENT_START, _BOUNDS, group, plan)
            rules = _rules(trial, sample, registry)
            for rule, value in zip(rules, rules.column(name).tolist(), strict=True):
                with failure_context(f"{rule.antecedent} → {rule.consequent}"):
                    counts = partial(BruteForceCounts, rule, trial, name)
                    _check_value(metric, value, counts(metric.per_rule))
                    if expected:
                        with np.errstate(all="ignore"):
                            right = expected(counts(per_rule=True))
                        require(_same(value, right), f"it gives {value}, but {right} was expected")
                has_value |= not math.isnan(value)
    fault = f"the metric {name!r} gave no rule a value; pass baskets and settings that suit it"
    require(has_value, fault)


def _rules(trial: Trial, baskets: list[Basket | Event], registry: Registry) -> RuleList:
    """Return the rules of a trial, as a miner measures them."""
    parts = baskets, baskets[: trial.cut], baskets[trial.cut :]
    whole, before, recent = (view_of(part, registry) for part in parts)
    stretches = GroupStretches(before, recent, trial.recent_start)
    scope = Scope.of(trial.plan.query, whole).not_live()  # one algorithm mines all the trials
    scope = replace(scope, group=trial.group, bounds=trial.bounds, stretches_of=lambda _: stretches)
    return run_query(trial.plan, scope).rules


def _with_values(baskets: Iterable[Basket]) -> list[Basket | Event]:
    """Return the baskets as sales, of which some have no customer or a line that is a discount."""
    rng, amounts = random.Random(0), (2.5, 0.1, 19.99, 7, 0.0125, 0, -1.2)
    return [
        Event(basket, amounts=rng.choices(amounts, k=len(basket)), customer=customer)
        for basket, customer in zip(baskets, cycle(["ann", "ann", None, "bo", None]))
    ]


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
