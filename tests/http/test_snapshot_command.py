import json

import pytest
from typer.testing import CliRunner

import ruletide
from ruletide import Miner, Snapshot
from ruletide.cli.app import app
from ruletide.service.http import serve


def run(*arguments, **env):
    return CliRunner().invoke(app, ["snapshot", *map(str, arguments)], env=env)


@pytest.fixture(params=["url", "folder"])
def source(request, cafe, tmp_path):
    if request.param == "url":
        return cafe.url
    cafe.runner.miner.save(tmp_path / "state")
    return tmp_path / "state"


def test_query_flags_apply(source, baskets):
    flags = [
        "--min-support",
        "0.02",
        "--exclude",
        "tea",
        "--exclude",
        "jam",
        "--metric",
        "leverage",
    ]
    result = run(source, *flags, "--format", "json")
    options = {"min_support": 0.02, "exclude": ["tea", "jam"], "metrics": ["leverage"]}
    assert Snapshot.from_json(result.stdout).rules == ruletide.mine(baskets[-600:], **options).rules


def test_by_gives_a_line_for_each_group(source):
    lines = run(source, "--by", "store", "--no-rules", "--format", "json").stdout.splitlines()
    assert [(each["group"], each["rules"]) for each in map(json.loads, lines)] == [
        ("0", []),
        ("1", []),
    ]


def test_a_refused_query_is_bad_usage(source):
    result = run(source, "--max-patterns", "3")
    assert result.exit_code == 2
    assert "Raise --min-support" in result.stderr


def test_a_hint_has_flags_in_it(source):
    assert "--min-count " in run(source, "--min-support", "0.99").stderr


def test_the_servers_own_refusals_have_flags_in_them(cafe):
    assert "--max-patterns can't be above" in run(cafe.url, "--max-patterns", "200000").stderr


def test_the_token(start):
    client = start(Miner(min_count=1), [["tea", "cake"]], token="open-sesame")
    assert "cake" in run(client.url, "--rules", RULETIDE_TOKEN="open-sesame").stdout
    refused = run(client.url, "--token", "mistaken")
    assert refused.exit_code == 2
    assert "RULETIDE_TOKEN" in refused.stderr
    assert "mistaken" not in refused.stderr


def test_a_bad_source_is_explained(cafe, tmp_path):
    assert "no saved state" in run(tmp_path).stderr
    assert "its own plugins" in run(cafe.url, "--plugin", "mine.py").stderr
    with_password = run(cafe.url.replace("//", "//me:hunter2@")).stderr
    assert "such as http://" in with_password
    assert "hunter2" not in with_password


def test_a_process_that_has_stopped(cafe):
    with serve(cafe.runner, "0") as url:
        pass
    result = run(url)
    assert result.exit_code == 1
    assert "no answer from 127.0.0.1" in result.stderr
