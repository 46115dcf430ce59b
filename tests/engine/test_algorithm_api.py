"""The built-in algorithms use only what a plugin may use, and all of that is documented."""

import ast
import re
import runpy
from pathlib import Path

import ruletide
from ruletide import algorithm_api
from ruletide.builtin import algorithms
from ruletide.testing import check_algorithm

PAGE = (Path(__file__).parents[2] / "docs" / "algorithm-api.md").read_text("utf-8")
API_NAMES = {name for name in vars(algorithm_api) if not name.startswith("_")}


def names_used():
    """Return the full name of all that the built-in algorithms take from outside their package."""
    names = set()
    for path in Path(algorithms.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            match node:
                case ast.Import():
                    names |= {alias.name for alias in node.names}
                case ast.ImportFrom():
                    assert not node.level
                    names |= {f"{node.module}.{alias.name}" for alias in node.names}
                case ast.Attribute(value=ast.Name(id="api")):
                    names.add(f"ruletide.algorithm_api.{node.attr}")
    return {n for n in names if n.startswith("ruletide") and not n.startswith(algorithms.__name__)}


def test_the_built_in_algorithms_use_the_whole_api_and_nothing_private():
    public = {f"ruletide.{name}" for name in [*ruletide.__all__, "algorithm_api"]}
    assert names_used() - public == {f"ruletide.algorithm_api.{name}" for name in API_NAMES}


def test_the_page_has_a_row_for_each_name():
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", PAGE, re.MULTILINE))
    assert set(re.findall(r"(?<!\S)`(\w+)[`(]", first_cells)) == API_NAMES


def test_the_pages_example_is_an_exact_algorithm(tmp_path):
    (code,) = re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    (tmp_path / "example.py").write_text(code, "utf-8")
    names = runpy.run_path(str(tmp_path / "example.py"), run_name=__name__)
    check_algorithm(names["DepthFirst"]())
