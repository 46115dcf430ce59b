"""The pages on plugins and metrics say what the code does."""

import ast
import dataclasses
import inspect
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import ruletide
from ruletide.builtin import metrics
from ruletide.hooks.algorithm import Live
from ruletide.hooks.specs import Hooks
from ruletide.testing import check_metric

DOCS = Path(__file__).parents[2] / "docs"
REFERENCE = (DOCS / "plugins.md").read_text("utf-8")


def blocks(text):
    return re.findall(r"^```(.*?)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def test_the_catalogue_is_current():
    script = runpy.run_path(str(DOCS / "make_metrics.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run python docs/make_metrics.py"


@pytest.mark.parametrize("hook", [name for name in vars(Hooks) if name.startswith("ruletide_")])
def test_the_reference_has_each_hooks_signature(hook):
    arguments = list(inspect.signature(getattr(Hooks, hook)).parameters)[1:]
    assert f"`{hook}({', '.join(arguments)})`" in REFERENCE


def test_the_reference_names_all_that_plugins_are_given():
    names = {field.name for field in dataclasses.fields(ruletide.Task)}
    for given in (ruletide.RuleTables, ruletide.RuleCounts, ruletide.View, Live):
        names |= {*dir(given), *inspect.get_annotations(given)}
    public = {name for name in names if not name.startswith("_")}
    assert "by_size" in public
    assert public <= set(re.findall(r"`(\w+)[`(]", REFERENCE))


def test_the_built_in_metrics_import_only_what_is_documented():
    nodes = ast.walk(ast.parse(inspect.getsource(metrics)))
    imports = [n for n in nodes if isinstance(n, ast.ImportFrom) and "ruletide" in n.module]
    names = [(node.module, alias.name) for node in imports for alias in node.names]
    assert names
    for module, name in names:
        assert module == "ruletide"
        assert name in REFERENCE


def test_the_references_metric_works():
    [_, (_, code), *_] = blocks(REFERENCE)
    exec(code, names := {"ruletide": ruletide})
    check_metric(names["miss_rate"], expected=lambda r: 1 - r.count / r.antecedent_count)


def test_the_references_growth_metric_works():
    [code] = [code for _, code in blocks(REFERENCE) if "def growth_rate" in code]
    exec(code, names := {"ruletide": ruletide})
    check_metric(growth_rate := names["growth_rate"])
    miner = ruletide.Miner(window=ruletide.Sliding(8, every=1), min_count=1, sort_by=growth_rate)
    miner.add_many([["tea", "jam"], *[["bun", "egg"]] * 6, ["tea", "jam"]])
    assert miner.snapshot().rules.column("growth_rate").tolist() == [3, 3, 0.6, 0.6]


def test_the_references_wrapper_works():
    [(_, code), *_] = blocks(REFERENCE)
    exec(code, names := {"ruletide": ruletide})
    plugins = [names["ReplaceLeverage"]()]
    rules = ruletide.mine([["tea", "jam"]] * 6, metrics=["leverage"], plugins=plugins).rules
    assert rules[0].metrics == {"leverage": 3}


@pytest.mark.slow
def test_the_tutorial_gives_the_output_that_it_shows(tmp_path):
    environment, shown = os.environ | {"PYTHONUTF8": "1"}, []

    def run(program, *arguments):
        path = Path(sys.executable).with_name(program)
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "encoding": "utf-8"}
        done = subprocess.run([path, *arguments], **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    for label, text in blocks((DOCS / "plugin-tutorial.md").read_text("utf-8")):
        if label != "console":
            (tmp_path / label.partition("file=")[2]).write_text(text, "utf-8")
            continue
        for command, output in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
            if command == "pip install .":
                # The wheel that pip would build, but kept out of the tests' environment.
                run("python", "-m", "hatchling", "build", "--target", "wheel")
                [environment["PYTHONPATH"]] = map(str, tmp_path.glob("dist/*.whl"))
            else:
                printed = run(*shlex.split(command))
                assert not output or printed == output
                shown.append(bool(output))
    assert shown == [True, True, False, True]
