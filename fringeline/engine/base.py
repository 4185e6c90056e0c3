"""What every back end offers, and the check that each has to pass."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.errors import FringelineError
from fringeline.engine.model import Model

if TYPE_CHECKING:
    from fringeline.engine.dense import DenseEngine

TensorShape = tuple[int, ...]
_Plan = TypeVar("_Plan")


class Unavailable(FringelineError):
    """A back end cannot serve on this machine; the message says what is missing."""


class NotOnDevice(Exception):
    """The CPU has to do this work: its graph is still being built, or it is too large."""


@contextmanager
def starting(subject: str) -> Iterator[None]:
    """Turn whatever a GPU library raises as it starts into `Unavailable`. They raise all sorts."""
    try:
        yield
    except Unavailable:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise Unavailable(f"{subject} cannot start: {type(error).__name__}: {reason}.") from error


class Engine(Protocol):
    """One model on one device, for one thread at a time unless it says otherwise.

    Construct it (or get `Unavailable`), call `run` any number of times, then `close`. The first
    `run` at a shape compiles, allocates and warms up; later ones reuse all of that.
    """

    backend: str
    device: str
    precision: str

    def run(self, batch: Float) -> Float:
        """Map (1, channels, rows, columns) to new planes of that size."""

    def close(self) -> None: ...


def dense_engine(network: object) -> "DenseEngine | None":
    """Return the engine behind a network, or the network itself, if that is a `DenseEngine`."""
    engine: Any = getattr(network, "engine", network)
    return engine if hasattr(engine, "programs") else None  # a CPU's start need not import it


def probe_error(engine: Engine, model: Model) -> float:
    """Return the RMS error from the float32 reference on the model's probe; infinite for NaN."""
    given, expected = model.probe()
    error = float(np.sqrt(np.mean((engine.run(given) - expected) ** 2, dtype=np.float64)))
    return error if np.isfinite(error) else float("inf")


class PerShape(Generic[_Plan]):
    """A cache of what was built for the last few shapes, so changing sizes cannot fill memory."""

    def __init__(
        self, build: Callable[[TensorShape], _Plan], release: Callable[[_Plan], None] | None = None
    ) -> None:
        self._build, self._release = build, release
        self._plans: OrderedDict[TensorShape, _Plan] = OrderedDict()

    def __getitem__(self, shape: TensorShape) -> _Plan:
        if shape not in self._plans:
            self.shrink(2)
            self._plans[shape] = self._build(shape)
        self._plans.move_to_end(shape)
        return self._plans[shape]

    def shrink(self, count: int = 0) -> None:
        while len(self._plans) > count:
            plan = self._plans.popitem(last=False)[1]
            if self._release:
                self._release(plan)
