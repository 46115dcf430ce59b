"""Follows an item's or a pair's part in a story, until it is back to usual or is the new usual."""

from __future__ import annotations

from msgspec.structs import replace

from ruletide.model.story import Episode
from ruletide.query.news.comparison import Comparison
from ruletide.query.news.moves import MARGIN, Move
from ruletide.query.news.shares import Shares, p_moved
from ruletide.windows.stretches import StretchBounds

#: An episode goes on while this far weaker test holds, so that it does not end and begin by turns.
_GOING_ON_LEVEL, _GOING_ON_MARGIN = 0.05, 1.2
#: With fewer trials than this share of those that it began with, as when a shop is shut, it waits.
_MIN_SHARE_OF_TRIALS = 1 / 3
#: It can become the usual after this many times the earlier stretch, so that a short season does
#: not. That stretch counts as three recent ones at most, since a landmark's only grows.
_TIME_TO_LAST = 5 / 3
#: The way back is news only if it goes this surely past how things were before.
_OVERSHOOT_LEVEL = 1e-5


def begin(move: Move, comparison: Comparison, bounds: StretchBounds) -> Episode:
    return Episode(move.key, move.sign, *comparison.tested_counts(move.key), bounds.high)


def follow(episode: Episode, comparison: Comparison, bounds: StretchBounds) -> Episode:
    """Return the episode, with its `end` set if it ends at this boundary."""
    if episode.end is not None:
        return episode
    counts = episode.usual, episode.first, *comparison.tested_counts(episode.items)
    usual, first, before, recent = map(Shares.in_counts, counts)
    earlier = min(bounds.cut - bounds.low, 3 * (bounds.high - bounds.cut))
    is_old = bounds.cut - episode.start >= _TIME_TO_LAST * earlier
    if not is_old and recent.trials < _MIN_SHARE_OF_TRIALS * first.trials:
        return episode
    if not _differs(usual, recent, episode.sign):
        return replace(episode, end=bounds.high)
    if is_old and not (_differs(before, recent, 1) or _differs(before, recent, -1)):
        lasted = abs(recent.share - usual.share) > abs(first.share - usual.share) / 2
        return replace(episode, end=bounds.high, lasted=bool(lasted))
    return episode


def is_return(move: Move, episode: Episode, comparison: Comparison) -> bool:
    """Return whether a move is only the way back from an episode that the window still holds."""
    if move.sign == episode.sign or episode.lasted:
        return False
    if episode.end is None:
        return True
    _, recent = comparison.tested_counts(episode.items)
    usual, now = Shares.in_counts(episode.usual), Shares.in_counts(recent)
    return bool(p_moved(usual, now, move.sign, MARGIN)[0] > _OVERSHOOT_LEVEL)


def _differs(before: Shares, after: Shares, sign: int) -> bool:
    return bool(p_moved(before, after, sign, _GOING_ON_MARGIN) <= _GOING_ON_LEVEL)
