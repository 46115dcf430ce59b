"""Stories in JSON. One may account for thousands of changes, so it gives their rows in a list."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec.structs import asdict

from ruletide.model.errors import InputError
from ruletide.model.rule import Change
from ruletide.model.story import Story

S = TypeVar("S", bound=Story)
_Row = Annotated[int, msgspec.Meta(ge=0)]


class StoryObject(Story, frozen=True, gc=False):
    """A story. Each of its `changes` is an index into the snapshot's, if it is among those."""

    changes: tuple[_Row | Change, ...] = ()  # type: ignore[assignment]


class ComparisonBody(msgspec.Struct):
    """The stories of a comparison. In each, `before` is the rest and `after` the given baskets."""

    stories: list[Story]


def story_objects(stories: Sequence[Story], changes: Iterable[Change]) -> list[StoryObject]:
    """Return stories for a document that lists `changes`."""
    own = {change for story in stories for change in story.changes}
    rows = {change: row for row, change in enumerate(changes if own else ()) if change in own}
    return [_copy(each, StoryObject, (rows.get(c, c) for c in each.changes)) for each in stories]


def load_stories(objects: Sequence[StoryObject], changes: Iterable[Change]) -> list[Story]:
    """Return the stories of a document that lists `changes`. Raises `InputError` for a bad row."""
    listed = list(changes) if any(each.changes for each in objects) else []
    try:
        return [
            _copy(each, Story, (listed[c] if isinstance(c, int) else c for c in each.changes))
            for each in objects
        ]
    except IndexError:
        raise InputError("this is not a snapshot in JSON: `news` has a missing change") from None


def _copy(story: Story, cls: type[S], changes: Iterable[int | Change]) -> S:
    fields: dict[str, Any] = asdict(story) | {"changes": tuple(changes)}
    return cls(**fields)
