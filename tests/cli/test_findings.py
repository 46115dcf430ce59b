"""When the command line shows findings, and how they look."""

import csv
import io
import json
import re
from pathlib import Path

import duckdb
import pytest
from planted_shop import as_json, mined, write_lines
from rich.cells import cell_len
from rich.console import Console

import ruletide
from ruletide import Finding, FindingList

VALUES = ["--price", "Price", "--customer", "Customer"]
ADVICE = "To list the rules, add "


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return write_lines(tmp_path_factory.mktemp("planted") / "sales.csv")


@pytest.fixture
def pairs(sales):
    """Thirty bundles, each of two items that sell only together."""
    return sales([[f"a{n}", f"b{n}"] for n in range(30)] * 40, "pairs.csv")


def rows_of(table):
    return [re.split(r"\s{2,}", line) for line in table.splitlines()]


def test_the_table_opens_with_findings(cli, planted):
    result = cli("mine", planted, *VALUES)
    title, *_, last = result.stdout.splitlines()
    assert title == f"Findings from {mined().n_baskets:,} baskets"
    assert last.startswith(ADVICE)
    assert not re.search("→|0 rules|itemset|card", result.stdout + result.stderr)

    figures = {row[0]: row[1:] for row in rows_of(result.stdout)}
    gin = next(each for each in mined().findings if "gin" in each.items)
    count, ratio, share, customers, money = figures[" + ".join(gin.antecedent + gin.consequent)]
    assert (count, customers) == (f"{gin.count:,}", f"{gin.customers:,}")
    shown = float(ratio), float(share.rstrip("%")) / 100, float(money.replace(",", ""))
    assert shown == pytest.approx((gin.ratio, gin.confidence, gin.extra_amount), rel=0.05)
    [pasta] = [each for each in mined().findings if each.kind == "substitutes"]
    together, by_chance, _ = figures[" or ".join(pasta.antecedent + pasta.consequent)]
    assert (int(together), int(by_chance)) == (pasta.count, round(pasta.expected))


@pytest.mark.slow
@pytest.mark.parametrize(
    "baskets",
    [
        [["gin", "tonic"], ["tea", "jam"], ["bun"]] * 100,
        [[f"a{n}", f"b{n}"] for n in range(150)] * 12,
        [["gin", "tonic"], ["gin"], ["tonic"]] * 40 + [[f"a{n}", f"b{n % 7}"] for n in range(999)],
        [["tea", "jam"], ["tea"], ["tea"], ["jam"], ["jam"]],
        [[f"i{n}" for n in range(40)]] * 20,
    ],
    ids=["common", "rare", "weak", "tiny", "dense"],
)
def test_the_last_line_has_flags_that_list_rules(cli, sales, baskets):
    last = cli("mine", file := sales(baskets)).stdout.splitlines()[-1]
    assert last.startswith(ADVICE)
    assert "→" in cli("mine", file, *last.removeprefix(ADVICE).split()).stdout


def test_a_small_shop_is_told_so(cli, shop):
    hint = ruletide.mine(ruletide.read(shop), findings=True).findings_hint
    assert cli("mine", shop).stdout.splitlines()[1] == hint
    assert hint in cli("mine", shop, "--findings", "--format", "csv").stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        "--min-count 5",
        "--min-confidence 0.5",
        "--consequent b1",
        "--containing b1",
        "--sort-by lift",
        "--top-k 3",
        "--metric leverage",
        "--no-rules",
        "--rules",
    ],
)
def test_a_flag_about_rules_gives_their_table_after_any_findings(cli, pairs, flags):
    rules = cli("mine", pairs, *flags.split()).stdout
    assert rules == cli("mine", pairs, *flags.split(), "--no-findings").stdout
    assert re.match(r"\d+ (rule|itemset)", rules)
    both = cli("mine", pairs, *flags.split(), "--findings").stdout
    assert both.startswith("Findings from 1,200 baskets\n\nBought together")
    assert both.endswith("\n\n" + rules)


@pytest.mark.parametrize(
    ("words", "n_rows"),
    [
        ("pairs.csv", 25),
        ("--findings pairs.csv", 30),
        ("--findings 1 pairs.csv", 1),
        ("pairs.csv --findings=27", 27),
        ("pairs.csv --rows 3", 3),
        ("pairs.csv --limit 4", 4),
        ("pairs.csv --rows 0", 30),
        ("pairs.csv --findings 0", 0),
        ("pairs.csv --findings --no-findings", 0),
        ("pairs.csv --exclude --findings", 25),
    ],
)
def test_how_many_are_shown(cli, pairs, words, n_rows):
    table = cli("mine", *words.split()).stdout
    assert table.count(" + ") == n_rows
    assert ("(--rows 0 shows all)" in table) == (n_rows in (3, 4, 25))


def test_a_bad_number_is_refused(cli, pairs):
    assert "--findings can't be '-1'" in cli("mine", pairs, "--findings", "-1", code=2).stderr


