"""Baskets that will never change, as a view. They need no tree that can give them up again."""

from __future__ import annotations

from collections.abc import Sequence

from ruletide.engine.kernels.rows import take
from ruletide.engine.kernels.threads import map_on_cores, n_cores
from ruletide.engine.tree.dictionary import Dictionary
from ruletide.engine.views.view import TableView
from ruletide.model.arrays import Rows
from ruletide.model.baskets import Baskets
from ruletide.model.tuning import tuning


def batch_view(baskets: object) -> TableView | None:
    """None unless they are a table, or a list of nothing but well-formed lists of items."""
    if isinstance(baskets, Baskets):
        dictionary = Dictionary()
        return TableView(dictionary.encode_table(baskets, baskets.rows), dictionary)
    if not isinstance(baskets, list | tuple):
        return None

    def encode(starts: Sequence[int]) -> tuple[Dictionary, list[Rows]] | None:
        dictionary, blocks = Dictionary(), []
        for start in starts:
            block = dictionary.encode_lists(baskets[start : start + tuning.encode_batch])
            if block is None:
                return None
            blocks.append(block)
        return dictionary, blocks

    # Packing holds the GIL and reading the bytes doesn't, so two threads can take turns.
    starts = range(0, len(baskets) or 1, tuning.encode_batch)
    shares = [starts[::2], starts[1::2]] if n_cores() > 1 and len(starts) > 1 else [starts]
    first, *others = map_on_cores(encode, shares, len(baskets) * 8)
    if first is None:
        return None
    dictionary, blocks = first
    for other in others:
        if other is None:
            return None
        ids = dictionary.absorb(other[0])
        for block in other[1]:
            block.values[:] = take(ids, block.values)
        blocks += other[1]
    return TableView(blocks, dictionary)
