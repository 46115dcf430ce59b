"""Dates, shops, void marks and numbers as tills write them, in a table and in a stream."""

import csv
import json

import pytest
from both_commands import invoke, write_lines

import ruletide


@pytest.fixture(params=["csv", "mine", "run"])
def count(request, tmp_path):
    """Return the number of baskets in some records, and their items."""

    def count(records):
        if request.param != "csv":
            file = write_lines(tmp_path / "sales.jsonl", records)
            _, output = invoke(request.param, file, "--min-count", 1, "--window", "all")
            last = json.loads(output.read_text(encoding="utf-8"))
            items = {item for itemset in last["itemsets"] for item in itemset["items"]}
            return last["n_baskets"], "".join(sorted(items))
        table = read_rows(tmp_path, records)
        return len(table), "".join(sorted(table.labels))

    return count


def read_rows(folder, records, **options):
    with (path := folder / "sales.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(records[0]))
        writer.writeheader()
        writer.writerows(records)
    return ruletide.read(path, **options)


def numbered_twice(name, first, second):
    rows = [(first, 1, "a"), (first, 1, "b"), (first, 2, "a")]
    rows += [(second, 1, "c"), (second, 1, "d"), (second, 2, "c")]
    return [{name: cell, "Check Number": no, "Item": item} for cell, no, item in rows]


@pytest.mark.parametrize(
    ("name", "first", "second", "n_baskets"),
    [
        ("Business Date", "2026-03-14", "2026-03-15", 4),
        ("Closed At", "3/14/26 3:30 PM", "3/15/26 3:30 PM", 4),
        ("Buchungsdatum", "14.03.2026", "15.03.2026", 4),
        ("business_date", 20260314, 20260315, 4),
        ("Created", 1773502200, 1773602200, 4),
        ("Site", "A", "B", 4),
        ("Device Name", "Bar", "Door", 4),
        ("Ship Date", "2026-03-14", "2026-03-15", 2),
        ("Approval", 1773502200, 1773602200, 2),
        ("Shelf", "1-1-1001", "1-1-1002", 2),
    ],
)
def test_numbers_that_come_again(count, name, first, second, n_baskets):
    assert count(numbered_twice(name, first, second)) == (n_baskets, "abcd")


def test_a_date_that_goes_with_the_item_splits_nothing(tmp_path):
    dates = {"a": "2020-01-15", "b": "2021-01-15"}
    records = [{"Order": n, "Item": i, "Premiere": dates[i]} for n in range(3) for i in dates]
    assert len(read_rows(tmp_path, records)) == 3


def test_a_business_day_runs_past_midnight(count):
    day = {"Business Date": "2026-03-14", "Order": 1}
    records = [day | {"Time": "23:58", "Item": "a"}, day | {"Time": "00:03", "Item": "b"}]
    assert count(records) == (1, "ab")


@pytest.mark.parametrize(
    ("name", "kept", "marked"),
    [
        ("Storniert", "FALSCH", "WAHR"),
        ("Voided", 0, -1),
        ("Order Status", "cancellation requested", "wc-cancelled"),
        ("Void Reason", "n/a", "Server error"),
    ],
)
def test_void_marks(count, name, kept, marked):
    records = [{"Order": 1, "Item": "a", name: kept}, {"Order": 2, "Item": "b", name: marked}]
    assert count(records) == (1, "a")


def test_a_fraction_is_netted(count):
    sold = [("a", "1/2"), ("a", "1/2"), ("a", "-1"), ("b", "1 1/2"), ("b", "-1")]
    assert count([{"Order": 1, "Item": item, "Qty": n} for item, n in sold]) == (1, "b")


def test_a_refund_is_no_sale_whatever_its_sign(count):
    rows = [(1, "Sale", "a", 1), (1, "Sale", "b", 1), (1, "Return", "b", -1), (2, "Refund", "c", 1)]
    names = "Receipt", "Receipt type", "Item", "Quantity"
    assert count([dict(zip(names, row, strict=True)) for row in rows]) == (1, "a")


@pytest.mark.parametrize("count", ["mine", "run"], indirect=True)
def test_a_cancelled_payment_leaves_its_sale(count):
    sale = {"id": 1, "status": "completed", "payment": {"status": "cancelled"}, "items": ["a"]}
    assert count([sale]) == (1, "a")


@pytest.mark.parametrize("options", [{}, {"basket": "Check Number"}, {"tag": "Concept"}])
def test_ids_that_recur_under_an_unknown_column_are_noted(tmp_path, options):
    [note] = read_rows(tmp_path, numbered_twice("Concept", "A", "B"), **options).report.notes
    assert "basket=('Check Number', 'Concept') (gives 4 baskets" in note


def test_rows_that_are_sorted_by_category_are_not_noted(tmp_path):
    groups = {"food": "ab", "drink": "cd"}
    rows = [(group, n, item) for group, items in groups.items() for n in range(4) for item in items]
    records = [{"Category": group, "Order": n, "Item": item} for group, n, item in rows]
    assert not read_rows(tmp_path, records).report.notes


@pytest.mark.parametrize("rows", ["", "1,a,1\n1,a,-1\n"])
def test_a_history_with_no_sales_is_only_a_warning(tmp_path, rows):
    (history := tmp_path / "history.csv").write_text("Order,Item,Qty\n" + rows)
    file = write_lines(tmp_path / "sales.jsonl", [{"id": 2, "items": ["b"]}])
    result, output = invoke("run", file, "--window", "all", "--backfill", history)
    assert "The history has no sales" in result.stderr
    assert json.loads(output.read_text(encoding="utf-8"))["n_baskets"] == 1
