"""Data frames, Parquet, JSON Lines and workbooks."""

import subprocess
import sys
import zipfile
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ruletide.ingest.reader import read
from ruletide.model.errors import InputError

every_frame = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])


@every_frame
@pytest.mark.parametrize(
    ("columns", "baskets"),
    [
        ({"order": [2, 1, 2], "item": ["007", "NA", "b"]}, [["007", "b"], ["NA"]]),
        ({"order": [1, 1], "item": [10, 9]}, [[9, 10]]),
        ({"order": [1.0, 1.0, 1.0], "item": [10.0, float("nan"), 2.5]}, [["10", "2.5"]]),
        ({"items": [["a", "b"], [], None, ["b", None]]}, [["a", "b"], [], ["b"]]),
        ({"a": [True, False, False], "b": [True, True, False]}, [["a", "b"], ["b"], []]),
        ({"Item 1": ["a", "b"], "Item 2": ["b", None]}, [["a", "b"], ["b"]]),
    ],
    ids=["text", "ints", "floats", "lists", "one-hot", "padded"],
)
def test_frames(frame, columns, baskets):
    assert list(read(frame(columns))) == baskets


@every_frame
@pytest.mark.parametrize("zone", [None, UTC])
def test_timestamps(frame, zone):
    time = datetime(2026, 3, 14, 9, 30, 0, 123456)
    table = read(frame({"order": [1], "item": ["a"], "at": [time.replace(tzinfo=zone)]}), time="at")
    assert (table.times.tolist(), table.zoned) == ([time], zone is not None)


def test_a_pandas_index_may_hold_the_ids():
    sales = pd.DataFrame({"Order": [5, 5, 6], "Item": pd.Categorical(["a", "b", "a"])})
    assert list(read(sales.set_index("Order"))) == [["a", "b"], ["a"]]
    assert list(read(pd.crosstab(sales.Order, sales.Item))) == [["a", "b"], ["a"]]


@pytest.mark.parametrize(
    "source", [[["a", "b"]], 7, [], pd.DataFrame(), pd.DataFrame({"order": [], "item": []})]
)
def test_what_is_no_table_is_refused(source):
    with pytest.raises(InputError):
        read(source)


@pytest.mark.parametrize("name", ["[ab].parquet", "*.parquet", "it's.parquet"])
def test_parquet(tmp_path, name):
    pd.DataFrame({"order": [1], "item": [0]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"order": [1, 1], "item": [7, 8]}).to_parquet(tmp_path / name)
    assert list(read(tmp_path / name)) == [[7, 8]]


@pytest.mark.parametrize("name", ["sales.parquet", "sales.xlsx"])
def test_a_file_that_is_not_what_its_name_says(read_text, name):
    with pytest.raises(InputError, match="can't read"):
        read_text("Order,Item\n1,a\n", name)


@pytest.mark.parametrize(
    ("content", "baskets"),
    [
        ('{"id": 1, "items": ["a", 7]}\n\n{"items": []}\n', [["7", "a"], []]),
        ('["a", "b"]\n["2026-03-14"]\n', [["a", "b"], ["2026-03-14"]]),
        ('{"order": 1, "item": "a"}\n{"item": "b", "order": "1", "x": {}}\n', [["a", "b"]]),
    ],
)
def test_json_lines(read_text, content, baskets):
    assert list(read_text(content, "sales.jsonl")) == baskets


def test_a_list_of_tags(read_text):
    table = read_text('{"items": ["a"], "deal": ["x", "y"]}', "sales.jsonl", tag="deal")
    assert list(table) == [["a", "deal=x", "deal=y"]]


