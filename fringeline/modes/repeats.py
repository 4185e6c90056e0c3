"""The stages that average repeated B-scans of one place, and see flow in them."""

from itertools import pairwise
from typing import ClassVar

import numpy as np

from fringeline.common.arrays import Float, Shape
from fringeline.common.errors import FringelineError
from fringeline.common.layout import Flag, Output
from fringeline.common.messages import Sets
from fringeline.common.smoothing import known_mean
from fringeline.measure.noise_floor import find_floor
from fringeline.modes.scans import (
    ABSENT,
    FIELD,
    LEVEL,
    Examine,
    ExamineAnyScale,
    FormSettings,
    IndexSettings,
    form_of,
    leave_single_form,
)
from fringeline.modes.sets import MOST_IN_SET, SET_DROPPED, SET_NUMBER, Gathering, SetSettings
from fringeline.modes.sweeps import SweepSettings
from fringeline.modes.units import WavelengthSettings
from fringeline.pipeline.settings import setting
from fringeline.pipeline.stage import Change, OrderedStage, State, Work
from fringeline.preprocess.oct.flow import decorrelation, doppler
from fringeline.preprocess.oct.form import ScanForm
from fringeline.preprocess.oct.register import find_shift, moved_back
from fringeline.preprocess.oct.speckle import SPECKLE_DB, variance_of_mean

FLOW = Output(name="flow")
DOPPLER = Output(name="doppler", unit="rad", cyclic=True)
VELOCITY = Output(name="velocity_mm_s", unit="mm/s")
LEFT_OUT = Flag(name="repeat_left_out", text="A repeat moved too far, and was not averaged")
_SEARCHED = 2  # times the largest shift that is taken, so that a larger one is known for what it is
# Two scans of one place differ by under this much of their speckle, and of their structure.
_CHANCE, _CHANGED = 2.5, 0.03
_BOX = 9  # px a side, over which they are compared
_SAME_SPECKLE = 0.4  # the decorrelation under which a mean has nearly the speckle of one scan
_MOST_DB = 150  # over the scan's mean; float32 holds the square of such an amplitude
_NEPERS_PER_DB = float(np.log(10) / 20)  # of amplitude
_Shifts = tuple[tuple[float, float] | None, ...]
_REPEATED = "repeats", *range(2, MOST_IN_SET + 1)


class RepeatSettings(SetSettings):
    repeats: int = setting(
        1,
        "How many B-scans in a row are of one place. They give one result.",
        ge=1,
        le=MOST_IN_SET,
        fixed=True,
    )
    repeat_shift_px: int = setting(
        32, "A repeat that has moved further than this is left out.", ge=0, le=2048, when=_REPEATED
    )


class Repeated(State):
    scans: Gathering = Gathering()  # each as its moved values and amplitude, and the unmoved one
    fields: Gathering = Gathering()
    first: np.ndarray | None = None  # its level
    form: ScanForm | None = None  # and its form, by which the whole set is read
    per_db: float = 1.0  # of that level
    shifts: _Shifts = ()  # None for one that is left out


class _AnyScaleSettings(RepeatSettings, FormSettings):
    pass


class ExamineRepeat(ExamineAnyScale):
    """A single scan has other speckle than a set's mean, so each is examined."""

    name = "examine_repeat"
    settings: _AnyScaleSettings

    @classmethod
    def runs(cls, settings: RepeatSettings) -> bool:
        return Average.runs(settings)


class ExamineRepeatInDecibels(Examine):
    name = ExamineRepeat.name
    settings: RepeatSettings

    @classmethod
    def runs(cls, settings: RepeatSettings) -> bool:
        return Average.runs(settings)


