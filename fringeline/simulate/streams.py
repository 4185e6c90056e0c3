"""Loops of frames for each mode: what the demo, the warm-up and the benchmarks run on."""

import numpy as np

from fringeline.arrays import Shape
from fringeline.simulate import noise
from fringeline.simulate.holograms import drifting_cells, hologram

DEFAULT_SIDE = {"holo": 1024, "phase": 256}


def simulated_frames(mode: str, shape: Shape | None = None, count: int = 32) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    shape = shape or (DEFAULT_SIDE[mode], DEFAULT_SIDE[mode])
    phases = drifting_cells(shape, count)
    if mode == "phase":
        return [noise.gaussian(rng, phase, 0.6) for phase in phases]
    # A weak object wave on a noisy 12-bit camera leaves about 0.3 rad of phase noise.
    holograms = (hologram(phase, amplitude=0.2, rng=rng, noise=0.33) for phase in phases)
    return [(1200 * light + 300).clip(0, 4095).astype(np.uint16) for light in holograms]
