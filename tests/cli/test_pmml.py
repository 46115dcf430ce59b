"""`--format pmml`, and what it refuses."""

from pathlib import Path

import pytest
from pmml_kit import read_models

import ruletide


def test_the_name_or_the_format_gives_the_librarys_document(cli, shop):
    cli("mine", shop, "-o", "rules.pmml")
    expected = ruletide.mine(ruletide.read(shop)).to_pmml()
    assert Path("rules.pmml").read_text() == expected
    assert cli("mine", shop, "--no-findings", "--format", "pmml").stdout == expected
    assert [rule[:2] for rule in read_models(expected)[0].rules] == [
        (("jam",), ("bread",)),
        (("bread",), ("jam",)),
    ]


def test_each_group_is_a_model_of_its_name(cli):
    miner = ruletide.Miner()
    miner.add_many([["tea", "jam", 'shop=<"é">'], ["tea", "bun", "shop=south"]] * 5)
    miner.save("state")
    models = read_models(cli("snapshot", "state", "--by", "shop", "--format", "pmml").stdout)
    assert {model.attributes["modelName"]: model.rules[0][:2] for model in models} == {
        '<"é">': (("jam",), ("tea",)),
        "south": (("bun",), ("tea",)),
    }


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("mine sales.csv --findings", "PMML holds rules or itemsets, and not --findings"),
        ("mine sales.csv --window 5", "PMML holds the rules of one window"),
        ("mine sales.csv --window 5 --changes", "PMML holds the rules of one window"),
        ("compare sales.csv --given jam", "and not a comparison"),
        ("diff rules.json rules.json", "and not their changes"),
        ("mine bell.csv", "XML forbids the character U+0007; leave it out with --exclude"),
    ],
)
def test_what_pmml_cannot_hold_is_refused_and_nothing_is_written(cli, shop, sales, words, message):
    cli("mine", shop, "-o", "rules.json")
    sales([["tea", "ja\am"]] * 5, "bell.csv")
    result = cli(*words.split(), "--format", "pmml", code=2)
    assert message in " ".join(result.stderr.split())
    assert result.stdout == ""
    cli(*words.split(), "-o", "rules.pmml", code=2)
    assert not Path("rules.pmml").exists()