class Average(OrderedStage[Repeated]):
    """Each repeat is registered as it comes, so that the last one has little left to do."""

    name = "repeats"
    settings: RepeatSettings
    outputs: ClassVar[tuple[Output, ...]] = (FLOW,)
    flags = SET_DROPPED, LEFT_OUT

    @classmethod
    def runs(cls, settings: RepeatSettings) -> bool:
        return settings.repeats > 1

    @classmethod
    def sets(cls, settings: RepeatSettings) -> Sets:
        return Sets(settings.repeats, settings.set_start)

    def new_state(self) -> Repeated:
        return Repeated()

    def carry_over(self, state: Repeated, heir: bool) -> Repeated:
        return Repeated(scans=state.scans.cut(heir), fields=state.fields.cut(heir))

    def reconfigure(self, state: Repeated, change: Change) -> Repeated:
        """Any setting may change the scans, so the set in hand is given up."""
        if not change.changed - {"threads"}:
            return state
        return self.carry_over(state, heir=bool(change.changed & {"repeats", "set_start"}))

    def warm_up(self, shape: Shape) -> None:
        find_shift(blank := np.zeros((16, 16), np.float32), blank, (1, 1))
        moved_back(blank, 0, 0)
        decorrelation([(blank, blank)], [(blank, blank)])

    def advance(self, work: Work, state: Repeated) -> None:
        result, sets = work.result, work.sets
        scan, level, absent = result["bscan"], work.scratch[LEVEL], work.scratch.pop(ABSENT, None)
        field, sequence = work.scratch.pop(FIELD, None), result.stamp.sequence
        place = len(state.scans.after(np.empty(0), sequence, sets).frames) - 1
        shift: tuple[float, float] | None = (0.0, 0.0)
        if place > 0:
            shift = self._shift(state, level := self._level(state, work))
        else:
            state.first, state.form, state.shifts = level, form_of(work), ()
            if result.layout.output("bscan").unit != "dB":  # a clear sample shows no speckle
                state.per_db = max(state.form.level_per_db, find_floor(level).spread / SPECKLE_DB)
        state.shifts += (shift,)
        planes = self._in_place(state, scan, level, absent, shift)
        state.scans = state.scans.after(planes, sequence, sets)
        if field is not None:  # each A-scan has a phase of its own, so none is mixed with the next
            rows, columns = shift or (0, 0)
            moved = moved_back(field, rows, round(columns))
            state.fields = state.fields.after(moved, sequence, sets)
        if len(state.scans.frames) < sets.size:
            return work.withhold()
        self._give(work, state)
        state.scans, state.fields = state.scans.handed_over(), state.fields.handed_over()
        state.first = None

    @staticmethod
    def _level(state: Repeated, work: Work) -> Float:
        """Return a repeat's level by the form of its set's first scan."""
        assert state.form
        own, level = form_of(work), work.scratch[LEVEL]
        return level if own.zero == state.form.zero else state.form.level(own.value(level.copy()))

    def _shift(self, state: Repeated, level: Float) -> tuple[float, float] | None:
        assert state.first is not None
        assert state.form
        most = self.settings.repeat_shift_px
        found = find_shift(state.first, level, (_SEARCHED * most,) * 2)
        rows, columns = found.rows, found.columns or 0.0
        if max(abs(rows), abs(columns)) > most + 0.5:
            return None
        back = moved_back(level, round(rows), round(columns))
        return (rows, columns) if _is_same_place(state.first, back, state.form) else None

    @staticmethod
    def _in_place(
        state: Repeated,
        scan: Float,
        level: Float,
        absent: np.ndarray | None,
        shift: tuple[float, float] | None,
    ) -> Float:
        assert state.first is not None
        if shift is None:
            return np.empty(0, np.float32)
        per_db, middle = state.per_db or 1, state.first[::8, ::8].mean()
        planes = np.empty((3, *scan.shape), np.float32)
        planes[0], amplitude = scan, np.subtract(level, middle, out=planes[2])
        amplitude *= np.float32(_NEPERS_PER_DB / per_db)
        most = _MOST_DB * _NEPERS_PER_DB
        np.exp(amplitude.clip(-most, most, out=amplitude), out=amplitude)
        if absent is not None:  # the first scan's padding is the result's
            planes[int(len(state.shifts) == 1) :, absent] = np.nan
        planes[1] = moved_back(amplitude, *shift)
        if any(shift):
            planes[0] = moved_back(planes[0], *shift)
        return planes

    def _give(self, work: Work, state: Repeated) -> None:
        result, frames = work.result, [each for each in state.scans.frames if each.size]
        result.arrays["bscan"] = _mean([each[0] for each in frames], frames[0][1])
        result.arrays[FLOW.name], bulk = FLOW.filled(frames[0][0].shape), None
        if len(frames) > 1:
            result.arrays[FLOW.name], bulk = decorrelation(
                *(list(pairwise(f[k] for f in frames)) for k in (1, 2))
            )
        result.info.update(shifts_px=state.shifts, bulk_decorrelation=bulk)
        assert state.form
        leave_single_form(work, state.form, holds=bulk is None or bulk < _SAME_SPECKLE)
        state.scans.tell(result)
        work.scratch[SET_NUMBER] = np.array(work.sets.place(state.scans.last or 0)[0])
        if len(frames) < len(state.shifts):
            result.flags.add(LEFT_OUT.name)


