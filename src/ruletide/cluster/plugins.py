"""Plugins that were given rather than installed, in a form that can be sent to a worker."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ruletide.registry import as_plugins, blaming


class Parcel(NamedTuple):
    """A file or a lone module goes as its text. A package's module is imported on the worker."""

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

    if isinstance(plugin, str | os.PathLike):
        return Parcel(os.fspath(plugin), Path(plugin).read_bytes())
    name = getattr(plugin, "__name__", type(plugin).__name__)
    with blaming(f"sending the plugin {name!r} to the workers"):
        if isinstance(plugin, ModuleType) and not plugin.__package__ and name != "__main__":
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
