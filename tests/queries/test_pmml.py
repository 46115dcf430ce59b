"""PMML holds the rules of brute force, and names survive it or are refused."""

import json
import math
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest
import strategies
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import brute_force
from pmml_kit import ODD_NAMES, read_models
from service_kit import need

import ruletide
from ruletide.model.tuning import tuning


@settings(max_examples=60)
@given(st.lists(strategies.baskets, max_size=10), strategies.queries(), st.booleans())
def test_it_holds_the_rules_or_itemsets_of_brute_force(baskets, query, through_json):
    baskets = [[item for item in basket if item != 1] for basket in baskets]  # "1" is there too
    snapshot = ruletide.mine(baskets, **query)
    if through_json:
        snapshot = ruletide.Snapshot.from_json(snapshot.to_json())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "export_chunk_rows", 3)
        [model] = read_models(snapshot.to_pmml())
    n, min_count, itemsets, rules = brute_force(baskets, **query)
    assert int(model.attributes["numberOfTransactions"]) == n
    assert float(model.attributes["minimumSupport"]) == (min(min_count / n, 1) if n else 1)
    if not query.get("rules", True):
        assert model.itemsets == [(texts(items), count / n) for items, count in itemsets]
    assert [rule[:2] for rule in model.rules] == [(texts(r[0]), texts(r[1])) for r in rules]
    for (left, right, got), (_, _, values) in zip(model.rules, rules, strict=True):
        assert got.keys() >= {"count", "support", "confidence", "lift", *query.get("metrics", ())}
        for name, value in got.items():
            assert math.isnan(value) if values[name] is None else value == float(values[name])
        supports = dict(model.itemsets)
        assert supports[left] == float(values["support"] / values["confidence"])
        assert supports[right] == float(values["confidence"] / values["lift"])
        assert got["confidence"] >= float(model.attributes["minimumConfidence"])


def texts(items):
    return tuple(map(str, items))


def test_metrics_are_attributes_where_pmml_has_them_and_otherwise_extensions():
    undefined = ruletide.metric(lambda rules: rules.count * math.nan, name="größe")
    metrics = ["conviction", "jaccard", undefined, "leverage"]
    document = ruletide.mine([["a", "b"], ["b"], ["c"], ["c"]], min_count=1, metrics=metrics)
    rule = ElementTree.fromstring(document.to_pmml()).find(".//{*}AssociationRule")
    assert rule.attrib == {"antecedent": "1", "consequent": "2", "support": "0.25"} | {
        "confidence": "1.0", "lift": "2.0", "affinity": "0.5", "leverage": "0.125"
    }  # fmt: skip
    extensions = {each.get("name"): each.get("value") for each in rule}
    assert extensions == {"count": "1", "conviction": "INF", "größe": "NaN"}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_names_survive_in_any_encoding(encoding):
    snapshot = ruletide.mine([[name, "tea"] for name in ODD_NAMES], min_count=1)
    [model] = read_models(snapshot.to_pmml().encode(encoding))
    assert {left[0] for left, _, _ in model.rules} == set(ODD_NAMES)


@pytest.mark.parametrize("character", "\0\x08\x0b\x0c\x0e\x1b\x1f\ufffe\uffff")
def test_a_name_that_xml_forbids_is_refused_only_if_a_rule_has_it(character):
    name = f"ja{character}m"
    with pytest.raises(ruletide.InputError, match=f"U\\+{ord(character):04X}") as caught:
        ruletide.mine([[name, "tea"]], min_count=1).to_pmml()
    assert repr(name) in str(caught.value)
    assert caught.value.options == ("exclude",)
    [model] = read_models(ruletide.mine([[name], ["bun", "tea"]], min_count=1).to_pmml())
    assert len(model.rules) == 2


def test_items_that_would_merge_are_refused():
    with pytest.raises(ruletide.InputError, match="1 and '1' would be the same"):
        ruletide.mine([[1, "1"]], min_count=1).to_pmml()


def test_a_snapshot_with_findings_gives_its_rules_unless_they_were_refused():
    baskets = [["a", "b", "c"]] * 5
    assert ruletide.mine(baskets, findings=True).to_pmml() == ruletide.mine(baskets).to_pmml()
    with pytest.raises(ruletide.InputError, match=r"no rules to write as PMML: .*more than 2"):
        ruletide.mine(baskets, findings=True, min_count=1, max_patterns=2).to_pmml()


def test_jpmml_finds_the_same_rules_and_scores_carts_by_them(data, tmp_path):
    need(shutil.which("java") and find_spec("jpmml_evaluator"), "Java: run .ci/servers")
    odd = [[name, "whole milk"] for name in ODD_NAMES] * 12
    baskets = [*ruletide.read(data / "groceries.csv"), *odd]
    snapshot = ruletide.mine(baskets, min_count=10, metrics=["conviction", "jaccard"])
    carts = [*baskets[:200], *([name, "unheard of"] for name in ODD_NAMES)]
    (tmp_path / "rules.pmml").write_text(snapshot.to_pmml())
    command = [sys.executable, Path(__file__).with_name("jpmml_reader.py"), tmp_path / "rules.pmml"]
    rules, scores = json.loads(subprocess.check_output(command, input=json.dumps(carts).encode()))
    expected = [
        [[*r.antecedent], [*r.consequent], r.support, r.confidence, r.lift, r.metrics["jaccard"]]
        for r in snapshot.rules
    ]
    assert len(expected) > 5000
    assert rules == expected
    for cart, (offer, confidence) in zip(map(set, carts), scores, strict=True):
        fitting = [rule for rule in rules if cart >= {*rule[0]} and not cart >= {*rule[1]}]
        assert confidence == max((rule[3] for rule in fitting), default=None)
        assert offer in ([rule[1] for rule in fitting if rule[3] == confidence] or [None])
    assert scores[200:] == [[["whole milk"], 1.0]] * len(ODD_NAMES)
