"""A user's editor and type checker see the options and the types of the public API."""

import ast
import inspect
import re
import runpy
import subprocess
import sys
from pathlib import Path
from typing import is_typeddict

import ruletide

ROOT = Path(__file__).parents[1]


def test_the_typed_keywords_are_those_of_the_option_classes():
    script = runpy.run_path(str(ROOT / "scripts/make_keywords.py"))
    assert script["TARGET"].read_text(encoding="utf-8") == script["source"]()


def test_mypy_checks_the_options_in_a_users_program(tmp_path):
    wrong = [
        "ruletide.Miner(min_suport=0.1)",
        "ruletide.Miner(itemsets='open')",
        "ruletide.Miner().snapshot(top_k='ten')",
        "ruletide.Miner().snapshots(window=ruletide.Landmark())",
        "ruletide.Miner.load('state', chnages=True)",
        "ruletide.mine([], changes=True)",
        "ruletide.read('sales.csv', baskett='Order')",
        "ruletide.Runner('sales.jsonl', until_idel=True)",
        "ruletide.Runner('sales.jsonl').reload(follow=True)",
        "ruletide.ClusterRunner('kafka://host/topic', cluster=2, min_suport=0.1)",
        "ruletide.ClusterTable('sales.csv', 2).snapshot(min_suport=0.1)",
        "ruletide.Minr()",
    ]
    right = [
        "miner = ruletide.Miner(window=ruletide.Sliding(9), min_support=0.1, changes=True)",
        "miner.snapshot(min_support='1/3', exclude={'bag', 7}, metrics=['jaccard'], limit=None)",
        "ruletide.mine(ruletide.read('sales.csv', basket=['Day', 'Order']), plugins=['my.py'])",
        "ruletide.Runner([['tea']], 'out.jsonl', until_idle=True, top_k=5).miner.flush()",
        "confidence: float = miner.snapshot().rules[0].confidence",
    ]
    program = tmp_path / "program.py"
    program.write_text("\n".join(["import ruletide", *wrong, *right]))
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file=", str(program)]
    report = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False).stdout
    lines = {int(number) for number in re.findall(r"program.py:(\d+): error", report)}
    assert lines == set(range(2, 2 + len(wrong))), report
    assert 'did you mean "min_support"' in report


def public_members(owner):
    """The public functions and properties of a class, those of ruletide's own bases too."""
    for base in owner.__mro__:
        for name, member in list(vars(base).items()):
            function = getattr(member, "fget", None) or getattr(member, "func", member)
            function = inspect.unwrap(getattr(function, "__func__", function))
            is_public = inspect.isfunction(function) and name[0] != "_"
            is_public &= name not in getattr(base, "__annotations__", ())  # a field's default
            if is_public and function.__module__.startswith("ruletide"):
                yield f"{owner.__name__}.{name}", function


PUBLIC = {name: getattr(ruletide, name) for name in ruletide.__all__}
CLASSES = {name: each for name, each in PUBLIC.items() if inspect.isclass(each)}
FUNCTIONS = {name: each for name, each in PUBLIC.items() if inspect.isfunction(each)}
METHODS = {name: each for owner in CLASSES.values() for name, each in public_members(owner)}


def test_every_public_name_has_a_docstring():
    def inherited(name):
        owner, member = name.split(".")
        return inspect.getdoc(getattr(CLASSES[owner], member))

    assert len(METHODS) > 100
    assert [name for name in METHODS if not inherited(name)] == []


def test_every_public_class_and_function_has_an_example():
    shown = {name: each for name, each in (CLASSES | FUNCTIONS).items() if not is_typeddict(each)}
    assert [name for name, each in shown.items() if ">>> " not in (each.__doc__ or "")] == []


def class_definitions():
    for path in Path(ruletide.__file__).parent.rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        yield from (node for node in nodes if isinstance(node, ast.ClassDef))


def is_internal(docstring):
    return (docstring or "").startswith("Internal")


def test_the_classes_that_public_signatures_mention_are_exported():
    ours = {node.name for node in class_definitions() if not is_internal(ast.get_docstring(node))}
    signatures = FUNCTIONS | METHODS | {name: each.__init__ for name, each in CLASSES.items()}
    signatures |= {f"{name}'s fields": each for name, each in CLASSES.items()}
    missing = {
        (word, name)
        for name, each in signatures.items()
        if not is_internal(each.__doc__)
        for field, annotation in getattr(each, "__annotations__", {}).items()
        if field[0] != "_"
        for word in re.findall(r"\w+", str(annotation))
        if word in ours and word not in PUBLIC
    }
    assert sorted(missing) == []


def test_no_class_name_is_defined_twice():
    names = [node.name for node in class_definitions()]
    assert sorted(name for name in set(names) if names.count(name) > 1) == []
