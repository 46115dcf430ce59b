"""Data frames, Parquet and notebooks hold the same rows as the snapshot."""

import sys

import pyarrow.parquet
import pytest
from rich.console import Console

import ruletide

NAMES = ["tea, green", 'jam "x"', "<script>", "NA", "007"]


def as_records(snapshot, export, tmp_path):
    if export == "pandas":
        return snapshot.to_pandas().to_dict("records")
    if export == "polars":
        return snapshot.to_polars().to_dicts()
    if export == "arrow":
        return snapshot.to_arrow().to_pylist()
    snapshot.to_parquet(tmp_path / "it's [1].parquet")
    with (tmp_path / "it's [1].parquet").open("rb") as file:
        return pyarrow.parquet.read_table(file).to_pylist()


@pytest.mark.parametrize("export", ["pandas", "polars", "arrow", "parquet"])
@pytest.mark.parametrize("items", [NAMES, [5, 3, -1, 2**40, 0]], ids=["text", "ints"])
@pytest.mark.parametrize(
    "options", [{}, {"rules": False}, {"min_count": 9}], ids=["rules", "itemsets", "empty"]
)
def test_every_row_comes_through(tmp_path, export, items, options):
    query = {"min_count": 1, "metrics": ["conviction"]} | options
    snapshot = ruletide.mine([items[:3], items[1:], items[:2], items[4:]], **query)
    records = as_records(snapshot, export, tmp_path)
    got = [tuple(tuple(v) if isinstance(v, list) else v for v in row.values()) for row in records]
    if options.get("rules", True):
        assert got == [
            (
                r.antecedent,
                r.consequent,
                r.count,
                r.support,
                r.confidence,
                r.lift,
                *r.metrics.values(),
            )
            for r in snapshot.rules
        ]
    else:
        assert got == [(s.items, s.count, s.support) for s in snapshot.itemsets]


def test_an_empty_frame_has_the_usual_columns():
    snapshot, names = (
        ruletide.mine([]),
        ["antecedent", "consequent", "count", "support", "confidence", "lift"],
    )
    assert (
        list(snapshot.to_pandas())
        == snapshot.to_polars().columns
        == snapshot.to_arrow().column_names
        == names
    )


def test_mlxtends_names():
    baskets = [["a", "b"], ["a"], ["a"], ["c"]]
    assert ruletide.mine(baskets, min_count=1).to_pandas(mlxtend=True).to_dict("records") == [
        {
            "antecedents": {"b"},
            "consequents": {"a"},
            "antecedent support": 0.25,
            "consequent support": 0.75,
        }
        | {"support": 0.25, "confidence": 1, "lift": 4 / 3}
    ]
    itemsets = ruletide.mine(baskets, min_count=3, rules=False).to_pandas(mlxtend=True)
    assert itemsets.to_dict("records") == [{"support": 0.75, "itemsets": {"a"}}]


def test_mixed_types_become_text_unless_they_would_merge():
    assert ruletide.mine([[1, "a"]], min_count=1).to_polars()["antecedent"].to_list() == [
        ["1"],
        ["a"],
    ]
    with pytest.raises(ruletide.InputError, match="1 and '1' would be the same"):
        ruletide.mine([[1, "1"]], min_count=1).to_arrow()


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(ruletide.RuletideError, match="pip install polars"):
        ruletide.mine([]).to_polars()


def test_it_shows_as_a_table_and_names_stay_text():
    snapshot, console = ruletide.mine([["<script>", "[red]$x$"]], min_count=1), Console(width=100)
    with console.capture() as shown:
        console.print(snapshot)
    assert "<script> → [red]$x$" in shown.get()
    assert shown.get().split() == str(snapshot).split()
    assert "&lt;script&gt; → [red]$x$</td>" in snapshot._repr_html_()
    assert "<script>" not in snapshot._repr_html_()


@pytest.mark.parametrize("name", ["missing/rules.parquet", "folder"])
def test_a_parquet_file_that_cannot_be_written_raises_an_os_error(tmp_path, name):
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError, match=f"can't write .*{name}: ") as caught:
        ruletide.mine([["tea", "jam"]], min_count=1).to_parquet(tmp_path / name)
    assert str(caught.value).endswith(str(caught.value.__cause__))
