"""SPMF, ARFF, JSON arrays, archives, damaged text, and readers that plugins add."""

import bz2
import gzip
import io
import json
import lzma
import re
import zipfile
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ruletide
from ruletide import InputError, read
from ruletide.ingest.formats.stream_or_table import is_json_lines
from ruletide.ingest.formats.text import MAX_LINE_BYTES

CSV, BASKETS = "Order,Item\n1,bun\n1,tea\n2,tea\n", [["bun", "tea"], ["tea"]]
RECORDS = [{"id": 1, "items": ["bun", "tea"]}, {"id": 2, "items": ["tea"]}]
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)
ARFF = "@relation shop\n@attribute bun {t}\n@attribute tea {t}\n@data\n"
PARQUET = pd.read_csv(io.StringIO(CSV)).to_parquet()


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize("name", ["sales.dat", "sales.txt"])
@pytest.mark.parametrize(
    ("content", "baskets"),
    [
        ("1 -1 2 -1 -2\n1 -1 3 -1 -2\n", [[1, 2], [1, 3]]),
        ("<0> 1 -1 <12> 2 1 -1 -2\n", [[1, 2]]),
        ("# a, b\n1 2\n% c\n\n@d\n3|77\n", [[1, 2], [3]]),
        ("1 2 3:9:2 3 4\n1 3:6:2 4\n", [[1, 2, 3], [1, 3]]),
        (
            "@CONVERTED_FROM_TEXT\n@ITEM=1= Rye, 1=2\n@ITEM=2=Jam\n@ITEM=3=Jam\n1 2\n3 4\n",
            [["Jam (2)", "Rye, 1=2"], ["4", "Jam (3)"]],
        ),
    ],
    ids=["separators", "steps", "comments", "utilities", "names"],
)
def test_spmf(read_text, name, content, baskets):
    assert list(read_text(content, name)) == baskets


@pytest.mark.parametrize("content", ["2 1:5.5:3.5 2\n", "1[2] -1 2[1.5] 2[2] -1 -2 SUtility:5.5\n"])
def test_spmf_utilities_are_amounts(read_text, content):
    metrics = ["antecedent_amount", "consequent_amount"]
    rules = ruletide.mine(read_text(content, "sales.dat"), min_count=1, metrics=metrics).rules
    assert {rule.antecedent: rule.metrics["antecedent_amount"] for rule in rules} == {
        (1,): 2,
        (2,): 3.5,
    }


def test_spmf_marks_are_found_past_the_head_and_only_among_numbers(read_text):
    assert list(read_text("1 2\n" * 20_000 + "3 -1 -2\n", "sales.dat"))[-1] == [3]
    assert list(read_text("#1 a:b -1\n", "sales.dat", file_type="dat")) == [["#1", "-1", "a:b"]]


@pytest.mark.parametrize(
    ("line", "message"),
    [("1 2:3:3", "it has 2 items but 1 utilities"), ("1,2", "SPMF has numbers")],
)
def test_a_bad_spmf_line_is_named(read_text, line, message):
    with pytest.raises(InputError, match=f"line 3: {message}"):
        read_text(f"@ITEM=1=tea\n1\n{line}\n", "sales.dat")


@pytest.mark.parametrize(
    ("content", "baskets"),
    [
        (ARFF + "t,t\n?,t\n?,?\n", [*BASKETS, []]),
        (ARFF + "{0 t, 1 t}\n{1 t}\n{}\n", [*BASKETS, []]),
        (ARFF + "{}\n{0 ?}\n", BASKETS),
        (ARFF.replace("{t}", "{0, 1}") + "{0 1, 1 1}\n0, 1, {1}\n", BASKETS),
        (ARFF.replace("{t}", "numeric") + "{0 1, 1 1}\n{1 1}\n", BASKETS),
        (
            "% on sale\n@RELATION r\n@ATTRIBUTE 'it\\'s, 5%' {f,t}\n@attribute\twindy{TRUE,FALSE}\n"
            '@attribute total { low, "? b"} % c\n@attribute n real\n@DATA\n'
            "t,FALSE,'? b',1.5 % d\n{0 f}\n",
            [["it's, 5%", "total=? b", "windy=FALSE"], ["total=low", "windy=TRUE"]],
        ),
        (
            "@relation r\n@attribute order numeric\n@attribute item {bun,tea}\n@data\n"
            "1,bun\n1,tea\n2,tea\n",
            BASKETS,
        ),
    ],
    ids=["dense", "sparse", "sparse by Weka", "0 and 1", "numbers", "nominal", "long"],
)
def test_arff(read_text, content, baskets):
    assert list(read_text(content, "sales.txt")) == baskets


