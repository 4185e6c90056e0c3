"""Training the WPD-Net that is told the noise."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fringeline.common.arrays import Float, Shape
from fringeline.engine.graphs.builder import Graph
from fringeline.engine.graphs.phase import applying_graph, encoding_graph, kind_of
from fringeline.engine.pytorch.interpreter import Interpreter
from fringeline.preprocess.holography.cells import CELL
from fringeline.simulate.told_noise import Sample
from fringeline.train.losses import hybrid_loss
from fringeline.train.phase_task import PhaseTask
from fringeline.train.task import Batch, quickly

_ENOUGH = 0.003  # of the noise's variance; the mean that is given back afterwards leaves as much
_UNCERTAINTY_WEIGHT = 0.05


@cache
def _interpreter(
    write: Callable[[int, Shape], Graph], shape: torch.Size, device: torch.device
) -> Interpreter:
    """Return a graph for batches of images of this shape."""
    return Interpreter(write(shape[0], (shape[2], shape[3])), lambda constant: constant.to(device))


def apply_outputs(
    outputs: Tensor, filters: Tensor, variance: Tensor, harmonic: Tensor
) -> tuple[Tensor, Tensor]:
    """Do as `FilterBank.apply`, with gradients. Return the correction, and the variance left."""
    apply = _interpreter(applying_graph, variance.shape, variance.device)
    made = apply(
        outputs=outputs.contiguous(), filters=filters, variance=variance, harmonic=harmonic
    )
    return made["correction"], made["left"]


class ToldTask(PhaseTask):
    """Lowers the log of the error over the noise, so that every level of noise counts alike.

    The variance that the network expects is fitted to its real errors by their likelihood.
    """

    tolerance = 0.02  # of gains, and of terms in units of the noise

    def encode(self, sample: Sample) -> tuple[Float, ...]:
        noise = sample.noise
        light = np.ones_like(sample.noisy) if noise.light is None else noise.light
        return sample.noisy[None], light[None], noise.variance[None], kind_of(noise)

    @torch.no_grad()
    def prepare(self, batch: Batch) -> Batch:
        """Make the bands and the filter bank, on the batch's device."""
        wrapped, noisy, clean, present, light, variance, kind = batch
        encode = _interpreter(encoding_graph, wrapped.shape, wrapped.device)
        bank = encode(wrapped=wrapped, light=light, variance=variance, kind=kind)
        return bank["inputs"], noisy, clean, present, bank["filters"], variance, bank["harmonic"]

    def score(self, batch: Batch) -> Tensor:
        return self._relative(batch, self._judge(batch)[1]).sqrt().mean()

    def _losses(self, batch: Batch, progress: float) -> Tensor:
        phase, error, left = self._judge(batch)
        # One wild pixel must not take over the step.
        seen = torch.minimum(error, 100 * left).detach()
        surprise = ((left.log() + seen / left) * batch[3]).mean((1, 2, 3))
        if self.recipe.final_alpha is None:
            main = (self._relative(batch, error) + _ENOUGH).log()
        else:
            main = hybrid_loss(phase, batch[2], alpha=progress * self.recipe.final_alpha)
        return main + _UNCERTAINTY_WEIGHT * (surprise - surprise.detach())

    def _judge(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return the denoised phase, its squared error, and the variance expected of it."""
        cells, noisy, clean, present, filters, variance, harmonic = batch
        with quickly(self.network, cells):
            features = self.network.read(cells.contiguous(memory_format=torch.channels_last))
        outputs = self.network.choose(cells, features.float())
        correction, left = apply_outputs(outputs, filters, variance, harmonic)
        # The small difference comes first, or rounding would hide the error in bright light.
        miss = torch.remainder(noisy - clean + np.pi, 2 * np.pi) - np.pi
        miss = torch.where((noisy - clean).abs() < np.pi, noisy - clean, miss) + correction
        error = (2 * torch.sin(miss / 2)).square() * present
        return clean + miss * present, error, left + 1e-4 * variance

    @staticmethod
    def _relative(batch: Batch, error: Tensor) -> Tensor:
        """Return each sample's error over its noise. Dark parts count for little in both."""
        present, harmonic = batch[3], batch[-1]
        share = functional.avg_pool2d(present.to(error), CELL)
        noise = harmonic + 1e-10
        usual = (noise * share).sum((1, 2, 3), True) / (share.sum((1, 2, 3), True) + 1e-6)
        weight = 1 / (noise + usual)
        total = (functional.avg_pool2d(error, CELL) * weight).sum((1, 2, 3))
        return total / ((share * noise * weight).sum((1, 2, 3)) + 1e-6)
