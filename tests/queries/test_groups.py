"""A taxonomy's group stands for its members, at any level."""

import pytest
from cluster_kit import ListShard, LocalActorPool
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_exact, narrowed

import ruletide
from ruletide.cluster.mining.sharded_view import ShardSession
from ruletide.hooks.registry import Registry
from ruletide.model.window_bounds import WindowBounds
from ruletide.query.execute import execute_on_demand
from ruletide.query.plan import QueryPlan

LEVELS = ["product", "category", "department"]
SHOP = ruletide.Taxonomy(
    LEVELS,
    [
        ["steak", "Beef", "Meat"],
        ["mince", "Beef", "Meat"],
        ["ham", "Pork", "Meat"],
        ["merlot", "Wine", "Drinks"],
        ["cola", "Drinks", "Drinks"],
    ],
)
SALES = [["steak", "merlot"], ["mince", "ham", "merlot"], ["ham", "cola"], ["steak", "mince"]]

GROUPS = ["category=P", "category=Q", "department=X", "department=Y"]
rows = st.tuples(*map(st.sampled_from, ("abcd", ["P", "Q", None], ["X", "Y", None])))
sales = st.lists(st.lists(st.sampled_from("abcde"), max_size=4), min_size=6, max_size=10)
named = st.lists(st.sampled_from([*GROUPS, "a", "b", "e"]), min_size=1, max_size=2)
queries = st.fixed_dictionaries(
    {
        "taxonomy": st.builds(ruletide.Taxonomy, st.just(LEVELS), st.lists(rows, min_size=3)),
        "level": st.lists(st.sampled_from(LEVELS), unique=True),
        "min_count": st.integers(1, 2),
        "max_length": st.just(3),
    },
    optional=dict.fromkeys(["antecedent", "consequent", "exclude", "given"], named),
)


def as_typed(query):
    """The query with each name in capitals and padded, and a department without its level."""
    options = query.keys() & {"antecedent", "consequent", "exclude", "given"}
    return query | {
        option: [f" {name.removeprefix('department=').upper()}" for name in query[option]]
        for option in options
    }


@given(sales, queries)
def test_any_names_at_any_levels(baskets, query):
    assert_exact(ruletide.mine(baskets, **query), baskets, **query)
    pool = LocalActorPool(ListShard, lambda shard: (baskets[shard::2],), 2)
    pool.respawn()
    with ShardSession(pool) as session:
        plan, view = (
            QueryPlan.of(Registry(), None, as_typed(query)),
            session.view(pool.call("open")),
        )
        assert_exact(execute_on_demand(plan, view, WindowBounds(), None)[0], baskets, **query)


@given(sales, queries)
def test_boundaries_and_their_changes(baskets, query):
    window, heard = ruletide.Sliding(4, every=2), []
    miner = ruletide.Miner(window=window, changes=True, fdr=None, **as_typed(query))
    miner.subscribe(heard.append)
    miner.add_many(baskets)
    scope = query["taxonomy"], query["level"], query.get("given", ()), query.get("exclude", ())
    for at, snapshot in enumerate(heard):
        assert_exact(snapshot, baskets[2 * at : 2 * at + 4], **query)
        for change in snapshot.changes:
            for start, stats in (2 * at - 2, change.before), (2 * at, change.after):
                held = narrowed(baskets[start : start + 4], *scope)[0]
                assert stats.count == sum(
                    {*change.antecedent, *change.consequent} <= {*b} for b in held
                )


def counts(level, baskets=SALES, taxonomy=SHOP, **options):
    options |= {"taxonomy": taxonomy, "level": level, "min_count": 1, "max_length": 1}
    snapshot = ruletide.mine(baskets, **options)
    return snapshot.n_baskets, {each.items[0]: each.count for each in snapshot.itemsets}


@pytest.mark.parametrize("beef", ["category=Beef", "Beef", "beef", "Category = BEEF"])
def test_a_group_while_mining_products(beef):
    assert counts("product", given=beef) == (3, {"merlot": 2, "ham": 1})
    assert counts("product", exclude=beef) == (4, {"merlot": 2, "ham": 2, "cola": 1})
    snapshot = ruletide.mine(
        SALES,
        taxonomy=SHOP,
        level="product",
        min_count=1,
        max_length=2,
        antecedent=beef,
        consequent="Wine",
    )
    assert {(*r.antecedent, *r.consequent) for r in snapshot.rules} == {
        ("steak", "merlot"),
        ("mince", "merlot"),
    }


