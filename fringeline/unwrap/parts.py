"""Find the pixels that are securely joined to a frame's main part."""

import numpy as np
from scipy import ndimage

from fringeline.common.arrays import Float, Index, Mask
from fringeline.common.compiled import inner_loop, kernel

_CELL = 3  # px; a part's core is made of such cells, all without doubt
_PASSABLE = 0.4  # confidence
_HOPELESS = 0.1  # confidence along a cut
_SHARP_BEND = 0.8  # rad, as a second difference over one cell
_STEPS = 6  # px that a part reaches from its core
# Two parts are one if they touch along this many px, or this many times the side of the smaller
# one, which is a third of its outline. A shorter contact may be a false bridge across a rim.
_CONTACT, _CONTACT_SIDES = 16, 1.2
_RIM_STEPS = 4  # px that it reaches into a rim
_CUT_OFF = np.float32(0.3)  # the confidence of what may be whole turns out


def doubt_cut_off_parts(confidence: Float, unwrapped: Float, rims: Mask | None = None) -> None:
    """Cap, in place, the confidence of parts that are reached only across doubtful ground.

    Such a part may be whole turns out, however smooth it is. `rims` marks the pixels at weak joins.
    """
    coarse = np.s_[1::_CELL, 1::_CELL]  # other doubt is spread wider than this grid's pitch
    missing = np.isnan(unwrapped[coarse])
    ground = np.where(missing, np.float32(1), confidence[coarse])
    core = ground > _PASSABLE
    if rims is None:
        rims = np.zeros(confidence.shape, bool)
    else:
        _block(core, rims)
    if np.count_nonzero(~core) < 2:
        return
    if (cuts := ground < _HOPELESS).any():
        # Where the phase bends sharply in a narrow gap between cuts, a turn is often lost.
        core &= ~(_widen(cuts) & _bent(unwrapped[coarse]))
    cores, count = ndimage.label(core)
    areas = np.bincount(cores[~missing], minlength=count + 1) * _CELL**2
    parts = np.empty(confidence.shape, np.int32)
    loose = _spread_cores(cores.astype(np.int32, copy=False), parts)
    is_rim = rims.ravel()[loose]
    ground, rim = loose[(confidence.ravel()[loose] > _PASSABLE) & ~is_rim], loose[is_rim]
    _grow(parts, ground, _STEPS)
    _cap(confidence, parts, _main(_contacts(parts, ground), areas), ground, rim)


def _bent(phase: Float) -> Mask:
    bent = np.zeros(phase.shape, bool)
    for view, values in ((bent, phase), (bent.T, phase.T)):
        view[1:-1] |= np.abs(values[2:] + values[:-2] - 2 * values[1:-1]) > _SHARP_BEND
    return bent


def _widen(mask: Mask) -> Mask:
    """Return the mask widened by two cells on each side."""
    wide = mask.copy()
    for view in (wide, wide.T) * 2:
        view[1:] |= view[:-1]
        view[:-1] |= view[1:]
    return wide


@kernel
def _block(core: Mask, rims: Mask) -> None:
    high, wide = core.shape
    for y in range(rims.shape[0] if core.size else 0):
        row, cells = rims[y], core[min(y // _CELL, high - 1)]
        for x in range(row.size):
            if row[x]:
                cells[min(x // _CELL, wide - 1)] = False


@kernel
def _spread_cores(cores: Index, parts: Index) -> Index:
    """Give each pixel its cell's label, and return the flat indices of those without one."""
    (rows, columns), (high, wide) = parts.shape, cores.shape
    loose, count = np.empty(parts.size, np.int32), 0
    for y in range(rows):
        cells = cores[min(y // _CELL, high - 1)]
        for j in range(wide):
            for x in range(_CELL * j, columns if j == wide - 1 else _CELL * (j + 1)):
                parts[y, x] = cells[j]
                if not cells[j]:
                    loose[count] = y * columns + x
                    count += 1
    return loose[:count]


@kernel
def _grow(parts: Index, pixels: Index, steps: int) -> None:
    """Spread the positive labels over those of these pixels that have none."""
    flat = parts.reshape(-1)
    waiting, labels = pixels[flat[pixels] == 0], np.empty_like(pixels)
    for _ in range(steps):
        for k in range(waiting.size):
            labels[k] = max(max(_neighbours(parts, waiting[k])), 0)
        left = 0
        for k in range(waiting.size):
            flat[waiting[k]], waiting[left] = labels[k], waiting[k]
            left += labels[k] == 0
        waiting = waiting[:left]


@kernel
def _contacts(parts: Index, pixels: Index) -> Index:
    """Return the two labels of each join at these pixels that lies between two parts."""
    pairs, found = np.empty((4 * pixels.size, 2), np.int32), 0
    for pixel in pixels:
        own = parts.flat[pixel]
        for other in _neighbours(parts, pixel):
            if 0 < other < own:
                pairs[found, 0], pairs[found, 1] = other, own
                found += 1
    return pairs[:found]


@inner_loop
def _neighbours(parts: Index, pixel: int) -> tuple[int, int, int, int]:
    y, x = divmod(pixel, parts.shape[1])
    above, below = parts[max(y - 1, 0), x], parts[min(y + 1, parts.shape[0] - 1), x]
    return above, below, parts[y, max(x - 1, 0)], parts[y, min(x + 1, parts.shape[1] - 1)]


def _main(contacts: Index, areas: np.ndarray) -> Mask:
    """Return which labels belong to the largest part, once parts that touch enough are one."""
    count = areas.size
    group, areas[0] = np.arange(count), 0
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
def _cap(confidence: Float, parts: Index, main: Mask, ground: Index, rim: Index) -> None:
    trust, flat = confidence.reshape(-1), parts.reshape(-1)
    for i in range(flat.size):
        flat[i] = -1 if main[flat[i]] else min(flat[i], 1)
    for pixel in ground:
        flat[pixel] = flat[pixel] or 1
    _grow(parts, rim, _RIM_STEPS)  # a part that is cut off takes its rim with it
    for i in range(flat.size):
        flat[i] = -flat[i]
    _grow(parts, rim, _RIM_STEPS)
    for i in range(flat.size):
        trust[i] = trust[i] if flat[i] > 0 or trust[i] < _CUT_OFF else _CUT_OFF
