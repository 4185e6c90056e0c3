"""Read the files that a user trains on."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.random import Generator

from fringeline.acquire.files import open_stack
from fringeline.acquire.options import ReadOptions
from fringeline.common.arrays import Float
from fringeline.common.errors import FringelineError
from fringeline.preprocess.oct.spectra_checks import looks_like_spectra

_MOST_PIXELS = 100_000_000
_SMALLEST_SIDE = 32


def load_scans(paths: Sequence[Path], reading: ReadOptions | None) -> tuple[list[Float], str]:
    """The B-scans, thinned evenly if they would not fit in memory, and a phrase about them."""
    stacks = [open_stack(path, reading) for path in paths]
    pixels = sum(len(stack) * next(iter(stack)).size for stack in stacks)
    named = chain.from_iterable(((stack.name, frame) for frame in stack) for stack in stacks)
    scans, digest = [], hashlib.sha256()
    for name, frame in islice(named, 0, None, pixels // _MOST_PIXELS + 1):
        if frame.dtype.kind == "c" or not np.isfinite(frame).all():
            raise FringelineError(f"{name}: B-scans to train on must be real and finite.")
        if min(frame.shape) < _SMALLEST_SIDE:
            raise FringelineError(f"{name}: {frame.shape} is under {_SMALLEST_SIDE} px a side.")
        if looks_like_spectra(frame):
            raise FringelineError(
                f"{name} looks like raw spectra, or like B-scans on their side. Make B-scans with"
                " `fringeline process spectra`, or give --transpose."
            )
        if frame.min() < frame.max():
            scans.append(frame.astype(np.float32))
            digest.update(scans[-1].tobytes())
    if paths and not scans:
        raise FringelineError("Every B-scan is blank, so there is nothing to learn from.")
    return scans, f"{len(scans)} real B-scans (sha256 {digest.hexdigest()[:12]})"


@dataclass(frozen=True)
class Pair:
    noisy: Float
    clean: Float
    sigma: float | None


@dataclass(frozen=True)
class Pairs:
    """A user's noisy and clean phase maps. Every tenth pair only validates."""

    training: list[Pair]
    validation: list[Pair]
    description: str

    def training_patch(self, rng: Generator, side: int) -> tuple[Float, Float]:
        return _patch(rng, self.training, side)

    def validation_patch(self, rng: Generator, side: int) -> tuple[Float, Float]:
        return _patch(rng, self.validation, side)


def _patch(rng: Generator, pairs: list[Pair], side: int) -> tuple[Float, Float]:
    """A random crop, turned and perhaps negated; NaN fills what a small frame lacks."""
    pair = pairs[rng.integers(len(pairs))]
    top, left = (rng.integers(max(n - side, 0) + 1) for n in pair.noisy.shape)
    crop = np.stack(
        [image[top : top + side, left : left + side] for image in (pair.noisy, pair.clean)]
    )
    both = np.full((2, side, side), np.nan, np.float32)
    both[:, : crop.shape[1], : crop.shape[2]] = crop * rng.choice([-1, 1])
    both = np.rot90(both, int(rng.integers(4)), (1, 2))
    return both[0], both[1]


def load_pairs(paths: Sequence[Path]) -> Pairs:
    pairs: list[Pair] = []
    digest = hashlib.sha256()
    for path in paths:
        if path.suffix.lower() != ".npz":
            raise FringelineError(f"{path}: pairs are .npz files with the arrays noisy and clean.")
        noisy, clean = (
            np.array(list(open_stack(path, ReadOptions(key=k, frame_axis="first"))))
            for k in ("noisy", "clean")
        )
        if noisy.shape != clean.shape:
            raise FringelineError(f"{path}: noisy is {noisy.shape}, but clean is {clean.shape}.")
        if noisy.dtype.kind != "f" or clean.dtype.kind != "f" or (np.abs(noisy) > 7).any():
            raise FringelineError(f"{path}: pairs must be floats in radians, and noisy wrapped.")
        with np.load(path, allow_pickle=False) as archive:
            sigmas = np.ravel(archive.get("sigma", [None]))
        if sigmas.size not in (1, len(noisy)):
            raise FringelineError(f"{path}: sigma must be one value, or one for each frame.")
        noisy, clean = noisy.astype(np.float32), clean.astype(np.float32)
        pairs += map(Pair, noisy, clean, np.broadcast_to(sigmas, len(noisy)))
        digest.update(noisy.tobytes() + clean.tobytes())
    if len(pairs) < 2:
        raise FringelineError("Give at least two pairs: one is kept out to validate on.")
    training = [pair for index, pair in enumerate(pairs) if index % 10]
    return Pairs(
        training, pairs[::10], f"{len(pairs)} given pairs (sha256 {digest.hexdigest()[:12]})."
    )
