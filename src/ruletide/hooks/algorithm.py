"""The contract of a mining algorithm."""

from __future__ import annotations

from typing import Protocol, runtime_checkable

from ruletide.hooks.view import View
from ruletide.model.itemsets import Itemsets, Task


@runtime_checkable
class Algorithm(Protocol):
    """A plugin that finds frequent itemsets. The first paragraph of its docstring is its help.

    Each miner gets its own instance. Several threads may call `mine` at once, but only one at a
    time with a view that has a `live`. The task's kind is always "all", unless the algorithm has an
    attribute `kinds` that lists others.

    >>> import ruletide
    >>> class SingleItems:
    ...     name = "single_items"
    ...     def mine(self, view, task):
    ...         items, counts = view.header(task.min_count)
    ...         return ruletide.Itemsets.of({(item,): n for item, n in zip(items, counts)})
    >>> isinstance(SingleItems(), ruletide.Algorithm)
    True
    """

    name: str

    def mine(self, view: View, task: Task) -> Itemsets:
        """Return every itemset that meets the task, in any order.

        Raises `TooManyPatterns` through `task.check`, which it must call as the itemsets add up.
        Any other error reaches the user as a `PluginError`.
        """
