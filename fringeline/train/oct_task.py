"""Training FEN2N on simulated truth, on real noisy scans, or on both."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from fringeline.common.arrays import Float, Mask, Shape
from fringeline.engine.families import Fen2n
from fringeline.engine.pytorch import ModuleRunner
from fringeline.networks.fen2n import FEN2N
from fringeline.preprocess.oct.speckle import choose_spacing, correlation, measure_scale
from fringeline.simulate import tissue
from fringeline.simulate.bscans import bscan, random_device
from fringeline.simulate.fields import grid, log_uniform
from fringeline.simulate.oct_scores import DEVICES, psnr, unseen_scans
from fringeline.train.neighbours import neighbour_loss
from fringeline.train.task import Batch, Schedule, finite

_PATCH = 64  # side of a sub-image of a real scan


@dataclass(frozen=True)
class OctRecipe:
    schedule: Schedule
    batches: tuple[tuple[int, int], ...]  # (simulated patches, side), taken in turn
    real_patches: int
    real_weight: float
    match_device: bool = False  # simulate only speckle like that of the real scans
    plain: bool = False  # Neighbor2Neighbor's loss


BROAD = OctRecipe(Schedule("muon", 0.006, 22_000), ((8, 128), (8, 128), (3, 224)), 1, 0.3)
BROAD_SMALL = OctRecipe(Schedule("muon", 0.005, 5_000), ((6, 96), (6, 96), (2, 160)), 1, 0.3)
ADAPT = OctRecipe(Schedule("muon", 0.001, 3_000), ((6, 128), (2, 224)), 4, 1.0, match_device=True)
PAPER = OctRecipe(Schedule("adam", 1e-4, 70_000, stages=5), (), 4, 1.0)
RECIPES = {"broad": BROAD, "paper": PAPER}
SMALL_RECIPES = RECIPES | {"broad": BROAD_SMALL}


def _border(rng: Generator, shape: Shape) -> Mask:
    """The blank margin that a device leaves when it aligns scans."""
    y, x = grid(shape)
    angle = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.1) * rng.integers(2)
    return np.asarray(y * np.sin(angle) + x * np.cos(angle) > rng.uniform(0.1, 0.48) * min(shape))


class OctTask:
    family = Fen2n.name
    tolerance = 0.02  # half a grey level, where speckle has 25

    def __init__(self, network: FEN2N, recipe: OctRecipe, scans: list[Float], source: str) -> None:
        self.network = self.trained = network
        self.recipe, self.schedule = recipe, recipe.schedule
        self._scans = [Fen2n.encode(scan)[0] for scan in scans]
        self._correlation: tuple[float, float] | None = None
        parts = []
        if scans:
            measured = correlation(self._scans)
            self.spacing = choose_spacing(measured)
            axial, lateral = measured[:, 1]
            parts.append(
                f"{source}, without truth, by neighbour sub-sampling at {self.spacing} px (speckle"
                f" correlation {axial:.2f} axial, {lateral:.2f} lateral)."
            )
            self._correlation = (axial, lateral) if recipe.match_device else None
        if recipe.batches:
            devices = "with that speckle" if self._correlation else "of random devices"
            parts.append(f"Simulated B-scans {devices}, with their truth.")
        self.data = " ".join(parts)

    def batch(self, rng: Generator, step: int) -> Batch:
        """Simulated scans and truth, real patches, and the axis along which to pair those."""
        noisy = truth = real = np.zeros((0, 1, 1, 1), np.float32)
        if self.recipe.batches:
            count, side = self.recipe.batches[step % len(self.recipe.batches)]
            pairs = [self._simulated(rng, (side, side)) for _ in range(count)]
            noisy, truth = (np.stack(images)[:, None] for images in zip(*pairs, strict=True))
        # Mostly side by side: a pair that straddles a layer's boundary teaches blur.
        axis = int(rng.random() < 0.9)
        if self._scans:
            shape = [_PATCH, _PATCH]
            shape[axis] *= 2 * self.spacing[axis]
            real = np.stack([self._real(rng, shape) for _ in range(self.recipe.real_patches)])[
                :, None
            ]
        return (*(torch.from_numpy(array) for array in (noisy, truth, real)), torch.tensor(axis))

    def _simulated(self, rng: Generator, shape: Shape) -> tuple[Float, Float]:
        near = self._correlation
        if near:
            # Showing power in dB lowers its correlation a little.
            axial, lateral = np.clip(np.add(near, rng.normal(0.05, 0.07, 2)), 0, 0.92)
            near = axial, lateral
        noisy, truth = bscan(rng, tissue.any_sample(rng, shape), random_device(rng, near))
        if rng.random() < 0.2:
            noisy += rng.standard_normal(shape, np.float32) * np.float32(rng.uniform(0, 20))
        # A patch is scaled by its whole frame, which has other parts and other levels.
        scale = measure_scale(noisy)
        if rng.random() < 0.04:
            border = _border(rng, shape)
            noisy[border] = truth[border] = rng.choice([0, 255])
        unit = max(scale.unit, 2) * log_uniform(rng, 0.7, 1.25)
        pair = (np.stack([noisy, truth]) - scale.mean) / unit + rng.normal(0.2, 0.8)
        pair = pair[:, ::-1] if rng.random() < 0.15 else pair
        return pair[0].astype(np.float32), pair[1].astype(np.float32)

    def _real(self, rng: Generator, shape: list[int]) -> Float:
        """The brighter of two random patches, since most of a scan is empty."""
        scan = self._scans[rng.integers(len(self._scans))]
        if (short := np.maximum(np.subtract(shape, scan.shape), 0)).any():
            scan = np.pad(scan, [(0, n) for n in short], "wrap")
        corners = rng.integers(0, np.subtract(scan.shape, shape) + 1, (2, 2))
        patch = max((scan[y : y + shape[0], x : x + shape[1]] for y, x in corners), key=np.mean)
        return patch[:, :: rng.choice([-1, 1])]

    def validation(self) -> list[Batch]:
        rng = np.random.default_rng([2**32, 2**32, 0])  # no training step has this seed
        return [self.batch(rng, step) for step in range(12)]

    def loss(self, batch: Batch, progress: float) -> Tensor:
        noisy, truth, real, axis = batch
        total = noisy.new_zeros(())
        if len(noisy):
            errors = (self.network(noisy) - truth).square().mean((1, 2, 3))
            total = total + (errors + 0.01).sqrt().mean()
        if len(real):
            pairing = 2 + int(axis), self.spacing[int(axis)], self.recipe.plain
            total = total + self.recipe.real_weight * neighbour_loss(self.network, real, *pairing)
        return total

    def score(self, batch: Batch) -> Tensor:
        return self.loss(batch, 1.0)

    def probe(self) -> Tensor:
        noisy = next(unseen_scans(DEVICES["retina, coarse grain"], 1, (128, 128)))[0]
        return torch.from_numpy(Fen2n.encode(noisy))[None]

    def denoise(self, scan: Float) -> Float:
        return finite(Fen2n.apply(ModuleRunner(self.network), scan.astype(np.float32)))

    def scores(self) -> dict[str, float]:
        return {
            f"PSNR, simulated {name}": round(
                float(np.mean([psnr(self.denoise(a), b) for a, b in unseen_scans(device, 3)])), 2
            )
            for name, device in DEVICES.items()
        }
