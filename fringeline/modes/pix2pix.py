"""The stage that unwraps and denoises a dosimeter frame in one step."""

import numpy as np

from fringeline.common.angles import wrap
from fringeline.common.errors import FrameError
from fringeline.engine.network import Network
from fringeline.pipeline.stage import Work
from fringeline.unwrap.speckle_cells import SMALLEST_SIDE, alive, from_cells, misfit, speckle_cells

_MOST_MISFIT = 0.9  # the true phase gives about 0.6


class Pix2Pix:
    name = "unwrap"

    def __init__(self, network: Network, sigma: float) -> None:
        self._network, self._sigma = network, sigma

    def __call__(self, work: Work) -> None:
        result, wrapped = work.result, work.result["wrapped"]
        shape = wrapped.shape[0], wrapped.shape[1]
        if min(shape) < SMALLEST_SIDE:
            raise FrameError(f"pix2pix needs {SMALLEST_SIDE} px a side, not {shape}.")
        cells = speckle_cells(wrapped, self._sigma)
        phase = self._network(cells)
        if phase is None:
            work.give_no_phase("non_finite", shape)
            return
        miss = misfit(cells, phase, self._sigma)
        result.info["misfit"] = overall = float(np.sqrt(np.mean(miss**2)))
        trust = np.clip(1.5 - miss / 2.5, 0, 1) * alive(cells)
        if overall > _MOST_MISFIT or miss.max() > 5 * _MOST_MISFIT or alive(cells).mean() < 0.5:
            result.flags.add("unexplained")
            trust *= 0.3
        unwrapped, confidence = from_cells(phase, shape), from_cells(trust, shape).clip(0, 1)
        if (missing := np.isnan(wrapped)).any():
            unwrapped[missing], confidence[missing] = np.nan, 0
        result.arrays.update(denoised=wrap(unwrapped), unwrapped=unwrapped, confidence=confidence)
