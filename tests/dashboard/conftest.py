import os
import shutil
import socket
from contextlib import ExitStack, contextmanager, nullcontext

import pytest
from page_kit import Server
from playwright.sync_api import expect, sync_playwright

from ruletide.model.tuning import tuning

OFF_THE_NETWORK = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]
VIEWPORT = {"width": 1366, "height": 800}
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    if path is None:
        stop = pytest.fail if os.environ.get("RULETIDE_REQUIRE_ALL") == "1" else pytest.skip
        stop("needs chromium on the PATH: run .ci/browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFF_THE_NETWORK)


@contextmanager
def new_tab(browser):
    with browser.new_context(viewport=VIEWPORT) as context:
        yield context.new_page()


@pytest.fixture(scope="module")
def shared_tab(browser):
    with new_tab(browser) as tab:
        yield tab


@pytest.fixture(scope="module")
def address():
    """One address for a module's servers. A socket that does not listen keeps others off it."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        yield str(held.getsockname()[1])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One folder for a module's saved pages."""
    return tmp_path_factory.mktemp("pages")


@pytest.fixture
def server(page, address):
    with ExitStack() as stack:
        yield Server(page, address, stack)
        page.goto("about:blank")


@pytest.fixture
def page(request, browser, shared_tab, monkeypatch):
    """A test fails if its page throws, breaks its own policy, or asks another origin.

    One that changes the tab for good, such as its clock or storage, is marked `own_tab`.
    """
    monkeypatch.setattr(tuning, "page_poll_s", 0.05)
    monkeypatch.setattr(tuning, "page_refresh_s", 0.05)
    faults, origins = [], set()
    listeners = {
        "pageerror": lambda error: faults.append(error.stack),
        "console": lambda m: "Content Security" in m.text and faults.append(m.text),
        "request": lambda request: origins.add(request.url.split("/")[2]),
    }
    is_own = request.node.get_closest_marker("own_tab")
    with new_tab(browser) if is_own else nullcontext(shared_tab) as page:
        for event, listener in listeners.items():
            page.on(event, listener)
        yield page
        page.unroute_all(behavior="ignoreErrors")
        page.goto("about:blank")
        page.mouse.move(0, 0)
        page.set_viewport_size(VIEWPORT)
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
    assert faults == []
    assert len(origins) == 1
