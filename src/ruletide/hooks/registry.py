"""The hooks, and the finding of plugins. Each miner has a registry of its own."""

from __future__ import annotations

import importlib.util
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec
import pluggy

from ruletide.hooks.algorithm import Algorithm
from ruletide.hooks.metric import Metric, metric
from ruletide.hooks.sink import Sink
from ruletide.hooks.source import Source
from ruletide.model.errors import OptionError, PluginError, Rejected, TooManyPatterns
from ruletide.model.spelling import unknown_name_message

if TYPE_CHECKING:
    from ruletide.results.snapshot import Snapshot

hookimpl = pluggy.HookimplMarker("ruletide")
_hookspec = pluggy.HookspecMarker("ruletide")

T = TypeVar("T", Algorithm, Metric, type[Source], type[Sink])


class Hooks:
    """What a plugin may implement, marked with `@ruletide.hookimpl`."""

    @_hookspec
    def ruletide_algorithms(self) -> Iterable[Algorithm]:  # type: ignore[empty-body]
        """Algorithms to offer. Called once for each miner, so they may keep state."""

    @_hookspec
    def ruletide_metrics(self) -> Iterable[Metric]:  # type: ignore[empty-body]
        """Metrics to offer."""

    @_hookspec
    def ruletide_sources(self) -> Iterable[type[Source]]:  # type: ignore[empty-body]
        """Classes of source to offer. Each is made from an address whose scheme is its `name`."""

    @_hookspec
    def ruletide_sinks(self) -> Iterable[type[Sink]]:  # type: ignore[empty-body]
        """Classes of sink to offer. Each is made from an address whose scheme is its `name`."""

    @_hookspec
    def ruletide_snapshot(self, snapshot: Snapshot) -> None:
        """Called at each window boundary, as a subscriber is."""

    @_hookspec
    def ruletide_rejected(self, event: object, reason: str, error: Rejected) -> None:
        """Called with each event that is refused. The miner then goes on instead of raising."""


class Registration(msgspec.Struct, Generic[T], frozen=True):
    """Something that a plugin offers, and that plugin's name."""

    obj: T
    plugin: str

    def wrap_errors(self, kind: str) -> AbstractContextManager[None]:
        return wrap_errors(f"the {kind} {self.obj.name!r} of the plugin {self.plugin!r}")


@dataclass(frozen=True)
class _Plugin:
    source: object
    hooks: Mapping[str, list[pluggy.HookImpl]]


class Registry:
    """The installed plugins, and those given: modules, objects or paths of Python files."""

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        self._plugins = list(_installed(tuple(sys.path)))
        for given in as_plugins(plugins):
            if isinstance(given, str | os.PathLike):
                self._plugins.append(_inspect(_load_file(Path(given)), name_of(given)))
            elif all(given is not plugin.source for plugin in self._plugins):
                self._plugins.append(_inspect(given, name_of(given)))
        self.algorithms = self._collect("algorithm", _as_algorithm)
        self.metrics = self._collect("metric", as_metric)
        self._on_snapshot = self._listeners("ruletide_snapshot")
        self._on_rejected = self._listeners("ruletide_rejected")
        #: Whether any plugin implements `ruletide_snapshot`.
        self.wants_snapshots = bool(self._on_snapshot)

    @cached_property
    def sources(self) -> dict[str, Registration[type[Source]]]:
        return self._collect("source", lambda given: _as_subclass(given, Source))

    @cached_property
    def sinks(self) -> dict[str, Registration[type[Sink]]]:
        return self._collect("sink", lambda given: _as_subclass(given, Sink))

    def notify_snapshot(self, snapshot: Snapshot) -> None:
        """Call `ruletide_snapshot`. Every plugin is called, even if another raises."""
        with ExitStack() as calls:
            for listener in self._on_snapshot:
                calls.callback(listener, snapshot=snapshot)

    def notify_rejected(self, error: Rejected) -> bool:
        """Call `ruletide_rejected`, and return whether any plugin handled the rejection."""
        for listener in self._on_rejected:
            listener(event=error.event, reason=error.reason, error=error)
        return bool(self._on_rejected)

    def _listeners(self, hook: str) -> list[Callable[..., None]]:
        """A function for each plugin that implements a hook. Its failure names the plugin."""
        in_order = sorted(self._implementations(hook), key=lambda impl: not impl.tryfirst)
        return [_listener(impl, hook) for impl in in_order]

    def _implementations(self, hook: str) -> Iterator[pluggy.HookImpl]:
        return (impl for plugin in self._plugins for impl in plugin.hooks.get(hook, ()))

    def _collect(self, kind: str, check: Callable[[Any], T]) -> dict[str, Registration[T]]:
        offers: dict[str, Registration[T]] = {}
        for impl in self._implementations(f"ruletide_{kind}s"):
            with wrap_errors(f"ruletide_{kind}s of the plugin {impl.plugin_name!r}"):
                things = [check(thing) for thing in impl.function() or ()]  # type: ignore[attr-defined]
            for thing in things:
                add_registration(offers, kind, Registration(thing, impl.plugin_name))
        return offers


