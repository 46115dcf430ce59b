"""The model is refreshed on a thread of its own, and can be a plugin's."""

import gc
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
from recommend_oracle import assert_offers_all
from service_kit import wait_for

import ruletide
from ruletide import Event, Miner, PluginError, Sliding
from ruletide.builtin.recommender import Ease
from ruletide.engine.views.live_counts import LiveCounts
from ruletide.model.tuning import tuning
from ruletide.testing import check_recommender

SALES = [["tea", "jam"], ["tea", "jam"], ["tea", "bun"], ["pie"]]


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(tuning, "refresh_interval_s", 0.005)
    monkeypatch.setattr(tuning, "rest_per_fit", 0)
    yield
    gc.collect()  # which ends the miners' threads


class Rarest:
    """Offers the rarest item first, and notes what it is given."""

    name = "rarest"

    def __init__(self):
        self.fitted, self.histories, self.fails = [], [], False
        self.may_finish = threading.Event()
        self.may_finish.set()

    def fit(self, baskets):
        self.fitted.append(list(baskets))
        assert self.may_finish.wait(30)
        if self.fails:
            raise ValueError("no luck")

        def score(cart, history):
            self.histories.append([sorted(each) for each in history.decode(baskets.labels)])
            return np.arange(len(baskets.labels))

        return score

    @ruletide.hookimpl
    def ruletide_recommenders(self):
        return [self]


def started(baskets=SALES, **options):
    miner = Miner(plugins=[plugin := Rarest()], **options)
    miner.add_many(baskets)
    miner.recommend([])
    return miner, plugin


def test_a_plugin_replaces_the_model_and_gets_the_baskets_in_order():
    miner, plugin = started()
    assert plugin.fitted == [SALES]
    offers = miner.recommend(["tea"], refit=True)
    assert [offer.item for offer in offers] == ["pie", "bun", "jam"]
    assert_offers_all(offers, ["tea"], SALES)
    assert len(plugin.fitted) == 1  # since nothing has changed


def test_a_customers_history_is_their_baskets_in_the_window_now(no_thread):
    sales = [Event(["jam"], customer="c1"), Event(["tea"], id=1, customer="c1")]
    sales += [Event(["bun", "pie"], customer="C1"), Event(["pie"], customer="c2"), *SALES]
    miner, plugin = started(sales, window=Sliding(8))
    miner.remove(1)
    miner.add(["tea", "new"], customer="c1")
    for customer in "c1", "c3", None:
        miner.recommend([], customer=customer)
    assert plugin.histories[-3:] == [[["bun", "pie"], ["tea"]], [], []]


def test_intake_and_answers_go_on_during_a_fit_which_needs_no_call_to_start():
    miner, plugin = started()
    plugin.may_finish.clear()
    miner.add(["mug"])
    wait_for(lambda: len(plugin.fitted) == 2)
    miner.add(["tea", "pie"])
    offers = miner.recommend(["tea"])
    assert_offers_all(offers, ["tea"], [*SALES, ["mug"], ["tea", "pie"]])
    assert offers[-1].item == "mug"
    plugin.may_finish.set()
    wait_for(lambda: miner.recommend(["tea"])[0].item == "mug")


def test_an_answer_does_not_wait_for_a_boundary_and_a_subscriber_may_ask():
    miner, answers = Miner(window=Sliding(4, every=4)), []

    @miner.subscribe
    def ask(snapshot):
        answers.append(miner.recommend(["tea"]))
        with ThreadPoolExecutor(1) as pool:
            answers.append(pool.submit(miner.recommend, ["tea"]).result(30))

    miner.add_many(SALES)
    miner.flush()
    assert answers[0] == answers[1]
    assert_offers_all(answers[0], ["tea"], SALES)


def test_a_burst_is_left_to_the_next_fit_by_other_threads(monkeypatch):
    monkeypatch.setattr(tuning, "max_catch_up_baskets", 3)
    miner, plugin = started()
    plugin.may_finish.clear()
    miner.add_many(SALES)
    with ThreadPoolExecutor(1) as pool:
        assert_offers_all(pool.submit(miner.recommend, ["tea"]).result(), ["tea"], SALES)
        plugin.may_finish.set()
        wait_for(lambda: pool.submit(miner.recommend, ["tea"]).result()[-1].rule.count == 4)


def test_each_answer_is_of_one_window_while_another_thread_feeds():
    sales = [["all", f"lot {at // 20}", f"kind {at % 3}"] for at in range(1500)]
    miner = Miner(window=Sliding(30))
    miner.add_many(sales[:30])
    miner.recommend([])
    answers = []
    with ThreadPoolExecutor(2) as pool:
        for start in range(30, len(sales), 7):
            asked = [pool.submit(miner.recommend, ["all"], None) for _ in range(2)]
            for basket in sales[start : start + 7]:
                miner.add(basket)
            answers += [future.result() for future in asked]
    windows = {
        frozenset(Counter(x for basket in sales[at : at + 30] for x in basket[1:]).items())
        for at in range(len(sales) - 29)
    }
    seen = {frozenset((offer.item, offer.rule.count) for offer in each) for each in answers}
    assert len(seen) > 20
    assert seen <= windows


def test_a_failed_fit_is_raised_at_first_and_later_leaves_the_last_model(caplog):
    miner = Miner(plugins=[plugin := Rarest()])
    miner.add_many(SALES)
    plugin.fails = True
    with pytest.raises(PluginError, match="the recommender 'rarest' of the plugin 'Rarest' failed"):
        miner.recommend([])
    plugin.fails = False
    miner.recommend([])
    plugin.fails = True
    miner.add(["pie"])
    wait_for(lambda: len(plugin.fitted) > 4)
    assert caplog.text.count("no luck") == 1
    assert miner.recommend([], 1)[0].rule.count == 2


def test_ctrl_c_while_counting_loses_no_sale(no_thread, monkeypatch):
    miner, _ = started()
    miner.add_many(SALES)
    with monkeypatch.context() as patch:
        patch.setattr(LiveCounts, "add", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            miner.recommend([])
    assert_offers_all(miner.recommend([]), [], SALES * 2)


def test_a_reload_takes_effect():
    miner, _ = started()
    with miner.reconfiguring(exclude="jam"):
        pass
    wait_for(lambda: [offer.item for offer in miner.recommend(["tea"])] == ["bun", "pie"])


def test_the_thread_ends_with_its_miner():
    before = {*threading.enumerate()}
    miner, _ = started()
    [thread] = (t for t in {*threading.enumerate()} - before if t.name == "ruletide-recommender")
    del miner
    wait_for(lambda: gc.collect() < 0 or not thread.is_alive())


@pytest.mark.slow
def test_the_thread_lets_a_program_end():
    code = "import ruletide; m = ruletide.Miner(); m.add(['a']); m.recommend([]); m.add(['b'])"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_the_check_passes_the_built_in_and_fails_a_model_that_shares_its_state():
    class Shared:
        name = "shared"

        def fit(self, baskets):
            self.counts = np.bincount(baskets.codes)
            return lambda cart, history: self.counts

    check_recommender(Ease())
    with pytest.raises(AssertionError, match="changed after later calls and fits"):
        check_recommender(Shared())
