"""`ruletide recommend`, and Parquet from the command line."""

import json

import pyarrow.parquet
from typer.testing import CliRunner

from ruletide.cli.app import app


def ruletide(*words):
    return CliRunner().invoke(app, list(map(str, words)))


def test_recommend_from_a_saved_snapshot(tmp_path):
    (tmp_path / "sales.dat").write_text("1 2 3\n1 2\n1 2\n1 3\n")
    ruletide("mine", tmp_path / "sales.dat", "--min-count", 2, "-o", tmp_path / "rules.json")
    result = ruletide("recommend", tmp_path / "rules.json", 1, "tea", "--format", "json")
    offers = json.loads(result.stdout)["recommendations"]
    assert [(offer["item"], offer["rule"]["confidence"]) for offer in offers] == [
        (2, 0.75),
        (3, 0.5),
    ]
    assert "Not in this snapshot: tea." in result.stderr
    table = ruletide("recommend", tmp_path / "rules.json", 1, "-k", 1).stdout
    assert table.splitlines()[1].split() == ["2", "1", "→", "2", "3", "0.750", "1.000"]


def test_a_series_as_parquet(tmp_path):
    rows = [(1, "a", 1), (1, "b", 1), (2, "c", 2), (3, "c", 3), (3, "d", 3)]
    lines = [f"{order},{item},2026-03-0{day} 09:00\n" for order, item, day in rows]
    (tmp_path / "sales.csv").write_text("order,item,time\n" + "".join(lines))
    flags = ["--time", "time", "--every", "1d", "--min-count", 1, "--consequent", "d"]
    assert (
        ruletide("mine", tmp_path / "sales.csv", *flags, "-o", tmp_path / "r.parquet").exit_code
        == 0
    )
    [row] = pyarrow.parquet.read_table(tmp_path / "r.parquet").to_pylist()
    assert (row["sequence"], row["start"], row["antecedent"]) == (3, None, ["c"])
    assert row["end"].isoformat() == "2026-03-04T00:00:00+00:00"
