"""The mode `holo`: turn off-axis holograms into fields, less the field of their zero."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import ClassVar

import numpy as np

from fringeline.common.arrays import Float, Mask, Shape
from fringeline.common.errors import FringelineError
from fringeline.common.layout import Command, Flag
from fringeline.common.smoothing import enlarge
from fringeline.engine.base import NotOnDevice
from fringeline.modes import following, unwrapping
from fringeline.modes.field import (
    CAMERAS,
    FIELD_COMMANDS,
    FIELD_FLAGS,
    FIELD_OUTPUTS,
    NO_FRINGES,
    FieldSettings,
    FieldStage,
    RestoreDrift,
    Zero,
)
from fringeline.modes.locking import MOVED, WIDENED, Follower, HoloState, within_reach
from fringeline.modes.sensed import Sensed
from fringeline.modes.shared import SATURATED, Frequency, SaturationSettings, note_saturation
from fringeline.modes.wrapped import NO_ZERO
from fringeline.pipeline.mode import Demo, Mode, register
from fringeline.pipeline.settings import setting
from fringeline.pipeline.stage import Change, Setup, Work
from fringeline.preprocess.holography import tilt
from fringeline.preprocess.holography.aperture import Sideband
from fringeline.preprocess.holography.demodulate import Demodulated, Demodulator
from fringeline.preprocess.holography.hologram import Hologram, compile_hologram_loops
from fringeline.preprocess.holography.lock import Sighting, search
from fringeline.preprocess.holography.power import signed
from fringeline.preprocess.holography.spectrum import spectrum_picture
from fringeline.simulate import plate, streams
from fringeline.unwrap.light import Optics

MISMATCH = Flag(
    name="background_mismatch", text="The background has another carrier and is not subtracted"
)
FIND_CARRIER = Command(name="find_carrier", label="Find carrier", key="C")
_WARM_UP_PX = 128  # the smallest frame whose noise is mapped
_NOWHERE = Sideband((0, 0), 0)  # of a reference without fringes at a carrier that was given later


class HoloSettings(SaturationSettings, FieldSettings):
    carrier: tuple[Frequency, Frequency] | None = setting(
        None, "Row and column frequency in cycles per pixel. Found by itself if not given."
    )
    sideband_radius: float | None = setting(
        None, "The aperture around the carrier, in cycles per pixel.", gt=0, le=0.5
    )

    def check(self) -> None:
        super().check()
        if self.carrier == (0, 0):
            raise FringelineError("A carrier of (0, 0) has no fringes; leave it out to search.")


@dataclass(frozen=True, eq=False)
class _Zero(Zero):
    """The hologram whose phase is subtracted."""

    sideband: Sideband


class Demodulate(FieldStage[HoloState]):
    name = "demodulate"
    settings: HoloSettings
    outputs = FIELD_OUTPUTS
    flags = *FIELD_FLAGS, SATURATED, MOVED, WIDENED, MISMATCH
    commands = *FIELD_COMMANDS, FIND_CARRIER
    dense = True
    reads_by: ClassVar[set[str]] = set()  # the reference is a hologram, which any carrier can read

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._demodulator = lru_cache(CAMERAS)(Demodulator)
        self._background = None
        if setup.background is not None:
            empty = Hologram(setup.background, None)
            if (found := self._search(empty.pixels)) is None:
                raise FringelineError("The background hologram has no fringes.")
            self._background = _Zero(empty.kept(), found.sideband)

    @property
    def finds_its_grid(self) -> bool:
        return not (self.settings.carrier and self.settings.sideband_radius)

    def new_state(self) -> HoloState:
        return HoloState(take_reference=self.settings.reference == "first")

    def reconfigure(self, state: HoloState, change: Change) -> HoloState:
        if "carrier" in change.changed:
            state.lock = state.sighting = state.drifted_to = None
            state.new_zero = True
        if change.changed & {"carrier", "sideband_radius"}:
            state.window = None
            state.resize, state.reference_band = state.lock is not None, None
        if "background" in change.changed:
            state.resize, state.drifted_to = state.lock is not None, None
        return super().reconfigure(state, change)

    def obey(self, command: str, state: HoloState) -> None:
        if command == FIND_CARRIER.name:
            state.search_again = True
            state.take_reference |= state.reference is not None
        else:
            super().obey(command, state)

    def outstanding(self, state: HoloState) -> list[str]:
        return [FIND_CARRIER.name] * state.search_again + super().outstanding(state)

    def warm_up(self, shape: Shape) -> None:
        """Each pixel type has compiled loops of its own."""
        compile_hologram_loops()
        for dtype in (np.uint8, np.uint16, np.float32):
            frame = np.zeros((_WARM_UP_PX, _WARM_UP_PX), dtype)
            Hologram(frame, None).through(Demodulator(frame.shape, Sideband((0, 0.25), 0.1)))
        enlarge(np.ones((2, 2), np.float32), shape)
        super().warm_up(shape)

    def anticipate(self, work: Work, state: HoloState) -> Hologram:
        hologram = Hologram(work.frame, self.settings.saturation_level)
        if state.lock and hologram.exposure.variance:
            band = state.lock.sideband
            self._seen(hologram.through, self._demodulator(hologram.pixels.shape, band))
        return hologram

    def measure(self, work: Work, state: HoloState) -> None:
        hologram = work.ahead or Hologram(work.frame, self.settings.saturation_level)
        frame, exposure, result = hologram.pixels, hologram.exposure, work.result
        note_saturation(work, exposure.saturated)
        on, zero = partial(self._demodulator, frame.shape), self._zero(state)
        follow = Follower(
            state,
            lambda band: self._seen(hologram.through, on(band)),
            partial(self._search, frame),
            exposure.variance,
            frame.shape,
            zero.sideband if zero else None,
            fixed=self.settings.sideband_radius is not None,
        )
        if not follow(result.flags):
            rows, columns = frame.shape
            result.info["carrier"] = None
            shape = on(state.lock.sideband).shape if state.lock else (rows // 4, columns // 4)
            return work.give_up(NO_FRINGES, shape)
        assert state.lock
        if state.take_reference:
            self.keep_reference(work, state, hologram.kept())
            state.reference_band, state.drifted_to = state.lock.sideband, None
            zero = self._zero(state)
        fits = zero and self._can_subtract(work, state, zero)
        self._read(work, state, hologram, on(state.lock.sideband), zero if fits else None)

    def _read(
        self,
        work: Work,
        state: HoloState,
        hologram: Hologram,
        demodulator: Demodulator,
        zero: _Zero | None,
    ) -> None:
        """Each field is taken about its own carrier, so the tilt between them is a drift."""
        band, pitch = demodulator.sideband, demodulator.pitch
        seen, drift = self._seen(hologram.through, demodulator), None
        clutter = state.sighting.clutter * (2 * seen.variance) ** 0.5 if state.sighting else 0
        sensed = _sensed(hologram, seen, demodulator, clutter)
        if zero and (moved := signed(np.subtract(band.carrier, zero.sideband.carrier))).any():
            drift = 2 * np.pi * moved * pitch
        through = zero and (zero, replace(band, carrier=zero.sideband.carrier))
        centre = zero.sideband.carrier if zero else band.carrier
        if state.centred_on not in (None, centre):  # the object lies elsewhere in the picture now
            state.window = None
        state.centred_on = centre
        self.give(work, state, sensed, through, drift)
        rule = "reference" if zero else "given carrier" if self.settings.carrier else tilt.RULE
        info = work.result.info
        info.update(carrier=band.carrier, tilt=rule, sideband_radius=band.radius)
        if hologram.exposure.mean > 0:
            info["contrast"] = (2 * seen.variance) ** 0.5 / hologram.exposure.mean
        if band.outline:
            info["aperture"] = band.outline

    def _seen(self, demodulate: Callable[..., Demodulated], given: object) -> Demodulated:
        """Return `demodulate(given, transform)`, with the GPU's transform where that serves."""
        if self.gpu:
            with suppress(NotOnDevice):
                return demodulate(given, self.gpu.demodulate)
        return demodulate(given)

    def _search(self, frame: np.ndarray) -> Sighting | None:
        settings = self.settings
        pixels = frame.astype(np.float32, copy=False)
        return search(pixels, settings.carrier, settings.sideband_radius)

    def _zero(self, state: HoloState) -> _Zero | None:
        if state.take_reference:
            return None
        if state.reference is None:
            return self._background
        if state.reference_band is None:
            found = self._search(Hologram(state.reference, None).pixels)
            state.reference_band = found.sideband if found else None
        return _Zero(state.reference, state.reference_band or _NOWHERE)

    def _can_subtract(self, work: Work, state: HoloState, zero: _Zero) -> bool:
        assert state.lock
        carrier = state.lock.carrier
        if within_reach(carrier, zero.sideband.carrier) or within_reach(carrier, state.drifted_to):
            state.drifted_to = carrier
            return True
        if zero is self._background:
            work.result.flags.add(MISMATCH.name)
            work.scratch[NO_ZERO] = np.array(True)
        else:
            self.lose_reference(work, state)
        return False

    def sense_zero(self, zero: tuple[_Zero, Sideband]) -> Sensed:
        hologram = Hologram(zero[0].pixels, None)
        demodulator = self._demodulator(hologram.pixels.shape, zero[1])
        return _sensed(hologram, self._seen(hologram.through, demodulator), demodulator)


