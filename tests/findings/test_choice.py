"""Which findings are told, in what order, and what is said when there are none."""

import random
from collections import Counter
from decimal import Decimal
from itertools import combinations
from unittest.mock import patch

import pytest
from cluster_kit import on_shards
from findings_kit import (
    FILLERS,
    Sale,
    as_baskets,
    found,
    holding,
    plugin_of,
    random_sales,
    sets_of,
    visits,
)

import ruletide
from ruletide.model.tuning import tuning

MANY = list(range(40))


def with_hub(n_partners, n_pairs=0):
    """Each of some loaves is nearly always sliced, and some other pairs go together less."""
    rng, baskets = random.Random(0), []
    for _ in range(6000):
        items = rng.sample(MANY, rng.choice([1, 2, 3, 5]))
        if rng.random() < 0.3:
            items += [f"loaf {rng.randrange(n_partners)}", *["slicing"] * (rng.random() < 0.9)]
        if n_pairs and rng.random() < 0.1:
            pair = rng.randrange(n_pairs)
            items += [f"left {pair}", f"right {pair}"]
        baskets.append(items)
    return baskets


def test_they_are_there_only_if_asked_for_and_a_number_gives_the_first_few():
    sales = random_sales(0, 900, [("gin", "tonic"), ("x", "y")], [("big", "small")])
    assert found(sales, findings=False) is None
    first, _, substitutes = found(sales)
    assert list(found(sales, findings=1)) == [first, substitutes]
    assert ruletide.Miner(findings=1).query != ruletide.Miner(findings=True).query


def test_thresholds_change_nothing():
    sales = random_sales(0, together=[("gin", "tonic")])
    assert found(sales, min_support=1, min_confidence=1, limit=0) == found(sales) != []


def test_a_family_of_variants_is_one_finding_however_unevenly_they_sell():
    rng, mugs = random.Random(0), {f"mug {n}": 0.9 * 0.75**n for n in range(8)}
    baskets = [rng.sample(MANY, min(1 + int(rng.expovariate(1 / 4)), 40)) for _ in range(8000)]
    for basket in baskets[:500]:
        basket += [mug for mug, share in mugs.items() if rng.random() < share]
    assert sets_of(found(baskets)) == [set(mugs)]


def test_a_bestseller_joins_the_bundle_that_it_is_in():
    rng = random.Random(0)
    baskets = [rng.sample(MANY, 3) + ["milk"] * (rng.random() < 0.4) for _ in range(5000)]
    baskets += [["milk", "flour", "eggs", *rng.sample(MANY, at % 3)] for at in range(100)]
    assert sets_of(found(baskets)) == [{"milk", "flour", "eggs"}]


def test_substitutes_are_not_joined_by_the_bundle_that_they_share():
    rng = random.Random(0)
    baskets = [rng.sample(MANY, rng.choice([1, 3, 5, 7])) for _ in range(5000)]
    for basket in baskets[:1200]:
        basket += ["sauce", "cheese", rng.choice(["penne", "fusilli"])]
    findings = found(baskets)
    assert not any({"penne", "fusilli"} <= items for items in sets_of(findings))
    assert sets_of(findings, "substitutes") == [{"penne", "fusilli"}]


def planted(n, extra, mean_size=4):
    rng = random.Random(0)
    sizes = (min(1 + int(rng.expovariate(1 / (mean_size - 0.5))), 40) for _ in range(n))
    return [[*rng.sample(MANY, size), *extra(rng)] for size in sizes]


def test_a_bundle_is_told_with_each_of_its_alternatives():
    def extra(rng):
        return ["printer", "paper", rng.choice(["ink A", "ink B"])] * (rng.random() < 0.08)

    bundles = sorted(map(sorted, sets_of(found(planted(8000, extra)))))
    assert bundles == [["ink A", "paper", "printer"], ["ink B", "paper", "printer"]]


def test_substitutes_may_each_have_an_accessory():
    def extra(rng):
        brand = rng.choice("AB")
        return [f"razor {brand}", *[f"blades {brand}"] * (rng.random() < 0.1)] * (
            rng.random() < 0.4
        )

    assert sets_of(found(planted(8000, extra)), "substitutes") == [{"razor A", "razor B"}]


@pytest.mark.parametrize("size", [2, 4, 8])
def test_a_set_that_alone_makes_its_baskets_large_is_found(size):
    kit = [f"part {n}" for n in range(size)]
    [finding] = found([[item] for item in MANY] * 100 + [kit] * 200)
    assert (set(finding.items), finding.count) == (set(kit), 200)
    assert finding.ratio > 3


def test_too_many_pairs_are_refused():
    orders = [[f"{order} {line}" for line in range(100)] for order in range(4)] * 12
    limits = patch.multiple(tuning, max_pairs=1000, pair_block_cells=1000)
    with limits, pytest.raises(ruletide.TooManyPatterns, match="over 1,000 pairs"):
        found(orders, min_count=99)
    with pytest.raises(ruletide.OptionError, match="findings"):
        found(orders, findings=10**20)


