"""CSV as people save it: the clean file's baskets, or a message that names the cause."""

import gzip
import io
import sys

import pytest

from ruletide.ingest.reader import read
from ruletide.model.errors import InputError, OptionError

CLEAN = "Order,Item,Note\n007,Bread,a\n7,NA,b\n007,Jam,c\nNA,007,d\n"
BASKETS = [["Bread", "Jam"], ["NA"], ["007"]]
MANY = "Order,Item,Note\n" + "".join(f"{i // 2},item {i % 7},\n" for i in range(3000))

SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("\n", ";1,5\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "bare separators": CLEAN + ",,\n,\n,,,,\n",
    "title": '"Sales,\nMarch"\n\nStore:,Leith\n' + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "header in capitals": CLEAN.replace("Order,Item", " ORDER ,ITEM"),
    "spaces after separators": CLEAN.replace(",", ", "),
    "separator after the header": CLEAN.replace("Note", "Note,"),
    "separator after each row": CLEAN.replace("\n", ",\n").replace("Note,", "Note"),
    "line break in a cell": CLEAN.replace(",a", ',"a\n9,Tea,b"'),
    "totals": CLEAN + "Total,,4\n",
    "joined with cat": CLEAN + "\ufeff" + CLEAN,
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("options", [{}, {"basket": "order", "item": "item"}], ids=["bare", "told"])
@pytest.mark.parametrize("way", SAVED)
def test_an_ordinary_file_gives_the_clean_result(read_text, way, options):
    assert list(read_text(SAVED[way], **options)) == BASKETS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("Order,Item\n", "no rows"),
        ("```csv\na,b\nb,a\n```\n", "line 1: remove the code fence"),
        (MANY + "9,tea, green,x\n", "line 3002: the row has more fields"),
        (MANY + "9,tea, green,\n", "line 3002: the row has more fields"),
        ("Title\n\n" + MANY + "\n9,tea\n", "line 3005: the row has fewer fields"),
        (MANY + '9,"tea,\n10,jam,\n', "line 3002: a quoted field"),
        (CLEAN + '9,"5" nails,\n', "line 6: a quoted field"),
        ((MANY + "9,café,\n").encode("cp1252"), "line 3002: .*not utf-8.*--encoding cp1252"),
        (CLEAN.encode("utf-16"), "line 1: .*--encoding"),
        (gzip.compress(MANY.encode(), mtime=0)[:-20], "damaged gzip"),
        ("Kuitti,Tuote\n1,a\n2,b\n", "columns are 'Kuitti', 'Tuote'.\nNo reading"),
        ("Order,Item,Product\n1,a,b\n", "could be 'Item' or 'Product'"),
        ("Order,Item,Item\n1,a,b\n", "could be 'Item' or 'Item'"),
        ("a;b\nc,d\na,b\n", "separated by ',' or ';'"),
        ("Order,Item\n1,\n", "no baskets(.|\n)*no item"),
    ],
    ids=lambda value: repr(value[-24:]),
)
def test_what_cannot_be_read_is_explained(read_text, content, message, refused):
    with refused(match=message):
        read_text(content)


@pytest.mark.parametrize("piece", ["x" * 100, "x" * 99 + "\n"], ids=["one line", "many lines"])
def test_a_row_that_is_too_long_names_the_limit(read_text, piece, refused):
    with refused(match="line 6: .*limit of 2,000,000 bytes"):
        read_text(f'{CLEAN}9,tea,"{piece * 25_000}"\n')


def test_a_broken_row_does_not_show_a_customer(read_text):
    with pytest.raises(InputError, match="line 6: the row has more fields") as raised:
        read_text(CLEAN + "9,tea, green,card81\n", customer="Note")
    assert "card81" not in str(raised.value)


def test_a_missing_column_is_named_with_those_there_are(read_text):
    with pytest.raises(InputError, match=r"no column 'Itme'. Did you mean 'Item'\?.*'Note'"):
        read_text(CLEAN, basket="Order", item="Itme")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding(read_text, encoding):
    assert list(read_text("Order,Item\n1,café\n".encode(encoding), encoding=encoding)) == [["café"]]


def test_columns_go_by_number_when_there_is_no_header(read_text):
    assert list(read_text("1:a\n1:b\n", header=0, separator=":", basket="1", item="2")) == [
        ["a", "b"]
    ]


@pytest.mark.parametrize("name", ["it's.csv", "[ab].csv", "*.csv", "a=1 ?.CSV"])
def test_a_file_name_is_only_a_name(save, name):
    save("Order,Item\n1,wrong\n", "a.csv")
    assert list(read(save(CLEAN, name))) == BASKETS


def test_a_column_name_is_only_a_name(read_text):
    table = read_text('"a""b",it\'s; --\n1,x\n', basket='a"b', item="it's; --", separator=",")
    assert list(table) == [["x"]]


@pytest.mark.parametrize("name", ["absent.csv", "absent.parquet", "absent.xlsx", "."])
def test_a_file_that_cannot_be_opened(tmp_path, name):
    with pytest.raises(InputError, match="can't read"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "baskets"),
    [
        (CLEAN.encode(), BASKETS),
        (gzip.compress(b"1 2\n3\n", mtime=0), [[1, 2], [3]]),
        (b'{"items": ["a"]}\n', [["a"]]),
    ],
)
def test_standard_input(monkeypatch, content, baskets):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert list(read("-")) == baskets


def test_several_files_are_one_table(save):
    fractions = []
    files = [save("Order,Item\n1,a\n2,b\n", "a.csv"), save("ITEM;ORDER\nC;2\nA;3\n", "b.csv")]
    table = read(files, progress=fractions.append)
    assert list(table) == [["a"], ["C", "b"], ["a"]]
    assert "Joined 1 basket whose id is in several files" in str(table.report)
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_an_error_names_the_file_it_is_in(save):
    files = [save(f"Order,Item,Qty\n\n1,a,1\n2,b,{n}\n", f"{n}.csv") for n in ("1", "x")]
    with pytest.raises(InputError, match=r"x\.csv, line 4: the quantity 'x'"):
        read(files)


def test_files_of_different_layouts_are_refused(save):
    with pytest.raises(InputError, match="not laid out like"):
        read([save(CLEAN), save("1 2\n", "b.dat")])


@pytest.mark.parametrize(
    "options",
    [
        {"layout": "wide"},
        {"colour": "red"},
        {"skip": "NONE"},
        {"encoding": "klingon"},
        {"separator": ",,"},
        {"time": ["a", "b", "c"]},
        {"layout": "onehot", "item": "Item"},
    ],
    ids=str,
)
def test_bad_options(read_text, options):
    with pytest.raises(OptionError):
        read_text(CLEAN, **options)
