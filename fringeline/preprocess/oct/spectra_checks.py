"""Tell whether a frame holds raw spectra, the right way round and within the digitiser's range."""

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.errors import FrameError
from fringeline.preprocess.clipping import saturated_share

_FEWEST_SAMPLES = 16
_SATURATED_SHARE = 0.01  # of one A-scan's samples, which is enough to spoil it


def check_spectra(spectra: Float) -> None:
    """Raise `FrameError` for a frame that is too narrow for spectra, or has its axes swapped."""
    if (samples := spectra.shape[1]) < _FEWEST_SAMPLES:
        raise FrameError(
            f"Spectra are A-scan x sample, with {_FEWEST_SAMPLES} samples or more, not {samples}."
        )
    if looks_transposed(spectra):
        raise FrameError(
            f"Spectra are A-scan x sample, but in this frame of {spectra.shape} the source's"
            " spectrum runs down the rows. Give --transpose, or transpose the array."
        )


def is_saturated(spectra: np.ndarray, share: float) -> bool:
    """Return whether so large a `clipped_share` of a frame is enough to spoil an A-scan."""
    return share * len(spectra) >= _SATURATED_SHARE


def looks_transposed(spectra: Float) -> bool:
    """Return whether the source's envelope, which all A-scans share, runs down the rows."""
    some = _some_rows(spectra)
    down, across = some.mean(1), some.mean(0)
    if len(some) < 16 or down.var() < 10 * across.var() or down.var() < 0.5 * some.var():
        return False
    # A balanced detector's offset may drift so too, but its fringes still have their envelope.
    fringes = some - down[:, None]
    return _is_humped(down) and (_fades(fringes.T) or not _fades(fringes))


def _fades(fringes: np.ndarray) -> bool:
    """Return whether these are much weaker at both ends of their rows than in the middle."""
    sizes = [part.std() for part in np.array_split(fringes, 16, axis=1)]
    return bool(np.median(sizes[4:12]) > 1.5 * max(sizes[0], sizes[-1]))


def clipped_share(spectra: np.ndarray, saturation_level: float | None) -> float:
    """Return the share of the samples that lie at either end of the digitiser's range."""
    share = saturated_share(spectra, float(np.fmax.reduce(spectra, None)), saturation_level)
    if spectra.dtype.kind not in "ui":
        return share
    # A spectrum's dark ends may lie at a camera's zero, and do no harm there.
    middle = spectra[:, spectra.shape[1] // 4 : -spectra.shape[1] // 4]
    lowest = float(middle.min())
    if lowest == 0 if spectra.dtype.kind == "u" else _is_rail(lowest):
        at_rail = middle == lowest  # a line that was lost is all zero
        share += np.count_nonzero(at_rail[~at_rail.all(1)]) / spectra.size
    return share


def _is_rail(value: float) -> bool:
    return value in [-(2**bits) for bits in range(7, 16)]


def looks_like_spectra(frame: Float) -> bool:
    """Return whether a frame is alike in all rows, and has a source's envelope along them."""
    some = _some_rows(frame)
    if some.mean(1).var() > 0.02 * some.var():  # a B-scan changes with depth
        return False
    parts = np.array_split(some, 16, axis=1)
    return any(
        _is_humped(profile) and np.ptp(profile) > 0.3 * some.std()
        for profile in np.array([(part.mean(), part.std()) for part in parts]).T
    )


def _some_rows(frame: Float) -> np.ndarray:
    some = frame[:: max(len(frame) // 64, 1)].astype(float)
    some[~np.isfinite(some)] = 0
    return some


def _is_humped(profile: np.ndarray) -> bool:
    ends = max(profile[:2].mean(), profile[-2:].mean())
    return bool(ends < np.median(profile) - 0.3 * profile.std())
