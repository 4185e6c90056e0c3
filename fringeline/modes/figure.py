"""The stages that give a surface's figure: its pupil, and the Zernike terms over it."""

from itertools import pairwise
from typing import Annotated

import numpy as np
from scipy import ndimage

from fringeline.common.arrays import Mask, Shape
from fringeline.common.errors import FringelineError
from fringeline.common.layout import TRUSTED, Flag, Output
from fringeline.measure.pieces import join_pieces, reach_rim
from fringeline.measure.pupil import Pupil, find_pupil
from fringeline.measure.zernike import MOST_TERMS, ZernikeFit, fit_zernike
from fringeline.modes.denoising import UnwrapSettings
from fringeline.modes.evidence import judge_light
from fringeline.modes.places import Coordinate
from fringeline.modes.units import UnitSettings
from fringeline.pipeline.settings import SEVERAL, Settings, setting
from fringeline.pipeline.stage import OrderedStage, Stage, State, Work
from fringeline.unwrap.light import Light
from fringeline.unwrap.parts import CUT_OFF

FIGURE = Output(name="figure", unit="waves")
NO_PUPIL = Flag(name="pupil_unknown", text="No round pupil was found: give pupil")
DOUBTFUL = Flag(name="figure_doubtful", text="Much of the pupil is not trusted, and was not fitted")
_PUPIL = "pupil"  # in a frame's scratch: the fields of the one that was found
_WHOLE = 0.9  # the fitted share under which a figure is flagged; vanes and dust take less
_MOVED = 0.005  # of the pupil's area, by which the light may come to differ from it
_RIM_PX = 3  # trust ends up to this far inside the edge of the light
_SURE_RAD = 0.15  # the uncertainty up to which a pixel at the rim is used
_EDGE = 0.75  # across a rim, the amplitude falls to this share of what its trend inside leads to


class PupilSettings(Settings):
    zernike: int | None = setting(
        None, "Fit this many Zernike terms, such as 37, in Noll's order.", ge=1, le=MOST_TERMS
    )
    pupil: Annotated[tuple[Coordinate, ...] | None, SEVERAL] = setting(
        None,
        "Its centre's x and y, its radius and any inner radius. Found by itself if not given.",
        min_length=3,
        max_length=4,
        when=["zernike"],
    )


class FigureSettings(PupilSettings, UnitSettings, UnwrapSettings):
    zernike_remove: Annotated[tuple[int, ...], SEVERAL] = setting(
        (1, 2, 3),
        "The terms to take out of the figure. 1 is piston, 2 and 3 tilt, and 4 defocus.",
        when=["zernike"],
    )

    def check(self) -> None:
        super().check()
        self.need_unwrapping("zernike", self.zernike)
        if self.zernike and not all(1 <= term <= self.zernike for term in self.zernike_remove):
            raise FringelineError(f"zernike_remove takes fitted terms, from 1 to {self.zernike}.")
        if self.pupil and not 0 <= sum(self.pupil[3:]) < self.pupil[2]:
            raise FringelineError("A pupil's radius must be over 0, and over its inner radius.")


def _pitch(work: Work) -> tuple[float, float]:
    """Return the result's pitch in the pixels in which places are given."""
    return work.result.info.get("pitch_px") or (1, 1)


def _aspect(work: Work) -> float:
    down, across = work.result.info.get("pixel_um") or _pitch(work)
    return down / across


def _usable(work: Work) -> Mask:
    """Return the pixels that are trusted, or would be if their whole turns were known."""
    confidence = work.result["confidence"]
    return np.asarray((confidence > TRUSTED) | (confidence == CUT_OFF))


class HeldPupil(State):
    pupil: Pupil | None = None
    shape: Shape = 0, 0
    apart_px: int = 0  # by which the trusted pixels differed from it, when it was found


