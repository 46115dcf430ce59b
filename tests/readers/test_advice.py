"""The options that a message advises can be pasted, into a call or a command, and then work."""

import io
import json
import pickle
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pandas as pd
import pytest
from typer.testing import CliRunner

from ruletide import Fields, InputError, OptionError, read
from ruletide.cli.app import app
from ruletide.ingest.options import ReadOptions
from ruletide.ingest.reader import read_shard
from ruletide.ingest.reader_group import ReaderGroup

TWO_ITEMS = "Order,Item Name,Product\n1,a,p\n1,b,q\n2,a,p\n"
RAGGED = "bread,jam\njam\ntea,bread,jam\n"

# A file, the words before the advice that it gets, and its baskets once the advice is taken.
CASES = {
    "two items": (TWO_ITEMS, "Use", [["a", "b"], ["a"]]),
    "two ids": (
        "Order ID,Invoice ID,Item\n1,7,a\n1,7,b\n2,7,c\n3,8,a\n",
        "Use",
        [["a", "b"], ["c"], ["a"]],
    ),
    "ids that start again": (
        "Order ID,Invoice ID,Date,Item\n1,7,2026-03-14,a\n1,7,2026-03-14,b\n2,7,2026-03-14,c\n"
        "1,8,2026-03-15,d\n",
        "Use",
        [["a", "b"], ["c"], ["d"]],
    ),
    "one error after another": (
        "Order,Item Name,Product,Qty,Units\n1,a,p,1,1\n1,b,q,1,1\n1,c,r,0,1\n",
        "Use",
        [["a", "b"]],
    ),
    "ids out of order": ("Kuitti,Item\n7,a\n8,a\n7,b\n9,c\n", "Use", [["a", "b"], ["a"], ["c"]]),
    "a repeated option": (
        "age,region,replied\nyoung,north,yes\nyoung,south,no\nold,north,no\n",
        "Use",
        [
            ["age=young", "region=north", "replied=yes"],
            ["age=young", "region=south", "replied=no"],
            ["age=old", "region=north", "replied=no"],
        ],
    ),
    "a tag beside one-hot columns": (
        "a,b,Day\n1,0,Mon\n1,1,Mon\n",
        "Use",
        [["Day=Mon", "a"], ["Day=Mon", "a", "b"]],
    ),
    "baskets in one order": ("a,b,c\na,b,c\na\n", "Use", [["a", "b", "c"]] * 2 + [["a"]]),
    "a title": (
        "March\n" + RAGGED,
        "header, use",
        [["bread", "jam"], ["jam"], ["bread", "jam", "tea"]],
    ),
    "an empty value": ("Order,Item,Qty\n1,a,few\n", "quantities with", [["a"]]),
    "a switch": ('Order,Items\n1,"2 x a,b"\n', "keep them, use", [["2 x a", "b"]]),
    "a name that needs quoting": (
        "Order,Item,it's $n \\ m\n1,a,1\n1,b,-1\n",
        "are returns, use",
        [["a"]],
    ),
    "a line break": (
        'Order,Item\n0,"a\nb"\n' + "".join(f"{n},a\n" for n in range(1, 600)) + "1,b\n",
        "[Ff]or several,(?: use)?",
        [["a", "b"]] * 2 + [["a"]] * 598,
    ),
}
cases = pytest.mark.parametrize(("content", "before", "baskets"), CASES.values(), ids=CASES)


def advice_after(before, message):
    return re.search(rf"{before} (.*?)( \(gives |\.$)", message, re.MULTILINE)[1]


def message_of(source, **options):
    try:
        return read(source, **options).report.message
    except InputError as error:
        return error.message


@cases
def test_advice_in_python(save, content, before, baskets):
    message = message_of(save(content))
    assert "--" not in message.partition("sales.csv")[2]
    keywords = eval(f"dict({advice_after(before, message)})")
    assert list(read(save(content), **keywords)) == baskets


@cases
@pytest.mark.skipif(not shutil.which("bash"), reason="a shell splits the advice into words")
def test_advice_on_the_command_line(save, monkeypatch, content, before, baskets):
    command, tables = ["mine", str(save(content))], []
    advice = advice_after(before, CliRunner().invoke(app, command).stderr)
    words = subprocess.check_output(["bash", "-c", rf"printf '%s\0' {advice}"], text=True)

    def recording_read(*arguments):
        tables.append(read_shard(*arguments))
        return tables[-1]

    monkeypatch.setattr("ruletide.ingest.reader.read_shard", recording_read)
    assert CliRunner().invoke(app, command + words.split("\0")[:-1]).exit_code == 0
    assert list(map(list, tables)) == [baskets]


@pytest.mark.parametrize("kind", ["csv", "stdin", "json", "frame"])
def test_advice_says_what_it_gives_from_any_source(save, monkeypatch, kind):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TWO_ITEMS.encode())))
    frame = pd.read_csv(io.StringIO(TWO_ITEMS))
    records = save("\n".join(map(json.dumps, frame.to_dict("records"))), "sales.jsonl")
    source = {"csv": save(TWO_ITEMS), "stdin": "-", "json": records, "frame": frame}[kind]
    assert message_of(source).endswith(
        "Use item='Item Name' (gives 2 baskets of 2 items)\n"
        "  or item='Product' (gives 2 baskets of 2 items)."
    )


