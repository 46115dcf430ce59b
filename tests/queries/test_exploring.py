"""What a notebook needs: masks and slices, data frames in and out, tables and plots."""

import json
import logging

import numpy as np
import pandas as pd
import polars as pl
import pytest
from seasonal_shop import baskets as seasonal_baskets

import ruletide
from ruletide import Miner
from ruletide.simulate import Cafe

NAME = "<b>$5</b> & $6"
FRAME = pd.DataFrame({"No": [1, 1, 2, 2, 3], "What": ["tea", "jam", "tea", "jam", "bun"]})


@pytest.fixture(scope="module")
def snapshot():
    return ruletide.mine(Cafe().days(2), min_confidence=0.1, findings=True)


@pytest.fixture(scope="module")
def boundaries():
    miner, seen = Miner(window=200, changes=True, min_confidence=0.1), []
    miner.subscribe(seen.append)
    miner.add_many(seasonal_baskets())
    return seen


def busiest(boundaries):
    return max((each.changes for each in boundaries), key=len)


def test_every_table_takes_a_slice_a_mask_or_indices(snapshot, boundaries):
    trend = ruletide.trend(Cafe().days(1), "tea", step=50)
    tables = snapshot.rules, snapshot.itemsets, snapshot.findings, busiest(boundaries), trend
    for table in tables:
        rows, mask = list(table), np.arange(len(table)) % 2 == 0
        assert len(rows) > 2
        for index in mask, mask.tolist(), pd.Series(mask), pl.Series(mask), slice(None, None, 2):
            assert (type(part := table[index]), list(part)) == (type(table), rows[::2])
        assert (table[[-1, 0]], table[np.int64(1)], table[[]]) == ([rows[-1], rows[0]], rows[1], [])
        assert table[::-1].to_csv().splitlines()[1] == table.to_csv().splitlines()[-1]
        assert "<table>" in table[:2]._repr_html_()
        assert "<table>" not in table[:0]._repr_html_()


def test_a_mask_from_a_sorted_frame_chooses_the_right_rules(snapshot):
    frame = snapshot.rules.to_pandas().sort_values("lift")
    assert snapshot.rules[frame["lift"] > 2] == [r for r in snapshot.rules if r.lift > 2]


def test_a_bad_index_is_refused(snapshot):
    with pytest.raises(IndexError, match="the mask has 2 values"):
        snapshot.rules[[True, False]]
    with pytest.raises(IndexError):
        snapshot.rules[[10**6]]
    for index in "lift", 1.5, [0.5], [True, None]:
        with pytest.raises(TypeError, match="a slice, a mask"):
            snapshot.rules[index]


def test_changes_and_news_are_data_frames_even_when_empty_or_loaded(boundaries):
    loaded = [ruletide.Snapshot.from_json(each.to_json()) for each in boundaries]
    assert not boundaries[0].changes
    changes = [change for each in boundaries for change in each.changes]
    for snapshots in boundaries, loaded:
        frame = pl.concat([each.changes.to_polars() for each in snapshots])
        assert frame.select("kind", "count_before", "q_value").rows() == [
            (each.kind, each.before.count, each.q_value) for each in changes
        ]
        news = pl.concat([each.news.to_polars() for each in snapshots])
        assert news["items"].to_list()[0] == ["galette"]
    assert busiest(boundaries).to_pandas()["antecedent"][0] == busiest(boundaries)[0].antecedent


def test_an_unknown_count_of_a_change_is_null():
    older = ruletide.mine([["tea"]] * 50 + [["bun"]] * 50)
    changes = ruletide.mine([["tea", "jam"]] * 50 + [["bun"]] * 50).diff(older)
    assert changes.to_arrow()["count_before"].to_pylist() == [None, None]
    assert changes.to_polars()["count_before"].dtype == pl.Int64


def test_mine_reads_a_frame_or_a_path(tmp_path, caplog):
    FRAME.to_csv(tmp_path / "sales.csv", index=False)
    expected = ruletide.mine([["tea", "jam"], ["tea", "jam"], ["bun"]], min_count=1)
    with caplog.at_level(logging.INFO, "ruletide"):
        for source in FRAME, pl.from_pandas(FRAME), tmp_path / "sales.csv":
            assert ruletide.mine(source, basket="No", item="What", min_count=1) == expected
    assert "Read 5 rows into 3 baskets" in caplog.text
    with pytest.raises(ruletide.InputError, match="'Wat'"):
        ruletide.mine(FRAME, basket="No", item="Wat")
    with pytest.raises(ruletide.OptionError, match="only for a data frame or a path"):
        ruletide.mine(Cafe().days(1), item="What")
    with pytest.raises(ruletide.OptionError, match="did you mean 'basket'"):
        ruletide.mine(FRAME, baskett="No")


