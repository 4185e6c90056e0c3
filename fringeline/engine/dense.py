"""The engine of a GPU: a model's network, and the dense arithmetic that comes before it."""

import threading
from functools import cached_property, lru_cache

import numpy as np

from fringeline.common.arrays import Complex, Float, Shape, round_up
from fringeline.engine.base import Engine, NotOnDevice, TensorShape, Unavailable
from fringeline.engine.cpu import CpuEngine
from fringeline.engine.graphs import phase, transforms
from fringeline.engine.graphs.builder import Graph
from fringeline.engine.graphs.grids import rounded
from fringeline.engine.graphs.networks import network_graph
from fringeline.engine.model import Model
from fringeline.engine.programs import Arrays, Device, Programs
from fringeline.engine.tiles import TILE_PIXELS, run_tiled
from fringeline.preprocess.holography.band_plan import Band, BandPlan, Leak
from fringeline.preprocess.holography.cells import CELL
from fringeline.preprocess.holography.phase_noise import PhaseNoise
from fringeline.preprocess.oct.reconstruct import Reconstructor

_MOST_IN_A_MATRIX = 1 << 24  # complex numbers: 128 MB in each slot, and as much in pinned memory
_KEPT = 4  # carriers or calibrations whose matrices the host keeps


class StandIn:
    """A model's network on the CPU in fp32, which a GPU has to agree with. Frames take turns."""

    def __init__(self, model: Model) -> None:
        self.multiple, self._lock = model.card.multiple, threading.Lock()
        self.form: str | None = model.card.config.get("form")
        try:
            self._engine: Engine = CpuEngine(model, "fp32")
        except Unavailable as error:
            try:
                from fringeline.engine.pytorch import TorchEngine
            except ImportError:
                raise error from None
            self._engine = TorchEngine(model)

    def run(self, batch: Float) -> Float:
        with self._lock:
            return self._engine.run(batch)

    def __call__(self, planes: Float) -> Float:
        return run_tiled(self.run, planes, self.multiple)


