"""Loads plugins into a pluggy manager, and calls their hooks through it.

pluggy does not say which plugin returned a result or raised an error, and it stops at the first
error. So each hook function is registered with a guard, which records the plugin's name.
"""

from __future__ import annotations

import importlib.util
import os
import sys
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, cached_property, partial, wraps
from importlib.metadata import entry_points
from pathlib import Path
from types import MethodType, ModuleType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec
import pluggy

from ruletide.hooks.algorithm import Algorithm
from ruletide.hooks.metric import Metric, as_metric
from ruletide.hooks.sink import Sink
from ruletide.hooks.source import Source
from ruletide.hooks.specs import Hooks
from ruletide.model.errors import OptionError, PluginError, Rejected, TooManyPatterns
from ruletide.model.spelling import unknown_name_message

if TYPE_CHECKING:
    from ruletide.results.snapshot import Snapshot

hookimpl = pluggy.HookimplMarker("ruletide")

T = TypeVar("T", Algorithm, Metric, type[Source], type[Sink])


class HookError(PluginError):
    """A hook function failed. The message names its plugin, and outer guards leave it as it is."""


class Registration(msgspec.Struct, Generic[T], frozen=True):
    """An algorithm, metric, source class or sink class, and the name of the plugin it came from."""

    obj: T
    plugin: str

    def wrap_errors(self, kind: str) -> AbstractContextManager[None]:
        """Return a context in which an error becomes a `PluginError` that names this object."""
        return wrap_errors(f"the {kind} {self.obj.name!r} of the plugin {self.plugin!r}")


#: The objects that hooks have returned during the present `_HookManager.collect`, by their `id`.
_collected: ContextVar[dict[int, Registration[Any]]] = ContextVar("collected")


class Registry:
    """One miner's plugins: those installed, then those given as modules, objects or file paths.

    `algorithms`, `metrics`, `sources` and `sinks` map names to registrations, in call order.
    Raises `PluginError` if a plugin fails or two offer the same name.
    """

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        self._manager = _installed_manager(tuple(sys.path))
        functions = list(self._manager.functions)
        for given in as_plugin_list(plugins):
            plugin = _load_file(Path(given)) if isinstance(given, str | os.PathLike) else given
            if all(plugin is not function.plugin for function in functions):
                functions += _hook_functions(plugin, plugin_display_name(given))
        if len(functions) > len(self._manager.functions):
            self._manager = _HookManager(functions)
        self.algorithms: dict[str, Registration[Algorithm]] = self._manager.collect("algorithm")
        self.metrics = self._manager.metrics
        #: Whether any plugin implements or wraps `ruletide_snapshot`.
        self.wants_snapshots = "ruletide_snapshot" in self._manager.used_hooks

    @cached_property
    def sources(self) -> dict[str, Registration[type[Source]]]:
        return self._manager.collect("source")

    @cached_property
    def sinks(self) -> dict[str, Registration[type[Sink]]]:
        return self._manager.collect("sink")

    def notify_snapshot(self, snapshot: Snapshot) -> None:
        """Call `ruletide_snapshot`. Every listener is called, even if another raises."""
        self._manager.call("ruletide_snapshot", snapshot=snapshot)

    def notify_rejected(self, error: Rejected) -> bool:
        """Call `ruletide_rejected`, and return whether a plugin, not just a wrapper, handled it."""
        manager = self._manager
        if "ruletide_rejected" in manager.used_hooks:
            manager.call("ruletide_rejected", event=error.event, reason=error.reason, error=error)
        return manager.handles_rejections


def as_plugin_list(given: Any) -> list[object]:
    """Return a list of plugins, given an iterable of them or a single module or path."""
    return [given] if isinstance(given, str | os.PathLike | ModuleType) else list(given)


def plugin_display_name(plugin: object) -> str:
    """Return the name that listings and errors use for a plugin that is not installed."""
    if isinstance(plugin, str | os.PathLike):
        return os.fspath(plugin)
    return getattr(plugin, "__name__", type(plugin).__name__)


