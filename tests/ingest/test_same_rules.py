"""`mine` and `run` give the same rules for the same untidy sales, and they are the right ones."""

import csv
import json
import unicodedata
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import combinations
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from ruletide.cli.app import app

SPELLINGS = {
    "tea": ["Tea", "tea", " TEA ", "Tea\xa0"],
    "café latte": ["Café latte", "cafe\u0301  LATTE"],
    "bun (large, oat)": ["Bun (Large, Oat)", "bun (large,  oat)"],
    "7": [7, "7"],
}
SECTIONS = {"tea": "hot", "café latte": "hot", "bun (large, oat)": "food", "7": "food"}
TIME_FORMS = [
    lambda time: time.isoformat(),
    lambda time: time.isoformat() + "Z",
    lambda time: f"{time:%d/%m/%Y %H:%M}",
    lambda time: f"{time:%b %d, %Y %I:%M %p}",
    lambda time: f"{time:%Y%m%d%H%M}",
    lambda time: int((time - datetime(1970, 1, 1)).total_seconds()),
]
WINDOWS = [
    ["--window", "all"],
    ["--window", "3"],
    ["--window", "3", "--every", "1"],
    ["--window", "1d"],
    ["--window", "3d", "--every", "1d"],
]


class Line(NamedTuple):
    item: str
    spelling: str | int
    quantity: int | float
    price: Decimal
    mark: str  # how it is voided, if it is


class Sale(NamedTuple):
    number: int
    shop: str
    time: datetime
    customer: str | None
    lines: list[Line]


@st.composite
def lines(draw):
    item = draw(st.sampled_from(sorted(SPELLINGS)))
    quantity = draw(st.sampled_from([1, 1, 1, 2, 0.5, 0, -1, -2]))
    mark = draw(st.sampled_from(["", "", "", "", "name", "column"])) if quantity > 0 else ""
    price = draw(st.sampled_from(["0.10", "2.35", "1200.5", "0"]))
    return Line(item, draw(st.sampled_from(SPELLINGS[item])), quantity, Decimal(price), mark)


@st.composite
def sales(draw):
    """Draw two shops' sales in order of time. Each numbers its own from 1 every day."""
    drawn = []
    for day in sorted(draw(st.sets(st.integers(13, 18), min_size=1, max_size=3))):
        numbers = Counter()
        for minutes in sorted(draw(st.lists(st.integers(0, 240), min_size=1, max_size=4))):
            shop = draw(st.sampled_from(["north", "south"]))
            numbers[shop] += 1
            time = datetime(2026, 3, day, 9) + timedelta(minutes=minutes)
            customer = draw(st.sampled_from([None, "c1", "C1 ", "c2"]))
            sold = draw(st.lists(lines(), min_size=1, max_size=4))
            if numbers[shop] == 1 and sold[0].quantity < 0:  # it could be a refund of yesterday's
                sold.insert(0, sold[0]._replace(quantity=1))
            drawn.append(Sale(numbers[shop], shop, time, customer, sold))
    return drawn


def as_records(drawn, shape, write_time, write_money, resent):
    """Return the sales as messages: one for each line or each receipt, or with items in a cell."""
    records = []
    for at, sale in enumerate(drawn):
        head = {"no": sale.number, "store": sale.shop, "at": write_time(sale.time)}
        head["card"] = sale.customer
        written = [
            {
                "sku": f"{line.spelling} (Voided)" if line.mark == "name" else line.spelling,
                "qty": line.quantity,
                "each": write_money(line.price),
                "section": SECTIONS[line.item],
                "void": line.mark == "column",
            }
            for line in sale.lines
        ]
        if shape == "lines":
            records += [head | line for line in written]
            continue
        whole = {"lines": written}
        if shape == "cell":
            whole = {"items": ", ".join(f"{n % 3 + 1} x {w['sku']}" for n, w in enumerate(written))}
        records.append(head | whole)
        if at in resent:
            records.append(records[-1] | {"no": f" {sale.number}", "store": sale.shop.upper()})
    return records


