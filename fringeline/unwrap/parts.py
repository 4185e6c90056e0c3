"""Find the pixels that are securely joined to a frame's main part."""

import numpy as np
from numpy.typing import NDArray

from fringeline.common.arrays import Float, Index, Mask
from fringeline.common.compiled import inline, inner_loop, signed
from fringeline.common.lanes import Lanes, where
from fringeline.unwrap.runs import Runs, root
from fringeline.unwrap.strips import LIGHT_WORK, in_strips, with_margin

Ground = NDArray[np.uint8]  # each pixel's bits
RIM, CLEAR = 1, 2  # at a weak join, and among strong ones
_PASSABLE, _HOPELESS, _MISSING = 4, 8, 16
_CELL = 3  # px; a part's core is made of such cells, all without doubt
_LEAST_PASSABLE = 0.4  # confidence
_MOST_HOPELESS = 0.1  # confidence along a cut
_SHARP_BEND = 0.8  # rad, as a second difference over one cell
_GAP = 2  # cells on each side of a cut
_STEPS = 16  # px that a part reaches from its core
# Two parts are one if they touch along this many px, or this many times the side of the smaller
# one, which is a third of its outline. A shorter contact may be a false bridge across a rim.
_CONTACT, _CONTACT_SIDES = 16, 1.2
_CLEAR_STEPS, _CLEAR_CONTACT = 20, 2  # the reach and the contact on clear ground, in px
_RIM_STEPS = 4  # px that it reaches into a rim
CUT_OFF = np.float32(0.3)  # the confidence of what may be whole turns out
# Who owns a pixel. No part may take a `_BARRED` one, and those in `_OPEN` or a rim are yet to be.
_BARRED, _OPEN_RIM, _OPEN_CLEAR, _OPEN, _MAIN, _OTHER = 0, 1, 2, 4, 8, 16
_U, _B = np.uint64, np.uint8


@inline
def ground_of(confidence: Lanes, unwrapped: Lanes) -> Lanes:
    """Return the bits of `Ground` that follow from the confidence so far."""
    hopeless = where(confidence < _MOST_HOPELESS, _HOPELESS, 0)
    known = where(confidence > _LEAST_PASSABLE, _PASSABLE, hopeless)
    return where(unwrapped == unwrapped, known, _MISSING)


def doubt_cut_off_parts(confidence: Float, unwrapped: Float, ground: Ground) -> None:
    """Cap, in place, the confidence of parts that are reached only across doubtful ground.

    Such a part may be whole turns out, however smooth it is.
    """
    rows, columns = ground.shape
    high, wide = (rows + 1) // _CELL, (columns + 1) // _CELL
    core, cuts = np.empty((high, wide), bool), np.zeros((high + 2 * _GAP, wide + 2 * _GAP), bool)
    if _cells(ground, np.zeros(columns + 1, _B), core, cuts) < 2:
        return
    _close_bent_gaps(core, cuts, unwrapped, np.empty(cuts.shape[1], bool))
    runs = Runs.of(core)
    cores, busy = runs.painted(runs.labels, core.shape), np.asarray(~core.all(1))
    busy[1:] |= busy[:-1]  # labels are needed only beside doubt
    busy[:-1] |= busy[1:]
    effort = LIGHT_WORK * np.count_nonzero(busy) / high
    # By pixel, in a margin of one.
    framed = rows + 2, columns + 2
    parts, owners = np.empty(framed, np.int32), np.empty(framed, _B)
    parts[0] = parts[-1] = owners[0] = owners[-1] = 0

    def lay_out(top: int, bottom: int) -> None:
        _lay_out(cores, busy, ground, top, bottom, parts, owners)

    in_strips(lay_out, ground.shape, effort)
    between = (owners.ravel() & (_OPEN | _OPEN_CLEAR) != 0).nonzero()[0]
    contacts = _spread_labels(parts, owners, between)
    main = _main(contacts, runs, ground) if runs.parts > 1 else np.arange(2) == (runs.parts or -1)
    _assign(runs.starts, runs.ends, runs.labels, main, between, parts.ravel(), owners)

    def cap(top: int, bottom: int) -> None:
        near, inner = with_margin(top + 1, bottom + 1, 2 * _RIM_STEPS + 1)
        _cap(confidence[top:bottom], owners[near].copy(), owners[near].copy(), inner.start)

    in_strips(cap, ground.shape, effort)


