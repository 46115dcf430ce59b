"""Gives one spelling to the labels that shards spell differently, such as "Tea" and "tea"."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from ruletide.cluster.mining.shard import ViewSummary
from ruletide.model.event import Item, item_order
from ruletide.model.name_matching import fold


class Spellings:
    """The spelling that is shown for each item of a window. It never changes once it is made.

    Labels are one item if they differ only in case, spacing or Unicode form, or as 1 and "1" do.
    """

    def __init__(self, shown: Iterable[Item] = ()) -> None:
        self._keys: dict[Item, str] = {}  # cached, since folding a whole catalogue is slow
        self._shown = {self._key(label): label for label in shown}

    @property
    def labels(self) -> list[Item]:
        """The labels that are shown, from which an equal `Spellings` can be made."""
        return list(self._shown.values())

    def shown(self, label: Item) -> Item:
        """Return the spelling of a label's item, or the label itself if there is no such item."""
        return self._shown.get(self._key(label), label)

    def carried_to(self, summaries: Sequence[ViewSummary]) -> Spellings:
        """Return the spellings of the items in some views: these, or else each one's commonest."""
        new, counts = Spellings(), Counter[Item]()
        for summary in summaries:
            for label, count in zip(summary.labels or (), summary.counts.tolist(), strict=True):
                new._keys[label] = key = self._key(label)
                if key in self._shown:
                    new._shown[key] = self._shown[key]
                else:
                    counts[label] += count
        for label in sorted(counts, key=lambda label: (-counts[label], item_order(label))):
            new._shown.setdefault(new._keys[label], label)
        return new

    def _key(self, label: Item) -> str:
        return self._keys.get(label) or fold(str(label))
