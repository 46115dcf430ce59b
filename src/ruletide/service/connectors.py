"""Finding the source or the sink that an address means."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ruletide.hooks.address import Address
from ruletide.hooks.registry import Registration, Registry, find_registration
from ruletide.hooks.sink import Sink
from ruletide.hooks.source import Source
from ruletide.model.errors import OptionError, RuletideError

_CHANGES = "changes:"


def source_of(given: Any, registry: Registry, follow: bool) -> Source:
    if isinstance(given, Source):
        return given
    name = "python"
    if isinstance(given, str | os.PathLike):
        given = Address(os.fspath(given))
        name = given.scheme or ("stdin" if given.path == "-" else "file")
    if follow and name != "file":
        raise OptionError("only a file can be followed")
    source: Source = _make(registry.sources, "source", "follow" if follow else name, given)
    return source


def sinks_of(given: Any, registry: Registry) -> list[Sink]:
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    sinks = [_sink_of(each, registry) for each in (given if is_many else [given])]
    labels = [sink.label for sink in sinks]
    for label in labels:
        if labels.count(label) > 1:
            raise OptionError(f"two sinks are the same: {label}")
    return sinks


def _sink_of(given: Any, registry: Registry) -> Sink:
    if isinstance(given, Sink):
        return given
    if not isinstance(given, str | os.PathLike):
        raise OptionError(f"a sink is an address or a Sink, not a {type(given).__name__}")
    address = Address(os.fspath(given).removeprefix(_CHANGES))
    name = address.scheme or ("stdout" if address.path == "-" else "file")
    if name == "file" and (address.path.endswith("/") or Path(address.path).is_dir()):
        name = "folder"
    sink: Sink = _make(registry.sinks, "sink", name, address)
    sink.changes_only |= os.fspath(given).startswith(_CHANGES)
    return sink


def _make(offers: Mapping[str, Registration[Any]], kind: str, name: str, address: Any) -> Any:
    aliases = {alias: offer for offer in offers.values() for alias in offer.obj.aliases}
    offer = find_registration({**aliases, **offers}, kind, name)
    try:
        return offer.obj(address)
    except RuletideError:
        raise
    except Exception:
        with offer.wrap_errors(kind):
            raise