def test_arff_attributes_may_have_roles(read_text):
    more = '@attribute at date "yyyy-MM-dd"\n@attribute shop string\n@attribute n real\n@data'
    content = ARFF.replace("@data", more) + "t,?,2026-03-14,Leith,3\n"
    table = read_text(content, "sales.arff", time="at", tag="shop")
    assert (list(table), table.times.tolist()) == ([["bun", "shop=Leith"]], [datetime(2026, 3, 14)])
    assert table.report.notes == ["Left out attributes that are not nominal: n."]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("t", "1 values, for 2"),
        ("t,x", "'x' is not a declared value of 'tea'"),
        ("{2 t}", "indices below 2"),
        ("t,t,{5}", "weight 5"),
        ("t,'t", "quote is not closed"),
    ],
)
def test_a_bad_arff_row_is_named(read_text, row, message):
    with pytest.raises(InputError, match=f"line 6: .*{message}"):
        read_text(f"{ARFF}t,t\n{row}\n", "sales.arff")


@pytest.mark.slow
@settings(max_examples=40)
@given(
    st.lists(
        st.sets(st.sampled_from(["a b", "c,d", "e'f", '"g"', "%h", "{i}", "j\\"]), min_size=1),
        min_size=1,
    ),
    st.sampled_from(["dense", "sparse", "spmf", "json"]),
)
def test_baskets_survive_each_format(tmp_path_factory, baskets, format_):
    items = sorted(set().union(*baskets))
    numbers = [sorted(map(items.index, basket)) for basket in baskets]
    lines = ["@relation r", *(f"@attribute {item!r} {{t}}" for item in items), "@data"]
    if format_ == "dense":
        lines += [",".join("t" if item in basket else "?" for item in items) for basket in baskets]
    elif format_ == "sparse":
        lines += ["{" + ",".join(f"{at} t" for at in each) + "}" for each in numbers]
    elif format_ == "spmf":
        lines = [f"@ITEM={at}={item}" for at, item in enumerate(items)]
        lines += [" -1 ".join(map(str, each)) + " -1 -2" for each in numbers]
    else:
        lines = [json.dumps({"sales": [{"items": list(each)} for each in baskets]}, indent=1)]
    (path := tmp_path_factory.mktemp("formats") / "sales").write_text("\n".join(lines))
    assert list(map(set, read(path))) == baskets


LINES = [{"order": 1, "item": "bun"}, {"order": 1, "item": "tea"}, {"order": 2, "item": "tea"}]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "value",
    [
        *(RECORDS, BASKETS, LINES),
        {"orders": LINES, "count": 3, "errors": []},
        {"data": {"items": RECORDS}, "links": [{"rel": "next"}]},
    ],
    ids=["records", "lists", "lines", "wrapped", "nested"],
)
def test_a_json_array(save, value, indent):
    path = save(json.dumps(value, indent=indent), "sales.json")
    assert (list(read(path)), is_json_lines(path)) == (BASKETS, False)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(("other", "key"), [("id", "cart"), ("till", "lines"), ("till", "cart")])
