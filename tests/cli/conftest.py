import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from ruletide.cli.app import app


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "FORCE_COLOR", "TTY_COMPATIBLE", "COLUMNS", "LINES":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cli():
    """Runs a command in this process, and checks its exit code."""

    def run(*words, code=0, stdin=None):
        result = CliRunner().invoke(app, list(map(str, words)), stdin, catch_exceptions=False)
        assert result.exit_code == code, result.stderr
        return result

    return run


@pytest.fixture
def spawn():
    """Starts a command in a real process, with more environment variables."""

    def start(*words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **variables):
        command = [sys.executable, "-m", "ruletide", *map(str, words)]
        environment = os.environ | variables
        return subprocess.Popen(command, stdout=stdout, stderr=stderr, env=environment)

    return start


@pytest.fixture
def sales(tmp_path):
    """Writes baskets as a file with a row for each item."""

    def write(baskets, name="sales.csv"):
        quoted = ([item.replace('"', '""') for item in basket] for basket in baskets)
        rows = (f'{n},"{item}"\n' for n, basket in enumerate(quoted) for item in basket)
        (tmp_path / name).write_bytes(("Order,Item\n" + "".join(rows)).encode())
        return name

    return write


@pytest.fixture
def shop(sales):
    """Of ten baskets, 8 have bread, 6 of them with jam, and 2 have tea alone."""
    return sales([["bread", "jam"]] * 6 + [["bread"]] * 2 + [["tea"]] * 2)
