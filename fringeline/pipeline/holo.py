"""The demodulation stage: hold a lock on the carrier, and turn holograms into fields."""

import math

import numpy as np

from fringeline.angles import phasor, polar
from fringeline.arrays import Complex, Mask, Shape
from fringeline.errors import FrameError, FringelineError
from fringeline.pipeline.settings import Settings
from fringeline.pipeline.stage import Lock, StreamState, Work
from fringeline.preprocess.carrier import Sideband
from fringeline.preprocess.demodulate import Demodulator
from fringeline.preprocess.exposure import Exposure, measure_exposure
from fringeline.preprocess.lock import measure_sideband
from fringeline.preprocess.refocus import refocus

MIN_SIDE = 16
_SATURATED_SHARE = 1e-3
_FADED = 0.4  # fringes this much weaker than at the lock prompt a new search


class Demodulate:
    name = "demodulate"

    def __init__(self, settings: Settings, background: np.ndarray | None) -> None:
        self._settings = settings
        self._demodulator: Demodulator | None = None
        self._background = None
        if background is not None:
            pixels, exposure, _ = _usable(background, None)
            sideband = self._search(pixels)
            if sideband is None:
                raise FringelineError("The background hologram has no fringes.")
            self._background = pixels, exposure.mean, sideband

    def __call__(self, work: Work) -> None:
        frame, exposure, missing = _usable(work.frame, self._settings.saturation_level)
        result, state = work.result, work.state
        result.info["saturated_fraction"] = exposure.saturated
        if exposure.saturated >= _SATURATED_SHARE:
            result.flags.add("saturated")
        field = self._follow(work, frame, exposure)
        if field is None:
            rows, columns = frame.shape
            shape = self._for(state).shape if state.lock else (rows // 4, columns // 4)
            result.arrays["amplitude"] = np.zeros(shape, np.float32)
            result.info["carrier"] = None
            work.give_no_phase("no_fringes", shape)
            return
        demodulator = self._for(state)
        field = self._subtract_reference(work, field)
        if self._settings.sign < 0:
            np.conjugate(field, out=field)
        amplitude, wrapped = polar(self._refocus(field, demodulator.pitch))
        if missing is not None:
            lost = _on_grid(missing, demodulator)
            amplitude[lost] = wrapped[lost] = np.nan
        work.amplitude = amplitude
        result.arrays.update(amplitude=amplitude, wrapped=wrapped)
        result.info.update(
            carrier=demodulator.sideband.carrier,
            sideband_radius=demodulator.sideband.radius,
            pitch_px=demodulator.pitch,
        )

    def _search(self, frame: np.ndarray) -> Sideband | None:
        settings = self._settings
        pixels = frame.astype(np.float32, copy=False)
        return measure_sideband(pixels, settings.carrier, settings.sideband_radius)

    def _for(self, state: StreamState) -> Demodulator:
        assert state.lock
        assert state.frame_shape
        wanted = state.frame_shape, Sideband(state.lock.carrier, state.lock.radius)
        current = self._demodulator
        if current is None or (current.frame_shape, current.sideband) != wanted:
            current = self._demodulator = Demodulator(*wanted)
        return current

    def _follow(self, work: Work, frame: np.ndarray, exposure: Exposure) -> Complex | None:
        """The field in the locked sideband. The costly search runs only when it looks wrong."""
        state, old = work.state, work.state.lock
        if exposure.variance == 0:
            return None
        if old:
            field, now = _look(self._for(state), frame, exposure)
            tolerance = max(old.radius / 12, 2.5 / min(frame.shape))
            steady = math.dist(now.offset, old.offset) < tolerance
            if steady and now.share > _FADED * old.share:
                return field
        found = self._search(frame)
        if found is None:
            return None
        if old:
            # Stay on the same side: a carrier that drifts over the rule's boundary keeps its sign.
            mirror = -found.carrier[0], -found.carrier[1]
            if math.dist(mirror, old.carrier) < 2 * old.radius:
                found = Sideband(mirror, found.radius)
            if math.dist(found.carrier, old.carrier) < tolerance:
                state.lock = now
                return field
        demodulator = Demodulator((frame.shape[0], frame.shape[1]), found)
        field, new = _look(demodulator, frame, exposure)
        if old:
            if new.visibility < old.visibility / 8 and new.share < old.share / 3:
                return None  # stray fringes of the one beam that is left
            work.result.flags.add("carrier_moved")
            state.take_reference |= state.reference_taken
            state.reference = None
        state.lock, self._demodulator = new, demodulator
        return field

    def _subtract_reference(self, work: Work, field: Complex) -> Complex:
        state = work.state
        if state.take_reference:
            state.reference = phasor(-polar(field)[1])
            state.take_reference, state.reference_taken = False, True
            work.result.flags.add("reference_taken")
        elif state.reference is None and self._background is not None:
            pixels, mean, sideband = self._background
            demodulator = self._for(state)
            (row, column), radius = demodulator.sideband.carrier, demodulator.sideband.radius
            apart = min(math.dist(sideband.carrier, (s * row, s * column)) for s in (1, -1))
            if apart > radius / 2:
                work.result.flags.add("background_mismatch")
                return field
            empty = demodulator(pixels, mean).field
            state.reference = phasor(-polar(empty)[1])
        if state.reference is not None:
            field *= state.reference
        return field

    def _refocus(self, field: Complex, pitch: tuple[float, float]) -> Complex:
        settings = self._settings
        if not (settings.refocus_um and settings.wavelength_nm and settings.pixel_um):
            return field
        pitch_um = pitch[0] * settings.pixel_um, pitch[1] * settings.pixel_um
        return refocus(field, settings.refocus_um, settings.wavelength_nm / 1000, pitch_um)


def _look(demodulator: Demodulator, frame: np.ndarray, exposure: Exposure) -> tuple[Complex, Lock]:
    seen = demodulator(frame, exposure.mean)
    variance, offset = seen.variance, seen.offset
    visibility = math.sqrt(2 * variance / (exposure.mean**2 + exposure.variance))
    band = demodulator.sideband
    return seen.field, Lock(
        band.carrier, band.radius, visibility, variance / exposure.variance, offset
    )


def _usable(frame: np.ndarray, level: float | None) -> tuple[np.ndarray, Exposure, Mask | None]:
    """The frame in a type that the kernels are compiled for, with missing pixels filled in."""
    if frame.dtype.kind == "c":
        raise FrameError("A hologram is real. For a complex field, use the mode phase.")
    if min(frame.shape) < MIN_SIDE:
        raise FrameError(f"A hologram needs {MIN_SIDE} px a side, not {frame.shape}.")
    native = frame.dtype.newbyteorder("=")
    with np.errstate(over="ignore"):
        frame = np.require(
            frame, native if native in (np.uint8, np.uint16) else np.float32, ["C", "W", "A"]
        )
    exposure = measure_exposure(frame, level)
    if math.isfinite(exposure.mean + exposure.variance):
        return frame, exposure, None
    missing = ~(np.abs(frame) < 1e15)  # larger values overflow when squared
    frame = np.where(missing, np.float32(0 if missing.all() else frame[~missing].mean()), frame)
    return frame, measure_exposure(frame, level), missing


def _on_grid(missing: Mask, demodulator: Demodulator) -> tuple[np.ndarray, ...]:
    """The result pixels that lie nearest to the missing camera pixels."""
    shape: Shape = demodulator.shape
    return tuple(
        np.rint(index / pitch).astype(int).clip(max=side - 1)
        for index, pitch, side in zip(np.nonzero(missing), demodulator.pitch, shape, strict=True)
    )