def test_json_field_paths(read_text):
    content = (
        '{"shop": {"town": "Leith"}, "lines": [{"sku": "a", "qty": 1}, {"sku": "b", "qty": 0}]}\n'
        '{"lines": [{"qty": 2, "sku": "b"}]}\n'
    )
    table = read_text(content, "sales.jsonl", item="lines.sku", tag="shop.town")
    assert list(table) == [["a", "shop.town=Leith"], ["b"]]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('{"items": ["a"', "line 3: this is not JSON"),
        ('["a"]', "all records, or all lists"),
        ('{"items": "a"}', "line 1: 'items' has a list or a record"),
        ('{"items": [{"sku": "a"}]}', "line 3: 'items' has a list or a record"),
    ],
)
def test_bad_json_lines(read_text, second, message):
    with pytest.raises(InputError, match=message):
        read_text(f'{{"id": 1, "items": ["a"]}}\n\n{second}\n', "sales.jsonl")


def workbook(path, **sheets):
    """The least that makes an xlsx file."""

    def cell(value):
        if isinstance(value, datetime):
            return f'<c t="d"><v>{value.isoformat()}</v></c>'
        text = f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return text if isinstance(value, str) else f"<c><v>{value}</v></c>"

    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with zipfile.ZipFile(path, "w") as book:
        for name, rows in sheets.items():
            cells = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            book.writestr(
                f"xl/{name}.xml", f"<worksheet><sheetData>{cells}</sheetData></worksheet>"
            )
        listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
        book.writestr("xl/workbook.xml", f"<workbook><sheets>{listed}</sheets></workbook>")
        links = "".join(
            f'<Relationship Id="{name}" Type="{kinds}/worksheet" Target="{name}.xml"/>'
            for name in sheets
        )
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        root = f'<Relationship Id="book" Type="{kinds}/officeDocument" Target="xl/workbook.xml"/>'
        book.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
    return path


def test_a_workbook(tmp_path):
    rows = [["Sales"], [], ["Order", "Item"], [1, 22423], [1, "v1.0"], [2, "007"], [2, 1.05]]
    table = read(workbook(tmp_path / "sales.xlsx", Blank=[], Notes=[["Read me"]], March=rows))
    assert list(table) == [["22423", "v1.0"], ["007", "1.05"]]


def test_one_of_several_sheets_must_be_chosen(tmp_path, refused):
    sheets = {name: [["Order", "Item"], [1, name]] for name in ("March", "April")}
    path = workbook(tmp_path / "sales.xlsx", **sheets)
    with refused(match=r"'March', 'April'.*--sheet"):
        read(path)
    assert list(read(path, sheet="april")) == [["April"]]


def test_a_workbook_may_be_called_a_zip(tmp_path):
    assert list(read(workbook(tmp_path / "a.zip", March=[["Order", "Item"], [1, "a"]]))) == [["a"]]


def dated_workbook(path, *dates):
    rows = [[number, "bread", date] for number, date in enumerate(dates)]
    return workbook(path / "sales.xlsx", Sales=[["Order", "Item", "Date"], *rows])


@pytest.mark.parametrize(("text", "order"), [("13/01/2026", "dmy"), ("1/13/2026", "mdy")])
def test_dates_that_a_spreadsheet_half_converted(tmp_path, refused, text, order):
    path = dated_workbook(tmp_path, datetime(2026, 5, 1), datetime(2026, 6, 1), text)
    assert len(read(path)) == 3
    with refused(match=f"every date cell has a day up to 12.*5 January.*--date-order {order}"):
        read(path, time="Date")
    times = read(path, time="Date", date_order=order).times.tolist()
    assert times == [datetime(2026, 1, day) for day in (5, 6, 13)]


def test_dates_that_look_right_are_never_swapped(tmp_path, refused):
    path = dated_workbook(tmp_path, datetime(2026, 1, 5), datetime(2026, 1, 6), "13/01/2026")
    with refused(match="all dates, or all text"):
        read(path, time="Date", date_order="dmy")
    path = dated_workbook(tmp_path, datetime(2026, 5, 1), datetime(2026, 5, 20), "13/01/2026")
    assert read(path, time="Date").times.tolist()[0] == datetime(2026, 5, 1)


def test_heavy_libraries_load_only_when_needed(save):
    script = """if True:
        import sys
        from ruletide import read
        assert "duckdb" not in sys.modules
        read(sys.argv[1])
        assert not {"numba", "python_calamine"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script, save("Order,Item\n1,a\n")], check=True)
