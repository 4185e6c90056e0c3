"""Keep the states of several streams apart, while they take turns on one pipeline."""

import math
from collections.abc import Callable
from typing import Any

from fringeline.pipeline.core import Pipeline
from fringeline.pipeline.stage import StreamState

# Past either limit, the stream that has been quiet for longest is forgotten, and starts afresh.
_MOST_WAITING = 32
_MOST_WAITING_PIXELS = 32 << 20  # of one frame from each


class Streams:
    """Gives the pipeline the state of the stream whose frame comes next."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._current: str | None = None
        self._waiting: dict[str, StreamState] = {}
        self._begun: set[str] = set()  # those that have had a frame accepted
        self._any_begun = False

    def turn_to(self, stream: str) -> bool:
        """Return whether the pipeline's state was exchanged for this stream's."""
        before, self._current = self._current, stream
        if before in (None, stream):
            return False
        self._waiting[before] = self._pipeline.state
        self._pipeline.reset()
        self._pipeline.state = self._waiting.pop(stream, self._pipeline.state)
        while len(self._waiting) > _MOST_WAITING or self._pixels() > _MOST_WAITING_PIXELS:
            self._waiting.pop(oldest := next(iter(self._waiting)))
            self._begun.discard(oldest)
        return True

    def _pixels(self) -> int:
        return sum(math.prod(state.frame_shape or ()) for state in self._waiting.values())

    def accept(self) -> bool:
        """Note that the frame was processed. Return whether it began a stream after another."""
        assert self._current is not None
        restarted = self._any_begun and self._current not in self._begun
        self._any_begun = True
        self._begun.add(self._current)
        return restarted

    def each(self, action: Callable[[], None]) -> None:
        """Let a command of the pipeline act on every stream's state."""
        current = self._pipeline.state
        for state in (*self._waiting.values(), current):
            self._pipeline.state = state
            action()

    def configure(self, **changes: Any) -> None:
        before = self._pipeline.settings
        self._pipeline.configure(**changes)
        settings = self._pipeline.settings
        changed = [name for name, value in settings if value != getattr(before, name)]
        for state in self._waiting.values():
            state.forget(changed, settings)
