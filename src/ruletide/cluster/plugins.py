"""Plugins that were given rather than installed, in a form that can be sent to a worker."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from ruletide.registry import as_plugins, blaming, name_of


class Parcel(NamedTuple):
    """A file or a lone module goes as its text. A worker imports any other module for itself."""

    name: str
    text: bytes | None = None
    pickled: bytes | None = None


def packed(plugins: Iterable[object]) -> list[Parcel]:
    return list(map(_pack, as_plugins(plugins)))


def unpacked(parcels: Iterable[Parcel]) -> list[object]:
    """For a `Registry`."""
    return list(map(_unpack, parcels))


def _pack(plugin: Any) -> Parcel:
    import cloudpickle

    name = name_of(plugin)
    if isinstance(plugin, ModuleType) and name == "__main__":  # running it again would not do
        plugin = SimpleNamespace(
            __name__=name, **{k: v for k, v in vars(plugin).items() if hasattr(v, "ruletide_impl")}
        )
    if isinstance(plugin, str | os.PathLike):
        return Parcel(name, Path(plugin).read_bytes())
    with blaming(f"sending the plugin {name!r} to the workers"):
        is_lone = isinstance(plugin, ModuleType) and not plugin.__package__
        if is_lone and not entry_points(group="ruletide", value=name):
            return Parcel(name, Path(plugin.__file__ or "").read_bytes())
        return Parcel(name, pickled=cloudpickle.dumps(plugin))


def _unpack(parcel: Parcel) -> object:
    import cloudpickle

    with blaming(f"loading the plugin {parcel.name!r} on a worker"):
        if parcel.text is None:
            return cloudpickle.loads(parcel.pickled)
        module = sys.modules[parcel.name] = ModuleType(parcel.name)
        module.__file__ = parcel.name
        exec(compile(parcel.text, parcel.name, "exec"), vars(module))
        return module
