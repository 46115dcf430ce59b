"""Amounts, customers, quantities and ids that come again, on examples worked by hand."""

import shutil
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from internals import check_store, store_of, values_in
from table_kit import batch_of, tally

import ruletide
from ruletide import Event, Miner, Rejected, Sliding, Tumbling
from ruletide.model.amounts import customer_key
from ruletide.windows.processor import EventProcessor

NINE = datetime(2026, 3, 2, 9, tzinfo=UTC)
ANN, BO = customer_key("ann"), customer_key("bo")


def at(hours):
    return NINE + timedelta(hours=hours)


def line(item, id=1, quantity=1, hours=0, tags=()):
    return Event([item, *tags], id, at(hours), "line", quantities=[quantity] + [1] * len(tags))


def baskets(miner):
    return sorted(" ".join(sorted(money)) for money, _ in values_in(miner))


def reasons(outcomes):
    return [getattr(outcome, "reason", outcome) for outcome in outcomes]


def test_amounts_and_customers_follow_each_op():
    miner = Miner(window=Sliding(2))
    miner.add(["tea", "bun", "tea"], "r1", amounts=[2.1, "0.35", Decimal("2.1")])
    miner.add(["tea"], "r1", op="append", amounts=[-1], customer="ann")
    miner.add(["jam"], "r1", op="append", customer="bo")
    assert values_in(miner) == [({"tea": 32000, "bun": 3500, "jam": 0}, ANN)]
    miner.add(Event(["bun"], "r1", op="replace", amounts=[500_000]))
    miner.add(["tea"])
    assert values_in(miner) == [({"bun": 5 * 10**9}, ANN), ({"tea": 0}, 0)]
    miner.add(["jam"], "r1", op="replace", customer="bo")
    assert values_in(miner) == [({"jam": 0}, BO), ({"tea": 0}, 0)]
    miner.add(["bun"])  # it takes r1's slot
    assert values_in(miner) == [({"bun": 0}, 0), ({"tea": 0}, 0)]


def test_a_detached_view_keeps_its_values_as_the_window_moves_on():
    miner = Miner(window=Sliding(1))
    miner.add(["tea"], amounts=[1], customer="ann")
    store = store_of(miner)
    view = store.copy(store.low, store.high, detached=True).view()
    miner.add_many([Event(["jam"], amounts=[7], customer="bo")] * 9)
    store_of(miner)
    assert (view.values.sales.amounts.tolist(), view.values.sales.customers.tolist()) == (
        [10**4],
        [ANN],
    )


def test_mine_takes_events_with_values():
    events = [Event(["a", "b", "c"], amounts=[1, 2, -4], quantities=[1, 1, -1], customer=7)] * 2
    snapshot = ruletide.mine(events, min_count=1, metrics=["amount", "customers"])
    assert [rule.metrics for rule in snapshot.rules] == [{"amount": 6, "customers": 1}] * 2


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"amounts": [1]}, "each of the 2 items, and has 1"),
        ({"amounts": 3}, "list of numbers"),
        ({"amounts": "12"}, "list of numbers"),
        ({"amounts": [1, None]}, "an amount is"),
        ({"amounts": [1, float("nan")]}, "an amount is"),
        ({"amounts": [1, 10**11]}, "an amount is"),
        ({"amounts": [9 * 10**10, 1]}, "must sum to below"),
        ({"quantities": [1, 2, 3]}, "each of the 2 items"),
        ({"quantities": [1, True]}, "a quantity is"),
        ({"quantities": [1, float("inf")]}, "a quantity is"),
        ({"quantities": [1, 10**400]}, "a quantity is"),
        ({"customer": ["secret"]}, "a customer is"),
        ({"items": {"a", "b"}, "amounts": [1, 2]}, "no order"),
    ],
)
def test_bad_values_are_malformed_and_change_nothing(fields, cause):
    miner = Miner()
    miner.add(["a"], 1, amounts=[9 * 10**10])
    with pytest.raises(Rejected, match=cause) as raised:
        miner.add(**{"items": ["a", "b"], "id": 1, "op": "append", "customer": "secret"} | fields)
    assert raised.value.reason == "malformed"
    assert "secret" not in f"{raised.value} {raised.value!r}"
    assert values_in(miner) == [({"a": 9 * 10**14}, 0)]


