"""Actors, which are objects on workers: calls to them, their errors, and sending them plugins.

Nothing here imports Dask. `connection` has the pool that runs actors on a Dask cluster.
"""

from __future__ import annotations

import os
import pickle
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from traceback import format_exc
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from ruletide.hooks.registry import as_plugin_list, plugin_display_name, wrap_errors
from ruletide.model.errors import RuletideError

Arguments = tuple[Any, ...]
_PROTOCOL = 5  # the first version of pickle that does not copy an array's data twice


class ActorProxy:
    """The worker's end of a call, which unpickles the request and passes it to the actor.

    Only bytes are sent, so that Dask converts no types and the traffic can be counted.
    """

    def __init__(self) -> None:
        self.actor: object = None

    def make(self, factory: Callable[..., object], *arguments: Any) -> None:
        """Create the actor. This is the first request that a host gets."""
        self.actor = factory(*arguments)

    def answer(self, request: bytes) -> bytes:
        """Run a pickled `(method, arguments)`, and return a pickled `(result, error)`."""
        try:
            method, arguments = pickle.loads(request)
            target = self if self.actor is None else self.actor
            return pickle.dumps((getattr(target, method)(*arguments), None), _PROTOCOL)
        except Exception as error:
            if not isinstance(error, RuletideError):
                error.add_note(f"On a worker:\n{format_exc()}")
            return pickle.dumps((None, error), _PROTOCOL)


class ActorPool(ABC):
    """A fixed number of actors, numbered from 0. Each runs one call at a time, from any thread."""

    def __init__(self, size: int) -> None:
        self.size = size
        #: The bytes of all requests and replies so far.
        self.n_bytes = 0

    def call(self, method: str, *arguments: Any) -> list[Any]:
        """Call a method of every actor with the same arguments, and return their results."""
        return list(self.call_each(method, dict.fromkeys(range(self.size), arguments)).values())

    def call_each(self, method: str, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        """Call a method of some actors, each with its own arguments, and return their results.

        An actor's error is raised only once all have replied.
        """
        requests = {
            actor: pickle.dumps((method, own), _PROTOCOL) for actor, own in arguments.items()
        }
        replies, results = self._send(requests), {}
        self.n_bytes += sum(map(len, [*requests.values(), *replies.values()]))
        for actor, reply in replies.items():
            results[actor], error = pickle.loads(reply)
            if error is not None:
                raise error
        return results

    def respawn(self) -> list[int]:
        """Create the missing actors and return their numbers. The base class creates none."""
        return []

    def close(self) -> None:  # noqa: B027
        """Release the actors."""

    def _make(self, factory: Callable[..., object], arguments: Mapping[int, Arguments]) -> None:
        self.call_each("make", {actor: (factory, *own) for actor, own in arguments.items()})

    @abstractmethod
    def _send(self, requests: Mapping[int, bytes]) -> dict[int, bytes]:
        """Return each actor's `ActorProxy.answer`. Raises `ClusterError` if one is unreachable."""


class ClusterError(RuletideError):
    """A Dask cluster can't be reached, or can't do the work.

    >>> import ruletide
    >>> issubclass(ruletide.ClusterError, ruletide.RuletideError)
    True
    """


class WorkerLost(ClusterError):
    """Some of a pool's actors were lost with their workers. `ActorPool.respawn` replaces them."""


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
