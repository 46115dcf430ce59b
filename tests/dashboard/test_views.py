"""The page says what it is showing, loses no input, and leaves no dead end."""

import pytest
from page_kit import block, enter, run, save, view
from playwright.sync_api import expect

import ruletide
from ruletide import Miner, Runner, Sliding, Tumbling

#: Cake and tea are a bundle, though only 40% of the baskets with cake have tea.
BUNDLE = block("cake", "tea", 40) + [[f"drink {at % 7}", f"pie {at % 5}"] for at in range(800)]
SCAN = """(box, names) => names.forEach(name => {
    box.value += name;
    box.dispatchEvent(new Event("input"));
    box.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter"}));
})"""


@pytest.fixture(params=["live", "saved"])
def show(request, page, server, folder):
    """Open the page on some baskets in windows of a size, and return which kind it is."""

    def show(baskets, size, fragment="", by=None):
        if request.param == "live":
            server.mine(Miner(window=Tumbling(size), by=by), baskets)
            server.open(fragment)
        else:
            save(
                page, folder, baskets, "--window", size, *["--by", by] * bool(by), fragment=fragment
            )
        return request.param

    return show


def test_a_view_that_is_not_of_the_chosen_window_says_so(page, show):
    kind = show(block("cake") + block("soup"), 200, "view=rules")
    note, menu = page.locator("header #window-note"), page.locator("#window")
    menu.select_option("1")
    expect(note).to_have_count(0)
    page.locator("#rules").get_by_role("link", name="cake").first.click()
    expect(note).to_contain_text("applies only to the rules")
    expect(note).to_contain_text("are the latest" if kind == "live" else "of all the sales")
    view(page, "Overview")
    expect(note).to_contain_text("applies only to the findings")
    view(page, "Cart")
    expect(menu).to_be_enabled(enabled=kind == "saved")
    expect(menu.locator(":checked")).to_have_text("Now" if kind == "live" else "Window 1")
    view(page, "Rules")
    expect(menu).to_have_value("1")


def test_it_opens_on_the_largest_group(page, show):
    show([["pie", "store=east"]] * 9 + block("cake", "tea", 60, "store=west"), 209, by="store")
    expect(page.locator("#group")).to_have_value("west")
    expect(page).to_have_title("Overview · west · What sells together")


def test_a_product_with_no_sales_or_no_rules_says_so(page, show):
    show(block("cake") + block("cake")[:150], 200, "view=product&product=nonesuch")
    expect(page.locator(".sold")).to_contain_text("It was not sold")
    expect(page.locator("#rules .empty")).to_have_text("It is in no rule at these thresholds.")
    expect(page.locator("[aria-busy]")).to_have_count(0)
    expect(page.locator(".trend, h2:text('Bought together')")).to_have_count(0)


def test_keys_that_come_all_at_once_are_not_lost(page, show):
    show(block("cake"), 200, "view=cart")
    page.locator("#cart-item").evaluate(SCAN, ["Water"])
    expect(page.locator(".held")).to_have_text(["water"])
    page.locator("#cart-item").evaluate(SCAN, ["Cake", "tea"])
    expect(page.locator(".held")).to_have_text(["water", "cake", "tea"])


def test_a_link_to_a_window_survives_a_restart_on_the_same_state(page, server, tmp_path):
    options = {"window": Tumbling(200), "state": tmp_path / "state"}
    with Runner(block("cake") + block("soup"), **options) as runner:
        runner.run()
        server.start(runner)
        server.open("view=rules")
        page.select_option("#window", "1")
        link = page.url
        page.goto("about:blank")
    with Runner([], **options) as runner:
        server.start(runner)
        page.goto(link)
        expect(page.locator("#rules tbody")).to_contain_text("cake")
        expect(page.locator("#window")).to_have_value("1")