@pytest.mark.parametrize(
    ("quantities", "expected"),
    [([2, -1], ["bun"]), ([1, -1], []), ([-1, 1], []), ([-1, 2], ["bun"]), ([0.1, 0.2, -0.3], [])],
)
def test_an_item_is_sold_if_its_quantities_sum_above_zero(quantities, expected):
    miner = Miner()
    for quantity in quantities:
        miner.add(line("bun", quantity=quantity))
        check_store(miner)
    assert baskets(miner) == expected


@pytest.mark.parametrize("n_others", [0, 99])
def test_a_repeated_item_is_bought_twice(n_others):
    miner = Miner()
    miner.add_many([Event(["bun", "bun"], id) for id in range(1 + n_others)])
    store_of(miner)
    miner.add(line("bun", 0, -1))
    assert miner.count(["bun"]) == 1 + n_others
    miner.add(line("bun", 0, -1))
    assert miner.count(["bun"]) == n_others


def test_the_newest_basket_gives_its_place_back(tmp_path):
    miner = Miner(window=Sliding(2))
    miner.add(["tea"], 1, amounts=[2], customer="ann")
    miner.add_many([[], line("jam", 3, -1), line("bun", 4)])
    assert baskets(miner) == ["", "bun"]
    miner.save(tmp_path)
    miner = Miner.load(tmp_path)
    miner.add(line("bun", 4, -1))
    assert values_in(miner) == [({"tea": 20000}, ANN), ({}, 0)]
    miner.add(line("jam", 3, 2))
    assert baskets(miner) == ["", "jam"]


def test_a_tag_stays_while_an_item_that_it_came_with_does():
    miner, rules = Miner(), {"tags": ("store=", "kind=", "hour="), "time_tags": ("hour=",)}
    bought = [
        line("bun", tags=["store=1", "kind=Bakery", "hour=9"]),
        line("tea", tags=["store=1", "kind=Drink", "hour=10"]),
        line("jam", quantity=-1, tags=["store=1", "kind=Jar", "hour=10"]),
    ]
    miner.feed(batch_of(bought, **rules))
    assert baskets(miner) == ["bun hour=9 kind=Bakery kind=Drink store=1 tea"]
    miner.feed(batch_of([line("bun", quantity=-1, tags=["store=1", "kind=Bakery"])], **rules))
    assert baskets(miner) == ["hour=9 kind=Drink store=1 tea"]
    assert miner.label_counts() == dict.fromkeys(["bun", "jam", "kind=Bakery", "kind=Jar"], 0) | (
        dict.fromkeys(["hour=9", "kind=Drink", "store=1", "tea"], 1)
    )


@pytest.mark.parametrize("op", ["sale", "line"])
def test_receipt_numbers_may_start_again_each_day(op):
    days = [
        Event([f"item {day}"], id, at(24 * day + id / 60), op)
        for day in range(10)
        for id in range(100)
    ]
    miner = Miner(window=Sliding("7d", every="1d"), min_count=1)
    assert set(miner.feed(batch_of(days))) == {"applied"}
    assert set(miner.feed(batch_of(days[-300:]))) == {"duplicate" if op == "sale" else "applied"}
    assert baskets(miner) == [f"item {day}" for day in range(3, 10) for _ in range(100)]
    assert miner.stats.reused_ids == 900


def test_a_late_refund_joins_its_basket_until_an_id_is_reused():
    miner = Miner()
    miner.add_many([line("tea", 1), line("bun", 1), line("bun", 2), line("bun", 1, -1, hours=30)])
    assert (baskets(miner), miner.stats.distant_lines) == (["bun", "tea"], 1)
    miner.add_many([line("jam", 1, hours=31), line("bun", 2, -1, hours=32)])
    assert (baskets(miner), miner.stats.reused_ids) == (["bun", "jam", "tea"], 2)


@pytest.mark.parametrize("are_reused", [False, True])
def test_a_cancel_voids_a_distant_basket_until_ids_come_again(are_reused):
    miner = Miner(window=Sliding(2))
    miner.add_many([Event(["jam"], 9, at(0)), Event(["jam"], 9, at(24))] * are_reused)
    miner.add_many([Event(["tea"], 1, at(0)), Event(["bun"], 2, at(0))])
    cancels = [Event(None, id, at(hours), "cancel") for id, hours in [(1, 5), (2, 6), (3, 0)]]
    assert (miner.feed(cancels), baskets(miner)) == (["applied"] * 3, ["bun"] * are_reused)


