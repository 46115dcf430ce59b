"""`mine` and `run` give the same rules for the same untidy sales, and they are the right ones."""

import csv
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import combinations
from typing import NamedTuple

import pytest
from both_commands import snapshots, write_lines
from hypothesis import given, settings
from hypothesis import strategies as st

pytestmark = pytest.mark.slow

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
            counts = ["" if line.item == "7" else "2 x " for line in sale.lines]
            whole = {
                "items": ", ".join(n + str(w["sku"]) for n, w in zip(counts, written, strict=True))
            }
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


@pytest.mark.parametrize("shape", ["lines", "receipts", "cell"])
@settings(max_examples=settings().max_examples // 4)
@given(drawn=sales(), data=st.data())
def test_mine_equals_run(tmp_path_factory, shape, drawn, data):
    folder, draw = tmp_path_factory.mktemp("sales"), data.draw
    inner = "lines." if shape == "receipts" else ""
    flags = ["--basket", "no", "--time", "at", "--customer", "card", "--metric", "customers"]
    if shape == "cell":
        flags += ["--item", "items", "--item-separator", ","]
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
    files = [write_lines(folder / "sales.jsonl", records)]
    if shape != "receipts":
        files.append(folder / "sales.csv")
        with files[1].open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(records[0]))
            writer.writeheader()
            writer.writerows(records)

    streamed, log = snapshots("run", files[0], *flags, *window)
    assert " 0 rejected" in log
    for file in files:
        assert snapshots("mine", file, *flags, *window)[0] == streamed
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


@st.composite
def events(draw):
    """Draw an event of any kind. Ids, shops and times are few, so that they meet."""
    event = {
        "id": draw(st.sampled_from([1, "1", 2, None])),
        "op": draw(st.sampled_from([None, None, None, "append", "replace", "void"])),
        "store": draw(st.sampled_from([None, "north", "south"])),
        "time": draw(st.sampled_from([None, "2026-03-13T09:00", "2026-03-14T09:00"])),
        "status": draw(st.sampled_from([None, None, None, "Cancelled"])),
        "customer": draw(st.sampled_from([None, "c1", "c2"])),
        "items": draw(st.lists(st.sampled_from(["tea", "Tea", "bun", "jam"]), max_size=3)),
    }
    each_item = {"min_size": len(event["items"]), "max_size": len(event["items"])}
    event["amounts"] = draw(st.lists(st.sampled_from([0.1, 2]), **each_item))
    event["quantities"] = draw(st.lists(st.sampled_from([1, 1, 2, -1]), **each_item))
    event["op"] = event["id"] and event["op"]
    event["status"] = event["status"] if event["items"] or not event["op"] else None
    return {name: value for name, value in event.items() if value is not None}


@given(st.lists(events(), max_size=7))
def test_mine_applies_corrections_as_run_does(tmp_path_factory, drawn):
    first = {"id": 0, "items": ["tea", "bun"], "amounts": [1, 2], "quantities": [1, 1]}
    file = write_lines(tmp_path_factory.mktemp("events") / "events.jsonl", [first, *drawn])
    flags = "--window all --min-count 1 --min-confidence 0 --metric amount --metric customers"
    assert snapshots("mine", file, *flags.split())[0] == snapshots("run", file, *flags.split())[0]