def test_a_product_or_a_narrower_group_while_mining_a_wider_level():
    assert counts("category", given="steak") == (2, {"category=Wine": 1, "category=Beef": 1})
    assert counts("department", exclude=["steak", "Pork"])[1]["department=Meat"] == 2


@pytest.mark.parametrize(
    ("options", "ending"),
    [
        ({"level": "category", "antecedent": "steak"}, "To mine its baskets, use given='steak'."),
        ({"antecedent": "Beef", "exclude": "Meat"}, "left out of the rules by given or exclude."),
        ({"given": "Bef"}, "Did you mean 'Beef'?"),
        ({"given": "steak,ham,cola"}, "one by one, not in one text."),
    ],
)
def test_a_name_that_gives_nothing_is_explained(options, ending):
    assert ruletide.mine(SALES, taxonomy=SHOP, **options).hint.endswith(ending)


def test_a_plain_name_is_a_group_only_if_nothing_else_has_it():
    hint = ruletide.mine(SALES, taxonomy=SHOP, given="drinks").hint
    assert hint == "'drinks', which given names, may be 'category=Drinks' or 'department=Drinks'."
    assert counts("product", [*SALES, ["beef", "cola"]], given="Beef") == (1, {"cola": 1})
    unsold = ruletide.Taxonomy(LEVELS, [*SHOP.rows, ["Beef", "Beef", "Meat"]])
    assert counts("product", taxonomy=unsold, given="Beef") == (0, {})


def test_a_saved_miner_keeps_its_groups(tmp_path):
    query = {"taxonomy": SHOP, "level": ["product"], "min_count": 1}
    miner = ruletide.Miner(given="meat", **query)
    miner.add_many(SALES)
    miner.save(tmp_path)
    assert_exact(
        ruletide.Miner.load(tmp_path).snapshot(), SALES, given=["department=Meat"], **query
    )


@pytest.mark.parametrize(
    "header", ["product_name", "ProductName", "Item Description", "TITLE", "menu-item-name"]
)
def test_a_column_of_display_names_is_no_level(tmp_path, header):
    table = tmp_path / "t.csv"
    table.write_text(f"product_id,{header},aisle.name,Long Desc\n5001,Bread,Bakery,A loaf\n")
    expected = 2, {"Bread": 2, "aisle.name=Bakery": 2}
    assert counts(None, [[5001], ["BREAD"]], table) == expected
    assert counts(None, [[5001], [7]], table, given="bread") == (1, {})


def test_sales_by_a_name_that_products_share():
    rows = [[1, "Bakery"], [2, "Bakery"], [3, "Bakery"], [4, "Toys"]]
    names = {"1": "Bun", "2": "Bun", "3": "Ring", "4": "Ring"}
    taxonomy = ruletide.Taxonomy(["sku", "aisle"], rows, names)
    snapshot = ruletide.mine([["BUN"], ["Ring"], [2]], taxonomy=taxonomy, min_count=1)
    expected = {("aisle=Bakery",): 2, ("Bun",): 1, ("Bun (2)",): 1, ("Ring",): 1}
    assert {each.items: each.count for each in snapshot.itemsets} == expected
    assert snapshot.unmapped == ("Ring",)


def test_tags_are_not_products(tmp_path):
    miner = ruletide.Miner(taxonomy=SHOP, exclude="bag")
    miner.add_many([["steak", "store=1", "Day Part=am", "2 = 1 offer", "bag"]])
    miner.save(tmp_path)
    assert ruletide.Miner.load(tmp_path).snapshot().unmapped == ("2 = 1 offer",)


def test_money_follows_the_lines_that_are_left():
    query = {"taxonomy": SHOP, "level": "department", "min_count": 1, "metrics": ["amount"]}
    miner = ruletide.Miner(**query)
    miner.add(["steak", "mince", "ham", "merlot", "cola"], amounts=[1, 2, 4, 8, 16])
    miner.add(["ham", "cola"], amounts=[32, 64])
    for options, amount in ({"given": "Beef"}, 28), ({"exclude": ["steak", "Wine"]}, 118):
        assert miner.snapshot(**options).rules.column("amount").tolist() == [amount] * 2
