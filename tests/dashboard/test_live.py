from contextlib import ExitStack

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from ruletide import Miner, Sliding, Tumbling
from ruletide.service.http import serve
from ruletide.service.http.in_memory import InMemoryRunner

TRICKY = '<script>"},"count":'


def block(together):
    """100 baskets with one item, of which so many have tea too, and 100 with neither."""
    return [[TRICKY, "tea"]] * together + [[TRICKY]] * (100 - together) + [["water"]] * 100


@pytest.fixture
def servers():
    with ExitStack() as servers:
        yield servers


@pytest.fixture
def watch(page, servers, address):
    def watch(miner, baskets=(), token=None):
        runner = InMemoryRunner(miner)
        miner.add_many(baskets)
        page.goto(servers.enter_context(serve(runner, address, token)))
        return runner

    return watch


@pytest.mark.parametrize("changes", [True, False])
def test_it_follows_the_boundaries(page, watch, changes):
    miner = Miner(window=Tumbling(200), changes=changes, consequent=["tea"])
    watch(miner, block(60))
    expect(page.locator("#rule-story")).to_contain_text("60.0%")
    miner.add_many(block(10))
    expect(page.locator("#changes .entry")).to_contain_text(f"{TRICKY}→tea▼ Gone")
    expect(page.locator("#no-rules")).to_be_visible()
    miner.add_many(block(95))
    expect(page.locator("#changes .entry").first).to_contain_text("New")
    expect(page.locator("#history .point")).to_have_count(2)
    assert page.evaluate("document.getElementById('history').data[0].y") == [60, None, 95]
    page.select_option("#window", "1")
    expect(page.locator("#rule-story")).to_contain_text("60.0%")


def test_a_query_that_is_refused_says_why(page, watch):
    watch(Miner(window=Sliding(200, every=200), min_count=20, max_patterns=3), block(10))
    expect(page.locator("#no-rules")).to_be_visible()
    page.fill("#support", "5")
    page.press("#support", "Enter")
    expect(page.locator("#notice")).to_contain_text("more than 3 itemsets")
    page.click("#reset")
    expect(page.locator("#notice")).to_be_hidden()


def test_a_lower_threshold_mines_again(page, watch):
    watch(Miner(window=Sliding(200, every=200), min_count=20), block(10))
    expect(page.locator("#no-rules")).to_be_visible()
    page.fill("#support", "5")
    page.press("#support", "Enter")
    expect(page.locator("#rules tbody tr")).to_have_count(1)
    page.locator("#confidence-slider").fill("2")
    expect(page.locator("#rules tbody tr")).to_have_count(2)
    expect(page.locator("#notice")).to_contain_text("mined again")


@pytest.mark.own_tab
def test_a_window_with_no_boundaries_is_followed_too(page, watch):
    page.clock.install()
    runner = watch(Miner(by="shop"))
    expect(page.locator("#no-rules")).to_have_text("This window has no baskets.")
    runner.miner.add_many([["tea", "cake", "shop=north"], ["soup", "bread", "shop=south"]] * 5)
    page.clock.fast_forward("10:00")
    expect(page.locator("#rules tbody")).to_contain_text("cake")
    page.select_option("#group", "south")
    expect(page.locator("#rules tbody")).to_contain_text("soup")


def test_the_streams_health(page, watch, servers, monkeypatch):
    runner = watch(Miner(), block(60))
    expect(page.locator("#vitals")).to_contain_text("200events applied")
    expect(page.locator("#pulse")).to_have_text("Live")
    ill = replace(runner.status(), problems=("<b>redis</b> is down",), lag_messages=1234)
    monkeypatch.setattr(runner, "status", lambda: ill)
    expect(page.locator("#problems")).to_have_text("<b>redis</b> is down")
    expect(page.locator("#vitals")).to_contain_text("1,234messages waiting")
    servers.close()
    expect(page.locator("#pulse")).to_have_text("Not answering")


@pytest.mark.own_tab
def test_the_token_is_typed_or_comes_in_the_fragment(page, watch):
    token, asked = 'op%en"+/=', []
    page.on("request", lambda request: asked.append(request.url))
    watch(Miner(), block(60), token)
    for typed, shown in ("guess", "That token is wrong."), (token, "Live"):
        page.fill("#token", typed)
        page.press("#token", "Enter")
        expect(page.get_by_text(shown, exact=True)).to_be_visible()
    expect(page.locator("#rules tbody tr")).to_have_count(2)

    url = page.url
    page.evaluate("sessionStorage.clear()")
    expect(page.locator("#sign-in")).to_be_visible()
    page.goto(f"{url}#token={token}")
    expect(page.locator("#rules")).to_be_visible()
    expect(page).to_have_url(url)
    assert not [each for each in asked if "op%" in each]
