"""Plugins that were given rather than installed, in a form that can be sent to a worker."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from ruletide.hooks.registry import as_plugins, name_of, wrap_errors


class SerializedPlugin(NamedTuple):
    """A file or a lone module goes as its text. A worker imports any other module for itself."""

    name: str
    text: bytes | None = None
    pickled: bytes | None = None


def packed(plugins: Iterable[object]) -> list[SerializedPlugin]:
    return list(map(_pack, as_plugins(plugins)))


def unpacked(parcels: Iterable[SerializedPlugin]) -> list[object]:
    """For a `Registry`."""
    return list(map(_unpack, parcels))


def _pack(plugin: Any) -> SerializedPlugin:
    import cloudpickle

    name = name_of(plugin)
    if isinstance(plugin, ModuleType) and name == "__main__":  # running it again would not do
        plugin = SimpleNamespace(
            __name__=name, **{k: v for k, v in vars(plugin).items() if hasattr(v, "ruletide_impl")}
        )
    if isinstance(plugin, str | os.PathLike):
        return SerializedPlugin(name, Path(plugin).read_bytes())
    with wrap_errors(f"sending the plugin {name!r} to the workers"):
        is_lone = isinstance(plugin, ModuleType) and not plugin.__package__
        if is_lone and not entry_points(group="ruletide", value=name):
            return SerializedPlugin(name, Path(plugin.__file__ or "").read_bytes())
        return SerializedPlugin(name, pickled=cloudpickle.dumps(plugin))


def _unpack(parcel: SerializedPlugin) -> object:
    import cloudpickle

    with wrap_errors(f"loading the plugin {parcel.name!r} on a worker"):
        if parcel.text is None:
            return cloudpickle.loads(parcel.pickled)
        module = sys.modules[parcel.name] = ModuleType(parcel.name)
        module.__file__ = parcel.name
        exec(compile(parcel.text, parcel.name, "exec"), vars(module))
        return module
