"""Training WPD-Net."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from fringeline import networks
from fringeline.common.arrays import Float
from fringeline.engine.families import WpdNet
from fringeline.engine.pytorch import ModuleRunner
from fringeline.networks.wpdnet import WPDNetConfig
from fringeline.simulate import noise, surfaces
from fringeline.simulate.phase_mix import broad_pair, cell_pair, paper_pair
from fringeline.simulate.phase_scores import standard_scores
from fringeline.train.losses import circular_mse, hybrid_loss
from fringeline.train.task import Batch, Schedule, finite

PairSource = Callable[[Generator, int], tuple[Float, Float]]


@dataclass(frozen=True)
class PhaseRecipe:
    pairs: PairSource
    data: str
    schedule: Schedule
    batches: tuple[tuple[int, int], ...]  # (patches, side), taken in turn
    final_alpha: float  # the share of SSIM in the loss at the end of training
    root: bool  # the root of each patch's loss lets nearly clean patches count too
    crop: int | None = None  # the side that the network sees, where a whole patch costs too much
    test_frames: int = 20  # of each standard set, for the model's record


BROAD = PhaseRecipe(
    broad_pair,
    "Simulated only: planes, bumps, chirps, caps, steps, bars, fibres, specks and texture, under"
    " Gaussian, speckle, mixed, decorrelation and demodulation noise from none to -3 dB.",
    Schedule("muon", 0.006, steps=13_000),
    batches=((12, 96), (24, 48), (12, 96), (4, 192)),
    final_alpha=0.02,
    root=True,
)
# The paper-size network costs 5 MFLOP a pixel to train: this is what a CPU can afford.
BROAD_SMALL = replace(
    BROAD, schedule=Schedule("muon", 0.006, 5_500), batches=((6, 96),), crop=40, test_frames=2
)
CELLS = replace(
    BROAD,
    pairs=cell_pair,
    data="Simulated only: the broad mix, with half given over to cells, specks and tight rings.",
    schedule=Schedule("muon", 0.004, 12_000),
)
PAPER = PhaseRecipe(
    paper_pair,
    "Simulated only: the paper's surfaces under its Gaussian, speckle and mixed noise.",
    Schedule("adam", 1e-4, steps=200_000, stages=4),  # 200 epochs of 4,000 frames
    batches=((4, 256),),
    final_alpha=1.0,
    root=False,
)
CELLS_SMALL = replace(
    BROAD_SMALL, pairs=CELLS.pairs, data=CELLS.data, schedule=Schedule("muon", 0.002, 1_800)
)
RECIPES = {"broad": BROAD, "cells": CELLS, "paper": PAPER}
SMALL_RECIPES = RECIPES | {"broad": BROAD_SMALL, "cells": CELLS_SMALL}


class PhaseTask:
    family = WpdNet.name
    tolerance = 0.01

    def __init__(
        self, config: WPDNetConfig, recipe: PhaseRecipe, held_out: PairSource | None = None
    ):
        self.build(config)
        self.recipe, self.schedule, self.data = recipe, recipe.schedule, recipe.data
        self._held_out = held_out or recipe.pairs

    def build(self, config: WPDNetConfig) -> None:
        """Give the task a fresh network."""
        self.trained = networks.build(self.family, asdict(config))
        self.network: Any = self.trained

    @staticmethod
    def encode(noisy: Float) -> Float:
        return WpdNet.encode(noisy)

    def batch(self, rng: Generator, step: int) -> Batch:
        count, side = self.recipe.batches[step % len(self.recipe.batches)]
        batch = self._stack([self.recipe.pairs(rng, side) for _ in range(count)])
        if crop := self.recipe.crop:
            top, left = rng.integers(0, side - crop + 1, 2)
            return tuple(images[..., top : top + crop, left : left + crop] for images in batch)
        return batch

    def validation(self) -> list[Batch]:
        rng = np.random.default_rng([2**32, 2**32, 0])  # no training step has this seed
        side, batches = self.recipe.batches[0][1], 2 if self.recipe.crop else 16
        return [self._stack([self._held_out(rng, side) for _ in range(12)]) for _ in range(batches)]

    def loss(self, batch: Batch, progress: float) -> Tensor:
        if progress > 0.4:
            # Small batches of mixed noise have wild statistics: finish on those used at run time.
            for module in self.network.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()
        losses = self._losses(batch, progress)
        return (losses.clamp(min=0) + 1e-4).sqrt().mean() if self.recipe.root else losses.mean()

    def score(self, batch: Batch) -> Tensor:
        return circular_mse(*self._denoise(batch)).sqrt().mean()

    def probe(self) -> Tensor:
        rng = np.random.default_rng(0)
        clean = surfaces.caps(rng, (64, 96)) + surfaces.chirp(rng, (64, 96), slope=1)
        noisy = noise.gaussian(rng, clean, np.linspace(0, 1.2, 96, dtype=np.float32))
        return torch.from_numpy(self.encode(noisy))[None]

    def denoise(self, noisy: Float) -> Float:
        return finite(WpdNet.apply(ModuleRunner(self.network), noisy))

    def scores(self) -> dict[str, float]:
        return standard_scores(self.denoise, self.recipe.test_frames)

    def _losses(self, batch: Batch, progress: float) -> Tensor:
        return hybrid_loss(*self._denoise(batch), alpha=progress * self.recipe.final_alpha)

    def _denoise(self, batch: Batch) -> tuple[Tensor, Tensor]:
        bands, noisy, clean, present = batch
        return torch.where(present, noisy + self.network(bands).float(), clean), clean

    def _stack(self, pairs: list[tuple[Float, Float]]) -> Batch:
        noisy, clean = (np.stack(images)[:, None] for images in zip(*pairs, strict=True))
        planes = np.stack([self.encode(image[0]) for image in noisy])
        present = np.isfinite(noisy) & np.isfinite(clean)
        arrays = planes, np.nan_to_num(noisy), np.nan_to_num(clean), present
        return tuple(torch.from_numpy(array) for array in arrays)
