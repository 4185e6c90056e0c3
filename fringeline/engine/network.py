"""A model on an engine, as the stages use it."""

import numpy as np

from fringeline.common.arrays import Float
from fringeline.engine.model import Model
from fringeline.engine.select import open_engine
from fringeline.engine.tiles import run_tiled
from fringeline.pipeline.settings import Settings

_TILE_PIXELS = 640 * 640


class Network:
    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self.multiple = model, model.card.multiple
        self._asked = settings.backend, settings.precision
        precision = None if settings.precision == "auto" else settings.precision
        self.engine = open_engine(model, settings.backend, precision)

    def serves(self, model: Model, settings: Settings) -> bool:
        return (self.model.sha256, *self._asked) == (
            model.sha256,
            settings.backend,
            settings.precision,
        )

    def __call__(self, planes: Float) -> Float | None:
        """The output, valid until the next call; None if any of it is not finite."""
        output = run_tiled(self.engine, planes, self.multiple, _TILE_PIXELS)
        return output if np.isfinite(output).all() else None
