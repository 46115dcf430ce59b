"""A user's editor and type checker see the options and the types of the public API."""

import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_typed_keywords_are_those_of_the_option_classes():
    script = runpy.run_path(str(ROOT / "scripts/make_keywords.py"))
    assert script["TARGET"].read_text(encoding="utf-8") == script["source"]()
