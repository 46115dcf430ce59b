"""One snapshot from a file: its rules, formats, plugins and failures."""

import csv
import io
import json
import re
from pathlib import Path

import pytest

import ruletide
from ruletide.hooks.registry import Registry

BAKERY = ["--basket", "TransactionNo", "--item", "Items", "--tag", "Daypart"]
BAKERY += ["--min-support", "0.03", "--min-confidence", "0.5"]
PUBLISHED = {
    1: ("Soup → Daypart=Afternoon", 0.032647, 0.947853),
    2: ("Coffee, Sandwich → Daypart=Afternoon", 0.033492, 0.875691),
    12: ("Medialuna → Coffee", 0.035182, 0.569231),
    13: ("Hot chocolate → Daypart=Afternoon", 0.033069, 0.567029),
    14: ("Daypart=Morning, Pastry → Coffee", 0.033492, 0.554196),
    18: ("Sandwich → Coffee", 0.038246, 0.532353),
    22: ("Daypart=Morning → Coffee", 0.223244, 0.514989),
    23: ("Bread → Daypart=Afternoon", 0.164395, 0.502422),
}
SURPRISE = '''
import ruletide

@ruletide.metric
def surprise(r: ruletide.RuleCounts):
    """Baskets above what chance predicts."""
    chance = r.antecedent_count * r.consequent_count / r.n
    return (r.count - chance) * r.settings.get("scale", 1)

@ruletide.hookimpl
def ruletide_metrics():
    return [surprise]
'''


def cells(table):
    return [re.split(r"  +", line.strip()) for line in table.splitlines()]


@pytest.mark.parametrize("algorithm", Registry().algorithms)
def test_the_bakery_gives_the_published_rules(cli, data, algorithm):
    words = "mine", data / "Bakery.csv", *BAKERY, "--algorithm", algorithm
    shown = cli(*words)
    title, _header, *rows = cells(shown.stdout)
    rules = json.loads(cli(*words, "--format", "json").stdout)["rules"]

    assert title == ["23 rules and 44 itemsets from 9,465 baskets"]
    assert "Read 20,507 rows into 9,465 baskets." in shown.stderr
    assert [row[0] for row in rows] == [str(rank) for rank in range(1, 24)]
    for rank, (rule, support, confidence) in PUBLISHED.items():
        row, exact = rows[rank - 1], rules[rank - 1]
        assert (row[1], row[3], row[4]) == (rule, f"{support:.3f}", f"{confidence:.3f}")
        assert (round(exact["support"], 6), round(exact["confidence"], 6)) == (support, confidence)


def test_each_format_holds_the_same_rules(cli, shop):
    assert cli("mine", shop, "--rules").stdout == (
        "2 rules and 3 itemsets from 10 baskets\n"
        "#  rule         count  support  confidence   lift\n"
        "1  jam → bread      6    0.600       1.000  1.250\n"
        "2  bread → jam      6    0.600       0.750  1.250\n"
    )
    assert cli("mine", shop, "--format", "csv").stdout == (
        "antecedent,consequent,count,support,confidence,lift\n"
        '"[""jam""]","[""bread""]",6,0.6,1.0,1.25\n'
        '"[""bread""]","[""jam""]",6,0.6,0.75,1.25\n'
    )
    loaded = ruletide.Snapshot.from_json(cli("mine", shop, "--format", "json").stdout)
    assert loaded == ruletide.mine(ruletide.read(shop))


def test_no_rules_gives_the_itemsets(cli, shop):
    assert cells(cli("mine", shop, "--no-rules").stdout)[1:] == [
        ["items", "count", "support"],
        ["bread", "8", "0.800"],
        ["bread, jam", "6", "0.600"],
        ["jam", "6", "0.600"],
    ]
    assert cli("mine", shop, "--no-rules", "--format", "csv").stdout.startswith("items,count,")


def test_a_share_is_exact_for_the_digits_typed(cli, shop):
    assert cli("mine", shop, "--min-confidence", "0.75").stdout.startswith("2 rules")
    assert cli("mine", shop, "--min-confidence", f"0.75{'0' * 20}1").stdout.startswith("1 rule ")