def test_an_event_that_names_no_shop():
    miner = Miner()
    sales = [Event(["tea"], "1@a"), Event(["jam"], "1@b"), Event(["bun"], "2@a")]
    edits = [line("bun", 1), Event(None, 1, op="void"), Event(None, 2, op="void")]
    outcomes = miner.feed(batch_of(sales + edits, other_ids=lambda id, _: [f"{id}@a", f"{id}@b"]))
    assert (reasons(outcomes[3:]), baskets(miner)) == (
        ["applied", "conflict", "applied"],
        ["bun jam", "tea"],
    )
    assert "several shops" in str(outcomes[4])


def test_a_conflict_in_a_table_has_its_event_and_names_what_settles_it():
    sales = [
        Event(["tea"], 1, at(0), amounts=[2]),
        Event(["jam"], 1, at(1), "sale", [3], "ann", [2]),
    ]
    _, error = Miner().feed(batch_of(sales))
    assert error.event == Event(["jam"], 1, at(1), "sale", [3], None, [2])
    assert error.options == ("basket", "basket_span")


@pytest.mark.parametrize("op", ["sale", "line"])
def test_a_table_goes_in_as_arrays(op, monkeypatch):
    calls, add = [], EventProcessor.add
    monkeypatch.setattr(EventProcessor, "add", lambda *given: calls.append(add(*given)))
    n_lines = 2 if op == "line" else 1
    events = [
        Event(
            ["tea", "s=1"], f"r{n // n_lines}", at(0), op, [2, 0], "ann", [1 - 2 * (n % 500 < 2), 1]
        )
        for n in range(1000)
    ]
    miner = Miner()
    assert miner.feed(batch_of(events, tags=("s=",))) == ["applied"] * 1000
    assert values_in(miner) == [({"tea": 20000 * n_lines, "s=1": 0}, ANN)] * (996 // n_lines)
    assert len(calls) <= (100 if op == "line" else 0)


def test_a_table_and_its_events_vote_alike():
    events = [line("tea"), Event(["jam"], "x"), Event(None, 2, at(1), "cancel"), Event([], None)]
    stamps, unreadable = np.arange(4), {3: Rejected("malformed", "not JSON")}
    table = ruletide.EventBatch(batch_of(events).events, stamps, True, unreadable)
    listed = ruletide.EventBatch([*events[:3], Event()], stamps, True, unreadable)
    assert np.array_equal(table.votes(UTC), listed.votes(UTC))
    assert reasons(Miner().feed(table)) == ["applied"] * 3 + ["malformed"]


def test_a_stream_knows_a_resend_that_has_just_left_a_count_window():
    sales = [Event(["tea"], id, at(0)) for id in range(200)]
    miner = Miner(window=Tumbling(200))
    outcomes = miner.feed(batch_of([*sales, sales[100], sales[99]], remembers_sales=True))
    assert outcomes[-2:] == ["duplicate", "applied"]


def test_ids_are_rekeyed_in_the_state_too(tmp_path):
    miner = Miner()
    miner.add_many([Event(["a"], "1"), Event(["b"], 1), Event(["c"], "2"), Event(["d"], "x")])
    miner.remove("2")
    miner.rekey(lambda id: None if id == "x" else int(id))
    miner.save(tmp_path)
    again = [Event(["b"], 1), Event(["c"], 2), Event(["d"], "x")]
    assert Miner.load(tmp_path).feed(again) == ["duplicate", "duplicate", "applied"]


def test_format_1_takes_values_and_is_saved_again(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "state/format-1", tmp_path, dirs_exist_ok=True)
    miner = Miner.load(tmp_path)
    before = values_in(miner)
    miner.add(
        ["tea", "jam"], "r16", op="append", amounts=[2, -1], quantities=[1, -1], customer="bo"
    )
    miner.save(tmp_path)
    expected = [({"tea": 20000, 1: 0}, BO) if "jam" in each[0] else each for each in before]
    assert expected != before
    assert tally(values_in(Miner.load(tmp_path))) == tally(expected)
