"""Each action on the dashboard in Chromium, from the event until its answer has been painted."""

import os
import shutil
import statistics
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from subprocess import run
from sys import executable
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, expect, sync_playwright

import ruletide
from benchmarks.timing import ms, row, table, timed
from ruletide.service.http import serve
from ruletide.service.http.in_memory import InMemoryRunner
from ruletide.simulate import DENSE, Cafe

N_STORES, N_RULES, N_WINDOWS, ROUNDS = 500, 100_000, 20, 5
#: Runs an action, and waits until nothing is loading and the next frame has been painted.
TIME_ACTION = """async ([selector, value]) => {
  const [target, started] = [document.querySelector(selector), performance.now()];
  const before = location.href;
  const send = (event) => target.dispatchEvent(event);
  if (value === null) send(new MouseEvent("click", { bubbles: true, cancelable: true }));
  else {
    target.value = value;
    for (const type of ["input", "change"]) send(new Event(type, { bubbles: true }));
    await null;
    send(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
  }
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const isBusy = () => document.querySelector("[aria-busy], .choices:not([hidden])");
  if (target.matches("a")) await new Promise((done) => addEventListener("hashchange", done));
  do await frame(); while (isBusy());
  const hasFailed = document.querySelector("main").textContent.includes("Trying again");
  if (hasFailed || location.href === before) throw selector;
  return (performance.now() - started) / 1000;
}"""


def sales() -> list[list[str]]:
    """Each of the stores has 200 of the café's baskets, but for the first, which has dense ones."""
    cafe = Cafe().baskets(200 * (N_STORES - 1))
    others = [[*basket, f"store={2 + at % (N_STORES - 1)}"] for at, basket in enumerate(cafe)]
    return others + [[*basket, "store=1"] for basket in DENSE.baskets(1000)]


def actions(item: str, n: int) -> Iterator[tuple[str, str, str | None]]:
    """A name, a selector, and what to type there or None to click it. `n` is the round."""
    yield "choose a store", "#group", str(250 + n)
    yield "open a finding", "#findings-bundle .opener", None
    yield "choose the largest store", "#group", "1"
    yield "show its rules", "nav [href*='view=rules']", None
    yield "sort by a figure", "#rules th:nth-child(6) button", None
    yield "sort by name", "#rules th button", None
    yield "turn the page", "[aria-label='Next page']", None
    yield "open a rule", f"#rules tr:nth-child({n + 1}) .opener", None
    yield "choose a point", "#scatter svg", None
    yield "search", "#search", item[:3]
    yield "raise a threshold", "#confidence", "60"
    yield "reset", "#reset", None
    yield "lower a threshold", "#confidence", str(45 - n)
    yield "choose an earlier window", "#window", str(5 + n)
    yield "choose a product", "#product", item
    yield "show the news", "nav [href*='view=news']", None
    yield "show the cart", "nav [href*='view=cart']", None
    yield "add to the cart", "#cart-item", item


def time_actions(page: Page, url: str, items: list[str]) -> dict[str, float]:
    """The median of each. Each round loads the page afresh, and asks about other things."""
    times: dict[str, list[float]] = {}
    for n in range(1 + ROUNDS):
        page.goto("about:blank")
        page.goto(f"{url}#group=2")
        expect(page.locator("#group option")).to_have_count(N_STORES, timeout=60_000)
        expect(page.locator("[aria-busy]")).to_have_count(0, timeout=60_000)
        for name, selector, value in actions(items[n], n):
            if selector != "#window" or url.startswith("http"):  # the file has one window
                times.setdefault(name, []).append(page.evaluate(TIME_ACTION, [selector, value]))
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def save(folder: Path, name: str, *words: object) -> Path:
    """Make a page, and print its size and the command's time."""
    page = folder / "page.html"
    command = [executable, "-m", "ruletide", "mine", *map(str, words), "-o", page]
    seconds, _ = timed(lambda: run(command, check=True, capture_output=True))
    row(name, f"{seconds:.1f}", f"{page.stat().st_size / 1e6:.2f}")
    return page


def main() -> None:
    baskets = sales()
    options = {"by": "store", "limit": N_RULES, "min_count": 5, "max_length": 3}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        miner = ruletide.Miner(window=ruletide.Sliding(len(baskets), every=100), **options)
        miner.add_many(baskets)
        url = stack.enter_context(serve(runner := InMemoryRunner(miner, 100 * N_STORES), "0"))
        miner.add_many(baskets[: 100 * N_WINDOWS])
        latest = [each.n_rules for each in runner.history()[-N_STORES:]]
        assert (max(latest), len(runner.history())) == (N_RULES, N_WINDOWS * N_STORES)

        table("Saving a page", ["sales", "s", "MB"])
        for name in ("french_bakery.csv.zip", "online_retail.csv.gz") * (
            "RULETIDE_DATA" in os.environ
        ):
            save(folder, name, Path(os.environ["RULETIDE_DATA"], name))
        lines = (f"{at},{item}\n" for at, basket in enumerate(baskets) for item in basket)
        (folder / "sales.csv").write_text("Order,Item\n" + "".join(lines))
        flags = (f"--{name.replace('_', '-')}={value}" for name, value in options.items())
        saved = save(folder, f"{N_STORES} stores", folder / "sales.csv", *flags)

        chromium = stack.enter_context(sync_playwright()).chromium
        browser = chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1366, "height": 800})
        cases = [time_actions(page, each, baskets[-1]) for each in (f"{url}/", saved.as_uri())]
    title = f"{N_STORES} stores with {sum(latest):,} rules, and {N_RULES:,} in the largest"
    table(title, ["action", "live, ms", "saved, ms"])
    for name in cases[0]:
        row(name, *(ms(each.get(name)) for each in cases))


if __name__ == "__main__":
    main()
