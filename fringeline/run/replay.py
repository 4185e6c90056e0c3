"""Take a pipeline through the states and settings that a recording went through."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from fringeline.acquire.files import Origin
from fringeline.common.errors import FringelineError
from fringeline.common.messages import Frame
from fringeline.common.text import storable
from fringeline.engine.model import shipped_models
from fringeline.pipeline import flags
from fringeline.pipeline.core import Pipeline
from fringeline.pipeline.mode import all_settings
from fringeline.pipeline.settings import RecordSettings
from fringeline.store.recording.format import Line, Snapshot
from fringeline.store.recording.reader import Recording

log = logging.getLogger(__name__)
_UNSURE = "Something before this frame is lost, so its zero or its settings may not be as recorded."
_UNSURE_AFTER_GAP = (
    "Frames before this one were not recorded, and the state that they left cannot be restored,"
    " so its zero and its whole turns may not be those of the live run."
)
_STAGES_AFTER_GAP = "Frames were left out, so stages of your own that remember earlier ones differ."


@dataclass(frozen=True)
class Feed:
    """A stored frame, with what its result must say besides what the stages find."""

    frame: Frame
    origin: Origin
    altered: bool  # the pipeline's settings or state were set just before it
    flags: frozenset[str] = frozenset()
    warnings: tuple[str, ...] = ()
    skipped: int = 0  # frames just before it that its recording left out


def go_over_to(pipeline: Pipeline, values: dict[str, Any]) -> None:
    """Give a pipeline these settings and otherwise the defaults; touch only what differs."""
    wanted = pipeline.plan.mode.parse(values)
    if differing := wanted.differing(pipeline.settings):
        pipeline.configure(**{name: getattr(wanted, name) for name in differing})


def recorded_settings(snapshot: Snapshot, files: dict[str, Path]) -> dict[str, Any]:
    """Return a snapshot's settings, with the recording's own copies of the files that they name."""
    local = "backend", *all_settings().paths()
    settings = {k: v for k, v in snapshot.about["settings"].items() if k not in local}
    if settings.get("denoise") not in (None, "none", "sincos", *shipped_models()):
        del settings["denoise"]
    if snapshot.about["model"] and snapshot.about["precision"] == "fp32":
        settings["precision"] = "fp32"
    try:
        all_settings().parse(settings)
    except FringelineError as error:
        raise FringelineError(
            f"The recording's settings are damaged, or come from a later release. {error}"
        ) from error
    return settings | {name: str(path) for name, path in files.items()}


class Replay:
    """Yields each intact frame of a recording, with the pipeline made ready for it.

    The settings in `given` override the recorded ones.
    """

    def __init__(self, pipeline: Pipeline, recording: Recording, given: dict[str, Any]) -> None:
        if recording.about["mode"] not in (None, pipeline.mode):
            raise FringelineError(
                f"{recording.folder} was recorded in the mode {recording.about['mode']}."
            )
        self._pipeline, self._recording, self._given = pipeline, recording, given
        self._difference: str | None = None
        self._told: set[str] = set()

    def __iter__(self) -> Iterator[Feed]:
        recording, expected, told, unsure, processed = self._recording, 0, 0, False, None
        self._pipeline.reset()
        has_stages, gaps = "stages" in self._pipeline.describe(), False
        # One frame is read ahead, so that the last intact one can tell of losses after it.
        for current, _ in pairwise(chain(recording.intact_frames(), [None])):
            assert current is not None
            place, frame = current
            altered, raised = False, set[str]()
            for passed in range(expected, place + 1):  # lost frames may have changed the settings
                line = recording.line(passed)
                unsure |= recording.follows_gap(passed)
                before, processed = processed, line.info.get("processed")
                gaps, unsure = gaps or line.skipped > 0, unsure or line.skipped > 0
                if line.snapshot is not None or passed == 0:
                    unrecorded = bool(before and processed and processed != before + 1)
                    unsure = self._restore(line, unsure or unrecorded) or line.snapshot is None
                    altered = True
                unsure |= line.lost or passed < place
                raised |= {flag.name for flag in flags.HISTORY}.intersection(line.flags)
            warnings = [
                f"{recording.folder} is damaged. {loss}" for loss in recording.damage[told:]
            ]
            warnings += filter(None, [self._difference])
            if unsure:
                by_choice = gaps and not recording.damage
                warnings.append(self._tell(_UNSURE_AFTER_GAP, place) if by_choice else _UNSURE)
            if gaps and has_stages:
                warnings.append(self._tell(_STAGES_AFTER_GAP, place))
            expected, told, scale = place + 1, len(recording.damage), line.info.get("raw_pixel_um")
            origin = Origin(storable(str(recording.folder)), place, scale and (scale[0], scale[1]))
            yield Feed(frame, origin, altered, frozenset(raised), tuple(warnings), line.skipped)

    def _tell(self, warning: str, place: int) -> str:
        """Log a warning at the first frame that has it, and return it."""
        if warning not in self._told:
            self._told.add(warning)
            log.warning("%s, frame %d: %s", self._recording.folder, place, warning)
        return warning

    def _restore(self, line: Line, after_loss: bool) -> bool:
        """Go on from a line's snapshot, and return whether the state may now be wrong."""
        pipeline, recording = self._pipeline, self._recording
        snapshot, files = recording.snapshot(line.snapshot or 0)
        recorded = recorded_settings(snapshot, files)
        go_over_to(pipeline, recorded | self._given)
        difference = _other_model(snapshot.about, pipeline.describe())
        if difference and difference != self._difference:
            log.warning("%s: %s", recording.folder, difference)
        self._difference = difference
        overridden = pipeline.settings.differing(all_settings().parse(recorded))
        overridden -= {"threads", *RecordSettings.model_fields}  # these change no result
        try:
            taken = pipeline.restore(line.stream, snapshot.state, overridden)
        except FringelineError as error:
            if snapshot.state:  # otherwise the reader has reported it
                recording.report(str(error))
            pipeline.reset()
            return True
        return not snapshot.whole or (after_loss and not taken)


def _other_model(recorded: dict[str, Any], now: dict[str, Any]) -> str | None:
    """Return a sentence if the weights differ. Names do not tell, since a release may retrain."""
    old, new = (about["model"] or {} for about in (recorded, now))
    if old.get("sha256") == new.get("sha256"):
        return None
    then, here = (f"{m['name']} ({m['sha256'][:12]})" if m else "no network" for m in (old, new))
    return f"Recorded with other weights, so results differ: the model was {then}, and is {here}."
