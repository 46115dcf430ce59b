"""Noticing, from a sample of ids, a source that is not partitioned by basket id."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence

from ruletide.cluster.streams.crew import Crew, ShardFailed
from ruletide.cluster.streams.layout import Layout
from ruletide.model.errors import InputError
from ruletide.model.event import BasketId


def check_apart(crew: Crew, layout: Layout, samples: Sequence[Sequence[BasketId]]) -> None:
    """That no shard holds a basket with an id from another's sample."""
    questions = {
        shard: (ids,)
        for shard in range(len(samples))
        if (ids := [id for other, sample in enumerate(samples) if other != shard for id in sample])
    }
    for shard, held in crew.call_each("holds", questions).items():
        if held:
            other = next(n for n, sample in enumerate(samples) if n != shard and held[0] in sample)
            shares = " and in ".join(str(layout.share(n)) for n in sorted((shard, other)))
            cause = (
                f"{layout.source} is not partitioned by basket id: events of the basket "
                f"{reprlib.repr(held[0])} came in {shares}, so the shards' counts would be wrong. "
                "Send all of a basket's events to one part; or, if these are two baskets, tell "
                "them apart with more --basket fields. Then start from fresh state."
            )
            raise ShardFailed(InputError(cause))
