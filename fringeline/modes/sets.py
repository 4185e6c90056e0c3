"""Gather a stream's frames into sets, by their sequence numbers."""

from dataclasses import dataclass, replace

import numpy as np

from fringeline.common.layout import Flag
from fringeline.common.messages import Result, Sets
from fringeline.pipeline.settings import Settings, setting

SET_DROPPED = Flag(name="set_dropped", text="A set before this one lacked a frame, and was dropped")
MOST_IN_SET = 64
SET_NUMBER = "set_number"  # in a scratch: which set gave the result, dropped ones counted


class SetSettings(Settings):
    set_start: int = setting(
        0, "The sequence number of a frame with which a set begins.", ge=0, fixed=True
    )


def next_number(sequence: int, last: int | None, counted: bool) -> tuple[int, bool]:
    """Return a frame's number and whether that was counted, given the same of the frame before.

    A stamp that stays at 0 tells nothing, so such frames follow one another.
    """
    counted = sequence == 0 and (counted or last == 0)
    return (last or 0) + 1 if counted else sequence, counted


@dataclass(frozen=True)
class Gathering:
    """How far a stream has got with its sets."""

    frames: tuple[np.ndarray, ...] = ()  # of the set in hand, if it has lost none
    last: int | None = None  # the last frame's number
    counted: bool = False  # that number was counted here, since no stamp gave one
    due: int = 0  # the first set that is neither complete nor counted as dropped
    dropped: int = 0
    told: int = 0  # of those, the ones that a result has flagged

    def after(self, frame: np.ndarray, sequence: int, sets: Sets) -> "Gathering":
        """Return it with one more frame."""
        number, counted = next_number(sequence, self.last, self.counted)
        index, place = sets.place(number)
        before = self if self.last is not None and number > self.last else self.broken(index)
        kept = before.frames if place and before.last == number - 1 else ()
        frames = (*kept, frame.copy()) if len(kept) == place else ()
        complete = len(frames) == sets.size
        dropped = before.dropped + index - before.due
        return Gathering(frames, number, counted, index + complete, dropped, self.told)

    def broken(self, due: int = 0) -> "Gathering":
        """Return it after a break in the frames, which no set may span."""
        return Gathering(due=due, dropped=self.dropped + bool(self.frames), told=self.told)

    def cut(self, restarted: bool) -> "Gathering":
        """Return it without the set in hand. Unless it has restarted, a stream goes on counting."""
        return self.broken() if restarted else replace(self, frames=())

    def tell(self, result: Result) -> None:
        """Give a complete set's result the count of dropped sets, and flag any that are new."""
        result.info["sets_dropped"] = self.dropped
        if self.dropped > self.told:
            result.flags.add(SET_DROPPED.name)

    def handed_over(self) -> "Gathering":
        """Return it once its complete set has given a result."""
        return replace(self, frames=(), told=self.dropped)
