"""A runner's options: those that are fixed at its start, and requests to reload the others.

Its keywords and the flags of `ruletide run` derive from `RunOptions`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Annotated, Any

import msgspec

from ruletide.model.errors import OptionError, RuletideError
from ruletide.model.name_matching import unknown_name_message
from ruletide.model.option_text import Option, OptionText, about
from ruletide.service.retry import log

DEFAULT_STATE = "ruletide-state"


class RunOptions(msgspec.Struct, frozen=True, kw_only=True):
    """The options of a runner that are not its miner's."""

    follow: Annotated[bool, about("Go on reading a file as it grows or rotates.")] = False
    decoder: Annotated[
        str, about("What reads the messages' bytes: json, or a plugin's, such as avro://HOST:8081.")
    ] = "json"
    until_idle: Annotated[bool, about("Stop once the source is drained.")] = False
    idle: Annotated[
        str | None, about("After a silence this long, let time pass so that windows close.")
    ] = None
    history: Annotated[int, about("Boundaries to keep for the HTTP API.", ge=0)] = 100
    max_unsent: Annotated[
        int, about("Snapshots that may wait for a sink before intake pauses.", ge=1)
    ] = 1000
    max_rejected_bytes: Annotated[
        int, about("Room in the state for rejected messages; the oldest go first.", ge=0)
    ] = 64_000_000
    skip_gaps: Annotated[
        bool, about("Go on, with a warning, if messages went before they were read.")
    ] = False
    drop_baskets: Annotated[
        bool, about("Start even if the window is too short for the saved baskets.")
    ] = False
    renumber: Annotated[
        bool, about("Start from sequence 1 even if a sink holds an earlier run's.")
    ] = False
    check_mapping: Annotated[bool, about("Stop if the first 100 messages are all malformed.")] = (
        True
    )

    check_overlap: Annotated[
        bool, about("Look for a backfill's sales in the source, and stop if that can't be done.")
    ] = True

    @classmethod
    def take(cls, keywords: dict[str, Any]) -> RunOptions:
        """Remove these options from a caller's keywords, and return them. Raises `OptionError`."""
        given = {name: keywords.pop(name) for name in cls.__struct_fields__ if name in keywords}
        try:
            return msgspec.convert(given, cls)
        except msgspec.ValidationError as error:
            cause, _, name = str(error).partition(" - at `$.")
            text = "bad option for running: {} - at `{}`"
            raise OptionError(OptionText(text, cause, Option(name.rstrip("`")))) from None


ArgumentLoader = Callable[[], Mapping[str, Any]]

_FIXED_ARGUMENTS = {
    "source",
    "state",
    "fields",
    "window",
    "cluster",
    "shards",
    "backfill",
    "backfill_options",
}
_NEEDS_RESTART = {*_FIXED_ARGUMENTS, *RunOptions.__struct_fields__}


class ReloadQueue:
    """Queues reloads from any thread or signal handler, for the feeding thread to apply.

    A reload may change only the arguments that are `reloadable`.
    """

    def __init__(self, reloadable: Collection[str]) -> None:
        self._reloadable = reloadable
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
                change(_checked(load(), self._reloadable))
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


def _checked(arguments: Mapping[str, Any], reloadable: Collection[str]) -> dict[str, Any]:
    """Return a reload's arguments. Raises `OptionError` if one is unknown or needs a restart."""
    refuse_fixed(arguments.keys() & _NEEDS_RESTART)
    for name in arguments.keys() - reloadable:
        raise OptionError(unknown_name_message("option", name, reloadable))
    return dict(arguments)
