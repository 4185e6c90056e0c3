"""Run graphs on a device, for several frames at once, and build them without stalling a stream."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fringeline.engine.base import Unavailable
from fringeline.engine.graphs.builder import Graph

SLOTS = 3  # one frame on its way up, one being worked on, and one on its way down
MOST_PROGRAMS = 8  # that stay loaded, so that changing sizes cannot fill the memory
Arrays = Mapping[str, ArrayLike]
Call = tuple[Any, ...]  # a function and its hashable arguments


class NotOnDevice(Exception):
    """The CPU has to do this work: its graph is still being built, or it is too large."""


class Slot(Protocol):
    """One graph with a stream and buffers of its own, for one thread at a time."""

    host: dict[str, np.ndarray]  # a pinned buffer for each input and output

    def hold(self) -> None:
        """Upload the inputs that stay on the device."""

    def launch(self) -> None:
        """Upload the other inputs, run the graph, download its outputs, and wait for that."""

    def close(self) -> None: ...


class Device(Protocol):
    """Where graphs run. Any thread may call it, and one `load` is under way at a time."""

    backend: str
    name: str

    def load(self, graph: Graph, stopping: Callable[[], bool]) -> Callable[[], Slot]:
        """Build a graph, which may take a minute, and return what makes its slots."""

    def close(self) -> None: ...


@dataclass
class _Seat:
    slot: Slot
    holds: Hashable = None  # the call that made the inputs which it has on the device


@dataclass
class _Program:
    seats: int = 0
    idle: list[_Seat] = field(default_factory=list)


class Programs:
    """The graphs that are loaded on a device, each under the call that writes it.

    Attributes
    ----------
    hurried : threading.Event
        While it is set, nobody waits for a build. It then runs on a thread of its own.
    busy_ms : float
        The time from upload to download, summed over all runs.
    """

    def __init__(self, device: Device) -> None:
        self._device, self.hurried = device, threading.Event()
        self._loaded: OrderedDict[Call, _Program] = OrderedDict()
        self._changed, self._building = threading.Condition(), threading.Lock()
        self._builder = ThreadPoolExecutor(1, "fringeline-builder")
        self._build_ahead: Future[None] | None = None
        self._closed, self.busy_ms = False, 0.0

    @contextmanager
    def running(
        self, graph: Call, inputs: Arrays, held: Call | None = None, fill: float = 0
    ) -> Iterator[Mapping[str, np.ndarray]]:
        """Run a graph, and lend its outputs for as long as the block lasts.

        Parameters
        ----------
        graph
            The call that returns the `Graph`.
        inputs
            Each goes into the top left corner of its buffer. A number goes everywhere.
        held
            The call that returns the inputs that stay on the device. It is made, and they go up,
            only when a slot last held those of another call.
        fill
            What the rest of each buffer is set to.

        Raises
        ------
        NotOnDevice
            If the graph is not built yet, and `hurried` is set.
        Unavailable
            If the device fails.
        """
        (program, seat), busy_s = self._borrow(graph, held), 0.0
        try:
            slot = seat.slot
            if held and held != seat.holds:
                seat.holds = None
                _fill(slot.host, held[0](*held[1:]), fill)
                slot.hold()
                seat.holds = held
            _fill(slot.host, inputs, fill)
            began = time.perf_counter()
            slot.launch()
            busy_s = time.perf_counter() - began
            yield slot.host
        finally:
            with self._changed:
                self.busy_ms += busy_s * 1e3
                program.idle.append(seat)
                self._changed.notify_all()

    def _borrow(self, graph: Call, held: Call | None) -> tuple[_Program, _Seat]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: not (p := self._loaded.get(graph)) or p.idle)
                if program := self._loaded.get(graph):
                    self._loaded.move_to_end(graph)
                    # Cameras that take turns each find their matrices, or replace the oldest.
                    fitting = (n for n, seat in enumerate(program.idle) if seat.holds == held)
                    return program, program.idle.pop(next(fitting, 0))
                if self.hurried.is_set() and not self._closed:
                    self._start_building(graph)
                    raise NotOnDevice
            self._build(graph)

    def _start_building(self, graph: Call) -> None:
        """No build waits in line. If it is still wanted afterwards, a later frame asks again."""
        if (last := self._build_ahead) and not last.done():
            return
        self._build_ahead = None
        if last:
            last.result()
        self._build_ahead = self._builder.submit(self._build, graph)

    def _build(self, graph: Call) -> None:
        with self._building:
            if self._closed:
                raise Unavailable(f"The engine on {self._device.name} has been closed.")
            if graph in self._loaded:
                return
            make = self._device.load(graph[0](*graph[1:]), lambda: self._closed)
            self._shrink(MOST_PROGRAMS - 1)
            program = _Program()
            try:
                for _ in range(SLOTS):
                    program.idle.append(_Seat(make()))
                    program.seats += 1
            except BaseException:
                self._release(program)
                raise
            with self._changed:
                self._loaded[graph] = program

    def _shrink(self, count: int) -> None:
        while len(self._loaded) > count:
            with self._changed:
                program = self._loaded.popitem(last=False)[1]
                self._changed.notify_all()
            self._release(program)

    def _release(self, program: _Program) -> None:
        with self._changed:
            self._changed.wait_for(lambda: len(program.idle) == program.seats)
        while program.idle:
            program.idle.pop().slot.close()

    def close(self) -> None:
        """End any build at its next step, wait for the frames in flight, and free the device."""
        with self._changed:
            was_closed, self._closed = self._closed, True
        self._builder.shutdown()
        self._build_ahead = None  # its error's traceback may hold parts of a plan
        if not was_closed:
            with self._building:
                self._shrink(0)
                self._device.close()


def _fill(buffers: Mapping[str, np.ndarray], arrays: Arrays, fill: float) -> None:
    for name, given in arrays.items():
        buffer, array = buffers[name], np.asarray(given)
        if array.ndim:
            buffer = buffer[(0,) * (buffer.ndim - array.ndim)]
        for axis, length in enumerate(array.shape):
            before = (slice(None),) * axis
            buffer[*before, length:] = fill
            buffer = buffer[*before, :length]
        buffer[...] = array