def add_registration(by_name: dict[str, Registration[T]], kind: str, new: Registration[T]) -> None:
    """Add a registration. Raises `PluginError` if a different object already has its name."""
    first = by_name.setdefault(new.obj.name, new)
    if first is not new and first.obj != new.obj:
        raise PluginError(
            f"the {kind} {new.obj.name!r} comes from both {first.plugin!r} and {new.plugin!r}"
        )


def find_registration(
    by_name: Mapping[str, Registration[T]], kind: str, name: str
) -> Registration[T]:
    """Return the registration of that name. Raises `OptionError` if there is none."""
    if name not in by_name:
        raise OptionError(unknown_name_message(kind, name, by_name))
    return by_name[name]


@contextmanager
def wrap_errors(culprit: str, error_type: type[PluginError] = PluginError) -> Iterator[None]:
    """Turn an error in the block into a `PluginError` that says that `culprit` failed."""
    try:
        yield
    except (TooManyPatterns, HookError):
        raise
    except Exception as error:
        raise error_type(f"{culprit} failed: {type(error).__name__}: {error}") from error


@dataclass(eq=False)
class _HookFunction:
    """One function with its `hookimpl` options. Each is registered as a pluggy plugin of its own.

    That fixes its place in the call order, and lets plugins share a name or compare equal.
    """

    plugin: object
    plugin_name: str
    function: Callable[..., Any]
    options: Any  # a `pluggy.HookimplOpts` whose `specname` is set

    def __dir__(self) -> list[str]:
        return ["function"]  # pluggy inspects every name that `dir` gives, which is slow

    def __repr__(self) -> str:
        return repr(self.plugin_name)  # for pluggy's messages


class _HookManager(pluggy.PluginManager):
    """A pluggy manager that calls hook functions with equal options in the order given."""

    def __init__(self, functions: Sequence[_HookFunction]) -> None:
        super().__init__("ruletide")
        self.add_hookspecs(Hooks)
        self.functions = functions
        options = {"specname": "ruletide_snapshot", "wrapper": True, "trylast": True}
        innermost = _HookFunction(None, __name__, _raise_failures, options)
        # pluggy calls the last registered first, and the last `trylast` wrapper is innermost.
        for function in [*reversed(functions), innermost]:
            with wrap_errors(f"the plugin {function.plugin_name!r}"):
                self.register(function, f"{function.plugin_name} #{len(self.list_name_plugin())}")
                self.check_pending()
        self.used_hooks = {function.options["specname"] for function in functions}
        handlers = self.hook.ruletide_rejected.get_hookimpls()
        self.handles_rejections = any(not (h.wrapper or h.hookwrapper) for h in handlers)

    @cached_property
    def metrics(self) -> dict[str, Registration[Metric]]:
        return self.collect("metric")

    def call(self, hook: str, **arguments: object) -> Any:
        """Call a hook, and return its results."""
        # pluggy reports a wrapper's second `yield`, with its file and line, past all the guards.
        with wrap_errors(f"a wrapper of {hook}"):
            return getattr(self.hook, hook)(**arguments)

    def collect(self, kind: str) -> dict[str, Registration[Any]]:
        """Call the hook that returns objects of one kind, and index them by name."""
        by_id: dict[int, Registration[Any]] = {}
        token = _collected.set(by_id)
        try:
            results = self.call(f"ruletide_{kind}s")
        finally:
            _collected.reset(token)
        by_name: dict[str, Registration[Any]] = {}
        for objects in results:
            for obj in objects:
                add_registration(by_name, kind, by_id[id(obj)])
        return by_name

    def parse_hookimpl_opts(self, plugin: Any, name: str) -> Any:
        """Tell pluggy the options of a `_HookFunction`."""
        return plugin.options


def _hook_functions(plugin: object, name: str) -> list[_HookFunction]:
    """Return the hook functions of a module or object, with their guards, in call order."""
    functions, parser = [], pluggy.PluginManager("ruletide")
    for attribute in (each for each in dir(plugin) if not each.startswith("__")):
        if not (marks := parser.parse_hookimpl_opts(plugin, attribute)):
            continue
        function, hook = getattr(plugin, attribute), marks["specname"] or attribute
        options = {**marks, "specname": hook}
        if marks["wrapper"] or marks["hookwrapper"]:
            guard = _wrapper_guard(hook, name), options | {"wrapper": True, "hookwrapper": False}
            wrapper = function, options
            # The guard must come just outside the wrapper, and `trylast` reverses the order.
            functions += [wrapper, guard] if marks["trylast"] else [guard, wrapper]
        else:
            functions.append((_guarded(function, hook, name), options))
    if not functions:
        raise PluginError(f"the plugin {name!r} has no function marked with @ruletide.hookimpl")
    return [_HookFunction(plugin, name, function, options) for function, options in functions]


