"""The stage that finds the sign with which a sample stands up from its background."""

import numpy as np

from fringeline.common.layout import Flag
from fringeline.measure.polarity import polarity
from fringeline.modes.denoising import UnwrapSettings
from fringeline.modes.wrapped import SignSettings
from fringeline.pipeline.stage import Change, OrderedStage, State, Work

SIGN_UNKNOWN = Flag(name="sign_unknown", text="Nothing has stood out yet to show the phase's sign")
_LOOK_EVERY = 4  # frames, since a look takes milliseconds


class FindSignSettings(SignSettings, UnwrapSettings):
    def check(self) -> None:
        self.need_unwrapping("sign='auto'", self.sign == "auto")


class FoundSign(State):
    sign: int = 0  # until it is found
    frames: int = 0


class FindSign(OrderedStage[FoundSign]):
    """It negates the finished phase, so that no earlier stage's state depends on it."""

    name = "sign"
    settings: FindSignSettings
    flags = (SIGN_UNKNOWN,)

    @classmethod
    def runs(cls, settings: FindSignSettings) -> bool:
        return settings.sign == "auto"

    def new_state(self) -> FoundSign:
        return FoundSign()

    def carry_over(self, state: FoundSign, heir: bool) -> FoundSign:
        return state

    def reconfigure(self, state: FoundSign, change: Change) -> FoundSign:
        return FoundSign() if change.changed & {"sign", "carrier"} else state

    def disinherit(self, state: FoundSign) -> FoundSign:
        return FoundSign()

    def advance(self, work: Work, state: FoundSign) -> None:
        result = work.result
        if not state.sign and state.frames % _LOOK_EVERY == 0:
            state.sign = polarity(result["unwrapped"], result["confidence"], result["uncertainty"])
        state.frames += not state.sign
        result.info["sign"] = state.sign or 1
        if not state.sign:
            result.flags.add(SIGN_UNKNOWN.name)
        if state.sign < 0:
            phases = "wrapped", "denoised", "unwrapped"
            result.arrays.update({name: np.negative(result[name]) for name in phases})
