"""What the live page and the saved one have in common, and what only the saved one does."""

import random
import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

import ruletide
from ruletide import Miner, Tumbling
from ruletide.results import dashboard
from ruletide.service.http import serve
from ruletide.service.http.in_memory import InMemoryRunner
from ruletide.simulate import DENSE, Cafe

CAFE = list(Cafe().baskets(2000))
HOSTILE = [
    "<script>",
    "</script><script>document.title='run'</script>",
    "<img src=x onerror=alert(1)>",
    "<b>bold</b> &amp; <a href='x'>link</a>",
    '<!-- $data %{x} "\\',
]


def save(page, folder, *snapshots):
    path = folder / "rules.html"
    path.write_text(dashboard.saved_page(map(dashboard.payload, snapshots)), encoding="utf-8")
    page.goto(path.as_uri())


@pytest.fixture(scope="module", params=["live", "saved"])
def kind(request):
    """Its scope keeps each kind's tests together, so that the tab stays at one URL."""
    return request.param


@pytest.fixture
def show(kind, page, address, folder):
    """Open the page on the window that these baskets fill, and give its snapshot."""
    with ExitStack() as servers:

        def show(baskets, **options):
            miner, closed = Miner(window=Tumbling(len(baskets)), **options), []
            runner = InMemoryRunner(miner)
            miner.subscribe(closed.append)
            miner.add_many(baskets)
            if kind == "live":
                page.goto(servers.enter_context(serve(runner, address)))
            else:
                save(page, folder, *closed)
            expect(page.locator("#n-rules")).to_have_text(
                re.compile(rf"^{len(closed[0].rules):,}( of [\d,]+)?$")
            )
            return closed[0]

        yield show


def rows(page):
    """Each row's sides and count."""
    found = page.locator("#rules tbody tr").evaluate_all(
        """rows => rows.map(({cells}) => [
            ...[0, 1].map(at => [...cells[at].children].map(item => item.textContent)),
            cells[2].textContent])"""
    )
    return [(tuple(left), tuple(right), int(n.replace(",", ""))) for left, right, n in found]


def as_rows(rules):
    return [(rule.antecedent, rule.consequent, rule.count) for rule in rules]


def enter(page, box, text):
    page.fill(box, text)
    page.press(box, "Enter")


def test_the_table_pages_sorts_searches_and_filters(page, show):
    rules = list(show(CAFE, metrics=["conviction"]).rules)
    assert rows(page) == as_rows(rules[:14])
    page.click("#next")
    assert rows(page) == as_rows(rules[14:28])
    rule, conviction = rules[14], rules[14].metrics["conviction"]
    expect(page.locator("#rules tbody tr").first.locator("td:nth-child(n+4)")).to_have_text(
        [f"{rule.support:.1%}", f"{rule.confidence:.1%}", f"{rule.lift:.2f}", f"{conviction:.2f}"]
    )

    page.get_by_role("button", name="conviction").click()
    assert rows(page) == as_rows(sorted(rules, key=lambda r: -r.metrics["conviction"])[:14])
    expect(page.locator("#rules tbody td:last-child").first).to_have_text("∞")
    page.get_by_role("button", name="Baskets", exact=True).click()
    rules.sort(key=lambda rule: -rule.count)
    page.fill("#search", "SAND tea")
    found = [r for r in rules if {"sandwich", "tea"} <= {*r.antecedent, *r.consequent}]
    assert sorted(rows(page)) == sorted(as_rows(found)) != []

    page.click("#reset")
    for box, text in ("#support", "2"), ("#confidence", "80"), ("#lift", "5"):
        enter(page, box, text)
    strong = ruletide.mine(CAFE, min_support=0.02, min_confidence=0.8, where="lift >= 5").rules
    expect(page.locator("#range")).to_contain_text(f"of {len(strong)} rules")
    expect(page.locator("#scatter .point")).to_have_count(len(strong))


def test_the_cart_offers_what_the_library_does(page, show):
    snapshot = show(CAFE, min_confidence=0.2)
    items = sorted({item for rule in snapshot.rules for item in rule.antecedent})
    cart = random.Random(0).sample(items, 5)
    for size, item in enumerate(cart, 1):
        enter(page, "#cart-item", item)
        offered = [each.item for each in snapshot.recommend(cart[:size])]
        expect(page.locator("#suggestions .entry .item")).to_have_text(offered)
    assert offered