def test_each_reader_of_a_group_gives_the_same_advice(save):
    path, barrier, values = save(TWO_ITEMS), Barrier(2, timeout=60), [None, None]

    def message(rank):
        def all_reduce(reducer, value):
            values[rank] = value
            barrier.wait()
            result = reducer(list(values))
            barrier.wait()
            return result

        with pytest.raises(InputError) as raised:
            read_shard(path, ReadOptions(), ReaderGroup(rank, 2, all_reduce))
        return pickle.loads(pickle.dumps(raised.value)).message.parts

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(message, [0, 1])) == [message_of(path).parts] * 2


def test_advice_is_tried_on_the_top_of_a_large_file(save):
    rows = "".join(f'{n // 2},{"ab"[n % 2]},{"pq"[n % 2]},"x\ny"\n' for n in range(4000))
    message = message_of(save("Order,Item Name,Product,Note\n" + rows))
    assert "item='Product' (the first rows give 1,250 baskets of 2 items)" in message


def test_only_the_separator_that_gives_baskets_is_advised(monkeypatch):
    content = "Kuitti;Tuote;Hinta, EUR\n1;a;2,5\n1;b;1,5\n2;a;2,5\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert message_of("-").endswith("Use separator=';' (gives 2 baskets of 2 items).")


def test_a_time_is_advised_but_not_an_order_for_its_dates(save):
    path = save("Order,Item,Due,Kello\n1,a,soon,03/04/2026 9:00\n")
    assert message_of(path, tag="hour").endswith("Use time=('Kello',) (gives 1 basket of 2 items).")


def test_an_error_that_stops_every_reading_is_told(save):
    message = message_of(save(TWO_ITEMS + "3,a,p,p\n"))
    assert re.search(
        "could be 'Item Name' or 'Product'.*\nAlso, .*line 5: the row has more", message
    )
    assert "=" not in message.partition("sales.csv")[2]


@pytest.mark.parametrize(
    "content",
    [
        "Order,Paid by,Total\n1,Card,4.50\n2,Cash,2.25\n3,Visa,4.50\n",
        "Ref,Item\n1,a\n2,b\n3,a\n",
        "Item,Price\na,1.50\nb,1.50\na,2.25\n",
        "1,bread\n1,jam,x\n2,jam\n3,tea\n",
        "@relation shop\n@attribute bread {t}\n@attribute jam {t}\n@data\nt,?\n?,t\nt,t\n",
        "<sales>\n<sale>\n<item>a,b</item>\n</sale>\n<sale>\n<item>b,a</item>\n</sale>\n</sales>\n",
        "INSERT INTO t VALUES\n(1,'a','b'),\n(2,'b','a'),\n(3,'a','c');\n",
        "Dear all,\nthe till is down, so take cash\nThanks, Al\n",
    ],
    ids=["totals", "line numbers", "prices", "broken", "ARFF", "XML", "SQL", "prose"],
)
def test_no_option_is_advised_where_none_gives_baskets(save, content):
    with pytest.raises(InputError) as raised:
        read(save(content), file_type="csv")
    assert raised.value.options == ()


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Beneficio bruto", "2.0 -0.5 2.0 0.0"),
        ("Voitto", "2.0 -0.5 2.0 0.0"),
        ("Profit", "1 -1 2 1"),
    ],
)
def test_money_is_not_advised_as_the_quantity(read_text, name, cells):
    rows = zip("1122", "abab", cells.split(), strict=True)
    table = read_text(f"Order,Item,{name}\n" + "\n".join(map(",".join, rows)))
    assert list(table) == [["a", "b"]] * 2
    assert table.report.notes == [f"{name!r} has negative numbers, and their rows count as sales."]


def test_a_quantity_in_spanish_is_found(read_text):
    content = "Recibo,Artículo,Cantidad,Beneficio bruto\n1,pan,1,2.0\n1,queso,1,-0.5\n2,pan,-1,2\n"
    table = read_text(content, basket="Recibo", item="Artículo")
    assert (list(table), table.report.notes) == ([["pan", "queso"]], [])


@pytest.mark.parametrize(
    ("options", "mentioned"),
    [
        ({"header": -1}, ("header",)),
        ({"date_order": "dym"}, ("date_order",)),
        ({"basket": ["Order", 2]}, ("basket",)),
        ({"skip": "Item"}, ("skip",)),
        ({"item_separator": ",", "layout": "long"}, ("item_separator", "layout")),
    ],
    ids=str,
)
def test_a_bad_option_is_named_as_data(options, mentioned):
    with pytest.raises(OptionError) as raised:
        read("unread.csv", **options)
    assert raised.value.options == mentioned


def test_clashing_fields_are_named_as_data():
    with pytest.raises(OptionError) as raised:
        Fields(quantity="n", item_separator=",")
    assert raised.value.options == ("item_separator", "quantity")
