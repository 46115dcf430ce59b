"""The diary of a replay, the demo's news, and `ruletide compare`."""

import csv
import io
import json
import re
from pathlib import Path

import duckdb
import pytest
from seasonal_shop import SIZE, baskets, messages, stores

from ruletide.simulate import DEMO

ROSE = "galette sells more: in 50 of 200 baskets, up from 0 of 200."


@pytest.fixture
def replay(sales):
    return "mine", sales(baskets()), "--window", SIZE, "--changes"


def test_a_replay_is_a_diary(cli, replay):
    assert cli(*replay).stdout.splitlines() == [
        "News: each window of 200 baskets, against the one before",
        f"sale 600  {ROSE}",
        "sale 800  galette is back to usual, after selling more: in 0 of 200 baskets, "
        "against 0 of 200 before.",
        "1 story began, and 1 ended.",
        "To hear of each sooner, add a step with --every",
        "To list the rule changes, add --rules",
    ]


@pytest.mark.parametrize("flags", ["--rules", "--min-count 20", "--fdr 1"])
def test_a_flag_about_rules_adds_their_changes(cli, replay, flags):
    table = cli(*replay, *flags.split()).stdout
    assert re.search(r"(?m)^sale 600  .*\nSnapshot 3: .*\nrule +change", table)
    assert re.search(r"(?m)^galette → tea +appeared", table)
    assert "add --rules" not in table


def test_the_news_needs_no_rules(cli, replay, sales):
    assert ROSE in cli(*replay, "--max-patterns", 1, "--min-count", 1, code=1).stdout
    crowded = [[*basket, *map(str, range(40))] for basket in baskets()]
    sales(crowded)
    for flags in [], ["--no-rules"], ["--findings"]:
        result = cli(*replay, *flags)
        assert ROSE in result.stdout
        assert "Snapshot" not in result.stderr


def test_it_says_why_there_is_no_news(cli, sales):
    words = "mine", sales(baskets([False] * 2)), "--changes", "--every", 50
    assert "nothing moved" in cli(*words, "--window", 400).stdout
    assert "too short" in cli(*words, "--window", 2000).stdout


def test_with_no_rules_csv_and_parquet_hold_the_news(cli, replay):
    text = cli(*replay, "--no-rules", "--format", "csv").stdout
    rows = [(row["sequence"], row["kind"], row["was"]) for row in csv.DictReader(io.StringIO(text))]
    assert rows == [("3", "rose", ""), ("4", "ended", "rose")]
    cli(*replay, "--no-rules", "-o", "news.parquet")
    rows = duckdb.read_parquet("news.parquet").select("sequence, items, lasted").fetchall()
    assert rows == [(3, ["galette"], None), (4, ["galette"], False)]
    cli(*replay, "-o", "changes.parquet")
    changes = list(csv.DictReader(io.StringIO(cli(*replay, "--format", "csv").stdout)))
    kinds = duckdb.sql("SELECT kind FROM 'changes.parquet'").fetchall()
    assert kinds == [(row["kind"],) for row in changes] != []


def test_run_takes_recent_from_a_config_file(cli):
    Path("in.jsonl").write_bytes(b"\n".join(messages()))
    Path("run.toml").write_text(
        'window = 600\nevery = 200\nrecent = 100\nsink = ["news:out.jsonl"]'
    )
    cli("run", "in.jsonl", "--config", "run.toml", "--fdr", 0.01)
    [story] = json.loads(Path("out.jsonl").read_text().splitlines()[0])["news"]
    assert (story["after"]["count"], story["after"]["n_baskets"]) == (25, 100)


@pytest.mark.slow
def test_the_demo_tells_each_planted_habit_once(cli):
    diary, _, rules = cli("demo", "--rules").stdout.partition("\n\n")
    lines = [line for line in diary.splitlines()[1:] if "usual" not in line]
    for change, planted, told in zip(DEMO.changes(0), lines[::2], lines[1::2], strict=True):
        [first], [second] = change.antecedent, change.consequent
        more = "more" if change.kind == "strengthened" else "less"
        assert f"buy {first} now add {second} {more} often" in planted
        assert f"{first} and {second} go together {more}" in told
        assert change.day < int(told.split()[1]) <= change.day + 8
    assert "croissant → coffee" in rules


@pytest.fixture
def chain():
    rows = (f"{n},{b[-1][6:]},{item}\n" for n, b in enumerate(stores()) for item in b[:-1])
    Path("chain.csv").write_text("Order,Store,Item\n" + "".join(rows))
    return "compare", "chain.csv", "--given", "store=north"


def test_compare_says_what_sets_a_store_apart(cli, chain):
    assert "add --tag store" in cli(*chain, code=2).stderr
    assert "--given" in cli(*chain[:2], code=2).stderr
    words = *chain, "--tag", "store"
    assert cli(*words).stdout.splitlines()[1:] == [
        "rose  galette sells more here than in the rest: in 50 of 200 baskets, against 0 of 200."
    ]
    assert re.search(r"(?m)^galette → tea +appeared", cli(*words, "--rules").stdout)
    assert "Nothing sets" in cli(*words, "--exclude", "galette").stdout
    [row] = csv.DictReader(io.StringIO(cli(*words, "--format", "csv").stdout))
    assert (row["items"], row["count_after"]) == ('["galette"]', "50")
    cli(*words, "-o", "north.parquet")
    assert duckdb.read_parquet("north.parquet").select("kind").fetchall() == [("rose",)]
