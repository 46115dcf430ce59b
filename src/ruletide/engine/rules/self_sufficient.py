"""Self-sufficient itemsets (Webb, 2010), by the tests of OPUS Miner (Webb and Vreeken, 2014).

Such a set has two or more items, and is

- productive: however it is split in two, the parts meet more than by chance;
- non-redundant: all its proper subsets are generators;
- independently productive: it is still productive without the baskets that hold what any one of its
  self-sufficient supersets adds to it.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ruletide.engine.rules.filters import of_kind
from ruletide.engine.rules.lattice import Lattice
from ruletide.engine.rules.significance import is_significant, layered_log_levels
from ruletide.engine.views.subset_counts import SubsetRequest
from ruletide.model.arrays import Bools, Ints, Longs, offsets_of
from ruletide.model.errors import SearchTooLarge
from ruletide.model.tuning import tuning

#: The most pairs of a productive set and a self-sufficient superset, which are all held at once.
_MAX_SUPERSETS = 40_000_000


def self_sufficient(lattice: Lattice, nodes: Ints, alpha: float) -> Ints:
    """Return the self-sufficient nodes. `nodes` must include all their productive supersets.

    Raises `SearchTooLarge` if the sets have too many subsets among them.
    """
    lengths = lattice.trie.length[nodes]
    longest = int(lengths.max(initial=0))
    levels = layered_log_levels(alpha, lattice.view.n_items, longest)
    productive = {
        length: _productive(lattice, nodes[lengths == length], length, levels[length])
        for length in range(longest, 1, -1)
    }
    supersets, found = _Supersets(lattice, productive), [nodes[:0]]
    for length in productive:  # the longest first
        found.append(supersets.independently_productive(length, levels[length]))
        supersets.add(found[-1], length)
    return np.sort(np.concatenate(found))


def _productive(lattice: Lattice, nodes: Ints, length: int, log_level: float) -> Ints:
    """Return those sets of one length that are productive and non-redundant."""
    trie, item_counts = lattice.trie, lattice.view.item_counts[lattice.ids]
    lattice.link(nodes)
    # Nearly all sets fail on one item against the rest, which takes no list of all their subsets.
    for position in range(length):
        links = lattice.links.start[nodes] + position
        rest, item = lattice.links.subsets[links], lattice.links.items[links]
        counts = trie.count[nodes], trie.count[rest], item_counts[item]
        nodes = nodes[is_significant(*counts, lattice.view.n, log_level)]
    subsets = lattice.subsets(nodes).values.reshape(-1, length)
    nodes = nodes[np.isin(subsets, of_kind(lattice, np.unique(subsets), "generators")).all(axis=1)]

    passed = np.empty(len(nodes), np.bool_)
    for batch in _batches(len(nodes), length):
        subsets = _all_subsets(lattice, nodes[batch], length)
        passed[batch] = _passes_every_split(trie.count[subsets], log_level)
    return nodes[passed]


class _Supersets:
    """For each productive set, what its self-sufficient supersets add to it."""

    def __init__(self, lattice: Lattice, productive: dict[int, Ints]) -> None:
        self._lattice, self._productive, self._n_pairs = lattice, productive, 0
        self._is_productive = np.zeros(len(lattice.trie), np.bool_)
        for nodes in productive.values():
            self._is_productive[nodes] = True
        # By a set's length: arrays whose columns are its node, and the node of the added items.
        self._pairs = {length: [np.empty((2, 0), np.int32)] for length in productive}

    def add(self, nodes: Ints, length: int) -> None:
        """Record self-sufficient sets of one length as supersets."""
        for batch in _batches(len(nodes), length):
            subsets = _all_subsets(self._lattice, nodes[batch], length)[:, 1:-1]
            is_needed = self._is_productive[subsets]
            pairs = np.array([subsets[is_needed], subsets[:, ::-1][is_needed]])
            self._n_pairs += pairs.shape[1]
            if self._n_pairs > _MAX_SUPERSETS:
                raise SearchTooLarge
            lengths = self._lattice.trie.length[pairs[0]]
            for shorter in range(2, length):
                self._pairs[shorter].append(pairs[:, lengths == shorter])

    def independently_productive(self, length: int, log_level: float) -> Ints:
        """Return those productive sets of one length that no superset so far explains."""
        lattice, nodes = self._lattice, self._productive[length]
        subsets, added = np.concatenate(self._pairs.pop(length), axis=1)
        added = added[np.argsort(subsets)]
        tested, n_supersets = np.unique(subsets, return_counts=True)
        starts, passed = offsets_of(n_supersets), np.empty(len(tested), np.bool_)
        for batch in _batches(len(tested), length):
            bounds = starts[batch.start : batch.stop + 1]
            itemsets = lattice.trie.rows(tested[batch])
            excluded = lattice.trie.rows(added[bounds[0] : bounds[-1]])
            request = SubsetRequest(itemsets, excluded, bounds - bounds[0]).renumber(lattice.ids)
            passed[batch] = _passes_every_split(lattice.view.count_subsets(request), log_level)
        return np.setdiff1d(nodes, tested[~passed])


def _batches(n_sets: int, length: int) -> Iterator[slice]:
    """Split sets of one length into batches whose subsets can all be listed at once."""
    size = max(1, tuning.subset_batch >> length)
    return (slice(start, start + size) for start in range(0, n_sets, size))


def _all_subsets(lattice: Lattice, nodes: Ints, length: int) -> Ints:
    """Return a row of each set's subsets. The bits of a column's number choose their items.

    So the first is the empty set, and a row in reverse has the complements.
    """
    subsets = nodes[:, None]
    for position in reversed(range(length)):
        lattice.link(np.unique(subsets))
        without = lattice.links.subsets[lattice.links.start[subsets] + position]
        subsets = np.stack((without, subsets), axis=-1).reshape(len(nodes), -1)
    return subsets


def _passes_every_split(counts: Longs, log_level: float) -> Bools:
    """Return which sets are productive, given the counts of their subsets as in `_all_subsets`."""
    half = counts.shape[1] // 2
    left, right = counts[:, 1:half], counts[:, ::-1][:, 1:half]
    return is_significant(counts[:, -1:], left, right, counts[:, :1], log_level).all(axis=1)  # type: ignore[return-value]
