"""A plugin can mine with nothing but a view's conditional pattern bases."""

import strategies
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_exact

import ruletide


class TextbookGrowth:
    name = "textbook"

    def mine(self, view, task):
        def grow(view, suffix):
            for item, count, base in view.pattern_bases(task.min_count):
                yield (item, *suffix), count
                yield from grow(base, (item, *suffix))

        return ruletide.Itemsets.of(dict(grow(view, ())))

    @ruletide.hookimpl
    def ruletide_algorithms(self):
        return [self]


@given(st.lists(strategies.baskets, max_size=20), strategies.thresholds)
def test_growing_from_pattern_bases_is_exact(baskets, query):
    arguments = {"plugins": [TextbookGrowth()], "algorithm": "textbook", **query}
    miner = ruletide.Miner(**arguments)
    miner.add_many(baskets)
    assert_exact(miner.snapshot(), baskets, **query)
    assert_exact(ruletide.mine(baskets, **arguments), baskets, **query)
