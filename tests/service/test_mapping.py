import json

import pytest

from ruletide import Event, Fields, OptionError
from ruletide.hooks.address import Address
from ruletide.ingest.messages import MessageReader
from ruletide.model.event_table import OPS

RECEIPT = {
    "store": {"code": "s1"},
    "no": 23,
    "day": "2026-03-01",
    "at": "09:30",
    "lines": [{"sku": "tea", "n": 2}, {"sku": 7, "n": "0.5"}, {"sku": "tea", "n": -2}],
}


def decode(message, **fields):
    raw = message if isinstance(message, bytes) else json.dumps(message).encode()
    table, faults, _ = MessageReader(Fields(**fields)).read([raw])
    if faults:
        return faults[0]
    counts = [1] * len(table.codes) if table.quantities is None else table.quantities
    items = [item for item, count in zip(*table, counts, strict=True) if count > 5e-10]
    op = "sale" if table.ops is None else OPS[table.ops[0]]
    time = table.times[0].item()
    id = None if table.ids is None else table.ids[0]
    return Event(None if op == "void" else items, id, time and str(time), op)


@pytest.mark.parametrize(
    ("message", "fields", "event"),
    [
        (
            {"items": ["a", 1], "id": 5, "time": 9, "x": 0},
            {},
            Event(["a", 1], 5, "1970-01-01 00:00:09"),
        ),
        (["a", "b"], {}, Event(["a", "b"])),
        (b'\xef\xbb\xbf{"items": []}\r', {}, Event([])),
        ({"id": 5, "op": "void"}, {"time": "at"}, Event(None, 5, None, "void")),
        (RECEIPT, {"item": "lines.sku", "time": ""}, Event(["tea", 7, "tea"])),
        (RECEIPT, {"item": "lines.sku", "quantity": "lines.n", "time": ""}, Event([7])),
        (
            RECEIPT,
            {"item": "lines.sku", "basket": ["store.code", "no"], "time": ["day", "at"]},
            Event(["tea", 7, "tea"], '["s1",23]', "2026-03-01 09:30:00"),
        ),
        (
            RECEIPT,
            {"item": "lines.sku", "tag": ["store.code", "no", "absent"], "time": ""},
            Event(["tea", 7, "store.code=s1", "no=23"]),
        ),
        (
            {"items": ["a", "a", "a", "b"], "n": [0.1, 0.2, -0.3, 1e-9]},
            {"quantity": "n"},
            Event(["b"]),
        ),
        ({"no": 1, "sku": "a"}, {"item": "sku", "basket": "no"}, Event(["a"], 1, None, "line")),
        ({"a.b": ["x"]}, {"item": "a.b"}, Event(["x"])),
        (
            {"a": [{"b": [{"c": 1}, {"c": 2}]}, {"b": [{"c": 3}]}]},
            {"item": "a.b.c"},
            Event([1, 2, 3]),
        ),
        ({"items": "a, b,"}, {"item_separator": ","}, Event(["a", "b"])),
        ({"items": ["a"], "id": 1, "op": "c"}, {"op": "", "basket": ""}, Event(["a"])),
        ({"items": [], "id": 1, "do": "replace"}, {"op": "do"}, Event([], 1, None, "replace")),
    ],
)
def test_messages_become_events(message, fields, event):
    assert decode(message, **fields) == event


@pytest.mark.parametrize(
    ("message", "fields", "fault"),
    [
        (b"{", {}, "not JSON"),
        (b'{"items": ["\xff"]}', {}, "not JSON in UTF-8"),
        (b"[" * 100_000, {}, "recursion"),
        ({"items": ["x" * (1 << 20)]}, {}, "oversized"),
        ({"items": [*range(10_001)]}, {}, "over 10,000 items"),
        ({"a": 1, "b": 2}, {}, "no field 'items' (its fields are 'a', 'b')"),
        (RECEIPT, {"item": "lines.name"}, "no field 'lines.name'"),
        (RECEIPT, {"item": "lines.sku", "time": "when"}, "no field 'when'"),
        (RECEIPT, {"item": "lines.sku", "basket": "store"}, "an id is made of text and ints"),
        (RECEIPT, {"item": "lines.sku", "quantity": "lines.sku"}, "'tea' is not a number"),
    ],
    ids=range(10),
)
def test_what_is_wrong_is_named(message, fields, fault):
    assert fault in decode(message, **fields)


def test_the_parts_of_an_id_stay_apart():
    fields = {"basket": ["store", "no"]}
    one, other = ({"store": s, "no": n, "items": []} for s, n in [("1", "2,3"), ("1,2", "3")])
    assert decode(one, **fields).id != decode(other, **fields).id


def test_a_secret_from_the_environment_needs_no_quoting(monkeypatch):
    monkeypatch.setenv("SECRET", "p@ss/w#rd?&=+ %")
    address = Address("kafka://me:${SECRET}@a.example.com:1,b.example.com:2/sales?ssl.x=${SECRET}")
    assert address.password == address.options["ssl.x"] == "p@ss/w#rd?&=+ %"
    assert (address.host, address.path) == ("a.example.com:1,b.example.com:2", "/sales")
    assert "ss" not in repr(address) + address.scrub(f"no: {address.text} or {address.password}")


def test_a_bad_address_is_refused_without_being_shown(monkeypatch):
    monkeypatch.delenv("UNSET", raising=False)
    with pytest.raises(OptionError, match="UNSET is not set"):
        Address("redis://:${UNSET}@127.0.0.1")
    for password in "hunter/2", "hunter#2", "hunter?2", "12/hunter":
        with pytest.raises(OptionError) as refused:
            Address(f"redis://me:{password}@127.0.0.1/0")
        assert "hunter" not in str(refused.value)
