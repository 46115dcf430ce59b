"""A stream's messages mean the same however they are batched or decoded."""

import json
import pickle

import numpy as np
from hypothesis import given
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


def test_keys_that_are_data_leak_no_memory():
    reader = MessageReader(Fields())
    for start in range(0, 9000, 300):
        read = reader.read([{"items": ["a"], str(n): 1} for n in range(start, start + 300)])
        assert not read.faults
    assert len(pickle.dumps(reader)) < 150_000
