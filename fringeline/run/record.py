"""Record from a program."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from numpy.typing import ArrayLike

from fringeline.common.errors import FringelineError
from fringeline.common.messages import Frame, Result, Stamp
from fringeline.pipeline.core import Pipeline
from fringeline.run.snapshotter import Snapshotter
from fringeline.store.recording.format import RAW, Entry
from fringeline.store.recording.recorder import Recorder


@contextmanager
def record(
    pipeline: Pipeline, path: str | Path
) -> Iterator[Callable[[ArrayLike | Frame], Result | None]]:
    """Record frames and their results, as ``run --record`` does.

    The pipeline's settings `record_arrays`, `record_every`, `record_compression` and
    `record_around_alarm_s` say what is kept, as they stand when the recording starts. The pipeline
    may be changed between frames. Another thread writes, and no frame is missed: when the disk
    falls behind, a call waits.

    Parameters
    ----------
    pipeline
        Processes the frames.
    path
        The recording's .zarr folder, which must not exist.

    Yields
    ------
    callable
        Call it with each frame, in place of the pipeline. It returns what the pipeline would.

    Raises
    ------
    FringelineError
        If the folder cannot be made, an array's name is misspelt, or the disk fails. Frames that
        were written before stay intact.

    Examples
    --------
    >>> pipeline = Pipeline("phase", record_every=10, record_arrays=["unwrapped"])
    >>> with record(pipeline, "run.zarr") as process:  # doctest: +SKIP
    ...     for frame in frames:
    ...         result = process(frame)
    """
    try:
        recorder = Recorder(Path(path), pipeline.describe(), pipeline.plan.mode.layout)
    except FileExistsError as error:
        raise FringelineError(f"{path} exists, and a recording never replaces anything.") from error
    except OSError as error:
        raise FringelineError(f"Cannot write {path}: {error.strerror}.") from error
    try:
        yield _Recorded(pipeline, recorder)
    finally:
        recorder.close()
    if recorder.failure:
        raise FringelineError(recorder.failure)


class _Recorded:
    def __init__(self, pipeline: Pipeline, recorder: Recorder) -> None:
        self._pipeline, self._recorder = pipeline, recorder
        self._snapshotter = Snapshotter(pipeline, recorder.selector.choices)
        self._left_as: object = None

    def _condition(self) -> object:
        """Return what tells whether the caller has changed the pipeline between two frames."""
        replayable = self._recorder.selector.choices.keeps(RAW)
        return self._pipeline.snapshot() if replayable else self._pipeline.plan

    def __call__(self, frame: ArrayLike | Frame) -> Result | None:
        pipeline, recorder = self._pipeline, self._recorder
        if not recorder.has_room(wait=True) or recorder.closed:
            raise FringelineError(recorder.failure or f"The recording {recorder.folder} has ended.")
        stamp = frame.stamp if isinstance(frame, Frame) else Stamp()
        altered = pipeline.turn_to(stamp.stream) or self._condition() != self._left_as
        snapshot = self._snapshotter.before(stamp, altered)
        self._left_as = None  # after a refused frame, the next takes a snapshot of its own
        (job,) = pipeline.run([pipeline.job(frame)], "paced")
        if job.error:
            job.undo()
            raise job.error
        self._snapshotter.follow(job)
        self._left_as = self._condition()
        result = replace(job.work.result, arrays={}) if job.work.withheld else job.work.result
        entry = Entry(job.frame, result, snapshot)
        if recorder.selector.wants(result):  # the caller may change these while they wait
            own = deepcopy(result, {id(result.layout): result.layout})
            entry = Entry(Frame(job.frame.pixels.copy(), stamp), own, snapshot)
        recorder.add(entry)
        return job.outcome()
