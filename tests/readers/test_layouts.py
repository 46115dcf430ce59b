"""The same baskets in each layout, and the files that must not be guessed at."""

import csv
import io
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruletide.ingest.reader import read
from ruletide.model.errors import InputError

BASKETS = [["bread", "jam"], ["jam"], ["bread", "jam", "tea"]]
RAGGED = "bread,jam\njam\ntea,bread,jam\n"
PADDED = "bread,jam,\njam,,\ntea,bread,jam\n"

LAYOUTS = {
    "long": "Order,Item\n1,bread\n2,jam\n3,tea\n1,jam\n3,jam\n3,bread\n3,tea\n",
    "id on the first line only": "Order,Item\n1,bread\n,jam\n2,jam\n3,tea\n,jam\n,bread\n",
    "long, with no header": "1,bread\n1,jam\n2,jam\n3,tea\n3,jam\n3,bread\n",
    "long, with only a title": "# Exported: today\n1,bread\n1,jam\n2,jam\n3,tea\n3,jam\n3,bread\n",
    "long, with a gap": "Kuitti,Tuote\n\n1,bread\n1,jam\n2,jam\n3,tea\n3,jam\n3,bread\n",
    "long, with unknown names": "Kuitti,Tuote\n1,bread\n1,jam\n2,jam\n3,tea\n3,jam\n3,bread\n",
    "long, with numbered lines": "id,order_id/id,name\n"
    + "l1,o1,bread\nl2,o1,jam\nl3,o2,jam\nl4,o3,tea\nl5,o3,jam\nl6,o3,bread\n",
    "ragged": RAGGED,
    "ragged, under a title": "Sales report\n" + RAGGED,
    "ragged, under a gap": "Leith,March\n\n" + RAGGED,
    "ragged, under titles": "Corner Shop\nPrinted:,14/03/2026\n" + RAGGED,
    "ragged, after ids": "T1,bread,jam\nT2,jam\nT3,tea,bread,jam\n",
    "ragged, after dates": "1/1/2026,bread,jam\n1/1/2026,jam\n2/1/2026,tea,bread,jam\n",
    "ragged, with blank lines": RAGGED.replace("\n", "\n\n"),
    "ragged, under a heading": "Items\n" + RAGGED,
    "ragged, under a header": "Item 1,Item 2,Item 3\n" + RAGGED,
    "ragged, after sizes": "2,bread,jam\n1,jam\n3,tea,bread,jam\n",
    "ragged, past its header": "Order,Items\n1,bread,jam\n2,jam\n3,tea,bread,jam\n",
    "padded": PADDED,
    "padded, under any names": "Order,V1,V2,V3\n1,bread,jam,\n2,jam,,\n3,tea,bread,jam\n",
    "padded by pandas": "0,1,2\n" + PADDED,
    "padded, with an index": ",0,1,2\n0,bread,jam,\n1,jam,,\n2,tea,bread,jam\n",
    "joined": 'Order,Items\n1,"bread, jam"\n2,jam\n3,"tea,bread,jam"\n',
    "joined by semicolons": "Order,Items\n1,bread;jam\n2,jam\n3,tea;bread;jam\n",
    "joined, with no id": 'items\n"bread,jam"\njam\n"tea,bread,jam"\n',
    "joined, with no header": '"bread,jam"\njam\n"tea,bread,jam"\n',
    "joined, under a title": 'Leith\n\nKori\n"bread,jam"\njam\n"tea,bread,jam"\n',
    "joined, by R": '"","itemList"\n"1","bread,jam"\n"2","jam"\n"3","tea,bread,jam"\n',
    "joined, with a quantity": 'Order,Items,Qty\n1,"bread,jam",2\n2,jam,1\n3,"tea,bread,jam",3\n',
    "lists": "Items,Till\n\"['bread', 'jam']\",1\n['jam'],1\n\"['tea', 'bread', 'jam']\",2\n",
    "one-hot": "bread,jam,tea\n1,1,0\n0,1,0\n1,1,1\n",
    "one-hot, with an index": ",bread,jam,tea\n0,True,True,False\n1,False,True,False\n2,t,t,t\n",
    "one-hot, with a named index": "Ref,bread,jam,tea\n0,1,1,0\n1,0,1,0\n2,1,1,1\n",
    "one-hot, with unknown ids": "Kuitti,bread,jam,tea\n19,1,1,0\n17,0,1,0\n18,1,1,1\n",
    "one-hot, of quantities": "Kuitti,bread,jam,tea\n17,2,1,0\n18,0,1,0\n19,1,1,3\n",
    "one-hot, a row for each item": "Order,bread,jam,tea\n"
    + "1,1,0,0\n1,0,1,0\n2,0,1,0\n3,0,0,1\n3,0,1,0\n3,1,0,0\n",
    "one-hot, with ids": "Title\nOrder,bread,jam,tea\n11,x,x,\n12,no,Yes,\n13,x,x,x\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_guessed(read_text, layout):
    table = read_text(LAYOUTS[layout])
    assert list(table) == BASKETS
    assert "layout" in table.report.guessed


@pytest.mark.parametrize(
    "layout", [name for name in LAYOUTS if "long" not in name and "any names" not in name]
)
def test_naming_the_layout_gives_the_same(read_text, layout):
    guessed = read_text(LAYOUTS[layout]).report.guessed["layout"]
    assert list(read_text(LAYOUTS[layout], layout=guessed)) == BASKETS


def test_columns_given_by_number_need_no_header(read_text):
    assert list(read_text(LAYOUTS["long, with no header"], basket="1", item="2")) == BASKETS


def test_a_table_of_tags_alone(read_text):
    table = read_text("id,age,replied\n1,young,yes\n,,\n2,young,\n", tag=["age", "replied"])
    assert list(table) == [["age=young", "replied=yes"], ["age=young"]]


def test_a_column_with_a_role_is_no_item(read_text):
    table = read_text("Card,a,b\n1,1,0\n1,1,1\n", customer="Card")
    assert list(table) == [["a"], ["a", "b"]]


def test_an_empty_name_turns_the_guess_of_an_id_off(read_text):
    assert list(read_text("Order,Item\n1,a\n1,b\n", basket="")) == [["a"], ["b"]]


def test_items_may_be_called_like_columns(read_text):
    assert len(read_text("item1,item2\nitem2\nitem3,item1,item2\n")) == 3
    assert len(read_text("0,1,2\n3,4\n", layout="baskets")) == 2


def test_a_title_above_baskets_is_pointed_out(read_text, as_flags):
    assert "--layout baskets --header 1" in as_flags(read_text("March\n" + RAGGED).report.message)
    assert list(read_text("March\n" + RAGGED, layout="baskets", header=1)) == BASKETS


def test_the_longest_basket_may_come_last(read_text):
    last = [f"item {i:04}" for i in range(2000)]
    assert list(read_text(RAGGED * 2000 + ",".join(last))) == [*BASKETS * 2000, last]


def test_a_first_row_of_data_is_not_lost_to_a_guess(read_text, refused):
    with refused(match="--header 0 .gives 2 baskets of 3 items"):
        read_text("1,bread\n1,jam\n2,jam\n2,tea\n", layout="long")


@pytest.mark.parametrize(
    "rows",
    [
        '1,"a,b"\n1,a\n2,b\n',
        "".join(f"{i},a\n" for i in range(600)) + '600,"a,b"\n',
        "".join(f'{i},"a,b"\n' for i in range(600)) + "0,c\n",
    ],
    ids=["lists among lines", "a late list", "a late second line"],
)
def test_one_item_or_several_is_not_guessed_against_the_evidence(read_text, rows, refused):
    with refused(match=r"line \d+: .*For several, use .*--item-separator ','"):
        read_text("Order,Item\n" + rows)
    assert "a,b" in read_text("Order,Item\n" + rows, layout="long").labels
    assert "a,b" not in read_text("Order,Item\n" + rows, item_separator=",").labels


def test_a_comma_may_be_part_of_a_name(read_text):
    assert list(read_text('Order,Item\n1,"tea, green"\n1,jam\n')) == [["jam", "tea, green"]]


def test_brackets_may_be_part_of_a_name(read_text):
    assert list(read_text("Order,Item\n1,[a] b [c]\n1,[d]\n")) == [["[a] b [c]", "[d]"]]


def test_baskets_quoted_whole(read_text):
    assert list(read_text('"a,b"\n"b"\n', item_separator=",")) == [["a", "b"], ["b"]]


def test_an_open_quote_among_baskets(read_text):
    with pytest.raises(InputError, match="line 4: a quoted field"):
        read_text(RAGGED + 'jam,"tea\nbread\n', layout="baskets")


def test_a_row_of_zeros_is_a_basket_but_a_blank_or_emptied_row_is_not(read_text):
    table = read_text(
        "a,b,Day\n1,0,Mon\n0,0,Tue\n,,\nno,no,Wed\n0,1,Thu\n", tag="Day", skip="item=b"
    )
    assert list(table) == [["Day=Mon", "a"], ["Day=Tue"], ["Day=Wed"]]
    assert (table.report.rows, table.report.emptied) == (4, 1)


def test_one_hot_quantities(read_text):
    assert list(read_text("a,b\n12,0.0\n-1,0.5\n", layout="onehot")) == [["a"], ["b"]]


def test_a_one_hot_column_that_is_no_item(read_text):
    with pytest.raises(InputError, match="line 602: 'maybe' in column 'b'"):
        read_text("a,b\n" + "1,0\n" * 600 + "1,maybe\n")
    content = "Kuitti,a\n" + "".join(f"{i},1\n" for i in range(9))
    assert list(read_text(content, layout="onehot")) == [["a"]] * 9


@pytest.mark.parametrize(
    ("content", "baskets"),
    [
        ("10 2 2 \n\n 3\t-4  0\r\n", [[2, 10], [-4, 0, 3]]),
        ("7 007\n", [["007", "7"]]),
        ('a A 1,"\n', [['1,"', "A", "a"]]),
    ],
)
def test_dat_items_are_ints_only_if_nothing_is_lost(read_text, content, baskets):
    table = read_text(content, file_type="dat")
    assert list(table) == baskets
    assert table.report.rows == len(baskets)


def test_csv_under_the_name_dat_is_refused(read_text, refused):
    with refused(match="--file-type csv"):
        read_text("1,2\n3,4\n", "baskets.dat")


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def long(baskets):
    rows = [(f"{i:03}", item) for i, basket in enumerate(baskets) for item in basket]
    return as_csv([("No", "What"), *rows]), {"basket": "No", "item": "What", "layout": "long"}


def ragged(baskets):
    return as_csv(baskets), {"layout": "baskets", "header": 0}


def one_hot(baskets):
    items = sorted(set().union(*baskets))
    rows = [[int(item in basket) for item in items] for basket in baskets]
    return as_csv([items, *rows]), {"layout": "onehot", "header": 1}


def json_lines(baskets):
    return "\n".join(json.dumps({"items": basket}) for basket in baskets), {"file_type": "jsonl"}


labels = st.text("aA07é漢 ,;|\"'\\#[%", min_size=1, max_size=4).filter(lambda s: s == s.strip())


@pytest.mark.parametrize("write", [long, ragged, one_hot, json_lines])
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(labels, min_size=1, max_size=4), min_size=1, max_size=5))
def test_round_trip(write, baskets):
    content, options = write(baskets)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sales.csv")
        path.write_bytes(content.encode())
        table = read(path, exact_labels=True, separator=",", **options)
    assert list(table) == [sorted(set(basket)) for basket in baskets]
