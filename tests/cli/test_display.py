"""What the tables show, and hide."""

import csv
import io
import json
from collections import Counter

import pytest
from rich.cells import cell_len
from rich.console import Console

import ruletide
from ruletide.results.display import RowLimit, snapshot_table
from ruletide.simulate import Cafe

HOSTILE = {
    "[bold red]sale[/]": "[bold red]sale[/]",
    "[/nothing]": "[/nothing]",
    ":pizza:": ":pizza:",
    "\x1b]0;title\x07\x1b[2J": r"\x1b]0;title\x07\x1b[2J",
    "\x9b31m": r"\x9b31m",
    "two\nlines": r"two\nlines",
    "\u202eevil": r"\u202eevil",
    "salt, pepper": '"salt, pepper"',
    "=1+1": "=1+1",
    "抹茶": "抹茶",
}


def render(table, width=200):
    console = Console(file=io.StringIO(), width=width)
    console.print(table, crop=False)
    return console.file.getvalue()


@pytest.mark.parametrize("width", [200, 70], ids=["fits", "wraps"])
@pytest.mark.parametrize("rules", [True, False])
def test_an_items_name_stays_text(width, rules):
    baskets = [[name, "tea"] for name in [*HOSTILE, "long " * 12 + "name"]]
    text = render(snapshot_table(ruletide.mine(baskets, min_count=1, rules=rules)), width)
    assert all(shown in text for shown in HOSTILE.values())
    assert text.replace("\n", "").isprintable()
    assert max(map(cell_len, text.splitlines())) <= width
    assert text.count("long") == (12 if rules else 24)


def test_hostile_names_through_each_format(cli, sales):
    words = "mine", sales([name, "tea"] for name in HOSTILE), "--min-count", 1, "--exact-labels"
    _, *lines = cli(*words).stdout.splitlines()
    assert len(lines) == len(HOSTILE) + 1
    assert len(set(map(cell_len, lines))) == 1
    rows = csv.DictReader(io.StringIO(cli(*words, "--format", "csv").stdout))
    assert {json.loads(row["antecedent"])[0] for row in rows} == HOSTILE.keys()


def test_an_error_does_not_pass_on_escape_codes(cli):
    assert r"can't read \x1b[2J.csv" in cli("mine", "\x1b[2J.csv", code=2).stderr


def test_a_pipe_gets_each_rule_whole_on_one_line(cli, sales):
    name = "very " * 100 + "long"
    assert f"  {name} → tea  " in cli("mine", sales([[name, "tea"]] * 5), "--rules").stdout


@pytest.mark.parametrize("rows", [1, 5, 30, 100])
def test_rules_that_do_not_fit_leave_the_best_of_each_consequent(rows):
    snapshot = ruletide.mine(Cafe().days(2), min_count=5)
    seen, places = Counter(), {}
    for rank, rule in enumerate(snapshot.rules, 1):
        seen[rule.consequent] += 1
        places[rank] = seen[rule.consequent]
    expected = sorted(sorted(places, key=places.get)[:rows])

    _, _, *lines, note = render(snapshot_table(snapshot, RowLimit(rows, "Ask."))).splitlines()
    assert [int(line.split()[0]) for line in lines] == expected
    whose = "each consequent" if rows >= len(seen) else f"{rows} of {len(seen)} consequents"
    assert note.endswith(f"for {whose}; {len(snapshot.rules) - rows} more are hidden. Ask.")


@pytest.mark.parametrize(
    ("flags", "shown", "hidden"),
    [("", 50, True), ("--rows 7", 7, True), ("--rows 0", 180, False), ("--limit 70", 70, False)],
)
def test_how_many_rows_a_table_shows(cli, sales, flags, shown, hidden):
    table = cli("mine", sales([list("abcde")] * 5), "--rules", *flags.split()).stdout
    assert table.count("→") == shown
    assert (f"{180 - shown} more are hidden. --rows 0 shows all" in table) == hidden


def test_a_small_support_does_not_show_as_zero():
    snapshot = ruletide.mine([["a", "b"]] + [[]] * 49_999, min_count=1, metrics="conviction")
    numbers = render(snapshot_table(snapshot)).splitlines()[2].split()[-4:]
    assert numbers == ["0.000020", "1.000", "50,000.000", "inf"]


def test_an_empty_snapshot_shows_its_hint():
    assert render(snapshot_table(ruletide.mine([]))).endswith("\nThere are no baskets.\n")


def test_money_has_two_decimals_and_customers_none():
    miner = ruletide.Miner(min_count=1, metrics=["amount", "customers"])
    miner.add(["tea", "jam"], amounts=[1234, 0.5], customer="c1")
    assert str(miner.snapshot()).split()[-2:] == ["1,234.50", "1"]
