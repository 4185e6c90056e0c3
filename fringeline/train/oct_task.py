"""Training FEN2N on simulated truth, on real noisy scans, or on both."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from fringeline.common.arrays import Float, Shape
from fringeline.common.errors import FringelineError
from fringeline.engine.families import Fen2n
from fringeline.engine.pytorch import ModuleRunner
from fringeline.networks.fen2n import FEN2N
from fringeline.simulate.oct_scores import DEVICES, psnr, unseen_scans
from fringeline.simulate.scan_mix import scan_pair
from fringeline.train.neighbours import choose_spacing, correlation, neighbour_loss, paper_loss
from fringeline.train.task import Batch, Schedule, Task, finite, quickly

_PATCH = 64  # side of a sub-image of a real scan


@dataclass(frozen=True)
class OctRecipe:
    schedule: Schedule
    batches: tuple[tuple[int, int], ...]  # (simulated patches, side), taken in turn
    real_patches: int
    real_weight: float
    match_device: bool = False  # simulate only speckle like that of the real scans
    plain: bool = False  # Neighbor2Neighbor's loss, in place of the paper's


BROAD = OctRecipe(Schedule("muon", 0.006, 30_000, echoes=3), ((8, 128), (8, 128), (3, 192)), 1, 0.3)
BROAD_SMALL = OctRecipe(Schedule("muon", 0.005, 12_000), ((6, 96), (6, 96), (2, 160)), 1, 0.3)
ADAPT = OctRecipe(Schedule("muon", 0.001, 3_000), ((6, 128), (2, 224)), 4, 1.0, match_device=True)
PAPER = OctRecipe(Schedule("adam", 1e-4, 70_000, stages=5), (), 4, 1.0)
RECIPES = {"broad": BROAD, "paper": PAPER}
SMALL_RECIPES = RECIPES | {"broad": BROAD_SMALL}


class OctTask(Task):
    family = Fen2n.name
    tolerance = 0.02  # half a grey level, where speckle has 25

    def __init__(self, network: FEN2N, recipe: OctRecipe, scans: list[Float], source: str) -> None:
        self.network = self.trained = network
        self.recipe, self.schedule = recipe, recipe.schedule
        self._scans = self.encode(scans)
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

    def encode(self, scans: list[Float]) -> list[Float]:
        """Return real scans as the network sees them."""
        paper = hasattr(self.network.config, "form")
        seen = [
            Fen2n.encode(*pair, paper)[0] for pair in map(Fen2n.examine, scans) if pair[1].speckle
        ]
        if scans and not seen:
            raise FringelineError("No B-scan has speckle, so there is nothing to learn from.")
        return seen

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
        if not self._correlation:
            return scan_pair(rng, shape)
        # Showing power in dB lowers its correlation a little.
        axial, lateral = np.clip(np.add(self._correlation, rng.normal(0.05, 0.07, 2)), 0, 0.92)
        return scan_pair(rng, shape, (axial, lateral))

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
            with quickly(self.network, noisy):
                denoised = self.network(noisy)
            errors = (denoised.float() - truth).square().mean((1, 2, 3))
            total = total + (errors + 0.01).sqrt().mean()
        if len(real):
            pairing = 2 + int(axis), self.spacing[int(axis)]
            total = total + self.recipe.real_weight * neighbour_loss(self.network, real, *pairing)
        return total

    def score(self, batch: Batch) -> Tensor:
        return self.loss(batch, 1.0)

    def probe(self) -> Tensor:
        noisy = next(unseen_scans(DEVICES["retina, coarse grain"], 1, (128, 128)))[0]
        return torch.from_numpy(Fen2n.encode(*Fen2n.examine(noisy), paper=True))[None]

    def denoise(self, scan: Float) -> Float:
        return finite(Fen2n.apply(ModuleRunner(self.network), *Fen2n.examine(scan)))

    def scores(self) -> dict[str, float]:
        return {
            f"PSNR, simulated {name}": round(
                float(np.mean([psnr(self.denoise(a), b) for a, b in unseen_scans(device, 3)])), 2
            )
            for name, device in DEVICES.items()
        }


class PaperOctTask(OctTask):
    """Learns as the paper does: from noisy scans alone, and from next neighbours."""

    def __init__(self, network: FEN2N, recipe: OctRecipe, scans: list[Float], source: str) -> None:
        super().__init__(network, recipe, scans, source)
        self.data = f"{source}, without truth, by neighbour sub-sampling in cells of 2x2 px."

    def batch(self, rng: Generator, step: int) -> Batch:
        """Patches, and which pair of neighbours to take from each of their cells."""
        count = self.recipe.real_patches
        patches = np.stack([self._real(rng, [2 * _PATCH] * 2) for _ in range(count)])[:, None]
        choice = rng.integers(8, size=(count, 1, _PATCH, _PATCH))
        return torch.from_numpy(patches), torch.from_numpy(choice)

    def loss(self, batch: Batch, progress: float) -> Tensor:
        return paper_loss(self.network, batch[0], batch[1], self.recipe.plain)
