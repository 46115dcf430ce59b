"""The built-in model: its weights, and what it learns from a shop."""

from dataclasses import replace

import numpy as np
import pytest

from ruletide import Miner, Query, Rows
from ruletide.builtin.recommender.item_weights import PairSums
from ruletide.model.tuning import tuning
from ruletide.query.recommending.evaluation import Holdout
from ruletide.query.recommending.request import RecommendRequest
from ruletide.simulate import Bundle, Shop

pytestmark = pytest.mark.usefixtures("no_thread")


def test_each_column_of_weights_is_a_weighted_ridge_regression_on_the_other_items():
    random = np.random.default_rng(0)
    sold, weights = random.random((80, 6)) < 0.4, random.random(80)
    found = PairSums(Rows.of([*map(np.flatnonzero, sold)]), weights, 6, 6).solve(3).dense
    for item in range(6):
        others = np.delete(sold, item, axis=1) * np.sqrt(weights)[:, None]
        penalties = np.diag(np.sqrt(3 + (others**2).sum(axis=0) / 4))
        target = np.append(sold[:, item] * np.sqrt(weights), np.zeros(5))
        expected = np.linalg.lstsq(np.vstack([others, penalties]), target)[0]
        assert found[:, item] == pytest.approx(np.insert(expected, item, 0), abs=1e-5)


def test_items_beyond_the_dense_part_offer_and_are_offered(monkeypatch):
    monkeypatch.setattr(tuning, "dense_model_items", 16)
    monkeypatch.setattr(tuning, "sparse_neighbours", 4)
    sales = list(Shop(products=200, picks=4, patterns=[Bundle(("gin", "tonic"), 0.005)]).days(4))
    miner = Miner()
    miner.add_many(
        [
            [*each, "lemon"] if "sku-9" in each and at % 4 == 0 else each
            for at, each in enumerate(sales)
        ]
    )
    assert not {"gin", "tonic", "lemon"} & {offer.item for offer in miner.recommend([], 16)}
    assert miner.recommend(["gin"], 1)[0].item == "tonic"
    assert miner.recommend(["lemon"], 1)[0].item == "sku-9"
    assert "lemon" in [offer.item for offer in miner.recommend(["sku-9"], 3)]


def test_a_rare_bundle_is_offered_in_a_shop_where_nothing_else_goes_together():
    bundles = [Bundle((f"gin {n}", f"tonic {n}"), 0.002) for n in range(3)]
    miner = Miner()
    miner.add_many(Shop(products=500, patterns=bundles).days(10))
    for gin, tonic in (bundle.items for bundle in bundles):
        assert tonic in [offer.item for offer in miner.recommend([gin, "sku-3", "sku-40"], 2)]


@pytest.mark.parametrize(("regulars", "least_gain"), [(0.5, 1.15), (0, 0.97)])
def test_customers_help_if_they_have_habits_and_otherwise_do_no_harm(regulars, least_gain):
    sales = Shop(products=300, regulars=regulars, households=200).days(9)
    if not regulars:
        sales = replace(sales, customers=np.arange(len(sales)) % 200 + 1)
    holdout = Holdout.of(sales, Query(), 1 / 6, 1500)
    miner = Miner()
    miner.add_many(holdout.earlier)
    known, unknown = (
        holdout.score("", [[offer.item for offer in offers] for offers in answers]).hit_rate
        for answers in (
            miner.answer_carts(RecommendRequest(holdout.carts, 5)),
            miner.recommend_many([cart.items for cart in holdout.carts]),
        )
    )
    bestsellers = holdout.score("", [holdout.bestsellers_for(c, 5) for c in holdout.carts]).hit_rate
    assert unknown >= 0.97 * bestsellers
    assert known >= least_gain * unknown


def test_a_shop_that_sells_one_item_at_a_time_offers_its_bestsellers():
    miner = Miner()
    miner.add_many([["tea"]] * 300 + [["jam"]] * 400 + [["bun"]] * 200)
    assert [offer.item for offer in miner.recommend(["bun"])] == ["jam", "tea"]
