"""The manual's code runs."""

import re
import sqlite3
import types
from contextlib import closing
from pathlib import Path

from service_kit import lines_of

from ruletide import Address, Runner, Tumbling
from ruletide.testing import check_sink, check_source


def run_code(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    [code] = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    module = types.ModuleType("example")
    exec(code, vars(module))
    return module


def test_the_runner_example(here):
    run_code("service.md")
    assert len(lines_of(here / "rules.jsonl")) == 1


def test_the_plugin_example(here):
    plugin, address = run_code("connectors.md"), f"table://{here}/shop.db"

    def publish(messages):
        with closing(sqlite3.connect("shop.db")) as connection, connection:
            connection.execute("CREATE TABLE sales (json)")
            connection.executemany("INSERT INTO sales VALUES (?)", zip(messages))

    check_source(lambda: plugin.Table(Address(address)), publish)
    Runner(address, "shelf://", plugins=[plugin], window=Tumbling(100), until_idle=True).run()
    assert len(plugin.Shelf.bodies) == 3
    plugin.Shelf.bodies.clear()
    check_sink(lambda: plugin.Shelf(Address("shelf://")), lambda: plugin.Shelf.bodies)