def test_items_for_different_shoppers_are_not_substitutes():
    rng = random.Random(0)
    baskets = [rng.sample(MANY[:25] if at % 2 else MANY[15:], 5) for at in range(6000)]
    assert not sets_of(found(baskets), "substitutes")


@pytest.mark.parametrize("n_pairs", [0, 30])
def test_no_item_floods_the_list_and_no_pair_is_told_twice(n_pairs):
    findings = found(with_hub(8, n_pairs))
    uses = Counter(item for finding in findings[:25] for item in finding.items)
    assert uses.most_common(1) == [("slicing", 3)]
    pairs = [frozenset(pair) for each in findings for pair in combinations(each.items, 2)]
    assert len(pairs) == len(set(pairs))
    assert sum("slicing" in items for items in sets_of(findings)) == (6 if n_pairs else 3)
    assert sum("left" in str(items) for items in sets_of(findings)) == n_pairs


@pytest.mark.parametrize("side", ["antecedent", "consequent", "containing"])
def test_a_side_gives_all_the_findings_about_that_item(side):
    findings = found(with_hub(8, 3), **{side: "slicing"})
    assert sorted(map(sorted, sets_of(findings))) == [[f"loaf {n}", "slicing"] for n in range(8)]


def test_a_regular_s_list_is_no_finding_but_a_habit_of_many_is():
    sales = random_sales(0, 2000, together=[("gin", "tonic")], customers=500)
    sales += [Sale(dict.fromkeys(["kale", "tofu", "a"], Decimal(1)), 999)] * 60
    assert sets_of(found(sales)) == [{"gin", "tonic"}]
    assert {"kale", "tofu"} <= set().union(*sets_of(found([Sale(s.lines) for s in sales])))


@pytest.mark.parametrize("n_shards", [0, 3])
def test_one_code_for_most_baskets_does_not_hide_what_other_customers_do(n_shards):
    sales = random_sales(0, 8000, [("gin", "tonic")], [("big", "small")], customers=2000)
    sales = [Sale(sale.lines, 9999 if at % 12 else sale.customer) for at, sale in enumerate(sales)]
    shares = [as_baskets(sales[shard::n_shards]) for shard in range(n_shards)]
    findings = on_shards(shares, findings=True)[0].findings if shares else found(sales)
    assert [set(finding.items) for finding in findings] == [{"gin", "tonic"}, {"big", "small"}]
    both = holding(sales, "gin", "tonic")
    assert (findings[0].count, findings[0].customers) == (len(both), len(visits(both)))


@pytest.mark.parametrize("metric", ["extra_amount", "amount", "count", "customers"])
def test_sorting(metric):
    sales = random_sales(0, 1500, [("gin", "tonic"), ("x", "y"), ("p", "q")], customers=900)
    last = found(sales)[-1]
    dear = [
        Sale(s.lines | {i: Decimal(500) for i in last.items if i in s.lines}, s.customer)
        for s in sales
    ]
    findings = found(dear, sort_by=metric)
    values = [getattr(finding, metric) for finding in findings]
    assert values == sorted(values, reverse=True)
    assert sorted(findings, key=str) == sorted(found(dear), key=str)
    if "amount" in metric:
        assert found(dear, sort_by=metric, findings=1)[0].items == last.items


def test_sorting_by_money_needs_money():
    with pytest.raises(ruletide.OptionError, match="no basket has an amount"):
        found(with_hub(2), sort_by="extra_amount")


GROUPS = {
    "dog food": ["beef tin", "lamb tin"],
    "frosting": ["pink icing", "white icing"],
    "cake mix": ["lemon mix", "plain mix"],
}
TAXONOMY = ruletide.Taxonomy(
    ["product", "type"],
    [[product, group] for group, products in GROUPS.items() for product in products]
    + [[filler, f"filler {filler}"] for filler in MANY],
)


@pytest.fixture(scope="module")
def baskets():
    rng = random.Random(0)
    baskets = planted(3000, lambda rng: [])
    for basket in baskets[:200]:
        basket += GROUPS["dog food"]
    for basket in baskets[200:400]:
        basket += [rng.choice(GROUPS[group]) for group in ("frosting", "cake mix")]
    return baskets


def test_a_level_equals_mining_its_groups(baskets):
    at_level = [
        [label for item in basket for label in TAXONOMY.labels_at(item, ["type"])]
        for basket in baskets
    ]
    renamed = [[label.replace("=", " ") for label in basket] for basket in at_level]
    [finding], [plain] = found(baskets, taxonomy=TAXONOMY, level="type"), found(renamed)
    assert set(finding.items) == {"type=frosting", "type=cake mix"}
    assert (finding.count, finding.expected) == (plain.count, plain.expected)


