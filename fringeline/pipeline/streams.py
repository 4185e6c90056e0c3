"""What a pipeline remembers of each stream, kept apart while streams take turns."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from fringeline.pipeline.stage import State

# Past either limit, the stream that has been quiet for longest is forgotten, and starts afresh.
_MOST_WAITING = 32
_MOST_WAITING_PIXELS = 32 << 20  # of one frame from each


@dataclass(eq=False)
class Stream:
    shape: tuple[int, ...] | None = None  # of its last accepted frame
    states: dict[str, State] = field(default_factory=dict)  # by stage; a missing one is new
    name: str = ""
    in_use: bool = False  # a frame has been handed in, and may still be changing the states


class Streams:
    """The stream of the last frame, and others that may come back."""

    def __init__(self, current: Stream | None = None) -> None:
        self.current = current or Stream()
        self.begun = False  # a frame of any of them has been accepted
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
        self.current = self._waiting.pop(name, Stream(name=name))
        while len(self._waiting) > _MOST_WAITING or self._pixels() > _MOST_WAITING_PIXELS:
            del self._waiting[next(iter(self._waiting))]
        return True

    def mark(self) -> Callable[[], None]:
        """Return a function that takes back every later `turn_to`."""
        current, name, waiting = self.current, self.current.name, dict(self._waiting)

        def go_back() -> None:
            self.current, current.name, self._waiting = current, name, waiting

        return go_back

    def _pixels(self) -> int:
        return sum(math.prod(stream.shape or ()) for stream in self._waiting.values())
