"""The stream clock: how far a stream has got in event time, safe against one wrong till.

Each event votes with its time, or with its ingestion time if that is earlier. The clock moves

- to a vote that is within the tolerance of the clock;
- to a vote that is within the tolerance of its arrival, if most recent votes were too;
- to any other time once a quorum of votes for that time or later are pending. An earlier vote
  lowers a few of the pending votes to its own time.

A clock's state is one array. It depends only on the events and their ingestion times, and is
saved with the window.
"""

from __future__ import annotations

from typing import NamedTuple
from zlib import crc32

import numpy as np

from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.model.arrays import Longs
from ruletide.model.event import BasketId
from ruletide.model.times import DAY, FOREVER, HOUR, MINUTE, NEVER, SECOND
from ruletide.model.tuning import tuning
from ruletide.windows.window import Window

#: How many pending votes an earlier vote lowers to its own time.
_MAX_LOWERED = 3
#: A few times that are further than this from all the others come from a wrong clock.
STRAY_GAP = 180 * DAY
_YEAR = 366 * DAY
_MAX_TOLERANCE = 5 * MINUTE
#: The bound on the running scores `TIMED` and `_LIVE`, which limits how long they remember.
_MAX_SCORE = 16

# The fields of a clock's state array. The first three are its *reading* for the latest event.
(
    AGREED,  # the clock's time
    KEY,  # the time that the event counts at; FOREVER if it is too far ahead to be accepted
    TIMED,  # above 0 if the stream's events have times
    _LIVE,  # above 0 if they arrive as they happen
    _PRESENT,  # the newest vote that no later one has contradicted
    _CONTRADICTED,  # the latest contradicted vote, until the clock reaches it
    _INGESTION_TIME,  # of the latest vote
    _N_PENDING,
    _TAGS,  # the id tags of the latest vote, then of the latest few that were not sales
) = range(9)
_PENDING = _TAGS + 5  # from here on: the votes that are ahead of the clock, ascending
READING = TIMED + 1
#: What an event is: a whole sale, or a part of one, which may start it; a change; or malformed.
WHOLE, PART, EDIT, MALFORMED = range(4)
KINDS = {"sale": WHOLE, "line": PART, "append": PART}
KINDS |= dict.fromkeys(("replace", "void", "cancel"), EDIT)

Reading = tuple[int, int, int]


class Present(NamedTuple):
    """An estimate of the stream's present, which may be ahead of its clock."""

    ingestion_time: int = NEVER  # of the latest vote
    likely: int = NEVER  # the best guess, used only for what can be undone
    confirmed: int = NEVER  # like `likely`, but ignoring a jump that only one vote made


class Votes(NamedTuple):
    """A batch of events as the columns that a clock reads."""

    times: Longs  # NEVER for none
    ingestion_times: Longs  # FOREVER for none
    arrivals: Longs  # by a trusted clock: the broker's, or this machine's
    tags: Longs  # from `tag_of`
    kinds: Longs  # WHOLE, PART, EDIT or MALFORMED


