"""Follows an item's or a pair's part in a story, until it is back to usual or is the new usual."""

from __future__ import annotations

from datetime import datetime

from msgspec.structs import replace

from ruletide.model.story import Episode, StretchCounts
from ruletide.model.times import DAY, WEEK
from ruletide.query.news.comparison import Comparison
from ruletide.query.news.moves import FAINT_MARGIN, MARGIN, Move
from ruletide.query.news.shares import Shares, p_moved
from ruletide.windows.stretches import StretchBounds

#: An episode goes on while this far weaker test holds, so that it does not end and begin by turns.
_GOING_ON_LEVEL = 0.05
#: With fewer trials than this share of those that it began with, as when a shop is shut, it waits.
_MIN_SHARE_OF_TRIALS = 1 / 3
#: It can become the usual after this many times the earlier stretch, so that a short season does
#: not. That stretch counts as three recent ones at most, since a landmark's only grows.
_TIME_TO_LAST = 5 / 3
#: The way back, or a weekly repeat, is news only if it goes this surely past what was seen before.
_BEYOND_LEVEL = 1e-5
_WEEKS_REMEMBERED = 4


def begin(move: Move, comparison: Comparison, bounds: StretchBounds) -> Episode:
    return Episode(move.key, move.sign, *comparison.tested_counts(move.key), bounds.high)


def follow(episode: Episode, comparison: Comparison, bounds: StretchBounds) -> Episode:
    """Return the episode, with its `end` set if it ends at this boundary."""
    if episode.end is not None:
        return episode
    counts = episode.usual, episode.peak, *comparison.tested_counts(episode.items)
    usual, peak, before, recent = map(Shares.in_counts, counts)
    earlier = min(bounds.cut - bounds.low, 3 * (bounds.high - bounds.cut))
    is_old = bounds.cut - episode.start >= _TIME_TO_LAST * earlier
    if not is_old and recent.trials < _MIN_SHARE_OF_TRIALS * peak.trials:
        return episode
    # A quiet week can't show a difference, so the share must also have come half way back.
    is_nearer_usual = abs(recent.share - usual.share) <= abs(recent.share - peak.share)
    if is_nearer_usual and not _differs(usual, recent, episode.sign):
        return replace(episode, end=bounds.high)
    if is_old and not (_differs(before, recent, 1) or _differs(before, recent, -1)):
        lasted = abs(recent.share - usual.share) > abs(peak.share - usual.share) / 3
        return replace(episode, end=bounds.high, lasted=bool(lasted))
    is_peak = episode.sign * (recent.share - peak.share) > 0
    return replace(episode, peak=counts[-1]) if is_peak else episode


def is_remembered(episode: Episode, bounds: StretchBounds) -> bool:
    """Return whether an episode is open, can echo as it leaves the window, or may recur weekly."""
    if episode.end is None or episode.lasted:
        return episode.end is None
    is_recent = bounds.high - episode.end < _WEEKS_REMEMBERED * WEEK
    return episode.end > bounds.low or (is_recent and _may_be_weekly(episode, bounds))


def recurrence(
    move: Move, episode: Episode, comparison: Comparison, bounds: StretchBounds
) -> Episode | None:
    """Return an episode moved on to this week, if a move is only that same time of the week again.

    A recent stretch that is not whole weeks sets weekends against weekdays.
    """
    if move.sign != episode.sign or episode.end is None or not _may_be_weekly(episode, bounds):
        return None
    shift = (bounds.high - episode.start + DAY) // WEEK * WEEK
    is_in_step = bounds.high <= episode.end + shift + DAY
    if not is_in_step or _is_beyond(episode.peak, move, episode, comparison):
        return None
    return replace(episode, start=episode.start + shift, end=episode.end + shift)


def is_return(move: Move, episode: Episode, comparison: Comparison) -> bool:
    """Return whether a move is only the way back from an episode that the window still holds."""
    if move.sign == episode.sign or episode.lasted:
        return False
    return episode.end is None or not _is_beyond(episode.usual, move, episode, comparison)


def _is_beyond(counts: StretchCounts, move: Move, episode: Episode, comparison: Comparison) -> bool:
    _, recent = comparison.tested_counts(episode.items)
    p_values = p_moved(Shares.in_counts(counts), Shares.in_counts(recent), move.sign, MARGIN)
    return bool(p_values[0] <= _BEYOND_LEVEL)


def _may_be_weekly(episode: Episode, bounds: StretchBounds) -> bool:
    if episode.end is None or not isinstance(bounds.since, datetime):
        return False
    return max(episode.end - episode.start, bounds.high - bounds.cut) < WEEK - DAY


def _differs(before: Shares, after: Shares, sign: int) -> bool:
    return bool(p_moved(before, after, sign, FAINT_MARGIN) <= _GOING_ON_LEVEL)
