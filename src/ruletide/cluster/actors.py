"""Objects that live elsewhere, and calls to all of them at once."""

from __future__ import annotations

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from traceback import format_exc
from typing import Any

from ruletide.model.errors import RuletideError

Arguments = tuple[Any, ...]


class ActorProxy:
    """The far end of a call. Only bytes cross, which keeps their types whole, and countable."""

    def __init__(self) -> None:
        self._actor: object = self

    def make(self, factory: Callable[..., object], *arguments: Any) -> None:
        self._actor = factory(*arguments)

    def answer(self, question: bytes) -> bytes:
        try:
            method, arguments = pickle.loads(question)
            return pickle.dumps((getattr(self._actor, method)(*arguments), None), 5)
        except Exception as error:
            if not isinstance(error, RuletideError):
                error.add_note(f"On a worker:\n{format_exc()}")
            return pickle.dumps((None, error), 5)


class ActorPool(ABC):
    """Actors, numbered from 0. Several threads may call them; each answers one call at a time."""

    def __init__(self, size: int) -> None:
        self.size = size
        #: The bytes of all questions and answers so far.
        self.n_bytes = 0

    def call(self, method: str, *arguments: Any) -> list[Any]:
        """Every actor's answer to the same call."""
        return list(self.call_each(method, dict.fromkeys(range(self.size), arguments)).values())

    def call_each(self, method: str, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        """Some actors' answers, each to its own call. An error is raised once all have answered."""
        questions = {actor: pickle.dumps((method, own), 5) for actor, own in arguments.items()}
        replies, answers = self._send(questions), {}
        self.n_bytes += sum(map(len, [*questions.values(), *replies.values()]))
        for actor, reply in replies.items():
            answers[actor], error = pickle.loads(reply)
            if error is not None:
                raise error
        return answers

    def respawn(self) -> list[int]:
        """Make the actors that are missing. Returns their numbers."""
        return []

    def close(self) -> None:  # noqa: B027
        """Let the actors go."""

    def _make(self, factory: Callable[..., object], arguments: Mapping[int, Arguments]) -> None:
        self.call_each("make", {actor: (factory, *own) for actor, own in arguments.items()})

    @abstractmethod
    def _send(self, questions: Mapping[int, bytes]) -> dict[int, bytes]:
        """Each actor's `Host.answer`. Raises `ClusterError` if one can't be had."""
