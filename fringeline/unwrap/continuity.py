"""Choose the whole turns that unwrapping leaves open, so that a stream does not jump.

An island is a part of the frame that NaN separates from the rest. Each is matched with the past
that lies under it, and `motion` says by how many whole turns it has moved since.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fringeline.common.angles import TURN
from fringeline.common.arrays import Float, Index, Mask
from fringeline.common.compiled import inner_loop
from fringeline.common.layout import TRUSTED
from fringeline.unwrap import motion
from fringeline.unwrap.bridges import bridge
from fringeline.unwrap.moves import measure_moves
from fringeline.unwrap.pace import Pace
from fringeline.unwrap.runs import Runs
from fringeline.unwrap.strips import LIGHT_WORK, in_strips

_TURN = 2 * math.pi
_MOST_TRACKS = 256  # bounds the time and memory; smaller islands go by their last frame alone
_NEW_BANK, _NO_TRACKS = motion.new_banks(1), np.empty(0, np.int16)
_NONE, _ONE, _FIRST = np.empty(0, np.int32), np.ones(1, np.int32), np.zeros(1, np.int64)


@dataclass(frozen=True)
class History:
    """What is known of the islands so far. A track is one island's past."""

    phase: np.ndarray  # each pixel's last trusted value, moved along with its island; or NaN
    fresh: np.ndarray  # whether it was trusted when it was last seen
    tracks: np.ndarray | None  # each pixel's track, or -1; None if all are on track 0
    banks: np.ndarray  # each track's filters
    seen: np.ndarray  # when each track was last seen, as a `Pace`'s `by_count` and `by_time`

    @classmethod
    def of(cls, phase: Float, pace: Pace) -> "History":
        """Return the history of which only the last phase is known."""
        banks = motion.new_banks(1)
        return cls(phase, ~np.isnan(phase), None, banks, np.array([[pace.by_count, pace.by_time]]))

    def on_grid(self, shape: tuple[int, ...]) -> "History":
        """Return it for the same scene on another grid."""
        if shape == self.phase.shape:
            return self
        sides = zip(shape, self.phase.shape, strict=True)
        nearest = np.ix_(*(np.arange(new) * old // new for new, old in sides))
        tracks = None if self.tracks is None else self.tracks[nearest]
        return replace(self, phase=self.phase[nearest], fresh=self.fresh[nearest], tracks=tracks)


_NO_PAST = History(
    np.empty(0, np.float32),
    np.empty(0, bool),
    None,
    np.empty((0, *motion.BANK_SHAPE)),
    np.empty((0, 2)),
)


@dataclass(frozen=True)
class _Islands:
    runs: Runs
    whole: bool  # there is no NaN, so that the frame is one island and one run
    members: np.ndarray  # flat indices, island by island; empty if the frame is one island
    bounds: np.ndarray  # where each island's members begin, and where the last one's end
    tracks: np.ndarray  # each island's track from now on, or -1

    @classmethod
    def of(cls, phase: Float) -> "_Islands":
        if not np.isnan(phase.max()):
            bounds = np.array([0, phase.size])
            return cls(Runs(bounds[:1], bounds[1:], _ONE, 1), True, _NONE, bounds, _FIRST)
        runs = Runs.of(phase == phase)
        sizes = runs.sizes()
        members, bounds = np.empty(sizes.sum(), np.int32), sizes.cumsum()
        _group(runs.starts, runs.ends, runs.labels, bounds.copy(), members)
        return cls(runs, False, members, bounds, _number_largest(sizes[1:], _MOST_TRACKS))


def anchor(
    unwrapped: Float, confidence: Float, history: History | None, pace: Pace
) -> tuple[History | None, bool]:
    """Shift each island by whole turns, in place, to where its past leads.

    Parameters
    ----------
    unwrapped, confidence : (rows, columns) arrays
        An island with no past continues its neighbours across narrow gaps. Failing that, it gets
        its median within half a turn of zero.
    history
        As the last call returned it. It is not changed.
    pace
        At this frame.

    Returns
    -------
    history
        For the next frame. A frame without a trusted pixel adds nothing to it.
    uncertain
        Whether the turns of an island with trusted pixels are in doubt.
    """
    islands, past = _Islands.of(unwrapped), history and history.on_grid(unwrapped.shape)
    turns, moves, banks, uncertain = _place(
        unwrapped, confidence, islands, past or _NO_PAST, pace, False
    )
    phase = np.empty_like(unwrapped) if islands.whole else np.full_like(unwrapped, np.nan)
    fresh, columns = (np.empty if islands.whole else np.zeros)(phase.shape, bool), phase.shape[1]
    maps = unwrapped, confidence, past.phase if past else unwrapped, phase, fresh
    flat: list[np.ndarray] = [each.ravel() for each in maps]
    runs = islands.runs

    def remember(top: int, bottom: int) -> None:
        span = top * columns, bottom * columns
        _remember(*span, runs.starts, runs.ends, runs.labels, turns, moves, bool(past), *flat)

    in_strips(remember, phase.shape, LIGHT_WORK)
    if not fresh.any():
        return history, False
    seen = np.full((len(banks), 2), (pace.by_count, pace.by_time))
    if islands.whole:
        return History(phase, fresh, None, banks, seen), uncertain
    numbers = islands.tracks.astype(np.int32)[islands.runs.labels - 1]
    tracks = islands.runs.painted(numbers, phase.shape, -1).astype(np.int16)
    now = History(phase, fresh, tracks, banks, seen)
    return _with_hidden(now, past) if past else now, uncertain


def level_background(unwrapped: Float, confidence: Float) -> None:
    """Shift each island of a flattened phase, in place, so that its background is at turn 0."""
    islands = _Islands.of(unwrapped)
    turns = _place(unwrapped, confidence, islands, _NO_PAST, Pace(), True)[0]
    if not islands.whole:
        runs = islands.runs
        whole = runs.painted(turns.astype(np.int32)[runs.labels - 1], unwrapped.shape)
        unwrapped += TURN * whole.astype(np.float32)
    elif turns[0]:
        unwrapped += TURN * turns[0]


def _place(
    phase: Float, confidence: Float, islands: _Islands, past: History, pace: Pace, flattened: bool
) -> tuple[Float, Float, np.ndarray, bool]:
    """Return the islands' turns to add, their moves in rad, their filters, and whether in doubt."""
    ages, uncertain = (pace.by_count, pace.by_time) - past.seen, False
    tracks = _NO_TRACKS if past.tracks is None else past.tracks.ravel()
    now = phase.ravel(), confidence.ravel(), islands.members, islands.bounds
    moves, olds, known, trusted, overlaps = measure_moves(
        *now, past.phase.ravel(), past.fresh.ravel(), tracks, ages, flattened
    )
    turns = -np.rint(moves / _TURN)
    tracked = (islands.tracks >= 0).nonzero()[0].tolist()  # in the order of their tracks
    banks = _NEW_BANK.repeat(len(tracked), 0)
    for new, island in enumerate(tracked):
        if (old := olds[island]) >= 0:
            banks[new], rest = past.banks[old], moves[island] + _TURN * turns[island]
            more, doubt = motion.follow(banks[new], rest, ages[old, 0], ages[old, 1])
            turns[island] += more
            uncertain |= bool((doubt or not overlaps[island]) and trusted[island])
    if islands.runs.parts > 1 and not known.all():
        turns = bridge(phase, confidence, islands.runs, turns.astype(np.float32), known)
    moves = (moves + _TURN * turns) * known
    return turns.astype(np.float32), moves.astype(np.float32), banks, uncertain


@inner_loop
def _remember(
    first: int,
    last: int,
    starts: np.ndarray,
    ends: np.ndarray,
    labels: Index,
    turns: Float,
    moves: Float,
    has_past: bool,
    unwrapped: Float,
    confidence: Float,
    before: Float,
    phase: Float,
    fresh: Mask,
) -> None:
    """Shift the pixels `first` to `last` of each island, and fill in their `phase` and `fresh`.

    What is not trusted is replaced by its past. A part behind a shadow has turns of no meaning.
    """
    for run in range(starts.size):
        own = slice(max(starts[run], first), min(ends[run], last))
        now, trust, then = unwrapped[own], confidence[own], before[own]
        shift, kept, sure = TURN * turns[labels[run] - 1], phase[own], fresh[own]
        move = moves[labels[run] - 1] if has_past else np.float32(np.nan)
        for i in range(now.size if shift else 0):
            now[i] += shift
        for i in range(now.size):
            trusted, value, moved = trust[i] > np.float32(TRUSTED), now[i], then[i] + move
            sure[i], kept[i] = trusted, value if trusted | np.isnan(moved) else moved


def _with_hidden(now: History, past: History) -> History:
    """Add the past of the pixels that are NaN now, in case they come back."""
    assert now.tracks is not None
    hidden = np.flatnonzero(np.isnan(now.phase) & ~np.isnan(past.phase))
    if not hidden.size:
        return now
    old = np.zeros(hidden.size, np.int16) if past.tracks is None else past.tracks.flat[hidden]
    sizes = np.bincount(old + 1, minlength=len(past.banks) + 1)[1:]
    numbers = _number_largest(sizes, _MOST_TRACKS)
    kept = numbers >= 0
    now.phase.flat[hidden], now.fresh.flat[hidden] = (
        past.phase.flat[hidden],
        past.fresh.flat[hidden],
    )
    now.tracks.flat[hidden] = np.append(np.where(kept, numbers + len(now.banks), -1), -1)[old]
    banks = np.concatenate([now.banks, past.banks[kept]])
    return replace(now, banks=banks, seen=np.concatenate([now.seen, past.seen[kept]]))


def _number_largest(sizes: np.ndarray, most: int) -> np.ndarray:
    """Number the largest that are not empty from 0, in their order. The rest get -1."""
    chosen = np.sort(np.argsort(-sizes, kind="stable")[: min(most, int(np.count_nonzero(sizes)))])
    numbers = np.full(sizes.size, -1)
    numbers[chosen] = np.arange(chosen.size)
    return numbers


@inner_loop
def _group(
    starts: np.ndarray, ends: np.ndarray, labels: Index, free: np.ndarray, members: Index
) -> None:
    """List the runs' pixels island by island. `free` is where each island's begin."""
    for run in range(starts.size):
        island, start = labels[run] - 1, starts[run]
        own = members[free[island] : free[island] + ends[run] - start]
        free[island] += own.size
        for i in range(own.size):
            own[i] = start + i
