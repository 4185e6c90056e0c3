"""Images as indexes into one table: the colours, then greyed ones, then "no value"."""

from collections.abc import Callable

import numpy as np

COLOURS, MARKS, _MISSING = 224, 28, 255
_VEIL_SHARE, _VEIL_GREY = 0.25, 85  # a veiled pixel keeps this much colour, on top of this grey


def palette(shades: Callable[[int], np.ndarray]) -> np.ndarray:
    """Return the (256, 3) table, from a function that gives so many even steps of a colour map."""
    table = np.zeros((256, 3), np.uint8)
    table[:COLOURS] = shades(COLOURS)
    table[COLOURS : COLOURS + MARKS] = _VEIL_SHARE * shades(MARKS) + _VEIL_GREY
    return table


def indexes(
    image: np.ndarray, levels: tuple[float, float], veiled: np.ndarray | None
) -> np.ndarray:
    """Return each pixel's place in the `palette`."""
    low, high = map(float, levels)
    with np.errstate(invalid="ignore", over="ignore"):
        scaled = (image - low) * (COLOURS / (high - low))
        places = np.clip(scaled, 0, COLOURS - 1, out=scaled).astype(np.uint8)
    if veiled is not None and veiled.any():
        places = np.where(veiled, places // (COLOURS // MARKS) + COLOURS, places)
    if np.isnan(scaled.max()):
        places[np.isnan(scaled)] = _MISSING
    return places
