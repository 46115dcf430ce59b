"""Findings in a snapshot's JSON, its packed form and its tables."""

import csv
import io
import json
import math
import pickle
from dataclasses import replace

import duckdb
import msgspec
import pytest
from planted_shop import as_json, events, mined

import ruletide
from ruletide import Finding, InputError, Miner, Snapshot
from ruletide.results.frames import write_parquet
from ruletide.results.packed import pack_snapshot

FINDINGS = (
    Finding("bundle", ("z", "a,b", "=c"), ("z",), ("a,b",), 40, 0.8, 8.0, 5.0, 1e-9, 31, 9.5, 4.25),
    Finding("substitutes", ("x", "y"), ("x",), ("y",), 0, 0.0, 80.0, 0.0, 0.0, 0, 0.0, -20.0),
    Finding('=odd, "kind"', ("z", "y"), ("z",), ("y",), 7, 0.5, 3.5, 2.0, 0.01),
)
PLAIN = ruletide.mine([["tea", "jam"]] * 5)


def holding(findings, **fields):
    return replace(PLAIN, findings=findings, **fields)


def test_they_are_a_sequence():
    found = holding(FINDINGS).findings
    assert found == list(FINDINGS) == list(found)
    assert (found[-1], found[1:], repr(found)) == (FINDINGS[2], [*FINDINGS[1:]], "<3 findings>")


def test_json_has_them_only_if_they_were_asked_for():
    plain = json.loads(PLAIN.to_json())
    assert not [key for key in plain if "finding" in key]
    keys = {"findings": as_json(FINDINGS), "findings_hint": None}
    assert json.loads(holding(FINDINGS).to_json()) == plain | keys


@pytest.mark.parametrize(
    "snapshot",
    [
        holding(FINDINGS, error="refused"),
        holding((), findings_hint=ruletide.OptionText("too few for {findings}")),
        holding([Finding("new", (1, "1"), (1,), ("1",), 7, 0.5, 0, math.inf, math.nan)]),
    ],
)
def test_they_survive_every_copy(snapshot):
    json.loads(snapshot.to_json(), parse_constant=pytest.fail)
    for copy in (
        Snapshot.from_json(snapshot.to_json()),
        pickle.loads(pickle.dumps(snapshot)),
        pack_snapshot(snapshot).snapshot(),
    ):
        assert copy == snapshot != replace(snapshot, findings=None)
        assert copy.findings_hint == snapshot.findings_hint
        assert [each.items for each in copy.findings] == [each.items for each in snapshot.findings]
    assert pack_snapshot(snapshot, changes_only=True).snapshot().findings is not None


def test_a_damaged_finding_is_refused():
    with pytest.raises(InputError, match=r"in `findings`.*count"):
        Snapshot.from_json(holding(FINDINGS).to_json().replace('"count":40', '"count":"many"'))


def test_csv_keeps_the_order_of_items_and_makes_no_formula():
    first, _, last = csv.DictReader(io.StringIO(holding(FINDINGS).to_csv()))
    assert tuple(first) == Finding.__struct_fields__
    assert (json.loads(first["items"]), first["customers"]) == (["z", "a,b", "=c"], "31")
    assert (last["kind"], last["customers"], last["amount"]) == ('\'=odd, "kind"', "", "")


@pytest.mark.parametrize("findings", [FINDINGS, FINDINGS[2:], ()], ids=["all", "no money", "none"])
def test_typed_exports_have_every_field(findings, tmp_path):
    snapshot, expected = holding(findings), as_json(findings)
    snapshot.to_parquet(tmp_path / "found.parquet")
    stored = duckdb.read_parquet(str(tmp_path / "found.parquet")).pl()
    assert snapshot.to_arrow().to_pylist() == snapshot.to_polars().to_dicts() == expected
    assert stored.to_dicts() == expected
    assert stored.schema == holding(FINDINGS).to_polars().schema == snapshot.to_polars().schema
    assert snapshot.to_pandas()["items"].tolist() == [each.items for each in findings]


def test_parquet_takes_kinds_that_its_first_table_lacks(tmp_path):
    parts = [({}, ruletide.FindingList(each)) for each in ((), FINDINGS[:1], FINDINGS[1:])]
    write_parquet(parts, path := tmp_path / "found.parquet")
    assert duckdb.read_parquet(str(path)).pl().to_dicts() == as_json(FINDINGS)


def test_the_rules_can_still_be_exported():
    snapshot = holding(FINDINGS)
    assert snapshot.rules.to_csv() == PLAIN.to_csv() != snapshot.findings.to_csv()
    assert snapshot.to_pandas(mlxtend=True).equals(PLAIN.to_pandas(mlxtend=True))
    assert snapshot.itemsets.to_polars()["items"].to_list() == [["jam"], ["jam", "tea"], ["tea"]]


def test_they_print_first():
    snapshot = holding(FINDINGS)
    assert str(snapshot) == f"Findings from 5 baskets\n\n{snapshot.findings}\n\n{PLAIN}"
    marked_up = holding([msgspec.structs.replace(FINDINGS[0], antecedent=("<b>",), kind="<i>")])
    for page in marked_up._repr_html_(), marked_up.findings._repr_html_():
        assert "&lt;b&gt; + " in page
        assert "<b>" not in page
        assert "<i>" not in page


@pytest.mark.parametrize("findings", [1, True])
def test_a_saved_miner_keeps_asking_for_them(findings, tmp_path):
    miner = Miner(findings=findings)
    miner.add_many(events())
    miner.save(tmp_path)
    assert Miner.load(tmp_path).snapshot().findings == mined(findings=findings).findings != []
