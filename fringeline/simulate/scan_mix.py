"""Random patches of B-scans with their truth, as FEN2N is shown them."""

import numpy as np
from numpy.random import Generator

from fringeline.common.arrays import Float, Shape
from fringeline.preprocess.oct.grid import WIDEST_RANGE
from fringeline.preprocess.oct.speckle import SPECKLE_DB
from fringeline.simulate import tissue
from fringeline.simulate.bscans import bscan, random_device
from fringeline.simulate.fields import log_uniform


def scan_pair(
    rng: Generator, shape: Shape, correlation: tuple[float, float] | None = None
) -> tuple[Float, Float]:
    """Draw (noisy, truth) in bins, in units of the speckle about a centre.

    `correlation` is that of the speckle's power between neighbouring bins, if it is not to be any.
    """
    device = random_device(rng, correlation)
    paired = correlation is None and rng.random() < (0.9 if device.speckle > 0.4 else 0.3)
    frame = shape[0], shape[1] * (1 + paired)
    power_db = tissue.any_sample(rng, frame) if rng.random() < 0.98 else np.zeros(frame, np.float32)
    noisy, truth = bscan(rng, power_db, device)
    speckle = SPECKLE_DB * device.grey_per_db * device.speckle
    if rng.random() < 0.15:  # compression, or a display's own noise
        noisy += rng.standard_normal(frame, np.float32) * np.float32(rng.uniform(0, 0.6) * speckle)
    if rng.random() < 0.15:  # the source's power wavers
        noisy += rng.standard_normal(frame[1], np.float32) * np.float32(
            rng.uniform(0, 0.2) * speckle
        )
    if rng.random() < 0.12:  # a glossy surface has little speckle
        glossy = np.clip((power_db - np.percentile(power_db[::3, ::3], 96)) / 3, 0, 0.8)
        noisy += glossy * (truth - noisy)
    pair = np.stack([noisy, truth])
    if paired:
        pair = (pair[..., ::2] + pair[..., 1::2]) / 2
        speckle *= ((1 + device.correlation[1] ** 1.35) / 2) ** 0.5
    unit = max(speckle * log_uniform(rng, 0.75, 1.25), float(np.ptp(truth)) / WIDEST_RANGE)
    # A patch is centred by its whole frame, which has other parts and other levels.
    pair = (pair - pair[1].mean()) / unit + rng.normal(0.3, 1) / device.speckle**0.7
    pair = pair[:, ::-1] if rng.random() < 0.15 else pair
    return pair[0].astype(np.float32), pair[1].astype(np.float32)
