"""Requests to change a running service's query, plugins and sinks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from ruletide.model.errors import OptionError, RuletideError
from ruletide.model.query import Query
from ruletide.model.spelling import unknown_name_message
from ruletide.service.options import RunOptions
from ruletide.service.retry import log

ArgumentLoader = Callable[[], Mapping[str, Any]]

_RELOADABLE = {*Query.__struct_fields__, "sinks", "plugins", "settings", "changes", "fdr"}
_NEEDS_RESTART = {
    *RunOptions.__struct_fields__,
    "source",
    "state",
    "fields",
    "window",
    "cluster",
    "shards",
}


class ReloadQueue:
    """Queues reloads from any thread or signal handler, for the feeding thread to apply."""

    def __init__(self) -> None:
        self._requests: SimpleQueue[tuple[ArgumentLoader, Future[None]]] = SimpleQueue()
        self._is_closed = False

    def request(self, load: ArgumentLoader) -> Future[None]:
        """Queue a reload, and return a future that is done once it is saved or refused."""
        future = Future[None]()
        future.set_running_or_notify_cancel()  # so that it can't be cancelled
        self._requests.put((load, future))
        if self._is_closed:
            self.close()
        return future

    def apply(self, change: Callable[[dict[str, Any]], None], save: Callable[[], None]) -> None:
        """Call `change` with each request's arguments, then `save`. A failed `change` is logged."""
        while not self._requests.empty():
            load, future = self._requests.get()
            try:
                change(_checked(load()))
            except (Exception, SystemExit) as error:  # a plugin's file may do anything
                fields = {"event": "reload_refused"}
                log.error("Not reloaded, and nothing changed: %s", error, extra={"fields": fields})
                future.set_exception(error)
                continue
            try:
                save()
            except BaseException as error:
                future.set_exception(error)
                raise
            log.info("Reloaded the query, plugins and sinks", extra={"fields": {"event": "reload"}})
            future.set_result(None)

    def close(self) -> None:
        """Fail the requests that are waiting, and any that come later."""
        self._is_closed = True
        with suppress(Empty):
            while True:
                _, future = self._requests.get_nowait()
                future.set_exception(RuletideError("this runner has finished"))


def refuse_fixed(names: Iterable[str]) -> None:
    """Raise `OptionError` if any options are named, saying that they need a restart."""
    if names := sorted(names):
        raise OptionError(f"a change of {', '.join(names)} needs a restart")


def _checked(arguments: Mapping[str, Any]) -> dict[str, Any]:
    refuse_fixed(arguments.keys() & _NEEDS_RESTART)
    for name in arguments.keys() - _RELOADABLE:
        raise OptionError(unknown_name_message("option", name, _RELOADABLE))
    return dict(arguments)
