"""Numerical refocusing by the band-limited angular spectrum method."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft, ndimage

from fringeline.common.angles import phasor, polar
from fringeline.common.arrays import Complex, Float, Shape
from fringeline.common.compiled import inner_loop
from fringeline.common.parallel import share
from fringeline.preprocess.holography.flatten import background, fit_background

_STEEPEST_SINE = 0.95  # the largest aperture of a lens in air; grazing waves travel without end
_LEAST_MARGIN_PX = 12  # of padding beyond the light's travel, for the tails of its spread
_MARGIN_ZONES = 2.0  # the same in Fresnel zones, the width to which a ray is defined
_SEAM_PX = 6  # on each side, over which the two continuations meet
_RIM_PX = 2  # a demodulated field's outermost pixels are dim and inaccurate
_STRIP_PX = 3  # the depth, inside the rim, from which the field is continued
_ALONG_PX = 17  # along an edge: wider than a speckle or a bead, narrower than a beam's profile
_DETAIL_PX = 3.0  # how far beyond an edge its fine detail fades to 1/e
_NEGLIGIBLE = 1e-7  # of the detail, which is lost in single precision
_FADE_FROM = 0.85  # of the Nyquist slope; past that slope a wavefront would alias and turn back


@dataclass(frozen=True)
class _Plan:
    transfer: Complex  # of the padded shape
    rim: int  # px at each edge that are not taken as they are


def refocus(
    field: Complex, distance_um: float, wavelength_um: float, pitch_um: tuple[float, float]
) -> Complex:
    """Propagate a 2-D field, with nothing wrapping round the frame.

    The field is padded by as far as its steepest waves travel sideways, up to its own size and a
    margin. Waves that would travel further, and so leave the frame, are dropped. The padding
    continues the smooth part of the field along its wavefront, so that an edge casts no ripples;
    speckle and fine detail fade out in it. The constant phase of the distance itself is left out.

    Parameters
    ----------
    field : (rows, columns) complex array
        The finite field to propagate.
    distance_um : float
        The signed distance, in micrometres.
    wavelength_um : float
        The light's wavelength, in micrometres.
    pitch_um : (float, float)
        The spacing of the field's rows and of its columns, in micrometres.

    Returns
    -------
    (rows, columns) complex64 array
        The field at that distance, without its evanescent waves. Detail that was scattered past
        the frame's edges is missing from it.

    References
    ----------
    K. Matsushima and T. Shimobaba, "Band-limited angular spectrum method for numerical simulation
    of free-space propagation in far and near fields", Optics Express 17, 19662 (2009).
    """
    shape = field.shape[0], field.shape[1]
    plan = _plan(shape, distance_um, wavelength_um, pitch_um)
    size = plan.transfer.shape[0], plan.transfer.shape[1]
    top, left = _corner(shape, size)
    spectrum = fft.fft2(continued(field, size, plan.rim), overwrite_x=True, workers=share())
    spectrum *= plan.transfer
    columns = fft.ifft(spectrum, overwrite_x=True, workers=share())[:, left : left + shape[1]]
    return np.array(fft.ifft(columns, axis=0, workers=share())[top : top + shape[0]])


def _corner(shape: Shape, size: Shape) -> Shape:
    """Return where the frame starts in its padding, so that both have one centre."""
    return size[0] // 2 - shape[0] // 2, size[1] // 2 - shape[1] // 2


def _fade(position: np.ndarray) -> Float:
    """Return a smooth step from 1, at a position of 0 or less, to 0, at 1 or more."""
    return np.asarray(0.5 + 0.5 * np.cos(np.pi * np.clip(position, 0, 1)), np.float32)


@lru_cache(maxsize=2)
def _plan(
    shape: Shape, distance_um: float, wavelength_um: float, pitch_um: tuple[float, float]
) -> _Plan:
    steepest = [min(wavelength_um / (2 * pitch), _STEEPEST_SINE) for pitch in pitch_um]
    least_cosine = math.sqrt(1 - min(math.hypot(*steepest), _STEEPEST_SINE) ** 2)
    zone_um = math.sqrt(wavelength_um * abs(distance_um))
    sines, reaches, margins = [], [], []
    for n, pitch, sine in zip(shape, pitch_um, steepest, strict=True):
        reach = min(abs(distance_um) * sine / least_cosine / pitch, n)
        margin = max(min(_MARGIN_ZONES * zone_um / pitch, n / 2), _LEAST_MARGIN_PX)
        length = fft.next_fast_len(n + 2 * math.ceil(reach + margin), real=True)
        sines.append(fft.fftfreq(length, pitch) * wavelength_um)
        reaches.append(reach)
        margins.append(margin)
    down, across = sines[0][:, None], sines[1]
    cosine = np.sqrt(np.maximum(1 - down**2 - across**2, 0))
    waves = distance_um / wavelength_um * (cosine - 1)
    transfer = phasor(2 * np.pi * (waves - np.rint(waves))) * (cosine > 0)
    path_um = (abs(distance_um) / np.where(cosine > 0, cosine, 1)).astype(np.float32)
    for axis, tilt in enumerate((down, across)):
        travel = path_um * (np.abs(tilt) / pitch_um[axis]).astype(np.float32)
        transfer *= _fade((travel - float(reaches[axis])) / float(margins[axis] - _SEAM_PX))
    # The rim spoils only what its light reaches, and a tiny field has none to spare.
    rim = min(_RIM_PX, int(max(reaches)), max(min(shape) // 2 - _STRIP_PX, 0))
    return _Plan(transfer, rim)


def continued(field: Complex, size: Shape, rim: int = _RIM_PX) -> Complex:
    """Return the field in the middle of an array of `size`, continued to be smooth and periodic."""
    rows, columns = shape = field.shape[0], field.shape[1]
    top, left = _corner(shape, size)
    field = np.ascontiguousarray(field, np.complex64)
    amplitude, phase = polar(field)
    inner = np.s_[rim : rows - rim, rim : columns - rim]
    fit = fit_background(phase[inner], 2, amplitude[inner])
    fit[0] = 0
    wavefront = phasor(background(size, fit))
    padded = np.empty(size, np.complex64)
    frame = np.s_[top : top + rows, left : left + columns]
    padded[frame] = field * wavefront[frame].conj()

    band = padded[top : top + rows].T
    for view, start, length, slope, bend, ends in (
        (band, left, columns, fit[2], fit[5], rim),
        (padded, top, rows, fit[1], fit[3], 0),
    ):
        slopes = slope + 2 * bend * (np.arange(len(view)) - len(view) // 2)
        sampled = _fade((np.abs(slopes) / np.pi - _FADE_FROM) / (1 - _FADE_FROM))
        _extend(view[start:], sampled[start:], length, rim, ends)
        _extend(
            view[start + length - 1 :: -1], sampled[start + length - 1 :: -1], length, rim, ends
        )
    padded *= wavefront

    own = _fade(1 - (np.arange(_SEAM_PX) + 0.5) / _SEAM_PX)[:, None]
    for view in (padded, padded.T):
        middle = (view[0] + view[-1]) / 2
        for side in (view[:_SEAM_PX], view[: -_SEAM_PX - 1 : -1]):
            side[:] = middle + own * (side - middle)
    return padded


def _extend(lines: Complex, gain: Float, length: int, rim: int, ends: int) -> None:
    """Fill the lines after the first `length` from those before, which have no tilt or curvature.

    The first and last `ends` pixels of each line are another edge's rim.
    """
    good = length - rim
    strip = lines[max(good - _STRIP_PX, 0) : good]
    sums = np.stack((strip.real.mean(0), strip.imag.mean(0), np.square(np.abs(strip)).mean(0)))
    if ends:
        sums[:, :ends], sums[:, -ends:] = sums[:, ends, None], sums[:, -ends - 1, None]
    re, im, power = ndimage.uniform_filter1d(sums, _ALONG_PX, mode="nearest")
    # The smooth part's share of the power is near 1 in a clear beam and near 0 in speckle.
    clear = np.clip((re * re + im * im) / np.maximum(power, np.finfo(np.float32).tiny), 0, 1)
    smooth = np.asarray(clear * (re + 1j * im), np.complex64)
    fading = np.exp(-np.arange(1, len(lines) - good + 1, dtype=np.float32) / _DETAIL_PX)
    guess = smooth + fading[:rim, None] * (lines[good - 1] - smooth)
    lines[good:length] += clear * (guess - lines[good:length])
    _fill(lines[length:], smooth, lines[length - 1] - smooth, fading, gain[length:])


@inner_loop
def _fill(lines: Complex, smooth: Complex, detail: Complex, fading: Float, gain: Float) -> None:
    for y in range(lines.shape[0]):
        # Denormal numbers would make this, and the transforms, many times slower.
        left = fading[y] if fading[y] > _NEGLIGIBLE else np.float32(0)
        for x in range(lines.shape[1]):
            lines[y, x] = gain[y] * (smooth[x] + left * detail[x])
