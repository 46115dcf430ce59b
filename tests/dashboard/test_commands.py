import os
import pty
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from ruletide.cli.app import app


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)))


@pytest.fixture
def sales(tmp_path):
    rows = (f"{order},{item}\n" for order in range(10) for item in ("<script>", "thé"))
    (tmp_path / "sales.csv").write_text("Order,Item\n" + "".join(rows), encoding="utf-8")
    return tmp_path / "sales.csv"


def test_mine_saves_the_page(page, sales, tmp_path):
    assert run("mine", sales, "--window", 5, "--output", tmp_path / "rules.html").exit_code == 0
    page.goto((tmp_path / "rules.html").as_uri())
    expect(page.locator("#window option")).to_have_text(["Window 2", "Window 1"])
    expect(page.locator("#rule-story")).to_contain_text(
        "Of 5 baskets with <script>, 100.0% also have thé"
    )


def test_what_a_page_cannot_show_is_refused(sales, tmp_path):
    saved = tmp_path / "rules.json"
    run("mine", sales, "--output", saved)
    for words in ("mine", sales, "--no-rules"), ("diff", saved, saved):
        result = run(*words, "--format", "html")
        assert (result.exit_code, result.stdout) == (2, "")
        assert "--format html shows" in result.stderr


def test_the_demo_serves_the_dashboard_on_a_free_port_until_enter(page):
    screen, device = pty.openpty()
    command = [sys.executable, "-m", "ruletide", "demo", "--days", "9", "--speed", "100"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
    with ExitStack() as stack:
        stack.callback(os.close, screen)
        with suppress(OSError):  # if it is taken already, so much the better
            stack.enter_context(socket.create_server(("127.0.0.1", 8000)))
        environment = os.environ | {"TERM": "xterm"}
        demo = stack.enter_context(subprocess.Popen(command, env=environment, **streams))
        stack.callback(demo.kill)
        os.close(device)
        shown = b""
        while b"Enter" not in shown:
            shown += os.read(screen, 1 << 16)
        url = re.search(r"http://127\.0\.0\.1:\d+", shown.decode())[0]
        assert urlsplit(url).port != 8000
        page.goto(url)
        expect(page.locator("#n-baskets")).to_have_text("9,000")
        expect(page.locator("#history .point")).not_to_have_count(0)
        os.write(screen, b"\n")
        assert demo.wait(60) == 0
