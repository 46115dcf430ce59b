"""A query that is too large is refused in bounded memory, and gives that memory back."""

import gc
import gzip
import json
import random
import re
import sys
import tracemalloc
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from oracle import assert_exact

import ruletide
from ruletide.model.tuning import tuning
from ruletide.service.http import serve
from ruletide.service.http.in_memory import InMemoryRunner

MB = 1 << 20


@pytest.fixture
def _no_collector():
    """So that whatever a reference cycle holds stays held."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(scope="module")
def retail(data):
    with gzip.open(data / "retail.dat.gz", "rt") as lines:
        return [next(lines).split() for _ in range(40_000)]


def growth_after_the_first(refuse):
    sizes = []
    for _ in range(20):
        refuse()
        sizes.append(int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]))
    return 1024 * (max(sizes) - sizes[0])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the memory in use as Linux gives it")
@pytest.mark.usefixtures("_no_collector")
class TestTwentyRefusals:
    def test_in_the_library(self, retail):
        miner = ruletide.Miner()
        miner.add_many(retail)

        def refuse():
            with pytest.raises(ruletide.TooManyPatterns):
                miner.snapshot(min_count=2)

        assert growth_after_the_first(refuse) < 100 * MB

    def test_over_http(self, retail):
        feed = InMemoryRunner(ruletide.Miner())
        feed.miner.add_many(retail)

        def refuse():
            with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
                connection.request("GET", "/snapshot?min_count=2")
                assert "10,000,000 itemsets" in json.load(connection.getresponse())["error"]

        with serve(feed, "127.0.0.1:0") as url:
            assert growth_after_the_first(refuse) < 100 * MB


def test_groups_that_each_fit_are_refused_when_together_they_do_not(monkeypatch):
    monkeypatch.setattr(tuning, "min_group_budget", 1)
    window = ruletide.Tumbling(5)
    miner, snapshots = ruletide.Miner(window=window, by="shop", min_count=1, max_patterns=60), []
    miner.subscribe(snapshots.append)
    baskets = [[*"abcd", f"shop={n}"] for n in range(5)]  # 50 rules and 15 itemsets in each
    miner.add_many(baskets[:4])
    with pytest.raises(ruletide.TooManyPatterns, match="before '2' already have over 120 rules"):
        miner.snapshots()
    miner.add(baskets[4])
    assert [(len(s.rules), bool(s.error)) for s in snapshots] == [(50, False)] * 2 + [(0, True)] * 3


def test_a_search_for_maximal_sets_gives_up_sooner_than_one_for_closed_sets(monkeypatch):
    monkeypatch.setattr(tuning, "search_slack", 100)
    baskets = [[item, other] for item in range(40) for other in range(item)]
    query = {"min_count": 1, "rules": False}
    assert len(ruletide.mine(baskets, itemsets="closed", max_patterns=900, **query).itemsets) == 820
    with pytest.raises(ruletide.TooManyPatterns, match="takes more than max_patterns=900"):
        ruletide.mine(baskets, itemsets="maximal", max_patterns=900, **query)
    assert ruletide.mine(baskets, itemsets="maximal", max_patterns=9000, **query).itemsets


def no_hierarchy(n_products, n_makers, n_brands):
    """Maker, brand and size beside department: each has most of the later ones above it."""
    rng, widths = random.Random(0), (n_makers, n_brands, 12, 20)
    rows = [[p, *(f"g{rng.randrange(n)}" for n in widths)] for p in range(n_products)]
    return ruletide.Taxonomy(["product", "maker", "brand", "size", "department"], rows)


@pytest.mark.slow
def test_a_taxonomy_that_is_no_hierarchy_is_answered_or_refused_in_little_memory():
    rng, taxonomy = random.Random(0), no_hierarchy(68_000, 900, 4000)
    baskets = [
        [int(68_000 * rng.random() ** 3) for _ in range(rng.randint(1, 14))] for _ in range(10_000)
    ]
    miner = ruletide.Miner(taxonomy=taxonomy, max_patterns=500_000)
    miner.add_many(baskets)
    assert miner.snapshot().rules
    tracemalloc.start()
    try:
        assert miner.snapshot(min_count=80).rules
        with pytest.raises(ruletide.TooManyPatterns, match="choose one level"):
            miner.snapshot(min_count=2)
        assert tracemalloc.get_traced_memory()[1] < 300 * MB
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_a_taxonomy_that_is_no_hierarchy_is_exact():
    rng, taxonomy = random.Random(0), no_hierarchy(30, 5, 9)
    baskets = [rng.sample(range(30), 2) for _ in range(60)]
    query = {"taxonomy": taxonomy, "min_count": 2}
    assert_exact(ruletide.mine(baskets, **query), baskets, **query)


def marked_options(text):
    """The options that a message marks as such, as `name` or `name=value`."""
    return re.findall(r"<(.*?)>", text.render(lambda option: f"<{option}>"))


def test_a_refusal_marks_its_options_on_demand_and_at_a_boundary():
    options, failed = {"min_count": 1, "max_patterns": 10}, []
    with pytest.raises(ruletide.TooManyPatterns) as caught:
        ruletide.mine([list(range(8))], **options)
    miner = ruletide.Miner(window=ruletide.Tumbling(1), **options)
    miner.subscribe(failed.append)
    miner.add(range(8))
    advised = "min_support min_count max_length itemsets='closed' rules=False max_patterns"
    error = failed[0].marked(failed[0].error)
    assert marked_options(caught.value.message) == marked_options(error) == advised.split()


@pytest.mark.parametrize(
    ("options", "marked"),
    [
        ({"min_count": 9}, "min_support=0.66 min_count=2"),
        ({"min_count": 1, "where": "lift > 9"}, "where"),
        ({"min_count": 1, "alpha": 0.01}, "alpha=0.01"),
        ({"min_count": 1, "given": "min_count"}, "given"),
        (
            {"min_count": 1, "min_confidence": 1, "antecedent": "tea"},
            "min_confidence=1 min_confidence=0.66",
        ),
    ],
)
def test_a_hint_marks_its_options(options, marked):
    snapshot = ruletide.mine([["tea", "jam"], ["tea", "jam"], ["tea"]], **options)
    assert marked_options(snapshot.marked(snapshot.hint)) == marked.split()


def test_the_note_on_a_raised_count_marks_its_option():
    snapshot = ruletide.mine([list(range(20))] * 5)
    assert marked_options(snapshot.marked(snapshot.raised)) == ["max_length=2"]