def expected_basket(sale, shape, tags, skipped):
    """Return the money of each item of a sale, or None if it sold nothing. This is brute force."""
    quantities, money = defaultdict(float), defaultdict(Decimal)
    for line in sale.lines:
        if shape == "cell":
            line = line._replace(quantity=1, mark=line.mark.replace("column", ""))
        if not line.mark and line.item != skipped:
            quantities[line.item] += line.quantity
            money[line.item] += line.price * Decimal(str(line.quantity))
    basket = {item: money[item] for item, quantity in quantities.items() if quantity > 0}
    values = {
        "store": [sale.shop],
        "weekday": [f"{sale.time:%A}".lower()],
        "hour": [f"{sale.time:%H}"],
        "section": [SECTIONS[item] for item in basket],
    }
    tagged = {f"{tag}={value}": 0 for tag in tags for value in values[tag.split(".")[-1]]}
    return basket | tagged if basket else None


def folded(items):
    texts = (unicodedata.normalize("NFKC", str(item)).lower() for item in items)
    return frozenset(" ".join(text.split()) for text in texts)


def snapshots(*arguments):
    """Return the sizes and rules of a command's windows that have baskets, in one spelling."""
    result = CliRunner().invoke(app, [*map(str, arguments)])
    assert result.exit_code == 0, result.stderr
    assert " 0 rejected" in result.stderr or arguments[0] == "mine", result.stderr
    text, found, decode = result.stdout.strip(), [], json.JSONDecoder().raw_decode
    while text:
        snapshot, end = decode(text)
        text = text[end:].strip()
        rules = {
            (folded(rule.pop("antecedent")), folded(rule.pop("consequent"))): rule
            for rule in snapshot["rules"]
        }
        if snapshot["n_baskets"]:
            found.append((snapshot.get("start"), snapshot.get("end"), snapshot["n_baskets"], rules))
    return found


@pytest.mark.parametrize("shape", ["lines", "receipts", "cell"])
@settings(max_examples=settings().max_examples // 5, deadline=None)
@given(drawn=sales(), data=st.data())
def test_mine_equals_run(tmp_path_factory, shape, drawn, data):
    folder, draw = tmp_path_factory.mktemp("sales"), data.draw
    inner = "lines." if shape == "receipts" else ""
    flags = ["--basket", "no", "--time", "at", "--customer", "card", "--metric", "customers"]
    if shape == "cell":
        flags += ["--item-separator", ","]
    else:
        flags += ["--price", f"{inner}each", "--metric", "amount"]
        flags += draw(st.sampled_from([[], ["--item", f"{inner}sku"]]))
        flags += draw(st.sampled_from([[], ["--quantity", f"{inner}qty"]]))
    known_tags = ["store", "weekday", "hour", *[f"{inner}section"] * (shape != "cell")]
    tags = draw(st.lists(st.sampled_from(known_tags), unique=True, max_size=2))
    skipped = draw(st.sampled_from([None, "tea"]))
    flags += [part for tag in tags for part in ("--tag", tag)]
    flags += ["--skip", f"item={skipped}"] * bool(skipped)
    flags += ["--min-count", 1, "--min-confidence", 0, "--max-length", 2]
    window = draw(st.sampled_from(WINDOWS))

    write_time = draw(st.sampled_from(TIME_FORMS))
    write_money = draw(st.sampled_from([float, "${:,.2f}".format]))
    resent = draw(st.sets(st.integers(0, len(drawn) - 1), max_size=2))
    records = as_records(drawn, shape, write_time, write_money, resent)
    baskets = [(sale, expected_basket(sale, shape, tags, skipped)) for sale in drawn]
    baskets = [(sale, basket) for sale, basket in baskets if basket]
    if not baskets:
        return
    files = [folder / "sales.jsonl"]
    files[0].write_text("".join(json.dumps(record) + "\n" for record in records))
    if shape != "receipts":
        files.append(folder / "sales.csv")
        with files[1].open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(records[0]))
            writer.writeheader()
            writer.writerows(records)

    streamed = snapshots("run", files[0], *flags, *window)
    for file in files:
        assert snapshots("mine", file, "--format", "json", *flags, *window) == streamed
    if window == ["--window", "all"]:
        [(_, _, n_baskets, rules)] = streamed
        assert n_baskets == len(baskets)
        pairs = {frozenset(pair) for _, basket in baskets for pair in combinations(basket, 2)}
        assert {x | y for x, y in rules} == pairs
        for (x, y), rule in rules.items():
            holders = [(sale, basket) for sale, basket in baskets if x | y <= basket.keys()]
            customers = {(sale.customer or str(id(sale))).strip().lower() for sale, _ in holders}
            assert (rule["count"], rule["customers"]) == (len(holders), len(customers))
            money = sum(basket[item] for _, basket in holders for item in x | y)
            assert shape == "cell" or rule["amount"] == float(money)
