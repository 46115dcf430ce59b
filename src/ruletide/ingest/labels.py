"""What a cell of items names: one label however it was typed, or a line to leave out."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ruletide.ingest.mapping import Fields, SkipRule
from ruletide.ingest.voids import VOIDED, without_void_mark
from ruletide.model.arrays import Ints
from ruletide.model.basket_packing import pack, unpack
from ruletide.model.event import Item
from ruletide.model.name_matching import fold

#: The code of a blank cell. Its label is "".
BLANK = 0
# `2 x Latte` or `Latte x2`, but not the size in `2 x 4 timber`.
COUNT = re.compile(r"^\s*[1-9]\d*\s*[x×]\s+(?=[^\d\s])|(?<=[^\d\s])\s+[x×]\s*[1-9]\d*\s*$")


def item_pattern(separator: str) -> str:
    """Return a pattern, for Python or DuckDB, of one item in a cell and the separator after it.

    The comma in `Latte (Large, Oat)` is within an item.
    """
    escaped = "".join(rf"\x{ord(c):02x}" if c.isascii() else c for c in separator)
    return rf"(?s)((?:\([^()]*\)|.)*?){escaped}"


class LabelCodes:
    """Gives one code to the labels that differ only in case, spacing or Unicode form, as 1 and "1".

    `labels` has for each code the spelling that came first, without the spaces around it.
    """

    def __init__(self, is_exact: bool) -> None:
        self.labels: list[Item] = [""]
        self._is_exact = is_exact
        self._codes = {"": BLANK}
        self._tag_prefixes: dict[str, set[str]] = {}  # by tag, as its labels are spelled

    def code(self, label: Item) -> int:
        text = str(label)
        key = text if self._is_exact and text.strip() else fold(text)
        code = self._codes.setdefault(key, len(self.labels))
        if code == len(self.labels):
            self.labels.append(text.strip() if label is text and not self._is_exact else label)
        return code

    def tag_codes(self, tag: str, values: Sequence[str]) -> Ints:
        """Return the code of `tag=value` for each value, or `BLANK` for a blank one."""
        name, prefixes = tag.strip(), self._tag_prefixes.setdefault(tag, set())
        texts = values if self._is_exact else map(str.strip, values)
        codes = [self.code(f"{name}={text}") if text.strip() else BLANK for text in texts]
        prefixes.update(str(self.labels[code])[: len(name) + 1] for code in codes if code != BLANK)
        return np.array(codes, np.int32)

    def tag_prefixes(self, time_tags: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return how the labels of all tags so far start, and how those of `time_tags` do."""
        prefixes = self._tag_prefixes
        of_time = (each for tag in time_tags for each in prefixes.get(tag, ()))
        return tuple(sorted(set().union(*prefixes.values()))), tuple(sorted(of_time))


class ItemRules(NamedTuple):
    """How to read the cells of one column of items."""

    skip: Sequence[SkipRule] = ()
    finds_voids: bool = False
    #: The items were split from one cell, so each may have spaces around it.
    are_split: bool = False
    strips_counts: bool = False

    @staticmethod
    def of(options: Fields, skip: Sequence[SkipRule], are_split: bool) -> ItemRules:
        return ItemRules(skip, not options.keep_voided, are_split, not options.exact_labels)

    @property
    def reasons(self) -> list[str]:
        """The reasons for leaving a line out. `ItemCodes` numbers them from 1."""
        return [*(rule.reason for rule in self.skip), VOIDED]


class ItemCodes:
    """Judges cells of items. A table gives it each distinct cell once."""

    def __init__(self, spellings: LabelCodes, rules: ItemRules) -> None:
        self.spellings, self.rules = spellings, rules

    def encode(self, cells: Sequence[Item]) -> tuple[Ints, Ints]:
        """Return each cell's code, and the number of its reason to be left out or else 0.

        Raises `Rejected` if a cell can't be stored.
        """
        judged = map(self._judge, unpack(pack(list(cells))))
        both = np.fromiter(chain.from_iterable(judged), np.int32)
        return both[::2], both[1::2]

    def _judge(self, label: Item) -> tuple[int, int]:
        rules = self.rules
        if rules.are_split and isinstance(label, str):
            label = (COUNT.sub("", label) if rules.strips_counts else label).strip()
        reason = 0
        for number, rule in enumerate(rules.skip, 1):
            reason = reason or number * rule.matches(str(label))
        if rules.finds_voids and not reason and (item := without_void_mark(str(label))) is not None:
            label, reason = item, len(rules.skip) + 1
        return self.spellings.code(label), reason
