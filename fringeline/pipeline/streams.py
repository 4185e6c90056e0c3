"""What a pipeline remembers of each stream, kept apart while streams take turns.

A new stream is taken for a further run of the camera before it, and is that stream's heir. If that
stream comes back, they were two cameras, and the heir gives up what it inherited.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from fringeline.common.stream_names import may_succeed
from fringeline.pipeline.stage import OrderedStage, State

# Past either limit, the stream that has been quiet for longest is forgotten, and starts afresh.
_MOST_WAITING = 32
_MOST_WAITING_PIXELS = 32 << 20  # of one frame from each


@dataclass(eq=False)
class Stream:
    shape: tuple[int, ...] | None = None  # of its last accepted frame
    states: dict[str, State] = field(default_factory=dict)  # by stage; a missing one is new
    name: str = ""
    fed: bool = False  # a frame has been handed in, and may still be changing the states
    predecessor: "Stream | None" = None  # whose states it has yet to inherit
    forebears: tuple[str, ...] = ()  # the streams that it has inherited from, the nearest last
    untold: frozenset[str] = frozenset()  # the flags of its frames since its last result


@dataclass(frozen=True)
class Handover:
    """Where a stream's next frame gets its states from.

    Earlier frames may still be in later stages, so each state is fetched only in its stage's turn.
    """

    source: Stream
    forebears: tuple[str, ...]  # of the stream from that frame on
    inherits: bool = False
    disinherited: bool = False

    def state(self, stage: OrderedStage[Any]) -> State | None:
        """Return a copy that the stage may change, or None if it is to start with a new state."""
        if (known := self.source.states.get(stage.name)) is None:
            return None
        state: State = known.model_copy()
        if self.disinherited:
            state = stage.disinherit(state)
        return stage.carry_over(state, heir=True) if self.inherits else state


class Streams:
    """The stream of the last frame, and others that may come back."""

    def __init__(self, current: Stream | None = None) -> None:
        self.current = current or Stream()
        self.heard: tuple[str, ...] = ()  # those with an accepted frame, by name; the latest last
        self._waiting: dict[str, Stream] = {}

    def __iter__(self) -> Iterator[Stream]:
        return iter((*self._waiting.values(), self.current))

    def turn_to(self, name: str) -> bool:
        """Make a stream the current one, and return whether it is another than before.

        A frame without a stream's name belongs to the current one.
        """
        self.current.name = self.current.name or name
        if name in ("", self.current.name):
            return False
        self._waiting[self.current.name] = self.current
        self.current = self._waiting.pop(name) if name in self._waiting else self._heir(name)
        while len(self._waiting) > _MOST_WAITING or self._pixels() > _MOST_WAITING_PIXELS:
            del self._waiting[next(iter(self._waiting))]
        return True

    def _heir(self, name: str) -> Stream:
        earlier = (
            each for each in reversed(self._waiting.values()) if may_succeed(name, each.name)
        )
        return Stream(name=name, predecessor=next(earlier, None))

    def hear(self, name: str) -> None:
        """Note that a frame of this stream has been accepted."""
        if self.heard[-1:] != (name,):
            others = [other for other in self.heard if other != name]
            self.heard = *others[-_MOST_WAITING:], name

    def handover(self, stream: Stream) -> Handover:
        """Return the handover for a stream's next frame, once all earlier ones are accepted."""
        source = stream
        while source.predecessor:  # one whose frames were all refused has nothing of its own
            source = source.predecessor
        since = self.heard[self.heard.index(source.name) :] if source.name in self.heard else ()
        disinherited = any(name in since for name in source.forebears)
        forebears = () if disinherited else source.forebears
        if source is not stream:
            forebears = *forebears[-_MOST_WAITING:], source.name
        return Handover(source, forebears, source is not stream, disinherited)

    def hand_over(self, stream: Stream, stages: Iterable[OrderedStage[Any]]) -> None:
        """Give a stream the states that its next frame would get. No frame may be in flight."""
        handover = self.handover(stream)
        if handover.inherits or handover.disinherited:
            states = {stage.name: handover.state(stage) for stage in stages}
            stream.states = {name: state for name, state in states.items() if state}
            stream.predecessor, stream.forebears = None, handover.forebears

    def mark(self) -> Callable[[], None]:
        """Return a function that takes back every later `turn_to`."""
        current, name, waiting = self.current, self.current.name, dict(self._waiting)

        def go_back() -> None:
            self.current, current.name, self._waiting = current, name, waiting

        return go_back

    def _pixels(self) -> int:
        return sum(math.prod(stream.shape or ()) for stream in self._waiting.values())
