"""What shops' own exports and product lists hold."""

import re
from itertools import pairwise

import pandas as pd
import pytest

import ruletide
from ruletide.ingest.taxonomy_reader import read_taxonomy


def sold(table):
    return [{table.labels[c] for c in table.codes[a:z]} for a, z in pairwise(table.offsets)]


def test_a_cancelled_shopify_order_goes_whole(read_text):
    text = "Name,Cancelled at,Lineitem name\n#1,,a\n#1,,b\n#2,2026-03-01,a\n#2,,c\n"
    assert sold(read_text(text, skip="Cancelled at~-")) == [{"a", "b"}]


def test_woocommerce_numbers_its_lines(read_text):
    text = "Order Number,Item #,Item Name,Quantity (- Refund)\n1,1,a,1\n1,2,b,0\n2,1,c,1\n"
    assert sold(read_text(text)) == [{"a"}, {"c"}]
    with pytest.raises(ruletide.InputError, match="'Item #' or 'SKU'"):
        read_text("Order Number,Item #,SKU\n1,1,a\n1,2,b\n")


@pytest.mark.parametrize("row", ["1.23457E+12;a", "2;5,01235E+12"])
def test_numbers_that_a_spreadsheet_rounded(read_text, row):
    with pytest.raises(ruletide.InputError, match=r"line 3: .* lost digits"):
        read_text(f"Order;Item\n1;a\n{row}\n1;b\n")


@pytest.mark.parametrize(
    ("column", "one", "other"), [("Date", "1/3/2026", "2/3/2026"), ("Store", "A", "B")]
)
def test_receipt_numbers_that_start_again(read_text, column, one, other):
    text = f"{column},Receipt,Item\n{one},1,a\n{one},1,b\n{one},2,c\n{other},1,d\n"
    guessed = read_text(text)
    assert sold(guessed) == [{"a", "b"}, {"c"}, {"d"}]
    assert "Kept apart 1 basket" in str(guessed.report)
    assert sold(read_text(text, basket=[column, "Receipt"])) == [{"a", "b"}, {"c"}, {"d"}]
    typed = read_text(text, basket="Receipt")
    assert sold(typed) == sold(read_text(text, basket_span="all")) == [{"a", "b", "d"}, {"c"}]
    assert re.search(f"more than one '{column}'.*basket_span='6h'", str(typed.report))
    assert sold(read_text(text, basket="Receipt", basket_span="6h")) == sold(guessed)


def test_a_basket_may_take_minutes_and_a_file_may_lack_the_date(save):
    dated = save("Date,Receipt,Item\n2026-03-01 09:30,1,a\n2026-03-01 09:31,1,b\n")
    plain = save("Receipt,Item\n2,c\n", "plain.csv")
    assert sold(ruletide.read([dated, plain])) == [{"a", "b"}, {"c"}]
    assert sold(ruletide.read([plain, dated])) == [{"c"}, {"a", "b"}]


def test_a_separator_within_parentheses(read_text):
    text = 'Receipt,Description\n1,"Latte (Large, Oat), Bagel"\n2,"Tea (hot, Bun"\n'
    assert sold(read_text(text)) == [{"Latte (Large, Oat)", "Bagel"}, {"Tea (hot", "Bun"}]


def test_frames_of_sets_and_sparse_frames():
    sets = pd.DataFrame({"order": [1, 2], "items": [{"a", "b"}, frozenset("a")]})
    sparse = pd.DataFrame({"a": [True, True], "b": [True, False]}, dtype="Sparse[bool]")
    assert sold(ruletide.read(sets)) == sold(ruletide.read(sparse)) == [{"a", "b"}, {"a"}]
    assert sets["items"][0] == {"a", "b"}


def test_a_taxonomy_spelled_unlike_the_till(save):
    source = save("item,category,\nLatte,Coffee,\nMocha,COFFEE,\nFlat white,Coffee,\n")
    assert read_taxonomy(source).levels == ["item", "category"]
    snapshot = ruletide.mine([["latte"], ["Mocha"]], taxonomy=source, min_count=1)
    counts = {itemset.items: itemset.count for itemset in snapshot.itemsets}
    assert counts == {("category=Coffee",): 2, ("latte",): 1, ("Mocha",): 1}
    assert not snapshot.unmapped


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("Latte,Coffee\nMocha,Coffee\nRye,Bread\n", "needs a header"),
        ("item,group,group\nLatte,Coffee,Drinks\n", "2 columns called 'group'"),
    ],
)
def test_a_taxonomy_whose_levels_have_no_clear_names(save, text, problem):
    with pytest.raises(ruletide.InputError, match=problem):
        read_taxonomy(save(text))
