"""Find the reflecting surfaces and the edges in a depth profile, to a fraction of a pixel."""

import math

import numpy as np

from fringeline.common.compiled import kernel
from fringeline.measure.surface import Speckle

NEPERS = math.log(10) / 10  # of power, in 1 dB
_LEAST_DB = 3  # a smaller step is a layer's own texture
_SIGMAS = 4  # by which a step must stand out of the speckle
_THIN = 3  # grains; a rise and a fall so close together are one reflector
_SIDE_LOBES = 10**-2.5  # of a brighter boundary's step, within which one may be its side lobe
_LEAST_GLINT = 0.3  # of a layer's power, by which an edge must overshoot to have a reflection
_SPREAD = 0.35  # grains, the sigma of a reflector's power
_OWN_FLANK = 2.2  # such sigmas from an edge, beyond which a peak is speckle inside the layer
_FITTED = 8  # reaches on each side of an edge, from which the level there is extrapolated


def reach_of(speckle: Speckle) -> int:
    """Return the rows from a boundary to where its blur has ended."""
    return round(max(speckle.axial, 2)) + 1


def find_boundaries(power: np.ndarray, counts: np.ndarray, speckle: Speckle) -> np.ndarray:
    """Return the places of a profile's boundaries, from the top down.

    A reflection lies at its peak. A plain edge lies where the power is halfway between that on its
    two sides, which no symmetric blur moves; in dB, every bright layer would seem too thick.

    Parameters
    ----------
    power : (rows,) float64 array
        The mean power of some A-scans, over 0 and not in dB.
    counts : (rows,) float64 array
        How many A-scans each row is the mean of.
    speckle : Speckle
        The noise of one A-scan.

    Returns
    -------
    (boundaries,) float64 array
        Fractional indices into `power`.
    """
    reach, grain = reach_of(speckle), max(speckle.axial, 2.0)
    looks = np.maximum(counts / speckle.lateral, 1) * max(reach / speckle.axial, 1)
    noise = _SIGMAS * speckle.contrast * np.sqrt(2 / looks)
    steps = _steps(power, np.maximum(noise, _LEAST_DB * NEPERS), reach, round(grain / 2))
    glints = 1 + np.maximum(noise * math.sqrt(reach / speckle.axial / 2), _LEAST_GLINT)
    return _places(power, steps, glints, reach, grain)


@kernel
def _mean(values: np.ndarray, first: int, end: int) -> float:
    total, first, end = 0.0, max(first, 0), min(end, values.size)
    for y in range(first, end):
        total += values[y]
    return total / (end - first)


@kernel
def _steps(power: np.ndarray, least: np.ndarray, reach: int, near: int) -> np.ndarray:
    """Return each run of rows in which the power really rises or falls.

    Its columns are the first row, the steepest, the last, and 1 for a rise or -1 for a fall.
    """
    rows = power.size
    ratio, rises = np.zeros(rows), np.zeros(rows)
    steps, count = np.zeros((rows, 4), np.intp), 0
    for y in range(reach, rows - reach):
        ratio[y] = math.log(_mean(power, y + 1, y + 1 + reach) / _mean(power, y - reach, y))
    for y in range(reach, rows - reach):
        sign = int(ratio[y] > least[y])
        if ratio[y] < -least[y]:  # attenuation alone is no edge
            decay = min(_decay(ratio, y, -reach), _decay(ratio, y, reach), 0.0)
            sign = -int(ratio[y] - decay < -least[y])
        if not sign:
            continue
        if not count or steps[count - 1, 3] != sign or steps[count - 1, 2] < y - reach:
            steps[count, 0], steps[count, 1], steps[count, 3] = y, y, sign
            count += 1
        steps[count - 1, 2] = y
        rise = sign * (_mean(power, y + 1, y + 1 + near) - _mean(power, y - near, y))
        if rise > rises[count - 1]:
            steps[count - 1, 1], rises[count - 1] = y, rise
    real, kept = np.ones(count, np.bool_), 0
    for n in range(count):
        for other in range(count):
            away = (steps[n, 1] - steps[other, 1]) / (2 * reach)
            real[n] &= rises[n] >= rises[other] * _SIDE_LOBES / (1 + away**4)
    for n in range(count):
        for column in range(4):
            steps[kept, column] = steps[n, column]
        kept += real[n]
    return steps[:kept]


@kernel
def _decay(ratio: np.ndarray, y: int, reach: int) -> float:
    """Return the fall that goes on throughout a stretch to one side of a row, or 0."""
    fall = -np.inf
    for part in range(1, 3):
        middle = y + 2 * part * reach
        inside = abs(reach) <= middle < ratio.size - abs(reach)
        fall = max(fall, _mean(ratio, middle - abs(reach), middle + abs(reach)) if inside else 0.0)
    return fall


