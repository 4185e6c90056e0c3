"""The stages that find out what a B-scan is, and that denoise it.

Between them, the scan's level and its form travel in the frame's scratch, which a cluster carries.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat, TypeAdapter

from fringeline.common.arrays import Float, Shape
from fringeline.common.errors import FrameError, FringelineError
from fringeline.common.layout import Output
from fringeline.engine.families import Fen2n
from fringeline.modes.shared import NON_FINITE, PixelSettings, note_scale
from fringeline.pipeline.settings import NetworkSettings, Settings, setting
from fringeline.pipeline.stage import OrderedStage, Stage, State, Work
from fringeline.preprocess.oct.blank import filled, find_absent, missing
from fringeline.preprocess.oct.form import ScanForm, Stated, measure_form
from fringeline.preprocess.oct.glance import Glance
from fringeline.preprocess.oct.levels import moved_to

_DENOISERS = "fen2n-fast", "fen2n", "none"
_MEASURE_EVERY = 128  # frames, if they do not change before
# In a frame's scratch: its level, whether that was cleaned, the pixels filled in, and its form.
LEVEL, CHANGED, ABSENT, _FORM = "level", "changed", "absent", "form"
FIELD = "field"  # there too, in a set of frames from spectra: the complex scan that `bscan` shows
_SINGLE, _SINGLE_HOLDS = "single form", "single form holds"
_AS_JSON = TypeAdapter(ScanForm)
# A form holds for many frames, and several stages read it.
_dumped, _parsed = lru_cache(16)(_AS_JSON.dump_json), lru_cache(16)(_AS_JSON.validate_json)


def scan_outputs(unit: str) -> tuple[Output, ...]:
    """Return the declarations of a B-scan's three arrays, which all have the first stage's unit."""
    return tuple(Output(name=name, unit=unit) for name in ("bscan", "cleaned", "denoised"))


def real(frame: np.ndarray, copy: bool = False) -> Float:
    """Return a frame in float32. Without `copy`, that may be the frame itself."""
    if frame.dtype.kind == "c":
        raise FrameError("OCT frames are real; take the magnitude of complex data, in dB.")
    with np.errstate(over="ignore"):
        return frame.astype(np.float32, order="C", copy=copy)


def finite(background: np.ndarray | None) -> Float | None:
    if background is None:
        return None
    if not np.isfinite(values := real(background, copy=True)).all():
        raise FringelineError("The background has values that are NaN or infinite.")
    return values


class ScanScale(PixelSettings):
    depth_um: float | None = setting(None, "The depth that one row of a B-scan spans.", gt=0)

    def note(
        self, work: Work, depth_um: float | None, pixel_um: float | None, of_raw: bool = True
    ) -> None:
        """Give the result its scale, from the settings or else from these sizes."""
        depth_um, pixel_um = self.depth_um or depth_um, self.pixel_um or pixel_um
        if depth_um:
            work.result.info["depth_um"] = depth_um
        elif pixel_um:
            work.result.info["ascan_um"] = pixel_um
        note_scale(work, (depth_um, pixel_um) if depth_um and pixel_um else None, of_raw)


class IndexSettings(Settings):
    refractive_index: float = setting(
        1.0, "The sample's group index, by which depths and speeds in it are divided.", ge=1, le=5
    )


class FormSettings(Settings):
    scan_scale: Literal["auto", "dB", "amplitude", "intensity", "gamma"] = setting(
        "auto", "The scale of the B-scans' values. dB stands for any logarithm."
    )
    black_level: float | None = setting(
        None, "The value to which all darker ones were clipped. One under the lowest means none."
    )
    blank_value: float | None = setting(
        None, "The value of padding. By default, any that reaches in from a border unchanged."
    )
    grain_px: tuple[PositiveFloat, PositiveFloat] | None = setting(
        None, "The speckle's axial and lateral size, as its autocorrelation's width at half height."
    )
    averaged: Literal["auto", "yes", "no"] = setting(
        "auto", "Whether most of the speckle was taken out before."
    )

    def stated(self) -> Stated:
        scale = None if self.scan_scale == "auto" else self.scan_scale
        averaged = None if self.averaged == "auto" else self.averaged == "yes"
        return Stated(scale, self.black_level, self.grain_px, averaged)


class KnownForm(State):
    form: ScanForm | None = None
    glance: Glance | None = None  # at the frame that it was measured on
    frames_to_measure: int = 0


def form_of(work: Work, single: bool = False) -> ScanForm:
    """Return the frame's form or, with `single`, that of one of the repeats whose mean it is."""
    key = _SINGLE if single and _SINGLE in work.scratch else _FORM
    return _parsed(work.scratch[key].tobytes())


