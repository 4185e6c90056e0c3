"""Choose an array's colours and their range, from what its mode declares."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fringeline.common.layout import Layout
from fringeline.common.palette import palette

Limits = tuple[float, float]
ColourMap = Literal["viridis", "gray", "twilight", "inferno"]
TURN = -math.pi, math.pi
_BRIGHTNESS = "grey", "dB"  # the units of amplitudes and B-scans
_PERCENTILES = 0.1, 99.9  # a few wild pixels should not flatten all the others
_SAMPLES = 1 << 14  # pixels of a frame that its range is taken from
_LEAST_SPAN = 1e-5  # of the values' size; float32 holds no finer shades


def colour_map(layout: Layout, name: str) -> ColourMap:
    """Return the matplotlib colour map for one of a mode's arrays."""
    output = layout.output(name)
    return "twilight" if output.cyclic else "gray" if output.unit in _BRIGHTNESS else "viridis"


def table_of(colours: ColourMap) -> np.ndarray:
    """Return a colour map's `palette`."""
    from matplotlib import colormaps

    return palette(lambda count: colormaps[colours](np.linspace(0, 1, count), bytes=True)[:, :3])


@dataclass
class Range:
    """The one range that holds every frame's own, however many frames there are."""

    trusted: Limits | None = None
    doubtful: Limits | None = None  # stands in if no pixel of any frame is trusted

    def add(self, image: np.ndarray, veiled: np.ndarray | None) -> None:
        """Widen the range to hold a frame."""
        usable = np.isfinite(image)
        if (trusted := usable if veiled is None else usable & ~veiled).any():
            self.trusted = _widened(self.trusted, image[trusted])
        elif usable.any():
            self.doubtful = _widened(self.doubtful, image[usable])

    def limits(self) -> Limits:
        """Return the values of the first and the last colour, which always differ."""
        low, high = self.trusted or self.doubtful or (0.0, 1.0)
        least = _LEAST_SPAN * max(abs(low), abs(high)) or 1.0
        return (low, high) if high - low >= least else (low - least, high + least)


def _widened(limits: Limits | None, values: np.ndarray) -> Limits:
    sample = values[:: len(values) // _SAMPLES | 1]  # an odd step does not keep to a few columns
    low, high = map(float, np.percentile(sample.astype(float), _PERCENTILES))
    if low == high:  # all that there is to see is in the few other pixels
        low, high = float(values.min()), float(values.max())
    return (min(low, limits[0]), max(high, limits[1])) if limits else (low, high)
