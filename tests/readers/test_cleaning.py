"""Labels, tags, skipped rows and quantities, and the report that accounts for them."""

import pandas as pd
import polars as pl
import pytest

from ruletide import read
from ruletide.model.errors import InputError

SPELLINGS = "Order,Item\n1,café  LATTE\n2,Cafe\u0301 latte\n3,Cafe\u0301 latte\n3, Café\xa0latte\n"
ORDERS = "Order,Item,Status,Kind\n1,Latte (Voided),paid,drink\n1,Bun,,food\n2,Tea,refunded,drink\n"


def test_labels_take_their_commonest_spelling(read_text):
    assert list(read_text(SPELLINGS)) == [["Cafe\u0301 latte"]] * 3
    assert list(read_text("Order,Item\n1, A  B \n")) == [["A  B"]]


def test_exact_labels_stay_apart(read_text):
    assert len(read_text(SPELLINGS, exact_labels=True).labels) == 3


def test_a_basket_may_need_several_columns(read_text):
    table = read_text("Till,No,Item\n1,11,a\n11,1,b\n1, 11,c\n", basket=["Till", "No"])
    assert list(table) == [["a", "c"], ["b"]]


def test_a_skipped_line_takes_its_own_tag_but_not_the_orders(read_text):
    table = read_text(ORDERS, tag=["status", "kind"], skip="Item~voided")
    assert list(table) == [
        ["Bun", "Kind=food", "Status=paid"],
        ["Kind=drink", "Status=refunded", "Tea"],
    ]


def test_skipping_by_a_field_of_the_order_skips_all_its_lines(read_text):
    assert list(read_text(ORDERS + "2,Bun,,food\n", skip="Status=Refunded")) == [["Bun"]]


def test_skipping_by_a_note_skips_its_line(read_text):
    table = read_text("Order,Item,Note\n1,a,void\n1,b,\n2,c,\n", skip="Note~void")
    assert list(table) == [["b"], ["c"]]


def test_items_are_skipped_one_by_one_in_a_row_of_them(read_text):
    table = read_text("a,NONE\nNONE\nb,nonesuch\n", layout="baskets", skip="item=none")
    assert list(table) == [["a"], ["b", "nonesuch"]]
    assert "Left out 2 items: matching item=none." in str(table.report)


def test_the_report_accounts_for_every_row(read_text):
    rows = "1;a;2\n1;b;1\n1;B;-1\n1;a;-1\n2;a;-1\n3;;1\n;c;1\n4;NONE;1\n5;c;\n"
    table = read_text("Order;Item;Qty\n" + rows, skip="Item=NONE")
    assert list(table) == [["a"], ["c"]]
    assert str(table.report).splitlines() == [
        "Read 9 rows into 2 baskets.",
        "Guessed: separator ';', item 'Item', basket 'Order', quantity 'Qty', layout long.",
        "Left out 1 row: no item.",
        "Left out 1 row: no basket id.",
        "Left out 1 row: matching Item=NONE.",
        "Left out 3 rows: returned, or a quantity of zero or less.",
        "Dropped 3 baskets with no item left.",
        "Took the quantity as 1 in 1 row that had none.",
    ]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_null_basket_in_a_frame_is_reported(frame):
    report = read(frame({"items": [["a"], None, [], ["b"]]})).report
    assert (report.rows, report.baskets) == (4, 3)
    assert "Left out 1 row: no basket." in str(report)


def netted(*quantities):
    return "Order;Item;Qty\n1;other;1\n" + "".join(f"1;x;{each}\n" for each in quantities)


@pytest.mark.parametrize(
    ("quantities", "sold"),
    [
        (["0"], False),
        (["2", "(2)"], False),
        (["2", "2-"], False),
        (["2", "−1"], True),
        (["0.1", "0.2", "-0.3"], False),
        (["0,5", "-0,25"], True),
        (["1,200.5", "-1200"], True),
        (["1.200,5", "-1 201"], False),
        (["1,200"], True),
        (["1e1", "-9"], True),
    ],
    ids=str,
)
def test_quantities_are_netted(read_text, quantities, sold):
    assert ("x" in read_text(netted(*quantities)).labels) == sold


def test_a_decimal_mark_is_asked_for_when_it_matters(read_text, refused):
    content = netted("1,200", "-5")
    with refused(match=r"line 3: the quantity '1,200'.*--decimal"):
        read_text(content)
    assert "x" in read_text(content, decimal=".").labels
    assert "x" not in read_text(content, decimal=",").labels


def test_quantities_can_be_ignored(read_text):
    with pytest.raises(InputError, match="line 3: the quantity 'NaN' is not a number"):
        read_text(netted("NaN"))
    assert list(read_text(netted("NaN"), quantity="")) == [["other", "x"]]
