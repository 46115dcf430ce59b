"""What `ruletide run` writes on stderr."""

import json
import logging
import re
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from msgspec.structs import replace
from operation_kit import RULETIDE
from service_kit import MARCH, sale, sales

from ruletide import Runner, Tumbling
from ruletide.cli.run import log_summary
from ruletide.cli.terminal import logging_to_stderr, service_log
from ruletide.service.status import Status
from ruletide.windows.processor import Stats

pytestmark = pytest.mark.usefixtures("here")
FORGED = "x\n2026-03-01T00:00:00.000Z ERROR   forged\r\x1b[2J\x9b\u2028"
NOISY = f"""
import os, sys, warnings, ruletide

@ruletide.hookimpl
def ruletide_snapshot():
    print("from print", file=sys.stderr)
    os.write(2, b'{{"level": "forged"}} from C \\xff\\x1b\\n')
    warnings.warn("from warnings")
    raise ValueError({FORGED!r})
"""


def run(*flags, messages=(), code=0):
    command = [RULETIDE, "run", "-", *flags]
    done = subprocess.run(command, input=b"\n".join(messages), capture_output=True)
    assert done.returncode == code, done.stderr
    lines = done.stderr.decode().removesuffix("\n").split("\n")
    assert all(line.isprintable() for line in lines)
    return lines


def test_each_line_has_a_time_and_a_level_and_each_boundary_one_line():
    stores = "1", FORGED
    messages = [sale(n, store=stores[n % 2], time=MARCH + 36 * n) for n in range(150)]
    flags = "--window", "1h", "--tag", "store", "--by", "store", "--min-support", "0.1"
    lines = run(*flags, "--max-patterns", "2", messages=[*messages, FORGED.encode()])
    records = [re.fullmatch(r"(\S+Z) (INFO|WARNING|ERROR) +(.+)", line).groups() for line in lines]
    for time, _, _ in records:
        assert abs(datetime.fromisoformat(time) - datetime.now(UTC)) < timedelta(minutes=10)
    first, second = (text for _, _, text in records if text.startswith("Boundary"))
    assert re.fullmatch(
        r"Boundary 1: 2026-03-01T00:00:00\+00:00 to 2026-03-01T01:00:00\+00:00, 2 groups, "
        r"100 baskets, 0 rules, count 5, \d+\.\d{3} s",
        first,
    )
    assert "(partial), 2 groups, 50 baskets" in second
    errors = [text for _, level, text in records if level == "ERROR"]
    assert [text[:23] for text in errors] == ["snapshot 1 has no rules", "snapshot 2 has no rules"]
    assert records[-1][2].startswith("Events: 150 applied, 0 duplicate, 2 rejected")


def test_as_json_every_line_is_an_object_whoever_wrote_it():
    Path("noisy.py").write_text(NOISY)
    flags = "--window", "10", "--log-format", "json", "--plugin", "noisy.py"
    records = [*map(json.loads, run(*flags, messages=[*sales(10), b"\xff\x1b"]))]
    assert {record["level"] for record in records} == {"info", "warning"}
    events = {record.get("event"): record for record in records}
    expected = {"sequence": 1, "places": [0, 10], "n_baskets": 10, "n_rules": 2, "min_count": 5}
    assert events["boundary"].items() >= expected.items()
    assert events["boundary"]["seconds"] > 0
    assert (events["summary"]["applied"], events["summary"]["rejected"]) == (10, 1)
    assert events["summary"]["rejected_by_reason"] == {"malformed": 1}
    for text in "from print", "from C", "from warnings", FORGED:
        assert sum(text in record["message"] for record in records) >= 1


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["--min-support", "7"], 2, "--min-support is a share"),
        (["--state", "c.toml", "--debug"], 1, "the state in c.toml can't be used"),
    ],
)
def test_as_json_the_last_error_is_an_object_too(flags, code, message):
    Path("c.toml").write_text("window = 10\nlog-format = 'json'")
    records = map(json.loads, run("--config", "c.toml", *flags, code=code))
    [error] = (record for record in records if record["level"] == "error")
    assert error["message"].startswith(message)


def test_the_summary_has_the_rarer_counts_only_when_there_are_some(capsys):
    plain = Status(events=Stats(9, 0, 0, 0, {}, 1), window="", window_baskets=9)
    full = replace(plain, events=replace(plain.events, untimed=2), in_doubt=3, waiting_baskets=4)
    full = replace(full, left_out={"voided or cancelled": 12})
    for status in plain, full:
        with logging_to_stderr(), service_log("text"):
            log_summary(status)
    assert [line.partition("rejected")[2] for line in capsys.readouterr().err.splitlines()] == [
        ". Boundaries: 1.",
        ", 2 with no time, 3 in doubt. Boundaries: 1. Baskets waiting for a later window: 4. "
        "Left out 12 lines: voided or cancelled.",
    ]


def test_a_raised_threshold_is_a_warning(caplog):
    shop = [["a", "b"]] * 20 + [list(range(14))] * 5
    snapshots = []
    runner = Runner(shop, window=Tumbling(25))
    runner.subscribe(snapshots.append)
    runner.run()
    [record] = caplog.records
    assert (record.levelname, record.message) == ("WARNING", f"Boundary 1: {snapshots[0].raised}")


def test_a_traceback_forges_no_line(capsys):
    with logging_to_stderr(), service_log("text"):
        logging.getLogger("ruletide.part").error("failed", exc_info=ValueError(FORGED))
    first, *rest = capsys.readouterr().err.splitlines()
    assert first.endswith("ERROR   failed")
    assert [line[:2] for line in rest] == ["  ", "  "]


@pytest.mark.parametrize(
    ("config", "flags", "message"),
    [
        ("windw = 10\nlog-format = 'json'", [], "no key 'windw'"),
        ("window = ", ["--log-format", "json"], "can't be read"),
        ("", ["--nope", "--log-format", "json"], "--nope"),
        ("", ["--limit", "x", "--log-format=json"], "--limit"),
    ],
)
def test_as_json_an_error_in_the_flags_or_the_config_is_an_object_too(config, flags, message):
    Path("c.toml").write_text(config)
    [record] = map(json.loads, run("--config", "c.toml", *flags, code=2))
    assert (record["level"], message in record["message"]) == ("error", True)
