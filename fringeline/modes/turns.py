"""The stage that carries whole turns from frame to frame."""

import numpy as np

from fringeline.modes.unwrapping import FlattenSettings, Unwrap, UnwrapSettings
from fringeline.modes.wrapped import NEW_ZERO
from fringeline.pipeline.stage import Change, OrderedStage, State, Work
from fringeline.unwrap.continuity import anchor


class AnchorSettings(FlattenSettings, UnwrapSettings):
    pass


class Turns(State):
    previous: np.ndarray | None = None  # the last unwrapped phase


class Anchor(OrderedStage[Turns]):
    """Picks the whole turns that bring a frame closest to the one before."""

    name = "unwrap"
    settings: AnchorSettings

    @classmethod
    def runs(cls, settings: AnchorSettings) -> bool:
        return Unwrap.runs(settings)

    def new_state(self) -> Turns:
        return Turns()

    def reconfigure(self, state: Turns, change: Change) -> Turns:
        return Turns() if "flatten" in change.changed else state

    def advance(self, work: Work, state: Turns) -> None:
        previous = None if NEW_ZERO in work.scratch else state.previous
        state.previous = anchor(work.result["unwrapped"], work.result["confidence"], previous)
