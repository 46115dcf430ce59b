"""Stores the stories that have been told."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, tzinfo

from msgspec.structs import replace

from ruletide.model.story import ToldStory
from ruletide.state.database import StateDatabase

_KIND = "told"


def write_told(database: StateDatabase, told: Sequence[ToldStory]) -> None:
    database.delete(_KIND)
    for each in told:
        database.put(_KIND, each)


def read_told(database: StateDatabase, zone: tzinfo) -> list[ToldStory]:
    """Return what `write_told` stored. MessagePack keeps no zone, so times are put in `zone`."""
    return [_in_zone(told, zone) for _, told in database.get(_KIND, ToldStory)]


def _in_zone(told: ToldStory, zone: tzinfo) -> ToldStory:
    if not isinstance(since := told.story.since, datetime):
        return told
    return replace(told, story=replace(told.story, since=since.astimezone(zone)))
