"""Sends the plugins that were given, and not installed, to the workers of a cluster."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from ruletide.hooks.dispatch import wrap_errors
from ruletide.hooks.registry import as_plugin_list, plugin_display_name


class SerializedPlugin(NamedTuple):
    """A plugin on its way to a worker: the `source` of a file or top-level module, or a pickle.

    A module in a package is pickled by name, so the worker imports it for itself.
    """

    name: str
    source: bytes | None = None
    pickled: bytes | None = None


def serialize_plugins(plugins: Any) -> list[SerializedPlugin]:
    """Serialize plugins. Raises `PluginError` for one that can't be pickled."""
    return list(map(_serialize, as_plugin_list(plugins)))


def deserialize_plugins(plugins: Iterable[SerializedPlugin]) -> list[object]:
    """Load serialized plugins, in a form that a `Registry` takes."""
    return list(map(_deserialize, plugins))


def _serialize(plugin: Any) -> SerializedPlugin:
    import cloudpickle

    name = plugin_display_name(plugin)
    if isinstance(plugin, ModuleType) and name == "__main__":
        # A script must not be run again, so only the functions that `@hookimpl` marked are sent.
        hooks = {key: each for key, each in vars(plugin).items() if hasattr(each, "ruletide_impl")}
        plugin = SimpleNamespace(__name__=name, **hooks)
    if isinstance(plugin, str | os.PathLike):
        return SerializedPlugin(name, Path(plugin).read_bytes())
    with wrap_errors(f"sending the plugin {name!r} to the workers"):
        is_top_level = isinstance(plugin, ModuleType) and not plugin.__package__
        if is_top_level and not entry_points(group="ruletide", value=name):
            return SerializedPlugin(name, Path(plugin.__file__ or "").read_bytes())
        return SerializedPlugin(name, pickled=cloudpickle.dumps(plugin))


def _deserialize(plugin: SerializedPlugin) -> object:
    import cloudpickle

    with wrap_errors(f"loading the plugin {plugin.name!r} on a worker"):
        if plugin.source is None:
            return cloudpickle.loads(plugin.pickled)
        module = sys.modules[plugin.name] = ModuleType(plugin.name)
        module.__file__ = plugin.name
        exec(compile(plugin.source, plugin.name, "exec"), vars(module))
        return module
