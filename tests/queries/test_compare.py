"""`compare` sets the given baskets against the rest."""

import random

import pytest
from cluster_kit import local_table
from oracle import assert_compared_exactly, sides_of

import ruletide

STAPLES = [f"staple {n}" for n in range(12)]
SHOP = ruletide.Taxonomy(
    ["product", "category"],
    [["kale", "Veg"], ["cola", "Drinks"], ["gin", "Drinks"], ["tonic", "Mixers"]],
)


def chain(n=1500, planted=True, seed=0):
    """Store a sells more kale and less cola, and only there do gin and tonic go together."""
    rng, baskets = random.Random(seed), []
    for at in range(n):
        store = "abc"[at % 3]
        is_odd = planted and store == "a"
        shares = {"kale": 0.3 if is_odd else 0.05, "cola": 0.04 if is_odd else 0.3}
        shares |= dict.fromkeys([*STAPLES, "gin", "tonic"], 0.2)
        basket = [item for item, share in shares.items() if rng.random() < share]
        if is_odd:
            basket = [item for item in basket if item != "tonic"] + ["tonic"] * ("gin" in basket)
        baskets.append([*basket, f"store={store}", f"till={at % 2}"])
    return baskets


SALES = chain()


def headlines(stories):
    return {(story.kind, *sorted(story.items)) for story in stories}


def test_planted_differences_are_found_and_nothing_else():
    stories = ruletide.compare(SALES, given="STORE=A", min_confidence=0.25)
    assert headlines(stories) == {("rose", "kale"), ("fell", "cola"), ("linked", "gin", "tonic")}
    assert all(story.changes and story.since is None for story in stories)
    assert_compared_exactly(stories, SALES, ["store=a"])


def test_several_values_of_a_tag_mean_any_of_them():
    stories = ruletide.compare(SALES, given=["store=b", "store=c"])
    assert headlines(stories) == {("fell", "kale"), ("rose", "cola"), ("unlinked", "gin", "tonic")}


def test_stores_that_are_alike_have_no_stories():
    found = [ruletide.compare(chain(600, False, seed), given="store=a") for seed in range(20)]
    assert sum(map(bool, found)) <= 1


@pytest.mark.parametrize(
    "scope",
    [
        {"given": ["store=b", "store=c", "staple 2"]},
        {"given": ["store=a", "staple 1"], "exclude": ["cola", "staple 1"]},
        {"given": ["store=a"], "taxonomy": SHOP, "level": ["category"], "exclude": ["gin"]},
        {"given": ["category=Drinks", "category=Veg"], "taxonomy": SHOP},
    ],
)
def test_a_miner_a_batch_and_a_cluster_equal_brute_force(tmp_path, scope):
    (path := tmp_path / "sales.csv").write_text(
        "Order,Item,Customer,Amount\n"
        + "".join(f"{at},{x},c{at % 401},{len(x)}\n" for at, b in enumerate(SALES) for x in b)
    )
    columns = {"customer": "Customer", "amount": "Amount"}
    query = scope | {"min_confidence": 0.2, "max_length": 2, "where": "amount > 0", "fdr": 1}
    baskets, miner = ruletide.read(path, **columns), ruletide.Miner(by="till", min_baskets=9)
    miner.add_many(baskets)
    stories = miner.compare(**query)
    assert any(story.changes for story in stories)
    assert_compared_exactly(stories, SALES, **scope)
    with local_table(path, 2, **columns) as table:
        assert list(table.compare(**query)) == list(stories)
    assert list(ruletide.compare(baskets, **query)) == list(stories)


def test_one_customer_sets_no_store_apart():
    baskets = [ruletide.Event(b, customer=at) for at, b in enumerate(chain(planted=False))]
    habit = [["quince", "store=a"]] * 19
    assert not ruletide.compare(
        baskets + [ruletide.Event(b, customer="ann") for b in habit], given="store=a"
    )
    assert headlines(ruletide.compare(baskets + habit, given="store=a")) == {("rose", "quince")}


def test_the_stories_come_even_if_the_rules_are_refused(caplog):
    stories = ruletide.compare(SALES, given="store=a", min_count=1, max_patterns=10)
    assert (len(stories), any(story.changes for story in stories)) == (3, False)
    assert "no rule changes, since more than 10 itemsets qualify" in caplog.text


def test_a_metric_sees_the_two_sides():
    seen = set()

    @ruletide.metric
    def sizes(r):
        seen.add((r.before.n[0], r.recent.n[0], r.recent_start))
        return r.n

    ruletide.compare(SALES, given="store=a", metrics=[sizes])
    assert seen == {(*map(len, sides_of(SALES, ["store=a"])), None)}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "needs the baskets to set apart from the rest, such as given='store=1'"),
        ({"given": "store=a", "by": "till"}, "takes no by"),
        ({"given": ["store=a", "stoer=b"]}, "holds 'stoer=b'.*Did you mean 'store=b'"),
        ({"given": ["till=0", "till=1"]}, "All 30 baskets hold what given names"),
        ({"given": ["store=a", "tonic", "cola", "kale"]}, "No basket holds all that given names"),
        ({"given": "store=a", "fdr": 5}, "fdr is a share"),
        ({"given": "store=a", "min_suport": 1}, "did you mean 'min_support'"),
    ],
)
def test_mistakes(keywords, message):
    with pytest.raises(ruletide.OptionError, match=message):
        ruletide.compare(SALES[:30], **keywords)
