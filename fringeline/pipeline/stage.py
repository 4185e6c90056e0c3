"""A stage: one step of a mode, with all that it declares."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar, get_type_hints

import numpy as np
from pydantic import BaseModel, ConfigDict

from fringeline.common.arrays import Shape
from fringeline.common.layout import Command, Flag, Output
from fringeline.common.messages import Result, Sets
from fringeline.engine.base import dense_engine
from fringeline.engine.network import Network
from fringeline.pipeline.settings import NetworkSettings, Settings

WARM_UP_SHAPE = 64, 96  # results of this shape load the same code as any, and take no time


@dataclass
class Work:
    """One frame on its way through the stages. They add or replace arrays, and change no frame."""

    frame: np.ndarray
    result: Result = field(default_factory=Result)
    outputs: tuple[Output, ...] = ()  # of all the stages that run
    sets: Sets = field(default_factory=Sets)  # into which its stream's frames fall
    pixel_um: tuple[float, float] | None = None  # the spacing that was stored with the frame
    scratch: dict[str, np.ndarray] = field(default_factory=dict)  # for later stages only
    ahead: Any = None  # what the next ordered stage's `anticipate` returned, if it ran
    finished: bool = False  # later stages are skipped
    withheld: bool = False  # this frame gives no result

    def give_up(self, flag: Flag, shape: Shape) -> None:
        """End with a flag, and fill values for the outputs on the grid that are still to come."""
        for output in self.outputs:
            if output.grid == "result" and output.name not in self.result:
                self.result.arrays[output.name] = output.filled(shape)
        self.result.flags.add(flag.name)
        self.finished = True

    def withhold(self) -> None:
        """End without a result, since the frame is one of a set that is not yet complete."""
        self.finished = self.withheld = True

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        began, timings = time.perf_counter(), self.result.timings_ms
        yield
        timings[name] = timings.get(name, 0) + (time.perf_counter() - began) * 1e3


@dataclass(frozen=True)
class FileSetting:
    """How to read the file that a setting names, and to make a recording's copy of it."""

    read: Callable[[Path], Any]
    store: Callable[[Any], bytes]


@dataclass(frozen=True)
class Setup:
    """What a stage is built from. Files are read once, when their setting is given."""

    settings: Settings
    network: Network | None = None
    background: np.ndarray | None = None
    files: Mapping[str, Any] = field(default_factory=dict)


class Stage:
    """A step that remembers nothing, so it may run on several frames at once, and on a cluster.

    The annotation of `settings` says what it depends on. It sees no other setting, and is built
    anew when one of those changes. A mode's first stage always takes frames in order, and may
    refuse one by raising `FrameError`. Any other stage refuses in `admit`.
    """

    name: ClassVar[str]  # in timings
    settings: Settings
    outputs: ClassVar[tuple[Output, ...]] = ()
    flags: ClassVar[tuple[Flag, ...]] = ()
    commands: ClassVar[tuple[Command, ...]] = ()
    files: ClassVar[Mapping[str, FileSetting]] = {}
    choices: ClassVar[Mapping[str, tuple[str, ...]]] = {}  # for peers, of what may be a path
    # Its settings that move later stages' pixels, as a new frame size does.
    regrids: ClassVar[set[str]] = set()
    comes_last: ClassVar[bool] = False  # for an ordered stage: it runs after the user's own
    dense: ClassVar[bool] = False  # it does its dense work on the network's GPU, which is `gpu`

    def __init__(self, setup: Setup) -> None:
        self.settings = self.depends_on().out_of(setup.settings)
        self.network = setup.network if isinstance(self.settings, NetworkSettings) else None
        self.gpu = dense_engine(setup.network) if self.dense else None

    @classmethod
    @cache
    def depends_on(cls) -> type[Settings]:
        return get_type_hints(cls)["settings"]

    @classmethod
    def runs(cls, settings: Any) -> bool:
        """Return whether these settings call for this stage."""
        return True

    @classmethod
    def model(cls, settings: Any) -> tuple[str, str] | None:
        """Return the family, and the name or path, of the network that it needs."""
        return None

    @classmethod
    def sets(cls, settings: Any) -> Sets:
        """Return how many frames it takes for one result."""
        return Sets()

    def given(self) -> tuple[Output, ...]:
        """Return those of its outputs that its settings call for."""
        return self.outputs

    def numbers(self) -> tuple[str, ...]:
        """Return the names of its numbers. They are NaN in a frame that it did not get to."""
        return ()

    def reads(self) -> tuple[str, ...]:
        """Return the names of the numbers that it needs of other stages."""
        return ()

    def admit(self, work: Work) -> None:
        """Raise `FrameError` for a frame, fresh from the first stage, that this one cannot take."""

    def warm_up(self, shape: Shape) -> None:
        """Load all that the first frame with results of this shape would wait for."""

    def __call__(self, work: Work) -> None:
        raise NotImplementedError


class State(BaseModel):
    """What an ordered stage remembers of one stream: JSON values, arrays and dataclasses of them.

    The stage is given a shallow copy, so it assigns to fields and changes no value in place.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)


@dataclass(frozen=True)
class Change:
    """The names of the settings that have new values, and of all that the user gave."""

    changed: frozenset[str]
    stated: frozenset[str] = frozenset()


_State = TypeVar("_State", bound=State)


class OrderedStage(Stage, Generic[_State]):
    """A step that takes one frame at a time, in order. Its `name` is also its state's.

    What it does to the state is kept only if the frame is accepted. It holds only caches itself.
    """

    def new_state(self) -> _State:
        raise NotImplementedError

    def anticipate(self, work: Work, state: _State) -> Any:
        """Do heavy work before this frame's turn, on the guess that an earlier state still holds.

        It may run for several frames at once, or not at all, and changes nothing. `advance` finds
        what it returns in `work.ahead`, and uses that only if the guess was right.
        """
        return None

    def advance(self, work: Work, state: _State) -> None:
        raise NotImplementedError

    def pass_over(self, work: Work, state: _State) -> None:
        """Take note of a frame that an earlier stage has finished, in place of `advance`."""

    def carry_over(self, state: _State, heir: bool) -> _State:
        """Return the state that holds after a break in the frames. By default that is a new one.

        The frame size has changed or, with `heir`, a new stream succeeds the one that had this
        state. What the user has set up should outlast both.
        """
        return self.new_state()

    def disinherit(self, state: _State) -> _State:
        """Return an heir's state without what it was given, which was another camera's."""
        return state

    def reconfigure(self, state: _State, change: Change) -> _State:
        """Return the state that holds under new settings. By default that is a new one."""
        return (
            self.new_state() if change.changed & type(self.settings).model_fields.keys() else state
        )

    def obey(self, command: str, state: _State) -> None:
        """Carry out one of `commands`."""
        raise NotImplementedError

    def outstanding(self, state: _State) -> list[str]:
        """Return the commands that a state has taken, and that wait for the next frame."""
        return []
