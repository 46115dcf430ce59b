"""The building blocks of the built-in algorithms, for anyone who writes a compiled one.

docs/algorithm-api.md describes each name. An algorithm in plain Python needs none of them.

>>> import numpy as np
>>> from ruletide import algorithm_api as api
>>> @api.kernel
... def count_bits(words):
...     total = 0
...     for word in words:
...         total += api.popcount(word)
...     return total
>>> count_bits(np.array([3, -1]))
66
"""

from ruletide.engine.kernels.bits import hash_combine as hash_combine
from ruletide.engine.kernels.bits import hash_word as hash_word
from ruletide.engine.kernels.bits import highest_bit as highest_bit
from ruletide.engine.kernels.bits import lowest_bit as lowest_bit
from ruletide.engine.kernels.bits import popcount as popcount
from ruletide.engine.kernels.bits import prefetch as prefetch
from ruletide.engine.kernels.jit import inline_kernel as inline_kernel
from ruletide.engine.kernels.jit import kernel as kernel
from ruletide.engine.kernels.ragged_rows import add_counts as add_counts
from ruletide.engine.kernels.ragged_rows import renumber as renumber
from ruletide.engine.kernels.ragged_rows import sorted_rows as sorted_rows
from ruletide.engine.kernels.ragged_rows import transpose as transpose
from ruletide.engine.kernels.threads import MIN_PARALLEL_CELLS as MIN_PARALLEL_CELLS
from ruletide.engine.kernels.threads import map_on_cores as map_on_cores
from ruletide.engine.kernels.threads import n_cores as n_cores
from ruletide.engine.views.bitmaps import DeltaBitmaps as DeltaBitmaps
from ruletide.engine.views.bitmaps import bitmaps_of as bitmaps_of
from ruletide.engine.views.bitmaps import count_extensions as count_extensions
from ruletide.engine.views.trie import EMPTY as EMPTY
from ruletide.engine.views.trie import UNCOUNTED as UNCOUNTED
from ruletide.engine.views.trie import ItemsetTrie as ItemsetTrie
from ruletide.engine.views.trie import Nodes as Nodes
from ruletide.engine.views.trie import child as child
from ruletide.engine.views.trie import decode_itemset as decode_itemset
from ruletide.engine.views.trie import has_capacity as has_capacity
from ruletide.engine.views.trie import intern as intern
from ruletide.engine.views.trie import intern_with as intern_with
from ruletide.hooks.algorithm import Delta as Delta
from ruletide.hooks.algorithm import Header as Header
from ruletide.hooks.algorithm import Live as Live
from ruletide.hooks.algorithm import Paths as Paths
from ruletide.model.arrays import Bools as Bools
from ruletide.model.arrays import Ints as Ints
from ruletide.model.arrays import Longs as Longs
from ruletide.model.arrays import positions_of as positions_of
from ruletide.model.arrays import with_capacity as with_capacity
from ruletide.model.event import label_order as label_order
from ruletide.model.tuning import tuning as tuning