def _is_same_place(first: Float, other: Float, form: ScanForm) -> bool:
    """Return whether two levels differ, in boxes of several grains, by little more than speckle."""
    some = np.s_[_BOX // 2 :: _BOX, _BOX // 2 :: _BOX]
    difference = first - other
    apart = known_mean(difference, 1, 3)[some][np.isfinite(other[some])]
    if not apart.size:
        return True
    share = np.prod([variance_of_mean(grain, (1 / _BOX,) * _BOX) for grain in form.grain_px])
    allowed = _CHANCE * np.nanvar(difference[some]) * share + _CHANGED * first[some].var()
    return bool(apart.var() <= allowed)


def _mean(scans: list[Float], amplitude: Float) -> Float:
    """Return the mean on the scans' own scale. Where the first has no light, it stays as it is."""
    total, counts = scans[0].copy(), np.ones(scans[0].shape, np.float32)
    lit, darkest = np.isfinite(amplitude), np.fmin.reduce(scans[0], None)
    for scan in scans[1:]:
        known = lit & np.isfinite(scan)
        np.add(total, scan, out=total, where=known)
        counts += known
    return np.maximum(total / counts, darkest)  # cubics overshoot


class DopplerSettings(RepeatSettings, SweepSettings, WavelengthSettings, IndexSettings):
    repeat_interval_ms: float | None = setting(
        None,
        "The time from one repeat to the next. With it, results have a velocity.",
        gt=0,
        when=_REPEATED,
    )

    def check(self) -> None:
        if self.repeat_interval_ms and self.repeats <= self.apart:
            sweeps = " in a bidirectional scan" * self.bidirectional
            raise FringelineError(
                f"repeat_interval_ms needs {self.apart + 1} repeats or more{sweeps}."
            )

    @property
    def apart(self) -> int:
        """Of the repeats that are compared. Only sweeps of one way are evenly apart in time."""
        return 1 + self.bidirectional


class AverageWithDoppler(Average):
    settings: DopplerSettings
    outputs = FLOW, DOPPLER, VELOCITY

    def given(self) -> tuple[Output, ...]:
        return self.outputs if self.settings.repeat_interval_ms else self.outputs[:2]

    def admit(self, work: Work) -> None:
        if self.settings.repeat_interval_ms and not self._wavelength_nm(work):
            raise FringelineError("A velocity needs wavelength_nm, or a calibration that has it.")

    def warm_up(self, shape: Shape) -> None:
        super().warm_up(shape)
        doppler([(field := np.ones((8, 8), np.complex64), field)])

    def _wavelength_nm(self, work: Work) -> float:
        return self.settings.wavelength_nm or work.result.info.get("wavelength_nm", 0)

    def _give(self, work: Work, state: Repeated) -> None:
        super()._give(work, state)
        arrays, settings = work.result.arrays, self.settings
        fields, shifts, apart = state.fields.frames, state.shifts, settings.apart
        pairs = [
            (fields[k - apart], fields[k])
            for k in range(apart, len(fields))
            if shifts[k] and shifts[k - apart]
        ]
        arrays[DOPPLER.name] = doppler(pairs) if pairs else DOPPLER.filled(arrays["bscan"].shape)
        if interval_ms := settings.repeat_interval_ms:
            turn_nm = self._wavelength_nm(work) / (2 * settings.refractive_index)
            scale = turn_nm / (2 * np.pi) / (apart * interval_ms) / 1000
            arrays[VELOCITY.name] = arrays[DOPPLER.name] * np.float32(scale)
