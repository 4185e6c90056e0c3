"""Read a recording's whole trace and present volume, a little at a time, while the window lives."""

import time
from collections.abc import Iterator

from fringeline.viewer.board import Board
from fringeline.viewer.sources import RecordedSource
from fringeline.viewer.trace import Trace
from fringeline.viewer.volume import Volume

_TURN_S = 0.02  # for which it reads, before the window gets its turn


class Survey:
    def __init__(self, board: Board, source: RecordedSource) -> None:
        self._board, self._source = board, source
        self._wanted: dict[str, object] = {}
        self._work: dict[str, Iterator[None]] = {}

    @property
    def busy(self) -> bool:
        return bool(self._work)

    def go_on(self, with_box: bool) -> None:
        """Only the box's mean takes the arrays, which are slow to read."""
        board = self._board
        volume = Volume.name_of(board.result.stamp.stream, board.result.info)
        for name, wanted, work in (
            ("volume", volume, self._volume(volume)),
            ("trace", with_box and board.box, self._trace(with_box)),
        ):
            if self._wanted.get(name) != wanted:
                self._wanted[name], self._work[name] = wanted, work
        deadline = time.monotonic() + _TURN_S
        while self._work and time.monotonic() < deadline:
            name, board.stale = next(iter(self._work)), True
            if next(self._work[name], True):
                del self._work[name]

    def _trace(self, with_box: bool) -> Iterator[None]:
        board, source = self._board, self._source
        board.trace, read = Trace(), source.result if with_box else source.bare_result
        for place in source.places():
            board.trace.add(read(place), board.box)
            yield

    def _volume(self, name: object) -> Iterator[None]:
        for place in self._source.places() if name else ():
            line = self._source.recording.line(place)
            if Volume.name_of(line.stream, line.info) == name:
                self._board.volume.add(self._source.result(place))
            yield
