"""Read the frame that the setting `background` names."""

import numpy as np

from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError
from fringeline.pipeline.settings import Settings


def read_background(settings: Settings, reading: ReadOptions) -> np.ndarray | None:
    if not settings.background:
        return None
    from fringeline.acquire.files import open_stack  # its decoders are slow to load

    key = settings.background_key or reading.key
    stack = open_stack(settings.background, reading.model_copy(update={"key": key}), lenient=True)
    if len(stack) != 1:
        raise FringelineError(f"A background is one frame; {stack.name} has {len(stack)}.")
    return next(iter(stack))
