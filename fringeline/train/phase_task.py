"""What the training of every form of WPD-Net has in common."""

from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from fringeline import networks
from fringeline.common.arrays import Float
from fringeline.engine.families import WpdNet
from fringeline.engine.pytorch import ModuleRunner
from fringeline.networks.wpdnet_blocks import WPDNetConfig
from fringeline.simulate import noise, surfaces
from fringeline.simulate.phase_scores import standard_scores
from fringeline.simulate.told_noise import Sample, as_phase
from fringeline.train.losses import circular_mse, hybrid_loss
from fringeline.train.phase_recipes import PhaseRecipe, SampleSource
from fringeline.train.task import Batch, Task, finite


class PhaseTask(Task):
    """A batch is the network's input, the noisy and clean phase, where both exist, and any more."""

    family = WpdNet.name
    tolerance = 0.01

    def __init__(
        self, config: WPDNetConfig, recipe: PhaseRecipe, held_out: SampleSource | None = None
    ):
        self.trained = networks.build(self.family, asdict(config))
        self.network: Any = self.trained
        self.recipe, self.schedule, self.data = recipe, recipe.schedule, recipe.data
        self._held_out = held_out or recipe.samples

    def encode(self, sample: Sample) -> tuple[Float, ...]:
        """Return the network's input, or what `prepare` makes it from, and any more it takes."""
        raise NotImplementedError

    def batch(self, rng: Generator, step: int) -> Batch:
        count, side = self.recipe.batches[step % len(self.recipe.batches)]
        return self._stack([self.recipe.samples(rng, side) for _ in range(count)])

    def validation(self) -> list[Batch]:
        rng = np.random.default_rng([2**32, 2**32, 0])  # no training step has this seed
        side, batches = self.recipe.batches[0][1], self.recipe.test_frames
        return [self._stack([self._held_out(rng, side) for _ in range(12)]) for _ in range(batches)]

    def loss(self, batch: Batch, progress: float) -> Tensor:
        if progress > 0.4:
            # Small batches of mixed noise have wild statistics: finish on those used at run time.
            for module in self.network.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()
        return self._losses(batch, progress).mean()

    def score(self, batch: Batch) -> Tensor:
        return circular_mse(*self._denoise(batch)).sqrt().mean()

    def probe(self) -> Tensor:
        rng = np.random.default_rng(0)
        clean = surfaces.caps(rng, (64, 96)) + surfaces.chirp(rng, (64, 96), slope=1)
        noisy = noise.gaussian(rng, clean, np.linspace(0, 1.2, 96, dtype=np.float32))
        return self.prepare(self._stack([as_phase(noisy, clean)]))[0]

    def denoise(self, noisy: Float) -> Float:
        """Return what the mode `phase` would, with the network as it is now."""
        return finite(WpdNet.apply_blindly(ModuleRunner(self.network), noisy)).phase

    def scores(self) -> dict[str, float]:
        return standard_scores(self.denoise, self.recipe.test_frames)

    def _losses(self, batch: Batch, progress: float) -> Tensor:
        """Return each sample's loss."""
        if self.recipe.final_alpha is None:  # the root lets nearly clean patches count too
            return (circular_mse(*self._denoise(batch)) + 1e-4).sqrt()
        return hybrid_loss(*self._denoise(batch), alpha=progress * self.recipe.final_alpha)

    def _denoise(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the denoised and the clean phase, which agree where there is no truth."""
        raise NotImplementedError

    def _stack(self, samples: list[Sample]) -> Batch:
        noisy, clean = np.stack([(one.noisy, one.clean) for one in samples], 1)[:, :, None]
        planes, *more = map(np.stack, zip(*map(self.encode, samples), strict=True))
        present = np.isfinite(noisy) & np.isfinite(clean)
        arrays = planes, np.nan_to_num(noisy), np.nan_to_num(clean), present, *more
        return tuple(torch.from_numpy(array) for array in arrays)


class BlindTask(PhaseTask):
    """Goes on with a model or a checkpoint of format 1."""

    def encode(self, sample: Sample) -> tuple[Float, ...]:
        return (WpdNet.encode_bands(sample.noisy),)

    def _denoise(self, batch: Batch) -> tuple[Tensor, Tensor]:
        bands, noisy, clean, present = batch
        return torch.where(present, noisy + self.network(bands), clean), clean
