"""Any sequence of operations leaves the tree sound and every algorithm exact."""

from itertools import count

import strategies
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from internals import check_store, store_of, tiny_batches
from oracle import ALGORITHMS, assert_exact

import ruletide


class MinerMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.patches = tiny_batches()
        self.miner = ruletide.Miner()
        self.named, self.anonymous, self.ids = {}, [], count()

    def teardown(self):
        self.patches.close()

    @property
    def baskets(self):
        return [*self.named.values(), *self.anonymous]

    @rule(baskets=st.lists(strategies.baskets, min_size=1, max_size=4), novelty=st.booleans())
    def add(self, baskets, novelty):
        for basket in baskets:
            id = next(self.ids)
            self.named[id] = basket + [f"new {id // 2}"] * novelty
            self.miner.add(self.named[id], id=id)

    @rule(baskets=st.lists(strategies.baskets, max_size=6))
    def add_many(self, baskets):
        self.miner.add_many(baskets)
        self.anonymous += baskets

    @precondition(lambda self: self.named)
    @rule(data=st.data())
    def remove(self, data):
        for id in data.draw(st.sets(st.sampled_from(list(self.named)), min_size=1, max_size=5)):
            self.miner.remove(id)
            del self.named[id]

    @rule()
    def resort(self):
        store_of(self.miner).counted.resort()

    @rule(query=strategies.queries())
    def snapshot(self, query):
        first, *others = (self.miner.snapshot(algorithm=name, **query) for name in ALGORITHMS)
        assert_exact(first, self.baskets, **query)
        assert all(other == first for other in others)

    @rule(items=st.lists(st.sampled_from([*strategies.ITEMS, "never sold"]), max_size=3))
    def count(self, items):
        assert self.miner.count(items) == sum(set(items) <= set(b) for b in self.baskets)

    @invariant()
    def tree_is_sound(self):
        check_store(self.miner)


TestMinerMachine = MinerMachine.TestCase
TestMinerMachine.settings = settings(stateful_step_count=25)


@given(st.lists(strategies.baskets, max_size=80), strategies.queries(), st.sampled_from(ALGORITHMS))
@settings(max_examples=4 * settings().max_examples)
def test_one_shot_is_exact_and_survives_json(baskets, query, algorithm):
    with tiny_batches():
        snapshot = ruletide.mine(baskets, algorithm=algorithm, **query)
        assert_exact(snapshot, baskets, **query)
        assert ruletide.mine(iter(baskets), algorithm=algorithm, **query) == snapshot
        loaded = ruletide.Snapshot.from_json(snapshot.to_json())
        assert_exact(loaded, baskets, **query)
        assert loaded == snapshot
