"""What the live page and the saved one both show, against the library's own answers."""

import random
import re
from itertools import pairwise

import pytest
from page_kit import PHONE, as_rows, block, enter, rows, save, view
from playwright.sync_api import expect

import ruletide
from ruletide import Miner, Runner, Tumbling
from ruletide.model.name_matching import fold
from ruletide.simulate import Cafe

CAFE = [list(each) for each in Cafe().baskets(2000)]
HOSTILE = [
    "<script>",
    "</script><script>document.title='run'</script>",
    "<img src=x onerror=alert(1)>",
    "<b>bold</b> &amp; <a href='x'>link</a>",
    '<!-- $data %{x} "\\',
    "__proto__",
    '"7"',
]
LONG = [f"{word} " * 12 + "X" * 60 for word in ("VINTAGE", "RETROSPOT", "POLKADOT", "PAISLEY")]


@pytest.fixture(params=["live", "saved"])
def kind(request):
    return request.param


@pytest.fixture
def show(kind, page, server, folder):
    """Open the page on the window that these baskets fill, and return the library's snapshot."""

    def show(baskets, fragment="view=rules", **options):
        if kind == "live":
            server.mine(Miner(window=Tumbling(len(baskets)), **options), baskets)
            server.open(fragment)
        else:
            flags = (f"--{name.replace('_', '-')}={value}" for name, value in options.items())
            flags = (re.sub("^--metrics", "--metric", flag) for flag in flags)
            save(page, folder, baskets, *flags, fragment=fragment)
        return ruletide.mine(baskets, **options | {"by": None})

    return show


def pairs_of(names):
    return [[name, "tea"] for name in names for _ in range(6)] + [["water"]] * 6


def test_it_opens_on_findings_in_the_terminals_words(page, show):
    show(CAFE, "")
    best = ruletide.mine(CAFE, findings=True).findings[0]
    first = page.locator("#findings-bundle tr.row").first
    expect(first.locator(".item")).to_have_text(list(best.items))
    figures = [f"{best.count:,}", f"{best.ratio:.1f}", f"{best.confidence:.0%}"]
    expect(first.locator(".figure")).to_have_text(figures)
    expect(page.locator("#findings-bundle th")).to_contain_text(["times chance", "attach rate"])
    first.locator(".figure").first.click()
    expect(page.locator(".detail")).to_contain_text(f"That is {best.count} baskets, where chance")


def test_the_table_pages_sorts_searches_and_filters(page, show):
    rules = list(show(CAFE, metrics="conviction").rules)
    assert rows(page) == as_rows(rules[:15])
    page.get_by_label("Next page").click()
    assert rows(page) == as_rows(rules[15:30])
    cells = page.locator("#rules tbody td.figure:nth-child(n+4)")
    figures = cells.all_text_contents()
    assert [len(each.partition(".")[2].strip("%")) for each in figures] == [2, 1, 2, 2] * 15
    exact = [(100 * r.support, 100 * r.confidence, r.lift, *r.metrics.values()) for r in rules]
    shown = [float(each.strip("%")) for each in figures]
    assert shown == pytest.approx([value for row in exact[15:30] for value in row], abs=0.051)

    page.get_by_role("button", name="conviction").click()
    assert rows(page) == as_rows(sorted(rules, key=lambda r: -r.metrics["conviction"])[:15])
    expect(cells.nth(3)).to_have_text("∞")
    page.get_by_label("Next page").click()
    page.fill("#search", "SAND tea")
    found = [r for r in rules if {"sandwich", "tea"} <= {*r.antecedent, *r.consequent}]
    assert sorted(rows(page)) == sorted(as_rows(found)) != []
    assert page.locator("#rules .scroll").evaluate("box => box.scrollHeight == box.clientHeight")

    page.click("#reset")
    for box, text in ("#support", "2"), ("#confidence", "80"), ("#lift", "5"):
        enter(page, box, text)
    strong = ruletide.mine(CAFE, min_support=0.02, min_confidence=0.8, where="lift >= 5").rules
    expect(page.locator("#rules h2")).to_have_text(f"{len(strong)} of {len(rules)} rules")
    expect(page.locator("#scatter .point")).to_have_count(len(strong))


