"""Training Pix2Pix, with the adversarial and L1 losses."""

from functools import cache

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import softplus

from fringeline.common.arrays import Float
from fringeline.common.errors import FringelineError
from fringeline.engine.families import Pix2Pix
from fringeline.engine.pytorch import ModuleRunner
from fringeline.networks import pix2pix, pix2pix_paper
from fringeline.simulate import dosimeter
from fringeline.simulate.fields import log_uniform
from fringeline.simulate.noise import decorrelation
from fringeline.train.task import Batch, Schedule, Task, finite
from fringeline.train.user_data import Pair, Pairs
from fringeline.unwrap.speckle_cells import SMALLEST_SIDE, to_cells

_L1_WEIGHT = 100
_BANK = 48


@cache
def _noise(index: int) -> tuple[Float, Float]:
    """Speckle and decorrelation, twice over each way. Fresh fields would triple a step's time."""
    rng = np.random.default_rng([2**32, 2**32, 3, index])
    mu = 0.5 if index % 3 == 0 else rng.uniform(0.2, 0.95)
    error = decorrelation(rng, np.zeros(dosimeter.SHAPE, np.float32), mu, dosimeter.GRAIN_PX)
    if index % 4 == 1:  # the camera's own noise
        error += rng.normal(0, rng.uniform(0.02, 0.2), error.shape)
    return np.tile(dosimeter.rayleigh(rng), (2, 2)), np.tile(error, (2, 2))


def _measured(rng: Generator, phase: Float, sigma: float, fields: np.ndarray) -> Float:
    """Return a frame before its wrapping, with noise from among those fields of the bank."""
    speckle, error = (
        _noise(int(rng.choice(fields)))[part][y : y + 512, x : x + 512]
        for part, (y, x) in enumerate(rng.integers(512, size=(2, 2)))
    )
    return phase * np.float32(sigma) * speckle + error


