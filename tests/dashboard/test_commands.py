import os
import pty
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta
from urllib.parse import urlsplit

import pytest
from page_kit import as_rows, block, enter, rows, run, save, view
from playwright.sync_api import expect

import ruletide
from ruletide import Event, Miner, Sliding, Tumbling
from ruletide.simulate import Cafe


@pytest.fixture(scope="module")
def sales():
    """Nine weeks of 50 baskets a day. Galettes sell in the fifth, and figs in the ninth."""
    extras = {4: "galette", 8: "fig"}
    return [
        Event(
            [*basket, *[extras.get(at // 350)] * (at // 350 in extras and at % 3 == 0)],
            time=datetime(2026, 1, 5, 9) + timedelta(days=at // 50, minutes=at % 50),
        )
        for at, basket in enumerate(map(list, Cafe().baskets(63 * 50)))
    ]


@pytest.fixture
def sales_file(sales, tmp_path):
    lines = (f"{at},{sale.time},{item}\n" for at, sale in enumerate(sales) for item in sale.items)
    (tmp_path / "sales.csv").write_text("Order,Time,Item\n" + "".join(lines), encoding="utf-8")
    return tmp_path / "sales.csv"


@pytest.mark.parametrize("flags", [(), ("--window", "28d", "--every", "7d")])
def test_a_saved_page_has_findings_trends_and_the_news_of_all_the_sales(
    page, sales, sales_file, tmp_path, flags
):
    assert run("mine", sales_file, *flags, "-o", tmp_path / "page.html").exit_code == 0
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.locator("#findings-bundle")).to_contain_text("scone")
    story = page.locator("#news .row", has_text="galette sells more")
    expect(story).to_contain_text("2026-02-09galette sells more: in 117 of 350 baskets")
    story.click()
    page.locator(".detail").get_by_role("link", name="galette").click()
    bars, reading = page.locator("#trend .bars"), page.locator("#trend .reading")
    trend = ruletide.trend(sales, "galette")
    expect(bars.locator(".bar")).to_have_count(len(trend))
    for at in 27, 28, 34, 35:
        bars.locator(".bar").nth(at).hover()
        expect(reading).to_contain_text(f"{trend[at].start:%Y-%m-%d}: {trend[at].count} of 50")
    assert trend[28].count


@pytest.mark.parametrize("window", [Sliding("28d", every="1d"), Tumbling("7d")], ids=repr)
def test_a_plain_stream_opens_on_findings_and_news(page, server, sales, window):
    next_morning = [Event(["tea"], time=datetime(2026, 3, 9, 9, at)) for at in range(30)]
    server.mine(Miner(window=window), sales + next_morning)
    server.open()
    expect(page.locator("#findings-bundle")).to_contain_text("scone")
    expect(page.locator("#news")).to_contain_text("fig sells more")
    enter(page, "#product", "fig")
    expect(page.locator(".sold")).to_contain_text("In 116 of")
    expect(page.locator("#trend .trend").first).to_contain_text("Baskets with fig")
    expect(page.locator("#window option").last).to_contain_text("Window 1, up to 2026-01-")
    page.select_option("#window", "1")
    view(page, "Overview")
    expect(page.locator("main > .notice")).to_contain_text("start with --findings")


def test_a_page_with_no_rules_has_findings(page, folder):
    save(page, folder, Cafe().baskets(1000), "--no-rules")
    expect(page.locator("#findings-bundle")).to_contain_text("scone")
    expect(page.locator("#news")).to_contain_text("Nothing was tested: no usable times")
    view(page, "Rules")
    expect(page.locator("#rules .empty")).to_have_text(
        "No rules were mined, because of --no-rules."
    )
    expect(page.locator("#rules input")).to_have_count(1)
    page.fill("#search", "scone jam")
    count = sum({"scone", "jam"} <= set(basket) for basket in Cafe().baskets(1000))
    expect(page.locator("#rules li").first).to_have_text(
        re.compile(f"(jam|scone){{2}}{count} bask")
    )


def test_a_streams_snapshot_is_saved_as_a_page(page, server, tmp_path):
    miner = server.mine(Miner(), Cafe().baskets(1000)).miner
    assert run("snapshot", server.url, "-o", tmp_path / "page.html").exit_code == 0
    page.goto((tmp_path / "page.html").as_uri())
    page.locator("#findings-bundle").get_by_role("link", name="scone").first.click()
    expect(page.locator("#trend")).to_contain_text("made from a snapshot")
    expect(page.locator("#findings-bundle")).to_contain_text("jam")
    assert rows(page) == as_rows(miner.snapshot(containing="scone").rules[:15])


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        (("--given", "caviar"), "There are no baskets."),
        (("--by", "store", "--min-baskets", 999), "No group has any baskets"),
        (("--findings", 0), "No findings were looked for."),
    ],
)
def test_a_page_with_nothing_to_show_says_why(page, folder, flags, shown):
    save(page, folder, block("cake", "tea", 60, "store=north"), *flags)
    expect(page.locator("main")).to_contain_text(shown)


def test_times_that_cannot_be_read_cost_only_the_news(page, sales_file, tmp_path):
    with sales_file.open("a") as file:
        file.write("99999,the day after,tea\n")
    result = run("mine", sales_file, "-o", tmp_path / "page.html")
    assert (result.exit_code, "The page has no news" in result.stderr) == (0, True)
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.locator("#findings-bundle")).to_contain_text("scone")


def test_a_difference_is_no_page(tmp_path):
    saved = tmp_path / "rules.json"
    saved.write_text(ruletide.mine(block("cake")).to_json())
    result = run("diff", saved, saved, "--format", "html")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "--format html shows" in result.stderr


def test_the_demo_serves_the_dashboard_on_a_free_port_until_enter(page):
    screen, device = pty.openpty()
    command = [sys.executable, "-m", "ruletide", "demo", "--days", "9", "--speed", "100"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
    with ExitStack() as stack:
        stack.callback(os.close, screen)
        with suppress(OSError):  # if it is taken already, so much the better
            stack.enter_context(socket.create_server(("127.0.0.1", 8000)))
        environment = os.environ | {"TERM": "xterm"}
        demo = stack.enter_context(subprocess.Popen(command, env=environment, **streams))
        stack.callback(demo.kill)
        os.close(device)
        shown = b""
        while b"Enter" not in shown:
            shown += os.read(screen, 1 << 16)
        url = re.search(r"http://127\.0\.0\.1:\d+", shown.decode())[0]
        assert urlsplit(url).port != 8000
        page.goto(url)
        expect(page.locator("main > .coverage")).to_contain_text("Window 9: 9,000 baskets")
        page.locator("#findings-bundle .opener").first.click()
        expect(page.locator(".detail .trend")).to_have_count(2)
        os.write(screen, b"\n")
        assert demo.wait(60) == 0
