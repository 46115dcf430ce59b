"""A stream's messages mean the same however they are batched or decoded."""

import json
import pickle
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruletide import Fields
from ruletide.ingest.messages import MessageReader
from ruletide.model.tuning import tuning

USUAL = {"no": 1, "note": {"a": 1}, "lines": [{"sku": "tea", "qty": 1, "sum": 2.5}]}
ODD_VALUES = st.sampled_from([None, "", "2", 2, -1, 0.5, True, [], ["a"], {}, {"sku": "x"}])


def with_odd_values(usual, other_keys):
    """Draw a record like `usual`, perhaps with a key missing, added or of another type."""
    changes = st.dictionaries(st.sampled_from([*usual, *other_keys]), ODD_VALUES, max_size=1)
    missing = st.sampled_from([None, None, None, *usual])
    return st.builds(
        lambda record, changes, gone: {k: v for k, v in (record | changes).items() if k != gone},
        st.fixed_dictionaries(usual),
        changes,
        missing,
    )


LINES = with_odd_values(
    {"sku": st.sampled_from(["tea", "Tea", 7]), "qty": st.integers(-1, 2), "sum": st.just(2.5)},
    ["voided", 'a"b'],
)
RECORDS = with_odd_values(
    {"no": st.integers(1, 3), "note": st.just({"a": 1}), "lines": st.lists(LINES, max_size=3)},
    ["op", "store", "time", "customer"],
)


def rows_of(read):
    """Return what each message of a batch says, or None if it has a fault."""
    table, rows = read.table, []
    for row in range(len(table)):
        one = table.take(np.array([row]))
        counts = [1] * len(one.codes) if one.quantities is None else one.quantities
        amounts = [0] * len(one.codes) if one.amounts is None else one.amounts
        lines = {}
        for item, count, amount in zip(*one, counts, amounts, strict=True):
            total = lines.get(str(item).lower(), (0, 0))
            lines[str(item).lower()] = total[0] + count, total[1] + amount
        columns = (None if each is None else each[0] for each in (one.ids, one.ops, one.customers))
        id, op, customer = columns
        rows.append(None if row in read.faults else (lines, id, op or 0, customer or 0))
    return rows