def test_stdin_and_several_files(cli, shop, sales):
    assert cli("mine", "-", stdin=Path(shop).read_bytes()).stdout == cli("mine", shop).stdout
    more = sales([[]] * 10 + [["tea"]] * 5, "more.csv")
    assert "from 15 baskets" in cli("mine", shop, more).stdout


def test_a_plugins_metric_filters_sorts_and_takes_settings(cli, sales):
    Path("surprise.py").write_text(SURPRISE)
    file = sales([["a", "b"]] * 5 + [["c", "d"]] * 9 + [["c"]] + [["e", "f"]] * 2 + [["g"]] * 3)
    words = "mine", file, "--min-count", 1, "--plugin", "surprise.py", "--format", "csv"

    def found(*more):
        rows = csv.DictReader(io.StringIO(cli(*words, *more).stdout))
        return [(json.loads(row["antecedent"])[0], float(row["surprise"])) for row in rows]

    best_first = [("c", 4.5), ("d", 4.5), ("a", 3.75), ("b", 3.75), ("e", 1.8), ("f", 1.8)]
    assert found("--sort-by", "surprise") == best_first
    assert found("--where", "surprise > 2", "--where", "surprise < 4") == best_first[2:4]
    assert found("--metric", "surprise", "--setting", "surprise.scale=2")[0] == ("d", 9)


def test_plugins_lists_who_gives_what(cli):
    Path("surprise.py").write_text(SURPRISE)
    rows = cells(cli("plugins", "--plugin", "surprise.py").stdout)
    assert ["surprise", "surprise.py", "higher", "Baskets above what chance predicts."] in rows
    assert ["apriori", "ruletide.builtin.algorithms"] in [row[:2] for row in rows]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--min-support 5", "--min-support is a share of the baskets, .* use --min-count"),
        ("--limit -1", "--limit can't be -1"),
        ("--min-length 3 --max-length 2", "--min-length 3 is above --max-length 2"),
        ("--where min_count>>3", "--where: can't read 'min_count>>3'"),
        ("--metric lif", "did you mean 'lift'"),
        ("--algorithm none", "no algorithm 'none'"),
        ("--encoding none", "no text encoding"),
        ("--plugin none.py", "not a .py file that exists"),
        ("--setting lift=1", "takes metric.key=value"),
        ("--window 10 --every 0", "--every must be above zero"),
        ("--window 10 --metric lif", "did you mean 'lift'"),
        ("--window all --changes", "needs --window SIZE or --every"),
        ("--recent 5", "--recent needs --window"),
        ("--window 10 --every 2 --recent 10", "--recent is tested against the rest"),
        ("--window 10 --changes --fdr 2", "--fdr is a share"),
        ("--window 10 --fdr 0.1", "--fdr needs --changes"),
        ("--rows -1", "--rows takes"),
        ("--output no/folder.csv", "can't write --output 'no/folder.csv'"),
        ("--output rules.doc", "which --format"),
        ("--layout wide", "wide"),
        ("", "can't read missing.csv"),
    ],
)
def test_bad_usage_is_refused_before_the_file_is_read(cli, flags, message):
    result = cli("mine", "missing.csv", *flags.split(), code=2)
    assert re.search(message, result.stderr)
    assert not result.stdout


def test_advice_is_for_the_command_line_alone(cli, shop):
    refusal = cli("mine", shop, "--max-patterns", 1, code=2).stderr
    assert "more than 1 itemsets qualify" in refusal
    assert "raise --max-patterns" in refusal
    Path("latin.csv").write_bytes("Order,Item\n1,café\n".encode("cp1252"))
    assert "--encoding cp1252 for Excel" in cli("mine", "latin.csv", code=2).stderr