def test_one_level_does_not_mirror_another(baskets):
    assert sorted(map(sorted, sets_of(found(baskets, taxonomy=TAXONOMY)))) == [
        ["beef tin", "lamb tin"],
        ["type=cake mix", "type=frosting"],
    ]


@pytest.mark.parametrize("level", ["product", None])
def test_across_drops_what_lies_within_a_group(baskets, level):
    findings = found(baskets, taxonomy=TAXONOMY, level=level, across="type")
    assert findings
    for finding in findings:
        assert all(len({*finding.items} & {*group}) < 2 for group in GROUPS.values())


def test_it_says_so_when_across_leaves_nothing(baskets):
    options = {"findings": True, "taxonomy": TAXONOMY, "across": "type"}
    snapshot = ruletide.mine(baskets[:200] + baskets[400:], **options)
    assert snapshot.findings_hint == "No finding fits across."


@pytest.mark.parametrize(
    ("baskets", "hint"),
    [
        ([], "There are no baskets."),
        ([[]] * 9, "No basket has two items"),
        ([["tea"], ["jam"]] * 500, "No basket has two items"),
        ([["shop=1", "till=2"]] * 9, "tags"),
        ([["tea", "jam"]], "too few baskets (1)"),
        (as_baskets(random_sales(0, 60)), "too few baskets (60)"),
        (as_baskets(random_sales(0, 2000)), "more than chance explains."),
        (as_baskets(random_sales(0, 2000, customers=99)), "chance explains across customers."),
        (
            as_baskets([Sale(sale.lines, 7) for sale in random_sales(0, 60)]),
            "too few customers (1)",
        ),
    ],
    ids=["none", "empty", "single", "tags", "one", "few", "random", "customers", "one customer"],
)
def test_the_hint(baskets, hint):
    snapshot = ruletide.mine(baskets, findings=True)
    assert len(snapshot.findings) == 0
    assert hint in snapshot.findings_hint


def test_they_are_there_when_the_rules_are_refused():
    baskets = as_baskets(random_sales(0, together=[("gin", "tonic")]))
    options, boundaries = {"findings": True, "min_count": 1, "max_patterns": 10}, []
    miner = ruletide.Miner(window=ruletide.Tumbling(len(baskets)), **options)
    miner.subscribe(boundaries.append)
    miner.add_many(baskets)
    for snapshot in ruletide.mine(baskets, **options), *boundaries:
        assert "more than 10 itemsets" in snapshot.error
        assert sets_of(snapshot.findings) == [{"gin", "tonic"}]
    assert boundaries


class TestAnotherKind:
    SALES = random_sales(0, together=[("gin", "tonic")], instead=[("big", "small")])

    def test_it_follows_the_built_in_kinds_and_changes_none_of_them(self):
        def commonest(counts):
            pairs = counts.frequent(20)
            return ruletide.Ties(pairs, score=pairs.count**8.0, p_value=0)

        findings = found(self.SALES, findings=2, plugins=[plugin_of(commonest)])
        assert list(findings[:2]) == list(found(self.SALES, findings=2))
        assert [finding.kind for finding in findings[2:]] == ["commonest"] * 2
        pairs = Counter(p for s in self.SALES for p in combinations(sorted(s.lines, key=str), 2))
        assert findings[2].count == pairs.most_common(1)[0][1]

    def test_its_pairs_are_tested_and_adjusted(self):
        def everything(counts):
            places = range(len(counts.items))
            return ruletide.Ties(counts.of([[place] for place in places], places))

        findings = found(self.SALES, plugins=[plugin_of(everything)])
        assert sorted(map(sorted, sets_of(findings, "everything"))) == [
            ["big", "small"],
            ["gin", "tonic"],
        ]

    @pytest.mark.parametrize(
        ("find", "problem"),
        [
            (lambda counts: counts.above_chance, "must return ruletide.Ties"),
            (lambda counts: ruletide.Ties([("gin", "tonic")]), "must come from the counts"),
            (lambda counts: ruletide.Ties(counts.of(0, len(FILLERS) + 99)), "IndexError"),
            (lambda counts: ruletide.Ties(counts.of(0, 1), [1, 2]), "score must be a number"),
            (lambda counts: ruletide.Ties(counts.of(0, 1), p_value=float("nan")), "p_value"),
            (lambda counts: ruletide.Ties(counts.of(0, 1), p_value=-1), "from 0 to 1"),
        ],
        ids=["no ties", "own pairs", "no such item", "too many scores", "not a number", "negative"],
    )
    def test_a_mistake_names_the_kind(self, find, problem):
        plugin = plugin_of(ruletide.FindingKind("mine", find))
        with pytest.raises(ruletide.PluginError, match=f"kind of finding 'mine'.*{problem}"):
            found(self.SALES, plugins=[plugin])
