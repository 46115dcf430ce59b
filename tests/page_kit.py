"""Drives the dashboard as a user does, for its tests."""

import csv
from contextlib import ExitStack

from playwright.sync_api import expect
from typer.testing import CliRunner

from ruletide.cli.app import app
from ruletide.service.http import serve
from ruletide.service.http.in_memory import InMemoryRunner

PHONE = {"width": 360, "height": 700}


class Server:
    """Serves one runner after another at one address, as a process that is restarted does."""

    def __init__(self, page, address, stack):
        self._page, self._address, self._serving = page, address, stack.enter_context(ExitStack())

    def start(self, runner, token=None):
        self.stop()
        self.url = self._serving.enter_context(serve(runner, self._address, token))
        return runner

    def stop(self):
        self._serving.close()

    def mine(self, miner, baskets=(), keep=100, token=None):
        """Serve a miner, and then feed it."""
        runner = self.start(InMemoryRunner(miner, keep), token)
        miner.add_many(baskets)
        return runner

    def open(self, fragment=""):
        self._page.goto(f"{self.url}/#{fragment}")


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)))


def save(page, folder, baskets, *flags, fragment=""):
    """Open the page that `ruletide mine` makes of some baskets."""
    with (folder / "sales.csv").open("w", encoding="utf-8", newline="") as file:
        rows = ((order, item) for order, basket in enumerate(baskets) for item in basket)
        csv.writer(file).writerows([("Order", "Item"), *rows])
    result = run("mine", folder / "sales.csv", *flags, "--output", folder / "page.html")
    assert result.exit_code == 0, result.output
    page.goto(f"{(folder / 'page.html').as_uri()}#{fragment}")


def view(page, name):
    link = page.get_by_role("navigation").get_by_role("link", name=name)
    link.click()
    expect(link).to_have_attribute("aria-current", "page")


def enter(page, box, text):
    page.fill(box, text)
    page.press(box, "Enter")


def rows(page):
    """Each row of the table of rules: its sides and its count."""
    expect(page.locator("#rules tbody tr.row").first).to_be_visible()
    found = page.locator("#rules tbody tr.row").evaluate_all(
        """rows => rows.map(({cells}) => [
            ...[0, 1].map(at => [...cells[at].children].map(item => item.textContent)),
            cells[2].textContent])"""
    )
    return [(tuple(left), tuple(right), int(n.replace(",", ""))) for left, right, n in found]


def as_rows(rules):
    return [(rule.antecedent, rule.consequent, rule.count) for rule in rules]


def block(first, second="tea", together=60, *tags):
    """200 baskets. Half have `first`, and so many of those have `second` too."""
    baskets = [[first, second]] * together + [[first]] * (100 - together) + [["water"]] * 100
    return [[*basket, *tags] for basket in baskets]
