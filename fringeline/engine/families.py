"""What comes before and after each family's network.

The pipeline, training's scores and `adapt` all come through here, so they give the same output.
Each `apply` returns None if the network's output is not finite.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import ndimage

from fringeline.common.angles import wrap
from fringeline.common.arrays import Float, round_up
from fringeline.engine.dense import dense_engine
from fringeline.engine.programs import NotOnDevice
from fringeline.preprocess.holography.bands import phase_bands
from fringeline.preprocess.holography.blind_noise import estimate_noise
from fringeline.preprocess.holography.cells import CELL
from fringeline.preprocess.holography.filter_bank import FilterBank
from fringeline.preprocess.holography.give_back import Denoised, assess, give_back
from fringeline.preprocess.holography.phase_noise import PhaseNoise
from fringeline.preprocess.oct import give_back as scan_give_back
from fringeline.preprocess.oct.blank import filled, find_absent
from fringeline.preprocess.oct.form import ScanForm, measure_form
from fringeline.preprocess.oct.grid import Grid
from fringeline.unwrap.speckle_cells import from_cells, speckle_cells, to_cells

_EDGE = np.float32(np.pi - 1e-5)  # pi itself would wrap to -pi


class Runner(Protocol):
    """Takes planes, with sides that divide by `multiple`, to other planes of the same size."""

    multiple: int
    form: str | None  # which of its family's networks it is

    def __call__(self, planes: Float) -> Float: ...


def _finite(output: Float) -> Float | None:
    return output if np.isfinite(output).all() else None


def _overlapping(network: Runner) -> Runner:
    """Return a GPU's engine in its network's place, since frames need not take turns on it."""
    return dense_engine(network) or network


class WpdNet:
    """The family has three forms.

    The presets' is told the noise, and weighs the filters of a `FilterBank`. That of model format 1
    reads the bands alone, and gives the angle to add. The paper's reads and gives the phase itself.
    """

    name = "wpdnet"

    @staticmethod
    def bands(wrapped: Float, light: Float | None, multiple: int = 1) -> Float:
        """Return the bands on a grid of cells that divides by `multiple`."""
        return phase_bands(wrapped, CELL * multiple, light, spreads=False)

    @classmethod
    def bands_for(cls, network: Runner | None, wrapped: Float, light: Float | None) -> Float:
        """Return the `bands` for a network, made on its GPU if it has one."""
        if (engine := dense_engine(network)) and engine.filters(wrapped.shape):
            with suppress(NotOnDevice):
                return engine.bands(wrapped, light)
        return cls.bands(wrapped, light, network.multiple if network else 1)

    @classmethod
    def encode(cls, wrapped: Float, noise: PhaseNoise) -> FilterBank:
        return FilterBank(wrapped, cls.bands(wrapped, noise.light), noise)

    @staticmethod
    def encode_bands(wrapped: Float, multiple: int = 1) -> Float:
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
    def apply(
        cls, network: Runner, wrapped: Float, noise: PhaseNoise, bands: Float | None = None
    ) -> Denoised | None:
        """Return the denoised phase and its uncertainty, with NaN where the frame has no value.

        `bands` are as `bands` gives them for this network, if they are at hand. A GPU makes its
        own, which is quicker than an upload.
        """
        network = _overlapping(network)
        if network.form == "paper":  # its answer stands as it is, since it is there to be compared
            if (image := _finite(network(cls.encode_image(wrapped))[0])) is None:
                return None
            # Wrapping an overshoot would throw it to the far side of the seam.
            phase = np.where(np.isfinite(wrapped), image.clip(-_EDGE, _EDGE), np.float32(np.nan))
            return assess(wrapped, phase, noise)
        if network.form is None:
            if (angle := _finite(network(cls.encode_bands(wrapped, network.multiple))[0])) is None:
                return None
            return give_back(
                wrapped, wrap(wrapped + angle[: len(wrapped), : wrapped.shape[1]]), noise
            )
        if (filtered := cls._filtered(network, wrapped, noise, bands)) is None:
            return None
        return give_back(wrapped, filtered[0], noise, filtered[1])

    @classmethod
    def _filtered(
        cls, network: Runner, wrapped: Float, noise: PhaseNoise, bands: Float | None
    ) -> tuple[Float, Float] | None:
        if (engine := dense_engine(network)) and engine.filters(wrapped.shape):
            with suppress(NotOnDevice):
                return engine.filtered(wrapped, noise)
            network = engine.stand_in
        if bands is None:
            bands = cls.bands(wrapped, noise.light, network.multiple)
        bank = FilterBank(wrapped, bands, noise)
        return None if (outputs := _finite(network(bank.inputs))) is None else bank.apply(outputs)

    @classmethod
    def apply_blindly(cls, network: Runner, wrapped: Float) -> Denoised | None:
        """Do as `apply`, against the noise that the frame alone shows."""
        bands = cls.bands_for(network, wrapped, None)
        return cls.apply(network, wrapped, estimate_noise(wrapped, bands), bands)


class Fen2n:
    """The network reads and gives a B-scan's level, in bins and in units of its speckle.

    In the paper's form it works on the pixels, and its answer stands as it is.
    """

    name = "fen2n"

    @staticmethod
    def grid(level: Float, form: ScanForm, paper: bool = False) -> Grid:
        return Grid.of(form, (level.shape[0], level.shape[1]), binned=not paper)

    @staticmethod
    def examine(scan: Float) -> tuple[Float, ScanForm]:
        """Return a scan's level, filled in where it is absent, and the form that it alone shows."""
        if (absent := find_absent(scan)) is not None:
            scan = np.where(absent, np.float32(np.nan), scan)
        return (form := measure_form(scan)).level(scan if absent is None else filled(scan)), form

    @classmethod
    def encode(cls, level: Float, form: ScanForm, paper: bool = False) -> Float:
        """Return the network's input, for a scan that has speckle."""
        return cls.grid(level, form, paper).shrink(level)[0][None]

    @classmethod
    def apply(cls, network: Runner, level: Float, form: ScanForm) -> Float | None:
        """Return the denoised scan on its own scale."""
        if not form.speckle:
            return form.value(level.copy())
        grid = cls.grid(level, form, paper := network.form == "paper")
        noisy, centre = grid.shrink(level, network.multiple)
        if (denoised := _finite(_overlapping(network)(noisy[None])[0])) is None:
            return None
        finish = scan_give_back.keep_brightness if paper else scan_give_back.give_back
        return scan_give_back.as_values(
            level, finish(level, form, grid, noisy, denoised, centre), form
        )


