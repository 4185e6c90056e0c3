"""A whole mode in one file. Run it as the `fringeline` command, with the mode `toy` added."""

import numpy as np

from fringeline.cli import main
from fringeline.common.layout import Command, Flag, Output
from fringeline.pipeline.mode import Mode, register
from fringeline.pipeline.settings import Settings, setting
from fringeline.pipeline.stage import OrderedStage, State

BRIGHT = Flag(name="bright", text="The sum is too bright")


class SumSettings(Settings):
    toy_frames: int = setting(3, "How many frames make a set.", ge=1)


class Running(State):
    total: np.ndarray | None = None
    count: int = 0
    sets: int = 0


class SumSets(OrderedStage[Running]):
    name = "sum"
    settings: SumSettings
    outputs = Output(name="sum", unit="counts"), Output(name="rows", grid="own")
    flags = (BRIGHT,)
    commands = (Command(name="recount", label="Count from zero", key="Z"),)

    def new_state(self):
        return Running()

    def obey(self, command, state):
        state.sets = 0

    def advance(self, work, state):
        state.total = work.frame + (state.total if state.count else np.float32(0))
        state.count = (state.count + 1) % self.settings.toy_frames
        if state.count:
            return work.withhold()
        state.sets += 1
        work.result.arrays.update(sum=state.total.copy(), rows=state.total.sum(1))
        work.result.numbers["sets"] = np.int32(state.sets)
        if state.total.max() > 30:
            work.result.flags.add(BRIGHT.name)


def ramps(shape, count):
    rows, columns = shape or (40, 60)
    return [np.linspace(0, n, rows * columns, dtype="f4").reshape(rows, -1) for n in range(count)]


if __name__ == "__main__":
    register(Mode("toy", (SumSets,), ("sum",), ramps))
    main()
