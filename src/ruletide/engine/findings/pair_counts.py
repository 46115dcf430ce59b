"""Implements `PairCounts`: it reads a view's pairs in blocks, and keeps only those asked for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from ruletide.engine.findings.chance import ChanceModel
from ruletide.engine.findings.pairs import MIN_COUNT, Catalogue, PairArrays
from ruletide.engine.kernels.threads import map_on_cores
from ruletide.engine.rules.expected import SIZE_BAND_STARTS
from ruletide.engine.views.pair_counter import CountedPairs
from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Floats, Ints, Longs, offsets_of, positions_of, read_only
from ruletide.model.errors import TooManyPatterns
from ruletide.model.event import Item, label_order
from ruletide.model.option_text import OptionText
from ruletide.model.tuning import tuning

_BAND_SIZES = np.array([0, *SIZE_BAND_STARTS], float)
#: Below this count by chance, even a pair that is in no basket is too near it to be significant.
_MIN_EXPECTED_TO_MISS = 7
_TOO_MANY = (
    "over {:,} pairs of items stand out, as when very long orders repeat. Leave those orders out, "
    "or group the products with a {taxonomy}"
)


class ViewPairCounts:
    """Implements `PairCounts`. Its answers depend on the baskets alone, not on ids or on order."""

    def __init__(self, view: BaseView) -> None:
        ids, counts = view.header()
        is_common = counts >= MIN_COUNT
        labels = view.labels(common := ids[is_common])
        # Of two equally common items, the antecedent is then the one whose label sorts first.
        by_label = np.array(label_order(labels), np.intp)[::-1]
        order = by_label[np.argsort(-counts[is_common][by_label], kind="stable")]
        self.n, self.has_amounts, self.has_customers = view.n, view.has_amounts, view.has_customers
        self.ids, self.item_counts = common[order], read_only(counts[is_common][order])
        self.items: Sequence[Item] = tuple(map(labels.__getitem__, order.tolist()))

        self._counter = view.pair_counter(np.append(self.ids, ids[~is_common]), SIZE_BAND_STARTS)
        in_bands = self._counter.bands.item_counts[: len(order)]
        #: About how many cells are read to count each item's pairs.
        self._work = in_bands @ _BAND_SIZES[: in_bands.shape[1]]
        self._work[: tuning.dense_pair_items] = np.arange(min(len(order), tuning.dense_pair_items))
        self.chance = ChanceModel.of(self._counter.bands, len(order))
        self.catalogue = Catalogue(
            view, self.ids, self.item_counts, self.chance, self.has_customers
        )

    @cached_property
    def above_chance(self) -> PairArrays:
        def read(items: range) -> CountedPairs:
            return self.chance.far_from(self._counter.seen(items, MIN_COUNT), 1)

        return self._read(read, self._work)

    @cached_property
    def below_chance(self) -> PairArrays:
        # Items are in order of count, so those that each could miss are the first few.
        least_count = _MIN_EXPECTED_TO_MISS * self.n / self.item_counts
        n_partners = np.searchsorted(-self.item_counts, -least_count, "right")
        n_partners = np.minimum(n_partners, np.arange(len(n_partners)))

        def read(items: range) -> CountedPairs:
            lengths = n_partners[items.start : items.stop]
            first = np.arange(items.start, items.stop, dtype=np.int32).repeat(lengths)
            second = np.arange(len(first)) - offsets_of(lengths)[:-1].repeat(lengths)
            return self.chance.far_from(self._count(first, second.astype(np.int32)), -1)

        return self._read(read, (self._work + n_partners) * (n_partners > 0))

    def frequent(self, min_count: int) -> PairArrays:
        return self._read(lambda items: self._counter.seen(items, int(min_count)), self._work)

    def of(self, first: ArrayLike, second: ArrayLike) -> PairArrays:
        places = np.arange(len(self.items), dtype=np.int32)
        firsts, seconds = (
            places[side.ravel()] if side.size else places[:0]
            for side in np.broadcast_arrays(first, second)
        )

        def read(rows: range) -> CountedPairs:
            return self._count(firsts[rows.start : rows.stop], seconds[rows.start : rows.stop])

        rarer = np.maximum(firsts, seconds)
        work = self._work[rarer]
        work[1:][rarer[1:] == rarer[:-1]] = 1
        work[rarer < tuning.dense_pair_items] = 1
        return self._read(read, work)

    def against_chance(self, item: int, others: Sequence[int]) -> tuple[Longs, Floats]:
        """Return an item's count with each of a few others, and by chance, quicker than `of`."""
        pair = np.full(len(others), item, np.int32), np.array(others, np.int32)
        return self._counter.count(*pair), self.chance.expected(*pair)

    def recount(self, pairs: PairArrays) -> PairArrays:
        """Count pairs that were found in some of these baskets."""
        places = positions_of(self.ids, self.catalogue.view.n_ids)[pairs.catalogue.ids]
        return self.of(places[pairs.antecedent], places[pairs.consequent])

    def _count(self, first: Ints, second: Ints) -> CountedPairs:
        return CountedPairs(first, second, self._counter.count(first, second))

    def _read(self, read: Callable[[range], CountedPairs], work: Floats) -> PairArrays:
        """Call `read` for runs of positions in `work` that cost about alike, and join the pairs."""
        if (total := work.sum()) <= tuning.pair_block_cells:
            return PairArrays(self.catalogue, *read(range(len(work))))
        starts = 1 + np.flatnonzero(np.diff(np.cumsum(work) // tuning.pair_block_cells))
        blocks = [range(*ends) for ends in pairwise([0, *starts.tolist(), len(work)])]
        sizes: list[int] = []

        def read_within_limit(block: range) -> CountedPairs:
            sizes.append(len((pairs := read(block)).counts))
            if sum(sizes) > tuning.max_pairs:
                raise TooManyPatterns(OptionText(_TOO_MANY, tuning.max_pairs))
            return pairs

        parts = map_on_cores(read_within_limit, blocks, int(total) * self._counter.is_thread_safe)
        return PairArrays(self.catalogue, *map(np.concatenate, zip(*parts, strict=True)))
