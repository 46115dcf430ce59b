"""The routes that give stories. A handler's docstring is its description in OpenAPI."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated

import msgspec
from litestar import get
from litestar.exceptions import NotFoundException
from litestar.params import QueryParameter
from msgspec.structs import asdict

from ruletide.results.story_json import ComparisonBody, StoryObject
from ruletide.service.http.limits import AnyRequest, stop_if_disconnected
from ruletide.service.http.rules import GroupParameter, WithQueryOptions, query_options
from ruletide.service.http.snapshot_cache import Cache, of_group


class BoundaryStory(StoryObject, frozen=True, gc=False, kw_only=True):
    """A story, and the snapshot that told it. Its `changes` are indices into that snapshot's."""

    sequence: int
    group: str | None
    end: datetime | None


class NewsBody(msgspec.Struct):
    """The latest stories, the number before `limit`, and the first and last boundary searched."""

    news: list[BoundaryStory]
    total: int
    oldest: int | None
    sequence: int | None
    tested: Annotated[list[int], msgspec.Meta(description="The boundaries that had a test.")]


@get("/news")
async def news(
    request: AnyRequest,
    cache: Cache,
    group: GroupParameter = None,
    limit: Annotated[int, QueryParameter(ge=1, description="The most stories to give.")] = 100,
    after: Annotated[int, QueryParameter(ge=0, description="Only boundaries after this.")] = 0,
) -> NewsBody:
    """Return the stories of the boundaries in the history, the newest first, of every group."""

    def answer() -> NewsBody:
        if not cache.runner.miner.tracks_changes:
            raise NotFoundException("this process has no news; start it with --changes")
        history, stories = cache.runner.stored_history(), list[BoundaryStory]()
        if not history:
            return NewsBody([], 0, None, None, [])
        if group is not None:
            of_group({entry.boundary.group: entry for entry in history}, group)
        tested = set[int]()
        for boundary, stored, _ in history:
            if boundary.sequence > after and group in (None, boundary.group):
                told = {key: getattr(boundary, key) for key in ("sequence", "group", "end")}
                found = stored.news()
                stories += (BoundaryStory(**asdict(each), **told) for each in found.stories or ())
                if found.stories is not None and not found.not_tested:
                    tested.add(boundary.sequence)
        stories.sort(key=lambda each: -each.sequence)
        first, last = (history[at].boundary.sequence for at in (0, -1))
        return NewsBody(stories[:limit], len(stories), first, last, sorted(tested))

    return await cache.reading.run(answer, request)


@get("/compare", operation_class=WithQueryOptions)
async def compare(
    request: AnyRequest,
    cache: Cache,
    fdr: Annotated[float | None, QueryParameter(description="The false discovery rate.")] = None,
) -> ComparisonBody:
    """Return what sets the window's baskets that `given` names apart from the rest."""
    parameters = {k: v for k, v in request.query_params.dict().items() if k != "fdr"}
    options = query_options(parameters, cache.query)
    if fdr is not None:
        options["fdr"] = fdr

    def answer() -> ComparisonBody:
        stories = cache.runner.miner.compare(progress=stop_if_disconnected, **options)
        return ComparisonBody(list(stories))

    return await cache.mining.run(answer, request)