def test_a_label_breaks_after_its_tag(page, show):
    show([["Daypart=Afternoon", "tea"]] * 2 + [["water"]], min_count=2)
    label = page.locator("#graph .node", has_text="Daypart").locator("text")
    expect(label).to_have_text(["Daypart=", "Afternoon"])


def test_names_stay_text(page, show):
    baskets = [[name, "tea"] for name in HOSTILE for _ in range(2)] + [["water"]]
    show(baskets, min_count=2)
    assert {left[0] for left, _, _ in rows(page)} == set(HOSTILE)
    expect(page.locator("#graph .node title")).to_have_count(len(HOSTILE) + 1)
    assert set(page.locator("#graph .node title").all_text_contents()) == {*HOSTILE, "tea"}
    for name in HOSTILE:
        page.fill("#search", name)
        page.locator("#rules tbody tr", has=page.get_by_text(name, exact=True)).click()
        expect(page.locator("#rule-story")).to_contain_text(f"baskets with {name}, 100.0%")
        enter(page, "#cart-item", name)
        expect(page.locator("#cart-items button").last).to_have_text(name)
        page.mouse.move(0, 0)
        page.wait_for_timeout(300)
        page.locator("#scatter .point").last.hover(force=True)
        expect(page.locator("#scatter .hovertext")).to_contain_text(f"{name} → tea")
    expect(page.locator("main img, main script, #scatter a")).to_have_count(0)
    expect(page).to_have_title("What sells together · ruletide")


def test_a_hundred_thousand_rules_make_a_small_page(page, show):
    snapshot = show(list(DENSE.baskets(1000)), min_support=0.3, limit=100_000)
    assert len(snapshot.rules) == 100_000
    assert len(dashboard.payload(snapshot)) < len(snapshot.to_json()) / 5
    page.get_by_role("button", name="Baskets", exact=True).click()
    assert rows(page)[0][2] == snapshot.rules.column("count").max()
    expect(page.locator("#drawn")).not_to_be_empty()
    assert page.locator("main *").count() < 3000


def test_a_saved_page_filters_exactly_and_has_no_stream(page, folder):
    baskets = [[2**63 + 1, "1"]] * 7 + [[1, "a"]] * 6 + [["b"]] * 87
    save(page, folder, ruletide.mine(baskets, min_count=6))
    expect(page.locator("#health, #history, #pulse, #changes:visible")).to_have_count(0)
    enter(page, "#support", "7")
    assert rows(page) == [((str(2**63 + 1),), ("1",), 7), (("1",), (str(2**63 + 1),), 7)]
    expect(page.locator("#notice")).to_be_hidden()
    enter(page, "#support", "5")
    expect(page.locator("#notice")).to_contain_text("only rules with at least 6 baskets")

    page.set_viewport_size({"width": 360, "height": 700})
    expect(page.locator("html")).to_have_js_property("scrollWidth", 360)


def test_a_saved_series_has_each_window_and_group(page, folder):
    miner, closed = Miner(window=Tumbling(80), by="shop", changes=True), []
    miner.subscribe(closed.append)
    for with_tea in "cake", "jam":
        miner.add_many([["tea", with_tea, "shop=north"], ["soup", "bread", "shop=south"]] * 40)
    save(page, folder, *closed)
    assert (("tea",), ("jam",), 40) in rows(page)
    expect(page.locator("#changes .appeared")).to_have_count(2)
    page.select_option("#window", "1")
    assert (("tea",), ("cake",), 40) in rows(page)
    page.select_option("#group", "south")
    assert (("soup",), ("bread",), 40) in rows(page)


def test_a_raised_count_is_explained(page, show):
    snapshot = show([[f"part {n}" for n in range(14)]] * 5 + [["bread", "jam"]] * 9)
    assert snapshot.min_count == 6
    expect(page.locator("#notice")).to_have_text(snapshot.raised)


def test_a_limit_shows_how_many_rules_there_are_in_all(page, folder):
    save(page, folder, ruletide.mine([["a", "b", "c"]] * 5, limit=5))
    expect(page.locator("#n-rules")).to_have_text("5 of 12")