def test_a_product_is_exactly_that_product(page, show):
    names = "BAG PINK", "BAG PINK POLKADOT", "Café", "Cafetière"
    show(pairs_of(names) * 5 + [["BAG PINK", "PINK POLKADOT CUP"]] * 90, min_confidence=0.1)
    page.locator("#graph").get_by_role("link", name="BAG PINK POLKADOT", exact=True).click()
    expect(page.locator("h2.product")).to_have_text("BAG PINK POLKADOT")
    expect(page.locator(".sold")).to_have_text("In 30 of 240 baskets (12.5%).")
    assert [{*left, *right} for left, right, _ in rows(page)] == [{names[1], "tea"}] * 2
    enter(page, "#product", "bag  pink")
    expect(page.locator("#findings-bundle .item")).to_have_text(["PINK POLKADOT CUP", "BAG PINK"])
    enter(page, "#product", "cafe")
    expect(page.locator("h2.product")).to_have_text("Café")
    view(page, "Rules")
    page.fill("#search", "cafe")
    assert {left[0] for left, _, _ in rows(page)} == {"Café", "Cafetière", "tea"}


def test_the_cart_takes_only_the_item_that_is_typed(page, show):
    show(pairs_of(["salty snack", "Jammie Dodgers", "jam", "Cake"]), "view=cart")
    enter(page, "#cart-item", "salt")
    expect(page.locator("#cart .choices")).to_contain_text("No product has exactly this name")
    expect(page.locator(".held")).to_have_count(0)
    page.press("#cart-item", "ArrowDown")
    page.press("#cart-item", "Enter")
    enter(page, "#cart-item", "Jam")
    expect(page.locator(".held")).to_have_count(2)
    enter(page, "#cart-item", "Cake ")
    expect(page.locator(".held")).to_have_text(["salty snack", "jam", "Cake"])
    expect(page.locator("#offers .item").first).to_have_text("tea")


def test_the_cart_by_the_rules_offers_what_the_library_does(page, show):
    snapshot = show(CAFE, "view=cart&using=rules", min_confidence=0.2)
    items = sorted({item for rule in snapshot.rules for item in rule.antecedent})
    cart = random.Random(0).sample(items, 5)
    for size, item in enumerate(cart, 1):
        enter(page, "#cart-item", item)
        expect(page.locator(".held")).to_have_count(size)
        offered = [each.item for each in snapshot.recommend(cart[:size])]
        expect(page.locator("#offers > .offers .item")).to_have_text(offered)
    assert offered


def test_the_carts_offers_under_a_taxonomy_are_the_servers_after_a_restart(
    page, server, folder, tmp_path, kind
):
    (taxonomy := tmp_path / "aisles.csv").write_text("product,aisle\nscone,cakes\ntea,drinks\n")
    baskets, options = block("scone"), {"taxonomy": taxonomy, "level": "aisle"}
    [offer] = ruletide.mine(baskets, **options).recommend(["scone"])
    kept = {"window": ruletide.Sliding(200, every=200), "state": tmp_path / "state", **options}
    Runner(baskets, **kept).run()
    with Runner([], **kept) as runner:
        if kind == "live":
            server.start(runner)
            server.open("view=cart")
        else:
            flags = "--taxonomy", taxonomy, "--level", "aisle"
            save(page, folder, baskets, *flags, fragment="view=cart")
        enter(page, "#cart-item", "scone")
        if kind == "live":
            url = f"{server.url}/recommend?item=scone"
            by_model, by_rules = (
                [each["item"] for each in page.request.get(url + using).json()["recommendations"]]
                for using in ("", "&using=rules")
            )
            assert by_rules == [offer.item] == by_model[:1]
            expect(page.locator("#offers .item")).to_have_text(by_model)
            page.get_by_role("checkbox").check()
        expect(page.locator("#offers li")).to_have_text(
            ["aisle=drinksin 60.0% of the baskets with aisle=cakesAdd"]
        )