def test_a_failure_exits_1_with_a_traceback_only_on_request(cli, shop):
    Path("broken.py").write_text("1 / 0")
    plain = cli("mine", shop, "--plugin", "broken.py", code=1).stderr
    assert "'broken.py' failed: ZeroDivisionError" in plain
    assert "Traceback" not in plain
    assert "Traceback" in cli("mine", shop, "--plugin", "broken.py", "--debug", code=1).stderr


@pytest.mark.parametrize(("name", "format"), [("o.CSV", "csv"), ("o.json", "json"), ("o", "table")])
def test_the_outputs_name_gives_its_format(cli, shop, name, format):
    assert not cli("mine", shop, "--output", name).stdout
    assert Path(name).read_text("utf-8") == cli("mine", shop, "--format", format).stdout


def test_a_file_is_replaced_only_by_a_whole_result(cli, shop):
    kept, link = Path("kept.csv"), Path("link.csv")
    kept.write_text("yesterday")
    kept.chmod(0o600)
    link.symlink_to(kept)
    cli("mine", shop, "-o", link, "--max-patterns", 1, code=2)
    cli("mine", shop, "-o", link, "--max-patterns", 1, "--window", 5, code=1)
    assert kept.read_text() == "yesterday"
    assert sorted(path.name for path in Path().iterdir()) == ["kept.csv", "link.csv", shop]

    cli("mine", shop, "-o", link)
    assert kept.read_text().startswith("antecedent,")
    assert kept.stat().st_mode & 0o777 == 0o600


def test_the_input_is_never_overwritten(cli, shop):
    assert "would overwrite the input" in cli("mine", shop, "-o", f"./{shop}", code=2).stderr
    assert Path(shop).read_text().startswith("Order,Item")


@pytest.mark.parametrize("format", ["table", "csv"])
def test_an_empty_result_has_a_hint_that_can_be_typed(cli, sales, format):
    file = sales([["a", "b"]] * 6 + [["a"]] * 4 + [["b"]] * 4)
    hint = cli("mine", file, "--min-confidence", 0.9, "--format", format).stderr
    flags = re.search(r"reaches --min-confidence 0.9; (--min-confidence \S+) would", hint)[1]
    assert cli("mine", file, *flags.split()).stdout.startswith("2 rules")


def test_a_flag_can_name_an_int_item(cli):
    Path("sales.dat").write_text("1 2\n" * 5)
    rules = json.loads(cli("mine", "sales.dat", "--consequent", 2, "--format", "json").stdout)
    assert [(rule["antecedent"], rule["consequent"]) for rule in rules["rules"]] == [([1], [2])]


def test_csv_says_which_group_a_rule_is_from(cli):
    shops = ["=1+1"] * 5 + ["Leith"] * 6
    lines = (f"{n},{item},{shop}\n" for n, shop in enumerate(shops) for item in "ab")
    Path("shops.csv").write_text("Order,Item,Shop\n" + "".join(lines))
    text = cli("mine", "shops.csv", "--tag", "Shop", "--by", "Shop", "--format", "csv").stdout
    found = {(row["group"], row["count"]) for row in csv.DictReader(io.StringIO(text))}
    assert found == {("'=1+1", "5"), ("Leith", "6")}


def test_an_item_that_the_taxonomy_lacks_is_reported_once(cli, shop):
    Path("aisles.csv").write_text("product,aisle\njam,spreads\ntea,drinks\n")
    said = cli("mine", shop, "--taxonomy", "aisles.csv", "--window", 4).stderr
    assert said.count("Not in the taxonomy: bread.") == 1


@pytest.mark.parametrize("format", ["table", "csv", "json", "parquet"])
def test_a_raised_count_is_explained_once_in_any_format(cli, sales, format):
    file = sales([[f"part {n}" for n in range(14)]] * 5 + [["bread", "jam"]] * 9)
    said = cli("mine", file, "--rules", "--format", format, "--output", "out").stderr
    shown = Path("out").read_text("utf-8") if format == "table" else said
    assert "The minimum count was raised from 5 to 6 baskets" in shown
    assert "--max-length 2" in shown
    assert ("raised" in said) == (format != "table")
