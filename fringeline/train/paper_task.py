"""Training WPD-Net in its paper's own form."""

from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from fringeline.common.angles import wrap
from fringeline.common.arrays import Float
from fringeline.engine.families import WpdNet
from fringeline.simulate import noise, surfaces
from fringeline.simulate.told_noise import Sample, as_phase
from fringeline.train import phase_recipes
from fringeline.train.losses import image_hybrid_loss
from fringeline.train.phase_task import PhaseTask
from fringeline.train.task import Batch, quickly

_EPOCHS = 200
_SIDE = 256
_VALIDATION_FRAMES = 8


def published_pair(rng: Generator, side: int) -> tuple[Float, Float]:
    """Draw a (noisy, clean) pair from the paper's three sets, within its limits of noise."""
    top, left = rng.integers(0, _SIDE - side + 1, 2)
    clean = surfaces.planar(rng)[top : top + side, left : left + side]
    kind = rng.integers(3)
    if kind == 0:
        return noise.speckle(rng, clean, rng.uniform(0.05, 0.1)), clean
    if kind == 1:
        return noise.gaussian(rng, clean, noise.sigma_at(rng.uniform(0, 10))), clean
    return noise.mixed(rng, clean, rng.uniform(0.08, 0.1), noise.sigma_at(rng.uniform(0, 5))), clean


PAPER = replace(phase_recipes.PAPER, samples=lambda rng, side: as_phase(*published_pair(rng, side)))
# At the paper's low rate, the number of steps counts for more than their size.
PAPER_SMALL = replace(
    PAPER,
    schedule=replace(PAPER.schedule, steps=40_000),
    batches=((4, 32), (4, 32), (4, 32), (4, 64)),
    test_frames=2,
)
RECIPES = phase_recipes.RECIPES | {"paper": PAPER}
SMALL_RECIPES = {
    name: replace(PAPER_SMALL, samples=recipe.samples, data=recipe.data)
    for name, recipe in RECIPES.items()
}


class PaperTask(PhaseTask):
    """The network gives the wrapped map itself, and the loss is taken on that image."""

    def encode(self, sample: Sample) -> tuple[Float, ...]:
        return (WpdNet.encode_image(sample.noisy),)

    def validation(self) -> list[Batch]:
        # Whole frames: channel attention pools over its input, so crops would flatter it.
        rng = np.random.default_rng([2**32, 2**32, 0])
        return [self._stack([self._held_out(rng, _SIDE)]) for _ in range(_VALIDATION_FRAMES)]

    def score(self, batch: Batch) -> Tensor:
        # The loss at its mean alpha, since a moving alpha would make scores incomparable.
        return image_hybrid_loss(*self._denoise(batch), self._final_alpha / 2).mean()

    def probe(self) -> Tensor:
        noisy = published_pair(np.random.default_rng(0), 96)[0][:64]
        return torch.from_numpy(WpdNet.encode_image(noisy))[None]

    @property
    def _final_alpha(self) -> float:
        return self.recipe.final_alpha or 0

    def _losses(self, batch: Batch, progress: float) -> Tensor:
        epoch = min(int(progress * _EPOCHS) + 1, _EPOCHS)
        return image_hybrid_loss(*self._denoise(batch), epoch / _EPOCHS * self._final_alpha)

    def _stack(self, samples: list[Sample]) -> Batch:
        return super()._stack([sample._replace(clean=wrap(sample.clean)) for sample in samples])

    def _denoise(self, batch: Batch) -> tuple[Tensor, Tensor]:
        image, _, clean, present = batch
        with quickly(self.network, image):
            features = self.network.features(image)
        # The last layer stays in float32: bf16 would round the phase to 0.02 rad.
        return torch.where(present, self.network.phase(features.float()), clean), clean