def _sensed(
    hologram: Hologram, seen: Demodulated, demodulator: Demodulator, clutter: float = 0
) -> Sensed:
    optics = Optics(seen.noise, demodulator.resolution, clutter)
    radii = 2 * np.pi * demodulator.sideband.radii
    lost = None if hologram.missing is None else _on_grid(hologram.missing, demodulator)
    return Sensed(seen.field, optics, seen.local_noise(), demodulator.pitch, radii, lost)


def _on_grid(missing: Mask, demodulator: Demodulator) -> Float:
    """Return roughly the missing share of the camera pixels nearest to each result pixel."""
    counts, taken = missing.view(np.uint8), 1
    for axis, (pitch, side) in enumerate(zip(demodulator.pitch, demodulator.shape, strict=True)):
        nearest = np.rint(np.arange(missing.shape[axis]) / pitch)
        firsts = np.searchsorted(nearest, np.arange(side)).clip(max=len(nearest) - 1)
        lasts = np.maximum(np.append(firsts[1:], len(nearest)) - 1, firsts)
        members = [np.minimum(firsts + n, lasts) for n in range((lasts - firsts).max() + 1)]
        taken *= len(members)
        counts = np.sum([counts.take(each, axis) for each in members], 0, np.min_scalar_type(taken))
    return np.divide(counts, taken, dtype=np.float32)


_STAGES = Demodulate, *following.UNWRAPPING, RestoreDrift, *following.MEASURING
_PICTURES = {"spectrum": spectrum_picture}
_DEFORMATION = Demo(
    partial(plate.deformation, None, 96),
    {
        "wavelength_nm": plate.WAVELENGTH_NM,
        "pixel_um": plate.PIXEL_UM,
        "refocus_um": -plate.DISTANCE_UM,
        "reference": "first",
        "geometry": "reflection",
        # A fixed aperture fixes the picture, on which the regions lie.
        "carrier": plate.CARRIER,
        "sideband_radius": 0.11,
        "regions": {"centre": {"ellipse": [116, 116, 9, 9]}, "clamp": {"box": [46, 46, 18, 18]}},
        "zero": "clamp",
    },
)
register(
    Mode(
        "holo",
        _STAGES,
        unwrapping.MEASURED,
        streams.holograms,
        "phase",
        _PICTURES,
        demos={"deformation": _DEFORMATION},
    )
)
