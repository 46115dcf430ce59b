import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

OFF_THE_NETWORK = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    if path is None:
        stop = pytest.fail if os.environ.get("RULETIDE_REQUIRE_ALL") == "1" else pytest.skip
        stop("needs chromium on the PATH: run .ci/browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFF_THE_NETWORK)


@pytest.fixture
def page(browser):
    """A test fails if its page throws, breaks its own policy, or asks another origin."""
    faults, origins = [], set()
    with browser.new_context(viewport={"width": 1366, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page.on("request", lambda request: origins.add(request.url.split("/")[2]))
        yield page
    assert faults == []
    assert len(origins) == 1
