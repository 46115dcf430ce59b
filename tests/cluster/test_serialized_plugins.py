"""Plugins of each form, as a worker gets them."""

import pickle
import runpy
from types import ModuleType

import pytest

from ruletide.builtin import algorithms
from ruletide.cluster.plugins import packed, unpacked
from ruletide.hooks.registry import Registry, name_of

TEXT = """
import ruletide

class Idle:
    name = "idle"

    def mine(self, view, task):
        return ruletide.Itemsets.empty()

@ruletide.hookimpl
def ruletide_algorithms():
    return [Idle()]
"""


def as_module(name, path):
    module = ModuleType(name)
    vars(module).update(runpy.run_path(str(path), run_name=name))
    return module


def as_object(path):
    hook = runpy.run_path(str(path))["ruletide_algorithms"]
    return type("Holder", (), {"ruletide_algorithms": staticmethod(hook)})()


@pytest.mark.parametrize("form", ["file", "module", "script", "object"])
def test_a_plugin_arrives_under_its_name_with_no_file(tmp_path, form):
    path = tmp_path / "idle.py"
    path.write_text(TEXT)
    plugin = {
        "file": path,
        "module": as_module("idle", path),
        "script": as_module("__main__", path),
        "object": as_object(path),
    }[form]
    sent = pickle.dumps(packed([plugin]))
    path.unlink()
    assert Registry(unpacked(pickle.loads(sent))).algorithms["idle"].plugin == name_of(plugin)


def test_an_installed_plugin_does_not_clash_with_itself():
    assert unpacked(packed([algorithms])) == [algorithms]
