"""A model on its engines, for any number of threads."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from fringeline.common.arrays import Float
from fringeline.common.parallel import share, usable_cores
from fringeline.engine.base import Engine
from fringeline.engine.cpu import CpuEngine
from fringeline.engine.model import Model
from fringeline.engine.select import open_engine
from fringeline.engine.tiles import run_tiled


class Network:
    """Runs a model on (channels, rows, columns), with as many threads as the caller's share.

    On the CPU each frame in flight has an engine to itself. Frames take turns on any other engine.
    """

    def __init__(self, model: Model, backend: str = "auto", precision: str = "auto") -> None:
        self.model, self.multiple = model, model.card.multiple
        self.form: str | None = model.card.config.get("form")
        self._asked = backend, precision
        self.engine = open_engine(model, backend, None if precision == "auto" else precision)
        self._lock = threading.Lock()
        self._idle: defaultdict[int | None, list[Engine]] = defaultdict(list, {None: [self.engine]})

    def serves(self, model: Model, backend: str, precision: str) -> bool:
        return (self.model.sha256, *self._asked) == (model.sha256, backend, precision)

    def __call__(self, planes: Float) -> Float:
        with self._borrowed() as engine:
            return run_tiled(engine.run, planes, self.multiple)

    @contextmanager
    def _borrowed(self) -> Iterator[Engine]:
        if not isinstance(self.engine, CpuEngine):
            with self._lock:
                yield self.engine
            return
        # Each width is compiled anew, so there are few: powers of two, and None for all the cores.
        width = None if share() >= usable_cores() else 1 << share().bit_length() - 1
        with self._lock:
            engine = self._idle[width].pop() if self._idle[width] else self.engine.twin(width)
        try:
            yield engine
        finally:
            with self._lock:
                self._idle[width].append(engine)

    def close(self) -> None:
        with self._lock:
            for engines in self._idle.values():
                for engine in engines:
                    engine.close()
