"""`run` on the files that `mine` reads."""

import json
import os
import random
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from service_kit import MARCH, lines_of
from typer.testing import CliRunner

import ruletide
from ruletide import Gap, InputError, Runner, Tumbling
from ruletide.cli.app import app

pytestmark = pytest.mark.usefixtures("here")


def sales(n=300, start=0):
    """Out of order, with numbers that start again each day, and some returns."""
    rng = random.Random(start)
    rows = [
        (no % 24, str(pd.Timestamp(MARCH + no * 3600, unit="s")), item, rng.choice([1, 1, 2, -1]))
        for no in rng.sample(range(start, start + n), n)
        for item in rng.sample(["tea", "bun", "jam", "egg"], 3)
    ]
    return pd.DataFrame(rows, columns=["Order", "Date", "Item", "Qty"])


def write(name):
    frame = sales()
    frame.to_csv("sales.csv", index=False)
    frame.to_csv("latin.txt", index=False, sep="|", encoding="utf-16")
    frame.to_json("sales.json", orient="records", indent=1)
    if name == "sales.parquet":
        frame.to_parquet(name)
    with zipfile.ZipFile("sales.zip", "w") as archive:
        archive.write("sales.csv")
    Path("sales.dat").write_text("1 2 3\n1 2\n2 3\n" * 50)


def command(words, code=0):
    result = CliRunner().invoke(app, words)
    assert result.exit_code == code, result.stderr
    return result


@pytest.mark.parametrize(
    "words",
    [
        "sales.parquet --window 3d --every 1d --changes",
        "sales.csv --window 2d --tag weekday --timezone Asia/Tokyo",
        "sales.csv --window 70",
        "latin.txt --encoding utf-16 --window 70 --time Date",
        "sales.json --window 70",
        "sales.zip --window 70",
        "sales.dat --window 70",
    ],
)
def test_run_gives_what_mine_gives(words):
    write(words.split()[0])
    mined = command(f"mine {words} --min-count 2 --format json")
    ran = command(f"run {words} --min-count 2 --sink out.jsonl")
    assert Path("out.jsonl").read_text() == mined.stdout != ""
    assert all(line in ran.stderr for line in mined.stderr.splitlines())
    command(f"run {words} --min-count 2 --state state --sink closed.jsonl")  # nothing is flushed
    assert (closed := Path("closed.jsonl").read_text())
    assert mined.stdout.startswith(closed)


def test_with_state_a_table_is_read_once_even_across_a_stop():
    sales().to_csv("sales.csv", index=False)
    n_baskets = len(ruletide.read("sales.csv"))
    options = {"sinks": "out.jsonl", "window": Tumbling("1d"), "state": "state"}
    runner = Runner("sales.csv", **options)
    runner.subscribe(lambda snapshot: runner.stop())
    runner.run()
    assert 0 < runner.miner.stats.applied < n_baskets
    for _ in range(2):
        (runner := Runner("sales.csv", **options)).run()
        assert runner.miner.stats.handled == runner.miner.stats.applied == n_baskets
    assert [json.loads(line)["sequence"] for line in lines_of(Path("out.jsonl"))] == [*range(1, 12)]


def test_a_table_that_has_grown_is_a_gap_and_its_old_sales_count_once():
    options = {"window": ruletide.Sliding("30d"), "state": "state"}
    sales(50).to_csv("sales.csv", index=False)
    n_before = len(ruletide.read("sales.csv"))
    Runner("sales.csv", **options).run()
    pd.concat([sales(50), sales(20, 50)]).to_csv("sales.csv", index=False)
    with pytest.raises(Gap, match="has changed since it was read"):
        Runner("sales.csv", **options).run()
    (runner := Runner("sales.csv", skip_gaps=True, **options)).run()
    stats = runner.miner.stats
    assert (stats.applied, stats.duplicates) == (len(ruletide.read("sales.csv")), n_before)


def test_what_read_returns_keeps_its_times():
    table = ruletide.read(sales(48), time="Date", quantity="")
    (runner := Runner(table, window=Tumbling("1d"))).run()
    assert [each.n_baskets for each in runner.history()] == [24, 24]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sales.csv --follow", "only JSON Lines can be followed"),
        ("redis://127.0.0.1:1?stream=a --sheet x", "--sheet is for a file, or for --backfill"),
        ("sales.csv --item Product", "has no column 'Product'"),
        ("bad.jsonl", "was rejected, 2 in all. The last: "),
        ("bad.jsonl --state state", "was rejected, 2 in all. The last: "),
    ],
)
def test_what_cannot_be_read_is_an_error(words, message):
    sales(3).to_csv("sales.csv", index=False)
    Path("bad.jsonl").write_text('{"id": 1, "items": 3}\n{"id": 2, "op": "void"}\n')
    assert message in command(f"run {words} --window 10", code=2).stderr


@pytest.mark.parametrize(
    ("text", "file_type"),
    [
        ("Order,Item\n1,tea\n2,bun\n", "csv"),
        ('[\n{"items": ["tea"]},\n{"items": ["bun"]}\n]', "json"),
        ('[{"items": ["tea"]},\n{"items": ["bun"]}\n]', "json"),
        ('[["tea"], ["bun"]]', "json"),
    ],
)
def test_a_table_on_stdin_needs_its_type(text, file_type, monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as end:
        end.write(text)
    with os.fdopen(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        with pytest.raises(InputError, match=f"not JSON Lines.*file_type='{file_type}'"):
            Runner("-").run()
    CliRunner().invoke(app, f"run - --window all --file-type {file_type} --sink out", input=text)
    assert json.loads(Path("out").read_text())["n_baskets"] == 2
