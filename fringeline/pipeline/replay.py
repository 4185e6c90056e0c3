"""Take a pipeline through the states and settings that a recording went through."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fringeline.engine.model import shipped_models
from fringeline.errors import FringelineError
from fringeline.messages import Frame
from fringeline.pipeline.core import Pipeline
from fringeline.pipeline.settings import Settings
from fringeline.pipeline.state_file import load_state
from fringeline.recording.format import Snapshot
from fringeline.recording.reader import Recording

log = logging.getLogger(__name__)
_DEFAULTS = Settings().model_dump()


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
    return settings | {name: str(path) for name, path in files.items()}


def replay(
    pipeline: Pipeline, recording: Recording, given: dict[str, Any]
) -> Iterator[tuple[Frame, bool]]:
    if recording.about["mode"] != pipeline.mode:
        raise FringelineError(
            f"{recording.folder} was recorded in the mode {recording.about['mode']}."
        )
    for place in range(len(recording)):
        number = recording.line(place).snapshot
        if number is not None:
            snapshot, files = recording.snapshot(number)
            recorded = recorded_settings(snapshot, files)
            pipeline.reset()  # unfinished frames may still need the old state as it is
            pipeline.configure(**_DEFAULTS | recorded | given)
            pipeline.state = load_state(snapshot.state)
            before = Settings.parse(recorded)
            changed = (k for k in given if getattr(pipeline.settings, k) != getattr(before, k))
            pipeline.state.forget(changed, pipeline.settings)
            if "denoise" not in given and _hash(snapshot.about) != _hash(pipeline.describe()):
                log.warning(
                    "%s was recorded with other weights, so results differ.", recording.folder
                )
        yield recording.frame(place), number is not None


def _hash(about: dict[str, Any]) -> str | None:
    return about["model"] and about["model"]["sha256"]
