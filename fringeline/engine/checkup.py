"""Try each back end on each shipped model."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fringeline.engine.base import probe_error
from fringeline.engine.dense import dense_engine
from fringeline.engine.model import Model
from fringeline.engine.select import OPENERS
from fringeline.preprocess.holography.cells import CELL

SIDES = {"wpdnet": 256, "fen2n": 512, "pix2pix": 32}  # the input that each family's figures are for


@dataclass(frozen=True)
class Finding:
    device: str
    precision: str
    error: float
    agrees: bool
    side: int
    median_ms: float
    proof: dict[str, float]  # a GPU's RMS error from the CPU path on the test frame, by unit


def median_ms(work: Callable[[], object], seconds: float = 0.3) -> float:
    """Return the median time in ms of as many calls as fit `seconds`, after one to warm up."""
    work()
    times: list[float] = []
    while sum(times) < seconds:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1e3


def typical_input(model: Model) -> np.ndarray:
    side, given = SIDES[model.card.family], model.probe()[0]
    side //= CELL if model.card.config.get("form") == "told" else 1
    return np.ascontiguousarray(np.tile(given, (1, 1, 8, 8))[..., :side, :side])


def examine(backend: str, model: Model) -> Finding:
    """Measure a back end's error and latency on a model; raise `Unavailable` if it cannot run."""
    engine = OPENERS[backend](model, None)
    try:
        error, batch = probe_error(engine, model), typical_input(model)
        latency = median_ms(lambda: engine.run(batch))
    finally:
        engine.close()
    agrees = error <= model.card.tolerance
    side, proof = SIDES[model.card.family], dense.proof if (dense := dense_engine(engine)) else {}
    return Finding(engine.device, engine.precision, error, agrees, side, latency, proof)