@settings(max_examples=settings().max_examples // 3)
@given(st.lists(RECORDS, min_size=1, max_size=6))
def test_the_typed_decoder_changes_nothing(records):
    fields = Fields(basket="no", item="lines.sku", quantity="lines.qty", amount="lines.sum")
    usual = [json.dumps(USUAL).encode()] * tuning.min_typed_messages
    typed, plain = MessageReader(fields), MessageReader(fields)
    typed.read(usual)
    plain.read([USUAL])
    for _ in range(2):  # the second time, the decoder may have been made from these
        for batch in usual + [json.dumps(record).encode() for record in records], usual:
            expected = rows_of(plain.read([json.loads(message) for message in batch]))
            assert rows_of(typed.read(batch)) == expected


@settings(max_examples=settings().max_examples // 3)
@given(st.lists(RECORDS, min_size=1, max_size=6), st.integers(1, 4))
def test_decoding_in_parts_changes_nothing(records, size):
    fields = Fields(basket="no", item="lines.sku", quantity="lines.qty", tag=("lines.sum",))
    batch = [USUAL, *records]
    typed, plain = MessageReader(fields), MessageReader(fields)
    with patch.multiple(tuning, decode_batch=size, min_typed_messages=1):
        for _ in range(2):
            read, expected = typed.read([json.dumps(r).encode() for r in batch]), plain.read(batch)
            assert rows_of(read) == rows_of(expected)


def test_looking_ahead_loses_no_field():
    fields = Fields(tag=("till.name",), skip=("note=test",))
    sale = {"till": {"name": "a"}, "customer": "c1", "items": ["tea"]}
    batch = [json.dumps(sale | {"note": note}).encode() for note in ["", "test"] * 30]
    reader = MessageReader(fields)
    reader.peek(batch)
    assert rows_of(reader.read(batch)) == rows_of(MessageReader(fields).read(batch))


def test_keys_that_are_data_leak_no_memory():
    reader = MessageReader(Fields())
    size_before = len(pickle.dumps(reader))
    for start in range(0, 9000, 300):
        read = reader.read([{"items": ["a"], str(n): 1} for n in range(start, start + 300)])
        assert not read.faults
    assert len(pickle.dumps(reader)) - size_before < 150_000


def line(**others):
    return {"receipt_id": 1, "item": "a", "timestamp": "14/03/2026 09:30", "price": "2.50"} | others


def read_last(*batches, **fields):
    """Return what the last of some batches says, and its time."""
    reader = MessageReader(Fields(**fields), is_timed=True)
    *_, read = (reader.read([json.dumps(each).encode() for each in batch]) for batch in batches)
    return rows_of(read)[-1], read.table.times[-1].item()


@pytest.mark.parametrize(
    "stray",
    [
        {"type": "ping", "time": 1773502200},
        {"type": "heartbeat", "items": 0},
        {"order_id": 9, "item": True},
        {"hour": 3},
        line(timestamp=""),
        line(timestamp="00/01/01 00:00"),
        line(price="1,5"),
        line(created_at="2026-01-01T00:00"),
    ],
    ids=str,
)
@pytest.mark.parametrize("place", ["first", "later", "among others"])
def test_a_stray_message_changes_no_other(stray, place):
    usual, fields = [line()] * 3, {"price": "price", "tag": "hour"}
    batches = {"first": [[stray], usual], "later": [usual, [stray], usual]}
    if place == "first" and "created_at" in stray:
        batches["first"].insert(1, [line(new=1)] * 3)  # two times were a doubt, until these came
    found = read_last(*batches.get(place, [[stray, *usual]]), **fields)
    assert found == read_last(usual, **fields)
    assert found[0][0] == {"a": (1, 25000), "hour=09": (1, 0)}


@pytest.mark.parametrize(
    "change",
    [{"cancelled_at": "2026-03-14"}, {"op": "void"}, {"customer": "c"}, {"store": 2}],
    ids=str,
)
@pytest.mark.parametrize("blank", [None, ""])
def test_a_field_that_was_blank_for_long_is_read(change, blank):
    usual = {"id": 1, "items": ["a"]} | dict.fromkeys(change, blank)
    alone = read_last([usual | change])
    assert read_last([usual] * 60, [usual] * 60 + [usual | change]) == alone != read_last([usual])


def test_a_typed_number_has_a_point_whatever_is_beside_it():
    batch = [line(price="0,90"), line(price=1.125)]
    assert read_last(batch, price="price", decimal=",")[0][0] == {"a": (1, 11250)}


def test_a_guessed_quantity_that_is_no_number_costs_no_sale():
    assert read_last([line(qty="a few")])[0][0] == {"a": (1, 0)}
    assert read_last([line(qty="a few")], quantity="qty")[0] is None


@pytest.mark.parametrize(
    "bad",
    [
        {"items": ["a"] * 10_000, "amounts": [99_999_999_999] * 10_000},
        {"items": ["a"], "amounts": [1e99]},
        {"items": [np.array(1.5)]},
        {"items": ["a"], "id": np.array(1)},
        {"items": ["a"], "id": 10**5000},
        {"items": ["a"], "store": {"\ud800": 1}},
    ],
    ids=range(6),
)
def test_no_value_raises_or_costs_another_message(bad):
    read = MessageReader(Fields(tag="store")).read([bad, {"items": ["b"], "store": "\ud800"}])
    assert list(read.faults) == [0]
    assert list(read.table) == [[], ["b", "store=\\ud800"]]


def test_looking_ahead_adds_no_second_outlet():
    settled = {}
    reader = MessageReader(Fields(), settled=settled)
    for read in reader.peek, reader.read:
        read([{"id": 1, "store": "s1", "items": ["a"]}])
    assert settled["outlets"] == [" @ s1"]
