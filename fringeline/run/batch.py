"""Run a pipeline over files and recordings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from fringeline.acquire.files import Origin, Stack
from fringeline.common.errors import FringelineError
from fringeline.common.messages import Frame, Stamp
from fringeline.engine.network import Network
from fringeline.pipeline.core import Pipeline
from fringeline.pipeline.modes import Stages
from fringeline.pipeline.settings import Settings
from fringeline.pipeline.stage import Work, run_stages
from fringeline.run.replay import annotate, replay
from fringeline.store.recording.format import Entry, Snapshot
from fringeline.store.recording.reader import Recording

_DEFAULTS = Settings().model_dump()


@dataclass
class Job:
    """A frame that has been through the first stages, and what is to be done with it."""

    frame: Frame
    work: Work
    settings: Settings
    network: Network | None
    stages: Stages
    snapshot: Snapshot | None

    def finish(self) -> Entry:
        run_stages(self.stages.last, self.work)
        return Entry(self.frame, self.work.result, self.snapshot)


def begin_all(
    pipeline: Pipeline, sources: Sequence[Stack | Recording], given: dict[str, Any]
) -> Iterator[Job]:
    """Each source is a stream of its own. `given` overrides the settings that a recording has."""
    for source in sources:
        frames = (
            replay(pipeline, source, given)
            if isinstance(source, Recording)
            else _read(pipeline, source, given)
        )
        for frame, origin, altered in frames:
            snapshot = pipeline.snapshot() if altered else None
            try:
                work = pipeline.begin(frame, origin.pixel_um)
            except FringelineError as error:
                where = f"{origin.file}, frame {origin.index}" if len(source) > 1 else origin.file
                raise FringelineError(f"{where}: {error}") from error
            annotate(frame, work.result)
            work.result.info.update(file=origin.file, file_frame=origin.index)
            yield Job(frame, work, pipeline.settings, pipeline.network, pipeline.stages, snapshot)


def finish_here(jobs: Iterable[Job]) -> Iterator[Entry]:
    for job in jobs:
        run_stages(job.stages.middle, job.work)
        yield job.finish()


def _read(
    pipeline: Pipeline, stack: Stack, given: dict[str, Any]
) -> Iterator[tuple[Frame, Origin, bool]]:
    if given.get("reference") == "first" and len(stack) == 1:
        raise FringelineError(
            f"{stack.name} is one frame, which would be its own reference."
            " Give a folder, a stack or numbered files, or use --background."
        )
    pipeline.reset()  # unfinished frames may still need the old state as it is
    if pipeline.settings != Settings.parse(given):
        pipeline.configure(**_DEFAULTS | given)
        pipeline.reset()
    for index, (pixels, origin) in enumerate(zip(stack, stack.origins(), strict=False)):
        yield Frame(pixels, Stamp(stack.name, index)), origin, index == 0
