"""The demodulation stage: hold a lock on the carrier, and turn holograms into fields."""

import math
from dataclasses import replace

import numpy as np

from fringeline.common.angles import phasor, polar
from fringeline.common.arrays import Complex, Mask, Shape
from fringeline.common.errors import FrameError, FringelineError
from fringeline.pipeline.settings import Settings
from fringeline.pipeline.stage import Lock, StreamState, Work
from fringeline.preprocess.holography.carrier import Sideband
from fringeline.preprocess.holography.demodulate import Demodulator
from fringeline.preprocess.holography.exposure import Exposure, measure_exposure
from fringeline.preprocess.holography.lock import measure_sideband
from fringeline.preprocess.holography.refocus import refocus

MIN_SIDE = 16
_SATURATED_SHARE = 1e-3
_FADED = 0.4  # fringes this much weaker than at the lock prompt a new search


class Demodulate:
    name = "demodulate"

    def __init__(self, settings: Settings, background: np.ndarray | None) -> None:
        self._settings = settings
        self._demodulator: Demodulator | None = None
        self._empty: tuple[np.ndarray, Demodulator, Complex] | None = None  # a reference on a grid
        self._background = None
        if background is not None:
            pixels = _usable(background, None)[0]
            sideband = self._search(pixels)
            if sideband is None:
                raise FringelineError("The background hologram has no fringes.")
            self._background = pixels, sideband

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
        field = self._subtract_reference(work, frame, field)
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
        if old and not state.search_again:
            field, now = self._look(state, frame, exposure)
            tolerance = max(old.radius / 12, 2.5 / min(frame.shape))
            steady = (
                math.dist(now.offset, old.offset) < tolerance and now.share > _FADED * old.share
            )
            spilling = not self._settings.sideband_radius and now.rim > 1.3 * old.rim + 2e-4
            if steady and not spilling:
                return field
        found = self._search(frame)
        if found is None:
            return None
        if old:
            # Stay on the same side: a carrier that drifts over the rule's boundary keeps its sign.
            mirror = -found.carrier[0], -found.carrier[1]
            if math.dist(mirror, old.carrier) < 2 * old.radius:
                found = Sideband(mirror, found.radius)
            if state.search_again or math.dist(found.carrier, old.carrier) >= tolerance:
                work.result.flags.add("carrier_moved")
                # A shadow can move the lock too, and must not cost the reference.
                away = math.dist(found.carrier, state.reference_carrier or old.carrier)
                if state.reference is not None and (state.search_again or away > old.radius / 2):
                    state.reference, state.take_reference = None, True
            elif found.radius > 1.1 * old.radius:  # a steeper sample has come into view
                work.result.flags.add("band_widened")
                found = Sideband(old.carrier, found.radius)
            else:
                state.lock = replace(now, rim=max(now.rim, old.rim))
                return field
        state.lock, state.search_again = Lock(found.carrier, found.radius), False
        field, state.lock = self._look(state, frame, exposure)
        return field

    def _look(
        self, state: StreamState, frame: np.ndarray, exposure: Exposure
    ) -> tuple[Complex, Lock]:
        demodulator = self._for(state)
        seen, band = demodulator(frame, exposure.mean), demodulator.sideband
        share = seen.variance / exposure.variance
        return seen.field, Lock(band.carrier, band.radius, share, seen.offset, seen.rim)

    def _subtract_reference(self, work: Work, frame: np.ndarray, field: Complex) -> Complex:
        state, demodulator = work.state, self._for(work.state)
        if state.take_reference:
            state.reference, state.take_reference = frame.copy(), False
            state.reference_carrier = demodulator.sideband.carrier
            work.result.flags.add("reference_taken")
        source = state.reference
        if source is None and self._background is not None:
            source, sideband = self._background
            (row, column), radius = demodulator.sideband.carrier, demodulator.sideband.radius
            if (
                min(math.dist(sideband.carrier, (s * row, s * column)) for s in (1, -1))
                > radius / 2
            ):
                work.result.flags.add("background_mismatch")
                return field
        if source is None:
            return field
        if not (self._empty and self._empty[0] is source and self._empty[1] is demodulator):
            empty = demodulator(source, measure_exposure(source).mean).field
            self._empty = source, demodulator, phasor(-polar(empty)[1])
        field *= self._empty[2]
        return field

    def _refocus(self, field: Complex, pitch: tuple[float, float]) -> Complex:
        settings = self._settings
        if not (settings.refocus_um and settings.wavelength_nm and settings.pixel_um):
            return field
        pitch_um = pitch[0] * settings.pixel_um, pitch[1] * settings.pixel_um
        return refocus(field, settings.refocus_um, settings.wavelength_nm / 1000, pitch_um)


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
