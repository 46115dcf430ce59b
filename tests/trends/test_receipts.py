"""`Miner.baskets` gives the receipts that a count counts."""

from datetime import UTC, datetime, timedelta

import duckdb
import pandas as pd
import pytest
import strategies
from hypothesis import given
from hypothesis import strategies as st
from oracle import in_order

import ruletide
from ruletide import Event, Miner, Receipt

MONDAY = datetime(2026, 3, 2, tzinfo=UTC)
lines = st.dictionaries(st.sampled_from(strategies.ITEMS), st.integers(0, 999), max_size=5)


@given(
    st.lists(st.tuples(lines, st.booleans()), max_size=25),
    st.sampled_from([None, 7]),
    st.lists(st.sampled_from(strategies.ITEMS), min_size=1, max_size=2),
)
def test_they_are_the_window_s_baskets_with_the_items(sales, size, items):
    miner, held = Miner(window=size and ruletide.Sliding(size)), []
    for n, (cents, has_id) in enumerate(sales):
        id, time = f"r{n}" if has_id else None, MONDAY + timedelta(minutes=n)
        miner.add([*cents], id, time, amounts=[each / 100 for each in cents.values()], customer=n)
        held.append(Receipt(id, time, (own := in_order(cents)), tuple(cents[x] / 100 for x in own)))
    held = held[-size:] if size else held
    assert miner.baskets(items) == [each for each in held if {*items} <= {*each.items}]


def test_corrections_show_and_a_restart_keeps_them(tmp_path):
    miner = Miner()
    miner.add_many([Event(["tea"], f"r{n}", amounts=[2], customer="c81") for n in range(3)])
    miner.add(["jam"], "r0", op="append", amounts=["0.5"])
    miner.remove("r1")
    expected = [Receipt("r0", None, ("jam", "tea"), (0.5, 2)), Receipt("r2", None, ("tea",), (2,))]
    assert (receipts := miner.baskets("TEA")) == expected
    assert "c81" not in receipts.to_csv() + str(receipts) + repr([*receipts])
    miner.save(tmp_path)
    assert Miner.load(tmp_path).baskets("tea") == expected


def test_a_result_stands_for_its_items_under_the_miner_s_query():
    baskets = [["a", "x", "s=1"], ["b", "x", "s=1"], ["b", "x", "s=2"], ["a", "s=1"], [-7, "s=2"]]
    miner = Miner(min_count=1, taxonomy=strategies.TAXONOMY, by="s")
    miner.add_many(baskets)
    for snapshot in miner.snapshots():
        given = f"s={snapshot.group}"
        for each in (*snapshot.rules, *snapshot.itemsets):
            assert len(miner.baskets(each, given=given)) == each.count
        rule = snapshot.rules[-1]
        [point] = miner.trend(rule, 9, given=given)
        assert (point.count, point.confidence) == (rule.count, rule.confidence)
    assert miner.baskets("scone").notes == ("No basket holds 'scone'.",)
    with pytest.raises(ruletide.OptionError, match="at least one item"):
        miner.baskets([])


def test_a_table_s_ids_and_times_are_kept_on_request():
    times = ["2026-03-02 09:00", "2026-03-02 09:00", "2026-03-03 10:00"]
    frame = pd.DataFrame({"Order": [7, 7, 8], "Item": ["tea", "jam", "tea"], "Time": times})
    miner = Miner()
    miner.add_many(ruletide.read(frame, keep_ids=True))
    found = miner.baskets("tea").to_pandas()
    assert (found["id"].tolist(), found["time"].dt.hour.tolist()) == ([7, 8], [9, 10])
    miner = Miner()
    miner.add_many(ruletide.read(frame))
    assert "keep_ids=True" in str(miner.baskets("tea"))


@pytest.mark.parametrize("ids", [[], [None], [1, None], ["=1+1", 2, "<b>"]])
def test_any_ids_export_and_stay_text(ids, tmp_path):
    miner = Miner()
    miner.add_many([Event(["tea"], id) for id in ids])
    receipts = miner.baskets("tea")
    expected = [*map(str, ids)] if "<b>" in ids else ids
    assert receipts.to_polars()["id"].to_list() == receipts.to_arrow()["id"].to_pylist() == expected
    receipts.to_parquet(tmp_path / "r.parquet")
    rows = duckdb.read_parquet(str(tmp_path / "r.parquet")).select("id, time, amount").fetchall()
    assert rows == [(id, None, None) for id in expected]
    assert "\n=" not in receipts.to_csv()
    assert "<b>" not in receipts._repr_html_()
