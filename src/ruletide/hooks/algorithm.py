"""The contract of a mining algorithm."""

from __future__ import annotations

from typing import Protocol, runtime_checkable

from ruletide.hooks.view import View
from ruletide.model.itemsets import Itemsets, Task


@runtime_checkable
class Algorithm(Protocol):
    """Finds frequent itemsets. The first line of its docstring is its help.

    Each miner asks for its own instance. Several threads may call it at once, but only one at a
    time with a view that is `live`. It is asked only for the kind "all", unless it has an
    attribute `kinds` that lists others.
    """

    name: str

    def mine(self, view: View, task: Task) -> Itemsets:
        """Every itemset that meets the task, in any order. Call `task.check` as they add up."""
