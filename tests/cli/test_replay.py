"""Windows over a file, the changes between them, `diff` and the demo."""

import csv
import io
import json
import random
import re
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest

from ruletide.simulate import Cafe

WEEKS = "--time", "Time", "--window", "7d"


def records(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture(scope="module")
def events():
    return list(Cafe(baskets_per_day=200).events(21))


@pytest.fixture
def cafe(events):
    lines = [f"{sale.id},{sale.time},{item}\n" for sale in events for item in sale.items]
    Path("cafe.csv").write_text("Order,Time,Item\n" + "".join(lines))
    random.Random(0).shuffle(lines)
    Path("shuffled.csv").write_text("Order,Time,Item\n" + "".join(lines))
    return "cafe.csv"


def test_a_shuffled_file_replays_as_the_sorted_one(cli, cafe, events):
    flags = *WEEKS, "--every", "1d", "--changes", "--format", "json"
    lines = cli("mine", "shuffled.csv", *flags).stdout
    assert lines == cli("mine", cafe, *flags).stdout

    snapshots = [json.loads(line) for line in lines.splitlines()]
    assert [snapshot["sequence"] for snapshot in snapshots] == list(range(1, 22))
    for day, snapshot in enumerate(snapshots):
        last = events[0].time.date() + timedelta(day)
        week = [set(sale.items) for sale in events if 0 <= (last - sale.time.date()).days < 7]
        rule = snapshot["rules"][0]
        assert snapshot["n_baskets"] == len(week)
        assert rule["count"] == sum({*rule["antecedent"], *rule["consequent"]} <= b for b in week)


@pytest.mark.parametrize(
    ("flags", "sizes"),
    [
        ("--window 4", [4, 4, 2]),
        ("--window 6 --every 2", [6, 6, 6]),
        ("--every 4", [4, 8, 10]),
        ("--window all --every 5", [5, 10]),
        ("--window all", [10]),
    ],
)
def test_the_flags_choose_the_kind_of_window(cli, shop, flags, sizes):
    lines = cli("mine", shop, *flags.split(), "--format", "json").stdout.splitlines()
    assert [json.loads(line)["n_baskets"] for line in lines] == sizes


def test_csv_says_which_window_a_row_is_from(cli, cafe):
    flags = "--timezone", "Asia/Tokyo", "--origin", "2026-01-12", "--limit", 2, "--format", "csv"
    rows = records(cli("mine", cafe, *WEEKS, *flags).stdout)
    assert list(rows[0])[:4] == ["sequence", "start", "end", "antecedent"]
    assert Counter((row["sequence"], row["start"], row["end"]) for row in rows) == {
        (str(n), f"2026-01-{day:02}T00:00:00+09:00", f"2026-01-{day + 7}T00:00:00+09:00"): 2
        for n, day in [(1, 5), (2, 12), (3, 19)]
    }


def test_the_planted_change_is_shown(cli, cafe):
    table = cli("mine", cafe, *WEEKS, "--changes", "--rules").stdout
    before, _, third_week = table.partition("Snapshot 3: ")
    assert "marshmallows" not in before
    assert re.search(r"^hot chocolate → marshmallows +appeared +0.\d+ → 0.\d+ ", third_week, re.M)

    rows = records(cli("mine", cafe, *WEEKS, "--changes", "--format", "csv").stdout)
    found = [(row["sequence"], row["antecedent"], row["consequent"], row["kind"]) for row in rows]
    assert ("3", '["hot chocolate"]', '["marshmallows"]', "appeared") in found


def test_csv_of_no_changes_still_has_its_header(cli, shop):
    text = cli("mine", shop, "--window", 10, "--changes", "--format", "csv").stdout
    assert re.fullmatch(r"sequence,start,end,antecedent,consequent,kind,.*,q_value\n", text)


def test_a_window_that_fails_is_reported_and_the_rest_go_on(cli, sales):
    file = sales([list("abcdefgh"), ["a", "b"]])
    flags = "--window", 1, "--min-count", 1, "--max-patterns", 10, "--format", "csv"
    result = cli("mine", file, *flags, code=1)
    assert re.search(r"Snapshot 1 failed: .* raise --max-patterns", result.stderr)
    assert "1 of 2 snapshots failed" in result.stderr
    assert [row["sequence"] for row in records(result.stdout)] == ["2", "2"]


@pytest.fixture
def saved(cli, sales):
    """`a → b` weakens from 90% to 60%, `c → d` barely moves, and `e → f` comes from nowhere."""
    for name, ab, cd, ef in ("old", 90, 80, 0), ("new", 60, 81, 20):
        baskets = [["a", "b"]] * ab + [["a"]] * (100 - ab) + [["c", "d"]] * cd
        baskets += [["c"]] * (100 - cd) + [["e", "f"]] * ef + [["f"]] * 30
        cli("mine", sales(baskets), "-o", f"{name}.json")
    return "old.json", "new.json"


def test_diff_shows_what_it_cannot_know_as_unknown(cli, saved):
    _, weakened, appeared = (
        re.split("  +", row) for row in cli("diff", *saved).stdout.splitlines()
    )
    assert weakened[:4] == ["a → b", "weakened", "0.90 → 0.60", "90 → 60"]
    assert appeared == ["e → f", "appeared", "unknown → 1.00", "unknown → 20", "unknown"]

    row = records(cli("diff", *saved, "--format", "csv").stdout)[1]
    assert (row["count_before"], row["count_after"], row["p_value"]) == ("", "20", "")
    change = json.loads(cli("diff", *saved, "--format", "json").stdout)["changes"][1]
    assert (change["before"]["count"], change["after"]["count"]) == (None, 20)


def test_diff_can_be_stricter_or_show_all(cli, saved):
    assert "c → d" not in cli("diff", *saved).stdout
    assert "c → d" in cli("diff", *saved, "--all").stdout
    assert "a → b" not in cli("diff", *saved, "--fdr", "1e-12").stdout
    assert cli("diff", saved[0], saved[0]).stdout == "No changes.\n"


def test_diff_takes_the_last_of_several_and_reads_indented_json(cli, saved):
    old, new = (Path(name).read_text() for name in saved)
    Path("both.jsonl").write_text(old + new + "\n")
    result = cli("diff", "-", "both.jsonl", stdin=json.dumps(json.loads(old), indent=2))
    assert result.stdout == cli("diff", *saved).stdout
    assert result.stderr.count("taking the last") == 1


def test_diff_refuses_what_holds_no_rules(cli, shop):
    cli("mine", shop, "--no-rules", "-o", "itemsets.json")
    assert "made with --no-rules" in cli("diff", "itemsets.json", "itemsets.json", code=2).stderr
    assert f"{shop}: this is not a snapshot" in cli("diff", shop, shop, code=2).stderr
    assert "can't read none" in cli("diff", "none", shop, code=2).stderr


def test_the_demo_takes_a_seed_and_query_options(cli):
    words = "demo", "--days", 2, "--rules", "--limit", 3
    first, second = (cli(*words, "--seed", n).stdout for n in (1, 2))
    assert re.search(r"\b3 of \d+ rules and", first)
    assert "from 2,000 baskets" in first
    assert first != second
    assert "--speed must be" in cli("demo", "--speed", 0, code=2).stderr


def test_an_empty_window_has_a_hint_that_is_not_in_its_snapshot(cli, sales):
    file = sales([["a", "b"], ["a"]] * 2 + [["a", "b"]] * 2 + [["a", "b"], ["a"]])
    words = "mine", file, "--window", 2, "--min-count", 2
    hint = r"Snapshot (\d): Nothing reaches a count of 2; --min-support 0.5 \(--min-count 1\) would"
    assert re.findall(hint, cli(*words).stderr) == ["1", "2", "4"]
    as_json = cli(*words, "--format", "json")
    assert re.findall(hint, as_json.stderr) == ["1", "4"]
    assert "hint" not in as_json.stdout


def test_run_logs_a_hint_when_boundaries_turn_empty(cli):
    baskets = [["a", "b"], ["a"]] * 2 + [["a", "b"]] * 2 + [["a", "b"], ["a"]]
    Path("in.jsonl").write_text("".join(json.dumps({"items": each}) + "\n" for each in baskets))
    result = cli("run", "in.jsonl", "--window", 2, "--min-count", 2, "--sink", "out.jsonl")
    assert re.findall(r"Boundary (\d): Nothing reaches .*--min-count 1", result.stderr) == [
        "1",
        "4",
    ]
    assert "hint" not in Path("out.jsonl").read_text()


def test_a_window_of_time_finds_an_evident_column_or_says_that_it_needs_one(cli, cafe, shop):
    assert cli("mine", cafe, "--window", "7d").stdout == cli("mine", cafe, *WEEKS).stdout
    assert "--time" in cli("mine", shop, "--window", "7d", code=2).stderr


@pytest.mark.parametrize("window", ["all", "2", "1d"])
def test_time_tags_are_on_the_clock_of_timezone_as_in_run(cli, window):
    days = [3, 2, 4] if window == "2" else [2, 3, 4]  # a count window goes by arrival
    lines = (json.dumps({"time": f"2026-03-0{day}T20:00Z", "items": ["tea"]}) for day in days)
    Path("in.jsonl").write_text("\n".join(lines) + "\n")
    words = (
        "in.jsonl",
        "--window",
        window,
        "--tag",
        "weekday",
        "--timezone",
        "Asia/Tokyo",
        "--min-count",
        1,
    )
    cli("mine", *words, "--output", "mined.jsonl")
    cli("run", *words, "--sink", "ran.jsonl")
    mined, ran = (
        [json.loads(line)["itemsets"] for line in Path(name).read_text().splitlines()]
        for name in ("mined.jsonl", "ran.jsonl")
    )
    assert mined == ran
    tags = {item for itemsets in mined for each in itemsets for item in each["items"]} - {"tea"}
    assert tags == {"weekday=Tuesday", "weekday=Wednesday", "weekday=Thursday"}
