"""Find the distance at which a field is sharp.

Defocus spreads each feature over both the amplitude and the phase. In a beam, the product of their
total variations is therefore least in focus, whether the sample absorbs, is clear, or both. Speckle
is as rough in any plane, and only its outline and its shades tell: the edges in its smoothed
amplitude are strongest in focus, while the grains add as much in every plane.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import fft, ndimage, optimize

from fringeline.common.angles import phasor, polar
from fringeline.common.arrays import Complex, Float, Pitch
from fringeline.common.compiled import inner_loop
from fringeline.common.parallel import share
from fringeline.common.smoothing import local_mean
from fringeline.preprocess.holography.flatten import background, fit_background
from fringeline.preprocess.holography.fresnel import critical_um, fresnel
from fringeline.preprocess.holography.refocus import continued

_WIDEST = 512  # px a side, of the part of a beam that is searched
_PADDING_PX = 24
_RIM = 7  # resolution cells, which the frame's own edges ring into and which are not scored
_STEP = 0.06  # of the distance, between the planes that are tried far from the sensor
_BEYOND = 1.4  # times the critical distance, to which a beam is searched
_FAR_STEP = 6  # Fresnel pixels of blur between those tried beyond the critical distance
_TRIED = 2  # of the best planes, that are looked at closely
_AROUND = 6  # planes on each side, beyond which a rough object is blurred
_OVER_NOISE = 4  # times its RMS: 5.6 deviations of the amplitude
_BEAM = 0.1  # of the power; speckle alone leaves under 0.01 in so wide a mean
_NEARBY, _VANISHES = 6, 0.5  # depths of focus, and the share to which its shading falls in them
_AS_SHARP = 0.2  # of the score's dip, within which two planes are
_STRIDES = 3  # of half a depth of focus, that following may take at a time
_FINE = 0.05  # depths of focus, to which the search goes on
_STANDS_OUT = 6  # times the chance scatter of the score, by which a focus lies under most planes
_UNEVEN_LOSS = 0.3  # of the loss, which the score may show too, since the finest detail goes first
_OVER_GRAINS, _ACROSS_EDGES = (1, 1, 2), 4  # px between the taps of two means of speckle
_SLOPE_PX = 4  # on each side of a step in the phase: the steps there are its smooth part
_SHADES = 1.3  # the amplitude's weight, of 2; a cell is a lens, whose own focus has a flat phase
_F = np.float32


@dataclass
class Scene:
    """A field on the sensor, to be tried in other planes.

    Attributes
    ----------
    field : (rows, columns) complex64 array
    wavelength_um, pitch_um
        The light's wavelength, and the spacing of the field's rows and columns.
    resolution
        The size of its finest detail, in px.
    noise
        The RMS of its noise.
    rough
        Whether it is speckle.
    """

    field: Complex
    wavelength_um: float
    pitch_um: Pitch
    resolution: float = 1.0
    noise: float = 0.0
    rough: bool = False

    @cached_property
    def critical_um(self) -> float:
        shape = self.field.shape[0], self.field.shape[1]
        return critical_um(shape, self.wavelength_um, self.pitch_um)

    def depth_um(self, distance_um: float) -> float:
        """Return the depth of focus, the wavelength over the square of the numerical aperture."""
        near = (2 * max(self.resolution, 1) * max(self.pitch_um)) ** 2 / self.wavelength_um
        width = max(np.multiply(self.field.shape, self.pitch_um))
        return max(near, float(self.wavelength_um * (2 * distance_um / width) ** 2))

    def blur(self, distance_um: float) -> float:
        """Return a score that is least in focus."""
        there = self._at(distance_um)
        if not self.rough:
            shades, turns, detail = np.log(np.add(_variations(there), 1e-30))
            # Without the detail, light that leaves the frame would count.
            return float(_SHADES * shades + (2 - _SHADES) * turns - detail)
        shades = local_mean(np.abs(there), *_OVER_GRAINS)
        shades -= local_mean(shades, _ACROSS_EDGES)
        return -math.log(np.square(shades).sum(dtype=float) + 1e-30)

    def shading(self, distance_um: float) -> float:
        """Return the power of the amplitude's coarse detail. A clear sample in focus has none."""
        amplitude = local_mean(np.abs(self._at(distance_um)), 1, 1)
        return float(np.square(amplitude - local_mean(amplitude, 3, 3)).sum(dtype=float))

    def loss(self, distance_um: float) -> float:
        """Return the log of the factor by which a beam's detail in the frame falls that far off."""
        if self.rough:
            return 0.0
        here, *there = (_variations(self._at(k * distance_um))[2] + 1e-30 for k in (0, 1, -1))
        return math.log(2 * here / sum(there))

    @property
    def is_empty(self) -> bool:
        """Whether it shows only noise, on the sensor and where a clear sample there would show."""
        amplitudes = (np.abs(self._at(depths * self.depth_um(0))) for depths in (0, 1))
        detail = max(np.abs(each - local_mean(each, 1, 3)).max() for each in amplitudes)
        return bool(detail <= _OVER_NOISE * self.noise)

    def _at(self, distance_um: float) -> Complex:
        if self.rough and abs(distance_um) > self.critical_um:
            return fresnel(self.field, distance_um, self.wavelength_um, self.pitch_um)
        spectrum, rate, inner = self._near
        spectrum = spectrum * phasor(rate * _F(distance_um))
        return fft.ifft2(spectrum, overwrite_x=True, workers=share())[inner]

    @cached_property
    def _near(self) -> tuple[Complex, Float, tuple[slice, ...]]:
        """The spectrum, each wave's phase for each micrometre, and the part that is scored."""
        field, inner = self.field, tuple[slice, ...]()
        if not self.rough:
            field = field[_liveliest(field)]
            down, across = (fft.next_fast_len(n + 2 * _PADDING_PX) for n in field.shape)
            rims = [min(round(_RIM * self.resolution), n // 6) for n in field.shape]
            inner = tuple(
                slice(size // 2 - n // 2 + rim, size // 2 - n // 2 + n - rim)
                for size, n, rim in zip((down, across), field.shape, rims, strict=True)
            )
            field = continued(field, (down, across))
        rows, columns = (
            np.square(fft.fftfreq(n, pitch) * self.wavelength_um).astype(np.float32)
            for n, pitch in zip(field.shape, self.pitch_um, strict=True)
        )
        sines = np.minimum(np.add.outer(rows, columns), 1)
        rate = _F(-2 * np.pi / self.wavelength_um) * sines / (1 + np.sqrt(1 - sines))
        return fft.fft2(field), rate, inner


def find_focus(scene: Scene, within_um: tuple[float, float] | None = None) -> float | None:
    """Return the signed distance at which a scene is sharpest, or None if no plane stands out.

    Parameters
    ----------
    scene : Scene
        A beam is searched somewhat past its critical distance, and speckle to any distance.
    within_um : (float, float), optional
        The only distances to try.
    """
    if not scene.rough and scene.is_empty:
        return None
    blur, (low, high) = cache(scene.blur), within_um or (-math.inf, math.inf)
    planes = _planes(scene)
    if scene.rough:  # a beam's focus is judged against all planes, since its dip is wide
        first, last = np.searchsorted(planes, (low, high))
        planes = planes[max(first - _AROUND, 0) : last + _AROUND]
    scores = np.array([blur(plane) for plane in planes])
    # Speckle's grains are finer where its light is gathered, so only the planes nearby compare.
    window = 2 * _AROUND + 1 if scene.rough else 2 * planes.size + 1
    usual = ndimage.median_filter(scores, window, mode="mirror")
    # A lens's pupil is sharp at infinity, where the planes end. Only dips between them count.
    dips = 1 + np.flatnonzero((scores[1:-1] <= scores[:-2]) & (scores[1:-1] <= scores[2:]))
    dips = dips[(planes[dips + 1] > low) & (planes[dips - 1] < high)]
    best, least = None, _STANDS_OUT * np.median(np.abs(np.diff(scores, 2)))
    least += _UNEVEN_LOSS * max(scene.loss(planes[3 * planes.size // 4]), 0)
    for at in dips[np.argsort((scores - usual)[dips])[:_TRIED]]:
        bounds = max(planes[at - 1], low), min(planes[at + 1], high)
        closest = _closest(blur, bounds, scene.depth_um(min(bounds, key=abs)))
        if usual[at] - blur(closest) > least:
            best, least = closest, usual[at] - blur(closest)
    if best is None or scene.rough:
        return best
    clearest = _clearest(scene, best, low, high)  # one that also absorbs has its own, off its focus
    return clearest if blur(clearest) - blur(best) < _AS_SHARP * least else best


def _clearest(scene: Scene, distance_um: float, low: float, high: float) -> float:
    """Return the plane nearby in which a clear sample vanishes, if there is one.

    A smooth cell has little fine detail, so that is surer than the score, which is mostly noise's.
    """
    depth = scene.depth_um(distance_um)
    bounds = max(distance_um - _NEARBY * depth, low), min(distance_um + _NEARBY * depth, high)
    clearest = _closest(scene.shading, bounds, depth)
    vanishes = scene.shading(clearest) < _VANISHES * max(map(scene.shading, bounds))
    inside = min(clearest - bounds[0], bounds[1] - clearest) > depth / 2
    return clearest if vanishes and inside else distance_um


def has_beam(field: Complex, resolution: float) -> bool:
    """Return whether a good part of a field's light is unscattered, however speckled the rest."""
    amplitude, phase = polar(field)
    wavefront = background((len(field), field.shape[1]), fit_background(phase, 2, amplitude))
    flat, step = field * phasor(-wavefront), max(round(resolution), 1)
    smooth = (local_mean(part, step, 3 * step, 7 * step) for part in (flat.real, flat.imag))
    return bool(sum(np.square(part).sum() for part in smooth) > _BEAM * np.square(amplitude).sum())


def follow_focus(scene: Scene, distance_um: float) -> tuple[float, bool]:
    """Return a distance that is nearer to the focus than the last, and whether it has got there."""
    if not scene.rough and scene.is_empty:
        return distance_um, True
    step, place = scene.depth_um(distance_um) / 2, 0
    blur = cache(lambda k: scene.blur(distance_um + k * step))
    for _ in range(_STRIDES):
        before, here, after = (blur(place + k) for k in (-1, 0, 1))
        if here < min(before, after):
            vertex = (before - after) / (2 * (before + after - 2 * here))
            return distance_um + step * (place + vertex), True
        place += 1 if after < before else -1
    return distance_um + step * place, False


def _closest(blur: Callable[[float], float], bounds: tuple[float, float], depth: float) -> float:
    options = {"xatol": _FINE * depth, "maxiter": 14}
    return float(optimize.minimize_scalar(blur, bounds=bounds, options=options).x)


def _planes(scene: Scene) -> np.ndarray:
    """Return the distances to try first, in order."""
    near, critical = scene.depth_um(0), scene.critical_um
    planes = [0.0]
    while planes[-1] < critical * (1 if scene.rough else _BEYOND):
        planes.append(planes[-1] + max(near, _STEP * planes[-1]))
    if scene.rough:  # from here on, the blur goes with 1 over the distance
        count = max(max(scene.field.shape) // _FAR_STEP, 4)
        planes += list(planes[-1] * count / np.arange(count - 1, 0, -1))
    return np.r_[np.negative(planes[:0:-1]), planes]


def _liveliest(field: Complex) -> tuple[slice, ...]:
    """Return the part of a large field in which its amplitude varies most."""
    if max(field.shape) <= _WIDEST:
        return np.s_[:, :]
    amplitude = np.abs(field)
    detail = np.square(amplitude - local_mean(amplitude, 1, 3, 9))
    part: list[slice] = []
    for axis in (0, 1):
        window = np.hanning(min(_WIDEST, field.shape[axis]))
        first = int(np.convolve(detail[tuple(part)].sum(1 - axis), window, "valid").argmax())
        part.append(slice(first, first + window.size))
    return tuple(part)


def _variations(field: Complex) -> tuple[float, float, float]:
    """Return the total variation of a field's amplitude, and of its phase weighed by its light.

    The third figure is the power of the field's curvature. No defocus changes what a linear
    filter passes.
    """
    amplitude = np.abs(field)
    ahead = [field[1:, :-1] * field[:-1, :-1].conj(), field[:-1, 1:] * field[:-1, :-1].conj()]
    shades, turns = _vary(amplitude, *(each.view(np.float32) for each in ahead))
    bend = np.diff(field[:, 1:-1], 2, 0) + np.diff(field[1:-1], 2, 1)
    return shades, turns, float(np.square(bend.view(np.float32)).sum(dtype=float))


@inner_loop
def _vary(amplitude: Float, down: Float, across: Float) -> tuple[float, float]:
    """`down` and `across` hold each pixel's neighbour times its conjugate, as pairs of floats."""
    of_amplitude = of_phase = 0.0
    reach = 2 * _SLOPE_PX
    for y in range(_SLOPE_PX, len(down) - _SLOPE_PX):
        here, below = amplitude[y, _SLOPE_PX:], amplitude[y + 1, _SLOPE_PX:]
        d, before, after = down[y, reach:], down[y - _SLOPE_PX, reach:], down[y + _SLOPE_PX, reach:]
        a, left, right = across[y, reach:], across[y], across[y, 2 * reach :]
        shades = turns = _F(0)
        for x in range(right.size // 2):
            k, shade = 2 * x, (below[x] - here[x]) ** 2 + (here[x + 1] - here[x]) ** 2
            one = _beyond(d[k], d[k + 1], before[k] + after[k], before[k + 1] + after[k + 1])
            other = _beyond(a[k], a[k + 1], left[k] + right[k], left[k + 1] + right[k + 1])
            turn = (one + other) / (here[x] * here[x] + _F(1e-30))
            shades, turns = shades + np.sqrt(shade), turns + np.sqrt(turn)
        of_amplitude, of_phase = of_amplitude + float(shades), of_phase + float(turns)
    return of_amplitude, of_phase


@inner_loop
def _beyond(re: np.float32, im: np.float32, cos: np.float32, sin: np.float32) -> np.float32:
    """Return the square of a step's part that is across the usual step's direction."""
    return (im * cos - re * sin) ** 2 / (cos * cos + sin * sin + _F(1e-30))
