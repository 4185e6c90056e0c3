"""Off-axis holograms of known objects."""

import numpy as np
from numpy.random import Generator

from fringeline.common.arrays import Float, Shape
from fringeline.simulate import surfaces
from fringeline.simulate.fields import grid

CARRIER = (0.24, 0.29)


def hologram(
    phase: Float,
    carrier: tuple[float, float] = CARRIER,
    amplitude: float | Float = 1.0,
    rng: Generator | None = None,
    noise: float = 0.0,
) -> Float:
    """Return the intensity of an object wave of amplitude a beside a unit reference wave.

    It is 1 + a^2 + 2 a cos(2 pi f.r + phase), where f is the carrier.
    """
    rows, columns = (
        (2 * np.pi * (f * np.arange(n) % 1)).astype(np.float32)
        for f, n in zip(carrier, phase.shape, strict=True)
    )
    light = 1 + amplitude**2 + 2 * amplitude * np.cos(rows[:, None] + columns + phase)
    if rng is not None:
        light += noise * rng.standard_normal(phase.shape, np.float32)
    return np.asarray(light, np.float32)


def drifting_cells(shape: Shape, count: int, seed: int = 0) -> list[Float]:
    """Return a loop of phase maps: cells that circle over a swell which rises and falls."""
    rng = np.random.default_rng(seed)
    size = min(shape)
    reach = size // 32
    padded = shape[0] + 2 * reach, shape[1] + 2 * reach
    cells = surfaces.caps(rng, padded, 4.5, (size / 26, size / 14), 0.14, power=1, dimple=0.55)
    y, x = grid(shape)
    swell = np.exp(-((y + size / 10) ** 2 + (x - size / 8) ** 2) / (size / 4.5) ** 2)
    frames = []
    for angle in np.linspace(0, 2 * np.pi, count, endpoint=False):
        top, left = (round(reach * (1 + f(angle))) for f in (np.sin, np.cos))
        shifted = cells[top : top + shape[0], left : left + shape[1]]
        frames.append(np.asarray(shifted + np.float32(9 + 2 * np.sin(angle)) * swell))
    return frames
