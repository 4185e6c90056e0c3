"""Choose the whole turns that unwrapping leaves open, so that a stream does not jump.

An island is a part of the frame that NaN separates from the rest. Each is matched with the past
that lies under it, and `motion` says by how many whole turns it has moved since.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fringeline.common.angles import TURN
from fringeline.common.arrays import Float, Index, Mask
from fringeline.common.compiled import inner_loop, kernel
from fringeline.common.layout import TRUSTED
from fringeline.unwrap import motion
from fringeline.unwrap.pace import Pace
from fringeline.unwrap.runs import Runs
from fringeline.unwrap.strips import LIGHT_WORK, in_strips

_TURN = 2 * math.pi
_LEAST_WEIGHT = 1e-3  # added to the confidence, so that an island without any has a level too
_SAMPLES = 600  # pixels of an island, whose median has a twentieth of one pixel's noise
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly, and beat with no row length
_MOST_TRACKS = 256  # bounds the time and memory; smaller islands go by their last frame alone
_STALE_POWER = 4  # a past that is twice as old needs 16 times the pixels to be preferred
_BACKGROUND_RAD = 0.3  # after flattening, the background lies this near a whole turn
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
        banks = np.empty((1, *motion.BANK_SHAPE))
        motion.start(banks[0])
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
        sizes = np.bincount(runs.labels, runs.ends - runs.starts, 1).astype(np.int64)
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
        An island with no past gets its median within half a turn of zero.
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
    given = *islands.runs[:3], turns, moves, past is not None, *(each.ravel() for each in maps)
    in_strips(lambda top, bottom: _remember(top * columns, bottom * columns, *given), phase.shape, LIGHT_WORK)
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
    return _follow_islands(
        phase.ravel(),
        confidence.ravel(),
        islands.members,
        islands.bounds,
        islands.tracks,
        past.phase.ravel(),
        past.fresh.ravel(),
        np.empty(0, np.int16) if past.tracks is None else past.tracks.ravel(),
        past.banks,
        (pace.by_count, pace.by_time) - past.seen,
        flattened,
    )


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


@kernel
def _follow_islands(
    phase: Float,
    confidence: Float,
    members: np.ndarray,
    bounds: np.ndarray,
    new_tracks: np.ndarray,
    before: Float,
    fresh: Mask,
    tracks: np.ndarray,
    banks: np.ndarray,
    ages: np.ndarray,
    flattened: bool,
) -> tuple[Float, Float, np.ndarray, bool]:
    """Return each island's turns to add and its move, the new filters, and whether in doubt."""
    turns, moves = np.zeros(len(new_tracks), np.float32), np.zeros(len(new_tracks), np.float32)
    uncertain = False
    count = 0
    for track in new_tracks:
        count += track >= 0
    new_banks = np.empty((count, banks.shape[1], banks.shape[2]))
    votes = np.zeros(len(banks) + 1)
    for island, new in enumerate(new_tracks):
        pixels, trusted = _sample(confidence, members, bounds[island], bounds[island + 1])
        track, known = _main_track(pixels, confidence, before, tracks, ages, votes)
        values, weights, used = np.empty(len(pixels)), np.empty(len(pixels)), 0
        overlaps = False  # what is trusted now with what was trusted last
        for pixel in pixels:
            value, weight = float(phase[pixel]), confidence[pixel] + _LEAST_WEIGHT
            if known:
                if np.isnan(before[pixel]) or (len(tracks) and tracks[pixel] != track):
                    continue
                value -= float(before[pixel])
                both = bool(fresh[pixel] and confidence[pixel] > TRUSTED)
                overlaps, weight = overlaps or both, weight if both else weight * _LEAST_WEIGHT
            elif flattened and abs(value - _TURN * np.rint(value / _TURN)) > _BACKGROUND_RAD:
                weight *= _LEAST_WEIGHT
            values[used], weights[used] = value, weight
            used += 1
        moved = _median(values[:used], weights[:used])
        whole = np.rint(moved / _TURN)
        turns[island] = -whole
        if new >= 0 and track >= 0:
            for m in range(banks.shape[1]):
                for column in range(banks.shape[2]):
                    new_banks[new, m, column] = banks[track, m, column]
            more, doubt = motion.follow(
                new_banks[new], moved - _TURN * whole, ages[track, 0], ages[track, 1]
            )
            turns[island] += more
            uncertain |= (doubt or not overlaps) and trusted
        elif new >= 0:
            motion.start(new_banks[new])
        moves[island] = moved + _TURN * turns[island] if known else 0
    return turns, moves, new_banks, uncertain


@kernel
def _sample(
    confidence: Float, members: np.ndarray, start: int, end: int
) -> tuple[np.ndarray, bool]:
    """Return some of an island's pixels, and whether it has a trusted one, which they then show."""
    size = end - start
    pixels, trusted = np.empty(min(size, _SAMPLES), np.int64), False
    for n in range(len(pixels)):
        share = (n + 0.5) * _GOLDEN
        place = start + (n if size <= _SAMPLES else int((share - int(share)) * size))
        pixels[n] = members[place] if len(members) else place
        trusted |= confidence[pixels[n]] > TRUSTED
    if trusted:
        return pixels, True
    found = 0
    if not len(members):  # a quick look, which spares a frame without trust the slow one
        for i in range(confidence.size):
            trusted |= confidence[i] > np.float32(TRUSTED)
    for place in range(start, end if trusted or len(members) else start):
        pixel = members[place] if len(members) else place
        if confidence[pixel] > TRUSTED and found < len(pixels):
            pixels[found] = pixel
            found += 1
    return (pixels[:found], True) if found else (pixels, False)


@kernel
def _main_track(
    pixels: np.ndarray,
    confidence: Float,
    before: Float,
    tracks: np.ndarray,
    ages: np.ndarray,
    votes: np.ndarray,
) -> tuple[int, bool]:
    """Return the track that most of these pixels were on lately, and whether any has a past.

    `votes` is all zero before and after. Its last entry is for the pixels without a track.
    """
    best, most = -1, 0.0
    if not len(before):
        return best, False
    for pixel in pixels:
        if not np.isnan(before[pixel]):
            track = int(tracks[pixel]) if len(tracks) else 0
            age = ages[track, 0] if track >= 0 else 2.0  # it may have been hidden
            votes[track] += (confidence[pixel] + _LEAST_WEIGHT) / age**_STALE_POWER
            if votes[track] > most:
                best, most = track, votes[track]
    for pixel in pixels:
        votes[tracks[pixel] if len(tracks) else 0] = 0
    return best, most > 0


@kernel
def _median(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted median by Hoare's selection, which reorders both arrays."""
    low, high, wanted = 0, len(values) - 1, weights.sum() / 2
    while low < high:
        pivot, left, right = values[(low + high) // 2], low - 1, high + 1
        while True:
            left, right = left + 1, right - 1
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left >= right:
                break
            values[left], values[right] = values[right], values[left]
            weights[left], weights[right] = weights[right], weights[left]
        below = weights[low : right + 1].sum()
        if below >= wanted:
            high = right
        else:
            low, wanted = right + 1, wanted - below
    return float(values[low])