@inner_loop
def _cells(ground: Ground, line: Ground, core: Mask, cuts: Mask) -> int:
    """Mark the cells without doubt, and those on a cut, and count those with doubt.

    Their middles speak for them. `cuts` has a margin of `_GAP`.
    """
    doubted = 0
    for i in range(len(core)):
        y = _CELL * i + 1
        above, middle, below = ground[y - 1], ground[y], ground[min(y + 1, len(ground) - 1)]
        for x in range(middle.size):
            line[x] = (above[x] | middle[x] | below[x]) & _B(RIM)
        sound, cut = core[i], cuts[i + _GAP, _GAP:]
        for j in range(sound.size):
            x = _CELL * j
            weak, kind = line[x] | line[x + 1] | line[x + 2], middle[x + 1]
            good = (weak == 0) & (kind & (_PASSABLE | _MISSING) != 0)
            sound[j], cut[j] = good, kind & _HOPELESS != 0
            doubted += not good
    return doubted


@inner_loop
def _close_bent_gaps(core: Mask, cuts: Mask, unwrapped: Float, line: Mask) -> None:
    """Where the phase bends sharply in a narrow gap between cuts, a turn is often lost."""
    high, wide = core.shape
    for i in range(high):
        found = False
        for j in range(line.size):
            near = False
            for k in range(2 * _GAP + 1):
                near |= cuts[i + k, j]
            line[j] = near
            found |= near
        for j in range(wide if found else 0):
            near = False
            for k in range(2 * _GAP + 1):
                near |= line[j + k]
            if near & core[i, j]:
                y, x, down, across = _CELL * i + 1, _CELL * j + 1, 0.0, 0.0
                twice = 2 * unwrapped[y, x]
                if 0 < i < high - 1:
                    down = unwrapped[y - _CELL, x] + unwrapped[y + _CELL, x] - twice
                if 0 < j < wide - 1:
                    across = unwrapped[y, x - _CELL] + unwrapped[y, x + _CELL] - twice
                core[i, j] = not (abs(down) > _SHARP_BEND or abs(across) > _SHARP_BEND)


