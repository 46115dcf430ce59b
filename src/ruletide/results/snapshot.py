"""`Snapshot`: the results of a query, with methods to export, compare and recommend from them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, Unpack

from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.model.keywords import QueryKeywords
from ruletide.model.rule import Recommendation
from ruletide.results import frames
from ruletide.results.columnar import ColumnarList
from ruletide.results.columns import SIDES, ChangeList
from ruletide.results.diff import diff
from ruletide.results.exports import Exports
from ruletide.results.json_export import json_pieces, load_json
from ruletide.results.recommend import RuleIndex
from ruletide.results.snapshot_data import SnapshotData

if TYPE_CHECKING:
    import pandas
    from plotly.graph_objects import Figure
    from rich.console import Group


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Snapshot(SnapshotData, Exports):
    """The rules and itemsets of one window, as `mine`, `Miner.snapshot` and boundaries give them.

    A snapshot is immutable, and independent of the miner that made it. Two are equal if their JSON
    is. It prints as a table, in a terminal or a notebook.

    `rules` has the best rule first, and `itemsets` the most frequent itemset. `n_baskets` is the
    size of the window, and `min_count` the support threshold as a number of baskets. `hint` says
    why a query found nothing, `raised` why `min_count` is above the default, and `error` why a
    boundary has no rules; each is otherwise None. `group`, `unmapped` and `changes` are set by the
    options `by`, `taxonomy` and `changes`. If `limit` left some rules out, `total` is how many
    there are in all. `narrowed` has the options, such as `given`, that left baskets or rules out.
    If `news` or `changes` is empty because nothing could be compared, `not_tested` or
    `not_compared` says why.

    With the option `findings`, `findings` has the bundles and substitutes, and `findings_hint` says
    why there are none. They are then printed first, and are the table that `to_csv` and the like
    export; `rules` and `itemsets` have the same methods.

    >>> import ruletide
    >>> snapshot = ruletide.mine([["tea", "jam"]] * 3, min_count=1)
    >>> snapshot.summary
    '2 rules and 3 itemsets from 3 baskets'
    >>> snapshot.rules[0].antecedent, snapshot.rules[0].consequent
    (('jam',), ('tea',))
    """

    def refine(
        self,
        *,
        plugins: Iterable[object] | ModuleType | os.PathLike[str] = (),
        settings: Mapping[str, Mapping[str, Any]] | None = None,
        **options: Unpack[QueryKeywords],
    ) -> Snapshot:
        """Return the rules and itemsets that mining again with other query options would give.

        They come from this snapshot's counts. `metrics`, `where` and `exclude` add to its own, the
        other options replace its own, and None restores a default. The result has no findings,
        news or changes. Raises `OptionError`, which names the cause, if the answer needs the
        baskets, as a lower support does; and otherwise what `Miner.snapshot` raises.

        >>> import ruletide
        >>> snapshot = ruletide.mine([["tea", "jam"], ["tea", "bun"], ["tea"]], min_count=1)
        >>> print(snapshot.refine(containing="jam", min_confidence=0.3, sort_by="leverage").summary)
        2 rules and 2 itemsets from 3 baskets
        """
        if self.error:
            raise OptionError(f"this snapshot has no rules to refine, because {self.error}")
        if self.refiner is None:
            raise OptionError(
                "a snapshot that was loaded or stored does not know its query, so it can't be "
                "refined. Choose its rules with a mask, as in rules[rules.column('lift') > 2]"
            )
        refined: Snapshot = self.refiner(
            self, {**options, "plugins": plugins, "settings": settings}
        )
        return refined

    def recommend(self, cart: Iterable[Item], k: int | None = 5) -> list[Recommendation]:
        """Return up to `k` items that are not in the cart, each with its best rule.

        They are in the order of those rules. With `k=None`, all are returned. Raises `OptionError`
        if `k` is not a number of items, and `InputError` if the cart is not a collection of items.

        >>> import ruletide
        >>> snapshot = ruletide.mine([["tea", "jam"]] * 3, min_count=1)
        >>> [each.item for each in snapshot.recommend(["tea"])]
        ['jam']
        """
        return self._recommender.recommend(cart, k, self.counts_as)

    @cached_property
    def _recommender(self) -> RuleIndex:
        return RuleIndex(self.rules)

    def diff(self, older: Snapshot, fdr: float | None = 0.05) -> ChangeList:
        """Return how the rules changed since `older`, at the false discovery rate `fdr`.

        With `fdr=None`, every difference is returned. Changes that the two snapshots hold too
        little to test come last. Raises `InputError` if `older` is not a snapshot, or if either one
        failed or was made with `rules=False`. Raises `OptionError` unless `fdr` is above 0 and at
        most 1.

        >>> import ruletide
        >>> snapshot = ruletide.mine([["tea", "jam"]] * 3, min_count=1)
        >>> newer = ruletide.mine([["tea"], ["jam"]] * 3, min_count=1)
        >>> print(newer.diff(snapshot, fdr=None)[0])
        jam → tea vanished
        """
        return diff(older, self, fdr)

    def plot(self, kind: Literal["scatter", "graph"] = "scatter") -> Figure:
        """Return the rules as a Plotly figure, as `RuleList.plot` does.

        Raises `OptionError` for another `kind`, or if rules were not asked for.

        >>> import ruletide
        >>> ruletide.mine([["tea", "jam"]] * 3, min_count=1).plot().layout.title.text
        '2 rules'
        """
        if self.min_confidence is None:
            raise OptionError("a plot shows rules, and this snapshot was made with rules=False")
        return self.rules.plot(kind)

    def to_json(self) -> str:
        """Return one line of strict JSON, with `null` for NaN and `"inf"` for infinity.

        >>> import ruletide
        >>> snapshot = ruletide.mine([["tea", "jam"]] * 3, min_count=1)
        >>> snapshot.to_json()
        '{"sequence":1,"n_baskets":3,"min_count":1,...}'
        """
        return b"".join(json_pieces(self)).decode()

    @staticmethod
    def from_json(text: str | bytes) -> Snapshot:
        """Load a snapshot from what `to_json` gave. Raises `InputError` if the text is not one.

        >>> import ruletide
        >>> snapshot = ruletide.mine([["tea", "jam"]] * 3, min_count=1)
        >>> ruletide.Snapshot.from_json(snapshot.to_json()) == snapshot
        True
        """
        return load_json(text, Snapshot)

    def to_pmml(self) -> str:
        """Return the rules, or the itemsets under `rules=False`, as a PMML 4.4 document.

        Findings and news are left out. Raises `InputError` if the snapshot has an `error`, if a
        name has a control character that XML forbids, or if two items, such as `1` and `"1"`, would
        become the same string.

        >>> import ruletide
        >>> snapshot = ruletide.mine([["tea", "jam"]] * 3, min_count=1)
        >>> snapshot.to_pmml()
        '<?xml ...<AssociationRule antecedent="1" consequent="2" support="1.0" ...'
        """
        from ruletide.results.pmml_export import pmml_pieces  # here, since it loads urllib

        return b"".join(pmml_pieces([self])).decode()

    def to_pandas(self, mlxtend: bool = False) -> pandas.DataFrame:
        """Return the table as a pandas DataFrame, in which a side is a tuple.

        With `mlxtend` it is the rules or itemsets, even if there are findings: a side is a
        frozenset, and the columns have that library's names. Raises `RuletideError` if pandas is
        not installed.

        >>> import ruletide
        >>> snapshot = ruletide.mine([["tea", "jam"]] * 3, min_count=1)
        >>> snapshot.to_pandas()["antecedent"].tolist()
        [('jam',), ('tea',)]
        """
        if not mlxtend:
            return super().to_pandas()
        counts, sides = self.rules.sets.trie.count, self.rules.nodes._asdict()
        supports = {f"{side} support": counts[sides[side]] / self.n_baskets for side in SIDES}
        return frames.to_mlxtend(self.table, supports)

    @property
    def exported(self) -> ColumnarList[Any]:
        """Internal: the table that the exports hold, apart from JSON."""
        return self.table if self.findings is None else self.findings

    def __eq__(self, other: object) -> bool:
        return self.to_json() == other.to_json() if isinstance(other, Snapshot) else NotImplemented

    def __hash__(self) -> int:
        return hash((self.sequence, self.n_baskets, len(self.rules), len(self.itemsets)))

    def __repr__(self) -> str:
        return f"<Snapshot {self.sequence}: {self.summary}>"

    def __str__(self) -> str:
        from ruletide.results.text_table import as_text  # here, since it loads rich

        return as_text(self.__rich__())

    def __rich__(self) -> Group:
        from ruletide.results.display import snapshot_table

        return snapshot_table(self)

    def _repr_html_(self) -> str:
        from ruletide.results.text_table import as_html

        return as_html(self.__rich__())