class DosimeterTask(Task):
    family = Pix2Pix.name
    tolerance = 0.01
    schedule = Schedule("muon", 0.006, steps=5_000)
    batch_size, validation_batches = 12, 16
    simulated = (
        "Simulated only: dosimeter frames with peaks of 0.1 pi to pi, sigma 2.5 to 20, mu"
        " 0.2 to 0.95 and dead discs; a fifth of them moved, turned or negated."
    )

    def __init__(self, pairs: Pairs | None = None) -> None:
        self._pairs = pairs
        self.network, self._critic = self._players()
        self.trained = nn.ModuleList([self.network, self._critic])
        self.data = pairs.description if pairs else self.simulated

    @staticmethod
    def _players() -> tuple[nn.Module, nn.Module]:
        return pix2pix.Generator(pix2pix.Pix2PixConfig()), pix2pix.Discriminator()

    @staticmethod
    def _simulated(rng: Generator, fields: np.ndarray) -> tuple[Float, Float]:
        peak = np.pi if rng.random() < 0.3 else rng.uniform(0.1 * np.pi, np.pi)
        sigma = min(log_uniform(rng, 2.5, 22), 20)
        phase = dosimeter.dose(rng, peak=peak)
        if rng.random() < 0.2:  # moved, turned or negated, so that position alone is not trusted
            turned = np.rot90(phase, int(rng.integers(4))) * np.float32(rng.choice([-1, 1]))
            phase = np.roll(turned, tuple(rng.integers(-60, 61, 2)), (0, 1))
        noisy = _measured(rng, phase, sigma, fields)  # the cells take it round the circle
        if rng.random() < 0.15:
            centre = tuple(rng.uniform(50, 462, 2))
            noisy = dosimeter.with_dead_disc(noisy, centre, rng.uniform(20, 70))
        return Pix2Pix.encode(noisy, sigma), to_cells(phase)

    @staticmethod
    def _given(pair: Pair) -> tuple[Float, Float]:
        if not pair.sigma or min(pair.noisy.shape) < SMALLEST_SIDE or np.isnan(pair.clean).any():
            raise FringelineError(
                f"Pix2Pix pairs need sigma, {SMALLEST_SIDE} px a side and a whole truth."
            )
        return Pix2Pix.encode(pair.noisy, pair.sigma), to_cells(pair.clean)

    def _batch(self, rng: Generator, held_out: bool) -> Batch:
        count = range(self.batch_size)
        if self._pairs:
            pairs = self._pairs.validation if held_out else self._pairs.training
            samples = [self._given(pairs[rng.integers(len(pairs))]) for _ in count]
        else:
            samples = [self._simulated(rng, _BANK * held_out + np.arange(_BANK)) for _ in count]
        cells, truth = (torch.from_numpy(np.stack(part)) for part in zip(*samples, strict=True))
        return cells, truth[:, None]

    def batch(self, rng: Generator, step: int) -> Batch:
        return self._batch(rng, held_out=False)

    def validation(self) -> list[Batch]:
        rng = np.random.default_rng([2**32, 2**32, 0])  # no training step has this seed
        return [self._batch(rng, held_out=True) for _ in range(self.validation_batches)]

    def loss(self, batch: Batch, progress: float) -> Tensor:
        """One sum for both players: each term reaches only its own player's weights."""
        cells, truth = batch
        made = self.network(cells)
        real, fake = (self._critic(torch.cat([cells, x], 1)) for x in (truth, made.detach()))
        frozen = {name: value.detach() for name, value in self._critic.named_parameters()}
        verdict = torch.func.functional_call(self._critic, frozen, torch.cat([cells, made], 1))
        adversarial = softplus(-verdict).mean() + (softplus(-real) + softplus(fake)).mean() / 2
        return (made - truth).abs().mean() + adversarial / _L1_WEIGHT

    def score(self, batch: Batch) -> Tensor:
        return (self.network(batch[0]) - batch[1]).square().mean((1, 2, 3)).sqrt().mean()

    def probe(self) -> Tensor:
        return torch.from_numpy(self._simulated(np.random.default_rng(0), np.arange(_BANK))[0])[
            None
        ]

    def scores(self) -> dict[str, float]:
        def error(sigma: float, index: int) -> float:
            wrapped, _, truth = dosimeter.unseen_frame(index, sigma)
            found = finite(Pix2Pix.apply(ModuleRunner(self.network), wrapped, sigma))
            return float(np.sqrt(np.mean((found.unwrapped - truth) ** 2)))

        return {
            f"RMSE, sigma {sigma}": round(float(np.mean([error(sigma, n) for n in range(20)])), 4)
            for sigma in (4.5, 20)
        }


class ImageTask(DosimeterTask):
    """The paper's own: whole frames, one peak, and the standard schedule of Pix2Pix."""

    tolerance = 0.03
    schedule = Schedule("adam", 2e-4, steps=3_000, momentum=0.5)
    batch_size, validation_batches = 8, 3
    simulated = "Simulated only: dosimeter frames with a peak of pi, sigma 2.5 to 10 and mu 0.5."

    @staticmethod
    def _players() -> tuple[nn.Module, nn.Module]:
        config = pix2pix_paper.ImageConfig()
        return pix2pix_paper.ImageGenerator(config), pix2pix_paper.ImageDiscriminator(config)

    @staticmethod
    def _simulated(rng: Generator, fields: np.ndarray) -> tuple[Float, Float]:
        phase = dosimeter.dose(rng)
        published = fields[(fields % 3 == 0) & (fields % 4 != 1)]  # as `_noise` makes them
        return Pix2Pix.encode_image(_measured(rng, phase, rng.uniform(2.5, 10), published)), phase

    @staticmethod
    def _given(pair: Pair) -> tuple[Float, Float]:
        if pair.noisy.shape != dosimeter.SHAPE or not (np.abs(pair.clean) <= np.pi + 1e-3).all():
            raise FringelineError(
                "The paper's Pix2Pix needs pairs of 512 x 512 px, with a whole truth within +-pi."
            )
        return Pix2Pix.encode_image(pair.noisy), pair.clean
