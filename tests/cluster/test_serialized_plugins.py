"""Plugins of each form, as a worker gets them."""

import pickle
import runpy
from types import ModuleType

import pytest

from ruletide.builtin import algorithms
from ruletide.cluster.plugin_transfer import deserialize_plugins, serialize_plugins
from ruletide.hooks.registry import Registry, plugin_display_name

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
    sent = pickle.dumps(serialize_plugins([plugin]))
    path.unlink()
    assert Registry(deserialize_plugins(pickle.loads(sent))).algorithms[
        "idle"
    ].plugin == plugin_display_name(plugin)


def test_an_installed_plugin_does_not_clash_with_itself():
    assert deserialize_plugins(serialize_plugins([algorithms])) == [algorithms]
