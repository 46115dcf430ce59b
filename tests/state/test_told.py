"""What has been told outlasts a save, a reload and a backfill exactly when it should."""

import pytest
from internals import told_by
from msgspec.structs import replace
from news_stream import message_of, seasons

from ruletide import Miner, Runner, Sliding, Tumbling

SALES, DAY = seasons(24), 150
WINDOW = Sliding("8d", every="1d", timezone="Europe/London")


def hear(miner, sales):
    heard = []
    miner.subscribe(heard.append)
    miner.add_many(sales)
    miner.unsubscribe(heard.append)
    return heard


def begun(snapshots):
    return [story.items for each in snapshots for story in each.news if story.kind == "rose"]


@pytest.mark.parametrize("window", [WINDOW, Tumbling("2d"), Sliding(1200, every=200)], ids=repr)
def test_a_save_between_any_two_boundaries_changes_nothing(window, tmp_path):
    expected = hear(Miner(window=window, changes=True), SALES)
    assert {"rose", "ended"} <= {story.kind for each in expected for story in each.news}
    miner, heard = Miner(window=window, changes=True), []
    for start in range(0, len(SALES), DAY):
        heard += hear(miner, SALES[start : start + DAY])
        miner.save(tmp_path)
        miner = Miner.load(tmp_path)
    assert [each.to_json() for each in heard] == [each.to_json() for each in expected]


@pytest.mark.parametrize("by_reload", [False, True])
@pytest.mark.parametrize(
    ("options", "is_told_again"),
    [
        ({"min_count": 40, "metrics": ["leverage"], "fdr": 0.01}, False),
        ({"max_patterns": 1}, False),
        ({"exclude": "a"}, True),
        ({"recent": "3d"}, True),
    ],
    ids=str,
)
def test_only_other_baskets_or_stretches_start_the_news_again(
    options, is_told_again, by_reload, tmp_path
):
    miner, now = Miner(window=WINDOW, changes=True), 16 * DAY + DAY // 2
    assert begun(hear(miner, SALES[:now]))[-1] == ("season 3",)
    if by_reload:
        with miner.reconfiguring(changes=True, **options):
            pass
    else:
        miner.save(tmp_path)
        miner = Miner.load(tmp_path, **options)
    assert begun(hear(miner, SALES[now : now + DAY])) == [("season 3",)] * is_told_again


def test_a_group_that_has_gone_is_forgotten():
    miner = Miner(window=WINDOW, changes=True, by="store")
    sales = [replace(sale, items=[*sale.items, "store=old"]) for sale in SALES[: 7 * DAY]]
    assert begun(hear(miner, sales))
    hear(miner, [replace(sale, items=["a", "store=new"]) for sale in SALES[7 * DAY : 17 * DAY]])
    assert not told_by(miner)


def test_after_a_backfill_the_first_boundary_tells_what_is_going_on(tmp_path):
    now, past = 17 * DAY + DAY // 2, tmp_path / "past.csv"
    lines = (f"{sale.id},{sale.time},{item}\n" for sale in SALES[:now] for item in sale.items)
    past.write_text("receipt,time,item\n" + "".join(lines))
    heard, source = [], map(message_of, SALES[now : now + DAY])
    runner = Runner(source, window=WINDOW, changes=True, backfill=past)
    runner.subscribe(heard.append)
    runner.run()
    assert begun(heard[:1]) == [("season 3",)]
