"""Run a pipeline over files and recordings."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fringeline.acquire.files import Origin, Stack
from fringeline.acquire.files.gaps import sequence_numbers
from fringeline.common.errors import FringelineError
from fringeline.common.messages import Frame, Result, Stamp
from fringeline.engine.base import Unavailable
from fringeline.pipeline.core import Pipeline
from fringeline.pipeline.job import Job, Remote
from fringeline.run.replay import Feed, Replay, go_over_to
from fringeline.run.snapshotter import Snapshotter
from fringeline.store.recording.format import Choices, Entry, Snapshot
from fringeline.store.recording.reader import Recording, is_recording

log = logging.getLogger(__name__)
_STORED_BSCAN_UM = "raw_bscan_um"  # in `info`: the distance between frames that their file states


def process_all(
    pipeline: Pipeline,
    sources: Sequence[Stack | Recording],
    given: dict[str, Any],
    remote: Remote | None = None,
) -> Iterator[Entry]:
    """Yield every frame with its result, in order, and the snapshots that a recording would need.

    Parameters
    ----------
    pipeline
        Takes each source's settings in turn.
    sources
        Each is a stream of its own, or a recording of streams.
    given
        The settings for files. They also override those that a recording has.
    remote
        Where to run the stages that have no state; by default here.
    """
    for source in sources:
        if isinstance(source, Recording):
            source.need_raw()
    begun: deque[tuple[str, Snapshot | None, int]] = deque()
    snapshotter = Snapshotter(pipeline, Choices.of(pipeline.describe()))

    def jobs() -> Iterator[Job]:
        for source in sources:
            for feed in (
                Replay(pipeline, source, given)
                if isinstance(source, Recording)
                else _read(pipeline, source, given)
            ):
                file, index = feed.origin.file, feed.origin.index
                where = f"{file}, frame {index}" if len(source) > 1 else file
                snapshot = snapshotter.before(feed.frame.stamp, feed.altered)
                begun.append((where, snapshot, feed.skipped))
                snapshotter.follow(job := pipeline.job(feed.frame))
                job.work.pixel_um = feed.origin.pixel_um
                job.work.result.flags |= feed.flags
                job.work.result.info.update(file=file, file_frame=index)
                if apart := _bscan_um(source, feed.origin):
                    job.work.result.info[_STORED_BSCAN_UM] = apart
                if feed.warnings:
                    job.work.result.info["warnings"] = list(feed.warnings)
                yield job

    for job in pipeline.run(jobs(), "archive", remote):
        where, snapshot, skipped = begun.popleft()
        try:
            result = job.outcome()
        except Unavailable:
            raise
        except FringelineError as error:
            raise FringelineError(f"{where}: {error}") from error
        if result:
            _note_distance(result, job.work.sets.size)
        yield Entry(job.frame, result or replace(job.work.result, arrays={}), snapshot, skipped)


def _bscan_um(source: Stack | Recording, origin: Origin) -> float | None:
    if isinstance(source, Recording):
        return source.line(origin.index).info.get(_STORED_BSCAN_UM)
    return origin.bscan_um


def _note_distance(result: Result, frames_in_set: int) -> None:
    """Give a volume its file's distance between B-scans, unless a setting gave one."""
    volume, apart = result.info.get("volume"), result.info.get(_STORED_BSCAN_UM)
    if volume and apart and not volume.get("bscan_um"):
        result.info["volume"] = volume | {"bscan_um": apart * frames_in_set}


def frames_kept(pipeline: Pipeline, output: Path, processed: int) -> int:
    """Return how many of the processed frames a finished output has."""
    if "record" not in pipeline.describe():
        return processed
    if is_recording(output):
        return len(Recording(output))
    log.warning("%s has every result, since the record settings are only for a .zarr.", output)
    return processed


def _read(pipeline: Pipeline, stack: Stack, given: dict[str, Any]) -> Iterator[Feed]:
    if given.get("reference") == "first" and len(stack) == 1:
        raise FringelineError(
            f"{stack.name} is one frame, which would be its own reference."
            " Give a folder, a stack or numbered files, or use --background."
        )
    pipeline.reset()
    go_over_to(pipeline, given)
    numbers: Sequence[int] = range(len(stack))
    sets, slices = pipeline.plan.sets, pipeline.describe()["settings"].get("bscans_per_volume")
    if cycle := sets.size if sets.size > 1 else slices:  # a missing file must shift nothing
        numbers = sequence_numbers([origin.file for origin in stack.origins()], cycle)
        if left := (sets.place(numbers[-1])[1] + 1) % sets.size:
            log.warning("%s ends with %d of a set's %d frames.", stack.name, left, sets.size)
    for number, pixels, origin in zip(numbers, stack, stack.origins(), strict=False):
        yield Feed(Frame(pixels, Stamp(stack.name, number)), origin, altered=number == 0)
