"""Items, tags and groups that are named on the command line."""

import json
from pathlib import Path

import pytest

WINDOWS = pytest.mark.parametrize("window", [[], ["--window", 2]], ids=["once", "replay"])


@pytest.fixture
def mine(cli):
    rows = "1,latte,North\n1,bun,North\n2,latte,South\n2,jam,South\n"
    Path("stores.csv").write_text(f"Order,Item,Store\n{rows}")
    return lambda *words, **more: cli("mine", "stores.csv", "--min-count", 1, *words, **more)


@WINDOWS
@pytest.mark.parametrize("option", ["exclude", "given", "antecedent", "consequent"])
def test_an_item_that_no_basket_holds(mine, option, window):
    note = f"No basket holds 'lattes', which --{option} names. Did you mean 'latte'?"
    assert mine(f"--{option}", "lattes", *window).stderr.count(note) == 1
    assert "No basket" not in mine(f"--{option}", "LATTE ", *window).stderr


@WINDOWS
def test_by_names_a_tag_in_any_case(mine, window):
    lines = mine("--tag", "Store", "--by", "store", "--format", "json", *window).stdout.splitlines()
    assert [json.loads(line)["group"] for line in lines] == ["North", "South"]
    assert "--tag Store" in mine("--by", "Store", *window, code=2).stderr


@WINDOWS
def test_by_with_one_store_given(mine, window):
    flags = "--tag", "Store", "--by", "Store", "--given", "store=north", "--format", "json"
    snapshot = json.loads(mine(*flags, *window).stdout)
    assert (snapshot["group"], snapshot["n_baskets"], len(snapshot["rules"])) == ("North", 1, 2)


def test_a_saved_group_must_be_chosen(cli, mine):
    mine("--tag", "Store", "--by", "Store", "-o", "r.json")
    for command in ("recommend", "r.json", "latte"), ("diff", "r.json", "r.json"):
        assert "--group: North, South" in cli(*command, code=2).stderr
        assert "did you mean 'North'" in cli(*command, "--group", "north", code=2).stderr
        cli(*command, "--group", "North")
    result = cli("recommend", "r.json", "LATTE", "Buns", "--group", "North", "--format", "json")
    assert [offer["item"] for offer in json.loads(result.stdout)["recommendations"]] == ["bun"]
    assert result.stderr == "Not in this snapshot: Buns. Did you mean 'bun'?\n"


def test_a_sink_of_changes_takes_fdr(cli):
    baskets = [["a", "b"]] * 2 + [["a", "c"]] * 2
    Path("in.jsonl").write_text("".join(json.dumps({"items": each}) + "\n" for each in baskets))
    flags = "--window", 2, "--min-count", 1, "--fdr", 1, "--sink", "changes:out.jsonl"
    cli("run", "in.jsonl", *flags)
    assert "vanished" in Path("out.jsonl").read_text()
