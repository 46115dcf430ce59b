"""A year of a wholesaler's real sales, through the service on its default thresholds."""

import csv
import gzip
import json
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from itertools import islice

import pytest
from oracle import confident_rules, frequent_sets, threshold

LIMIT = 100_000
# The first has 6.4 million rules at the default count. The others are spread over the year.
HARD_WEEKS = ["2011-03-04", "2010-12-01", "2011-07-15", "2011-11-18"]
# A child's `ru_maxrss` would start from the peak of the process that runs the tests.
MEASURED = """
from ruletide.cli import main
try:
    main()
finally:
    print(open("/proc/self/status").read())
"""


def sales_of(data):
    """The stock codes of each invoice, in time order, without cancellations."""
    sales = {}
    with gzip.open(data / "online_retail.csv.gz", "rt", encoding="utf-8") as file:
        for invoice, code, _, quantity, when, *_ in islice(csv.reader(file), 1, None):
            if int(quantity) > 0:
                if invoice not in sales:
                    time = datetime.fromisoformat(when).replace(tzinfo=UTC).timestamp()
                    sales[invoice] = {"id": invoice, "time": time, "items": []}
                sales[invoice]["items"].append(code.upper())  # 15056bl is 15056BL
    return sorted(sales.values(), key=lambda sale: sale["time"])


def assert_exact_and_least(snapshot, sales):
    start, end = (datetime.fromisoformat(snapshot[key]).timestamp() for key in ("start", "end"))
    baskets = [sale["items"] for sale in sales if start <= sale["time"] < end]
    n, min_count = len(baskets), snapshot["min_count"]
    counts = dict(frequent_sets(baskets, min_count))
    assert snapshot["n_baskets"] == n
    assert sorted((tuple(s["items"]), s["count"]) for s in snapshot["itemsets"]) == sorted(
        counts.items()
    )
    assert sorted(
        (tuple(r["antecedent"]), tuple(r["consequent"]), r["count"], r["confidence"], r["lift"])
        for r in snapshot["rules"]
    ) == sorted(
        (left, right, count, count / counts[left], count * n / (counts[left] * counts[right]))
        for (left, right), count in confident_rules(counts)
    )
    assert max(len(counts), len(snapshot["rules"])) <= LIMIT
    assert ("raised" in snapshot) == (min_count > threshold(n))
    if "raised" in snapshot:
        below = dict(islice(frequent_sets(baskets, min_count - 1), LIMIT + 1))
        assert len(below) > LIMIT or next(islice(confident_rules(below), LIMIT, None), None)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux gives it")
def test_every_daily_boundary_of_a_weekly_window_has_its_exact_rules(data, tmp_path):
    sales, source, folder = sales_of(data), tmp_path / "sales.jsonl", tmp_path / "rules"
    source.write_text("".join(json.dumps(sale) + "\n" for sale in sales))
    words = [source, "--window", "7d", "--every", "1d", "--state", tmp_path / "state"]
    command = [sys.executable, "-c", MEASURED, "run", *words, "--sink", f"{folder}/"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    assert int(re.search(r"VmHWM:\s*(\d+) kB", done.stdout)[1]) * 1024 < 10**9

    files, checked = sorted(folder.glob("0*.json")), []
    assert len(files) == 369
    for file in files:
        with file.open() as lines:
            head = json.loads(lines.read(4096).partition(',"rules":')[0] + "}")
        assert head["error"] is None
        if head["start"][:10] in HARD_WEEKS or head["sequence"] % 90 == 0:
            assert_exact_and_least(json.loads(file.read_text()), sales)
            checked.append("raised" in head)
    assert checked.count(True) >= len(HARD_WEEKS)
    assert False in checked
    shutil.rmtree(tmp_path)  # it is large, and pytest keeps its last three runs
