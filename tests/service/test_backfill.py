"""Filling a fresh window from history, and counting its overlap with the stream once."""

import csv
import json
import logging
import random
import shutil
import time
from collections import Counter
from datetime import UTC, datetime
from itertools import combinations
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from service_kit import MARCH, catch_up, lines_of, wait_for
from typer.testing import CliRunner

import ruletide
from ruletide import (
    Address,
    Batch,
    Fields,
    InputError,
    Landmark,
    OptionError,
    Runner,
    Sliding,
    Source,
    Tumbling,
)
from ruletide.cli.app import app
from ruletide.model.tuning import tuning
from ruletide.service.state_folder import read_rejections
from ruletide.state.database import StateDatabase

pytestmark = pytest.mark.usefixtures("here")

HOUR, DAY = 3600, 86_400
MENU = {"tea": 2, "bun": 3, "jam": 5, "egg": 7}
WHOLE = Fields(basket="no", item="lines.sku", time="at", amount="lines.paid")
LINES = Fields(basket="no", item="sku", time="at", amount="paid")
OWN = {"amount": "Net"}


class Queue(Source):
    """Replays messages, `size` at a time."""

    name = "queue"

    def __init__(self, messages, size=1000):
        super().__init__(Address(""))
        self.messages, self.size = [json.dumps(each) for each in messages], size

    def open(self, position):
        self.n_read = position or 0

    def read(self, limit, timeout):
        some = self.messages[self.n_read : self.n_read + self.size]
        self.n_read += len(some)
        return Batch(some, self.n_read, drained=not some)


def at(seconds):
    return datetime.fromtimestamp(MARCH + seconds, UTC).strftime("%Y-%m-%d %H:%M:%S")


def export(sales, path="past.csv", cut=19):
    """Write sales, each a number, a time and its items, under a till's own column names."""
    with Path(path).open("w", newline="") as file:
        rows = ((no, at(t)[:cut], item, 1, MENU[item]) for no, t, items in sales for item in items)
        csv.writer(file).writerows([("Receipt No", "Date", "Item", "Qty", "Net"), *rows])
    return path


def receipt(no, t, items, **more):
    lines = [{"sku": item, "qty": 1, "paid": MENU[item]} for item in items]
    return {"no": no, "at": at(t), "lines": lines, **more}


def receipts(sales):
    return [receipt(*each) for each in sales]


def lines(sales):
    return [
        {"no": no, "at": at(t), "sku": item, "qty": 1, "paid": MENU[item]}
        for no, t, items in sales
        for item in items
    ]


def shop(n, gap=600, seed=0):
    rng = random.Random(seed)
    return [(no, no * gap + 7, rng.choices(list(MENU), k=rng.randint(1, 3))) for no in range(n)]


def run(messages, backfill="past.csv", fields=WHOLE, size=1000, **options):
    options = {"backfill_options": OWN, "state": "state", "until_idle": True} | options
    runner = Runner(Queue(messages, size), backfill=backfill, fields=fields, **options)
    runner.run()
    return runner


def assert_holds(runner, sales):
    """The window has just these baskets, and their money."""
    baskets, miner = [Counter(items) for _, _, items in sales], runner.miner
    assert miner.snapshot(min_count=10**6).n_baskets == len(baskets)
    for items in (each for n in range(1, 5) for each in combinations(MENU, n)):
        assert miner.count(items) == sum(all(basket[i] for i in items) for basket in baskets)
    if baskets:
        found = miner.snapshot(min_count=1, min_confidence=0, metrics=["amount"], max_length=2)
        for rule in found.rules:
            pair = *rule.antecedent, *rule.consequent
            holding = [basket for basket in baskets if all(basket[i] for i in pair)]
            assert rule.metrics["amount"] == sum(b[i] * MENU[i] for b in holding for i in pair)


def kinds_in(folder):
    with StateDatabase(folder, write=False) as state, state.transaction() as connection:
        return {kind for (kind,) in connection.execute("SELECT kind FROM records")}


