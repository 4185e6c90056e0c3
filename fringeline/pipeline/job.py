"""One frame's passage through a plan, and what it does to its stream's state."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from fringeline.common.messages import Frame, Result
from fringeline.pipeline import flags
from fringeline.pipeline.plan import Plan, Step
from fringeline.pipeline.stage import OrderedStage, Stage, State, Work
from fringeline.pipeline.streams import Handover, Stream, Streams
from fringeline.pipeline.user_stages import StageError, UserStages


class Remote(Protocol):
    """Another place where the stages without a state can run."""

    slots: int  # how many frames keep it busy

    def __call__(self, stages: Sequence[Stage], work: Work) -> None: ...


class Job:
    """The executor calls `take` for each of the plan's steps, and then `finish`."""

    def __init__(
        self, plan: Plan, streams: Streams, frame: Frame, user_stages: UserStages | None = None
    ) -> None:
        self.plan, self.frame, self._user_stages = plan, frame, user_stages
        self._streams, self._turn_back = streams, streams.mark()
        streams.turn_to(frame.stamp.stream)
        self._stream, streams.current.fed = streams.current, True
        self._name = self._stream.name  # a later frame may give a nameless stream its name
        result = Result(stamp=frame.stamp, layout=plan.mode.layout)
        self.work = Work(frame.pixels, result, plan.outputs, plan.sets)
        self.error: BaseException | None = None  # the frame was refused, or a stage broke down
        self.stage_error: StageError | None = None  # the result lacks a user's values
        self.passed = 0  # steps
        self.revocable, self.cancelled = True, False
        self._resized, self._handover = False, Handover(self._stream, ())
        self._before: tuple[Stream, tuple[str, ...]] | None = None
        self._states_before: dict[str, State | None] = {}

    @property
    def done(self) -> bool:
        return self.passed == len(self.plan.steps)

    def anticipate(self, step: Step) -> None:
        """Use the time before an ordered step's turn."""
        stage, work = step.stages[0], self.work
        state = self._stream.states.get(stage.name)
        if (
            isinstance(stage, OrderedStage)
            and state
            and not (self.error or self.cancelled or work.finished)
        ):
            # A frame that is to be refused is refused in its turn.
            with suppress(Exception), work.timing(stage.name):
                work.frame = self.plan.pixels(work.frame)
                work.ahead = stage.anticipate(work, state)

    def take(self, step: Step, remote: Remote | None = None) -> None:
        if self.error or self.cancelled:
            return
        try:
            if step is self.plan.steps[0]:
                self._accept(step.stages[0])
            elif step.ordered:
                self._commit(step.stages[0], self._advance(step.stages[0]))
            elif remote and not self.work.finished:
                remote(step.stages, self.work)
            else:
                run_stages(step.stages, self.work)
        except Exception as error:
            cause = error.__cause__
            while isinstance(cause, SystemError):  # numba wraps Ctrl-C in one or more of these
                cause = cause.__cause__
            if isinstance(cause, KeyboardInterrupt):
                raise cause from None
            self.error = error

    def _accept(self, first: Stage) -> None:
        """Run the first stage. The stream is touched only once all stages admit the frame."""
        work, stream, streams = self.work, self._stream, self._streams
        work.frame = self.plan.pixels(work.frame)
        self._resized = stream.shape not in (None, work.frame.shape)
        self._handover = streams.handover(stream)
        state = self._advance(first)
        if not work.finished:
            for stage in self.plan.stages[1:]:
                stage.admit(work)
        if self._resized:
            work.result.flags.add(flags.SIZE_CHANGED.name)
        if streams.heard and stream.shape is None:
            work.result.flags.add(flags.RESTARTED.name)
        self._before = replace(stream), streams.heard
        stream.shape, stream.predecessor = work.frame.shape, None
        stream.forebears = self._handover.forebears
        streams.hear(self._name)
        self._commit(first, state)

    def _advance(self, stage: Stage) -> State | None:
        """Run a stage in its turn, and return its new state."""
        if not isinstance(stage, OrderedStage):
            run_stages([stage], self.work)
            return None
        state: State = self._handover.state(stage) or stage.new_state()
        if self._resized:
            state = stage.carry_over(state, heir=False)
        if self.work.finished:
            stage.pass_over(self.work, state)
        else:
            with self.work.timing(stage.name):
                stage.advance(self.work, state)
        self.work.ahead = None
        return state

    def _commit(self, stage: Stage, state: State | None) -> None:
        if state is not None:
            self._states_before[stage.name] = self._stream.states.get(stage.name)
            self._stream.states[stage.name] = state

    def undo(self) -> None:
        """Leave the streams as this frame found them. Any later frame has been undone already."""
        for name, state in self._states_before.items():
            if state is None:
                del self._stream.states[name]
            else:
                self._stream.states[name] = state
        if self._before:
            stream, (old, self._streams.heard) = self._stream, self._before
            stream.shape, stream.predecessor = old.shape, old.predecessor
            stream.forebears = old.forebears
        self._turn_back()
        self._before, self._states_before = None, {}

    def finish(self) -> None:
        """Run the user's stages, and any after them. They may remember, so frames go in order."""
        if self.error:
            return
        result, stream = self.work.result, self._stream
        result.flags |= stream.untold
        stream.untold = frozenset(result.flags if self.work.withheld else ())
        result.flags -= stream.untold  # a set's result speaks for all its frames
        if self.work.withheld:
            return
        if self.work.finished:
            numbers = self.work.result.numbers
            numbers.update({name: math.nan for name in self.plan.numbers if name not in numbers})
        if self._user_stages:
            self.stage_error = self._user_stages.run(self.work)
        for stage in self.plan.stages:
            if stage.comes_last:
                self._commit(stage, self._advance(stage))

    def outcome(self) -> Result | None:
        """Return the result, or None if the frame gives none; or raise what went wrong."""
        if error := self.error or self.stage_error:
            raise error
        return None if self.work.withheld else self.work.result


def run_stages(stages: Sequence[Stage], work: Work) -> None:
    """Run stages that have no state."""
    for stage in stages:
        if not work.finished:
            with work.timing(stage.name):
                stage(work)
