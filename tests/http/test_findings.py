"""Findings over HTTP, and through `ruletide snapshot`."""

import pytest
from planted_shop import as_json, events, mined
from typer.testing import CliRunner

from ruletide import Miner, Sliding, Snapshot
from ruletide.cli.app import app


@pytest.fixture
def shop(start):
    """A process with no findings of its own, whose rules are refused."""
    return start(Miner(min_count=2, max_patterns=10, where="lift > 1", max_length=3), events())


def test_findings_need_no_option_and_no_rules(shop):
    assert shop.get("/snapshot").status == 422
    answer = shop.get("/findings")
    assert answer.json["findings"] == as_json(mined().findings) != []
    assert answer.json["n_baskets"] == len(events())
    assert "card" not in answer.text


@pytest.mark.parametrize(
    ("parameters", "options"),
    [
        ("limit=1", {"findings": 1}),
        ("findings=2", {"findings": 2}),
        ("findings=false&min_support=0.9", {}),
        ("exclude=gin&sort_by=extra_amount", {"exclude": "gin", "sort_by": "extra_amount"}),
        ("by=store&group=1", {"given": "store=1"}),
    ],
)
def test_parameters(shop, parameters, options):
    found = shop.get(f"/findings?{parameters}").json["findings"]
    assert found == as_json(mined(**options).findings)


def test_kinds_and_groups(shop):
    [found] = shop.get("/findings?kind=substitutes").json["findings"]
    assert sorted(found["items"]) == ["fusilli", "penne"]
    assert [each["group"] for each in shop.get("/findings?by=store").json] == ["0", "1"]


@pytest.mark.parametrize(
    ("parameters", "status", "words"),
    [
        ("kind=bundel", 400, "'bundle'"),
        ("limit=0", 400, "limit"),
        ("findings=lots", 400, "findings"),
        ("by=store&group=9", 404, "group"),
        ("group=0", 404, "no groups"),
    ],
)
def test_a_bad_parameter_is_named(shop, parameters, status, words):
    answer = shop.get(f"/findings?{parameters}")
    assert (answer.status, words in answer.json["error"]) == (status, True)


def test_a_snapshot_has_them_even_if_its_rules_are_refused(shop):
    snapshot = Snapshot.from_json(shop.get("/snapshot?findings=true").text)
    assert snapshot.findings == mined().findings
    assert "max_patterns" in snapshot.error


@pytest.mark.slow
def test_the_history_has_them_and_the_rules_are_unchanged(start):
    window = Sliding(len(events()) - 1, every=len(events()) - 1)
    plain, found = (start(Miner(window=window, findings=f), events()) for f in (False, True))
    assert "findings" not in plain.get("/snapshots/1").json
    assert any("gin" in each["items"] for each in found.get("/snapshots/1").json["findings"])
    for path in "/dashboard/rules/now", "/dashboard/rules/1", "/recommend?item=gin":
        assert found.get(path).json == plain.get(path).json


def test_the_route_is_described(shop):
    operation = shop.get("/schema/openapi.json").json["paths"]["/findings"]["get"]
    names = [each["name"] for each in operation["parameters"]]
    assert [names.count(name) for name in ("kind", "group", "limit", "across")] == [1] * 4


@pytest.mark.slow
def test_the_snapshot_command_opens_with_them(shop, tmp_path):
    shop.runner.miner.save(tmp_path)
    for source in shop.url, str(tmp_path):
        result = CliRunner().invoke(app, ["snapshot", source])
        assert (result.exit_code, result.stderr) == (0, "")
        assert str(mined().findings) in result.stdout
        assert result.stdout.endswith("To list the rules, add --rules\n")
        refused = CliRunner().invoke(app, ["snapshot", source, "--rules", "--findings"])
        assert refused.exit_code == 2
        assert str(mined().findings) in refused.stdout
        assert "Raise --min-support" in refused.stderr
