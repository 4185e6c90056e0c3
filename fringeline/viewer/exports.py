"""Save what the viewer shows, under new names in the current folder."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from queue import Full, Queue
from typing import Any, Literal

import numpy as np

from fringeline.common.atomic import saving, unused_name
from fringeline.common.errors import FringelineError
from fringeline.common.layout import CONFIDENCE, Output
from fringeline.common.messages import Result
from fringeline.viewer.board import Board
from fringeline.viewer.pictures import ACROSS, ALONG, FLOW_OVER, picture_of
from fringeline.viewer.sources import RecordedSource
from fringeline.viewer.trace import Trace
from fringeline.viewer.volume import Volume

_WAITING = 64  # live results that a movie may be behind, before it leaves some out


def save_snapshot(board: Board, png: bytes) -> str:
    path = unused_name(Path(), ".png", ".npz")
    with saving(path) as draft:
        draft.write_bytes(png)
        np.savez(draft.with_suffix(".npz"), **dict[str, Any](board.result))
    return f"Saved {path.resolve()}, and its arrays as .npz"


def save_trace(board: Board) -> str:
    trace, path = board.trace, unused_name(Path(), ".csv")
    if isinstance(board.source, RecordedSource):
        trace = Trace()
        for place in board.source.places():
            trace.add(board.source.result(place), board.box)
    trace.export(path, board.unit)
    return f"Saved {path.resolve()}"


class Export:
    """A figure or a movie of one panel's picture, which is written on a thread of its own.

    A figure shows the present result, and a recording's movie all of it. A live movie takes the
    results that are added until it is ended.
    """

    def __init__(self, board: Board, shows: str, ends: tuple[float, float], suffix: str) -> None:
        if shows in (ALONG, ACROSS, FLOW_OVER):
            raise FringelineError(
                f"A snapshot saves '{shows}'; a figure or a movie takes an array."
            )
        self._board, self._shows, self._ends = replace(board), shows, ends
        self.path, self.outcome = unused_name(Path(), suffix), Future[str]()
        self._queue = Queue[Result | None](_WAITING)
        self.filming = suffix == ".mp4" and not isinstance(board.source, RecordedSource)
        results: Iterable[Result] = [board.result]
        if self.filming:
            results = chain(results, iter(self._queue.get, None))
        elif suffix == ".mp4":
            results, self._board.volume = _all_of(board.source.name), Volume()
        else:  # or its caption would be the time since itself
            results = [replace(board.result, stamp=replace(board.result.stamp, time_ns=0))]
        threading.Thread(target=self._write, args=(results,), name="fringeline-export").start()

    def add(self, result: Result) -> None:
        if self.filming:
            with suppress(Full):
                self._queue.put_nowait(result)

    def end(self) -> None:
        while self.filming and not self.outcome.done():
            with suppress(Full):
                self._queue.put(None, timeout=0.1)
                break
        self.filming = False

    def _drawn(self, result: Result) -> Result:
        """Return a result that has the picture as its array, in the unit that is shown."""
        if not (picture := picture_of(replace(self._board, result=result), self._shows)):
            return replace(result, arrays={})
        own, named = picture.unit, self._unit
        unit = own if (own.name, own.quantity) == (named.name, named.quantity) else named
        arrays = {self._name: picture.values * np.float32(unit.factor)}
        if picture.confidence is not None and self._board.veil:
            arrays[CONFIDENCE] = picture.confidence
        return replace(result, arrays=arrays)

    def _write(self, results: Iterable[Result]) -> None:
        try:
            from fringeline.store.pictures import Look, write_pictures

            first, layout = picture_of(self._board, self._shows), self._board.result.layout
            if not first:
                raise FringelineError("That panel shows nothing to export.")
            self._name, self._unit = first.unit.quantity.lower() or first.name, first.unit
            grid: Literal["result", "own"] = "result" if first.on_grid else "own"
            own = Output(name=self._name, unit=first.unit.name, cyclic=first.cyclic, grid=grid)
            layout = layout.model_copy(update={"outputs": (own,), "measured": (self._name,)})
            drawn = (replace(self._drawn(result), layout=layout) for result in results)
            with saving(self.path) as draft:
                write_pictures(draft, drawn, layout, Look(self._name, self._ends))
        except Exception as error:
            self.outcome.set_exception(error)
        else:
            self.outcome.set_result(f"Saved {self.path.resolve()}")


def _all_of(folder: str) -> Iterator[Result]:
    source = RecordedSource(folder)  # the window's own is not for two threads
    yield from map(source.result, source.places())