def test_one_sale_is_no_wrapper(read_text, other, key, indent):
    content = json.dumps({other: 7, key: [{"sku": "bun"}, {"sku": "tea"}]}, indent=indent)
    assert list(read_text(content, "sale.json", item=f"{key}.sku")) == [["bun", "tea"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[\n{"items": ["a"]},\n{"items" ["b"]}\n]', "line 3: this is not JSON"),
        ('[\n{"items": ["a"]},\n{"items": ["b"', "line 3: .*truncated"),
        ('{"orders": [{"items": ["a"]}, {"items": ["b"]},]}', "line 1: .*trailing comma"),
        ('[{"items": ["a"]}, ["b"]]', "all records, or all lists"),
        (json.dumps({"may": RECORDS, "june": RECORDS}, indent=1), "arrays: 'may', 'june'"),
    ],
)
def test_a_bad_json_array(read_text, content, message):
    with pytest.raises(InputError, match=message):
        read_text(content, "sales.json")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("sales.csv.bz2", bz2.compress(CSV.encode())),
        ("sales.jsonl.xz", lzma.compress(JSONL.encode())),
        ("sales.parquet.gz", gzip.compress(PARQUET)),
        ("sales", PARQUET),
        ("sales.csv", zipped({"sales.csv": CSV})),
        ("sales.zip", zipped({"a/": "", "a/s.csv": CSV, "__MACOSX/a/._s.csv": "", "README": "hi"})),
        ("sales.zip", zipped({"../../sales.txt": JSONL, "readme.txt": "hi"}, zipfile.ZIP_STORED)),
        ("sales.zip", zipped({"sales.parquet": PARQUET, "logo.png": ""})),
        ("sales.zip", zipped({"sales.arff.gz": gzip.compress(f"{ARFF}t,t\n?,t".encode())})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_packed_files(save, name, content):
    path = save(content, name)
    assert list(read(path)) == BASKETS
    assert (is_json_lines(path), list(path.parent.iterdir())) == (".jsonl" in name, [path])


def test_a_file_type_names_the_member_of_a_zip(read_text):
    assert list(read_text(zipped({"sales.dat": CSV}), "sales.zip", file_type="csv")) == BASKETS


STORED = zipped({"sales.csv": CSV}, zipfile.ZIP_STORED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"a.csv": CSV, "b.xlsx": ""}), "several tables: 'a.csv', 'b.xlsx'"),
        (zipped({"a.pdf": "", "inner.zip": STORED}), "no table. It has 'a.pdf', 'inner.zip'"),
        (zipped({}), "no table"),
        (STORED[:50], "is damaged"),
        (STORED.replace(b"bun", b"nub"), "damaged.*Bad CRC"),
        (re.sub(rb"(PK\x01\x02....)\0", b"\\1\1", STORED, flags=re.DOTALL), "is encrypted"),
        (zipped({"a.csv": CSV + "3,a,b\n"}), r"a\.csv in .*sales\.zip, line 5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_zip_without_one_good_table(read_text, content, message):
    with pytest.raises(InputError, match=message):
        read_text(content, "sales.zip")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"Order,Item\n1,bread\0\n1,jam\n", "line 2: it has a NUL"),
        (b"Order,Item\n" + b"1,bread\n" * 50_000 + b"\0" * 900, "line 50002: it has a NUL"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x01\x02\x08\x06", "is a binary file"),
        (CSV.encode("utf-16-be"), "line 1: the text is not utf-8"),
        (lzma.compress(CSV.encode())[:-9], "damaged lzma"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_text_is_named(read_text, content, message):
    with pytest.raises(InputError, match=message):
        read_text(content)


@pytest.mark.parametrize("end", ["", pytest.param("\n1\n", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("name", "start"),
    [("a.csv", CSV), ("a.dat", "1\n"), ("a.jsonl", JSONL), ("a.arff", ARFF), ("a", "@ITEM=1=a\n")],
    ids=["csv", "dat", "jsonl", "arff", "spmf"],
)
def test_an_overlong_line_names_the_limit(read_text, name, start, end):
    line = start.count("\n") + 1
    with pytest.raises(InputError, match=f"line {line}: .*limit of 2,000,000 bytes"):
        read_text(start + "1" * (MAX_LINE_BYTES + 1) + end, name)


@pytest.mark.slow
def test_a_line_may_reach_the_limit_and_an_array_may_pass_it(read_text):
    line = json.dumps(["a" * (MAX_LINE_BYTES - 4)])
    assert len(read_text(f"{line}\n{line}", "sales.jsonl")) == 2
    assert len(read_text(f"[{line}, {line}]", "sales.json")) == 2


@pytest.mark.parametrize("name", ["sales.jsonl", "sales.json", "sales.log", "sales.csv"])
@pytest.mark.parametrize(
    "first", ["", "oops, a, b\n", '{"id": 1, "items": [\n', "[\n", '[{"a": 1}]\n']
)
def test_json_lines_are_a_stream_under_any_name(save, name, first):
    assert is_json_lines(save(first + JSONL, name))
    assert is_json_lines(save(gzip.compress((first + JSONL).encode()), f"{name}.gz"))


@pytest.mark.parametrize(
    "content",
    ["", "\n", '{"id": 1, "ite', '["tea"]', '{"lines": [{"sku": 1}]}\n', "oops\n", b"\x1f\x8b!"],
)
def test_the_start_of_a_log_is_a_stream(save, content):
    assert is_json_lines(save(content, "sales.log"))


@pytest.mark.parametrize("content", [CSV, "1 2\n3\n", ARFF, "@ITEM=1=a\n1\n", json.dumps(RECORDS)])
def test_a_table_is_no_stream(save, content):
    assert not is_json_lines(save(content, "sales.txt"))


def plugin_with(read, suffix=".till"):
    class Till(ruletide.Reader):
        name, suffixes = "till", (suffix,)

        def recognises(self, head):
            return head.startswith(b"TILL\n")

        def read(self, file):
            return read(file)

    class Plugin:
        @ruletide.hookimpl
        def ruletide_readers(self):
            return [Till]

    return [Plugin()]


@pytest.mark.parametrize(
    "result", [BASKETS, RECORDS, pd.DataFrame(LINES)], ids=["lists", "dicts", "frame"]
)
def test_a_plugins_reader(read_text, result):
    assert list(read_text("x", "sales.till", plugins=plugin_with(lambda file: result))) == BASKETS


def test_a_plugins_reader_is_chosen_by_name_or_by_its_first_bytes(read_text):
    plugins = plugin_with(lambda file: [list(file.lines())[1:]], suffix=".csv")
    assert list(read_text(CSV, plugins=plugins)) == BASKETS
    assert list(read_text("a\nb\n", file_type="till", plugins=plugins)) == [["b"]]
    for name in "sales.csv", "sales":
        content = gzip.compress("TILL\r\nthé\r\n".encode("utf-16"))
        assert list(read_text(content, name, encoding="utf-16", plugins=plugins)) == [["thé"]]
    with pytest.raises(ruletide.OptionError, match="'till'"):
        read_text(CSV, file_type="tlil", plugins=plugins)


def test_a_plugins_records_may_hold_typed_values(read_text):
    common = {"order": UUID(int=1), "at": date(2026, 3, 14)}
    records = [
        {**common, "item": "tea", "qty": Decimal("1.500")},
        {**common, "item": "tea", "qty": np.int64(-2)},
        {**common, "item": "bun", "qty": np.float32(0.5)},
    ]
    table = read_text("x", "a.till", time="at", plugins=plugin_with(lambda file: records))
    assert (list(table), table.times.tolist()) == ([["bun"]], [datetime(2026, 3, 14)])


def test_a_failing_reader_is_blamed_on_its_plugin(read_text):
    with pytest.raises(ruletide.PluginError, match=r"'till' of the plugin 'Plugin'.*ZeroDivision"):
        read_text("x", "a.till", plugins=plugin_with(lambda file: (1 / 0 for _ in "a")))


@pytest.mark.parametrize("number", [0, 1], ids=["reader", "decoder"])
def test_the_manuals_examples_run(tmp_path, monkeypatch, number):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs/formats.md").read_text("utf-8")
    code = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[number]
    assert "\nassert " in code
    exec(code, {"__name__": "example"})


@pytest.mark.parametrize(
    ("name", "n_baskets", "item"),
    [
        ("fruithut.txt.gz", 181_970, "Orange navel"),
        ("supermarket.arff.gz", 4_627, "total=high"),
        ("french_bakery.csv.zip", 135_681, "BAGUETTE"),
    ],
)
def test_public_files_need_no_options(data, name, n_baskets, item):
    table = read(data / name)
    assert (len(table), item in table.labels) == (n_baskets, True)
