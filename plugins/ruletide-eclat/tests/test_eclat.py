import random

import pytest
from ruletide_eclat import Eclat

import ruletide
from ruletide.testing import check_algorithm


def test_it_keeps_the_contract():
    check_algorithm(Eclat())


@pytest.mark.parametrize(
    "options", [{}, {"given": [0]}, {"consequent": [3], "exclude": [1]}, {"top_k": 20}]
)
def test_it_is_installed_and_gives_the_same_rules_as_fpgrowth(options):
    rng = random.Random(0)
    miner = ruletide.Miner(window=ruletide.Sliding(400), min_count=3, **options)
    miner.add_many([rng.sample(range(15), rng.randrange(8)) for _ in range(600)])
    rules = miner.snapshot(algorithm="eclat").rules
    assert len(rules) >= 20
    assert rules == miner.snapshot(algorithm="fpgrowth").rules


def test_one_long_basket_is_refused_before_the_stack_runs_out():
    with pytest.raises(ruletide.TooManyPatterns):
        ruletide.mine([list(range(2000))], min_count=1, algorithm="eclat")
