"""Real files, against plain pandas and Python."""

import gzip

import pandas as pd
import pytest

from ruletide.ingest.reader import read


def folded(baskets):
    return [{" ".join(item.lower().split()) for item in basket} for basket in baskets]


def sold(path, basket, item, quantity=None):
    """Each basket's items by id, in order of first appearance."""
    rows = pd.read_csv(path, dtype={basket: str, item: str})
    order = pd.Index(rows[basket].unique())
    rows[item] = rows[item].str.lower().str.split().str.join(" ")
    if quantity:
        rows = rows.groupby([basket, item], as_index=False)[quantity].sum()
        rows = rows[rows[quantity] > 0]
    return rows.groupby(basket)[item].agg(set).reindex(order).dropna()


@pytest.mark.parametrize(
    "name",
    [
        "Bakery.csv",
        "Bakery_semicolon.csv",
        "bread basket.csv",
        "bread_basket_joined.csv",
        "BreadBasket_DMS.csv",
    ],
)
def test_the_bakery_in_five_forms(data, name):
    table = read(data / name, skip="item=NONE")
    assert len(table) == 9465
    assert folded(table) == sold(data / "Bakery.csv", "TransactionNo", "Items").tolist()


def test_a_published_rule_with_a_tag(data):
    baskets = [set(basket) for basket in read(data / "Bakery.csv", tag="Daypart")]
    assert sum({"Soup", "Daypart=Afternoon"} <= basket for basket in baskets) == 309


def test_two_spellings_of_the_bakerys_times_agree(data):
    split = read(data / "BreadBasket_DMS.csv", time=["Date", "Time"], skip="Item~NONE")
    day_first = read(data / "bread basket.csv", time="date_time")
    assert split.times.astype("datetime64[m]").tolist() == day_first.times.tolist()


def test_groceries_ragged(data):
    lines = (data / "groceries.csv").read_text().splitlines()
    assert folded(read(data / "groceries.csv")) == folded(line.split(",") for line in lines)


def test_groceries_one_hot(data):
    path = data / "groceries_onehot.csv.gz"
    marks = pd.read_csv(path).astype(bool)
    assert folded(read(path)) == folded(marks.columns[row] for row in marks.to_numpy())


def test_online_retail(data):
    path = data / "online_retail.csv.gz"
    assert folded(read(path)) == sold(path, "InvoiceNo", "Description", "Quantity").tolist()


@pytest.mark.parametrize("basket", [None, "Id"])
def test_shopify(data, basket):
    path = data / "shopify_orders_export.csv"
    table = read(path, basket=basket, time="Created at")
    assert folded(table) == sold(path, "Name", "Lineitem name", "Lineitem quantity").tolist()
    times = pd.to_datetime(pd.read_csv(path).groupby("Name")["Created at"].first(), utc=True)
    assert table.zoned
    assert table.times.tolist() == times.dt.tz_localize(None).tolist()


def test_retail(data):
    lines = gzip.decompress((data / "retail.dat.gz").read_bytes()).splitlines()
    assert list(read(data / "retail.dat.gz")) == [sorted({*map(int, s.split())}) for s in lines]