class DenseEngine:
    """An `Engine` that runs graphs on a device, for any number of threads at once.

    Each method but `run` raises `NotOnDevice` where the CPU has to do its work.

    Parameters
    ----------
    model
        The network.
    device
        Where the graphs run. It is closed with the engine.
    precision
        The network's, `fp16` or `fp32`. All else is in fp32.

    Attributes
    ----------
    proof : dict
        The RMS by which it missed the CPU path on the test frame, by unit.
    """

    def __init__(self, model: Model, device: Device, precision: str) -> None:
        self.model, self.precision, self.programs = model, precision, Programs(device)
        self.backend, self.device = device.backend, device.name
        self.multiple, self.proof = model.card.multiple, dict[str, float]()
        self.form: str | None = model.card.config.get("form")
        self._demodulation = lru_cache(_KEPT)(transforms.demodulation_matrices)
        self._probed_columns = lru_cache(_KEPT)(transforms.probed_columns)
        self._reconstruction = lru_cache(_KEPT)(_reconstruction_matrix)

    @cached_property
    def stand_in(self) -> StandIn:
        return StandIn(self.model)

    def _network(self, shape: TensorShape) -> Graph:
        return network_graph(self.model, self.precision, shape)

    def _denoising(self, grid: Shape) -> Graph:
        return phase.denoising_graph(self.model, self.precision, grid)

    def run(self, batch: Float) -> Float:
        try:
            with self.programs.running((self._network, batch.shape), {"input": batch}) as outputs:
                return outputs["output"].copy()
        except NotOnDevice:
            return self.stand_in.run(batch)

    def __call__(self, planes: Float) -> Float:
        return run_tiled(self.run, planes, self.multiple)

    def demodulate(
        self, plan: BandPlan, hologram: np.ndarray, level: float, leak: Leak | None
    ) -> Band:
        """Carry out a `BandPlan`, as a `Transform`."""
        rows, columns = plan.rows, plan.columns
        if max(rows.band * rows.used, columns.band * columns.used) > _MOST_IN_A_MATRIX:
            raise NotOnDevice
        (frame, kind), (probed, places) = transforms.as_sent(hologram), self._probed_columns(plan)
        grid, probes = (rounded(rows.band), rounded(columns.band)), rounded(len(probed))
        graph = transforms.demodulation_graph, hologram.shape, kind, grid, probes
        down, across = leak or 2 * (np.zeros((), np.complex64),)
        leaks = transforms.parts(leak_down=down.T, leak_across=across)
        inputs: Arrays = {"frame": frame, "level": level, **leaks}
        with self.programs.running(graph, inputs, (self._demodulation, plan)) as outputs:
            return Band(
                outputs["field"].view(np.complex64)[: rows.kept, : columns.kept].copy(),
                outputs["by_row"][: rows.band].copy(),
                outputs["by_column"][0, : columns.band].copy(),
                np.take_along_axis(outputs["probed"][: rows.band], places, 1),
            )

    def reconstruct(
        self,
        reconstructor: Reconstructor,
        spectra: np.ndarray,
        dark: Float,
        fixed: Complex,
        dispersion_sign: int,
        with_field: bool,
    ) -> tuple[Float, Complex | None]:
        """Do as `reconstructor.dense`."""
        rows, (lines, samples) = len(fixed), spectra.shape
        if rows * samples > _MOST_IN_A_MATRIX:
            raise NotOnDevice
        (frame, kind), shape = transforms.as_sent(spectra), (rounded(lines), samples)
        graph = transforms.reconstruction_graph, shape, kind, rounded(rows), with_field
        inputs = {"frame": frame, "dark": dark} | transforms.parts(fixed=fixed[:, None])
        matrix = self._reconstruction, reconstructor, dispersion_sign
        with self.programs.running(graph, inputs, matrix) as outputs:
            field = (
                outputs["field"].view(np.complex64)[:rows, :lines].copy() if with_field else None
            )
            return outputs["decibels"][:rows, :lines].copy(), field

    def filters(self, shape: tuple[int, ...]) -> bool:
        """Return whether `bands` and `filtered` serve this frame. A larger one goes in tiles."""
        rows, columns = round_up(shape, CELL * self.multiple)
        return self.form == "told" and rows * columns <= CELL * CELL * TILE_PIXELS

    def _laid_out(self, wrapped: Float, light: Float | None) -> tuple[Shape, Shape, Arrays]:
        """Return the grid that the CPU would work on, the device's, and the inputs."""
        size = round_up(wrapped.shape, CELL * self.multiple)
        grid = round_up((rounded(size[0]), rounded(size[1])), CELL * self.multiple)
        return (
            size,
            grid,
            {"wrapped": wrapped, "light": 1 if light is None else light, "size": size},
        )

    def bands(self, wrapped: Float, light: Float | None) -> Float:
        """Do as `WpdNet.bands`."""
        (rows, columns), grid, inputs = self._laid_out(wrapped, light)
        with self.programs.running((phase.bands_graph, grid), inputs, fill=np.nan) as outputs:
            return outputs["bands"][0, :, :rows, :columns].copy()

    def filtered(self, wrapped: Float, noise: PhaseNoise) -> tuple[Float, Float] | None:
        """Do as `FilterBank.apply` with the network's output; None if that is not finite."""
        _, grid, inputs = self._laid_out(wrapped, noise.light)
        inputs = {**inputs, "variance": noise.variance, "kind": phase.kind_of(noise)}
        with self.programs.running((self._denoising, grid), inputs, fill=np.nan) as outputs:
            if not np.isfinite(outputs["check"]).all():
                return None
            frame = np.s_[0, 0, : len(wrapped), : wrapped.shape[1]]
            return outputs["phase"][frame].copy(), outputs["left"][frame].copy()

    def close(self) -> None:
        self.programs.close()


def _reconstruction_matrix(reconstructor: Reconstructor, dispersion_sign: int) -> Arrays:
    return transforms.parts(matrix=reconstructor.matrix(dispersion_sign))
