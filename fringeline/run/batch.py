"""Run a pipeline over files and recordings."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from fringeline.acquire.files import Stack
from fringeline.common.errors import FringelineError
from fringeline.common.messages import Frame, Stamp
from fringeline.engine.base import Unavailable
from fringeline.pipeline.core import Pipeline
from fringeline.pipeline.job import Job, Remote
from fringeline.run.replay import Feed, Replay, go_over_to
from fringeline.store.recording.format import Entry, Snapshot
from fringeline.store.recording.reader import Recording


def process_all(
    pipeline: Pipeline,
    sources: Sequence[Stack | Recording],
    given: dict[str, Any],
    remote: Remote | None = None,
) -> Iterator[Entry]:
    """Yield every frame with its result, in order.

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
    begun: deque[tuple[str, Snapshot | None]] = deque()

    def jobs() -> Iterator[Job]:
        for source in sources:
            for feed in (
                Replay(pipeline, source, given)
                if isinstance(source, Recording)
                else _read(pipeline, source, given)
            ):
                file, index = feed.origin.file, feed.origin.index
                where = f"{file}, frame {index}" if len(source) > 1 else file
                begun.append((where, pipeline.snapshot() if feed.altered else None))
                job = pipeline.job(feed.frame)
                job.work.pixel_um = feed.origin.pixel_um
                job.work.result.flags |= feed.flags
                job.work.result.info.update(file=file, file_frame=index)
                if feed.warnings:
                    job.work.result.info["warnings"] = list(feed.warnings)
                yield job

    for job in pipeline.run(jobs(), "archive", remote):
        where, snapshot = begun.popleft()
        try:
            result = job.outcome()
        except Unavailable:
            raise
        except FringelineError as error:
            raise FringelineError(f"{where}: {error}") from error
        yield Entry(job.frame, result or replace(job.work.result, arrays={}), snapshot)


def _read(pipeline: Pipeline, stack: Stack, given: dict[str, Any]) -> Iterator[Feed]:
    if given.get("reference") == "first" and len(stack) == 1:
        raise FringelineError(
            f"{stack.name} is one frame, which would be its own reference."
            " Give a folder, a stack or numbered files, or use --background."
        )
    pipeline.reset()
    go_over_to(pipeline, given)
    for index, (pixels, origin) in enumerate(zip(stack, stack.origins(), strict=False)):
        yield Feed(Frame(pixels, Stamp(stack.name, index)), origin, altered=index == 0)
