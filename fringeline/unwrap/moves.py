"""Measure how far each island of a phase lies from the past that is under it."""

import math
from typing import NamedTuple

import numpy as np

from fringeline.common.arrays import Float, Index, Mask
from fringeline.common.compiled import inline, inner_loop
from fringeline.common.layout import TRUSTED

_TURN = 2 * math.pi
_LEAST_WEIGHT = 1e-3  # added to the confidence, so that an island without any has a level too
_SAMPLES = 600  # pixels of an island, whose median has a twentieth of one pixel's noise
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly, and beat with no row length
_STALE_POWER = 4.0  # a past that is twice as old needs 16 times the pixels to be preferred
_HIDDEN = 2**-_STALE_POWER  # the weight of a past without a track, which may have been hidden
_BACKGROUND_RAD = 0.3  # after flattening, the background lies this near a whole turn


class Moves(NamedTuple):
    """What is found for each island."""

    rad: np.ndarray  # its median distance from its past, or without one from zero
    tracks: np.ndarray  # the one that most of it was on lately, or -1
    known: Mask  # whether it has a past
    trusted: Mask  # whether it has a trusted pixel
    overlaps: Mask  # whether one of those was trusted last time too


def measure_moves(
    phase: Float,
    confidence: Float,
    members: Index,
    bounds: np.ndarray,
    before: Float,
    fresh: Mask,
    tracks: np.ndarray,
    ages: np.ndarray,
    flattened: bool,
) -> Moves:
    """Return the islands' moves. All maps are flat.

    Parameters
    ----------
    members, bounds
        The pixels, island by island, and where each island's begin and the last one's end. There
        are no members if the frame is one island.
    before, fresh, tracks
        The maps of a `History`. Those that it lacks are empty.
    ages : (tracks, 2) array
        How many frames ago each track was seen, by their count and by the time.
    flattened
        Whether an island without a past is measured by its background.
    """
    count = len(bounds) - 1
    out = np.empty(count), np.empty(count, np.int64), np.empty((3, count), bool)
    room = np.empty(_SAMPLES, np.int64), np.empty((2, _SAMPLES)), np.zeros(len(ages) + 1)
    weights = np.maximum(ages[:, 0], 1) ** -_STALE_POWER
    _measure(
        phase, confidence, members, bounds, before, fresh, tracks, weights, flattened, *room, *out
    )
    return Moves(out[0], out[1], out[2][0], out[2][1], out[2][2])


@inner_loop
def _measure(
    phase: Float,
    confidence: Float,
    members: Index,
    bounds: np.ndarray,
    before: Float,
    fresh: Mask,
    tracks: np.ndarray,
    recency: np.ndarray,
    flattened: bool,
    pixels: np.ndarray,
    samples: np.ndarray,
    votes: np.ndarray,
    moves: np.ndarray,
    olds: np.ndarray,
    kinds: Mask,
) -> None:
    values, weights = samples[0], samples[1]
    for island in range(moves.size):
        count, trusted = _sample(confidence, members, bounds[island], bounds[island + 1], pixels)
        track, known = _main_track(pixels[:count], confidence, before, tracks, recency, votes)
        used, whole, overlaps = 0, 0.0, False
        for n in range(count):
            pixel = pixels[n]
            value, weight = float(phase[pixel]), confidence[pixel] + _LEAST_WEIGHT
            if known:
                if np.isnan(before[pixel]) or (tracks.size and tracks[pixel] != track):
                    continue
                value -= float(before[pixel])
                both = fresh[pixel] & (confidence[pixel] > TRUSTED)
                overlaps, weight = overlaps | both, weight if both else weight * _LEAST_WEIGHT
            elif flattened and abs(value - _TURN * np.rint(value / _TURN)) > _BACKGROUND_RAD:
                weight *= _LEAST_WEIGHT
            values[used], weights[used] = value, weight
            used, whole = used + 1, whole + weight
        moves[island], olds[island] = _select(values[:used], weights, whole / 2), track
        kinds[0, island], kinds[1, island], kinds[2, island] = known, trusted, overlaps


@inline
def _sample(
    confidence: Float, members: Index, start: int, end: int, pixels: np.ndarray
) -> tuple[int, bool]:
    """List some of an island's pixels, with a trusted one if it has any. Say how many, and if."""
    size, trusted = end - start, False
    for n in range(min(size, _SAMPLES)):
        share = (n + 0.5) * _GOLDEN
        place = start + (n if size <= _SAMPLES else int((share - int(share)) * size))
        pixels[n] = members[place] if members.size else place
        trusted |= confidence[pixels[n]] > TRUSTED
    found, worthwhile = 0, members.size > 0
    if not (trusted or worthwhile):  # a quick look spares a frame without trust the slow one
        for pixel in range(confidence.size):
            worthwhile |= confidence[pixel] > np.float32(TRUSTED)
    if worthwhile and not trusted:
        for place in range(start, end):
            pixel = members[place] if members.size else place
            if confidence[pixel] > TRUSTED and found < _SAMPLES:
                pixels[found] = pixel
                found += 1
    return found or min(size, _SAMPLES), trusted or found > 0


@inline
def _main_track(
    pixels: np.ndarray,
    confidence: Float,
    before: Float,
    tracks: np.ndarray,
    recency: np.ndarray,
    votes: np.ndarray,
) -> tuple[int, bool]:
    """Return the track that most of these pixels were on lately, and whether any has a past.

    `votes` is all zero before and after. Its last entry is for the pixels without a track.
    """
    best, most = -1, 0.0
    for n in range(pixels.size if before.size else 0):
        if not np.isnan(before[pixels[n]]):
            track = int(tracks[pixels[n]]) if tracks.size else 0
            weight = recency[track] if track >= 0 else _HIDDEN
            votes[track] += (confidence[pixels[n]] + _LEAST_WEIGHT) * weight
            if votes[track] > most:
                best, most = track, votes[track]
    for n in range(pixels.size):
        votes[tracks[pixels[n]] if tracks.size else 0] = 0
    return best, most > 0


@inline
def _select(values: np.ndarray, weights: np.ndarray, wanted: float) -> float:
    """Return the value that has this much weight below it, by Hoare's method, which reorders."""
    low, high = 0, values.size - 1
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
        below = 0.0
        for n in range(low, right + 1):
            below += weights[n]
        if below >= wanted:
            high = right
        else:
            low, wanted = right + 1, wanted - below
    return float(values[low])