@pytest.mark.slow
@settings(max_examples=100, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.randoms(use_true_random=True))
@example(random.Random(16179775246477860))
@example(random.Random(1354))  # the export lacks one of the stream's first sales
@example(random.Random(1269))  # an evening's missing sale has the number of the next day's
@example(random.Random(1043))  # single lines fit the baskets of shifted ids by chance
@example(random.Random(1049))  # in these four the first sales fit other sales of the same day
@example(random.Random(1812))
@example(random.Random(1975))
@example(random.Random(2025))
def test_the_window_holds_each_sale_once(rng):
    shutil.rmtree("state", ignore_errors=True)
    cut = rng.choice([19, 16, 10])  # the export's times have seconds, minutes, or only days
    is_by_line, ids = rng.random() < 0.5, rng.choice(["same", "daily", "other", "shifted", "none"])
    is_by_line &= ids != "none"
    shares_ids, sales, t = ids in ("same", "daily"), [], 8 * HOUR
    for no in range(1, 101):
        t += rng.choice([0, 1, 20, 2 * HOUR]) if t % DAY < 17 * HOUR else DAY + 8 * HOUR - t % DAY
        no = 1 + sum(each[1] // DAY == t // DAY for each in sales) if ids == "daily" else no
        sales.append((no, t, rng.choices(list(MENU), k=rng.randint(1, 4))))

    start = rng.randrange(40)
    end = rng.randrange(start, 90)
    if not shares_ids:  # only its content tells a sale then, so whole days must be in both
        start = next(n for n, each in enumerate(sales) if each[1] // DAY == sales[start][1] // DAY)
        end = next(n for n, each in enumerate(sales) if n > end and each[1] > sales[start][1] + DAY)
    missing = {n for n in range(start + 1, end) if rng.random() < 0.1}
    past = [each for n, each in enumerate(sales[:end]) if n not in missing]
    past.append((*sales[end][:2], sales[end][2][: rng.randint(1, 4)]))
    export(past, cut=cut)

    name = {"other": "S-{}".format, "shifted": lambda no: no + 3, "none": lambda no: None}.get(ids)
    messages, final = [], list(sales)
    for n, (no, t, items) in enumerate(sales[start:], start):
        no = name(no) if name else no
        messages += (lines if is_by_line else receipts)([(no, t, items)])
        if ids != "none" and n > start and rng.random() < 0.1:
            messages.append({"no": no, "at": at(t), "op": "void"})
            final[n] = None
        elif ids != "none" and not is_by_line and rng.random() < 0.1:
            messages.append(messages[-1])
        elif ids != "none" and not is_by_line and rng.random() < 0.1:
            messages.append(receipt(no, t, ["egg", "egg"], op="replace"))
            final[n] = no, t, ["egg", "egg"]
    if is_by_line and shares_ids and start < end and sales[start][1] // DAY < sales[end][1] // DAY:
        del messages[: rng.randrange(len(sales[start][2]))]

    window = rng.choice([Landmark(), Sliding("3d", every="1d"), Sliding("30d", every="1d")])
    fields = LINES if is_by_line else WHOLE
    fields = Fields(item="lines.sku", time="at", amount="lines.paid") if ids == "none" else fields
    options = {"fields": fields, "window": window, "backfill_options": OWN | {"time": "Date"}}
    run(messages[: rng.randrange(len(messages))], size=rng.choice([7, 1000]), **options)
    Path("past.csv").unlink()
    runner = run(messages, size=rng.choice([1, 1000]), **options)
    low = runner.miner.snapshot(min_count=10**6).start
    assert_holds(runner, [s for s in final if s and (not low or MARCH + s[1] >= low.timestamp())])
    assert runner.miner.stats.rejected == 0


@pytest.mark.parametrize("changes", [False, True])
def test_snapshots_go_on_as_if_the_run_had_always_been(changes):
    sales = shop(3000)
    options = {"window": Sliding("3d", every="1d"), "changes": changes, "fdr": 1, "min_count": 5}
    options["min_confidence"] = 0.35
    run(receipts(sales), None, sinks="all.jsonl", backfill_options=None, state="all", **options)
    runner = run(receipts(sales[1000:]), export(sales[:2500]), sinks="out.jsonl", **options)
    expected, sent = ([*map(json.loads, lines_of(Path(f)))] for f in ("all.jsonl", "out.jsonl"))
    assert [each["sequence"] for each in sent] == [1, 2, 3]
    for one, other in zip(sent, expected[-3:], strict=True):
        assert one | {"sequence": 0} == other | {"sequence": 0}
        assert bool(one.get("changes")) == changes
    assert (runner.miner.stats.duplicates, runner.miner.stats.rejected) == (1500, 0)


@pytest.mark.parametrize("window", [Sliding(50), Sliding(50, every=20), Tumbling(40)])
@pytest.mark.parametrize("form", [receipts, lines])
def test_a_count_window_keeps_its_places(window, form):
    sales, fields = shop(335), LINES if form is lines else WHOLE
    whole = run(form(sales), None, fields, window=window, backfill_options=None, state="all")
    runner = run(form(sales[100:]), export(sales[:290]), fields, window=window)
    first, last = whole.miner.snapshot().bounds.places
    assert runner.miner.snapshot().bounds.places == (first, last)
    assert_holds(runner, sales[first:last])


@pytest.mark.parametrize("is_past", [False, True])
def test_edits_reach_sales_that_only_the_history_has(is_past, monkeypatch):
    monkeypatch.setattr(tuning, "events_past_history", 10 if is_past else 1000)
    sales = shop(400)
    run(receipts(sales[100:]), export(sales[:100], cut=16), window=Sliding("7d"))
    assert kinds_in("state").isdisjoint({"history", "overlap"}) == is_past
    now = sales[-1][1]
    edits = [{"no": "5", "op": "void", "at": at(now)}, receipt(6, now, ["egg"], op="replace")]
    runner = run(receipts(sales[100:]) + edits, window=Sliding("7d"))
    assert_holds(runner, [*sales[:5], (6, 0, ["egg"]), *sales[7:]])


@pytest.mark.parametrize("name", [int, "S-{}".format])
def test_an_export_may_show_the_edits_that_the_stream_has(name):
    sales = shop(30)
    final = [*sales[:12], (13, sales[13][1], ["egg", "egg"]), *sales[14:]]
    messages = receipts((name(no), t, items) for no, t, items in sales[10:])
    messages.insert(4, receipt(name(13), sales[13][1], ["egg", "egg"], op="replace"))
    messages.insert(3, {"no": name(12), "at": at(sales[12][1]), "op": "void"})
    assert_holds(run(messages, export(final[:20]), size=3), final)


def test_an_id_that_finds_only_a_part_of_a_sale_is_not_taken_as_shared():
    baskets = ["egg"], ["tea"], ["tea", "bun"], ["tea", "bun", "jam"], ["bun", "jam"], ["jam"]
    sales = [*((no, 7 + no, items) for no, items in enumerate(baskets)), (20, HOUR, ["egg"])]
    messages = receipts((no + 1, t, items) for no, t, items in sales)
    assert_holds(run(messages, export(sales, cut=16), size=3), sales)


def days_with_other_ids(shift):
    """Export three days without times. Return the sales, and a stream that renumbers them."""
    sales = shop(50, gap=2 * HOUR)
    sales[:4] = [(no, t, ["tea"]) for no, t, _ in sales[:4]]  # so the first ids fit by chance
    export(sales[:2] + sales[3:36], cut=10)
    renumbered = [(no + shift, t, items) for no, t, items in sales]
    return sales, renumbered


BY_DATE = {"backfill_options": OWN | {"time": "Date"}}


@pytest.mark.parametrize("n_first", [1, 5])
@pytest.mark.parametrize("shift", [0, 1, 40])
@pytest.mark.parametrize("form", [receipts, lines])
def test_sales_wait_until_the_ids_are_known_to_be_shared_or_not(form, shift, n_first, caplog):
    sales, renumbered = days_with_other_ids(shift)
    messages, fields = form(renumbered), LINES if form is lines else WHOLE
    messages.insert(2, {"no": renumbered[1][0], "at": at(sales[1][1]), "op": "void"})
    run(messages[:n_first], fields=fields, size=1, **BY_DATE)
    assert "too few to show whether the stream's ids are the history's" in caplog.text
    runner = run(messages, fields=fields, size=2, **BY_DATE)
    assert_holds(runner, [sales[0], *sales[2:]])
    assert runner.miner.stats.handled == 35 + len(messages)
    assert "held" not in kinds_in("state")


@pytest.mark.parametrize("first", [0, 1])
def test_a_line_that_fits_another_sale_of_its_minute_waits_too(first):
    baskets = ["egg"], ["jam", "bun"], ["jam"], ["tea"], ["egg", "tea"]
    sales = [*((no, 7 + no, items) for no, items in enumerate(baskets)), (9, HOUR, ["egg"])]
    messages = lines((no + 1 if no else 8, t, items) for no, t, items in sales[first:])
    run(messages[: 2 - first], export(sales, cut=16), LINES)
    assert_holds(run(messages, fields=LINES), sales)


def test_a_first_sale_in_several_batches_finds_the_copy_with_its_money():
    sales = [(1, 7, ["jam", "egg", "egg"]), (2, 8, ["bun"]), (3, 9, ["jam", *["egg"] * 3])]
    sales.append((4, HOUR, ["tea"]))
    messages = lines((f"S-{no}", t, items) for no, t, items in sales)
    export([sales[2], *sales[:2], sales[3]], cut=16)
    assert_holds(run(messages, fields=LINES, size=1), sales)


def test_sales_of_several_streams_wait_too(redis, name):
    sales, renumbered = days_with_other_ids(1)
    address = f"{redis.address(name)}0&stream={name}1"
    for some in renumbered[:6], renumbered[6:]:
        for part in 0, 1:
            redis.publish(f"{name}{part}", map(json.dumps, receipts(some[part::2])))
        options = {"fields": WHOLE, "state": "state", "window": Sliding("30d", every="1d")}
        runner = catch_up(address, backfill="past.csv", **options, **BY_DATE)
    assert_holds(runner, sales)
    assert (runner.miner.stats.duplicates, runner.miner.stats.rejected) == (35, 0)


def test_sales_that_wait_are_fed_if_no_later_run_will_have_them():
    sales, renumbered = days_with_other_ids(0)
    Path("live.jsonl").write_text("\n".join(map(json.dumps, receipts(renumbered[:5]))))
    runner = Runner("live.jsonl", backfill="past.csv", fields=WHOLE, **BY_DATE)
    runner.run()
    assert_holds(runner, sales[:36])


def test_sales_that_wait_are_fed_if_the_overlap_is_no_longer_checked():
    sales, renumbered = days_with_other_ids(100)
    run(receipts(renumbered[:2]), **BY_DATE)
    assert_holds(run(receipts(renumbered[:2]), check_overlap=False), [*sales[:2] * 2, *sales[3:36]])


def test_a_sale_that_waited_is_kept_if_it_is_rejected():
    sales, _ = days_with_other_ids(0)
    messages = [*receipts(sales[:2]), receipt(1, sales[1][1], ["jam"]), "?", *receipts(sales[2:])]
    runner = run(messages, size=2, **BY_DATE)
    assert_holds(runner, sales)
    with StateDatabase("state", write=False) as state, state.transaction() as tables:
        kept = [(each.reason, b"jam" in each.raw) for _, each in read_rejections(tables)]
    assert kept == [("malformed", False), ("conflict", True)]


def test_ids_that_point_both_ways_are_refused():
    past = [(1, 7, ["tea"]), (2, 8, ["bun"]), (3, 9, ["jam"]), (4, 9, ["egg"]), (5, DAY, ["egg"])]
    export(past, cut=10)
    messages = receipts([*past[:2], (3, 9, ["egg"]), (6, 2 * DAY, ["tea"])])
    with pytest.raises(InputError, match=r"only dates, and some of the stream's ids find the same"):
        run(messages, **BY_DATE)


def test_new_ids_on_the_last_day_of_dates_are_new_sales_and_the_log_says_so(caplog):
    sales = shop(20)
    assert_holds(run(receipts(sales[12:]), export(sales[:12], cut=10), **BY_DATE), sales)
    assert "with ids that the history lacks, so its sales are counted as new" in caplog.text


@pytest.mark.parametrize("is_in_stream", [False, True])
@pytest.mark.parametrize("reused_in", [None, "history", "stream"])
def test_a_late_cancel_voids_a_backfilled_sale_until_an_id_is_reused(reused_in, is_in_stream):
    sales = [(1, 7, ["tea"]), (2, 9, ["bun"]), (1 if reused_in else 3, DAY + 7, ["jam"])]
    export(sales if reused_in == "history" else sales[:2])
    messages = receipts(sales[0 if is_in_stream else 2 :])
    messages.append({"no": 2, "at": at(DAY + 9), "op": "cancel"})
    assert_holds(run(messages), sales if reused_in else sales[::2])


@pytest.mark.parametrize("is_in_stream", [False, True])
@pytest.mark.parametrize("span", [None, "6h"])
def test_a_late_line_joins_a_backfilled_uuid_unless_a_span_is_given(span, is_in_stream):
    no = "3f2b8c1e-9d4a-4b6f-8a57-0c1d2e3f4a5b"
    sales = [(no, 7, ["tea"]), (no, DAY + 7, ["bun"])]
    fields = Fields(basket="no", item="sku", time="at", amount="paid", basket_span=span)
    runner = run(lines(sales[0 if is_in_stream else 1 :]), export(sales[:1]), fields)
    assert_holds(runner, sales if span else [(no, 7, ["tea", "bun"])])


def test_a_return_takes_one_of_two_backfilled_teas():
    export([(1, 7, ["tea", "tea", "bun"])])
    returned = {"no": 1, "at": at(60), "sku": "tea", "qty": -1, "paid": -2}
    assert_holds(run([returned], fields=LINES), [(1, 7, ["tea", "bun"])])


def test_a_void_that_the_export_shows_already_is_a_duplicate():
    sales = shop(20)
    export(sales[:4] + sales[5:10])
    stats = run([{"no": 4, "op": "void", "at": at(2500)}, *receipts(sales[5:])]).miner.stats
    assert (stats.applied, stats.duplicates, stats.rejected) == (19, 6, 0)


def test_a_stream_that_begins_within_a_receipt_of_another_id():
    sales = [(1, 7, ["tea", "bun", "jam"]), *shop(12)[2:]]
    messages = [each | {"no": f"S-{each['no']}"} for each in lines(sales)[1:]]
    assert_holds(run(messages, export(sales[:8]), LINES), sales)


def test_sales_older_than_the_history_and_the_window_are_left_out():
    sales = shop(1000)
    runner = run(receipts(sales), export(sales[400:900]), window=Sliding("2d", every="1d"))
    status = runner.status()
    assert (status.events.duplicates, status.events.rejected, status.problems) == (500, 0, ())
    n_lines = sum(len(set(items)) for _, _, items in sales[:400])
    assert status.left_out == {"older than the history and the window": n_lines}


def test_a_sale_misdated_in_the_export_does_not_make_the_stream_late():
    sales = shop(320)
    export([*sales[:200], (9999, 30 * DAY, ["tea"])])
    runner = run(receipts(sales[150:]), window=Tumbling("1d"))
    assert [each.n_baskets for each in runner.history()] == [144]
    assert runner.miner.stats.rejected == 0


@pytest.mark.parametrize(
    "basket", [["Receipt No"], ["Receipt No", "Store"], ["Store", "Receipt No"]]
)
def test_the_history_may_name_the_shop_in_another_way(basket):
    rows = [f"{shop},{no},{at(no)},tea" for no in (1, 2, 3) for shop in ("North", "South")]
    Path("past.csv").write_text("\n".join(["Store,Receipt No,Date,Item", *rows]))
    messages = [receipt(2, 2, ["tea"], store="north"), {"store": "south", "no": 1, "op": "void"}]
    fields = Fields(basket=("store", "no"), item="lines.sku", time="at")
    runner = run(messages, fields=fields, backfill_options={"basket": basket}, window=Sliding("1d"))
    stats = runner.miner.stats
    assert (runner.miner.count(["tea"]), stats.duplicates, stats.rejected) == (5, 1, 0)


def test_labels_and_tags_are_the_streams():
    Path("past.csv").write_text(f"Branch,Order,Date,Item\nN,1,{at(1)},Green Tea\nN,1,{at(1)},7")
    message = {"no": 2, "at": at(9), "store": "N", "lines": [{"sku": "green tea"}, {"sku": 7}]}
    fields = Fields(basket="no", item="lines.sku", time="at", tag=("store", "weekday"))
    runner = run([message], fields=fields, backfill_options={"tag": "Branch"})
    [largest] = runner.miner.snapshot(min_count=2, itemsets="maximal").itemsets
    assert set(map(str, largest.items)) == {"Green Tea", "7", "store=N", "weekday=Sunday"}


@pytest.mark.parametrize("name", ["tag", "amount", "price", "customer"])
def test_what_the_stream_has_and_the_history_lacks_is_not_dropped_silently(name):
    export(shop(3))
    fields = Fields(item="lines.sku", **{name: "extra"})
    with pytest.raises(InputError, match=f"no column for {name} 'extra'"):
        run([], fields=fields, backfill_options={})
    assert run([], fields=fields, backfill_options={name: ""}).miner.stats.applied == 3


def test_amounts_that_only_events_have_get_a_warning(caplog):
    event = {"id": 9, "time": at(DAY), "items": ["tea"], "amounts": [2]}
    run([event], export(shop(3)), Fields(), backfill_options={})
    assert "The stream has amounts, and the backfilled baskets have none" in caplog.text


def test_a_stream_that_matches_nothing_gets_a_warning(caplog):
    sales = shop(60)
    run(receipts((f"S-{no}", t + 60, items) for no, t, items in sales), export(sales))
    assert "59 of the stream's 59 sales that are dated within the history are not" in caplog.text


def test_what_read_returns_is_matched_by_its_times():
    sales = shop(60)
    table = ruletide.read(export(sales[:40]), time="Date", amount="Net")
    runner = run(receipts(sales[20:]), table, backfill_options={})
    assert_holds(runner, sales)
    assert runner.miner.stats.duplicates == 20


@pytest.mark.parametrize(
    ("history", "messages", "cause"),
    [
        ("Items,Paid\ntea;bun,2\nbun;jam,3", [["tea"]], "the history has no ids and no times"),
        ("Order,Item\n1,tea", [["tea"]], "messages have no ids, and the history has no times"),
        ("Order,Item\n1,tea", [{"id": "S-1", "items": ["tea"]}], "no ids that the history has too"),
        ("Order,Date,Item\n1,2026-03-01,tea", [["tea"]], "no ids, and no times"),
        ("Order,Date,Item\n1,2026-03-01,tea", [{"time": at(9), "items": ["tea"]}], "only dates"),
    ],
)
def test_an_overlap_that_cannot_be_told_is_refused(history, messages, cause):
    Path("past.csv").write_text(history)
    own = {"item_separator": ";", "item": "Items"} if ";" in history else {}
    with pytest.raises(InputError, match=f"{cause}.*check_overlap=False"):
        run(messages, fields=Fields(), backfill_options=own)
    runner = run(messages, fields=Fields(), backfill_options=own, check_overlap=False)
    assert runner.miner.count(["tea"]) == 2


def test_state_with_sales_is_not_backfilled(caplog):
    caplog.set_level(logging.INFO, "ruletide")
    run(receipts(shop(3)), None, backfill_options=None)
    assert run(receipts(shop(3)), "missing.csv").miner.stats.applied == 3
    assert "has sales already, so it is not backfilled" in caplog.text


def test_a_wrong_mapping_still_consumes_nothing():
    sales = shop(200)
    with pytest.raises(InputError, match="first 100 messages are all malformed"):
        run(lines(sales), export(sales[:50]), WHOLE)
    assert_holds(run(lines(sales), fields=LINES), sales)


def test_a_cluster_refuses_it():
    with pytest.raises(OptionError, match="a cluster can't backfill"):
        ruletide.ClusterRunner("redis://127.0.0.1:1?stream=a", cluster=1, backfill="past.csv")


FLAGS = "--sink out --window all --basket no --item lines.sku --time at"


@pytest.mark.parametrize(
    "words",
    [
        "live.jsonl --backfill a.csv b.csv",
        "live.jsonl --backfill=a.csv b.csv",
        "live.jsonl --backfill a.csv --backfill b.csv",
        "--backfill a.csv b.csv live.jsonl",
        "--config source.toml --backfill a.csv b.csv",
        "live.jsonl --config files.toml",
    ],
)
def test_the_ways_to_name_files(words):
    sales = shop(30)
    export(sales[:10], "a.csv"), export(sales[10:20], "b.csv")
    Path("live.jsonl").write_text("\n".join(map(json.dumps, receipts(sales[15:]))))
    Path("source.toml").write_text("source = 'live.jsonl'")
    Path("files.toml").write_text("backfill = ['a.csv', 'b.csv']\nbackfill-option = ['header=1']")
    result = CliRunner().invoke(app, f"run {words} {FLAGS}")
    assert json.loads(Path("out").read_text())["n_baskets"] == 30
    assert "30 applied, 5 duplicate, 0 rejected" in result.stderr


def test_advice_on_the_history_leaves_the_streams_mapping_alone():
    Path("past.csv").write_text(f"Order,Date,Product,Item\n1,{at(1)},tea,bun\n1,{at(1)},jam,egg")
    Path("live.jsonl").write_text(json.dumps(receipt(2, 9, ["tea"])))
    command = f"run live.jsonl --backfill past.csv {FLAGS}"
    refused = CliRunner().invoke(app, command)
    assert refused.exit_code == 2
    assert "--backfill-option 'item=Product'" in refused.stderr
    assert "--item" not in refused.stderr
    CliRunner().invoke(app, f"{command} --backfill-option item=Product")
    assert json.loads(Path("out").read_text())["n_baskets"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("ids", ["same", "other"])
def test_kills_neither_lose_nor_double_a_sale(redis, name, ids, launcher, here):
    sales, rng = shop(40_000, gap=20), random.Random(0)
    renamed = [(no if ids == "same" else f"S-{no}", t, items) for no, t, items in sales]
    redis.publish(name, map(json.dumps, lines(renamed[2000:])))
    export(sales[:25_000], cut=16)
    flags = "--basket no --item sku --time at --amount paid --backfill-option amount=Net"
    flags += " --window 5d --every 1d --backfill past.csv --sink out.jsonl --until-idle"
    command = ["run", redis.address(name), *flags.split()]
    for sign, wait in [(b"Read ", 0), (b"Backfilled", 0), *[(b"Reading", 1.5)] * 6]:
        launcher.start(here, *command)
        wait_for(lambda: sign in Path("log").read_bytes())  # noqa: B023
        time.sleep(wait * rng.random())
        launcher.kill()
    launcher.start(here, *command)
    assert launcher.wait() == 0

    sent = [json.loads(line) for line in lines_of(Path("out.jsonl"))]
    assert [(each["sequence"], each["n_baskets"]) for each in sent] == [
        (n, 5 * DAY // 20) for n in (1, 2, 3, 4)
    ]
    with Runner([], state="ruletide-state", window=Sliding("5d", every="1d")) as runner:
        assert_holds(runner, [each for each in sales if each[1] >= 5 * DAY])
        assert runner.miner.stats.rejected == 0
    assert kinds_in("ruletide-state").isdisjoint({"history", "overlap"})
