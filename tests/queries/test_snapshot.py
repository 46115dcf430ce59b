"""A snapshot as an object, and the difference between two."""

import json
import pickle
from datetime import timedelta

import pytest
from oracle import fisher

import ruletide
from ruletide import Snapshot
from ruletide.simulate import Cafe


@pytest.fixture(scope="module")
def snapshot():
    return ruletide.mine(Cafe().days(2), metrics=["conviction"])


def test_rules_are_a_sequence(snapshot):
    rules = list(snapshot.rules)
    assert (snapshot.rules[-1], snapshot.rules[1:7:2]) == (rules[-1], rules[1:7:2])
    assert list(reversed(snapshot.rules)) == rules[::-1]
    assert len(set(rules)) == len(rules)
    assert snapshot.rules.column("count").tolist() == [rule.count for rule in rules]
    with pytest.raises(IndexError):
        snapshot.rules[len(rules)]


def test_it_is_immutable_and_outlives_its_window():
    miner = ruletide.Miner(window=ruletide.Sliding(2), min_count=1)
    miner.add_many([["a", "b"]] * 2)
    snapshot = miner.snapshot()
    miner.add_many([[f"x{n}"] for n in range(9000)])
    assert [rule.antecedent for rule in snapshot.rules] == [("a",), ("b",)]
    with pytest.raises(ValueError, match="read-only"):
        snapshot.rules.column("lift")[0] = 0
    with pytest.raises(AttributeError):
        snapshot.n_baskets = 0
    assert pickle.loads(pickle.dumps(snapshot)) == snapshot


def test_json_with_only_the_rules_loads(snapshot):
    document = json.loads(snapshot.to_json())
    bare = {key: document[key] for key in ("n_baskets", "min_count", "rules")}
    assert Snapshot.from_json(json.dumps(bare)).rules == snapshot.rules


@pytest.mark.parametrize(
    "text", ["", "[]", '{"n_baskets": 1}', '{"n_baskets":1,"min_count":1,"rules":[{}]}']
)
def test_other_json_is_refused(text):
    with pytest.raises(ruletide.InputError, match="not a snapshot"):
        Snapshot.from_json(text)


def shop(both, alone, **options):
    baskets = [["a", "b"]] * both + [["a"]] * alone + [["b"]] * 300
    return ruletide.mine(baskets, min_count=10, **options)


def test_diff_tests_what_both_know():
    older, newer = shop(60, 40), shop(90, 10)
    [change] = newer.diff(Snapshot.from_json(older.to_json()))
    assert (change.antecedent, change.kind, change.measure) == (
        ("a",),
        "strengthened",
        "confidence",
    )
    assert (change.before.count, change.after.count, change.after.confidence) == (60, 90, 0.9)
    assert change.p_value == pytest.approx(2 * fisher(90, 100, 150, 200))
    assert older.diff(newer)[0].effect == -change.effect < 0
    assert not shop(63, 37).diff(older)
    assert [change.kind for change in shop(63, 37).diff(older, fdr=None)] == ["strengthened"]


def test_diff_shows_what_it_cannot_know_as_unknown():
    [change] = shop(90, 10).diff(shop(3, 97))
    assert (change.kind, change.before.antecedent_count) == ("appeared", 100)
    assert (change.before.count, change.before.confidence, change.p_value) == (None, None, None)


@pytest.mark.parametrize(
    "window", [ruletide.Sliding(2000, every=1000), ruletide.Sliding("2d", every="1d")]
)
def test_diff_does_not_test_windows_that_overlap(window):
    miner, snapshots = ruletide.Miner(window=window), []
    miner.subscribe(lambda snapshot: snapshots.append(Snapshot.from_json(snapshot.to_json())))
    miner.add_many(Cafe().days(6))
    assert {change.p_value for change in snapshots[-1].diff(snapshots[-2])} == {None}
    assert any(change.p_value for change in snapshots[-1].diff(snapshots[-3], fdr=None))
    assert snapshots[-1].end is None or snapshots[-1].end - snapshots[-1].start == timedelta(2)


def test_a_hint_is_plain_text_whose_options_can_be_had_as_data():
    snapshot = ruletide.mine([["a", "b"], ["b", "a"], ["c"]])
    assert type(snapshot.hint) is str
    assert "<min_count>" in snapshot.marked(snapshot.hint).render(lambda option: f"<{option.name}>")
