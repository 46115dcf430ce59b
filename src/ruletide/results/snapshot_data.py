"""The fields of a snapshot, which is all that exporters, tables and comparisons need of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ruletide.model.arrays import Longs
from ruletide.model.event import Item
from ruletide.model.narrowing import Narrowing
from ruletide.model.option_text import OptionText
from ruletide.model.window_bounds import WindowBounds
from ruletide.results.columns import ChangeList, ItemsetList, RuleList
from ruletide.results.finding_list import FindingList
from ruletide.results.story_list import StoryList
from ruletide.results.wording import format_count, format_time

#: The fields whose text may mention options.
MESSAGE_FIELDS = ("hint", "raised", "error", "findings_hint")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SnapshotData:
    """The results of one query over one window. `Snapshot` adds the methods that use them."""

    rules: RuleList
    itemsets: ItemsetList
    n_baskets: int
    min_count: int  #: the support threshold, as a number of baskets
    min_confidence: float | None  #: None if rules were not asked for
    bounds: WindowBounds
    narrowed: Narrowing | None = None  #: the options, beyond thresholds, that left anything out
    total: int | None = None  #: if `limit` cut `table` short, how many rows it had before
    group: str | None = None  #: with `by`, the tag's value; blank if the window has none
    groups_left_out: int | None = None  #: if any groups had fewer than `min_baskets`, how many
    unmapped: tuple[Item, ...] = ()  #: the items that the taxonomy doesn't list
    #: Under a taxonomy, the labels that a product in a cart counts as. It is not kept in JSON.
    counts_as: Callable[[Item], list[Item]] | None = None
    #: Each name in `given` and `exclude`, with the label that it stood for. It is not kept in JSON.
    spellings: tuple[tuple[Item, Item], ...] = ()
    #: The count of each of the labels in `rules.sets`. It is not kept in JSON.
    item_counts: Longs | None = None
    #: Implements `Snapshot.refine`. It is not kept in JSON.
    refiner: Callable[[Any, Mapping[str, Any]], Any] | None = None
    hint: str | None = None  #: on demand, why nothing was found and what would find something
    raised: str | None = None  #: why `min_count` is above what the default thresholds come to
    error: str | None = None  #: why a boundary's snapshot has no rules
    findings: FindingList | None = None  #: with the option `findings`
    findings_hint: str | None = None  #: why there are no findings, or few
    news: StoryList | None = None  #: at a boundary, with `changes=True`
    changes: ChangeList | None = None  #: at a boundary, with `changes=True`
    not_tested: str | None = None  #: why `news` is empty with no test having been made
    not_compared: str | None = None  #: why `changes` is empty with no comparison having been made
    option_texts: tuple[OptionText, ...] = ()  #: for `marked`; it is not saved

    def __post_init__(self) -> None:
        if self.findings is not None:  # `replace` may be given any sequence
            object.__setattr__(self, "findings", FindingList(self.findings))
        if self.news is not None:
            object.__setattr__(self, "news", StoryList(self.news))
        if self.changes is not None:
            object.__setattr__(self, "changes", ChangeList.of(self.changes))
        for name in MESSAGE_FIELDS:  # some serializers refuse a subclass of str
            if isinstance(text := getattr(self, name), OptionText):
                object.__setattr__(self, name, str(text))
                object.__setattr__(self, "option_texts", (*self.option_texts, text))

    def marked(self, text: str) -> str:
        """Return a hint, `raised` or `error` as an `OptionText`, if it mentions any option."""
        return next((each for each in self.option_texts if each == text), text)

    @property
    def sequence(self) -> int:
        """The boundary's number, from 1. A snapshot taken on demand has the next boundary's."""
        return self.bounds.sequence

    @property
    def partial(self) -> bool:
        """Whether the window is still open, or is longer than the stream so far."""
        return self.bounds.partial

    @property
    def start(self) -> datetime | None:
        """When a time window starts, or None if it has no start or is not a time window."""
        return self.bounds.start

    @property
    def end(self) -> datetime | None:
        """When a time window ends, or None if it is not a time window."""
        return self.bounds.end

    @property
    def table(self) -> RuleList | ItemsetList:
        """The rules, or the itemsets if rules were not asked for."""
        return self.itemsets if self.min_confidence is None else self.rules

    @property
    def summary(self) -> str:
        """One line that says what was found, in how many baskets, and over what time."""
        has_rules = self.min_confidence is not None
        text = f"{len(self.table):,} of " * bool(self.total)
        text += format_count(self.total or len(self.table), "rule" if has_rules else "itemset")
        text += f" and {format_count(len(self.itemsets), 'itemset')}" * has_rules
        return f"{text} from {self.coverage}" + (f": {self.error}" if self.error else "")

    @property
    def coverage(self) -> str:
        """How many baskets there are, of which group, and over what time, in words."""
        text = format_count(self.n_baskets, "basket")
        if self.group:
            text += f" in the group {self.group}"
        if self.end:
            text += f", {format_time(self.start)} to" if self.start else ", up to"
            text += f" {format_time(self.end)} {self.end.tzname()}"
        return text + " (partial)" * self.partial
