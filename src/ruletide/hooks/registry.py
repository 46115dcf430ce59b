"""Finds and loads plugins, and looks up what they offer."""

from __future__ import annotations

import importlib.util
import os
import sys
import zlib
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pluggy

from ruletide.hooks.decoder import Decoder
from ruletide.hooks.dispatch import HookManager, Registration, T, hook_functions, wrap_errors
from ruletide.hooks.reader import Reader
from ruletide.hooks.recommender import Recommender
from ruletide.hooks.sink import Sink
from ruletide.hooks.source import Source
from ruletide.model.errors import OptionError, Rejected
from ruletide.model.name_matching import unknown_name_message

if TYPE_CHECKING:
    from ruletide.results.snapshot import Snapshot

hookimpl = pluggy.HookimplMarker("ruletide")


class Registry:
    """The plugins of one `Miner`: those installed, then any modules, objects or files given.

    `algorithms`, `metrics`, `sources` and so on map names to registrations, in call order.
    Raises `PluginError` if a plugin fails or two offer the same name.
    """

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        self._manager = _manager_of(plugins)
        self.algorithms = self._manager.collect("ruletide_algorithms")
        self.metrics, self.finding_kinds = self._manager.metrics, self._manager.finding_kinds
        #: Whether any plugin implements or wraps `ruletide_snapshot`.
        self.wants_snapshots = "ruletide_snapshot" in self._manager.used_hooks

    @cached_property
    def recommenders(self) -> dict[str, Registration[Recommender]]:
        return self._manager.collect("ruletide_recommenders")

    @cached_property
    def sources(self) -> dict[str, Registration[type[Source]]]:
        return self._manager.collect("ruletide_sources")

    @cached_property
    def sinks(self) -> dict[str, Registration[type[Sink]]]:
        return self._manager.collect("ruletide_sinks")

    @cached_property
    def readers(self) -> dict[str, Registration[type[Reader]]]:
        return self._manager.collect("ruletide_readers")

    @cached_property
    def decoders(self) -> dict[str, Registration[type[Decoder]]]:
        return self._manager.collect("ruletide_decoders")

    def notify_snapshot(self, snapshot: Snapshot) -> None:
        """Call `ruletide_snapshot`. Every listener is called, even if another raises."""
        self._manager.call("ruletide_snapshot", snapshot=snapshot)

    def notify_rejected(self, error: Rejected) -> bool:
        """Call `ruletide_rejected`, and return whether a plugin, not just a wrapper, handled it."""
        manager = self._manager
        if "ruletide_rejected" in manager.used_hooks:
            manager.call("ruletide_rejected", event=error.event, reason=error.reason, error=error)
        return manager.handles_rejections


def find_readers(plugins: Iterable[object] | Registry) -> dict[str, Registration[type[Reader]]]:
    """Return the readers alone. A new `Registry` would load the algorithms, and so numba."""
    if isinstance(plugins, Registry):
        return plugins.readers
    return _manager_of(plugins).collect("ruletide_readers")


def as_plugin_list(given: Any) -> list[object]:
    """Return a list of plugins, given an iterable of them or a single module or path."""
    return [given] if isinstance(given, str | os.PathLike | ModuleType) else list(given)


def plugin_display_name(plugin: object) -> str:
    """Return the name that listings and errors use for a plugin that is not installed."""
    if isinstance(plugin, str | os.PathLike):
        return os.fspath(plugin)
    return getattr(plugin, "__name__", type(plugin).__name__)


def find_registration(
    by_name: Mapping[str, Registration[T]], kind: str, name: str
) -> Registration[T]:
    """Return the registration of that name or alias. Raises `OptionError` if there is none."""
    aliases = {a: each for each in by_name.values() for a in getattr(each.obj, "aliases", ())}
    by_name = {**aliases, **by_name}
    if name not in by_name:
        raise OptionError(unknown_name_message(kind, name, by_name))
    return by_name[name]


def _manager_of(plugins: Iterable[object]) -> HookManager:
    """Return a manager of the installed plugins, and then of those given."""
    installed = _installed_manager(tuple(sys.path))
    functions = list(installed.functions)
    for given in as_plugin_list(plugins):
        plugin = _load_file(Path(given)) if isinstance(given, str | os.PathLike) else given
        if all(plugin is not function.plugin for function in functions):
            functions += hook_functions(plugin, plugin_display_name(given))
    return HookManager(functions) if len(functions) > len(installed.functions) else installed


@cache
def _installed_manager(search_path: tuple[str, ...]) -> HookManager:
    """Load the installed plugins, once: it is slow. `search_path` is only the cache's key."""
    functions = []
    for point in sorted(entry_points(group="ruletide"), key=lambda point: point.value):
        with wrap_errors(f"loading the plugin {point.value!r}"):
            plugin = point.load()
        functions += hook_functions(plugin, point.value)
    return HookManager(functions)


def _load_file(path: Path) -> ModuleType:
    name = f"ruletide_plugin_{zlib.crc32(os.fsencode(path.resolve())):x}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise OptionError(f"the plugin {os.fspath(path)!r} is not a .py file that exists")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with wrap_errors(f"loading the plugin {os.fspath(path)!r}"):
        spec.loader.exec_module(module)
    return module
