"""Take a pipeline through the states and settings that a recording went through."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from fringeline.acquire.files import Origin
from fringeline.common.errors import FringelineError
from fringeline.common.messages import Frame, Result
from fringeline.common.text import storable
from fringeline.engine.model import shipped_models
from fringeline.pipeline.core import Pipeline
from fringeline.pipeline.settings import Settings
from fringeline.pipeline.state_file import load_state
from fringeline.store.recording.format import Snapshot
from fringeline.store.recording.reader import Recording

log = logging.getLogger(__name__)
_DEFAULTS = Settings().model_dump()
# Flags that tell what happened to the stream. The stages raise all others again by themselves.
_STREAM_FLAGS = {"stream_restarted", "recording_gap", "recording_failed"}
_UNSURE = "Something before this frame is lost, so its zero or its settings may not be as recorded."


@dataclass(frozen=True, eq=False)
class _Replayed(Frame):
    """A recorded frame, with what its result must say besides what the stages find."""

    flags: frozenset[str] = frozenset()
    warnings: tuple[str, ...] = ()


def recorded_settings(snapshot: Snapshot, files: dict[str, Path]) -> dict[str, Any]:
    """Files are the recording's own copies. The back end is this machine's to choose."""
    settings = {
        k: v
        for k, v in snapshot.about["settings"].items()
        if k not in ("backend", "background", "calibration")
    }
    if settings.get("denoise") not in (None, "none", "sincos", *shipped_models()):
        del settings["denoise"]
    if snapshot.about["precision"] == "fp32":
        settings["precision"] = "fp32"
    try:
        Settings.parse(settings)
    except FringelineError as error:
        raise FringelineError(
            f"The recording's settings are damaged, or come from a later release. {error}"
        ) from error
    return settings | {name: str(path) for name, path in files.items()}


def replay(
    pipeline: Pipeline, recording: Recording, given: dict[str, Any]
) -> Iterator[tuple[Frame, Origin, bool]]:
    """Yield each intact frame, with the pipeline made ready for it.

    Parameters
    ----------
    pipeline
        Takes the recorded settings and states.
    recording
        The frames to replay.
    given
        Settings that override the recorded ones.

    Yields
    ------
    frame : Frame
        Pass it to `annotate` together with its result.
    origin : Origin
        The frame's place in the recording, and its scale, which may have come from a file.
    altered : bool
        Whether the pipeline's settings or state were set just before this frame.
    """
    if recording.about["mode"] not in (None, pipeline.mode):
        raise FringelineError(
            f"{recording.folder} was recorded in the mode {recording.about['mode']}."
        )
    expected, told, unsure, other_model = 0, 0, False, None
    # One frame is read ahead, so that the last intact one can tell of losses after it.
    for current, _ in pairwise(chain(recording.intact_frames(), [None])):
        assert current is not None
        place, frame = current
        altered, flags = False, set[str]()
        for passed in range(expected, place + 1):  # lost frames may have changed the settings
            line = recording.line(passed)
            unsure |= recording.follows_gap(passed)
            if line.snapshot is not None or passed == 0:
                snapshot, files = recording.snapshot(line.snapshot or 0)
                unsure = not _restore(pipeline, recording, snapshot, files, given)
                unsure |= line.snapshot is None
                difference = _other_model(snapshot.about, pipeline.describe())
                if difference and difference != other_model:
                    log.warning("%s: %s", recording.folder, difference)
                altered, other_model = True, difference
            unsure |= line.lost or passed < place
            flags |= _STREAM_FLAGS.intersection(line.flags)
        warnings = [f"{recording.folder} is damaged. {loss}" for loss in recording.damage[told:]]
        warnings += filter(None, [other_model, _UNSURE if unsure else None])
        expected, told = place + 1, len(recording.damage)
        scale = line.info.get("raw_pixel_um")
        origin = Origin(storable(str(recording.folder)), place, scale and (scale[0], scale[1]))
        yield (
            _Replayed(frame.pixels, frame.stamp, frozenset(flags), tuple(warnings)),
            origin,
            altered,
        )


def annotate(frame: Frame, result: Result) -> None:
    """Give a replayed frame's result the stream's recorded flags, and the replay's warnings."""
    if isinstance(frame, _Replayed):
        result.flags |= frame.flags
        if frame.warnings:
            result.info["warnings"] = list(frame.warnings)


def _restore(
    pipeline: Pipeline,
    recording: Recording,
    snapshot: Snapshot,
    files: dict[str, Path],
    given: dict[str, Any],
) -> bool:
    """Give the pipeline a snapshot's settings and state, and return whether nothing was lost."""
    recorded = recorded_settings(snapshot, files)
    pipeline.reset()  # unfinished frames may still need the old state as it is
    pipeline.configure(**_DEFAULTS | recorded | given)
    try:
        pipeline.state = load_state(snapshot.state)
    except FringelineError as error:
        if snapshot.state:  # otherwise the reader has reported it
            recording.report(str(error))
        pipeline.reset()
        return False
    before = Settings.parse(recorded)
    changed = (k for k in given if getattr(pipeline.settings, k) != getattr(before, k))
    pipeline.state.forget(changed, pipeline.settings)
    return snapshot.whole


def _other_model(recorded: dict[str, Any], now: dict[str, Any]) -> str | None:
    """Return a sentence if the weights differ. Names do not tell, since a release may retrain."""
    old, new = (about["model"] or {} for about in (recorded, now))
    if old.get("sha256") == new.get("sha256"):
        return None
    then, here = (f"{m['name']} ({m['sha256'][:12]})" if m else "no network" for m in (old, new))
    return f"Recorded with other weights, so results differ: the model was {then}, and is {here}."
