"""Small inputs on which `mine` and `run` must agree, each with its right answer."""

import json
import re
from datetime import datetime, timedelta

import pytest
from both_commands import invoke, snapshots, write_lines

import ruletide

both = pytest.mark.parametrize("command", ["mine", "run"])


def baskets_of(command, folder, records, *flags):
    """Return the number of baskets and each item's count in the last window, and the log."""
    file = write_lines(folder / "sales.jsonl", records)
    window = [] if "--window" in flags else ["--window", "all"]
    result, output = invoke(command, file, "--min-count", 1, "--no-rules", *window, *flags)
    assert result.exit_code == 0, result.stderr
    text = output.read_text(encoding="utf-8")
    last = json.loads(text.splitlines()[-1] if text.startswith('{"') else text)
    counts = {str(s["items"][0]): s["count"] for s in last["itemsets"] if len(s["items"]) == 1}
    return last["n_baskets"], counts, result.stderr


def receipt(**quantities):
    return {"lines": [{"sku": sku, "qty": n} for sku, n in quantities.items()]}


def line(no, sku, qty=1, **others):
    return {"no": no, "sku": sku, "qty": qty, **others}


UUID = "1b4e28ba-2fa1-11d2-883f-0016d3cca427"
LINES = "--basket no --item sku"
CASES = {
    "labels": (
        [{"items": [coffee, "Cake"]} for coffee in ("Coffee", "coffee", "Coffee ", "Coffee")],
        "",
        (4, {"Coffee": 4, "Cake": 4}),
    ),
    "exact labels": ([["Tea"], ["tea"]], "--exact-labels", (2, {"Tea": 1, "tea": 1})),
    "an int and its text": ([{"items": [1, 2]}, {"items": ["1", 2]}], "", (2, {"1": 2, "2": 2})),
    "an evident quantity": (
        [receipt(tea=1, bun=1), receipt(tea=1, bun=-1)],
        "--item lines.sku",
        (2, {"tea": 2, "bun": 1}),
    ),
    "a quantity that is turned off": ([receipt(bun=-1)], "--quantity=", (1, {"bun": 1})),
    "a return on a later line": (
        [line("r1", "tea"), line("r1", "bun"), line("r1", "bun", -1), line("r2", "tea")],
        f"{LINES} --quantity qty",
        (2, {"tea": 2}),
    ),
    "a quantity on returns alone": (
        [{"no": 1, "sku": sku} for sku in ("tea", "bun", "bun")]
        + [line(1, "bun", -1), line(1, "tea", -1)],
        LINES,
        (1, {"bun": 1}),
    ),
    "a refund alone": (
        [receipt(tea=1, bun=1), receipt(tea=-1)],
        "--item lines.sku --quantity lines.qty",
        (1, {"tea": 1, "bun": 1}),
    ),
    "a refund days later": (
        [
            line(1, sku, n, at=f"2026-03-{day}T09:00")
            for sku, n, day in [("tea", 1, 14), ("bun", 1, 14), ("bun", -1, 16)]
        ],
        f"{LINES} --time at",
        (1, {"tea": 1}),
    ),
    "items in a cell": (
        [{"items": "Latte (Large, Oat), 2 x Bun"}],
        "--item-separator ,",
        (1, {"Latte (Large, Oat)": 1, "Bun": 1}),
    ),
    "a resent sale": (
        [{"id": "r1", "items": ["tea", "bun"]}] * 2 + [{"id": "r2", "items": ["tea"]}],
        "",
        (2, {"tea": 2, "bun": 1}),
    ),
    "no flags for usual names": (
        [{"id": n, "Order ID": n // 2 + 1, "Product": item} for n, item in enumerate("abc")],
        "",
        (2, {"a": 1, "b": 1, "c": 1}),
    ),
    "voided by name": (
        [line(1, "Soup"), line(1, "Pie (Voided)"), line(2, "VOID - Pie"), line(3, "Void Stout")],
        LINES,
        (2, {"Soup": 1, "Void Stout": 1}),
    ),
    "voided in a column": (
        [
            line(1, "Soup", voided=False),
            line(1, "Pie", voided=True),
            line(2, "Pie", status="Cancelled"),
        ],
        LINES,
        (1, {"Soup": 1}),
    ),
    "voided by a second line": (
        [line(1, "Soup"), line(1, "Pie"), line(1, "Pie (Voided)", -1)],
        LINES,
        (1, {"Soup": 1}),
    ),
    "a voided pair, and then the real sale": (
        [line(1, "Pie", 1, void=True), line(1, "Pie", -1, void=True), line(1, "Pie")],
        LINES,
        (1, {"Pie": 1}),
    ),
    "a cancellation a day later": (
        [
            {"id": id, "time": f"2026-03-{day}T09:00", "items": [item], "status": status}
            for id, day, item, status in [(1, 10, "a", ""), (2, 10, "b", ""), (1, 11, "a", "void")]
        ],
        "",
        (1, {"b": 1}),
    ),
    "an id that can't come again": (
        [line(UUID, sku, time=f"2026-03-{day}T09:00") for sku, day in [("a", 10), ("b", 12)]],
        f"{LINES} --time time",
        (1, {"a": 1, "b": 1}),
    ),
    "a long id that is told to": (
        [line(UUID, sku, time=f"2026-03-{day}T09:00") for sku, day in [("a", 10), ("b", 12)]],
        f"{LINES} --basket-span 6h",
        (2, {"a": 1, "b": 1}),
    ),
    "voided lines kept": ([line(1, "Pie", void=1)], f"{LINES} --keep-voided", (1, {"Pie": 1})),
    "another's status": (
        [{"items": ["tea"], "subscription": {"status": "cancelled"}}],
        "",
        (1, {"tea": 1}),
    ),
    "a cancelled order that was sent before": (
        [{"id": 1, "items": ["a"]}, {"id": 2, "items": ["b"]}, {"id": 1, "status": "cancelled"}],
        "",
        (1, {"b": 1}),
    ),
    "two shops' numbers": (
        [line(1, "a", store=1), line(1, "b", store=2), line(1, "c", store=1)],
        f"{LINES} --tag store",
        (2, {"a": 1, "b": 1, "c": 1, "store=1": 1, "store=2": 1}),
    ),
    "a void that names no shop": (
        [{"id": n, "store": 1, "items": [item]} for n, item in enumerate("ab")]
        + [{"id": 1, "op": "void"}],
        "",
        (1, {"a": 1}),
    ),
    "an order past midnight": (
        [line(1, "a", at="2026-03-14T23:58"), line(1, "b", at="2026-03-15T00:03")],
        f"{LINES} --time at",
        (1, {"a": 1, "b": 1}),
    ),
    "a customer's year as one basket": (
        [line(1, "a", time="2026-03-14T09:00"), line(1, "b", time="2026-09-14T09:00")],
        LINES,
        (1, {"a": 1, "b": 1}),
    ),
    "numbers that start again each shift": (
        [line(1, "a", at="2026-03-14T09:00"), line(1, "b", at="2026-03-14T13:00")],
        f"{LINES} --time at --basket-span 1h",
        (2, {"a": 1, "b": 1}),
    ),
    "tags on the window's clock": (
        [{"items": ["a"], "time": "2026-03-31T23:30:00Z"}],
        "--tag weekday --tag hour --tag month --tag daypart --window 1d --timezone Europe/Paris",
        (
            1,
            dict.fromkeys(["a", "weekday=Wednesday", "hour=01", "month=April", "daypart=night"], 1),
        ),
    ),
    "a real field wins over a time's tag": (
        [{"items": ["a"], "time": "2026-03-14T09:00", "Weekday": "no"}],
        "--tag weekday",
        (1, {"a": 1, "Weekday=no": 1}),
    ),
}


@both
@pytest.mark.parametrize(("records", "flags", "expected"), CASES.values(), ids=CASES)
def test_the_right_baskets(command, tmp_path, records, flags, expected):
    assert baskets_of(command, tmp_path, records, *flags.split())[:2] == expected


@both
@pytest.mark.parametrize("time", ["2026031415", 2026031415, "14/03/2026 3:00 PM", 1773500400000])
def test_a_time_is_spelled_alike_and_needs_no_flag(command, tmp_path, time):
    file = write_lines(tmp_path / "sales.jsonl", [{"items": ["a", "b"], "timestamp": time}])
    [(start, *_)], _ = snapshots(command, file, "--window", "1h")
    assert start.startswith("2026-03-14T15:00")


@both
@pytest.mark.parametrize("shape", ["lines", "receipts"])
def test_numbers_that_start_again_each_day(command, tmp_path, shape):
    records = []
    for day in range(5):
        for no in range(20):
            at = (datetime(2026, 3, 2, 9) + timedelta(days=day, minutes=no * 20)).isoformat()
            items = [f"of day {day}", "bread"]
            sold = [{"sku": item} for item in items] if shape == "lines" else [{"sku": items}]
            records += [{"no": no, "time": at, **each} for each in sold]
    n_baskets, counts, log = baskets_of(command, tmp_path, records, *f"{LINES} --window 7d".split())
    assert (n_baskets, counts["bread"], counts["of day 4"]) == (100, 100, 20)
    assert "--basket-span all" in log


@both
@pytest.mark.parametrize(
    ("record", "flags", "named"),
    [
        (line(1, "a", at="03/04/2026"), "--time at", "--date-order dmy"),
        (line(1, "a", sum="1,200"), "--amount sum", "--decimal '.'"),
        (line(1, "a", sum="free"), "--amount sum", "'free' is not a number"),
        (line(1, "a", 10**6, each=10**6), "--price each", "100,000,000,000"),
        (line(1, ["a", "b"], [1, 1], amounts=[1, 2, 3]), "", "--amount ''"),
        (line(1, ["a", "b"], [1]), "", "--quantity ''"),
        (line(1, ["a", "b"], [1, 1], sum=5), "--amount sum", "'sum'"),
    ],
)
def test_doubt_names_its_cause(command, tmp_path, record, flags, named):
    file = write_lines(tmp_path / "sales.jsonl", [record] * 100)
    result, _ = invoke(command, file, *f"{LINES} --window all {flags}".split())
    assert result.exit_code == 2
    assert named in result.stderr


@both
def test_what_is_left_out_or_in_doubt_is_reported(command, tmp_path):
    early, late = "2026-03-14T09:00", "2026-03-14T12:00"
    records = [line(1, "a", at=early), line(1, "b (Voided)", at=early), line(1, "c", at=late)]
    _, _, log = baskets_of(command, tmp_path, records, *f"{LINES} --time at".split())
    assert re.search("Left out 1 (row|line): voided or cancelled", log)
    assert re.search("an hour or more .*--basket-span", log)


@both
def test_shops_that_may_share_a_typed_id_are_named(command, tmp_path):
    records = [line(1, "a", store=1), line(1, "b", store=2)]
    n_baskets, _, log = baskets_of(command, tmp_path, records, *LINES.split())
    advice = re.search(r"'store'.* (--basket\S* \w+)\b", log)[1]
    assert n_baskets == 1
    assert baskets_of(command, tmp_path, records, *f"{LINES} {advice}".split())[0] == 2


@both
def test_an_id_that_would_show_a_resend_is_named(command, tmp_path):
    records = [{"order_id": 5, "items": ["a"]}] * 2
    assert "use --basket 'order_id'" in baskets_of(command, tmp_path, records)[2]
    assert baskets_of(command, tmp_path, records, "--basket", "order_id")[0] == 1


def test_a_customer_that_is_a_part_of_the_id_is_not_logged(tmp_path):
    records = [{"card": "SECRET", "day": 1, "items": [item]} for item in "ab"]
    flags = "--basket card --basket day --customer card"
    _, _, log = baskets_of("run", tmp_path, records, *flags.split())
    assert "1 conflict" in log
    assert "SECRET" not in log.upper()


def test_a_field_that_no_message_has_is_named(tmp_path):
    _, _, log = baskets_of("run", tmp_path, [line(1, "a", card=5)], "--item=sku", "--customer=crad")
    assert "No message has had a value for 'crad' so far. Did you mean 'card'?" in log


def test_what_a_stream_has_settled_outlasts_a_restart(tmp_path):
    records = [{"items": ["Tea"], "time": "13/03/2026 09:00"}]
    for time in "13/03/2026 10:00", "01/04/2026 09:00":
        records.append({"items": ["TEA"], "time": time})
        file = write_lines(tmp_path / "sales.jsonl", records)
        runner = ruletide.Runner(file, state=tmp_path / "state", window=ruletide.Sliding("99d"))
        runner.run()
    assert (runner.miner.stats.rejected, runner.miner.count(["Tea"])) == (0, 3)


def test_events_and_lists_go_beside_mapped_records():
    mapped = {"no": 1, "sku": "Tea", "each": 2}
    messages = [
        ruletide.Event(["tea", "jam"], amounts=[1, 3]),
        mapped,
        ("TEA",),
        mapped | {"sku": "jam"},
    ]
    runner = ruletide.Runner(messages, fields=ruletide.Fields(basket="no", price="each"))
    runner.run()
    rule = runner.miner.snapshot(min_count=1, metrics=["amount"]).rules[0]
    assert (runner.miner.stats.applied, rule.count, rule.metrics["amount"]) == (4, 2, 8)
