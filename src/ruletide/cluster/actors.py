"""Calls the methods of actors, which are objects that live on workers.

Nothing here imports Dask. `connection` has the pool that runs actors on a Dask cluster.
"""

from __future__ import annotations

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from traceback import format_exc
from typing import Any

from ruletide.model.errors import RuletideError

Arguments = tuple[Any, ...]
_PROTOCOL = 5  # the first version of pickle that does not copy an array's data twice


class ActorHost:
    """The worker's end of a call, which unpickles the request and passes it to the actor.

    Only bytes are sent, so that Dask converts no types and the traffic can be counted.
    """

    def __init__(self) -> None:
        self.actor: object = None

    def create_actor(self, factory: Callable[..., object], *arguments: Any) -> None:
        """Create the actor. This is the first request that a host gets."""
        self.actor = factory(*arguments)

    def handle_request(self, request: bytes) -> bytes:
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
        return list(self.call_selected(method, dict.fromkeys(range(self.size), arguments)).values())

    def call_selected(self, method: str, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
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
        self.call_selected(
            "create_actor", {actor: (factory, *own) for actor, own in arguments.items()}
        )

    @abstractmethod
    def _send(self, requests: Mapping[int, bytes]) -> dict[int, bytes]:
        """Return each actor's `ActorHost.handle_request`, or raise `ClusterError`."""


class ClusterError(RuletideError):
    """A Dask cluster can't be reached, or can't do the work.

    >>> import ruletide
    >>> issubclass(ruletide.ClusterError, ruletide.RuletideError)
    True
    """


class WorkerLost(ClusterError):
    """Some of a pool's actors were lost with their workers. `ActorPool.respawn` replaces them."""
