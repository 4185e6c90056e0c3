"""The one Pipeline behind live runs, batch runs, benchmarks and library calls."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import dropwhile
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError
from fringeline.common.messages import Frame, Result, Stamp, pixels_of
from fringeline.common.parallel import sharing
from fringeline.engine.network import Network
from fringeline.pipeline.executor import AHEAD, Executor, Supply, run_alone
from fringeline.pipeline.feeder import Feeder
from fringeline.pipeline.job import Job, Remote
from fringeline.pipeline.mode import mode_named
from fringeline.pipeline.plan import Plan
from fringeline.pipeline.precompile import help_if_cold
from fringeline.pipeline.settings import Settings
from fringeline.pipeline.stage import WARM_UP_SHAPE, Change, OrderedStage
from fringeline.pipeline.state_file import dump_state, load_state, same_states
from fringeline.pipeline.streams import Stream, Streams
from fringeline.pipeline.user_stages import UserStage, UserStages
from fringeline.store.recording.format import Snapshot


class Pipeline:
    """Turn a stream of frames into results. Use it from one thread at a time.

    Parameters
    ----------
    mode
        What the frames are: "holo", "phase", "steps", "oct" or "spectra".
    stages
        Your own functions. Each is given every result in order, read-only, and returns a dict of
        further 1-D or 2-D arrays and numbers, by name.
    reading
        How to read the background, if that is a file.
    **settings
        Any of the mode's settings. `background` may also be an array.

    Raises
    ------
    FringelineError
        If a setting is wrong, or a file or back end that it names cannot be used.

    Examples
    --------
    >>> def top(result):
    ...     return {"top": float(result["unwrapped"].max())}
    >>> with Pipeline("phase", stages=[top], denoise="none") as pipeline:
    ...     pipeline(np.full((8, 8), 0.5)).numbers["top"]
    0.5
    """

    def __init__(
        self,
        mode: str,
        *,
        stages: Sequence[UserStage] = (),
        reading: ReadOptions | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(stages, list | tuple) or not all(map(callable, stages)):
            raise FringelineError("stages is a list of functions, each of which takes a result.")
        self.mode, self._own = mode, UserStages(stages)
        self.plan = self._checked(Plan.first(mode_named(mode), reading, settings))
        help_if_cold(self.plan)
        self._streams, self._executors, self._feeders = Streams(), list[Executor](), list[Feeder]()
        # Freeing one large block makes glibc keep such blocks; frames then cost no page faults.
        np.empty(30 << 20, np.uint8)

    def _checked(self, plan: Plan) -> Plan:
        return plan if self._own.names else plan.self_contained()

    @property
    def settings(self) -> Settings:
        """The settings in force. Change them with `configure`."""
        self._catch_up()
        return self.plan.setup.settings

    @property
    def network(self) -> Network | None:
        """The network in use, if any."""
        return self.plan.setup.network

    def __call__(self, frame: ArrayLike | Frame) -> Result | None:
        """Process the stream's next frame, on all the cores.

        Parameters
        ----------
        frame : (rows, columns) array of numbers, or Frame
            A `Frame`'s stamp names its stream. Each stream has a state of its own, and a new one
            inherits the reference of the one before it.

        Returns
        -------
        Result or None
            None only in a mode that takes sets of frames, until the set is complete.

        Raises
        ------
        FringelineError
            If the frame is refused, which leaves the stream as it was; or if your own stage fails.
        """
        self._settle()
        run_alone(job := self.job(frame))
        if job.error:
            job.undo()
        job.finish()
        return job.outcome()

    def map(self, frames: Iterable[ArrayLike | Frame]) -> Iterator[Result]:
        """Yield the results that calls in a loop would give, but work on several frames at once.

        Up to six frames a thread are read ahead, on a thread of their own unless `threads` is 1.
        They are copied, so the source may reuse its buffer. A change to the pipeline from inside
        the loop acts on the very next result, and leaving the loop leaves the stream at the last.

        Parameters
        ----------
        frames : iterable of (rows, columns) arrays, or of Frames

        Yields
        ------
        Result
            In order. A frame that gives no result yields nothing.

        Raises
        ------
        FringelineError
            As a call would, once the results before that frame are out.

        Examples
        --------
        >>> with Pipeline("phase", denoise="none") as pipeline:
        ...     len(list(pipeline.map(np.zeros((5, 8, 8)))))
        5
        """
        stored = isinstance(frames, list | tuple | np.ndarray)  # these never wait or reuse a buffer
        copies = (_as_frame(frame, copy=not stored) for frame in frames)
        with ExitStack() as stack:
            if stored or self.plan.threads == 1:
                source: Iterator[Job | None] = map(self.job, copies)
            else:
                self._feeders.append(feeder := Feeder(copies, AHEAD * self.plan.threads))
                feeder.start()
                stack.callback(feeder.close)
                source = self._fed(feeder)
            for job in stack.enter_context(closing(self.run(source, "paced"))):
                if job.error:
                    self._settle()
                    job.undo()
                if (result := job.outcome()) is not None:
                    yield result

    def _fed(self, feeder: Feeder) -> Iterator[Job | None]:
        executor = self._executors[-1]
        with suppress(StopIteration):
            while True:
                frame = feeder.take(wait=executor.idle)
                yield None if frame is None else self.job(frame)

    def job(self, frame: ArrayLike | Frame) -> Job:
        """Return the job for the stream's next frame, which `run` must be given next."""
        return Job(self.plan, self._streams, _as_frame(frame), self._own)

    def run(
        self, jobs: Iterable[Job | None], supply: Supply, remote: Remote | None = None
    ) -> Generator[Job, None, None]:
        """Yield jobs in order, finished or failed. Live and batch runs are built on this."""
        self._settle()
        executor = Executor(supply, lambda job: self.job(job.frame), remote)
        self._executors.append(executor)
        yield from executor.run(jobs)

    def _catch_up(self) -> None:
        """Let a source of `map` that calls on the pipeline wait until it is its turn."""
        for feeder in self._feeders:
            feeder.catch_up()

    def _settle(self, wait: bool = True) -> None:
        """Bring the streams to where a loop of calls would have them just now."""
        self._catch_up()
        self._feeders = [feeder for feeder in self._feeders if not feeder.ended]
        for executor in self._executors:
            executor.settle(wait)
        self._executors = [executor for executor in self._executors if not executor.closed]

    def configure(self, **changes: Any) -> None:
        """Change settings between frames. The stream keeps all of its state that still holds.

        Parameters
        ----------
        **changes
            Any of the mode's settings. Only files that are named here are read again.

        Raises
        ------
        FringelineError
            If the settings are wrong. Nothing has changed then.
        """
        self._settle()
        self.adopt(self._checked(self.plan.changed(changes)))

    def prepare(self, changes: dict[str, Any], frame: Frame | None) -> Plan:
        """Return a plan to `adopt`, which suits this frame. Frames may flow meanwhile."""
        old, streams = self.plan, Streams()
        plan = self._checked(old.changed(changes))
        with sharing(plan.threads):
            for stage in set(plan.stages) - set(old.stages):
                stage.warm_up(WARM_UP_SHAPE)
        for number in range(plan.sets.size if frame else 0):
            assert frame
            stamp = Stamp("", plan.sets.start + number)
            run_alone(job := Job(plan, streams, Frame(frame.pixels, stamp)))
            job.outcome()
        return plan

    def adopt(self, plan: Plan) -> None:
        """Go on with a plan that was made from the present one."""
        self._settle()
        self._hand_over(*self._streams)
        old, self.plan = self.network, plan
        for stream in self._streams:
            self._reconfigure(stream, plan.change)
        if old and old is not self.network:
            old.close()

    def _hand_over(self, *streams: Stream) -> None:
        for stream in streams:
            self._streams.hand_over(stream, self.plan.ordered.values())

    def _reconfigure(self, stream: Stream, change: Change) -> None:
        states, stages = {}, self.plan.mode.stages
        later = set(list(dropwhile(lambda kind: not kind.regrids & change.changed, stages))[1:])
        for name, stage in self.plan.ordered.items():
            if name in stream.states:
                state = stage.reconfigure(stream.states[name].model_copy(), change)
                states[name] = stage.carry_over(state, False) if type(stage) in later else state
        stream.states = states

    def command(self, name: str) -> None:
        """Carry out one of the mode's commands, on every stream.

        Raises
        ------
        FringelineError
            If the mode has no such command.
        """
        stages = [s for s in self.plan.ordered.values() if any(c.name == name for c in s.commands)]
        if not stages:
            raise FringelineError(f"The mode {self.mode} has no {name}.")
        self._settle()
        self._hand_over(*self._streams)
        for stream in self._streams:
            for stage in stages:
                _obey(stream, stage, name)

    def take_reference(self) -> None:
        """Subtract the next good frame's phase from that frame and all later ones."""
        self.command("take_reference")

    def drop_reference(self) -> None:
        """Stop subtracting a reference, until `take_reference`. A background stays in use."""
        self.command("drop_reference")

    def find_carrier(self) -> None:
        """Search the next frame afresh. A reference that was taken is taken again."""
        self.command("find_carrier")

    def find_focus(self) -> None:
        """Search the next frame for its sharpest plane, and stay there."""
        self.command("find_focus")

    def reset(self) -> None:
        """Start a new stream: forget the carrier, the reference and the last phase."""
        self._settle(wait=False)  # frames in flight keep the old streams
        self._streams = Streams()

    def turn_to(self, stream: str) -> bool:
        """Make ready for a frame of this stream, and return whether it is another than the last."""
        return self._streams.turn_to(stream)

    def describe(self) -> dict[str, Any]:
        """Return all that decides the results besides the frames, as JSON values."""
        return self.plan.describe() | ({"stages": self._own.names} if self._own.names else {})

    def snapshot(self) -> Snapshot:
        """Return what a replay needs in order to go on from here."""
        self._settle(wait=self._streams.current.fed or bool(self._streams.current.predecessor))
        self._hand_over(self._streams.current)
        return Snapshot(
            self.describe(), dump_state(self._streams.current), self.plan.stored_files()
        )

    def restore(self, name: str, state: bytes, overridden: set[str]) -> bool:
        """Go on with a stream from a snapshot, and return whether its state was taken.

        Settings that differ from the snapshot's may void some of that state, or need more. A
        stream that has begun then keeps its own, and takes only the commands that were given since.
        So does one that succeeds a stream that has begun.
        """
        self._settle(wait=False)
        recorded, stages = load_state(state, self.plan.ordered), self.plan.ordered
        usable = replace(recorded, name=name)
        self._reconfigure(usable, Change(frozenset(overridden)))
        self._streams.turn_to(name)
        own = self._streams.current
        begun = own.fed if recorded.shape else bool(recorded.forebears and own.predecessor)
        if begun and overridden and own.predecessor:
            self._settle()
            self._hand_over(own)
        whole = same_states(recorded, usable) and own.states.keys() <= usable.states.keys()
        if not (begun and overridden) or whole:
            self._streams.current = usable  # frames in flight keep the old one
            return True
        self._settle()
        self._hand_over(own)
        for key, found in recorded.states.items():
            for command in stages[key].outstanding(found):
                _obey(own, stages[key], command)
        return False

    def warm_up(self) -> None:
        """Load the compiled loops and start the engine, so that the first frame need not."""
        self._settle()
        # The user's own stages would refuse made-up frames, which fit no background or calibration.
        plain = Plan.plain(self.plan.mode)
        streams = Streams()
        for pixels in plain.mode.simulate((128, 128), plain.sets.size):
            run_alone(job := Job(plain, streams, Frame(pixels)))
            job.outcome()
        with sharing(self.plan.threads):
            for stage in self.plan.stages:
                stage.warm_up(WARM_UP_SHAPE)

    def close(self) -> None:
        """Free the engine."""
        if self.network:
            self.network.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _obey(stream: Stream, stage: OrderedStage[Any], command: str) -> None:
    state = (stream.states.get(stage.name) or stage.new_state()).model_copy()
    stage.obey(command, state)
    stream.states[stage.name] = state


def _as_frame(frame: ArrayLike | Frame, copy: bool = False) -> Frame:
    pixels = pixels_of(frame.pixels if isinstance(frame, Frame) else frame)
    return Frame(
        pixels.copy() if copy else pixels, frame.stamp if isinstance(frame, Frame) else Stamp()
    )
