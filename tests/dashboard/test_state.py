"""The page never shows one thing under the name of another, whatever becomes of its process."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest
from page_kit import block, enter, rows, save, view
from playwright.sync_api import expect
from service_kit import client_library, running

from ruletide import Miner, Runner, Sliding, Tumbling
from ruletide.model.tuning import tuning

STORES = block("cake", "tea", 60, "store=north") + block("soup", "bread", 60, "store=south")
QUICK_PAGE = """
from ruletide.cli.app import app
from ruletide.model.tuning import tuning
tuning.page_poll_s, tuning.page_timeout_s, tuning.page_refresh_s = 0.05, 1, 0.05
app()
"""


def expect_rules(page, item, coverage=""):
    expect(page.locator("#rules tbody")).to_contain_text(item)
    expect(page.locator("#rules .coverage")).to_contain_text(coverage)


def test_a_restart_shows_the_new_runs_rules(page, server):
    server.mine(Miner(window=Tumbling(200)), block("cake"))
    server.open("view=rules")
    expect_rules(page, "cake", "Window 1")
    server.mine(Miner(window=Tumbling(200)), block("soup"))
    expect_rules(page, "soup", "Window 1")
    expect(page.locator("#pulse")).to_have_text("Live")

    page.select_option("#window", "1")
    server.mine(Miner(window=Tumbling(200)), block("pie"))
    expect(page.locator("main > .notice")).to_contain_text("before the process restarted")
    expect(page.locator("#rules")).to_have_count(0)
    page.get_by_role("link", name="Show this run's Window 1").click()
    expect_rules(page, "pie", "Window 1")


def test_a_suspended_process_is_not_answering(page, tmp_path):
    command = [sys.executable, "-c", QUICK_PAGE, "run", "-", "--window", "200", "--http", "0"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen([*command, "--no-state"], **pipes))
        stack.callback(process.kill)

        def send(baskets):
            print(*map(json.dumps, baskets), sep="\n", file=process.stdin, flush=True)

        url = next(re.search(r"http://\S+", line) for line in process.stderr if "Serving" in line)
        send(block("cake"))
        page.goto(f"{url[0]}/#view=stream")
        expect(page.locator("#stream")).to_contain_text("events applied200")
        os.kill(process.pid, signal.SIGSTOP)
        send(block("soup"))
        expect(page.locator("#pulse")).to_have_text("Not answering")
        expect(page.locator("main > .notice")).to_contain_text("This is how things stood at")
        expect(page.locator("#stream")).to_contain_text("events appliedunknown")
        os.kill(process.pid, signal.SIGCONT)
        expect(page.locator("#stream")).to_contain_text("events applied400")
        expect(page.locator("#pulse")).to_have_text("Live")


@pytest.mark.parametrize("failure", ["dropped", "refused", "unanswered"])
def test_a_failed_request_is_shown_and_retried(page, server, monkeypatch, failure):
    monkeypatch.setattr(tuning, "page_timeout_s", 0.25 if failure == "unanswered" else 5)
    miner = server.mine(Miner(window=Tumbling(200)), block("cake")).miner
    server.open("view=rules")
    expect_rules(page, "cake")
    failures = {
        "dropped": lambda route: route.abort(),
        "refused": lambda route: route.fulfill(status=503, json={"error": "too busy"}),
        "unanswered": lambda route: None,
    }
    page.route("**/dashboard/rules/*", failures[failure])
    miner.add_many(block("soup"))
    expect(page.locator("#rules .notice")).to_contain_text("This may be out of date")
    expect(page.locator("#pulse")).to_have_text("Not up to date")
    expect_rules(page, "cake", "Window 1")
    page.unroute_all(behavior="ignoreErrors")
    expect_rules(page, "soup", "Window 2")
    expect(page.locator("#pulse")).to_have_text("Live")


def test_a_store_with_no_sales_in_the_open_window_has_no_rules(page, server):
    later = block("pie", "mash", 60, "store=north")
    server.mine(Miner(window=Tumbling(400), by="store"), STORES + later)
    server.open("view=rules")
    page.select_option("#group", "south")
    expect_rules(page, "soup", "in the group south")
    enter(page, "#confidence", "10")
    expect(page.locator("#rules")).to_contain_text("has no baskets in the group south")
    expect(page.locator("#rules tbody")).to_have_count(0)
    page.select_option("#group", "north")
    expect_rules(page, "pie", "The open window")


def test_a_window_that_leaves_the_history_is_not_replaced(page, server):
    miner = server.mine(Miner(window=Tumbling(200)), block("cake"), keep=2).miner
    server.open("view=rules")
    page.select_option("#window", "1")
    page.focus("#window")
    miner.add_many(block("soup"))
    expect(page.locator("#window")).to_contain_text("Window 2")
    expect(page.locator("#window")).to_be_focused()
    expect_rules(page, "cake", "Window 1")
    miner.add_many(block("pie"))
    expect(page.locator("main > .notice")).to_contain_text("Window 1 has left the history")
    expect(page.locator("#window option:checked")).to_have_text("Window 1 (gone)")
    expect(page.locator("#rules")).to_have_count(0)
    page.get_by_role("link", name="Show the latest").click()
    expect_rules(page, "pie", "Window 3")


def test_controls_and_rules_agree_after_back_and_a_reload(page, folder):
    def expect_south():
        expect(page.locator("#group")).to_have_value("south")
        expect(page.locator("#confidence")).to_have_value("70")
        assert rows(page) == [(("bread",), ("soup",), 60)]

    save(page, folder, STORES, "--by", "store", "--consequent", "soup", fragment="view=rules")
    page.select_option("#group", "south")
    enter(page, "#confidence", "70")
    expect_south()
    page.goto("about:blank")
    page.go_back()
    expect_south()
    page.reload()
    expect_south()
    page.go_back()
    expect(page.locator("#confidence")).to_have_value("")
    page.go_back()
    expect(page.locator("#group")).to_have_value("north")
    expect(page.locator("#rules .coverage")).to_contain_text("in the group north")


@pytest.mark.parametrize("kind", ["live", "saved"])
def test_the_window_stays_when_a_group_lacks_it(page, server, folder, kind):
    baskets = block("pie", "mash", 60, "store=north") * 2 + STORES
    if kind == "live":
        server.mine(Miner(window=Tumbling(400), by="store"), baskets)
        server.open("view=rules")
    else:
        save(page, folder, baskets, "--by", "store", "--window", 400, fragment="view=rules")
    page.select_option("#window", "1")
    page.select_option("#group", "south")
    expect(page.locator("#rules .notice")).to_contain_text("has no baskets in the group south")
    page.reload()
    expect(page.locator("#group")).to_have_value("south")
    page.select_option("#group", "north")
    expect(page.locator("#window")).to_have_value("1")
    expect_rules(page, "pie", "Window 1")


@pytest.mark.parametrize(
    ("changes", "threshold"),
    [(True, {"min_confidence": 0.9}), (False, {"min_confidence": 0.9}), (False, {"min_count": 90})],
)
def test_a_window_after_a_restart_with_another_threshold_is_not_compared(
    page, server, tmp_path, changes, threshold
):
    options = {"window": Tumbling(200), "state": tmp_path / "state", "changes": changes}
    Runner(block("cake") * 2, **options).run()
    with Runner(block("soup", "bread", 97), **options, **threshold) as runner:
        runner.run()
        server.start(runner)
        server.open("view=news")
        latest, earlier, _ = (page.locator("#changes .window").nth(at) for at in range(3))
        expect(latest).to_contain_text("Window 3Not compared")
        expect(earlier).to_contain_text("Window 2No change was found")


def test_a_broker_that_is_down_has_an_unknown_lag(page, server):
    client_library("redis", "redis")
    with socket.socket() as held:  # it never listens
        held.bind(("127.0.0.1", 0))
        source = f"redis://127.0.0.1:{held.getsockname()[1]}/0?stream=sales"
        runner = server.start(Runner(source, window=Tumbling(200), state=False))
        with running(runner):
            server.open("view=stream")
            expect(page.locator("#pulse")).to_have_text("1 problem")
            expect(page.locator("#stream")).to_contain_text("behind the sourceunknown")


def test_a_followed_file_that_is_moved_away_is_a_problem(page, server, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "missing_file_grace_s", 0.1)
    file = tmp_path / "sales.jsonl"
    file.write_text("".join(f"{json.dumps(basket)}\n" for basket in block("cake")))
    runner = server.start(Runner(str(file), follow=True, window=Tumbling(200), state=False))
    with running(runner):
        server.open("view=rules")
        expect_rules(page, "cake")
        expect(page.locator("#pulse")).to_have_text("Live")
        view(page, "Stream")
        expect(page.locator("#stream")).to_contain_text("A window of 200 baskets")
        expect(page.locator("#stream")).not_to_contain_text(re.compile("broker|unknown"))
        file.rename(tmp_path / "elsewhere")
        expect(page.locator("#pulse")).to_have_text("1 problem")
        expect(page.locator("main > .notice")).to_contain_text("sales.jsonl")


@pytest.mark.parametrize("changes", [True, False])
def test_the_changes_of_every_window_are_listed_whichever_is_chosen(page, server, changes):
    miner = Miner(window=Tumbling(200), changes=changes, consequent=["tea"])
    server.mine(miner, block("cake"))
    server.open("view=news")
    expect(page.locator("#changes")).to_contain_text("Not compared")
    page.route("**/dashboard/outline*", lambda route: route.abort())
    expect(page.locator("#pulse")).to_have_text("Not answering")
    miner.add_many(block("cake", "tea", 10) + block("cake", "tea", 95))
    page.unroute_all(behavior="ignoreErrors")
    listed = ["cake→teaNew · confidence 10.0% → 95.0%", "cake→teaGone · confidence 60.0% → 10.0%"]
    expect(page.locator("#changes .row")).to_have_text(listed)
    view(page, "Rules")
    page.select_option("#window", "1")
    view(page, "News")
    expect(page.locator("#window")).to_be_disabled()
    expect(page.locator("#changes .row")).to_have_text(listed)

    page.locator("#changes .opener").first.click()
    history = page.locator("#changes .trend", has_text="in each closed window")
    expect(history.locator(".reading")).to_have_text("Window 3: 95 of 100 baskets (95.0%)")
    history.locator(".bars").press("ArrowLeft")
    expect(history.locator(".reading")).to_have_text("Window 2: it was not a rule")


def test_an_open_detail_follows_its_rule(page, server):
    miner = server.mine(Miner(window=Tumbling(200), consequent=["tea"]), block("cake")).miner
    server.open("view=rules")
    page.click("#scatter svg")
    expect(page.locator(".detail")).to_contain_text("60.0% also have tea")
    miner.add_many(block("cake", "tea", 90))
    expect(page.locator(".detail")).to_contain_text("90.0% also have tea")
    miner.add_many(block("soup"))
    expect(page.locator(".detail")).to_contain_text("It is not a rule in this window.")


def test_a_lower_threshold_mines_again_unless_that_is_refused(page, server):
    miner = Miner(window=Sliding(400, every=400), min_count=20, max_patterns=8)
    server.mine(miner, block("cake", "tea", 10) + [["a", "b", "c"]] * 2 + [["water"]] * 198)
    server.open("view=rules")
    expect(page.locator("#rules .empty")).to_have_text("No rule meets these thresholds.")
    enter(page, "#support", "2.5")
    expect_rules(page, "cake", "The open window")
    expect(page.locator("#rules .notice")).to_contain_text("mined again")
    enter(page, "#support", "0.5")
    expect(page.locator("#rules")).to_contain_text("More than 8 itemsets")
    expect(page.locator("#rules")).to_contain_text("Raise Support or --min-count")
    page.click("#reset")
    expect(page.locator(".notice")).to_have_count(0)


def test_a_window_with_no_boundaries_is_followed_too(page, server):
    miner = server.mine(Miner(by="store")).miner
    server.open("view=rules")
    expect(page.locator("main")).to_have_text("No group has any baskets yet.")
    miner.add_many(STORES[200:])
    expect_rules(page, "soup")
    miner.add_many(STORES)
    expect_rules(page, "soup", "400 baskets in the group south")
    expect(page.locator("#group option")).to_have_text(["north", "south"])
    server.mine(Miner(), STORES)
    expect(page.locator("main > .notice")).to_contain_text("there is no south")


@pytest.mark.own_tab
def test_the_token_is_typed_or_comes_in_the_fragment(page, server):
    token, asked = 'op%en"+/=', []
    page.on("request", lambda request: asked.append(request.url))
    server.mine(Miner(), block("cake"), token=token)
    server.open()
    for typed, shown in ("guess", "That token is wrong."), (token, "Live"):
        enter(page, "#token", typed)
        expect(page.get_by_text(shown, exact=True)).to_be_visible()
    page.evaluate("sessionStorage.clear()")
    expect(page.locator("#sign-in")).to_be_visible()
    server.open(f"token={token}")
    view(page, "Rules")
    expect_rules(page, "cake")
    expect(page).to_have_url(f"{server.url}/#view=rules")
    assert not [each for each in asked if "op%" in each]