def test_a_window_of_time_reads_a_frame_with_its_times_and_ids():
    miner = Miner(window="7d", every="1d", timezone="Asia/Tokyo")
    with pytest.raises(ruletide.InputError, match="needs each basket's time"):
        miner.add_many(FRAME, basket="No", item="What")
    times = [f"2026-03-{day} 09:00" for day in (10, 10, 20, 20, 21)]
    miner.add_many(FRAME.assign(Time=times), basket="No", item="What")
    [receipt] = miner.baskets("tea")
    assert (receipt.id, receipt.time.isoformat()) == (2, "2026-03-20T09:00:00+09:00")


@pytest.mark.parametrize(
    ("keywords", "window"),
    [
        ({"window": "7d", "every": "1d"}, ruletide.Sliding("7d", every="1d")),
        ({"window": 500}, ruletide.Tumbling(500)),
        ({"every": "1h", "grace": "1m"}, ruletide.Landmark("1h", grace="1m")),
        (
            {"window": "1d", "timezone": "Asia/Tokyo"},
            ruletide.Tumbling("1d", timezone="Asia/Tokyo"),
        ),
    ],
)
def test_a_size_makes_the_window_that_the_flags_do(keywords, window):
    assert Miner(**keywords).window == window


def test_a_size_works_in_a_runner_and_a_load(tmp_path):
    runner = ruletide.Runner([["tea"]], window=4, every=2)
    runner.run()
    runner.miner.save(tmp_path)
    assert Miner.load(tmp_path, window=2, every=1).window == ruletide.Sliding(2, every=1)
    with pytest.raises(ruletide.OptionError, match="every goes with a size"):
        Miner(window=ruletide.Sliding(4), every=2)


def test_the_scatter_has_every_rule_or_says_how_many(snapshot):
    [points] = snapshot.plot().data
    assert sorted(zip(points.x, points.y, points.marker.color, strict=True)) == sorted(
        (rule.support, rule.confidence, rule.lift) for rule in snapshot.rules
    )
    many = ruletide.mine(Cafe().days(2), min_count=1, min_confidence=0, max_length=4)
    [points] = (figure := many.plot()).data
    assert figure.layout.title.text.startswith(f"{len(points.x):,} of {len(many.rules):,} rules")
    assert points.marker.color[-1] == many.rules.column("lift").max()


def test_a_graph_s_arrows_lead_from_left_to_right():
    rules = ruletide.mine([["a", "b", "c"]] * 5 + [["d", "e"]] * 5, consequent=["c", "e"]).rules
    figure = rules[[len(r.antecedent) == 2 or "d" in r.antecedent for r in rules]].plot("graph")
    nodes = figure.data[1]
    names = dict(zip(zip(nodes.x, nodes.y, strict=True), nodes.text, strict=True))
    arrows = [
        (names.get((a.ax, a.ay), "."), names.get((a.x, a.y), "."))
        for a in figure.layout.annotations
    ]
    assert sorted(arrows) == [(".", "c"), ("a", "."), ("b", "."), ("d", "e")]


def test_a_name_stays_text_and_an_empty_plot_is_drawn():
    baskets = [[NAME, "tea"]] * 5
    mined, trend = ruletide.mine(baskets), ruletide.trend(baskets, NAME, step=2)
    findings = ruletide.FindingList(
        [ruletide.Finding("bundle", (NAME, 1), (NAME,), (1,), 5, 1, 1, 5, 0)]
    )
    for figure in mined.plot(), mined.plot("graph"), trend.plot(), findings.plot():
        shown = json.loads(figure.to_json())
        text = str([shown["data"], shown["layout"]["title"]])
        assert "&lt;b&gt;&#36;5&lt;/b&gt; &amp; &#36;6" in text
        assert "$" not in text
    assert trend.plot().data[0].y == (1, 1, 1)
    for kind in "scatter", "graph":
        assert ruletide.mine([]).plot(kind).layout.title.text.startswith("0 rules")
    with pytest.raises(ruletide.OptionError, match="did you mean 'graph'"):
        mined.plot("grap")
