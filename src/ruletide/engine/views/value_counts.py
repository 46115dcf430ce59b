"""Sums the amounts, and counts the returning customers, of the baskets that hold some itemsets.

Items are numbered from 0 to `n_items`, and the work is quickest with the rarest first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.bits import lowest_bit, popcount
from ruletide.engine.kernels.jit import kernel
from ruletide.engine.kernels.ragged_rows import take, transpose
from ruletide.engine.kernels.threads import map_on_cores, n_cores
from ruletide.engine.views.bitmaps import PrefixBitmaps, bitmaps_of, intersect, prefix_bitmaps
from ruletide.engine.views.trie import ItemsetTrie, Nodes
from ruletide.engine.views.value_table import ValuedRows
from ruletide.model.amounts import MONEY_SCALE, NO_CUSTOMER
from ruletide.model.arrays import Bools, Ints, Longs, Rows, offsets_of, positions_of
from ruletide.model.errors import InputError

_MAX_TOTAL = 9 * 10**18  # within an int64, with room for the rounding of a float sum
_JOBS_PER_CORE = 4


class _Columns(NamedTuple):
    """The lines of a block of baskets, by item and then by basket.

    The lines for the `k`th set bit of all the items' bitmaps are at `starts[k]:starts[k + 1]`.
    """

    bitmaps: Longs
    bits_before: Longs  # for each word of `bitmaps`
    starts: Longs
    lines: Ints  # numbered from 0 within the block
    amounts: Longs


def check_total(total: float) -> None:
    """Raise `InputError` if sums of up to `total` ten-thousandths could overflow."""
    if total >= _MAX_TOTAL:
        raise InputError(f"the amounts add up to over {_MAX_TOTAL // MONEY_SCALE:,}")


def sum_amounts(sales: ValuedRows, itemsets: Rows, n_items: int) -> Longs:
    """Return, for each item of each itemset, the money on its lines in the set's baskets.

    A line that counts as several of a set's items goes to the first of them.
    """
    assert sales.amounts is not None
    check_total(np.abs(take(sales.amounts, sales.lines), dtype=np.float64).sum())
    trie, nodes, places = _distinct_itemsets(itemsets, n_items)
    distinct = trie.rows(nodes)
    sums, has_shared_line = _sum_each(sales, n_items, trie, nodes, distinct)
    keys = np.arange(distinct.n).repeat(distinct.lengths) * n_items + distinct.values
    wanted = places.astype(np.int64).repeat(itemsets.lengths) * n_items + itemsets.values
    sums = sums[keys.searchsorted(wanted)]
    # The order of a set's items matters only if they share a line, so only those are summed again.
    if (is_ordered := has_shared_line[places]).any():
        rows = np.flatnonzero(is_ordered)
        ordered, _ = _sum_each(sales, n_items, trie, nodes[places[rows]], itemsets.take(rows))
        sums[is_ordered.repeat(itemsets.lengths)] = ordered
    return sums


def count_repeats(baskets: Rows, customers: Longs, itemsets: Rows, n_items: int) -> Longs:
    """Return two rows of sums over each itemset's baskets, taken customer by customer.

    The first counts the baskets that follow another of the same customer's, and the second counts
    all the baskets that they follow.
    """
    trie, nodes, places = _distinct_itemsets(itemsets, n_items)
    order = np.argsort(customers)  # each customer's baskets then follow one another
    customers = customers[order]
    state = np.zeros((len(nodes), 4), np.int64)
    state[:, 0] = NO_CUSTOMER

    def count(bitmaps: Longs, block: Longs, prefixes: PrefixBitmaps, job: slice) -> None:
        _count_repeats(trie.nodes, nodes[job], bitmaps, block, prefixes, state[job])

    for start, stop, bitmaps in _blocks(baskets.take(order), n_items):
        _share_out(partial(count, bitmaps, customers[start:stop]), trie, nodes, stop - start)
    return state[places, 2:].T


def _distinct_itemsets(itemsets: Rows, n_items: int) -> tuple[ItemsetTrie, Ints, Ints]:
    """Return a trie, the distinct itemsets' nodes in its order, and each row's place among them."""
    trie = ItemsetTrie(n_items, itemsets.n)
    nodes = trie.add_rows(itemsets)
    distinct = trie.distinct(nodes)
    return trie, distinct, positions_of(distinct, len(trie))[nodes]


def _blocks(baskets: Rows, n_items: int) -> Iterator[tuple[int, int, Longs]]:
    """Yield the start, the stop and the items' bitmaps of each block of baskets."""
    start = 0
    for bitmaps in bitmaps_of(baskets, np.ones(baskets.n, np.int64), n_items):
        stop = min(start + 64 * bitmaps.shape[1], baskets.n)
        yield start, stop, bitmaps
        start = stop


