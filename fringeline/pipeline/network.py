"""A model on an engine, as the stages use it."""

import numpy as np

from fringeline.arrays import Float
from fringeline.engine.model import load_model
from fringeline.engine.select import open_engine
from fringeline.engine.tiles import run_tiled
from fringeline.errors import FringelineError
from fringeline.pipeline.settings import Settings

_TILE_PIXELS = 640 * 640


class Network:
    def __init__(self, name: str, family: str, settings: Settings) -> None:
        self.model = load_model(name)
        if self.model.card.family != family:
            raise FringelineError(
                f"{name} is a {self.model.card.family} model, but this mode needs a {family} one."
            )
        self.multiple = self.model.card.multiple
        precision = None if settings.precision == "auto" else settings.precision
        self.engine = open_engine(self.model, settings.backend, precision)

    def __call__(self, planes: Float) -> Float | None:
        """The output, valid until the next call; None if any of it is not finite."""
        output = run_tiled(self.engine, planes, self.multiple, _TILE_PIXELS)
        return output if np.isfinite(output).all() else None