class FindPupil(OrderedStage[HeldPupil]):
    """A pupil is held until the light has moved, so that its jitter stays out of the terms."""

    name = "pupil"
    settings: PupilSettings
    flags = (NO_PUPIL,)

    @classmethod
    def runs(cls, settings: PupilSettings) -> bool:
        return bool(settings.zernike and not settings.pupil)

    def new_state(self) -> HeldPupil:
        return HeldPupil()

    def advance(self, work: Work, state: HeldPupil) -> None:
        lit = usable = _usable(work)
        if not self._holds(state, usable):
            if light := judge_light(work):
                lit = light.lit & ndimage.maximum_filter(usable, 2 * _RIM_PX + 1)
            found = find_pupil(lit, (_aspect(work), 1))
            if found and light and not _is_edge(found, light):
                found = None
            if not (found and state.pupil and _alike(found, state.pupil, lit.shape)):
                state.pupil = found
            state.shape = lit.shape
            state.apart_px = _apart(state.pupil, usable) if state.pupil else 0
        if found := state.pupil:
            fields = *found.centre, found.radius, found.inner_radius
            work.scratch[_PUPIL] = np.array(fields)
        else:
            work.result.flags.add(NO_PUPIL.name)

    @staticmethod
    def _holds(state: HeldPupil, lit: Mask) -> bool:
        if not state.pupil or state.shape != lit.shape:
            return False
        area = np.pi * state.pupil.radius**2 / state.pupil.aspect
        return abs(_apart(state.pupil, lit) - state.apart_px) < _MOVED * area


def _is_edge(pupil: Pupil, light: Light) -> bool:
    """Return whether the light ends at a pupil's rim, and does not just fade into the noise."""
    reach, shape = _RIM_PX * light.optics.resolution, light.amplitude.shape
    radii = (max(pupil.radius + k * reach, 1) for k in (-2, -1, 0, 1))
    discs = (Pupil(pupil.centre, radius, 0, pupil.aspect).mask(shape) for radius in radii)
    rings = [light.amplitude[outer & ~inner] for inner, outer in pairwise(discs)]
    if not all(ring.size for ring in rings):
        return False
    deeper, inside, outside = (float(np.median(ring)) for ring in rings)
    return outside * deeper < _EDGE * inside**2


def _alike(one: Pupil, other: Pupil, shape: Shape) -> bool:
    inside = one.mask(shape)
    return bool(_apart(other, inside) < _MOVED * np.count_nonzero(inside))


def _apart(pupil: Pupil, lit: Mask) -> int:
    return int(np.count_nonzero(pupil.mask(lit.shape) != lit))


class FitFigure(Stage):
    name = "figure"
    settings: FigureSettings
    outputs = (FIGURE,)
    flags = (DOUBTFUL,)

    @classmethod
    def runs(cls, settings: FigureSettings) -> bool:
        return bool(settings.zernike)

    def numbers(self) -> tuple[str, ...]:
        terms = (f"z{term + 1}_waves" for term in range(self.settings.zernike or 0))
        return tuple(f"figure.{name}" for name in ("coverage", "pv_waves", "rms_waves", *terms))

    def warm_up(self, shape: Shape) -> None:
        fit_zernike(np.zeros((16, 16)), Pupil((8, 8), 7), terms=3)

    def _pupil(self, work: Work) -> Pupil | None:
        """Return the pupil on the result's grid, and say where it lies as the setting would."""
        down, across = _pitch(work)
        if given := self.settings.pupil:
            x, y, radius, inner = *given[:3], sum(given[3:])
            fields = (y - 0.5) / down, (x - 0.5) / across, radius / across, inner / across
        elif _PUPIL in work.scratch:
            fields = work.scratch[_PUPIL].tolist()
        else:
            return None
        row, column, radius, inner = fields
        place = column * across + 0.5, row * down + 0.5, radius * across, inner * across
        work.result.info["pupil"] = place
        return Pupil((row, column), radius, inner, _aspect(work))

    def _fit(self, work: Work, pupil: Pupil) -> ZernikeFit | None:
        phase, trusted = work.result["unwrapped"], work.result["confidence"] > TRUSTED
        phase, valid = join_pieces(phase, _usable(work), pupil) or (phase, trusted)
        sure = work.result["uncertainty"] < _SURE_RAD
        if light := judge_light(work):
            sure &= light.amplitude > light.peaks / 2
        phase, valid = reach_rim(phase, valid, sure)
        settings, waves = self.settings, phase * np.float32(self.settings.waves_per_rad)
        assert settings.zernike
        return fit_zernike(waves, pupil, valid, settings.zernike, settings.zernike_remove)

    def __call__(self, work: Work) -> None:
        result, names, pupil = work.result, self.numbers(), self._pupil(work)
        fit = self._fit(work, pupil) if pupil else None
        if pupil and not (fit and fit.coverage >= _WHOLE):
            result.flags.add(DOUBTFUL.name)
        values = [np.nan] * len(names)
        if fit:
            values = [fit.coverage, fit.peak_to_valley, fit.rms, *fit.coefficients.tolist()]
        result.numbers.update(zip(names, values, strict=True))
        result.arrays[FIGURE.name] = fit.figure if fit else FIGURE.filled(result["wrapped"].shape)
