"""Find what was done to a phase after it was measured: repeated pixels, and a constant mask.

Both show as pixels that equal their neighbours, which noisy ones do not.
"""

import numpy as np

from fringeline.common.arrays import Float
from fringeline.preprocess.holography.noise_spectrum import SIDE

_ENLARGEMENTS = 2, 3, 4
_GLANCE = 8  # px between the places where a mask is first looked for


def enlargement(wrapped: Float) -> tuple[int, int]:
    """Return how often each row and each column stands in a phase whose pixels were repeated."""
    return _repeats(wrapped), _repeats(wrapped.T)


def constant_mask(wrapped: Float) -> np.ndarray | None:
    """Return the pixels that were filled with a constant, or None if there are none.

    They lie in squares of 3 x 3 equal values. The terraces of a rounded phase do too, but then most
    of the other pixels also equal their neighbours.
    """
    first, *others = (wrapped[k : k - 3 : _GLANCE, k : k - 3 : _GLANCE] for k in range(3))
    if not ((first == others[0]) & (first == others[1])).any():
        return None
    as_next = wrapped[:, :-1] == wrapped[:, 1:]
    runs, as_below = as_next[:, :-1] & as_next[:, 1:], wrapped[:-1, :-2] == wrapped[1:, :-2]
    corners = runs[:-2] & runs[1:-1] & runs[2:] & as_below[:-1] & as_below[1:]
    padded = np.pad(corners, 2)
    tall = padded[:-2] | padded[1:-1] | padded[2:]
    mask: np.ndarray = tall[:, :-2] | tall[:, 1:-1] | tall[:, 2:]
    rest = np.where(mask[::_GLANCE], np.float32(np.nan), wrapped[::_GLANCE])
    return mask if corners.any() and _is_noisy(np.diff(rest)) else None


def _repeats(image: Float) -> int:
    if len(image) < SIDE or (image[0] - image[1] > 0).any():
        return 1
    for count in _ENLARGEMENTS:
        first = image[::count]
        copies = (np.array_equal(first, image[k::count], equal_nan=True) for k in range(1, count))
        if all(copies) and _is_noisy(np.diff(first, axis=0)):
            return count
    return 1


def _is_noisy(steps: Float) -> bool:
    """Noise differs from each pixel to the next, where a pattern of blocks does so at edges."""
    return bool(np.count_nonzero(np.abs(steps) > 0) > 2 * np.count_nonzero(steps == 0))
