"""The mode `holo`: turn off-axis holograms into fields, less the field of their zero."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import ClassVar

import numpy as np

from fringeline.common.angles import phasor, polar, wrap
from fringeline.common.arrays import Complex, Mask, Shape
from fringeline.common.errors import FringelineError
from fringeline.common.layout import Command, Flag, Output
from fringeline.common.smoothing import enlarge
from fringeline.modes import evidence, unwrapping
from fringeline.modes.evidence import NOISE, ZeroField
from fringeline.modes.locking import MOVED, WIDENED, Follower, HoloState, within_reach
from fringeline.modes.shared import SATURATED, Frequency, SaturationSettings
from fringeline.modes.turns import Anchor
from fringeline.modes.unwrapping import FlattenSettings
from fringeline.modes.wrapped import (
    AMPLITUDE,
    NO_ZERO,
    REFERENCE_COMMANDS,
    REFERENCE_FLAGS,
    WRAPPED,
    WrappedSettings,
    WrappedStage,
)
from fringeline.pipeline.mode import Mode, register
from fringeline.pipeline.settings import setting
from fringeline.pipeline.stage import Change, Setup, Stage, Work
from fringeline.preprocess.holography import tilt
from fringeline.preprocess.holography.aperture import Sideband
from fringeline.preprocess.holography.demodulate import Demodulator
from fringeline.preprocess.holography.hologram import MIN_SIDE, Hologram, compile_hologram_loops
from fringeline.preprocess.holography.lock import Sighting, search
from fringeline.preprocess.holography.phase_noise import camera_variance, speckle_grain
from fringeline.preprocess.holography.power import signed
from fringeline.preprocess.holography.refocus import refocus
from fringeline.preprocess.holography.spectrum import spectrum_picture
from fringeline.simulate import streams
from fringeline.unwrap.light import Light, Optics

NO_FRINGES = Flag(name="no_fringes", text="No fringes: a beam may be blocked", blank=True)
MISMATCH = Flag(
    name="background_mismatch", text="The background has another carrier and is not subtracted"
)
FIND_CARRIER = Command(name="find_carrier", label="Find carrier", key="C")
_CAMERAS = 4  # that may take turns without their demodulators being built anew each time
_WARM_UP_PX = 128  # the smallest frame whose noise is mapped
_SATURATED_SHARE = 1e-3
_NOWHERE = Sideband((0, 0), 0)  # of a reference without fringes at a carrier that was given later
_DRIFT = "drift"  # in a frame's scratch: the tilt that its phase still lacks, in rad per result px


class HoloSettings(SaturationSettings, WrappedSettings):
    carrier: tuple[Frequency, Frequency] | None = setting(
        None, "Row and column frequency in cycles per pixel. Found by itself if not given."
    )
    sideband_radius: float | None = setting(
        None, "The aperture around the carrier, in cycles per pixel.", gt=0, le=0.5
    )
    refocus_um: float = setting(0.0, "Propagate the field by this distance.")

    def check(self) -> None:
        if self.refocus_um and not (self.wavelength_nm and self.pixel_um):
            raise FringelineError("refocus_um needs wavelength_nm and pixel_um.")
        if self.carrier == (0, 0):
            raise FringelineError("A carrier of (0, 0) has no fringes; leave it out to search.")


@dataclass(frozen=True)
class _Zero:
    """The hologram whose phase is subtracted. Two are equal if they hold the very same array."""

    pixels: np.ndarray
    sideband: Sideband

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Zero) and other.pixels is self.pixels

    def __hash__(self) -> int:
        return id(self.pixels)


class Demodulate(WrappedStage[HoloState]):
    name = "demodulate"
    settings: HoloSettings
    outputs = Output(name="amplitude", unit="grey", fill=0), WRAPPED
    flags = NO_FRINGES, SATURATED, MOVED, WIDENED, *REFERENCE_FLAGS, MISMATCH
    commands = *REFERENCE_COMMANDS, FIND_CARRIER
    steerable: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "refocus_um": (),
        **WrappedStage.steerable,
    }
    reads_by: ClassVar[set[str]] = set()  # the reference is a hologram, which any carrier can read

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._demodulator = lru_cache(_CAMERAS)(Demodulator)
        self._zero_field = lru_cache(_CAMERAS)(self._demodulate_zero)
        self._background = None
        if setup.background is not None:
            pixels = Hologram(setup.background, None).pixels
            if (found := self._search(pixels)) is None:
                raise FringelineError("The background hologram has no fringes.")
            self._background = _Zero(pixels, found.sideband)

    def new_state(self) -> HoloState:
        return HoloState(take_reference=self.settings.reference == "first")

    def reconfigure(self, state: HoloState, change: Change) -> HoloState:
        if "carrier" in change.changed:
            state.lock = state.sighting = state.drifted_to = None
            state.new_zero = True
        if change.changed & {"carrier", "sideband_radius"}:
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
        self._focused(np.ones((MIN_SIDE, MIN_SIDE), np.complex64), (1, 1))

    def anticipate(self, work: Work, state: HoloState) -> Hologram:
        hologram = Hologram(work.frame, self.settings.saturation_level)
        if state.lock and hologram.exposure.variance:
            hologram.through(self._demodulator(hologram.pixels.shape, state.lock.sideband))
        return hologram

    def measure(self, work: Work, state: HoloState) -> None:
        hologram = work.ahead or Hologram(work.frame, self.settings.saturation_level)
        frame, exposure, result = hologram.pixels, hologram.exposure, work.result
        result.info["saturated_fraction"] = exposure.saturated
        if exposure.saturated >= _SATURATED_SHARE:
            result.flags.add(SATURATED.name)
        on, zero = partial(self._demodulator, frame.shape), self._zero(state)
        follow = Follower(
            state,
            lambda band: hologram.through(on(band)),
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
            self.keep_reference(work, state, frame.copy())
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
        """Give the result the field's amplitude, and its phase less the zero's.

        Each field is taken about its own carrier, so the tilt between the two never meets the
        denoiser or the unwrapper, however steep it is. `RestoreDrift` puts it back.
        """
        settings, band, pitch = self.settings, demodulator.sideband, demodulator.pitch
        seen, empty = hologram.through(demodulator), None
        field = self._focused(seen.field, pitch)
        if zero:
            empty = self._zero_field(zero, replace(band, carrier=zero.sideband.carrier))
            if (drift := signed(np.subtract(band.carrier, zero.sideband.carrier))).any():
                work.scratch[_DRIFT] = 2 * np.pi * settings.sign * drift * pitch
        amplitude, wrapped = polar(field * empty.conjugate if empty else field)
        if hologram.missing is not None:
            lost = _on_grid(hologram.missing, demodulator)
            amplitude[lost] = wrapped[lost] = np.nan
        clutter = state.sighting.clutter * (2 * seen.variance) ** 0.5 if state.sighting else 0
        radii = 2 * np.pi * (band if settings.sign > 0 else band.mirrored()).radii
        optics = Optics(seen.noise, demodulator.resolution, clutter)
        evidence.leave(work, field, optics, np.array([*pitch, *radii], np.float32), empty)
        work.scratch.update(
            {AMPLITUDE: amplitude, NOISE: np.asarray(seen.local_noise(), np.float32)}
        )
        work.result.arrays.update(amplitude=amplitude, wrapped=wrapped)
        rule = "reference" if zero else "given carrier" if settings.carrier else tilt.RULE
        info = work.result.info
        info.update(carrier=band.carrier, tilt=rule, sideband_radius=band.radius, pitch_px=pitch)
        if band.outline:
            info["aperture"] = band.outline

    def _search(self, frame: np.ndarray) -> Sighting | None:
        settings = self.settings
        pixels = frame.astype(np.float32, copy=False)
        return search(pixels, settings.carrier, settings.sideband_radius)

    def _zero(self, state: HoloState) -> _Zero | None:
        if state.take_reference:
            return None
        if state.reference is None:
            return self._background
        if state.reference_band is None and (found := self._search(state.reference)):
            state.reference_band = found.sideband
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

    def _demodulate_zero(self, zero: _Zero, band: Sideband) -> ZeroField:
        demodulator = Demodulator((zero.pixels.shape[0], zero.pixels.shape[1]), band)
        seen = demodulator(zero.pixels)
        amplitude, phase = polar(self._focused(seen.field, demodulator.pitch))
        light = Light.of(amplitude, Optics(seen.noise, demodulator.resolution))
        variance = camera_variance(amplitude, seen.local_noise())
        grain = max(speckle_grain(amplitude), demodulator.resolution, 1) if light.is_speckle else 0
        return ZeroField(phasor(-phase), light.darkness(), variance, amplitude, grain)

    def _focused(self, field: Complex, pitch: tuple[float, float]) -> Complex:
        """Return the field with the user's sign, in the plane that the user chose."""
        settings = self.settings
        if settings.sign < 0:
            field = field.conj()
        if not (settings.refocus_um and settings.wavelength_nm and settings.pixel_um):
            return field
        pitch_um = pitch[0] * settings.pixel_um, pitch[1] * settings.pixel_um
        return refocus(field, settings.refocus_um, settings.wavelength_nm / 1000, pitch_um)


