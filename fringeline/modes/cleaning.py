"""The stages that take out of a B-scan what can be shown not to be the sample."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

from fringeline.common.arrays import Float, Mask, Shape
from fringeline.common.errors import FringelineError
from fringeline.modes.scans import CHANGED, LEVEL, form_of
from fringeline.modes.shared import Frequency
from fringeline.pipeline.settings import Settings, setting
from fringeline.pipeline.stage import Change, OrderedStage, State, Work
from fringeline.preprocess.oct.air import SMALLEST_SIDE, Survey
from fringeline.preprocess.oct.blocks import subtract_blocks, subtract_columns
from fringeline.preprocess.oct.form import ScanForm
from fringeline.preprocess.oct.notch import find_patterns, notch, remove_patterns
from fringeline.preprocess.oct.running import edges_of_runs, row_sums
from fringeline.preprocess.oct.streaks import find_streaks
from fringeline.preprocess.oct.stripes import BlockHistory, find_stripes, known_stripes

SEARCH_EVERY = 128  # frames: under 1% of them pay for the search


def as_ranges(chosen: Mask) -> tuple[list[int], ...]:
    """Return the first and the last index of each run of true values."""
    return tuple([first, end - 1] for first, end in edges_of_runs(chosen).tolist())


def _replace_level(work: Work, level: Float) -> None:
    work.scratch.update({LEVEL: level, CHANGED: np.array(True)})


def _flat_as_pairs(value: Any) -> Any:
    """The command line gives one flat list, and so may a user with one frequency."""
    if isinstance(value, list | tuple) and all(isinstance(v, str | int | float) for v in value):
        return [value[at : at + 2] for at in range(0, len(value), 2)]
    return value


class NotchSettings(Settings):
    notch: Literal["auto", "none"] = setting("auto", "Search for periodic patterns to remove.")
    notch_frequencies: Annotated[
        list[tuple[Frequency, Frequency]], BeforeValidator(_flat_as_pairs)
    ] = setting(
        [], "Notch these (row, column) frequencies, in cycles per pixel, and search for none."
    )

    def check(self) -> None:
        if (0, 0) in self.notch_frequencies:
            raise FringelineError("A notch at (0, 0) would take out the picture itself.")


class Patterns(State):
    patterns: tuple[tuple[float, float], ...] = ()  # the frequencies to notch
    frames_to_search: int = 0


class Notch(OrderedStage[Patterns]):
    """Comes before the stripes, which would take a pattern out of the air and so hide it."""

    name = "notch"
    settings: NotchSettings

    def new_state(self) -> Patterns:
        return Patterns()

    def warm_up(self, shape: Shape) -> None:
        notch(np.zeros((SMALLEST_SIDE,) * 2, np.float32), [(0.25, 0.25)])

    def advance(self, work: Work, state: Patterns) -> None:
        level, form, given = work.scratch[LEVEL], form_of(work), self.settings.notch_frequencies
        if self.settings.notch == "auto" and not given and state.frames_to_search <= 0:
            state.patterns = tuple(find_patterns(level, form))
            # A blank frame has not shown that there is no pattern.
            state.frames_to_search = SEARCH_EVERY if form.speckle else 1
        state.frames_to_search -= 1
        frequencies = list(given or (state.patterns if form.speckle else ()))
        work.result.info["notched"] = tuple(map(list, frequencies))
        if given:
            _replace_level(work, form.level(notch(form.value(level.copy()), frequencies)))
        elif frequencies:
            _replace_level(work, remove_patterns(level, form, frequencies))


class StripeSettings(Settings):
    stripes: Literal["auto", "none"] = setting("auto", "Remove fixed-pattern stripes and streaks.")


class RecentScans(State):
    stack: BlockHistory | None = None  # of the level; it tells stripes from tissue
    zero: float | None = None  # of the scale that gave that level


class Stripes(OrderedStage[RecentScans]):
    name = "stripes"
    settings: StripeSettings
    blocked: Float | None = None  # a B-scan with the sample arm blocked

    def new_state(self) -> RecentScans:
        return RecentScans()

    def reconfigure(self, state: RecentScans, change: Change) -> RecentScans:
        return state

    def advance(self, work: Work, state: RecentScans) -> None:
        level, form = work.scratch[LEVEL], form_of(work)
        rows, streaked = (np.zeros(side, bool) for side in level.shape)
        if self.settings.stripes == "auto" and form.speckle and min(level.shape) >= SMALLEST_SIDE:
            survey = Survey.of(level, form)
            lines = self._lines(survey, form, state)
            columns, added = find_streaks(level, form, survey)
            rows[:], streaked[columns] = row_sums(np.abs(lines)) != 0, True
            if rows.any() or columns.size:
                level = subtract_blocks(level, lines * form.level_per_db)
                subtract_columns(level, columns, added)
                _replace_level(work, level)
        work.result.info.update(stripe_rows=as_ranges(rows), streak_columns=as_ranges(streaked))

    def warm_up(self, shape: Shape) -> None:
        """A streak leads to loops that other frames never reach."""
        level = np.random.default_rng(0).standard_normal((2 * SMALLEST_SIDE,) * 2, np.float32)
        level[:, SMALLEST_SIDE] += 3
        survey = Survey.of(level, ScanForm())
        level = subtract_blocks(level, 0 * survey.db)
        subtract_columns(level, *find_streaks(level, ScanForm(), survey))

    def _lines(self, survey: Survey, form: ScanForm, state: RecentScans) -> Float:
        per_db = np.float32(form.level_per_db)
        if self.blocked is not None:
            return known_stripes(survey, form.level(self.blocked) / per_db)
        earlier = state.stack if state.zero == form.zero else None
        state.stack, state.zero = BlockHistory.after(earlier, survey.db * per_db), form.zero
        return find_stripes(survey, state.stack.blocks / per_db)
