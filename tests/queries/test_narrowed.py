"""A snapshot says how it was narrowed, wherever it is kept."""

import json

import pytest

import ruletide
from ruletide import Narrowing, Runner, Snapshot, Taxonomy, Tumbling

BASKETS = [["Cake", "tea", "jam", "store=a"], ["tea", 39, "store=b"]] * 5
TAXONOMY = Taxonomy(["product", "aisle"], [["tea", "Drinks"], ["jam", "Jars"]])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"min_count": 2, "min_confidence": 0.1, "sort_by": "lift", "findings": True}, None),
        (
            {"given": "cake", "exclude": ["JAM", "ham"]},
            {"given": ["Cake"], "exclude": ["jam", "ham"]},
        ),
        ({"antecedent": "39", "loose_items": True}, {"antecedent": [39]}),
        (
            {"consequent": "tea", "containing": "jam"},
            {"consequent": ["tea"], "containing": ["jam"]},
        ),
        ({"limit": 1}, {"limit": 1, "sort_by": "confidence"}),
        ({"limit": 1, "rules": False}, {"limit": 1}),
        ({"taxonomy": TAXONOMY}, {"level": ["product", "aisle"]}),
        ({"taxonomy": TAXONOMY, "level": "Aisle"}, {"level": ["aisle"]}),
        ({"by": "store", "given": ["store=a", "tea"]}, {"by": "store", "given": ["tea"]}),
        ({"where": "lift > 1", "top_k": 2}, {"where": ["lift > 1"], "top_k": 2}),
        ({"itemsets": "closed", "max_length": 2}, {"itemsets": "closed", "max_length": 2}),
    ],
)
def test_its_json_has_the_options_that_leave_anything_out(options, expected):
    miner = ruletide.Miner(**options)
    miner.add_many(BASKETS)
    [snapshot] = miner.snapshots()
    assert json.loads(snapshot.to_json()).get("narrowed", "absent") == (expected or "absent")
    assert Snapshot.from_json(snapshot.to_json()).narrowed == snapshot.narrowed


def test_every_option_is_in_it_or_is_known_to_be_told_otherwise():
    told_otherwise = {"min_support", "min_count", "min_confidence", "min_baskets", "rules"}
    neutral = {"algorithm", "metrics", "loose_items", "findings", "max_patterns"}
    rest = {*ruletide.Query.__struct_fields__} - {*Narrowing.__struct_fields__}
    assert rest == told_otherwise | neutral | {"taxonomy", "adjust"}


def test_refining_adds_to_it():
    refined = ruletide.mine(BASKETS, given="cake").refine(containing="JAM")
    assert refined.narrowed == Narrowing(given=("Cake",), containing=("jam",))


def test_a_stored_snapshot_keeps_its_own_after_a_restart_with_other_options(tmp_path):
    Runner(BASKETS, window=Tumbling(10), state=tmp_path, given="Cake").run()
    runner = Runner(BASKETS, window=Tumbling(10), state=tmp_path, exclude="jam")
    runner.run()
    found = [runner.stored_snapshot(sequence).snapshot().narrowed for sequence in (1, 2)]
    assert found == [Narrowing(given=("Cake",)), Narrowing(exclude=("jam",))]