@kernel
def _places(
    power: np.ndarray, steps: np.ndarray, glints: np.ndarray, reach: int, grain: float
) -> np.ndarray:
    places, count, n = np.empty(len(steps)), 0, 0
    while n < len(steps):
        y, more = steps[n, 1], n + 1 < len(steps)
        after = steps[n + 1, 1] if more else power.size + reach
        if more and after - y <= _THIN * grain and steps[n, 3] > steps[n + 1, 3]:
            places[count], n = _peak(power, y, after), n + 2
        else:
            before = steps[n - 1, 1] if n else -reach - 1
            # A sharp edge's run is as long as the rows that were compared; a blurred one's longer.
            blur = (steps[n, 2] - steps[n, 0]) // 2
            blur = max(min(blur, y - before - reach - 1, after - y - reach - 1), reach)
            above, beneath = _sides(power, before, y, after, reach, blur)
            top = _highest(power, y - reach + 1, y + reach)
            places[count], sigma = _edge(power, y, above, beneath, blur), _SPREAD * grain
            if power[top] > glints[y] * max(above, beneath):
                glint = _glint(power, top, above, beneath, sigma)
                if abs(glint - places[count]) < _OWN_FLANK * sigma:
                    places[count] = glint
            n += 1
        count += 1
    return places[:count]


@kernel
def _peak(power: np.ndarray, rise: int, fall: int) -> float:
    """Return the centre of what stands over half the height of a peak between two rows."""
    top = _highest(power, rise, fall + 1)
    ground = max(power[max(rise - 2, 0)], power[min(fall + 2, power.size - 1)])
    half = (power[top] + min(ground, power[top] / 2)) / 2
    first = last = top
    while first > max(rise - 1, 1) and power[first - 1] > half:
        first -= 1
    while last < min(fall + 1, power.size - 2) and power[last + 1] > half:
        last += 1
    if last - first < 2:  # too narrow for that, but close to a Gaussian
        return top + _vertex(power[top - 1], power[top], power[top + 1])
    above = first - _share(power[first] - half, power[first - 1] - half)
    return (above + last + _share(power[last] - half, power[last + 1] - half)) / 2


@kernel
def _glint(power: np.ndarray, top: int, above: float, beneath: float, sigma: float) -> float:
    """Return the place of a reflection that lies on an edge, as the peak of all but the edge."""
    place, own = float(top), np.empty(3)
    for _ in range(4):
        for n in range(3):
            passed = (1 + math.erf((top + n - 1 - place) / (sigma * math.sqrt(2)))) / 2
            own[n] = max(power[top + n - 1] - above - (beneath - above) * passed, power[top] / 20)
        place = top + _vertex(own[0], own[1], own[2])
    return place


@kernel
def _highest(power: np.ndarray, first: int, end: int) -> int:
    top = first
    for y in range(first, end):
        top = y if power[y] > power[top] else top
    return top


@kernel
def _vertex(before: float, middle: float, after: float) -> float:
    """Return where a Gaussian through three values peaks, from -1 to 1."""
    up, down = math.log(middle / before), math.log(middle / after)
    return min(max((up - down) / (up + down) / 2, -1.0), 1.0) if up + down > 0 else 0.0


@kernel
def _share(here: float, there: float) -> float:
    """Return how far from one value to the next a straight line passes 0, from 0 to 1."""
    return min(max(here / (here - there), 0.0), 1.0) if here != there else 0.5


@kernel
def _sides(
    power: np.ndarray, before: int, y: int, after: int, reach: int, blur: int
) -> tuple[float, float]:
    """Return the power just above and just beneath an edge that lies between two other steps."""
    first = min(max(before + reach + 1, y - _FITTED * reach, 0), y - blur)
    last = max(min(after - reach - 1, y + _FITTED * reach, power.size - 1), y + blur)
    above = _level_at(power, first, y - blur + 1, y, reach)
    return above, _level_at(power, y + blur, last + 1, y, reach)


@kernel
def _edge(power: np.ndarray, y: int, above: float, beneath: float, blur: int) -> float:
    """Return where the power is halfway between two levels, within `blur` of a row."""
    half, best = (above + beneath) / 2, np.inf
    for row in range(y - blur, y + blur):
        here, there = power[row] - half, power[row + 1] - half
        if here * there <= 0 and (there - here) * (beneath - above) > 0:
            place = row + _share(here, there)
            best = place if abs(place - y) < abs(best - y) else best
    return best if best < np.inf else float(y)


@kernel
def _level_at(power: np.ndarray, first: int, end: int, y: int, reach: int) -> float:
    """Extrapolate these rows' decay to another row. Too few of them count as level."""
    middle, level, moment, spread = (first + end - 1) / 2, 0.0, 0.0, 0.0
    for row in range(first, end):
        level += math.log(power[row]) / (end - first)
        moment += (row - middle) * math.log(power[row])
        spread += (row - middle) ** 2
    return math.exp(level + (moment / spread * (y - middle) if end - first > 2 * reach else 0.0))
