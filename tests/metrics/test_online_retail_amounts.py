"""A wholesaler's real money and customers, against brute force in exact decimals."""

import csv
import gzip
import json
import subprocess
import sys
import time
from collections import Counter, defaultdict
from datetime import datetime
from decimal import Decimal

import pytest
from oracle import confident_rules, frequent_sets

NAMES = ["amount", "antecedent_amount", "consequent_amount", "extra_amount", "customers"]
FLAGS = ["--basket", "InvoiceNo", "--item", "StockCode", "--quantity", "Quantity"]
FLAGS += ["--price", "UnitPrice", "--customer", "CustomerID", "--min-confidence", "0.5"]
FLAGS += [word for name in [*NAMES, "adjusted_lift"] for word in ("--metric", name)]
SLIDING = ["--time", "InvoiceDate", "--window", "28d", "--every", "7d", "--min-count", "40"]
RULETIDE = [sys.executable, "-m", "ruletide"]
# It holds a run up at a boundary, so that the test kills it part of the way through.
GATE = """
import os, time, ruletide

@ruletide.hookimpl
def ruletide_snapshot(snapshot):
    if snapshot.sequence == int(os.environ["STOP_AT"]):
        open("stopped", "w").close()
        time.sleep(600)
"""


@pytest.fixture(scope="module")
def rows(data):
    with gzip.open(data / "online_retail.csv.gz", "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def invoices(rows):
    """Each invoice's time, its customer, and the money on each code that it sold."""
    by_number = defaultdict(list)
    for row in rows:
        by_number[row["InvoiceNo"]].append(row)
    found = []
    for number, lines in by_number.items():
        quantities, money = Counter(), Counter()
        for line in lines:
            code, quantity = line["StockCode"].upper(), int(line["Quantity"])
            quantities[code] += quantity
            money[code] += quantity * Decimal(line["UnitPrice"])
        if sold := {code: money[code] for code in +quantities}:
            when = datetime.fromisoformat(lines[0]["InvoiceDate"])
            found.append((when, lines[0]["CustomerID"] or f"nobody {number}", sold))
    return found


def assert_exact(snapshot, invoices):
    if snapshot.get("end"):
        start, end = (datetime.fromisoformat(snapshot[key][:19]) for key in ("start", "end"))
        invoices = [invoice for invoice in invoices if start <= invoice[0] < end]
    holders = defaultdict(set)
    for at, (_, _, sold) in enumerate(invoices):
        for code in sold:
            holders[code].add(at)

    def codes(items):
        return tuple(sorted(item.upper() for item in items))

    rules = {(codes(r["antecedent"]), codes(r["consequent"])): r for r in snapshot["rules"]}
    counts = dict(frequent_sets([sold for _, _, sold in invoices], snapshot["min_count"]))
    assert snapshot["n_baskets"] == len(invoices)
    assert {sides: rule["count"] for sides, rule in rules.items()} == dict(confident_rules(counts))
    for (left, right), rule in rules.items():
        held = [invoices[at] for at in set.intersection(*map(holders.get, left + right))]
        parts = [sum(sold[code] for *_, sold in held for code in side) for side in (left, right)]
        assert [rule[name] for name in NAMES[:3]] == list(map(float, [sum(parts), *parts]))
        assert rule["customers"] == len({customer for _, customer, _ in held})
        extra = float(parts[1]) * (1 - 1 / rule["adjusted_lift"])
        assert rule["extra_amount"] == pytest.approx(extra, rel=1e-12)
    return len(rules)


def mined(data, *flags):
    command = [*RULETIDE, "mine", data / "online_retail.csv.gz", *FLAGS, *flags, "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return list(map(json.loads, done.stdout.splitlines()))


@pytest.mark.parametrize("flags", [[], ["--workers", "2"]], ids=["alone", "cluster"])
def test_the_whole_file(data, invoices, flags):
    [snapshot] = mined(data, "--min-count", "200", *flags)
    assert assert_exact(snapshot, invoices) > 1000


def test_a_sliding_window(data, invoices):
    snapshots = mined(data, *SLIDING)
    assert len(snapshots) > 50
    assert sum(assert_exact(snapshot, invoices) for snapshot in snapshots) > 5000


def test_a_stream_that_is_killed_twice(rows, invoices, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lines.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (tmp_path / "gate.py").write_text(GATE)
    command = [*RULETIDE, "run", "lines.jsonl", *FLAGS, *SLIDING, "--sink", "rules.jsonl"]
    command += ["--state", "state"]
    for sequence in 12, 35:
        monkeypatch.setenv("STOP_AT", str(sequence))
        with subprocess.Popen([*command, "--plugin", "gate.py"]) as process:
            while not (tmp_path / "stopped").exists() and process.poll() is None:
                time.sleep(0.05)
            process.kill()
        (tmp_path / "stopped").unlink()
        assert (tmp_path / "rules.jsonl").stat().st_size
    subprocess.run(command, check=True)

    snapshots = list(map(json.loads, (tmp_path / "rules.jsonl").read_text().splitlines()))
    assert [snapshot["sequence"] for snapshot in snapshots] == [*range(1, len(snapshots) + 1)]
    assert len(snapshots) > 50
    assert sum(assert_exact(snapshot, invoices) for snapshot in snapshots) > 5000
