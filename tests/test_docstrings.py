"""The examples in docstrings run as they are written."""

import doctest
import importlib
from pathlib import Path

import pytest

import ruletide

PACKAGE = Path(ruletide.__file__).parent
MODULES_WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in PACKAGE.rglob("*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # With no globals, an example must import what it uses, as a reader would have to.
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.testmod(importlib.import_module(name), globs={}, optionflags=flags)
    assert result.attempted
    assert not result.failed