def leave_single_form(work: Work, form: ScanForm, holds: bool) -> None:
    """Leave the form of one of a mean's repeats, and say whether it holds for the mean too.

    A still sample keeps its speckle. Only the air gets smoother, which would mislead `Examine`.
    """
    work.scratch[_SINGLE] = np.frombuffer(_dumped(form), np.uint8)
    work.scratch[_SINGLE_HOLDS] = np.array(holds)


class Examine(OrderedStage[KnownForm]):
    """Measures the scans' form at the start of a stream, now and then, and when they change."""

    name = "examine"
    settings: Settings

    def stated(self) -> tuple[Stated, float | None]:
        """Return what is known beforehand of the form, and of the padding's value."""
        return Stated("dB"), None

    def new_state(self) -> KnownForm:
        return KnownForm()

    def advance(self, work: Work, state: KnownForm) -> None:
        scan, (stated, blank_value) = work.result["bscan"], self.stated()
        absent = find_absent(scan, blank_value)
        known, blank = scan, 0
        if absent is not None:
            known, blank = np.where(absent, np.float32(np.nan), scan), int(absent.sum())
            work.scratch[ABSENT] = absent
        form, glance = state.form, state.glance
        if work.scratch.get(_SINGLE_HOLDS):
            form, state.frames_to_measure = form_of(work, single=True), 1
        elif not (
            form and glance and state.frames_to_measure and Glance.at(known, form).like(glance)
        ):
            form = state.form = measure_form(known, stated)
            state.glance, state.frames_to_measure = Glance.at(known, form), _MEASURE_EVERY
        state.frames_to_measure -= 1
        work.result.info.update(scan=dict(vars(form)), blank_fraction=blank / scan.size)
        work.scratch[_FORM] = np.frombuffer(_dumped(form), np.uint8)
        work.scratch[LEVEL] = form.level(scan if absent is None else filled(known))

    def warm_up(self, shape: Shape) -> None:
        filled(np.full((2, 2), np.nan, np.float32))


class ExamineAnyScale(Examine):
    settings: FormSettings

    def stated(self) -> tuple[Stated, float | None]:
        return self.settings.stated(), self.settings.blank_value


class DenoiseScanSettings(NetworkSettings):
    denoise_strength: float = setting(
        1.0, "The share of FEN2N's change that is made. 0 leaves the scan as cleaned.", ge=0, le=1
    )

    def check(self) -> None:
        if self.denoise == "sincos":
            raise FringelineError("sincos denoises phase; for OCT there are fen2n-fast and fen2n.")


class DenoiseScan(Stage):
    name = "denoise"
    settings: DenoiseScanSettings
    flags = (NON_FINITE,)
    choices: ClassVar[Mapping[str, tuple[str, ...]]] = {"denoise": _DENOISERS}

    @classmethod
    def model(cls, settings: DenoiseScanSettings) -> tuple[str, str] | None:
        name = settings.denoise or _DENOISERS[0]
        return None if name == "none" else (Fen2n.name, name)

    def __call__(self, work: Work) -> None:
        scan, level, form = work.result["bscan"], work.scratch[LEVEL], form_of(work)
        cleaned, strength = _cleaned(work, form), np.float32(self.settings.denoise_strength)
        if not (self.network and strength and form.speckle):
            denoised = cleaned.copy()
        elif (answer := Fen2n.apply(self.network, level, form)) is None:
            work.result.flags.add(NON_FINITE.name)
            denoised = np.full_like(cleaned, np.nan)
        else:
            denoised = answer if strength == 1 else cleaned + strength * (answer - cleaned)
        if form.zero is not None and form.zero < 0 <= np.fmin.reduce(scan, None):
            for image in (cleaned, denoised):  # light is not negative
                np.maximum(image, 0, out=image)
        if (absent := work.scratch.get(ABSENT)) is not None:
            kept = scan[absent]
            cleaned[absent] = denoised[absent] = np.where(missing(kept), np.float32(np.nan), kept)
        work.result.arrays.update(cleaned=cleaned, denoised=denoised)

    def warm_up(self, shape: Shape) -> None:
        if self.network:
            noise = np.random.default_rng(0).standard_normal(shape, np.float32)
            Fen2n.apply(self.network, noise, ScanForm(zero=0, black=1))


def _cleaned(work: Work, form: ScanForm) -> Float:
    """Return the cleaned scan on its own scale. Where nothing was removed, it is the very same."""
    scan, level = work.result["bscan"], work.scratch[LEVEL]
    if CHANGED not in work.scratch:
        return scan.copy()
    return level if form.zero is None else moved_to(scan, form.level(scan), level, form.zero)
