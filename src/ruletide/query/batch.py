"""Encodes a fixed batch of baskets as a view. It needs no FP-tree, since none is ever removed."""

from __future__ import annotations

from collections.abc import Sequence

from ruletide.engine.kernels.ragged_rows import take
from ruletide.engine.kernels.threads import map_on_cores, n_cores
from ruletide.engine.tree.dictionary import Dictionary
from ruletide.engine.views.view import TableView
from ruletide.model.amounts import BasketValues
from ruletide.model.arrays import Rows
from ruletide.model.baskets import Baskets
from ruletide.model.tuning import tuning


def batch_view(baskets: object) -> TableView | None:
    """Return a view of a `Baskets` or a list of well-formed lists of items, and otherwise None."""
    if isinstance(baskets, Baskets):
        dictionary = Dictionary()
        rows = dictionary.encode_table(baskets, baskets.rows)
        values = BasketValues(rows, baskets.amounts, baskets.customers)
        is_plain = values.amounts is None and values.customers is None
        return TableView(rows, dictionary, values=None if is_plain else lambda: values)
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
    jobs = [starts[::2], starts[1::2]] if n_cores() > 1 and len(starts) > 1 else [starts]
    encoded = [job for job in map_on_cores(encode, jobs, len(baskets) * 8) if job is not None]
    if len(encoded) < len(jobs):
        return None
    dictionary, blocks = encoded[0]
    for other_dictionary, other_blocks in encoded[1:]:
        ids = dictionary.merge_labels(other_dictionary)
        for block in other_blocks:
            block.values[:] = take(ids, block.values)
        blocks += other_blocks
    return TableView(blocks, dictionary)