def _guarded(function: Callable[..., Any], hook: str, plugin_name: str) -> Callable[..., Any]:
    """Return a version of a plain hook function whose results and errors name its plugin."""
    if isinstance(function, MethodType):  # keep it bound, so that pluggy skips its first parameter
        return MethodType(_guarded(function.__func__, hook, plugin_name), function.__self__)
    culprit = f"{hook} of the plugin {plugin_name!r}"

    @wraps(function)
    def guarded(*args: object, **kwargs: object) -> Any:
        try:
            with wrap_errors(culprit, HookError):
                result = function(*args, **kwargs)
                return _record(result, hook, plugin_name) if hook in _VALIDATORS else result
        except (TooManyPatterns, HookError) as error:
            if hook != "ruletide_snapshot":
                raise
            return error  # so that pluggy calls the other listeners; `_raise_failures` raises it

    return guarded


def _wrapper_guard(hook: str, plugin_name: str) -> Callable[..., Any]:
    """Return a wrapper that attributes to a plugin what the wrapper inside it adds or raises."""

    def guard() -> Generator[None, Any, Any]:
        with wrap_errors(f"{hook} of the plugin {plugin_name!r}", HookError):
            results = yield
            if hook in _VALIDATORS:
                return [_record(objects, hook, plugin_name) for objects in results]
            return results

    return guard


def _record(objects: Iterable[object] | None, hook: str, plugin_name: str) -> list[Any]:
    """Validate what a hook returned, and record the plugin of each object that has none yet."""
    validated, by_id = list(map(_VALIDATORS[hook], objects or ())), _collected.get()
    for obj in validated:
        by_id.setdefault(id(obj), Registration(obj, plugin_name))
    return validated


def _raise_failures() -> Generator[None, list[object], list[object]]:
    """Raise the first error of the snapshot listeners, once all of them have been called."""
    results = yield
    if errors := [result for result in results if isinstance(result, TooManyPatterns | HookError)]:
        for later in errors[1:]:
            errors[0].add_note(str(later))
        raise errors[0]
    return results


def _as_algorithm(given: Any) -> Algorithm:
    if isinstance(given, type) or not callable(getattr(given, "mine", None)) or not given.name:
        raise TypeError(f"{given!r} is not an object with a `name` and a `mine` method")
    return given  # type: ignore[no-any-return]


def _as_subclass(base: type, given: Any) -> Any:
    if not (isinstance(given, type) and issubclass(given, base) and hasattr(given, "name")):
        raise TypeError(f"{given!r} is not a subclass of {base.__name__} with a `name`")
    return given


#: For each hook that returns objects, the function that checks one of them.
_VALIDATORS: dict[str, Callable[[Any], Any]] = {
    "ruletide_algorithms": _as_algorithm,
    "ruletide_metrics": as_metric,
    "ruletide_sources": partial(_as_subclass, Source),
    "ruletide_sinks": partial(_as_subclass, Sink),
}


@cache
def _installed_manager(search_path: tuple[str, ...]) -> _HookManager:
    """Load the installed plugins. That takes longer than a small query, so it is done once."""
    functions = []
    for point in sorted(entry_points(group="ruletide"), key=lambda point: point.value):
        with wrap_errors(f"loading the plugin {point.value!r}"):
            plugin = point.load()
        functions += _hook_functions(plugin, point.value)
    return _HookManager(functions)


def _load_file(path: Path) -> ModuleType:
    name = f"ruletide_plugin_{zlib.crc32(os.fsencode(path.resolve())):x}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise OptionError(f"the plugin {os.fspath(path)!r} is not a .py file that exists")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with wrap_errors(f"loading the plugin {os.fspath(path)!r}"):
        spec.loader.exec_module(module)
    return module