class StreamClock:
    """The clock of one ordered stream: all that a miner is fed, or one part of a source."""

    def __init__(self, window: Window, state: Longs | None = None) -> None:
        self._window, self._span = window, (window.step or window.size).micros  # type: ignore[union-attr]
        self._tolerance = min(window.grace if window.step else self._span // 10, _MAX_TOLERANCE)
        if state is None:
            state = np.zeros(_PENDING + tuning.clock_quorum, np.int64)
            state[[AGREED, KEY, _PRESENT, _INGESTION_TIME]], state[_CONTRADICTED] = NEVER, FOREVER
        self.state = state.copy()

    def copy(self) -> StreamClock:
        return StreamClock(self._window, self.state)

    @property
    def present(self) -> Present:
        state = self.state.tolist()
        likely, pending = state[_PRESENT], state[_PENDING : _PENDING + state[_N_PENDING]]
        runner_up = max([state[AGREED], *pending[:-1]])
        is_lone_jump = runner_up != NEVER and likely > runner_up + min(self._span, HOUR)
        return Present(state[_INGESTION_TIME], likely, runner_up if is_lone_jump else likely)

    def read(self, time: int, ingested: int, arrival: int, tag: int, kind: int) -> Reading:
        """Take one event's vote, and return the clock's reading."""
        return _read(self.state, time, ingested, arrival, tag, kind, self._tolerance, self._span)

    def read_many(self, votes: Votes, width: int, low: int = NEVER, due: int = FOREVER) -> Longs:
        """Take votes in order, and return the first `width` fields of the state after each.

        It stops after an event whose key is before `low`, or that takes the clock to `due`.
        """
        rows = np.empty((len(votes.times), width), np.int64)
        return rows[: _read_many(self.state, votes, self._tolerance, self._span, low, due, rows)]

    def advance(self, time: int) -> None:
        """Move the clock on to `time`, with no need for votes."""
        _advance(self.state, time, self._tolerance)

    def resume(self, time: int) -> None:
        """Go on from `time` in a stream whose events have had times."""
        self.advance(time)
        self.state[TIMED] = _MAX_SCORE


def tag_of(id: BasketId | None) -> int:
    """Return a hash of a basket id that is the same in every process, or 0 for no id."""
    if isinstance(id, str):
        return crc32(id.encode(errors="replace")) + 1
    return id % FOREVER + 1 if isinstance(id, int) else 0


def cluster_around(times: Longs, at: int, gap: int) -> tuple[int, int]:
    """Return the ends of the run of sorted `times` around `at` with no step longer than `gap`."""
    first, last = _cluster_around(times, at, gap)
    return times.item(first), times.item(last)


@kernel
def _cluster_around(times: Longs, at: int, gap: int) -> tuple[int, int]:
    first = last = at
    while first > 0 and times[first] - times[first - 1] <= gap:
        first -= 1
    while last + 1 < len(times) and times[last + 1] - times[last] <= gap:
        last += 1
    return first, last


@kernel
def _read_many(
    clock: Longs, votes: Votes, tolerance: int, span: int, low: int, due: int, rows: Longs
) -> int:
    for at in range(len(rows)):
        time, ingested, arrival = votes.times[at], votes.ingestion_times[at], votes.arrivals[at]
        _read(clock, time, ingested, arrival, votes.tags[at], votes.kinds[at], tolerance, span)
        for field in range(rows.shape[1]):
            rows[at, field] = clock[field]
        if clock[KEY] < low or clock[AGREED] >= due:
            return at + 1
    return len(rows)


@kernel
def _read(
    clock: Longs,
    time: int,
    ingested: int,
    arrival: int,
    tag: int,
    kind: int,
    tolerance: int,
    span: int,
) -> Reading:
    """Take one event's vote into the state `clock`, and return the reading."""
    has_started, received = clock[AGREED] != NEVER, min(ingested, arrival)
    # A receipt's lines, or a sale that is sent again, are one vote within an hour.
    tag = tag and tag + ((received if time == NEVER else time) // HOUR << 32)
    is_vote, is_untimed = not _has_voted(clock, tag, kind), False
    if kind == MALFORMED or (time == NEVER and kind == EDIT):
        time, is_vote = NEVER, False
    elif time != NEVER:
        if time > _horizon(clock, ingested, arrival):
            time, is_vote = FOREVER, False
        elif is_vote:
            _count_timed(clock)
    elif clock[TIMED] > 0:
        is_live, is_untimed = has_started and clock[_LIVE] > 0, True
        time, is_vote = received if is_live else clock[_PRESENT], is_vote and is_live
        if kind == WHOLE and not has_started:  # later, a stream that has had times keeps them
            clock[TIMED] -= 1
    else:
        time = received
        clock[TIMED] = max(clock[TIMED] - is_vote, -_MAX_SCORE)

    clock[KEY] = time
    if is_vote:
        vote, near = min(time, ingested), max(tolerance, SECOND)
        _note_voter(clock, tag, kind)
        clock[_INGESTION_TIME] = received
        _guess_present(clock, vote, min(span, HOUR))
        if has_started:
            _vote(clock, vote, tolerance)
        else:
            _vote_to_start(clock, vote, tolerance)
        # A stream's first two events may be from one wrong till, so they must be some time apart.
        is_young = clock[AGREED] == NEVER and vote - clock[_PENDING] < min(span, MINUTE)
        if abs(time - arrival) <= near and clock[_LIVE] > 0 and not (is_young or is_untimed):
            _advance(clock, vote, tolerance)
        liveness = clock[_LIVE] + (1 if abs(vote - arrival) <= near else -1)
        clock[_LIVE] = max(-_MAX_SCORE, min(liveness, _MAX_SCORE))
    return clock[AGREED], clock[KEY], clock[TIMED]


@inline_kernel
def _has_voted(clock: Longs, tag: int, kind: int) -> bool:
    """Return whether this basket has just voted, as with a receipt's lines or a retry."""
    for at in range(_TAGS, _TAGS + 1 if kind == WHOLE else _PENDING):
        if tag and clock[at] == tag:
            return True
    return False


@inline_kernel
def _note_voter(clock: Longs, tag: int, kind: int) -> None:
    """Remember a voter's tag. Several are kept, since receipts' lines may be interleaved."""
    clock[_TAGS] = tag
    if kind != WHOLE:
        for at in range(_PENDING - 1, _TAGS, -1):
            clock[at] = clock[at - 1]


@inline_kernel
def _horizon(clock: Longs, ingested: int, arrival: int) -> int:
    """Return the latest acceptable time. With no ingestion time, allow for a simulation."""
    if ingested != FOREVER:
        return int(ingested + DAY)
    return FOREVER if clock[AGREED] == NEVER else int(max(arrival, clock[AGREED]) + _YEAR)


@inline_kernel
def _count_timed(clock: Longs) -> None:
    """Score a timed event. A stream counts as timed if over a third of its events are."""
    if clock[AGREED] == NEVER and -2 < clock[TIMED] <= 0:
        clock[_N_PENDING] = clock[_LIVE] = 0  # those votes were only ingestion times
    clock[TIMED] = min(clock[TIMED] + 2, _MAX_SCORE)


@inline_kernel
def _guess_present(clock: Longs, vote: int, margin: int) -> None:
    """Follow the newest vote. A jump of a day, or to a contradicted time, takes three votes."""
    pending, n_pending = clock[_PENDING:], clock[_N_PENDING]
    if vote >= clock[AGREED] - margin:
        newest = max(clock[_PRESENT], pending[n_pending - 1] if n_pending else NEVER)
        if newest > vote + margin and clock[AGREED] != NEVER:
            clock[_CONTRADICTED] = newest
        if clock[_PRESENT] > vote + margin:
            clock[_PRESENT] = max(vote, clock[AGREED])
    limit = FOREVER if clock[AGREED] == NEVER else min(clock[_CONTRADICTED], clock[_PRESENT] + DAY)
    if vote < limit or (n_pending >= 2 and pending[n_pending - 2] >= limit):
        clock[_PRESENT] = max(clock[_PRESENT], vote)


@inline_kernel
def _vote_to_start(clock: Longs, vote: int, tolerance: int) -> None:
    """Take a vote before the clock starts. It starts at the earliest that is no stray."""
    _add_pending(clock, vote)
    pending = clock[_PENDING:]
    if clock[_N_PENDING] == len(pending):
        first, _ = _cluster_around(pending, len(pending) // 2, STRAY_GAP)
        _advance(clock, pending[first], tolerance)


@inline_kernel
def _vote(clock: Longs, vote: int, tolerance: int) -> None:
    """Take a vote once the clock has started, and advance if a quorum is pending."""
    if vote < clock[AGREED] - DAY:  # or a few tills that are far behind would stop the clock
        return
    pending, n_lowered = clock[_PENDING:], 0
    while n_lowered < _MAX_LOWERED and clock[_N_PENDING] and pending[clock[_N_PENDING] - 1] > vote:
        clock[_N_PENDING] -= 1
        n_lowered += 1
    for _ in range(n_lowered + 1):
        _add_pending(clock, vote)
    _advance(clock, pending[0] if clock[_N_PENDING] == len(pending) else NEVER, tolerance)


@inline_kernel
def _add_pending(clock: Longs, vote: int) -> None:
    """Insert a vote among the pending ones, which are kept in ascending order."""
    pending, at = clock[_PENDING:], clock[_N_PENDING]
    while at and pending[at - 1] > vote:
        pending[at] = pending[at - 1]
        at -= 1
    pending[at] = vote
    clock[_N_PENDING] += 1


@kernel
def _advance(clock: Longs, time: int, tolerance: int) -> None:
    """Move to `time`, and on through the pending votes while each is near the one before."""
    pending, agreed, n_passed = clock[_PENDING:], max(clock[AGREED], time), 0
    while n_passed < clock[_N_PENDING] and pending[n_passed] <= agreed + tolerance:
        agreed = max(agreed, pending[n_passed])
        n_passed += 1
    clock[_N_PENDING] -= n_passed
    for at in range(clock[_N_PENDING] if n_passed else 0):
        pending[at] = pending[at + n_passed]
    clock[AGREED], clock[_PRESENT] = agreed, max(clock[_PRESENT], agreed)
    if agreed >= clock[_CONTRADICTED]:
        clock[_CONTRADICTED] = FOREVER
