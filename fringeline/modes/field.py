"""What the stages that measure a complex field share: its focus, and the phase that it gives."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal, TypeVar

import numpy as np

from fringeline.common.angles import phasor, polar, wrap
from fringeline.common.arrays import Shape
from fringeline.common.errors import FringelineError
from fringeline.common.layout import Command, Flag, Output
from fringeline.measure.focus import Scene, find_focus, follow_focus
from fringeline.measure.framing import Window, whole
from fringeline.modes import evidence
from fringeline.modes.evidence import NOISE, ZeroField
from fringeline.modes.sensed import Plane, Sensed
from fringeline.modes.unwrapping import FlattenSettings
from fringeline.modes.wrapped import (
    AMPLITUDE,
    REFERENCE_COMMANDS,
    REFERENCE_FLAGS,
    WRAPPED,
    ReferenceState,
    WrappedSettings,
    WrappedStage,
)
from fringeline.pipeline.settings import setting
from fringeline.pipeline.stage import Change, Setup, Stage, Work
from fringeline.unwrap.light import Optics

NO_FRINGES = Flag(name="no_fringes", text="No fringes: a beam may be blocked", blank=True)
NO_FOCUS = Flag(name="focus_unknown", text="The sharpest plane has not been found")
FIND_FOCUS = Command(name="find_focus", label="Find focus", key="Z")
# Every `FieldStage` declares these.
FIELD_OUTPUTS = Output(name="amplitude", unit="grey", fill=0), WRAPPED
FIELD_FLAGS, FIELD_COMMANDS = (
    (NO_FRINGES, *REFERENCE_FLAGS, NO_FOCUS),
    (*REFERENCE_COMMANDS, FIND_FOCUS),
)
CAMERAS = 4  # that may take turns without what was worked out for them being lost each time
_DRIFT = "drift"  # in a frame's scratch: the tilt that its phase still lacks, in rad per result px
_DIM = np.float32(0.2)  # of a background's mean amplitude, under which it is not divided out
_FOLLOW_EVERY, _SEARCH_EVERY = 4, 256  # frames, while there is a focus to follow and while not
_STEADY = 0.15  # depths of focus, within which a plane is kept, with all that was made for it
_BEAM_NEAR = 4  # critical distances; a sample in a beam lies within the frame, and keeps its grid
_OPTICS = frozenset({"refocus_um", "focus_range_um", "wavelength_nm", "pixel_um", "sign"})


class FieldSettings(WrappedSettings):
    refocus_um: float | Literal["auto", "follow"] = setting(
        0.0,
        "Propagate the field by this distance. auto finds it once, and follow keeps up with it.",
    )
    focus_range_um: tuple[float, float] | None = setting(
        None, "The signed distances between which the focus is looked for."
    )

    def check(self) -> None:
        if self.refocus_um and not (self.wavelength_nm and self.pixel_um):
            raise FringelineError("refocus_um needs wavelength_nm and pixel_um.")
        if (span := self.focus_range_um) and span[0] >= span[1]:
            raise FringelineError(f"focus_range_um must run from low to high, not {span}.")

    def plane(self, distance_um: float) -> Plane | None:
        if not (self.wavelength_nm and self.pixel_um):
            return None
        return Plane(distance_um, self.wavelength_nm / 1000, self.pixel_um)


class FieldState(ReferenceState):
    focus_um: float | None = None  # found by a search; it stands in for the setting
    find_focus: bool = False
    focus_unknown: bool = False  # the last search found nothing
    rough: bool = False  # the field was speckle then
    frames_to_follow: int = 0
    window: Window | None = None  # on the Fresnel picture. It is held, since regions lie on it.
    window_ahead: bool = False  # its distance was positive; the other side's picture is mirrored
    near: float | None = None  # as a `Plane` has it, once a distance has needed it
    chasing: bool = False  # following has not yet caught up with the focus


_State = TypeVar("_State", bound=FieldState)


@dataclass(frozen=True, eq=False)
class Zero:
    """What a phase is taken against. Two are equal if they hold the very same array."""

    pixels: np.ndarray

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Zero) and other.pixels is self.pixels

    def __hash__(self) -> int:
        return id(self.pixels)


class FieldStage(WrappedStage[_State]):
    """A first stage whose `measure` senses a field, and hands it to `give`."""

    settings: FieldSettings

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._zero_field = lru_cache(CAMERAS)(self._zero_at)

    def sense_zero(self, zero: Any) -> Sensed:
        """Return the field on the sensor of a zero that `give` was told of."""
        raise NotImplementedError

    def give(
        self,
        work: Work,
        state: _State,
        sensed: Sensed,
        zero: Hashable | None,
        drift: np.ndarray | None = None,
    ) -> None:
        """Give the result a field's amplitude, and its phase less the zero's, in the chosen plane.

        `drift` is a tilt that the field lacks beside its zero, in radians for each row and column.
        It never meets the denoiser or the unwrapper, however steep it is.
        """
        sensed, info = self._signed(sensed), work.result.info
        plane = self.settings.plane(self._distance(work, state, sensed, zero))
        if plane and sensed.far_pitch_um(plane):
            if state.near is None:
                state.near = 1 if sensed.is_rough else _BEAM_NEAR
            plane = replace(plane, near=state.near)
        far_pitch = sensed.far_pitch_um(plane)
        if drift is not None and far_pitch:  # there it would be a shift between the two pictures
            sensed = sensed.tilted(drift * self.settings.given_sign)
        elif drift is not None:
            work.scratch[_DRIFT] = drift * self.settings.given_sign
        state.window = self._window(state, sensed, plane, zero) if plane and far_pitch else None
        sensed = sensed.at(plane, state.window)
        empty = None if zero is None else self._zero_field(zero, plane, state.window)
        amplitude, wrapped = polar(sensed.field * empty.conjugate if empty else sensed.field)
        fields: list[Sensed | ZeroField] = [sensed, empty] if empty else [sensed]
        for each in fields:
            if (missing := each.missing) is not None:
                amplitude[missing] = wrapped[missing] = np.nan
            evidence.add_stray(work, each.spill)
        evidence.leave(work, sensed.field, sensed.optics, sensed.band(), empty)
        work.scratch.update({AMPLITUDE: amplitude, NOISE: np.asarray(sensed.noise, np.float32)})
        work.result.arrays.update(amplitude=amplitude, wrapped=wrapped)
        info.update({"pixel_um": far_pitch} if far_pitch else {"pitch_px": sensed.pitch})
        if plane and (plane.distance_um or self.settings.refocus_um):
            info["refocus_um"] = plane.distance_um

    @property
    def finds_its_grid(self) -> bool:
        """Whether the sensed field's middle and size come from a search."""
        return False

    def _window(self, state: _State, sensed: Sensed, plane: Plane, zero: Hashable | None) -> Window:
        ahead = plane.distance_um * self.settings.given_sign > 0
        if state.window and ahead == state.window_ahead:
            return state.window
        if zero is not None and state.reference is not None:  # a passing shadow then moves nothing
            sensed = self._signed(self.sense_zero(zero))
        picture, state.window_ahead = sensed.at(plane), ahead
        return picture.object_window() if self.finds_its_grid else whole(picture.field)

    def _signed(self, sensed: Sensed) -> Sensed:
        return sensed.negated() if self.settings.given_sign < 0 else sensed

    def _zero_at(self, zero: Hashable, plane: Plane | None, window: Window | None) -> ZeroField:
        return self._signed(self.sense_zero(zero)).at(plane, window).as_zero()

    def _distance(self, work: Work, state: _State, sensed: Sensed, zero: Hashable | None) -> float:
        asked, span = self.settings.refocus_um, self.settings.focus_range_um
        last = state.focus_um
        if last is None:
            last, state.find_focus = (
                (0, True) if isinstance(asked, str) else (asked, state.find_focus)
            )
        state.frames_to_follow -= asked == "follow"
        following = state.frames_to_follow < 0
        state.find_focus |= following and state.focus_unknown
        if (state.find_focus or following) and (plane := self.settings.plane(0)):
            # A background holds the optics' own dust, where a reference may hold the sample.
            scene = self._scene(sensed, plane, zero if state.reference is None else None, state)
            if state.find_focus:
                state.chasing = False
                found = find_focus(scene, span)
                state.focus_unknown, last = found is None, last if found is None else found
                state.window = state.window if found is None else None
            else:
                found, there = follow_focus(scene, last)
                found, state.chasing = float(np.clip(found, *span)) if span else found, not there
                last = found if abs(found - last) > _STEADY * scene.depth_um(last) else last
            wait = _SEARCH_EVERY if state.focus_unknown else _FOLLOW_EVERY
            state.focus_um, state.frames_to_follow = last, wait - 1
        state.find_focus = False
        if state.focus_unknown or (state.chasing and asked == "follow"):
            work.result.flags.add(NO_FOCUS.name)
        return last

    def _scene(self, sensed: Sensed, plane: Plane, zero: Hashable | None, state: _State) -> Scene:
        if state.find_focus:
            state.rough = sensed.is_rough
        if zero is not None and not state.rough:
            empty = self._zero_field(zero, None, None)
            usual, power = empty.amplitude.mean(), np.square(empty.amplitude)
            evenly = usual * empty.amplitude / (power + np.square(_DIM * usual))
            optics = sensed.optics._replace(noise=sensed.optics.noise * 2**0.5)
            sensed = replace(sensed, field=sensed.field * empty.conjugate * evenly, optics=optics)
        return sensed.scene(plane, state.rough)

    def reconfigure(self, state: _State, change: Change) -> _State:
        if change.changed & _OPTICS or "refocus_um" in change.stated:
            state.focus_um, state.focus_unknown = None, False
        if change.changed & _OPTICS:
            state.window = None  # these settings then give the picture that a new run would
        return super().reconfigure(state, change)

    def obey(self, command: str, state: _State) -> None:
        if command != FIND_FOCUS.name:
            return super().obey(command, state)
        if not self.settings.plane(0):
            raise FringelineError("find_focus needs wavelength_nm and pixel_um.")
        state.find_focus = True

    def outstanding(self, state: _State) -> list[str]:
        return [FIND_FOCUS.name] * state.find_focus + super().outstanding(state)

    def carry_over(self, state: _State, heir: bool) -> _State:
        kept = super().carry_over(state, heir)
        if kept is not state and not state.focus_unknown:
            kept.focus_um, kept.rough, kept.find_focus = (
                state.focus_um,
                state.rough,
                state.find_focus,
            )
        return kept

    def warm_up(self, shape: Shape) -> None:
        if self.settings.refocus_um and (plane := self.settings.plane(1e-3)):
            sensed = Sensed(phasor(np.zeros((16, 16))), Optics(), 0.0)
            sensed.at(plane)
            sensed.scene(plane, rough=False).blur(0)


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
