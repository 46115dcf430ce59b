"""Making sources and sinks from the addresses and objects that a user gives."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ruletide.hooks.address import Address
from ruletide.hooks.dispatch import Registration
from ruletide.hooks.registry import Registry, find_registration
from ruletide.hooks.sink import Sink, split_prefix
from ruletide.hooks.source import Source
from ruletide.model.errors import OptionError


def make_source(given: Any, registry: Registry, follow: bool) -> Source:
    """Return the source for an address, a `Source`, a queue or an iterable.

    Raises `OptionError` if no source can read it, or if `follow` is set for anything but a file.
    """
    if isinstance(given, Source):
        return given
    name = "python"
    if isinstance(given, str | os.PathLike):
        given = Address(os.fspath(given))
        name = given.scheme or ("stdin" if given.path == "-" else "file")
    if follow and name != "file":
        raise OptionError("only a file can be followed")
    source: Source = _instantiate(registry.sources, "source", "follow" if follow else name, given)
    return source


def make_sinks(given: Any, registry: Registry) -> list[Sink]:
    """Return the sinks for an address, a `Sink`, or an iterable of those.

    Raises `OptionError` if one is not a usable sink, or if two have the same label.
    """
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    sinks = [_make_sink(each, registry) for each in (given if is_many else [given])]
    for sink in sinks:
        sink.changes_only |= sink.news_only
    labels = [sink.label for sink in sinks]
    for label in labels:
        if labels.count(label) > 1:
            raise OptionError(f"two sinks are the same: {label}")
    return sinks


def _make_sink(given: Any, registry: Registry) -> Sink:
    if isinstance(given, Sink):
        return given
    if not isinstance(given, str | os.PathLike):
        raise OptionError(f"a sink is an address or a Sink, not a {type(given).__name__}")
    prefix, written = split_prefix(os.fspath(given))
    address = Address(written)
    name = address.scheme or ("stdout" if address.path == "-" else "file")
    if name == "file" and (address.path.endswith("/") or Path(address.path).is_dir()):
        name = "folder"
    sink: Sink = _instantiate(registry.sinks, "sink", name, address)
    sink.changes_only |= prefix == "changes:"
    sink.news_only |= prefix == "news:"
    return sink


def _instantiate(
    registrations: Mapping[str, Registration[Any]], kind: str, name: str, address: Any
) -> Any:
    """Construct the class registered as `name`. An unexpected error is blamed on its plugin."""
    registration = find_registration(registrations, kind, name)
    with registration.wrap_unexpected_errors(kind):
        return registration.obj(address)