class RestoreDrift(Stage):
    """Adds the tilt between a frame and its zero. A beam that turns tilts the phase for real."""

    name = "demodulate"
    settings: FlattenSettings

    @classmethod
    def runs(cls, settings: FlattenSettings) -> bool:
        return settings.flatten == "none"

    def __call__(self, work: Work) -> None:
        if (drift := work.scratch.get(_DRIFT)) is None:
            return
        arrays = work.result.arrays
        rows, columns = arrays["wrapped"].shape
        plane = np.add.outer(drift[0] * np.arange(rows), drift[1] * np.arange(columns))
        plane = plane.astype(np.float32)
        arrays.update({name: wrap(arrays[name] + plane) for name in ("wrapped", "denoised")})
        if "unwrapped" in arrays:
            arrays["unwrapped"] = arrays["unwrapped"] + plane


def _on_grid(missing: Mask, demodulator: Demodulator) -> tuple[np.ndarray, ...]:
    """Return the result pixels that lie nearest to the missing camera pixels."""
    shape: Shape = demodulator.shape
    return tuple(
        np.rint(index / pitch).astype(int).clip(max=side - 1)
        for index, pitch, side in zip(np.nonzero(missing), demodulator.pitch, shape, strict=True)
    )


_STAGES = Demodulate, *unwrapping.STAGES, RestoreDrift, Anchor
_PICTURES = {"spectrum": spectrum_picture}
register(Mode("holo", _STAGES, unwrapping.MEASURED, streams.holograms, "phase", _PICTURES))