@dataclass(frozen=True)
class CellPhase:
    cells: Float  # the frame's statistics
    phase: Float  # the network's answer, with one value for each cell
    unwrapped: Float  # and that on the frame's pixels


class Pix2Pix:
    """The network reads the speckle's statistics in cells, and gives each cell's phase.

    In the paper's form it reads the wrapped frame itself, is not told sigma, and gives every pixel.
    """

    name = "pix2pix"

    @staticmethod
    def encode(wrapped: Float, sigma: float) -> Float:
        return speckle_cells(wrapped, sigma)

    @staticmethod
    def encode_image(wrapped: Float, multiple: int = 1) -> Float:
        """Return the paper's input, in which missing pixels are zero as dead ones are."""
        out = np.zeros((1, *round_up(wrapped.shape, multiple)), np.float32)
        out[0, : len(wrapped), : wrapped.shape[1]] = np.nan_to_num(wrap(wrapped))
        return out

    @classmethod
    def apply(cls, network: Runner, wrapped: Float, sigma: float) -> CellPhase | None:
        cells, network = cls.encode(wrapped, sigma), _overlapping(network)
        if network.form == "paper":
            if (image := _finite(network(cls.encode_image(wrapped, network.multiple))[0])) is None:
                return None
            image = image[: len(wrapped), : wrapped.shape[1]].copy()
            return CellPhase(cells, to_cells(image), image)
        if (phase := _finite(network(cells)[0])) is None:
            return None
        return CellPhase(cells, phase, from_cells(phase, (wrapped.shape[0], wrapped.shape[1])))
