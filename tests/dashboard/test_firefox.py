"""The live page and the saved one work in Firefox. The other tests use Chromium."""

import json
import shutil

import pytest
from page_kit import run
from selenium.common.exceptions import StaleElementReferenceException, TimeoutException
from selenium.webdriver import Firefox, FirefoxOptions, FirefoxService
from selenium.webdriver.support.wait import WebDriverWait
from service_kit import need

from ruletide import Miner, Tumbling
from ruletide.service.http import serve
from ruletide.service.http.in_memory import InMemoryRunner

pytestmark = pytest.mark.slow
#: With no names to look up and no proxy, Firefox can reach none of its own services.
OFF_THE_NETWORK = {"network.dns.disabled": True, "network.proxy.type": 0}


@pytest.fixture
def firefox(monkeypatch):
    """The test fails if a page throws."""
    binary, driver = shutil.which("firefox-esr"), shutil.which("geckodriver")
    need(binary and driver, "firefox-esr and geckodriver on the PATH: run .ci/browser")
    monkeypatch.setenv("no_proxy", "*")
    options = FirefoxOptions()
    options.binary_location, options.enable_bidi = binary, True
    options.add_argument("-headless")
    for name, value in OFF_THE_NETWORK.items():
        options.set_preference(name, value)
    with Firefox(options, FirefoxService(driver)) as firefox:
        faults = []
        firefox.script.add_javascript_error_handler(lambda error: faults.append(error.text))
        yield firefox
        assert faults == []


def shown(firefox, selector, text=""):
    """Wait for an element that is displayed and has the text, and return it."""

    def find(_):
        found = firefox.find_elements("css selector", selector)
        return next((each for each in found if each.is_displayed() and text in each.text), None)

    wait = WebDriverWait(firefox, 20, 0.05, [StaleElementReferenceException])
    try:
        return wait.until(find)
    except TimeoutException:
        pytest.fail(
            f"no {selector} has {text!r} in:\n{firefox.find_element('tag name', 'body').text}"
        )


def hour(*pair):
    return [pair if at % 3 == 0 else (f"drink {at % 7}", f"cake {at % 5}") for at in range(200)]


def look_around(firefox):
    """Go through the views of a page whose latest window has soup with bread."""
    shown(firefox, "#findings-bundle tbody tr", "soup")
    shown(firefox, "nav a", "News").click()
    shown(firefox, "#news", "soup")
    shown(firefox, "nav a", "Rules").click()
    shown(firefox, "#rules tbody tr", "bread")
    shown(firefox, "main svg circle")
    shown(firefox, "nav a", "Cart").click()
    shown(firefox, "#cart-item").send_keys("Soup")
    shown(firefox, "[role=option]", "soup").click()
    shown(firefox, "#offers li a", "bread").click()
    shown(firefox, "h2.product", "bread")
    firefox.refresh()
    shown(firefox, "#findings-bundle", "soup")
    firefox.back()
    shown(firefox, "#cart button", "soup")


def test_the_live_page_and_the_saved_one(firefox, tmp_path):
    first, second = hour("scone", "jam"), hour("soup", "bread")
    miner = Miner(window=Tumbling(200), changes=True)
    with serve(InMemoryRunner(miner), "0") as url:
        miner.add_many(first)
        firefox.get(url)
        shown(firefox, "#findings-bundle", "scone")
        miner.add_many(second)
        look_around(firefox)

    sales, saved = tmp_path / "sales.jsonl", tmp_path / "page.html"
    sales.write_text("\n".join(map(json.dumps, first + second)))
    assert run("mine", sales, "--window", 200, "--changes", "--output", saved).exit_code == 0
    firefox.get(saved.as_uri())
    look_around(firefox)