def test_it_says_how_its_baskets_and_rules_were_narrowed(page, show):
    snapshot = show(CAFE, given="scone", limit=3)
    given = "Only baskets with scone are counted, so every share is of those."
    kept = f"Only the best 3 of {snapshot.total} rules were kept, by confidence."
    expect(page.locator("#rules .narrowed")).to_have_text(f"{given} {kept}")
    page.locator("#rules .opener").first.click()
    expect(page.locator(".sentence")).to_contain_text(f"of these {snapshot.n_baskets} baskets")
    view(page, "Overview")
    expect(page.locator("#news .empty")).to_contain_text("Nothing was tested")
    expect(page.locator(".narrowed")).to_have_text([given])


def test_a_group_is_compared_with_the_rest(page, show):
    north = [[*basket, "store=north"] for basket in CAFE[:1000]]
    south = [[*b, "store=south", *["kipper"] * (at % 2)] for at, b in enumerate(CAFE[1000:])]
    show(north + south, "group=south", by="store")
    expect(page.locator("#differences h2")).to_have_text("How south differs")
    expect(page.locator("#differences .row").first).to_have_text(
        "▲kipper sells more here than in the rest: in 500 of 1,000 baskets, against 0 of 1,000."
    )


def test_names_stay_text(page, show):
    show(pairs_of(HOSTILE))
    assert {left[0] for left, _, _ in rows(page)} == set(HOSTILE)
    assert set(page.locator("#graph .item").all_text_contents()) == {*HOSTILE, "tea"}
    for name in HOSTILE:
        enter(page, "#product", name)
        expect(page.locator("h2.product")).to_have_text(name)
        expect(page.locator(".sold")).to_contain_text("In 6 of 48")
        page.locator("#rules .opener").click()
        expect(page.locator("#rules .sentence")).to_contain_text(f"baskets with {name}, 100.0%")
        expect(page.locator("main img, main script, main b:text('bold'), a[href=x]")).to_have_count(
            0
        )
        expect(page).to_have_title(f"{name} · What sells together")


def test_an_int_is_not_the_text_that_spells_it(page, server):
    server.mine(Miner(), [[2**63 + 1, "1"]] * 7 + [[1, "a"]] * 6 + [["b"]] * 87)
    server.open("view=rules&support=7")
    assert rows(page) == [((str(2**63 + 1),), ("1",), 7), (("1",), (str(2**63 + 1),), 7)]
    page.locator("#rules .item").nth(1).click()
    expect(page.locator(".sold")).to_contain_text("In 7 of 100")
    server.open("view=product&product=1")
    expect(page.locator(".sold")).to_contain_text("In 6 of 100")


def test_names_are_matched_as_python_matches_them(page, folder):
    names = ["Straße", "ＣＡＫＥ", "Earl\u00a0Grey", "ΟΔΟΣ", "cre\u0300me"]  # noqa: RUF001
    save(page, folder, pairs_of([*names, "crème brûlée"]))
    for name in names:
        enter(page, "#product", fold(name))
        expect(page.locator(".sold")).to_contain_text("In 6 of")
        assert fold(page.inner_text("h2.product")) == fold(name)


def test_on_a_phone_a_detail_is_where_it_was_chosen_and_long_names_fit(page, server):
    def expect_it_fits():
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    page.set_viewport_size(PHONE)
    baskets = [each for n in (10, 90) for name in LONG for each in block(name, name[:5], n)]
    server.mine(Miner(window=Tumbling(800), changes=True), baskets)
    chosen = {"news": ["#changes .opener"], "rules": ["#rules .opener", "#scatter svg", ".arc"]}
    for name, controls in (chosen | {"": ["#findings-bundle .opener"]}).items():
        server.open(f"view={name}")
        for control in controls:
            page.locator(control).last.press("Enter" if "svg" not in control else "End")
            expect(page.locator(".detail")).to_have_count(1)
            expect(page.locator(".detail .trend").last).to_be_in_viewport()
            expect_it_fits()
    page.locator("#findings-bundle .item", has_text="XXX").first.click()
    expect(page.locator("h2.product")).to_be_in_viewport()
    word, second = (page.locator(f".joined .{part}").first for part in ("word", "item"))
    assert word.bounding_box()["y"] == pytest.approx(second.bounding_box()["y"], abs=5)
    expect(page.locator("#rules th button").first).to_have_css("border-top-width", "1px")
    expect_it_fits()


