"""The stage that holds a result's numbers against the user's limits."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from fringeline.common.layout import TRUSTED, Flag
from fringeline.common.messages import Result
from fringeline.pipeline.settings import Settings, setting
from fringeline.pipeline.stage import Change, OrderedStage, Setup, State, Work
from fringeline.pipeline.tables import named_tables

ALARM = Flag(name="alarm", text="An alarm is raised")
UNCHECKED = Flag(name="alarm_unchecked", text="An alarm's number has no value in this frame")
MOST_ALARMS = 32


class Alarm(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    number: Annotated[str, Field(max_length=128)] | None = None
    above: float | None = None
    below: float | None = None
    hysteresis: float = Field(0, ge=0)
    lost_signal: bool = False
    frames: int = Field(1, ge=1)  # in a row, that it takes to raise it and to clear it

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        limited, (low, high) = (self.above, self.below) != (None, None), self._limits
        if limited == self.lost_signal or limited != bool(self.number):
            raise ValueError("give a number with above or below, or else lost_signal")
        if low + self.hysteresis > high - self.hysteresis:
            raise ValueError("it could never clear, since no value is far enough from both limits")
        return self

    @property
    def _limits(self) -> tuple[float, float]:
        low = -math.inf if self.below is None else self.below
        return low, math.inf if self.above is None else self.above

    def is_due(self, result: Result, raised: bool) -> bool | None:
        """Return whether a result calls for this alarm, or None if it cannot tell."""
        if self.number is None:
            return result.blank or (
                "confidence" in result and result["confidence"].max() <= TRUSTED
            )
        if math.isnan(value := result.numbers.get(self.number, math.nan)):
            return None
        (low, high), margin = self._limits, self.hysteresis * raised
        return not low + margin <= value <= high - margin


class AlarmSettings(Settings):
    alarms: Annotated[Any, AfterValidator(named_tables(Alarm, MOST_ALARMS))] = setting(
        None, 'Limits, by name: {"high": {"number": "cell.mean_nm", "above": 50}}.'
    )


class Watch(BaseModel):
    """One alarm's state."""

    alarm: Alarm
    raised: bool = False
    contrary: int = 0  # frames in a row that called for the opposite
    count: int = 0  # times that it was raised

    def after(self, due: bool) -> "Watch":
        contrary = (self.contrary + 1) * (due != self.raised)
        if contrary >= self.alarm.frames:
            return Watch(alarm=self.alarm, raised=due, count=self.count + due)
        return self if contrary == self.contrary else self.model_copy(update={"contrary": contrary})


class Watches(State):
    watches: Mapping[str, Watch] = {}


class RaiseAlarms(OrderedStage[Watches]):
    name = "alarms"
    settings: AlarmSettings
    flags = ALARM, UNCHECKED
    comes_last = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._fresh = {n: Watch(alarm=table) for n, table in self.settings.alarms.items()}

    @classmethod
    def runs(cls, settings: AlarmSettings) -> bool:
        return bool(settings.alarms)

    def reads(self) -> tuple[str, ...]:
        return tuple(filter(None, (watch.alarm.number for watch in self._fresh.values())))

    def new_state(self) -> Watches:
        return Watches(watches=self._fresh)

    def carry_over(self, state: Watches, heir: bool) -> Watches:
        return state

    def reconfigure(self, state: Watches, change: Change) -> Watches:
        """An alarm that is as it was stays raised."""
        if "alarms" in change.changed:
            old = state.watches
            state.watches = {
                name: old[name] if name in old and old[name].alarm == new.alarm else new
                for name, new in self._fresh.items()
            }
        return state

    def advance(self, work: Work, state: Watches) -> None:
        result, watches = work.result, {}
        for name, watch in state.watches.items():
            if (due := watch.alarm.is_due(result, watch.raised)) is None:
                result.flags.add(UNCHECKED.name)
            watches[name] = watch if due is None else watch.after(bool(due))
        state.watches = watches
        result.info["alarms"] = tuple(name for name, watch in watches.items() if watch.raised)
        # A subscriber that takes only the newest result still learns of a short alarm.
        result.info["alarm_counts"] = {name: watch.count for name, watch in watches.items()}
        if result.info["alarms"]:
            result.flags.add(ALARM.name)

    def pass_over(self, work: Work, state: Watches) -> None:
        if not work.withheld:
            self.advance(work, state)