@pytest.mark.slow
def test_exports_have_findings_only_if_typed(cli, planted):
    for name in "json", "csv":
        assert "bundle" not in cli("mine", planted, "--format", name).stdout
    words = "mine", planted, *VALUES, "--findings"
    document = json.loads(cli(*words, "--format", "json").stdout)
    assert document["findings"] == as_json(mined().findings)
    assert document["rules"]
    assert cli(*words, "--format", "csv").stdout == mined().to_csv()
    assert cli(*words, "--limit", 1, "--format", "csv").stdout == mined(findings=1).to_csv()
    cli(*words, "--output", "found.parquet")
    assert duckdb.read_parquet("found.parquet").pl().to_dicts() == document["findings"]


@pytest.mark.slow
def test_the_page_is_the_same_with_findings(cli, pairs):
    words = "mine", pairs, "--format", "html"
    assert cli(*words, "--findings").stdout == cli(*words).stdout


@pytest.mark.slow
@pytest.mark.parametrize("output", ["out.txt", "out.csv", "out.json"])
def test_refused_rules_leave_the_findings(cli, pairs, output):
    result = cli("mine", pairs, "--findings", "--max-patterns", 5, "--output", output, code=2)
    assert re.search("Error: more than 5 .* Raise --min-support", result.stderr)
    assert "b29" in Path(output).read_text()


@pytest.mark.slow
def test_each_window_and_group_has_its_own(cli, planted):
    words = "mine", planted, "--window", 2000, "--tag", "store", "--by", "store"
    result = cli(*words)
    titles = re.findall(r"Snapshot (\d): Findings from .* in the group (\d)", result.stdout)
    assert titles[:4] == [("1", "0"), ("1", "1"), ("2", "0"), ("2", "1")]
    assert result.stdout.count(ADVICE) == 1
    assert "Snapshot" not in result.stderr
    rows = csv.DictReader(io.StringIO(cli(*words, "--findings", "--format", "csv").stdout))
    assert [(row["sequence"], row["group"]) for row in rows if "gin" in row["items"]] == titles[:4]
    assert "Findings" not in cli(*words, "--changes").stdout


@pytest.mark.slow
def test_across_keeps_the_opening_table(cli, pairs):
    groups = [f"{side}{n},{side if n < 2 else 'rest'}\n" for side in "ab" for n in range(30)]
    Path("groups.csv").write_text("product,aisle\n" + "".join(groups))
    flags = "--taxonomy", "groups.csv", "--level", "product", "--across", "aisle"
    shown = re.findall(r"(?m)^\w(\d+) \+ ", cli("mine", pairs, *flags).stdout)
    assert sorted(shown) == ["0", "1"]


@pytest.mark.slow
def test_columns_of_money_and_customers_are_pointed_out(cli, planted):
    assert "--price Price and --customer Customer would add" in cli("mine", planted).stderr
    assert "--price" not in cli("mine", planted, *VALUES[:2]).stderr
    for flags in VALUES, ["--rules"], ["--format", "json"]:
        assert "would add" not in cli("mine", planted, *flags).stderr


@pytest.mark.slow
def test_a_config_file_takes_a_switch_or_a_number(cli, pairs):
    for value, n_found in ("true", 30), ("1", 1), ("false", 0):
        Path("run.toml").write_text(f'source = "{pairs}"\nwindow = 1200\nfindings = {value}\n')
        cli("run", "--config", "run.toml", "--sink", f"{value}.jsonl")
        line = Path(f"{value}.jsonl").read_text()
        assert len(json.loads(line).get("findings", [])) == n_found


@pytest.mark.slow
def test_the_demo_shows_findings_below_the_news(cli):
    report = cli("demo", "--days", 7).stdout
    assert re.match(r"News from .*\nNone yet. .* day 15.\n\nFindings from ", report)
    assert "extra sales" in report
    assert report.endswith(f"{ADVICE}--rules\n")
    assert "Findings" not in cli("demo", "--days", 1, "--rules").stdout


@pytest.mark.parametrize("width", [66, 80, 120])
def test_long_names_and_families_fit_the_terminal(width):
    first, second = "GREEN REGENCY TEACUP AND SAUCER 抹茶", "[red]ROSES + REGENCY\x1b TEACUP SAUCER"
    items = first, second, *(f"PINK REGENCY TEACUP AND SAUCER {n}" for n in range(7))
    found = Finding("bundle", items, (first,), (second,), 1768, 0.999, 80, 22.1, 0, 321, 3e4, 12345)
    console = Console(file=io.StringIO(), width=width)
    console.print(FindingList([found]), crop=False)
    lines = console.file.getvalue().split("\n\n")[0].splitlines()
    assert max(map(cell_len, lines)) <= width
    assert lines[3].split()[-5:] == ["1,768", "22", ">99%", "321", "12,345"]
    assert cell_len(lines[3]) == len(lines[2])
    text = " ".join(" ".join([lines[3].split("1,768")[0], *lines[4:]]).split())
    pair, others = text.split(" (")
    assert pair == rf'{first} + "[red]ROSES + REGENCY\x1b TEACUP SAUCER"'
    assert others.count("PINK") + int(re.search(r"\+ (\d) more\)", others)[1]) == 7