def as_plugins(given: Any) -> list[object]:
    """One plugin may stand for a list of them."""
    return [given] if isinstance(given, str | os.PathLike | ModuleType) else list(given)


def name_of(plugin: object) -> str:
    """What a plugin that was given is called, in offers and in errors."""
    if isinstance(plugin, str | os.PathLike):
        return os.fspath(plugin)
    return getattr(plugin, "__name__", type(plugin).__name__)


def add_registration(offers: dict[str, Registration[T]], kind: str, offer: Registration[T]) -> None:
    first = offers.setdefault(offer.obj.name, offer)
    if first is not offer and first.obj != offer.obj:
        raise PluginError(
            f"the {kind} {offer.obj.name!r} comes from both {first.plugin!r} and {offer.plugin!r}"
        )


def find_registration(
    offers: Mapping[str, Registration[T]], kind: str, name: str
) -> Registration[T]:
    if name not in offers:
        raise OptionError(unknown_name_message(kind, name, offers))
    return offers[name]


def as_metric(given: Any) -> Metric:
    """A plain function is taken to be a metric of one rule at a time."""
    if not callable(given):
        raise OptionError(f"a metric is a name or a function, not {given!r}")
    return given if isinstance(given, Metric) else metric(given, per_rule=True)


@contextmanager
def wrap_errors(culprit: str) -> Iterator[None]:
    """Turn any failure inside into one that names its cause."""
    try:
        yield
    except TooManyPatterns:
        raise
    except Exception as error:
        raise PluginError(f"{culprit} failed: {type(error).__name__}: {error}") from error


def _as_algorithm(given: Any) -> Algorithm:
    if isinstance(given, type) or not callable(getattr(given, "mine", None)) or not given.name:
        raise TypeError(f"{given!r} is not an object with a `name` and a `mine` method")
    return given  # type: ignore[no-any-return]


def _as_subclass(given: Any, base: type) -> Any:
    if not (isinstance(given, type) and issubclass(given, base) and hasattr(given, "name")):
        raise TypeError(f"{given!r} is not a subclass of {base.__name__} with a `name`")
    return given


def _listener(impl: pluggy.HookImpl, hook: str) -> Callable[..., None]:
    def call(**arguments: object) -> None:
        with wrap_errors(f"{hook} of the plugin {impl.plugin_name!r}"):
            impl.function(*(arguments[name] for name in impl.argnames))

    return call


@cache
def _installed(search_path: tuple[str, ...]) -> list[_Plugin]:
    """Finding and inspecting these takes longer than a small query, so it is done once."""
    found = []
    for point in sorted(entry_points(group="ruletide"), key=lambda point: point.value):
        with wrap_errors(f"loading the plugin {point.value!r}"):
            source = point.load()
        found.append(_inspect(source, point.value))
    return found


def _inspect(source: object, name: str) -> _Plugin:
    manager = pluggy.PluginManager("ruletide")
    manager.add_hookspecs(Hooks)
    with wrap_errors(f"the plugin {name!r}"):
        manager.register(source, name)
        manager.check_pending()
    hooks = {hook.name: hook.get_hookimpls() for hook in manager.get_hookcallers(source) or ()}
    if not hooks:
        raise PluginError(f"the plugin {name!r} has no function marked with @ruletide.hookimpl")
    return _Plugin(source, hooks)


def _load_file(path: Path) -> ModuleType:
    name = f"ruletide_plugin_{zlib.crc32(os.fsencode(path.resolve())):x}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise OptionError(f"the plugin {os.fspath(path)!r} is not a .py file that exists")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with wrap_errors(f"loading the plugin {os.fspath(path)!r}"):
        spec.loader.exec_module(module)
    return module