@inner_loop
def _lay_out(
    cores: Index, busy: Mask, ground: Ground, top: int, bottom: int, parts: Index, owners: Ground
) -> None:
    """Label the cores' pixels in these rows, and open the others that are passable, or rims."""
    (high, wide), columns = cores.shape, ground.shape[1]
    for y in range(top, bottom):
        labels, kinds, owner = parts[y + 1, 1:], ground[y], owners[y + 1, 1:]
        i = min(y // _CELL, high - 1)
        parts[y + 1, 0] = labels[columns] = owners[y + 1, 0] = owner[columns] = 0
        if not busy[i]:
            for x in range(columns):
                owner[x] = _MAIN
            continue
        if y == top or y == _CELL * i:
            cells = cores[i]
            for j in range(wide):
                labels[_CELL * j] = labels[_CELL * j + 1] = labels[_CELL * j + 2] = cells[j]
            labels[columns - 1] = cells[wide - 1]
        else:
            above = parts[y, 1:]
            for x in range(columns):
                labels[x] = above[x]
        for x in range(columns):
            free = _OPEN_CLEAR if kinds[x] & CLEAR else _OPEN
            free = _OPEN_RIM if kinds[x] & RIM else free if kinds[x] & _PASSABLE else _BARRED
            owner[x] = _MAIN if labels[x] else free


def _spread_labels(parts: Index, owners: Ground, between: np.ndarray) -> np.ndarray:
    """Grow the cores over the pixels `between` them, clear ground first. Return the contacts."""
    flat, kinds, stride = parts.ravel(), owners.ravel(), parts.shape[1]
    clear = between[kinds[between] == _OPEN_CLEAR]
    queue, contacts = np.empty((2, between.size + 1), np.int32), []
    for pixels, over, steps, length in (
        (clear, _OPEN_CLEAR, _CLEAR_STEPS, _CONTACT // _CLEAR_CONTACT),
        (between, _OPEN_CLEAR | _OPEN, _STEPS, 1),
    ):
        _grow(flat, kinds, stride, pixels, over, steps, queue[0], queue[1])
        found = np.empty(4 * pixels.size + 1, np.int64)
        contacts.append(found[: _contacts(flat, stride, pixels, length, found)])
    return np.concatenate(contacts)


@inner_loop
def _grow(
    parts: Index,
    owners: Ground,
    stride: int,
    pixels: np.ndarray,
    over: int,
    steps: int,
    queue: Index,
    labels: Index,
) -> None:
    """Spread the labels by some steps over these pixels, which are those open in this way."""
    first, last = 0, 0
    for pixel in pixels:
        reached = (_highest_beside(parts, stride, pixel) > 0) & (owners[_U(pixel)] & over != 0)
        queue[_U(last)] = pixel
        owners[_U(pixel)] &= 0 if reached else 255
        last += reached
    for step in range(steps):
        for k in range(first, last):
            labels[_U(k)] = _highest_beside(parts, stride, signed(queue[_U(k)]))
        ring = range(first, last)
        first = last
        for k in ring:
            pixel = queue[_U(k)]
            parts[_U(pixel)] = labels[_U(k)]
            if step < steps - 1:
                for offset in (-stride, -1, 1, stride):  # a branch would be missed half the time
                    owner = owners[_U(pixel + offset)]
                    queue[_U(last)] = pixel + offset
                    owners[_U(pixel + offset)] = owner & ~over
                    last += owner & over != 0


@inline
def _highest_beside(parts: Index, stride: int, pixel: int) -> int:
    across = max(parts[_U(pixel - 1)], parts[_U(pixel + 1)])
    return int(max(across, parts[_U(pixel - stride)], parts[_U(pixel + stride)]))


# A contact is one number: its lower label, its higher one, and the px that it counts for.
_LOWER, _HIGHER, _LABEL_BITS, _LENGTH_BITS = 34, 5, 2**29 - 1, 2**5 - 1


@inner_loop
def _contacts(parts: Index, stride: int, pixels: np.ndarray, length: int, out: np.ndarray) -> int:
    """List the joins at these pixels that lie between two parts, and return their number."""
    found = 0
    for pixel in pixels:
        own = parts[_U(pixel)]
        for offset in (-stride, -1, 1, stride):
            other = parts[_U(pixel + offset)]
            out[_U(found)] = other << _LOWER | own << _HIGHER | length
            found += (other > 0) & (other < own)
    return found


def _main(contacts: np.ndarray, runs: Runs, ground: Ground) -> Mask:
    """Return which labels belong to the largest part, once parts that touch enough are one."""
    areas, group = np.zeros(runs.parts + 1, np.int64), np.arange(runs.parts + 1, dtype=np.int32)
    _measure(runs.starts, runs.ends, runs.labels, ground, areas)
    contacts.sort()
    while left := _merge(group, areas, contacts):
        contacts = np.sort(contacts[:left])
    return (group == areas.argmax()) & (group > 0)


@inner_loop
def _measure(
    starts: np.ndarray, ends: np.ndarray, labels: Index, ground: Ground, areas: np.ndarray
) -> None:
    wide = (ground.shape[1] + 1) // _CELL
    for run in range(starts.size):
        i, j = divmod(starts[run], wide)
        middles, known = ground[_CELL * i + 1, _CELL * j + 1 :], 0
        for k in range(ends[run] - starts[run]):
            known += middles[_CELL * k] & _MISSING == 0
        areas[labels[run]] += known * _CELL * _CELL


@inner_loop
def _merge(group: Index, areas: np.ndarray, contacts: np.ndarray) -> int:
    """Merge by sorted contacts. Return how many are left, at their front, to be tried again."""
    merged, length = False, 0
    for k in range(contacts.size):
        pair = contacts[k] >> _HIGHER
        length += contacts[k] & _LENGTH_BITS
        if k + 1 == contacts.size or contacts[k + 1] >> _HIGHER != pair:
            one, other = root(group, contacts[k] >> _LOWER), root(group, pair & _LABEL_BITS)
            side = np.sqrt(min(areas[one], areas[other]))
            if one != other and length >= min(_CONTACT, _CONTACT_SIDES * side):
                group[other], merged = one, True
                areas[one], areas[other] = areas[one] + areas[other], 0
            length = 0
    for label in range(group.size):
        group[label] = root(group, label)
    left = 0
    for k in range(contacts.size if merged else 0):
        one, other = group[contacts[k] >> _LOWER], group[contacts[k] >> _HIGHER & _LABEL_BITS]
        length = contacts[k] & _LENGTH_BITS
        contacts[left] = min(one, other) << _LOWER | max(one, other) << _HIGHER | length
        left += one != other
    return left


@inner_loop
def _assign(
    starts: np.ndarray,
    ends: np.ndarray,
    labels: Index,
    main: Mask,
    between: np.ndarray,
    parts: Index,
    owners: Ground,
) -> None:
    """Say who owns the cores and the pixels between them. What no core reaches is cut off too."""
    rows, columns = owners.shape[0] - 2, owners.shape[1] - 2
    high, wide = (rows + 1) // _CELL, (columns + 1) // _CELL
    for run in range(starts.size):
        if not main[labels[run]]:
            i, j = divmod(starts[run], wide)
            end = j + ends[run] - starts[run]
            for y in range(_CELL * i, rows if i == high - 1 else _CELL * (i + 1)):
                for x in range(_CELL * j, columns if end == wide else _CELL * end):
                    owners[_U(y + 1), _U(x + 1)] = _OTHER
    flat = owners.reshape(-1)
    for pixel in between:
        flat[_U(pixel)] = _MAIN if main[_U(parts[_U(pixel)])] else _OTHER


@inner_loop
def _cap(confidence: Float, owners: Ground, spare: Ground, above: int) -> None:
    """Share out the rims, and cap all but the main part. `owners` has more rows `above`."""
    one, other, stride = owners.reshape(-1), spare.reshape(-1), owners.shape[1]
    for taker in (_OTHER, _MAIN):  # a part that is cut off takes its rim with it
        for _ in range(_RIM_STEPS):
            north, west, here = one, one[stride - 1 :], one[stride:]
            east, south, out = one[stride + 1 :], one[2 * stride :], other[stride:]
            changed = _B(0)
            for i in range(south.size):
                near = _B((north[i] | west[i] | east[i] | south[i]) & _B(taker))
                taken = near if here[i] == _B(_OPEN_RIM) else _B(0)
                out[i] = taken if taken else here[i]
                changed = _B(changed | taken)
            if not changed:
                break
            one, other = other, one
    for y in range(len(confidence)):
        row, owner = confidence[y], one[(above + y) * stride + 1 :]
        lost = _B(0)
        for x in range(row.size):
            lost = _B(lost | owner[x] ^ _B(_MAIN))
        for x in range(row.size if lost else 0):
            row[x] = CUT_OFF if (owner[x] != _MAIN) & (row[x] > CUT_OFF) else row[x]
