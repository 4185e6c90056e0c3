"""How far each pixel of an unwrapped phase can be trusted."""

import numpy as np
from scipy import ndimage

from fringeline.common.angles import PI, wrap_scalar
from fringeline.common.arrays import Float, Mask
from fringeline.common.compiled import kernel

_REACH = 3  # px on each side over which doubt is averaged
_SHARP_BEND = 0.8  # rad, as a second difference over 3 px
_F = np.float32


def confidence_map(wrapped: Float, unwrapped: Float, amplitude: Float | None = None) -> Float:
    """Return each pixel's confidence from 0 to 1; it is 0 at NaN pixels.

    It falls with the noise that the denoiser took out, near steps that come close to half a turn
    or were cut, where the amplitude is far below the frame's typical bright level, and in parts
    that such ground cuts off from the largest one.
    """
    out = _agreement(wrapped, unwrapped)
    if amplitude is not None:
        stride = max(1, min(amplitude.shape) // 32)
        sample = np.fmax(amplitude[::stride, ::stride], 0).ravel()
        bright = np.partition(sample, sample.size * 9 // 10)[sample.size * 9 // 10]
        _weigh(out.ravel(), amplitude.ravel(), _F(0.12) * bright)
    _doubt_cut_off_parts(out, unwrapped)
    return out


def _doubt_cut_off_parts(confidence: Float, unwrapped: Float) -> None:
    """Cap, in place, the confidence of parts that are reached only across doubtful ground.

    Such a part may be whole turns out, however smooth it is.
    """
    coarse = np.s_[1::3, 1::3]  # doubt is spread wider than this grid's pitch
    ground = np.where(np.isnan(unwrapped[coarse]), _F(1), confidence[coarse])
    passable = ground > 0.4
    if not 8 <= passable.size - np.count_nonzero(passable) < passable.size:  # 8 can enclose one
        return
    # Where the phase bends sharply in a narrow gap between cuts, a turn is often lost.
    labels, _ = ndimage.label(passable & ~(_widen(ground < 0.1) & _bent(unwrapped[coarse])))
    sizes = np.bincount(labels.ravel(), minlength=2)[1:]
    _cap(confidence, ~(_widen(labels == 1 + sizes.argmax()) & passable))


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
def _cap(confidence: Float, cut_off: Mask) -> None:
    for i in range(cut_off.shape[0]):
        for j in range(cut_off.shape[1]):
            if cut_off[i, j]:
                for y in range(3 * i, min(3 * i + 4, confidence.shape[0])):
                    for x in range(3 * j, min(3 * j + 4, confidence.shape[1])):
                        confidence[y, x] = min(confidence[y, x], _F(0.3))


@kernel
def _step_doubt(step: np.float32) -> np.float32:
    size = abs(step)
    steep = max(size - _F(1.6), _F(0))
    doubt = _F(12) if size > PI else _F(0.6) * steep * steep
    return _F(0) if np.isnan(size) else doubt


@kernel
def _agreement(wrapped: Float, unwrapped: Float) -> Float:
    rows, columns = wrapped.shape
    side = 2 * _REACH + 1
    out = np.empty_like(wrapped)
    recent = np.zeros((side, columns), np.float32)  # the doubt of the last rows, in a ring
    sums = np.zeros(columns + 2 * _REACH, np.float32)
    middle = sums[_REACH:]
    for y in range(-_REACH, rows + _REACH):
        at = min(max(y, 0), rows - 1)
        doubt, noisy, here = recent[(y + side) % side], wrapped[at], unwrapped[at]
        below, right = unwrapped[min(at + 1, rows - 1)], here[1:]
        for x in range(columns):
            removed = wrap_scalar(noisy[x] - here[x])
            noise = _F(0) if np.isnan(removed) else _F(0.33) * removed * removed
            doubt[x] = noise + _step_doubt(below[x] - here[x])
        for x in range(columns - 1):
            doubt[x] += _step_doubt(right[x] - here[x])
        if y < _REACH:
            continue
        for x in range(columns):
            total = _F(0)
            for k in range(2 * _REACH + 1):
                total += recent[k, x]
            middle[x] = total
        sums[:_REACH], sums[columns + _REACH :] = middle[0], middle[columns - 1]
        row, centre = out[y - _REACH], unwrapped[y - _REACH]
        for x in range(columns):
            total = _F(0)
            for k in range(2 * _REACH + 1):
                total += sums[x + k]
            trust = max(_F(1) - total * _F(1 / (2 * _REACH + 1) ** 2), _F(0))
            row[x] = _F(0) if np.isnan(centre[x]) else trust
    return out


@kernel
def _weigh(confidence: Float, amplitude: Float, half_at: np.float32) -> None:
    for i in range(confidence.size):
        ratio = half_at / amplitude[i]
        weight = _F(1) / (_F(1) + ratio * ratio * ratio * ratio)
        confidence[i] = _F(0) if np.isnan(weight) else confidence[i] * weight
