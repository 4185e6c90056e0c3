"""Find the pixels that are securely joined to a frame's main part."""

import numpy as np
from scipy import ndimage

from fringeline.common.arrays import Float, Index, Mask
from fringeline.common.compiled import inner_loop, kernel

RIM, CLEAR, PLAIN = range(3)  # ground at weak joins, at strong ones, and all other
_CELL = 3  # px; a part's core is made of such cells, all without doubt
_PASSABLE = 0.4  # confidence
_HOPELESS = 0.1  # confidence along a cut
_SHARP_BEND = 0.8  # rad, as a second difference over one cell
_GAP = 2  # cells on each side of a cut
_STEPS = 16  # px that a part reaches from its core
# Two parts are one if they touch along this many px, or this many times the side of the smaller
# one, which is a third of its outline. A shorter contact may be a false bridge across a rim.
_CONTACT, _CONTACT_SIDES = 16, 1.2
_CLEAR_STEPS, _CLEAR_CONTACT = 20, 2  # the reach and the contact on clear ground, in px
_RIM_STEPS = 4  # px that it reaches into a rim
CUT_OFF = np.float32(0.3)  # the confidence of what may be whole turns out


def doubt_cut_off_parts(
    confidence: Float, unwrapped: Float, kinds: np.ndarray | None = None
) -> None:
    """Cap, in place, the confidence of parts that are reached only across doubtful ground.

    Such a part may be whole turns out, however smooth it is. `kinds` has each pixel's ground.
    """
    kinds = np.full(confidence.shape, PLAIN, np.uint8) if kinds is None else kinds
    rims = kinds == RIM
    core, cuts = _cells(confidence, unwrapped, rims)
    if np.count_nonzero(~core) < 2:
        return
    _close_bent_gaps(core, cuts, unwrapped)
    cores, count = ndimage.label(core)
    # Labels by pixel, in a margin of one. The last label is for ground that no core reaches.
    parts = np.zeros(np.add(confidence.shape, 2), np.int32)
    areas, main = np.zeros(count + 2, np.int64), np.ones(count + 2, bool)
    ground, rim = _lay_out(cores, confidence, unwrapped, rims, parts, areas)
    clear = ground[np.pad(kinds == CLEAR, 1).ravel()[ground]]
    _grow(parts, clear, _CLEAR_STEPS, main)
    certain = _contacts(parts, clear).repeat(_CONTACT // _CLEAR_CONTACT, 0)
    _grow(parts, ground, _STEPS, main)
    main = _main(np.concatenate([certain, _contacts(parts, ground)]), areas)
    _cap(confidence, cores, parts, main, ground, rim)


@kernel
def _cells(confidence: Float, unwrapped: Float, rims: Mask) -> tuple[Mask, Mask]:
    """Return the cells without doubt, and those on a cut. Their middles speak for them."""
    high, wide = (confidence.shape[0] + 1) // _CELL, (confidence.shape[1] + 1) // _CELL
    core, cuts = np.empty((high, wide), np.bool_), np.empty((high, wide), np.bool_)
    for i in range(high):
        y = _CELL * i + 1
        above, beside, below = rims[y - 1], rims[y], rims[min(y + 1, len(rims) - 1)]
        for j in range(wide):
            x = _CELL * j + 1
            trust = np.float32(1) if np.isnan(unwrapped[y, x]) else confidence[y, x]
            weak = False
            for k in range(x - 1, min(x + 2, beside.size)):
                weak |= above[k] | beside[k] | below[k]
            core[i, j], cuts[i, j] = trust > _PASSABLE and not weak, trust < _HOPELESS
    return core, cuts


@inner_loop
def _close_bent_gaps(core: Mask, cuts: Mask, unwrapped: Float) -> None:
    """Where the phase bends sharply in a narrow gap between cuts, a turn is often lost."""
    high, wide = core.shape
    for i in range(high):
        for j in range(wide):
            y, x, down, across = _CELL * i + 1, _CELL * j + 1, 0.0, 0.0
            if 0 < i < high - 1:
                down = unwrapped[y - _CELL, x] + unwrapped[y + _CELL, x] - 2 * unwrapped[y, x]
            if 0 < j < wide - 1:
                across = unwrapped[y, x - _CELL] + unwrapped[y, x + _CELL] - 2 * unwrapped[y, x]
            if core[i, j] and (abs(down) > _SHARP_BEND or abs(across) > _SHARP_BEND):
                for v in range(max(i - _GAP, 0), min(i + _GAP + 1, high)):
                    for u in range(max(j - _GAP, 0), min(j + _GAP + 1, wide)):
                        core[i, j] &= not cuts[v, u]


@inner_loop
def _span(cell: int, cells: int, length: int) -> range:
    return range(_CELL * cell, length if cell == cells - 1 else _CELL * (cell + 1))


@kernel
def _lay_out(
    cores: Index, confidence: Float, unwrapped: Float, rims: Mask, parts: Index, areas: np.ndarray
) -> tuple[Index, Index]:
    """Label the cores' pixels, and list the others that are passable ground, and rims."""
    (rows, columns), (high, wide) = confidence.shape, cores.shape
    listed, ground, rim = np.empty(rows * columns, np.int32), 0, rows * columns
    for i in range(high):
        for j in range(wide):
            label = cores[i, j]
            if label and not np.isnan(unwrapped[_CELL * i + 1, _CELL * j + 1]):
                areas[label] += _CELL * _CELL
            for y in _span(i, high, rows):
                for x in _span(j, wide, columns):
                    if label:
                        parts[y + 1, x + 1] = label
                    elif rims[y, x]:
                        rim -= 1
                        listed[rim] = (y + 1) * (columns + 2) + x + 1
                    elif confidence[y, x] > _PASSABLE:
                        listed[ground] = (y + 1) * (columns + 2) + x + 1
                        ground += 1
    return listed[:ground], listed[rim:]


@kernel
def _grow(parts: Index, pixels: Index, steps: int, spreads: Mask) -> None:
    """Spread the chosen labels over those of these pixels that have none."""
    flat, stride = parts.reshape(-1), parts.shape[1]
    waiting, labels = pixels[flat[pixels] == 0], np.empty_like(pixels)
    count = waiting.size
    for _ in range(steps):
        for k in range(count):
            found = 0
            for offset in (-stride, -1, 1, stride):
                label = flat[np.uint64(waiting[k] + offset)]
                found = max(found, label * spreads[np.uint64(label)])
            labels[k] = found
        left = 0
        for k in range(count):
            flat[np.uint64(waiting[k])], waiting[np.uint64(left)] = labels[k], waiting[k]
            left += labels[k] == 0
        if left == count:
            break
        count = left


@kernel
def _contacts(parts: Index, pixels: Index) -> Index:
    """Return the two labels of each join at these pixels that lies between two parts."""
    flat, stride = parts.reshape(-1), parts.shape[1]
    pairs, found = np.empty((4 * pixels.size, 2), np.int32), 0
    for pixel in pixels:
        own = flat[np.uint64(pixel)]
        for offset in (-stride, -1, 1, stride):
            other = flat[np.uint64(pixel + offset)]
            pairs[np.uint64(found), 0], pairs[np.uint64(found), 1] = other, own
            found += (other > 0) & (other < own)  # a branch here would be missed half the time
    return pairs[:found]


def _main(contacts: Index, areas: np.ndarray) -> Mask:
    """Return which labels belong to the largest part, once parts that touch enough are one."""
    count = areas.size
    group = np.arange(count)
    while (contacts := contacts[group[contacts[:, 0]] != group[contacts[:, 1]]]).size:
        ends = np.sort(group[contacts], 1)
        keys, lengths = np.unique(ends[:, 0] * count + ends[:, 1], return_counts=True)
        if not _merge(group, areas, keys // count, keys % count, lengths):
            break
    return (group == areas.argmax()) & (group > 0)


@kernel
def _merge(
    group: np.ndarray, areas: np.ndarray, ones: np.ndarray, others: np.ndarray, lengths: np.ndarray
) -> bool:
    merged = False
    for k in range(lengths.size):
        one, other = _root(group, ones[k]), _root(group, others[k])
        side = np.sqrt(min(areas[one], areas[other]))
        if one != other and lengths[k] >= min(_CONTACT, _CONTACT_SIDES * side):
            group[other], merged = one, True
            areas[one], areas[other] = areas[one] + areas[other], 0
    for label in range(group.size):
        group[label] = _root(group, label)
    return merged


@kernel
def _root(group: np.ndarray, label: int) -> int:
    while group[label] != label:
        label = group[label]
    return label


@kernel
def _cap(
    confidence: Float, cores: Index, parts: Index, main: Mask, ground: Index, rim: Index
) -> None:
    (rows, columns), (high, wide), flat = confidence.shape, cores.shape, parts.reshape(-1)
    for pixel in ground:
        flat[pixel] = flat[pixel] or main.size - 1
    _grow(parts, rim, _RIM_STEPS, ~main)  # a part that is cut off takes its rim with it
    _grow(parts, rim, _RIM_STEPS, main)
    for i in range(high):
        for j in range(wide):
            if not main[cores[i, j]]:
                for y in _span(i, high, rows):
                    for x in _span(j, wide, columns):
                        most = np.float32(1) if main[parts[y + 1, x + 1]] else CUT_OFF
                        confidence[y, x] = min(confidence[y, x], most)
