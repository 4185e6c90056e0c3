"""The mode `holo`: hold a lock on the carrier, and turn off-axis holograms into fields."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar

import numpy as np

from fringeline.common.angles import phasor, polar
from fringeline.common.arrays import Complex, Mask, Shape
from fringeline.common.errors import FringelineError
from fringeline.common.layout import Command, Flag, Output
from fringeline.modes import unwrapping
from fringeline.modes.shared import Frequency
from fringeline.modes.turns import Anchor
from fringeline.modes.wrapped import (
    AMPLITUDE,
    REFERENCE_TAKEN,
    TAKE_REFERENCE,
    WRAPPED,
    ReferenceState,
    WrappedSettings,
    WrappedStage,
)
from fringeline.pipeline.mode import Mode, register
from fringeline.pipeline.settings import setting
from fringeline.pipeline.stage import Change, Setup, Work
from fringeline.preprocess.holography.carrier import Sideband
from fringeline.preprocess.holography.demodulate import Demodulator
from fringeline.preprocess.holography.exposure import measure_exposure
from fringeline.preprocess.holography.hologram import MIN_SIDE, Hologram
from fringeline.preprocess.holography.lock import measure_sideband
from fringeline.preprocess.holography.refocus import refocus
from fringeline.preprocess.holography.spectrum import spectrum_picture
from fringeline.simulate import streams

NO_FRINGES = Flag(name="no_fringes", text="No fringes: a beam may be blocked", blank=True)
SATURATED = Flag(name="saturated", text="Saturated: lower the exposure")
MOVED = Flag(name="carrier_moved", text="The carrier moved and was found again")
WIDENED = Flag(name="band_widened", text="A steeper sample came into view; the band was widened")
MISMATCH = Flag(
    name="background_mismatch", text="The background has another carrier and is not subtracted"
)
FIND_CARRIER = Command(name="find_carrier", label="Find carrier", key="C")
_CAMERAS = 4  # that may take turns without their demodulators being built anew each time
_SATURATED_SHARE = 1e-3
_FADED = 0.4  # fringes this much weaker than at the lock prompt a new search


class HoloSettings(WrappedSettings):
    carrier: tuple[Frequency, Frequency] | None = setting(
        None, "Row and column frequency in cycles per pixel. Found by itself if not given."
    )
    sideband_radius: float | None = setting(
        None, "The aperture around the carrier, in cycles per pixel.", gt=0, le=0.5
    )
    saturation_level: float | None = setting(
        None, "The camera's highest value, if it is no usual full scale.", gt=0
    )
    refocus_um: float = setting(0.0, "Propagate the field by this distance.")

    def check(self) -> None:
        if self.refocus_um and not (self.wavelength_nm and self.pixel_um):
            raise FringelineError("refocus_um needs wavelength_nm and pixel_um.")
        if self.carrier == (0, 0):
            raise FringelineError("A carrier of (0, 0) has no fringes; leave it out to search.")


@dataclass(frozen=True)
class Lock:
    """A sideband, and how its fringes looked when it was last confirmed."""

    carrier: tuple[float, float]
    radius: float
    share: float = 0.0  # of the frame's variance
    offset: tuple[float, float] = (0.0, 0.0)  # of the band's power from the carrier
    rim: float = 0.0  # the share of that power near the aperture's edge


class HoloState(ReferenceState):
    lock: Lock | None = None
    search_again: bool = False
    resize: bool = False  # the lock is to get another radius, and keep its carrier
    reference_carrier: tuple[float, float] | None = None


class Demodulate(WrappedStage[HoloState]):
    name = "demodulate"
    settings: HoloSettings
    outputs = Output(name="amplitude", unit="grey", fill=0), WRAPPED
    flags = NO_FRINGES, SATURATED, MOVED, WIDENED, REFERENCE_TAKEN, MISMATCH
    commands = TAKE_REFERENCE, FIND_CARRIER
    steerable: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "refocus_um": (),
        **WrappedStage.steerable,
    }
    reads_by: ClassVar[set[str]] = {"carrier"}

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._demodulator = lru_cache(_CAMERAS)(Demodulator)
        self._empty: tuple[np.ndarray, Demodulator, Complex] | None = None  # a reference on a grid
        self._background = None
        if setup.background is not None:
            pixels = Hologram(setup.background, None).pixels
            sideband = self._search(pixels)
            if sideband is None:
                raise FringelineError("The background hologram has no fringes.")
            self._background = pixels, sideband

    def new_state(self) -> HoloState:
        return HoloState(take_reference=self.settings.reference == "first")

    def reconfigure(self, state: HoloState, change: Change) -> HoloState:
        if "carrier" in change.changed:
            state.lock = None
        # A new lock would take the tilt that has built up since for part of the carrier.
        state.resize |= "sideband_radius" in change.changed and state.lock is not None
        return super().reconfigure(state, change)

    def obey(self, command: str, state: HoloState) -> None:
        if command == FIND_CARRIER.name:
            state.search_again = True
        else:
            super().obey(command, state)

    def outstanding(self, state: HoloState) -> list[str]:
        return [FIND_CARRIER.name] * state.search_again + super().outstanding(state)

    def warm_up(self, shape: Shape) -> None:
        """Each pixel type has compiled loops of its own."""
        for dtype in (np.uint8, np.uint16, np.float32):
            frame = np.zeros((MIN_SIDE, MIN_SIDE), dtype)
            Demodulator(frame.shape, Sideband((0.25, 0.25), 0.1))(
                frame, measure_exposure(frame).mean
            )

    def anticipate(self, work: Work, state: HoloState) -> Hologram:
        hologram = Hologram(work.frame, self.settings.saturation_level)
        if state.lock and hologram.exposure.variance:
            hologram.through(self._for(state, hologram.pixels))
        return hologram

    def measure(self, work: Work, state: HoloState) -> None:
        hologram = work.ahead or Hologram(work.frame, self.settings.saturation_level)
        frame, exposure, missing = hologram.pixels, hologram.exposure, hologram.missing
        result = work.result
        result.info["saturated_fraction"] = exposure.saturated
        if exposure.saturated >= _SATURATED_SHARE:
            result.flags.add(SATURATED.name)
        field = self._follow(work, state, hologram)
        if field is None:
            rows, columns = frame.shape
            shape = self._for(state, frame).shape if state.lock else (rows // 4, columns // 4)
            result.info["carrier"] = None
            return work.give_up(NO_FRINGES, shape)
        if state.resize:
            field = self._resize(state, hologram)
        demodulator = self._for(state, frame)
        field = self._subtract_reference(work, state, frame, field)
        if self.settings.sign < 0:
            np.conjugate(field, out=field)
        amplitude, wrapped = polar(self._refocus(field, demodulator.pitch))
        if missing is not None:
            lost = _on_grid(missing, demodulator)
            amplitude[lost] = wrapped[lost] = np.nan
        work.scratch[AMPLITUDE] = amplitude
        result.arrays.update(amplitude=amplitude, wrapped=wrapped)
        result.info.update(
            carrier=demodulator.sideband.carrier,
            sideband_radius=demodulator.sideband.radius,
            pitch_px=demodulator.pitch,
        )

    def _search(self, frame: np.ndarray) -> Sideband | None:
        settings = self.settings
        pixels = frame.astype(np.float32, copy=False)
        return measure_sideband(pixels, settings.carrier, settings.sideband_radius)

    def _for(self, state: HoloState, frame: np.ndarray) -> Demodulator:
        assert state.lock
        return self._demodulator(frame.shape, Sideband(state.lock.carrier, state.lock.radius))

    def _follow(self, work: Work, state: HoloState, hologram: Hologram) -> Complex | None:
        """Return the field in the locked sideband. The search runs only when that looks wrong."""
        old, frame = state.lock, hologram.pixels
        if hologram.exposure.variance == 0:
            return None
        if old and not state.search_again:
            field, now = self._look(state, hologram)
            tolerance = max(old.radius / 12, 2.5 / min(frame.shape))
            steady = (
                math.dist(now.offset, old.offset) < tolerance and now.share > _FADED * old.share
            )
            spilling = not self.settings.sideband_radius and now.rim > 1.3 * old.rim + 2e-4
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
                work.result.flags.add(MOVED.name)
                state.new_zero = True
                # A shadow can move the lock too, and must not cost the reference.
                away = math.dist(found.carrier, state.reference_carrier or old.carrier)
                if state.reference is not None and (state.search_again or away > old.radius / 2):
                    state.reference, state.take_reference = None, True
            elif found.radius > 1.1 * old.radius:  # a steeper sample has come into view
                work.result.flags.add(WIDENED.name)
                found = Sideband(old.carrier, found.radius)
            else:
                state.lock = replace(now, rim=max(now.rim, old.rim))
                return field
        state.lock, state.search_again = Lock(found.carrier, found.radius), False
        field, state.lock = self._look(state, hologram)
        return field

    def _resize(self, state: HoloState, hologram: Hologram) -> Complex:
        """Return the field in a band of the radius that the settings now call for."""
        assert state.lock
        radius = (
            self.settings.sideband_radius or (self._search(hologram.pixels) or state.lock).radius
        )
        state.lock, state.resize = Lock(state.lock.carrier, radius), False
        field, state.lock = self._look(state, hologram)
        return field

    def _look(self, state: HoloState, hologram: Hologram) -> tuple[Complex, Lock]:
        demodulator = self._for(state, hologram.pixels)
        seen, band = hologram.through(demodulator), demodulator.sideband
        share = seen.variance / hologram.exposure.variance
        return seen.field, Lock(band.carrier, band.radius, share, seen.offset, seen.rim)

    def _subtract_reference(
        self, work: Work, state: HoloState, frame: np.ndarray, field: Complex
    ) -> Complex:
        demodulator = self._for(state, frame)
        if state.take_reference:
            self.keep_reference(work, state, frame.copy())
            state.reference_carrier = demodulator.sideband.carrier
        source = state.reference
        if source is None and self._background is not None:
            source, sideband = self._background
            (row, column), radius = demodulator.sideband.carrier, demodulator.sideband.radius
            if (
                min(math.dist(sideband.carrier, (s * row, s * column)) for s in (1, -1))
                > radius / 2
            ):
                work.result.flags.add(MISMATCH.name)
                return field
        if source is None:
            return field
        if not (self._empty and self._empty[0] is source and self._empty[1] is demodulator):
            empty = demodulator(source, measure_exposure(source).mean).field
            self._empty = source, demodulator, phasor(-polar(empty)[1])
        field *= self._empty[2]
        return field

    def _refocus(self, field: Complex, pitch: tuple[float, float]) -> Complex:
        settings = self.settings
        if not (settings.refocus_um and settings.wavelength_nm and settings.pixel_um):
            return field
        pitch_um = pitch[0] * settings.pixel_um, pitch[1] * settings.pixel_um
        return refocus(field, settings.refocus_um, settings.wavelength_nm / 1000, pitch_um)


def _on_grid(missing: Mask, demodulator: Demodulator) -> tuple[np.ndarray, ...]:
    """Return the result pixels that lie nearest to the missing camera pixels."""
    shape: Shape = demodulator.shape
    return tuple(
        np.rint(index / pitch).astype(int).clip(max=side - 1)
        for index, pitch, side in zip(np.nonzero(missing), demodulator.pitch, shape, strict=True)
    )


_STAGES, _PICTURES = (Demodulate, *unwrapping.STAGES, Anchor), {"spectrum": spectrum_picture}
register(Mode("holo", _STAGES, unwrapping.MEASURED, streams.holograms, "phase", _PICTURES))