def test_the_charts_labels_are_whole_and_apart_and_a_swipe_scrolls(page, folder):
    page.set_viewport_size(PHONE)
    save(page, folder, CAFE + pairs_of(LONG) * 5, fragment="view=rules")
    expect(page.locator("#graph .item")).not_to_have_count(0)
    boxes = [each.bounding_box() for each in page.locator("#graph .item").all()]
    assert all(one["y"] + one["height"] <= other["y"] for one, other in pairwise(boxes))
    is_inside = """(parts, svg) => parts.length > 0 && parts.every(part => {
        const [a, b] = [part, part.ownerSVGElement].map(each => each.getBoundingClientRect());
        return a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom})"""
    page.hover("#scatter svg")
    drawn, top = page.inner_html("#scatter g"), page.evaluate("scrollY")
    page.mouse.wheel(0, 60)
    page.wait_for_function("top => scrollY > top", arg=top)
    assert page.inner_html("#scatter g") == drawn
    assert page.locator("#scatter svg").evaluate("e => getComputedStyle(e).touchAction") == "auto"
    for search in "", "vintage":
        page.fill("#search", search)
        assert page.locator("#scatter .point, #scatter text").evaluate_all(is_inside)
    page.click("#scatter svg")
    expect(page.locator(".detail .item").first).to_have_text(LONG[0])


def test_the_keyboard_keeps_its_place_and_reaches_the_charts(page, server):
    server.mine(Miner(), CAFE)
    server.open("view=rules")
    for name in "Support at least, %", "Confidence at least, %", "Lift at least":
        expect(page.get_by_role("spinbutton", name=name)).to_be_visible()
    for name in "Lift", "Lift", "Details of", "Next page", "Previous page":
        button = page.locator("#rules").get_by_role("button", name=re.compile(f"^{name}")).first
        address = page.url
        button.press("Enter")
        expect(page).not_to_have_url(address)
        expect(button).to_be_focused()
    page.get_by_label("Next page").press("Tab")
    expect(page.locator("#scatter svg")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#graph .sentence")).to_contain_text("also have")

    view(page, "Cart")
    enter(page, "#cart-item", "scone")
    page.get_by_label("Add jam").press("Enter")
    expect(page.locator(".held")).to_have_text(["scone", "jam"])
    expect(page.locator("#cart-item")).to_be_focused()


def test_a_hint_speaks_of_the_pages_boxes_and_no_chart_is_empty(page, folder):
    baskets = block("cake", "tea", 30) + [["tea"]] * 70
    save(page, folder, baskets, fragment="view=rules")
    expect(page.locator("#rules .empty")).to_have_text(
        "No rule reaches a Confidence of 50%; a Confidence of 30% would give some. "
        "A saved page has only the rules that were mined for it."
    )
    expect(page.locator("#scatter, #graph, #pulse")).to_have_count(0)


def test_a_raised_count_is_explained_without_pythons_keywords(page, show):
    show([[f"part {n}" for n in range(14)]] * 5 + [["bread", "jam"]] * 9)
    expect(page.locator("#rules .notice")).to_contain_text("raised from 5 to 6 baskets")
    expect(page.locator("#rules .notice")).to_contain_text("with --max-length 2.")


def test_the_support_that_is_shown_gives_the_same_rules_when_it_is_typed(page, show, kind):
    baskets = [["a", "b"]] * 7 + [["c", "d"]] * 6 + [["e"]] * 1382  # 7 is 0.5018%
    show(baskets, min_count=7)
    expect(page.locator("#support")).to_have_attribute("placeholder", "0.5")
    enter(page, "#support", "0.5")
    assert len(rows(page)) == 2
    expect(page.locator(".notice")).to_have_count(0)
    enter(page, "#support", "0.4")
    note = "mined again" if kind == "live" else "only rules with at least 7 baskets"
    expect(page.locator(".notice")).to_contain_text(note)


@pytest.mark.own_tab
def test_dark_mode(page, folder):
    save(page, folder, CAFE)
    read = "e => ['color', 'backgroundColor'].map(p => getComputedStyle(e)[p].match(/\\d+/)[0])"
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        ink, paper = map(int, page.locator(".card").first.evaluate(read))
        assert (ink - paper) * (1 if scheme == "dark" else -1) > 150
