"""Loading plugins, calling them, and blaming them."""

import math
import runpy
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import ruletide
from ruletide import Itemsets, Miner, OptionError, PluginError, Tumbling, hookimpl, metric

BASKETS = [["bread", "jam"]] * 3 + [["bread"], ["tea", "cake"], ["tea", "cake"], ["tea"], []]
SURPRISE = '''
import ruletide

@ruletide.metric
def surprise(r: ruletide.RuleCounts):
    """Baskets above what chance predicts."""
    return r.count - r.antecedent_count * r.consequent_count / r.n

@ruletide.hookimpl
def ruletide_metrics():
    return [surprise]
'''


def mine(**options):
    return ruletide.mine(BASKETS, min_count=2, **options)


def column(given, **options):
    """By antecedent, each of which is one item."""
    rules = mine(metrics=[given], **options).rules
    return {rule.antecedent[0]: next(iter(rule.metrics.values())) for rule in rules}


def plugin(name, **hooks):
    return SimpleNamespace(__name__=name, **{hook: hookimpl(f) for hook, f in hooks.items()})


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "surprising.py"
    path.write_text(SURPRISE)
    return path


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Leaves on the path what an installer leaves."""

    def install(module):
        folder = tmp_path / "surprising-1.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text("Name: surprising\nVersion: 1\n")
        (folder / "entry_points.txt").write_text(f"[ruletide]\nsurprise = {module}\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    sys.modules.pop("surprising", None)


@pytest.mark.parametrize("way", ["file", "entry point", "object", "itself", "plain function"])
def test_surprise_filters_and_sorts_however_it_is_loaded(way, file, install):
    loaded = runpy.run_path(str(file))
    if way == "entry point":
        install("surprising")
    options = {
        "file": {"plugins": [file]},
        "entry point": {},
        "object": {"plugins": [SimpleNamespace(ruletide_metrics=loaded["ruletide_metrics"])]},
        "itself": {"metrics": [loaded["surprise"]]},
        "plain function": {"metrics": [loaded["surprise"].formula]},
    }[way]
    rules = mine(sort_by="surprise", **options).rules
    assert [(*rule.antecedent, rule.metrics["surprise"]) for rule in rules] == [
        *[("bread", 1.5), ("jam", 1.5)],
        *[("cake", 1.25), ("tea", 1.25)],
    ]
    kept = mine(where="surprise < 1.5", **options).rules
    assert [rule.antecedent for rule in kept] == [("cake",), ("tea",)]


def test_one_miners_plugins_are_not_anothers(file):
    Miner(plugins=[file], sort_by="surprise")
    with pytest.raises(OptionError, match="there is no metric 'surprise'"):
        Miner(sort_by="surprise")


def test_a_plain_function_sees_one_rule_at_a_time():
    def letters(r):
        return len(r.antecedent[0]) if r.n10 else r.count / r.n10

    assert column(letters) == {"bread": 5, "tea": 3, "jam": math.inf, "cake": math.inf}


@pytest.mark.parametrize(
    ("better", "order"), [("lower", "cake jam bread tea"), ("higher", "bread jam cake tea")]
)
def test_undefined_values_sort_last_either_way_and_fail_every_filter(better, order):
    prices = {"cake": 1, "jam": 2, "bread": 3}
    price = metric(lambda r: r.antecedent_sum(prices), name="price", better=better)
    assert [rule.antecedent[0] for rule in mine(sort_by=price).rules] == order.split()
    assert len(mine(metrics=[price], where="price != 0").rules) == 3


@pytest.mark.parametrize("per_rule", [False, True])
def test_a_metric_gets_its_own_settings_only(per_rule):
    first, second = (
        metric(lambda r: r.count * r.settings.get("scale", 1), name=name, per_rule=per_rule)
        for name in ("first", "second")
    )
    rule = mine(metrics=[first, second], settings={"first": {"scale": 10}}).rules[0]
    assert rule.metrics == {"first": 30, "second": 3}
    with pytest.raises(OptionError, match="no metric 'frist'; did you mean 'first'"):
        mine(metrics=[first], settings={"frist": {}})


ARRAYS = "n count antecedent_count consequent_count n11 n10 n01 n00 subrule_confidence"
ARRAYS += " rarest_item_count commonest_item_count"


@pytest.mark.parametrize("name", [*ARRAYS.split(), "item_counts", "settings"])
def test_a_metric_cannot_write_to_what_others_read(name):
    @metric
    def vandal(r):
        getattr(r, name)[0] = 0

    with pytest.raises(PluginError, match=r"read-only|does not support item assignment"):
        column(vandal)


@pytest.mark.parametrize("per_rule", [False, True])
@pytest.mark.parametrize("answer", [None, "1.5", [1, 2], [[1, 2, 3, 4]], 1j])
def test_a_metric_that_gives_no_numbers_is_named(answer, per_rule):
    odd = metric(lambda r: answer, name="odd", per_rule=per_rule)
    with pytest.raises(PluginError, match="the metric 'odd' of the plugin 'maker' failed"):
        column("odd", plugins=[plugin("maker", ruletide_metrics=lambda: [odd])])


@pytest.mark.parametrize(
    ("about", "message"),
    [
        ({}, "can't be named '<lambda>'"),
        ({"name": "count"}, "can't be named 'count'"),
        ({"name": "m", "better": "more"}, "'higher' or 'lower'"),
        ({"name": "m", "range": (1, 0)}, "range is a pair"),
        ({"name": "m", "range": "0 to 1"}, "range is a pair"),
    ],
)
def test_a_senseless_description_is_refused(about, message):
    with pytest.raises(OptionError, match=message):
        metric(lambda r: 1, **about)


def test_a_clash_names_both_plugins(file):
    other = plugin("other", ruletide_metrics=lambda: [metric(lambda r: 1, name="surprise")])
    with pytest.raises(
        PluginError, match=r"'surprise' comes from both '.*surprising.py' and 'other'"
    ):
        Miner(plugins=[file, other])
    with pytest.raises(PluginError, match=f"both 'ruletide.builtin.metrics' and '{__name__}'"):
        Miner(metrics=[metric(lambda r: 1, name="lift")])
    copy = SimpleNamespace(name="apriori", mine=print)
    with pytest.raises(PluginError, match=r"both 'ruletide.builtin.algorithms' and 'other'"):
        Miner(plugins=[plugin("other", ruletide_algorithms=lambda: [copy])])


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ({"ruletide_metric": lambda: []}, "unknown hook 'ruletide_metric'"),
        ({"ruletide_snapshot": lambda snap: None}, "'snap'"),
        ({"ruletide_metrics": lambda: 1 / 0}, "ZeroDivisionError"),
        ({"ruletide_metrics": lambda: ["lift"]}, "not 'lift'"),
        ({"ruletide_algorithms": lambda: [object()]}, "a `name` and a `mine` method"),
        ({}, "has no function marked"),
    ],
)
def test_a_plugin_that_is_miswritten_is_named(hooks, message):
    with pytest.raises(PluginError, match=f"(?s)the plugin 'faulty'.*{message}"):
        Miner(plugins=[plugin("faulty", **hooks)])


def test_a_plugin_that_does_not_load_is_named(file, install):
    file.write_text("import no_such_module")
    with pytest.raises(PluginError, match=r"surprising.py' failed: ModuleNotFoundError"):
        Miner(plugins=[file])
    with pytest.raises(OptionError, match=r"missing.py' is not a .py file that exists"):
        Miner(plugins=[file.with_name("missing.py")])
    install("surprising")
    with pytest.raises(PluginError, match="the plugin 'surprising' failed: ModuleNotFoundError"):
        Miner()


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "must return ruletide.Itemsets, not NoneType"),
        ({(0,): 3}, "not dict"),
        (Itemsets([-1], [0, 1], [3]), "differ in shape"),
        (Itemsets([0], [0], [3]), "before that set's parent"),
        (Itemsets([-1], [-1], [3]), "not a frequent item's"),
        (Itemsets([-1], [10**6], [3]), ""),
        (Itemsets([-1], [0], [1]), "a count outside 2 to 8"),
        (Itemsets([-1], [0], [9]), "a count outside 2 to 8"),
        (Itemsets([-1], ["bread"], [3]), "ValueError"),
    ],
)
def test_an_algorithm_that_returns_rubbish_is_named(answer, message):
    rubbish = SimpleNamespace(name="rubbish", mine=lambda view, task: answer)
    with pytest.raises(PluginError, match=f"'rubbish' of the plugin 'maker' failed.*{message}"):
        mine(algorithm="rubbish", plugins=[plugin("maker", ruletide_algorithms=lambda: [rubbish])])


def test_a_failure_at_a_boundary_is_reported_and_the_stream_goes_on():
    @metric
    def picky(r):
        return [{"bread": 1, "jam": 2}[item] for (item,) in r.antecedent]

    seen = []
    watcher = plugin("watcher", ruletide_snapshot=lambda snapshot: seen.append(snapshot))
    miner = Miner(window=Tumbling(1), min_count=1, metrics=[picky], plugins=[watcher])
    miner.add_many([["tea", "cake"], ["bread", "jam"]])
    assert "the metric 'picky'" in seen[0].error
    assert seen[1].error is None
    np.testing.assert_equal(seen[1].rules.column("picky"), [1, 2])


def test_a_listener_that_fails_is_named_and_loses_no_basket():
    faulty = plugin("faulty", ruletide_snapshot=lambda: 1 / 0)
    miner = Miner(window=ruletide.Landmark(every=1), plugins=[faulty])
    with pytest.raises(PluginError, match="ruletide_snapshot of the plugin 'faulty' failed"):
        miner.add(["tea"])
    assert miner.count(["tea"]) == 1


def test_ruletide_rejected_takes_the_place_of_raising():
    seen = []
    handler = plugin(
        "handler", ruletide_rejected=lambda reason, event: seen.append((reason, event))
    )
    miner = Miner(plugins=[handler])
    miner.add_many([["tea"], "cake", ["tea"]])
    miner.remove("r1")
    assert [reason for reason, _ in seen] == ["malformed", "unknown_id"]
    assert seen[1][1].id == "r1"
    assert miner.count(["tea"]) == 2
