"""What a metric sees beyond its own baskets: the stretches, its window, and other metrics."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import strategies
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import groups_of, narrowed

import ruletide
from ruletide.testing import check_metric

TEA = [["tea", "jam"]] * 5


def stretch_metrics(per_rule=False):
    def reading(when, name):
        def formula(r):
            return getattr(getattr(r, when), name)

        return ruletide.metric(formula, name=f"{name}_{when}", per_rule=per_rule)

    names = "n", "count", "antecedent_count", "consequent_count"
    return [reading(when, name) for when in ("before", "recent") for name in names]


def assert_stretches(snapshot, before, recent, given=(), taxonomy=None, level=(), exclude=()):
    assert snapshot.error is None
    for when, baskets in ("before", before), ("recent", recent):
        held = narrowed(baskets, taxonomy, level, given, exclude)[0]
        for rule in snapshot.rules:
            sides = {"n": (), "count": rule.antecedent + rule.consequent}
            sides |= {"antecedent_count": rule.antecedent, "consequent_count": rule.consequent}
            for name, items in sides.items():
                assert rule.metrics[f"{name}_{when}"] == sum({*items} <= {*b} for b in held)


def plugin_of(*metrics):
    return SimpleNamespace(ruletide_metrics=ruletide.hookimpl(lambda: metrics))


tagged = st.builds(
    list.__add__, strategies.baskets, st.sampled_from([["s=1"], ["s=1"], ["s=2"], ["s=3"]])
)
scopes = st.fixed_dictionaries(
    {},
    optional={
        "given": st.sampled_from([["a"], ["s=1", "s=2"]]),
        "exclude": st.just(["b"]),
        "taxonomy": st.just(strategies.TAXONOMY),
    },
)


@settings(max_examples=25)
@given(st.lists(tagged, min_size=16, max_size=16), scopes, st.booleans(), st.booleans())
def test_the_stretches_equal_brute_force(baskets, scope, is_tumbling, per_rule):
    window, heard = ruletide.Tumbling(8) if is_tumbling else ruletide.Sliding(8, every=2), []
    query = {"by": "s", "min_count": 1, "max_length": 2, "metrics": stretch_metrics(per_rule)}
    miner = ruletide.Miner(window=window, **query, **scope)
    miner.subscribe(heard.append)
    miner.add_many(baskets)
    for snapshot in heard + miner.snapshots():
        low, high = snapshot.bounds.places
        groups = groups_of(baskets[low:high], "s", **scope)[0]
        first, cut = (max(low - 8, 0), low) if is_tumbling else (low, high - 2)
        options = groups.get(snapshot.group, {})
        assert_stretches(snapshot, baskets[first:cut], baskets[cut:high], **options)


def test_a_batch_is_all_recent():
    snapshot = ruletide.mine(TEA, metrics=stretch_metrics())
    assert len(snapshot.rules) == 2
    assert_stretches(snapshot, [], TEA)


def test_a_tumbling_window_is_kept_only_for_a_metric_that_may_read_it():
    miner = ruletide.Miner(window=ruletide.Tumbling(3), min_count=1, metrics=["leverage"])
    miner.add_many(TEA)
    with pytest.raises(ruletide.OptionError, match="'n_before' needs the window before, and it"):
        miner.snapshot(metrics=stretch_metrics())


@pytest.mark.parametrize("per_rule", [False, True])
def test_the_group_and_the_times(per_rule):
    seen, heard, start = set(), [], datetime(2026, 3, 2, tzinfo=UTC)

    @ruletide.metric(per_rule=per_rule)
    def days(r):
        seen.add((r.group, r.start, r.recent_start, r.end))
        return r.count

    miner = ruletide.Miner(window=ruletide.Sliding("8d", every="1d"), by="s", metrics=[days])
    miner.subscribe(heard.append)
    for hour in range(24 * 9):
        miner.add(["tea", "jam", f"s={hour % 2}"], time=start + timedelta(hours=hour))
    miner.flush()
    start, cut, end = (start + timedelta(n) for n in (1, 7, 9))
    assert {(group, start, cut, end) for group in "01"} <= seen
    assert {(s.group, s.start, s.end) for s in heard} == {(g, a, b) for g, a, _, b in seen}


@pytest.mark.parametrize("per_rule", [False, True])
def test_another_metric_has_its_own_settings_and_is_computed_once(per_rule):
    calls = []

    @ruletide.metric
    def scaled(r):
        calls.append(r.settings["by"])
        return r.count * r.settings["by"]

    @ruletide.metric(per_rule=per_rule)
    def shifted(r):
        return r.metric("scaled") + r.settings["by"] + r.metric("lift")

    own = {"scaled": {"by": 10}, "shifted": {"by": 3}}
    rules = ruletide.mine(TEA, metrics=[shifted, scaled], settings=own).rules
    assert (rules[0].metrics, calls) == ({"shifted": 54, "scaled": 50}, [10])
    check_metric(
        shifted,
        expected=lambda r: (
            r.count * 10 + 3 + r.n * r.count / r.antecedent_count / r.consequent_count
        ),
        settings=own["shifted"],
        plugins=[plugin_of(scaled)],
        other_settings=own,
    )


@pytest.mark.parametrize(
    ("used", "error", "message"),
    [
        ("lfit", ruletide.PluginError, "'outer'.*no metric 'lfit'; did you mean 'lift'"),
        ("outer", ruletide.PluginError, "can't use itself, as in outer → outer"),
        ("inner", ruletide.PluginError, "as in outer → inner → outer"),
        ("broken", ruletide.PluginError, "'broken'.* failed: ZeroDivisionError"),
        ("amount", ruletide.OptionError, "'outer' needs money"),
    ],
)
def test_a_metric_that_cannot_be_used(used, error, message):
    outer = ruletide.metric(lambda r: r.metric(used), name="outer")
    inner = ruletide.metric(lambda r: r.metric("outer"), name="inner")
    broken = ruletide.metric(lambda r: 1 / 0, name="broken")
    with pytest.raises(error, match=message):
        ruletide.mine(TEA, metrics=[outer], plugins=[plugin_of(inner, broken)])


def test_check_metric_tries_a_group():
    target = ruletide.metric(lambda r: r.count / {"north": 4}[r.group], name="target")
    check_metric(target, group="north", expected=lambda r: r.count / 4)
