"""JSON and CSV, byte for byte as they would be written from one Python object at a time."""

import csv
import io
import math

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ruletide
from ruletide.model.tuning import tuning
from ruletide.results.csv_export import csv_pieces
from ruletide.results.json_export import changes_pieces

AWKWARD = ['"', ",", '","', "]", "},{", "\\", "\r\n", "\0", "null", "", "=1", "é☕𝄞", "7", 7, -1]
items = st.sampled_from([*AWKWARD, 2**64 - 1]) | st.text(st.characters(codec="utf-8"))
baskets = st.lists(items, min_size=1, max_size=5).flatmap(
    lambda few: st.lists(st.lists(st.sampled_from(few), max_size=4), max_size=8)
)
numbers = st.lists(st.floats() | st.sampled_from([math.nan, math.inf, -math.inf, -0.0]), min_size=1)


@pytest.fixture(autouse=True, scope="module")
def small_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "export_chunk_rows", 3)
        patch.setattr(tuning, "json_load_chunk_rows", 4)
        yield


def mine(baskets, numbers, **options):
    odd = ruletide.metric(
        lambda r: np.resize(numbers, len(r)), name="items"
    )  # as a key of itemsets
    return ruletide.mine(baskets, min_count=1, min_confidence=0, metrics=[odd], **options)


def records(table):
    """With `metrics`, `before` and `after` flattened."""
    for row in table:
        record = {}
        for name, value in msgspec.structs.asdict(row).items():
            if name in ("before", "after"):
                record |= {f"{k}_{name}": v for k, v in msgspec.structs.asdict(value).items()}
            else:
                record |= value if name == "metrics" else {name: value}
        yield record


def as_json(table):
    return msgspec.json.encode(
        [
            {name: str(v) if v in (math.inf, -math.inf) else v for name, v in record.items()}
            for record in records(table)
        ]
    )


def as_csv(table, *leading):
    def cell(value):
        is_json = isinstance(value, tuple) or (isinstance(value, float) and math.isfinite(value))
        return msgspec.json.encode(value).decode() if is_json else value

    out = io.StringIO()
    rows = ([*leading, *map(cell, record.values())] for record in records(table))
    csv.writer(out, lineterminator="\n").writerows(rows)
    return out.getvalue()


@given(baskets, numbers, st.booleans())
def test_rules_and_itemsets(baskets, numbers, rules):
    snapshot = mine(baskets, numbers) if rules else ruletide.mine(baskets, min_count=1, rules=False)
    text, tables = snapshot.to_json(), (as_json(snapshot.rules), as_json(snapshot.itemsets))
    assert text.encode().endswith(b',"rules":%b,"itemsets":%b}' % tables)
    assert ruletide.Snapshot.from_json(text).to_json() == text
    assert snapshot.to_csv().partition("\n")[2] == as_csv(snapshot.table)


@given(baskets, baskets)
def test_changes(older, newer):
    changes = mine(older + newer, [0]).diff(mine(older, [0]), fdr=None)
    assert b"".join(changes_pieces(changes)) == msgspec.json.encode(list(changes))
    leading = [3, None, 'a "group", null']
    assert b"".join(csv_pieces(changes, leading)).decode() == as_csv(changes, *leading)


@pytest.mark.parametrize("table", ["rules", "itemsets"])
@pytest.mark.parametrize("row", [0, 3, 6])
@pytest.mark.parametrize("wrong", [3, {}, {"count": "many"}])
def test_a_refusal_names_the_row_that_is_wrong(table, row, wrong):
    document = msgspec.json.decode(ruletide.mine([["a", "b", "c"]] * 5).to_json())
    document[table][row] = wrong
    with pytest.raises(ruletide.InputError, match=rf"`{table}\[{row}\]`"):
        ruletide.Snapshot.from_json(msgspec.json.encode(document))
