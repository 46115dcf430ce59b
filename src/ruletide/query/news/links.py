"""Finds the pairs of items that go together more or less, whatever they sell."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ruletide.engine.findings.false_discovery import weights_of
from ruletide.engine.findings.pairs import PairArrays
from ruletide.model.arrays import Floats, Indices, Longs
from ruletide.query.news.moves import (
    FAINT_MARGIN,
    MARGIN,
    TOO_CLEAR_TO_WAIT,
    Move,
    Sign,
    explains,
    moves_of,
)
from ruletide.query.news.shares import (
    Shares,
    Visits,
    evidence_of_move,
    p_moved,
    p_moved_across_customers,
)
from ruletide.query.news.stretch_table import StretchTable

#: The level of a test that only confirms another, and so is not adjusted.
_CONFIRMING_LEVEL = 0.003
#: A consequent that seldom sells alone can hardly show whether it is in season. Its rule's move is
#: then a link if the p-value for a season is above the first, and the second times that for a link.
_UNLIKELY_SEASON, _LIKELIER_LINK = 0.05, 3
#: A move that is too clear to wait is a season only at this level.
_SEASON_IF_NO_WAIT = 0.015
#: A pair's ratio to chance must move with its link by this factor. If one item is mostly sold with
#: the other, the tie itself sets their baskets' sizes, and their lift need only not go far back.
_RATIO_GAIN, _LIFT_GAIN_IF_CONFIDENT = 1.1, 0.85
#: Where an item is so scarce that the stronger tie would give fewer baskets, a tie can't be judged.
_MIN_COUNT_TO_MISS = 3
#: An item that has this share of its sales with another has none of its own to compare with.
_ALWAYS = 0.95


class _Rules(NamedTuple):
    """Pairs as rules, in one stretch."""

    both: Longs
    antecedent: Longs
    consequent: Longs
    n: int
    visits: Visits


def with_links(
    before: StretchTable, after: StretchTable, level: float, items: Sequence[Move]
) -> list[Move]:
    """Return the moves of `items`, and those of the pairs, at the family-wise error rate `level`.

    A pair that explains an item's move needs only to be confirmed, so that the story is of the
    right kind whichever test passes first.
    """
    by_item, links = {move.key[0]: move for move in items}, []
    sure = {item for item, move in by_item.items() if not move.is_faint}
    for link in *_candidates(before, after, level, 1), *_candidates(before, after, level, -1):
        explained = [item for item in link.key if item in sure and explains(link, by_item[item])]
        if link.is_unclear:
            by_item.update((item, by_item[item]._replace(is_unclear=True)) for item in explained)
        elif explained or link.p_value <= level:
            links.append(link._replace(p_value=min(link.p_value, 1)))
    return [*by_item.values(), *links]


def _candidates(before: StretchTable, after: StretchTable, level: float, sign: Sign) -> list[Move]:
    """Return the pairs whose tie may have moved one way, by tests that are not adjusted."""
    if not (before.common_items() and after.common_items()):
        return []
    loose, tied = (before, after)[::sign]
    places = loose.places(tied.pairs.items)
    weak, strong = _moved_pairs(loose, tied, places)
    if not len(strong):
        return []

    # Each pair is tested as a rule both ways round.
    rows = np.tile(np.arange(len(strong)), 2)
    left = np.concatenate([strong.antecedent, strong.consequent])
    right = np.roll(left, len(strong))
    keys = [(tied.pairs.items[i], tied.pairs.items[j]) for i, j in zip(left, right, strict=True)]

    def rules(table: StretchTable, pairs: PairArrays, counts: Longs) -> _Rules:
        visits = Visits(*(each[rows] for each in table.visits(keys[: len(pairs)])))
        return _Rules(pairs.count[rows], counts[left], counts[right], table.n, visits)

    low = rules(loose, weak, loose.pairs.item_counts[places])
    high = rules(tied, strong, tied.pairs.item_counts)
    # Extra sales of the antecedent lower the confidence with no pair lost, so they are left out.
    usual = high.antecedent * low.n // high.n + 1
    undiluted = np.where(low.antecedent > FAINT_MARGIN * usual, usual, low.antecedent)
    confidences = Shares.of(low.both, undiluted), Shares.of(high.both, high.antecedent)
    visits = low.visits, high.visits
    p_values = 2 * p_moved_across_customers(confidences, visits, 1, MARGIN)
    weights = weights_of(strong, len(tied.pairs.items))[rows]
    adjusted = p_values / weights
    p_link, p_season = _explanations(low, high)
    is_likely = (adjusted <= level) & (p_season > (_LIKELIER_LINK * p_link).clip(_UNLIKELY_SEASON))
    is_likely |= (adjusted <= TOO_CLEAR_TO_WAIT) & (p_season > _SEASON_IF_NO_WAIT)
    # A season moves the confidence of all its item's rules, so then this test must be adjusted.
    is_season = p_season <= _CONFIRMING_LEVEL
    is_no_season = p_link <= level * weights
    is_link = is_likely | is_no_season | (~is_season & (p_link <= _CONFIRMING_LEVEL))
    # Two seasons on the same few days make their items meet often, though not most of the time.
    are_both_seasons = (p_season <= _UNLIKELY_SEASON).reshape(2, -1).all(axis=0)
    are_both_seasons &= strong.confidence < 1 / 2
    is_link &= ~are_both_seasons[rows]

    old, new = (low, high)[::sign]
    excess = new.both - old.both * after.n_lines / before.n_lines
    evidence = evidence_of_move(confidences, visits)
    moves = moves_of(keys, [sign] * len(keys), adjusted, evidence, excess, ~is_link, is_no_season)
    kept = np.flatnonzero((p_values <= _CONFIRMING_LEVEL) & (is_link | ~is_season))
    in_order = sorted((moves[row] for row in kept), key=lambda m: (not m.is_unclear, m.evidence))
    return [*{frozenset(move.key): move for move in in_order}.values()]  # the clearer of the two


def _moved_pairs(
    loose: StretchTable, tied: StretchTable, places: Indices
) -> tuple[PairArrays, PairArrays]:
    """Return, in each stretch, the pairs whose count and ratio to chance are higher in `tied`.

    A season does not raise both. `places` has each of `tied`'s items' place in `loose`.
    """
    strong = tied.pairs.above_chance
    strong = strong.take((places[strong.antecedent] >= 0) & (places[strong.consequent] >= 0))
    weak = loose.pairs.of(places[strong.antecedent], places[strong.consequent])
    strong_lift, weak_lift = (pairs.count / pairs.independent for pairs in (strong, weak))
    has_moved = np.where(
        strong.confidence >= 1 / 2,
        strong_lift >= _LIFT_GAIN_IF_CONFIDENT * weak_lift,
        strong.ratio >= _RATIO_GAIN * weak.ratio,
    )
    has_moved &= strong.ratio * weak.expected >= _MIN_COUNT_TO_MISS
    for low, high in (loose.n, tied.n), (loose.n_lines, tied.n_lines):
        shares = Shares.of(weak.count, low), Shares.of(strong.count, high)
        has_moved &= p_moved(*shares, 1, margin=1) <= _CONFIRMING_LEVEL
    return weak.take(has_moved), strong.take(has_moved)


def _explanations(low: _Rules, high: _Rules) -> tuple[Floats, Floats]:
    """Return the p-values that a consequent gained most with its antecedent, and gained alone."""
    low_alone, high_alone = (
        Shares.of(each.consequent - each.both, each.n - each.antecedent) for each in (low, high)
    )
    # The pair's count in `low`, had the antecedent been as common there as in `high`.
    odds = [each.antecedent / np.maximum(each.n - each.antecedent, 1) for each in (low, high)]
    usual = low.both * odds[1] / odds[0]
    split = Shares.of(
        usual / np.maximum(usual + low_alone.hits, 1) * low.consequent, low.consequent
    )
    seen = Shares.of(high.both, high.consequent)
    p_link = p_moved_across_customers((split, seen), (low.visits, high.visits), 1, margin=1)
    p_link[(low.both >= _ALWAYS * low.consequent) & (high.both >= _ALWAYS * high.consequent)] = 0
    return p_link, p_moved(low_alone, high_alone, 1, margin=1)
