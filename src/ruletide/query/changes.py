"""The changes between two snapshots, given the baskets that supply their counts and tests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Bools, Floats, Indices
from ruletide.model.story import Episode
from ruletide.results.columns import ChangeList
from ruletide.results.diff import ChangeTest
from ruletide.results.rule_union import RuleCounts, RuleUnion, Shares
from ruletide.results.snapshot import Snapshot
from ruletide.windows.stretches import Between, StretchBounds

#: With no `fdr`, the further checks are made of the changes that this one would keep.
_DEFAULT_FDR = 0.05


class GroupBaskets(NamedTuple):
    """The baskets of one group at a boundary, as its query sees them."""

    bounds: StretchBounds
    between: Between
    added: BaseView  #: since the boundary before
    removed: BaseView

    def before(self) -> BaseView:
        return self.between(*self.bounds.before_keys)

    def recent(self) -> BaseView:
        return self.between(self.bounds.cut, self.bounds.high)


def changes_apart(
    older: Snapshot, newer: Snapshot, older_view: BaseView, newer_view: BaseView, fdr: float | None
) -> ChangeList:
    """Return the changes between the snapshots of two views that share no basket."""
    union = RuleUnion(older, newer)
    nodes = union.uncounted_nodes()
    union.before[nodes] = union.count_nodes(older_view, nodes)
    union.after[nodes] = union.count_nodes(newer_view, nodes)
    test = ChangeTest(union)
    _allow_for_customers(test, _candidates(test, fdr), older_view, newer_view)
    return test.changes(fdr)


def changes_at_boundary(
    older: Snapshot,
    newer: Snapshot,
    baskets: GroupBaskets,
    episodes: Sequence[Episode],
    fdr: float | None,
) -> ChangeList:
    """Return the changes between consecutive windows, as tested between the two stretches.

    `episodes` are those of the group's news so far.
    """
    union = RuleUnion(older, newer)
    if len(nodes := union.uncounted_nodes()):
        net = union.count_nodes(baskets.added, nodes) - union.count_nodes(baskets.removed, nodes)
        was = np.where(union.before[nodes] < 0, union.after[nodes] - net, union.before[nodes])
        union.before[nodes], union.after[nodes] = was, was + net
    if baskets.bounds.before_end is None:
        return _test_within(union, baskets, episodes, fdr).changes(fdr)
    samples = None
    if older.bounds.overlaps(newer.bounds):  # as after `flush`, which shows a window early
        samples = union.count_rules(baskets.before()), union.rule_counts(union.after)
    test = ChangeTest(union, samples)
    if len(rows := _candidates(test, fdr)):
        _allow_for_customers(test, rows, baskets.before(), baskets.recent())
    return test.changes(fdr)


def _test_within(
    union: RuleUnion, baskets: GroupBaskets, episodes: Sequence[Episode], fdr: float | None
) -> ChangeTest:
    """Test the recent stretch against the rest of the newer window."""
    recent = union.count_rules(baskets.recent())
    rest = union.rule_counts(union.after).less(recent)
    test, late = ChangeTest(union, (rest, recent), split_newer=True), np.empty(0, np.intp)
    if baskets.removed.n:  # or else every count grows
        # A link can fill the window before its rules cross a threshold.
        links = [
            each for each in episodes if len(each.items) == 2 and (not each.end or each.lasted)
        ]
        late = np.flatnonzero(~test.stayed)
        late = late[_follow(test, late, links, sign=1)]
        test.run(late, union.count_rules(baskets.removed, late), recent.take(late))
        gain = test.after.whole - test.before.whole
        test.dismiss(np.where(test.rose, gain < 0, gain > 0))
    if len(rows := np.setdiff1d(_candidates(test, fdr), late)):
        test.dismiss(rows[is_echo := _are_echoes(test, rows, baskets, episodes)])
        _allow_for_customers(test, rows[~is_echo], baskets.before(), baskets.recent())
    return test


def _are_echoes(
    test: ChangeTest, rows: Indices, baskets: GroupBaskets, episodes: Sequence[Episode]
) -> Bools:
    """Return which changes are owed to a burst or a dip in the earlier stretch.

    A third of that stretch is *like* the recent one if it shows under half the change. If the first
    is, things are only back to usual. If the last is, a burst may be leaving, or a change may have
    lasted. It is taken for a burst if the news has told of one, or if the middle is alike too and
    the rule crossed no threshold.
    """
    first, cut = baskets.bounds.first, baskets.bounds.cut
    third, signs = (cut - first) // 3, np.where(test.rose[rows], 1, -1)

    def share(counts: RuleCounts) -> Floats:
        hits, trials = counts.shares(test.by_support[rows])
        with np.errstate(invalid="ignore"):  # with no trials it is NaN, which shows no echo
            return np.asarray(hits / trials)

    rest, views = test.old.take(rows), (baskets.between(k, k + third) for k in (first, cut - third))
    oldest, newest = (test.union.count_rules(view, rows) for view in views)
    halfway = (share(rest) + share(test.new.take(rows))) / 2
    like_first, like_middle, like_last = (
        signs * (share(counts) - halfway) > 0
        for counts in (oldest, rest.less(oldest).less(newest), newest)
    )
    passing = [each for each in episodes if not each.lasted]
    is_return = _follow(test, rows, passing, sign=-1)
    is_return |= test.union.holding_any(rows, [each.items for each in passing if each.end])
    return np.asarray(like_first | like_last & (is_return | like_middle & test.stayed[rows]))


def _follow(test: ChangeTest, rows: Indices, episodes: Sequence[Episode], sign: int) -> Bools:
    """Return which rules hold an episode's items, and moved with it (sign 1) or against it (-1)."""
    if_rose, if_fell = (
        test.union.holding_any(rows, [each.items for each in episodes if each.sign == way])
        for way in (sign, -sign)
    )
    return np.where(test.rose[rows], if_rose, if_fell)


def _allow_for_customers(test: ChangeTest, rows: Indices, old: BaseView, new: BaseView) -> None:
    """Test some rules again as findings are: without heavy customers, and for repeat visits."""
    if not (len(rows) and old.n and new.n and (old.has_customers or new.has_customers)):
        return
    from ruletide.query.findings.levels import heavy_customers  # here, since it loads kernels

    if len(heavy := np.union1d(heavy_customers(old), heavy_customers(new))):
        old, new = old.without_customers(heavy), new.without_customers(heavy)
    test.require(rows, _independent_shares(test, rows, old), _independent_shares(test, rows, new))


def _independent_shares(test: ChangeTest, rows: Indices, view: BaseView) -> Shares:
    """Return some rules' hits and trials in a view, divided by their design effects.

    For a basket with an itemset, that is the mean number of its customer's baskets that have it.
    """
    counts = test.union.count_rules(view, rows)
    squares = test.union.count_rules(view, rows, lambda sets: view.count_visits(sets)[1])
    of_whole, of_antecedent, _ = np.divide(squares, np.maximum(counts, 1))
    effects = np.maximum(of_whole, np.where(test.by_support[rows], 1, of_antecedent))
    return np.asarray(counts.shares(test.by_support[rows]) / np.maximum(effects, 1))


def _candidates(test: ChangeTest, fdr: float | None) -> Indices:
    return test.kept(fdr if fdr and fdr < 1 else _DEFAULT_FDR)