def test_after_a_restart_the_open_window_is_not_taken_for_the_latest(page, server, tmp_path):
    options = {"window": Tumbling(200), "state": tmp_path / "state"}
    Runner(block("cake"), **options).run()
    with Runner([], **options) as runner:
        server.start(runner)
        server.open()
        notice = page.locator("main > .notice").first
        expect(notice).to_contain_text("This is the open window, and not window 1")
        expect(page.locator("#news .empty")).to_contain_text("start with --changes")
        page.get_by_role("link", name="See the rules").click()
        expect(page.locator("#rules tbody")).to_contain_text("cake")
        enter(page, "#product", "Cake")
        expect(page.locator("h2.product")).to_have_text("cake")
        expect(notice).to_contain_text("not kept over the restart")


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"window": Tumbling(200), "limit": 1}, "only the best rules were kept"),
        ({"window": Tumbling(200), "top_k": 1}, "only the best rules were kept"),
        ({"window": Sliding(400, every=200)}, "it shares baskets with the window before"),
    ],
)
def test_rules_that_cannot_be_tested_are_not_listed_as_changes(page, server, options, why):
    server.mine(Miner(**options), block("cake") * 2 + block("soup"))
    server.open("view=news")
    expect(page.locator("#changes .window").first).to_contain_text(
        f"Not compared: {why}; start with --changes."
    )


def test_escape_closes_a_detail_and_back_returns_to_the_link(page, folder):
    save(page, folder, block("cake"), fragment="view=rules")
    opener = page.locator("#rules .opener").first
    opener.press("Enter")
    page.locator(".detail .bars").press("Escape")
    expect(page.locator(".detail")).to_have_count(0)
    expect(opener).to_be_focused()
    link = page.locator("#rules").get_by_role("link", name="cake").first
    link.press("Enter")
    expect(page.locator("h2.product")).to_be_focused()
    page.go_back()
    expect(page).to_have_title("Rules · What sells together")
    expect(link).to_be_focused()


def test_a_saved_cart_offers_companions_where_no_rule_applies(page, folder):
    save(page, folder, BUNDLE, fragment="view=cart")
    enter(page, "#cart-item", "cake")
    expect(page.locator("#offers .empty").first).to_have_text("No rule applies to this cart.")
    expect(page.locator(".companions .item")).to_have_text(["tea"])
    expect(page.locator(".best-sellers .item").first).to_contain_text("pie")
    page.get_by_label("Add tea").click()
    expect(page.locator(".held")).to_have_text(["cake", "tea"])
    expect(page.locator(".companions")).to_have_count(0)


def test_the_scatter_ends_just_above_its_highest_point(page, folder):
    save(page, folder, block("cake", "tea", 58), "--consequent", "tea", fragment="view=rules")
    expect(page.locator("#scatter text[text-anchor=end]")).to_have_text(["60%", "50%"])


def test_a_stream_with_no_rules_lists_its_itemsets_and_can_mine_rules(page, server):
    server.mine(Miner(window=Sliding(200, every=200), rules=False), block("cake"))
    server.open("view=rules&search=cake+tea")
    expect(page.locator("#rules li")).to_contain_text(["60 baskets (30.0%)"])
    enter(page, "#confidence", "70")
    expect(page.locator("#rules h2")).to_have_text("1 rule")


def test_large_extra_sales_have_the_decimals_of_small_ones(page, tmp_path):
    lines = (f"{at},{item},99.99\n" for at, items in enumerate(BUNDLE) for item in items)
    (tmp_path / "sales.csv").write_text("Order,Item,Price\n" + "".join(lines))
    flags = "--price", "Price", "-o", tmp_path / "page.html"
    assert run("mine", tmp_path / "sales.csv", *flags).exit_code == 0
    page.goto((tmp_path / "page.html").as_uri())
    [best] = ruletide.mine(BUNDLE, findings=True, containing="tea").findings[:1]
    extra = f"{99.99 * (best.count - best.expected):,.2f}"
    expect(page.locator("#findings-bundle [data-name='extra sales']")).to_have_text(extra)
