"""Calls hooks through pluggy, and attributes each result and each error to its plugin.

pluggy does not say which plugin returned an object or raised an error, and it stops at the first
error. So each hook function is registered inside a function that records its plugin's name.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, partial, wraps
from itertools import chain
from types import MethodType
from typing import Any, Generic, TypeVar

import msgspec
import pluggy

from ruletide.hooks.algorithm import Algorithm
from ruletide.hooks.decoder import Decoder
from ruletide.hooks.finding_kind import FindingKind, finding_kind
from ruletide.hooks.metric import Metric, as_metric
from ruletide.hooks.reader import Reader
from ruletide.hooks.recommender import Recommender
from ruletide.hooks.sink import Sink
from ruletide.hooks.source import Source
from ruletide.hooks.specs import Hooks
from ruletide.model.errors import PluginError, RuletideError, TooManyPatterns

T = TypeVar(
    "T",
    Algorithm,
    Metric,
    FindingKind,
    Recommender,
    type[Source],
    type[Sink],
    type[Reader],
    type[Decoder],
)


class HookError(PluginError):
    """A hook function failed. The message names its plugin, so `wrap_errors` passes it on."""


class Registration(msgspec.Struct, Generic[T], frozen=True):
    """An object or class that a hook returned, and the name of the plugin that it came from."""

    obj: T
    plugin: str

    def wrap_errors(self, kind: str) -> AbstractContextManager[None]:
        """Return a context in which an error becomes a `PluginError` that names this object."""
        return wrap_errors(f"the {kind} {self.obj.name!r} of the plugin {self.plugin!r}")

    @contextmanager
    def wrap_unexpected_errors(self, kind: str) -> Iterator[None]:
        """As `wrap_errors`, but pass on a `RuletideError`, which the object raised on purpose."""
        try:
            yield
        except RuletideError:
            raise
        except Exception:
            with self.wrap_errors(kind):
                raise


#: During `HookManager.collect`: by `id`, the registration of each object that a hook has returned.
#: Hooks can't return registrations themselves, since plugins' wrappers must see the plain objects.
_registrations: ContextVar[dict[int, Registration[Any]]] = ContextVar("registrations")


def add_registration(by_name: dict[str, Registration[T]], kind: str, new: Registration[T]) -> None:
    """Add a registration. Raises `PluginError` if a different object already has its name."""
    first = by_name.setdefault(new.obj.name, new)
    if first is not new and first.obj != new.obj:
        raise PluginError(
            f"the {kind} {new.obj.name!r} comes from both {first.plugin!r} and {new.plugin!r}"
        )


@contextmanager
def wrap_errors(description: str, error_type: type[PluginError] = PluginError) -> Iterator[None]:
    """Turn an error in the block into a `PluginError` that says that `description` failed.

    `TooManyPatterns` and `HookError` pass through unchanged.
    """
    try:
        yield
    except (TooManyPatterns, HookError):
        raise
    except Exception as error:
        raise error_type(f"{description} failed: {type(error).__name__}: {error}") from error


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


class HookManager(pluggy.PluginManager):
    """A pluggy manager that calls hook functions with equal options in the order given."""

    def __init__(self, functions: Sequence[_HookFunction]) -> None:
        super().__init__("ruletide")
        self.add_hookspecs(Hooks)
        self.functions = functions
        options = {"specname": "ruletide_snapshot", "wrapper": True, "trylast": True}
        innermost = _HookFunction(None, __name__, _raise_snapshot_errors, options)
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
        return self.collect("ruletide_metrics")

    @cached_property
    def finding_kinds(self) -> dict[str, Registration[FindingKind]]:
        return self.collect("ruletide_finding_kinds")

    def call(self, hook: str, **arguments: object) -> Any:
        """Call a hook, and return its results."""
        # If a wrapper yields twice, pluggy raises outside the functions that name the plugin.
        with wrap_errors(f"a wrapper of {hook}"):
            return getattr(self.hook, hook)(**arguments)

    def collect(self, hook: str) -> dict[str, Registration[Any]]:
        """Call the hook that returns objects of one kind, and index them by name."""
        by_id: dict[int, Registration[Any]] = {}
        token = _registrations.set(by_id)
        try:
            results = self.call(hook)
        finally:
            _registrations.reset(token)
        by_name: dict[str, Registration[Any]] = {}
        kind = hook.removeprefix("ruletide_").removesuffix("s").replace("_", " ")
        for obj in chain.from_iterable(results):
            add_registration(by_name, kind, by_id[id(obj)])
        return by_name

    def parse_hookimpl_opts(self, plugin: Any, name: str) -> Any:
        """Tell pluggy the options of a `_HookFunction`."""
        return plugin.options


def hook_functions(plugin: object, name: str) -> list[_HookFunction]:
    """Return the hook functions of a module or object, with attribution, in call order."""
    parser = pluggy.PluginManager("ruletide")
    functions: list[tuple[Callable[..., Any], dict[str, Any]]] = []
    for attribute in (each for each in dir(plugin) if not each.startswith("__")):
        if not (marks := parser.parse_hookimpl_opts(plugin, attribute)):
            continue
        function, hook = getattr(plugin, attribute), marks["specname"] or attribute
        options = {**marks, "specname": hook}
        if marks["wrapper"] or marks["hookwrapper"]:
            as_new_style = options | {"wrapper": True, "hookwrapper": False}
            pair = [(_attribution_wrapper(hook, name), as_new_style), (function, options)]
            # The attribution must be just outside the wrapper, and `trylast` reverses the order.
            functions += reversed(pair) if marks["trylast"] else pair
        else:
            functions.append((_with_attribution(function, hook, name), options))
    if not functions:
        raise PluginError(f"the plugin {name!r} has no function marked with @ruletide.hookimpl")
    return [_HookFunction(plugin, name, function, options) for function, options in functions]


def _with_attribution(
    function: Callable[..., Any], hook: str, plugin_name: str
) -> Callable[..., Any]:
    """Return a version of a plain hook function whose results and errors name its plugin."""
    if isinstance(function, MethodType):  # keep it bound, so that pluggy skips its first parameter
        return MethodType(
            _with_attribution(function.__func__, hook, plugin_name), function.__self__
        )
    description = f"{hook} of the plugin {plugin_name!r}"

    @wraps(function)
    def attributed(*args: object, **kwargs: object) -> Any:
        try:
            with wrap_errors(description, HookError):
                result = function(*args, **kwargs)
                return (
                    _validate_and_attribute(result, hook, plugin_name)
                    if hook in _VALIDATORS
                    else result
                )
        except (TooManyPatterns, HookError) as error:
            if hook != "ruletide_snapshot":
                raise
            return error  # raised by `_raise_snapshot_errors`, after the other listeners

    return attributed


def _attribution_wrapper(hook: str, plugin_name: str) -> Callable[..., Any]:
    """Return a wrapper that attributes to a plugin what the wrapper inside it adds or raises."""

    def wrapper() -> Generator[None, Any, Any]:
        with wrap_errors(f"{hook} of the plugin {plugin_name!r}", HookError):
            results = yield
            if hook in _VALIDATORS:
                return [_validate_and_attribute(objects, hook, plugin_name) for objects in results]
            return results

    return wrapper


def _validate_and_attribute(
    objects: Iterable[object] | None, hook: str, plugin_name: str
) -> list[Any]:
    """Validate what a hook returned, and record the plugin of each object that has none yet."""
    validated, by_id = list(map(_VALIDATORS[hook], objects or ())), _registrations.get()
    for obj in validated:
        by_id.setdefault(id(obj), Registration(obj, plugin_name))
    return validated


def _raise_snapshot_errors() -> Generator[None, list[object], list[object]]:
    """Raise the first error of the snapshot listeners, once all of them have been called."""
    results = yield
    if errors := [result for result in results if isinstance(result, TooManyPatterns | HookError)]:
        for later in errors[1:]:
            errors[0].add_note(str(later))
        raise errors[0]
    return results


def _with_method(method: str, given: Any) -> Any:
    if isinstance(given, type) or not callable(getattr(given, method, None)) or not given.name:
        raise TypeError(f"{given!r} is not an object with a `name` and a `{method}` method")
    return given


def _as_subclass(base: type, given: Any) -> Any:
    if not (isinstance(given, type) and issubclass(given, base) and hasattr(given, "name")):
        raise TypeError(f"{given!r} is not a subclass of {base.__name__} with a `name`")
    return given


#: For each hook that returns objects, the function that checks one of them.
_VALIDATORS: dict[str, Callable[[Any], Any]] = {
    "ruletide_algorithms": partial(_with_method, "mine"),
    "ruletide_metrics": as_metric,
    "ruletide_finding_kinds": finding_kind,
    "ruletide_recommenders": partial(_with_method, "fit"),
    "ruletide_sources": partial(_as_subclass, Source),
    "ruletide_sinks": partial(_as_subclass, Sink),
    "ruletide_readers": partial(_as_subclass, Reader),
    "ruletide_decoders": partial(_as_subclass, Decoder),
}
