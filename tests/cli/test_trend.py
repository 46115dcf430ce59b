"""`ruletide trend`."""

import json
from pathlib import Path

import pytest


def dated(clock):
    """Tea on Sunday 1 March, and tea with jam on the 2nd and the 10th."""
    rows = [(1, "Tea", 1), (2, "Tea", 2), (2, "Jam", 2), (3, "Tea", 10), (3, "Jam", 10)]
    lines = [f"{order},{item},2026-03-{day:02}{clock}" for order, item, day in rows]
    Path("dated.csv").write_text("\n".join(["Order,Item,Date", *lines]))
    return "dated.csv"


def counts(result):
    return [point["count"] for point in json.loads(result.stdout)["points"]]


@pytest.mark.parametrize("clock", ["", " 09:30"])
def test_the_column_of_times_is_found(cli, clock):
    words = "trend", dated(clock), "jam", "--format", "json"
    assert counts(cli(*words)) == [0, 1, 0, 0, 0, 0, 0, 0, 0, 1]
    assert counts(cli(*words, "--step", "1w")) == [0, 1, 1]
    assert counts(cli(*words, "--step", "1w", "--origin", "2026-03-01")) == [1, 1]
    assert counts(cli(*words, "--step", 2)) == [1, 1]


def test_a_rule_as_a_table_and_as_csv(cli):
    words = "trend", dated(" 09:30"), "tea", "--consequent", "jam", "--step", "1w"
    lines = cli(*words, "--timezone", "Asia/Tokyo").stdout.splitlines()
    assert lines[0] == "Tea → Jam: in 2 of 3 baskets (Asia/Tokyo)"
    assert lines[3].split()[:7] == ["Mon", "2026-03-02", "1", "1", "1", "1.00", "100.0%"]
    cli(*words, "-o", "trend.csv")
    assert Path("trend.csv").read_text().splitlines()[2].endswith("Z,false,1,1,1.0,1,1,1.0,1.0")


def test_without_times_the_steps_are_of_baskets(cli, shop):
    result = cli("trend", shop, "jam", "--given", "bread", "--format", "json")
    assert counts(result) == [1] * 6 + [0] * 4
    assert "name a column with --time" in result.stderr
    assert "Did you mean 'bread'?" in cli("trend", shop, "braed").stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--step", "1h"], "use --time Date"),
        (["--step", "1ms", "--time", "Date"], "use a longer one, such as --step 1d"),
        (["-o", "trend.parquet"], "a table, JSON or CSV"),
        (["-o", "dated.csv"], "would overwrite the input"),
    ],
)
def test_refusals(cli, flags, words):
    assert words in cli("trend", dated(""), "tea", *flags, code=2).stderr


def test_steps_of_baskets_keep_the_files_order_unless_a_time_is_named(cli):
    Path("late.csv").write_text("Order,Item,Date\n1,jam,2026-03-09\n2,tea,2026-03-01")
    words = "trend", "late.csv", "jam", "--step", 1, "--format", "json"
    assert counts(cli(*words, "--tag", "weekday")) == [1, 0]
    assert counts(cli(*words, "--time", "Date")) == [0, 1]
