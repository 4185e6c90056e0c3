"""What comes before and after each family's network.

The pipeline, training's scores and `adapt` all come through here, so they give the same output.
Each `apply` returns None if the network's output is not finite.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import ndimage

from fringeline.common.angles import wrap
from fringeline.common.arrays import Float
from fringeline.preprocess.holography.bands import phase_bands
from fringeline.preprocess.oct.edges import restore_edges
from fringeline.preprocess.oct.speckle import measure_scale
from fringeline.unwrap.speckle_cells import from_cells, speckle_cells

_EDGE = np.float32(np.pi - 1e-5)  # pi itself would wrap to -pi


class Runner(Protocol):
    """Takes (channels, rows, columns), with sides that divide by `multiple`, to one plane."""

    multiple: int

    @property
    def channels(self) -> int: ...

    def __call__(self, planes: Float) -> Float: ...


def _finite(output: Float) -> Float | None:
    return output if np.isfinite(output).all() else None


class WpdNet:
    """The network reads bands of detail, and gives the angle to add to the noisy phase.

    One with a single input channel is the paper's form: it reads and gives the wrapped phase.
    """

    name = "wpdnet"

    @staticmethod
    def encode(wrapped: Float, multiple: int = 1) -> Float:
        return phase_bands(wrapped, multiple)

    @staticmethod
    def encode_image(wrapped: Float) -> Float:
        """Return the paper's input. It cannot mark a pixel as absent, so the nearest stands in."""
        absent = ~np.isfinite(wrapped)
        if absent.all():
            return np.zeros((1, *wrapped.shape), np.float32)
        if absent.any():
            nearest = ndimage.distance_transform_edt(
                absent, return_distances=False, return_indices=True
            )
            wrapped = wrapped[tuple(nearest)]
        return wrap(wrapped)[None]

    @classmethod
    def apply(cls, network: Runner, wrapped: Float) -> Float | None:
        """Return the denoised wrapped phase, with NaN where the frame has no value."""
        if network.channels == 1:
            if (image := _finite(network(cls.encode_image(wrapped)))) is None:
                return None
            # Wrapping an overshoot would throw it to the far side of the seam.
            return np.where(np.isfinite(wrapped), image.clip(-_EDGE, _EDGE), np.float32(np.nan))
        correction = _finite(network(cls.encode(wrapped, network.multiple)))
        if correction is None:
            return None
        return wrap(wrapped + correction[: wrapped.shape[0], : wrapped.shape[1]])


class Fen2n:
    """The network reads and gives a B-scan in units of its speckle."""

    name = "fen2n"

    @staticmethod
    def encode(scan: Float) -> Float:
        return measure_scale(scan).normalise(scan)[None]

    @staticmethod
    def apply(network: Runner, scan: Float) -> Float | None:
        """Return the denoised scan."""
        scale = measure_scale(scan)
        denoised = scale.restore(network(scale.normalise(scan, network.multiple)[None]), scan.shape)
        return None if denoised is None else restore_edges(denoised, scan, scale.unit)


@dataclass(frozen=True)
class CellPhase:
    cells: Float  # what the network read
    phase: Float  # what it gave, one value for each cell
    unwrapped: Float  # and that on the frame's pixels


class Pix2Pix:
    """The network reads the speckle's statistics in cells, and gives each cell's phase."""

    name = "pix2pix"

    @staticmethod
    def encode(wrapped: Float, sigma: float) -> Float:
        return speckle_cells(wrapped, sigma)

    @classmethod
    def apply(cls, network: Runner, wrapped: Float, sigma: float) -> CellPhase | None:
        cells = cls.encode(wrapped, sigma)
        if (phase := _finite(network(cells))) is None:
            return None
        return CellPhase(cells, phase, from_cells(phase, (wrapped.shape[0], wrapped.shape[1])))