def _share_out(
    work: Callable[[PrefixBitmaps, slice], None], trie: ItemsetTrie, nodes: Ints, n_baskets: int
) -> None:
    """Call `work` on every core with runs of the nodes, and fresh prefixes for each run."""
    size, longest = len(nodes) // (_JOBS_PER_CORE * n_cores()) + 1, int(trie.length.max())
    jobs = [slice(start, start + size) for start in range(0, len(nodes), size)]
    n_words = len(nodes) * n_baskets // 64
    map_on_cores(lambda job: work(prefix_bitmaps(longest, n_baskets), job), jobs, n_words)


def _sum_each(
    sales: ValuedRows, n_items: int, trie: ItemsetTrie, nodes: Ints, itemsets: Rows
) -> tuple[Longs, Bools]:
    """Return what `sum_amounts` does, and whether each itemset has a line in two of its items."""
    sums, has_shared_line = np.zeros(len(itemsets.values), np.int64), np.zeros(len(nodes), np.bool_)

    def add(columns: _Columns, prefixes: PrefixBitmaps, job: slice) -> None:
        sets = Rows(itemsets.offsets[job.start : job.stop + 1], itemsets.values)
        taken_by, is_shared = np.full(len(columns.lines), -1, np.int32), has_shared_line[job]
        _add_amounts(trie.nodes, nodes[job], sets, columns, prefixes, taken_by, sums, is_shared)

    for start, stop, bitmaps in _blocks(sales.rows, n_items):
        columns = _columns_of(sales.take(np.arange(start, stop)), bitmaps)
        _share_out(partial(add, columns), trie, nodes, stop - start)
    return sums, has_shared_line


def _columns_of(block: ValuedRows, bitmaps: Longs) -> _Columns:
    rows, lines, amounts, _ = block
    assert amounts is not None
    cells = transpose(Rows(np.arange(len(lines) + 1), rows.values), len(bitmaps)).values
    keys = take(rows.values, cells, np.int64) * rows.n
    keys += take(np.arange(rows.n).repeat(rows.lengths), cells)
    starts = np.flatnonzero(np.diff(keys, prepend=-1, append=-2))
    # NumPy counts the bits of a signed word's magnitude.
    bits_before = offsets_of(np.bitwise_count(bitmaps.view(np.uint64)).ravel())[:-1]
    numbers = np.cumsum(np.diff(lines, prepend=lines[:1]) != 0, dtype=np.int32)
    by_item = take(numbers, cells), take(amounts, take(lines, cells))
    return _Columns(bitmaps, bits_before.reshape(bitmaps.shape), starts, *by_item)


@kernel
def _add_amounts(
    trie: Nodes,
    nodes: Ints,
    itemsets: Rows,
    columns: _Columns,
    prefixes: PrefixBitmaps,
    taken_by: Ints,
    sums: Longs,
    has_shared_line: Bools,
) -> None:
    """Add one block's money to `sums`. `taken_by` has the last itemset that counted each line."""
    bitmaps, bits_before, starts, lines, amounts = columns
    for row in range(len(nodes)):
        length, n_shared = intersect(trie, nodes[row], bitmaps, prefixes), 0
        for cell in range(itemsets.offsets[row], itemsets.offsets[row + 1]):
            item, total = itemsets.values[cell], 0
            for at in range(prefixes.n_words[length]):
                word, position = prefixes.words[length, at], prefixes.positions[length, at]
                held, before = bitmaps[item, position], bits_before[item, position]
                for _ in range(popcount(word)):
                    bit = lowest_bit(word)
                    word &= word - 1
                    rank = before + popcount(held & ~(-1 << bit))
                    for entry in range(starts[rank], starts[rank + 1]):
                        if taken_by[lines[entry]] == row:
                            n_shared += 1
                        else:
                            taken_by[lines[entry]] = row
                            total += amounts[entry]
            sums[cell] += total
        has_shared_line[row] |= n_shared > 0


@kernel
def _count_repeats(
    trie: Nodes,
    nodes: Ints,
    bitmaps: Longs,
    customers: Longs,
    prefixes: PrefixBitmaps,
    state: Longs,
) -> None:
    """Go on counting each itemset's repeats from its row of `state`.

    A row has the latest customer, their earlier baskets, and the two sums of `count_repeats`.
    """
    for row in range(len(nodes)):
        length = intersect(trie, nodes[row], bitmaps, prefixes)
        latest, n_earlier = state[row, 0], state[row, 1]
        n_repeats = n_followed = 0
        for at in range(prefixes.n_words[length]):
            word, first = prefixes.words[length, at], 64 * prefixes.positions[length, at]
            for _ in range(popcount(word)):
                customer = customers[first + lowest_bit(word)]
                word &= word - 1
                n_earlier = (n_earlier + 1) * (customer == latest)
                n_repeats += customer == latest
                n_followed += n_earlier
                latest = customer
        state[row, 0], state[row, 1] = latest, n_earlier
        state[row, 2] += n_repeats
        state[row, 3] += n_followed
