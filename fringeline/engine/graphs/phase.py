"""The graph form of `phase_bands` and `FilterBank`, on (count, channels, rows, columns)."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fringeline.common.arrays import LARGEST, Float, Shape
from fringeline.engine.graphs.builder import Graph, Value, concat, where
from fringeline.engine.graphs.grids import Extent
from fringeline.engine.graphs.networks import run_network
from fringeline.engine.model import Model
from fringeline.preprocess.holography.bands import BANDS, LAGS, REACH, STRIP
from fringeline.preprocess.holography.cells import CELL
from fringeline.preprocess.holography.filter_bank import (
    FILTERS,
    LINES,
    OUTPUTS,
    PER_BAND,
    PIXELS,
    TAPS,
)
from fringeline.preprocess.holography.phase_noise import PhaseNoise

_TURN = 2 * np.pi
_FAINT = 1e-12  # a power under which a phasor has no angle


class Phase(NamedTuple):
    """A graph's inputs `wrapped` and `light`. NaN marks an absent pixel."""

    wrapped: Value
    light: Value
    present: Value

    @classmethod
    def read(cls, graph: Graph, count: int, grid: Shape) -> "Phase":
        wrapped, light = (graph.input(name, (count, 1, *grid)) for name in ("wrapped", "light"))
        return cls(wrapped, light, abs(wrapped) < LARGEST)


class Bank(NamedTuple):
    inputs: Value  # what the network reads
    filters: Value  # what each filter adds to the phase at a gain of 1
    harmonic: Value  # the harmonic mean of each cell's noise


def kind_of(noise: PhaseNoise) -> Float:
    """Return a frame's input `kind`."""
    return np.array([np.log(noise.grain), noise.spiky], np.float32)[:, None, None]


def bands_graph(grid: Shape) -> Graph:
    """Return the graph from `wrapped`, `light` and their `size` to the `bands`."""
    graph = Graph(f"the bands at {grid[0]}x{grid[1]}")
    extent = Extent(grid, graph.input("size", (2,)))
    return graph.give(bands=_bands(Phase.read(graph, 1, grid), extent))


def denoising_graph(model: Model, precision: str, grid: Shape) -> Graph:
    """Return the graph of the bands, the bank, the network and the application of its choice.

    Its inputs are `wrapped`, `light`, `variance`, their `size`, and the noise's `kind`. It gives
    the `phase`, the variance that is `left`, and a `check` that is finite if the network's output
    is. Only the network has the given precision.
    """
    graph = Graph(f"{model.name} with its filters at {grid[0]}x{grid[1]}")
    extent = Extent(grid, graph.input("size", (2,)))
    phase, variance, bank = _encode(graph, 1, grid, extent)
    outputs = run_network(model, precision, bank.inputs, extent)
    correction, left = _apply(outputs, bank.filters, variance, bank.harmonic, extent)
    total = phase.wrapped + correction
    wrapped = total - (total * (1 / _TURN) + 0.5).each("Floor") * _TURN
    return graph.give(phase=wrapped, left=left, check=abs(outputs).sum(0, 1, 2, 3))


def encoding_graph(count: int, grid: Shape) -> Graph:
    """Return what comes before the network in `denoising_graph`, for a batch, up to its `Bank`."""
    graph = Graph("the filter bank")
    return graph.give(**_encode(graph, count, grid, Extent(grid))[2]._asdict())


def applying_graph(count: int, grid: Shape) -> Graph:
    """Return what comes after the network, for a batch: to the `correction` and what is `left`."""
    graph, cells = Graph("the filters' sum"), (grid[0] // CELL, grid[1] // CELL)
    correction, left = _apply(
        graph.input("outputs", (count, OUTPUTS, *cells)),
        graph.input("filters", (count, FILTERS, *grid)),
        graph.input("variance", (count, 1, *grid)),
        graph.input("harmonic", (count, 1, *cells)),
        Extent(grid),
    )
    return graph.give(correction=correction, left=left)


def _encode(graph: Graph, count: int, grid: Shape, extent: Extent) -> tuple[Phase, Value, Bank]:
    phase, variance = Phase.read(graph, count, grid), graph.input("variance", (count, 1, *grid))
    kind = graph.input("kind", (count, 2, 1, 1))
    return phase, variance, _bank(phase, _bands(phase, extent), variance, kind)


def _bands(phase: Phase, extent: Extent) -> Value:
    """A field has two channels, its real and its imaginary part."""
    angle = phase.wrapped
    unit = where(phase.present, concat([angle.each("Cos"), angle.each("Sin")]), 0)
    field, levels = unit * where(abs(phase.light) < LARGEST, phase.light, 0), [unit]
    for level, lag in enumerate(LAGS):
        side, every = 1 / 4 if level == 0 else 1 / 3, 1 if level < 2 else 2
        for down, across in ((0, lag), (lag, 0)):
            field = _smoothed(field, down, across, side, every, extent)
        levels.append(field)
    re, im = (concat(parts) for parts in zip(*(f.channels() for f in levels), strict=True))
    lit = (re.square() + im.square() > _FAINT).cast()
    (re0, im0, lit0), (re1, im1, lit1) = (
        (re[:, part], im[:, part], lit[:, part]) for part in (np.s_[:-1], np.s_[1:])
    )
    return _angle(im1 * re0 - re1 * im0, re1 * re0 + im1 * im0) * (lit0 * lit1)


def _angle(y: Value, x: Value) -> Value:
    """ONNX has no four-quadrant arctangent."""
    near = (y / (abs(x) + 1e-30)).each("Atan")
    return where(x < 0, where(y < 0, -np.pi, np.pi) - near, near)


def _smoothed(
    field: Value, down: int, across: int, side: float, every: int, extent: Extent
) -> Value:
    """Smooth with three taps, the outer two turned back by the local fringe."""
    padded, (rows, columns) = field.padded(down, across), field.shape[2:]
    on, back = padded[:, :, 2 * down :, 2 * across :], padded[:, :, :rows, :columns]
    even, (odd_re, odd_im) = on + back, (on - back).channels()
    odd = concat([odd_im, -odd_re])
    products = concat([(field * even).sum(1), (field * odd).sum(1)])[:, :, ::every]
    means = products.block_means(STRIP // every, 1).window_means(1, 0).window_means(0, REACH)
    pixels = STRIP // every * 3 * (2 * REACH + 1)
    turn = means * side / (means.square().sum(1) + _FAINT / pixels**2).sqrt()
    cos, sin = extent.enlarged(turn, STRIP, 1).channels()
    return extent.cut(field * (1 - 2 * side) + cos * even + sin * odd)


def _lines(rest: Value) -> Value:
    """Return the means of nine taps along each direction."""
    margin, count = int(TAPS.max()), 2 * TAPS.shape[2] + 1
    kernels = np.zeros((LINES, 1, 2 * margin + 1, 2 * margin + 1))
    kernels[..., margin, margin] = 1
    for down, across in margin + np.concatenate([TAPS, -TAPS], 2).transpose(2, 0, 1):
        kernels[np.arange(LINES), 0, down, across] += 1
    return rest.convolved(kernels / count)


def _limited(value: Value) -> Value:
    return value / (value.square() * (1 / 16) + 1).sqrt()


def _bank(phase: Phase, bands: Value, variance: Value, kind: Value) -> Bank:
    def over_cells(image: Value) -> Value:
        return image.block_means(CELL, CELL) * PIXELS

    a, b, c, d = bands.channels()
    fine = a * (1 - a.square() * (1 / np.pi**2)).square() + b + c
    lines = _lines(-fine)
    precision = where(phase.present, variance.like(1) / variance, 0)
    per_sigma, count = precision.sqrt(), over_cells(phase.present.cast())
    share = count.like(1) / count.at_least(1)
    wide = bands[:, 1:BANDS] * per_sigma * np.reshape(PER_BAND, (1, -1, 1, 1))
    removed = concat(list(accumulate((a, b, c, d)))).square()
    along = (lines + (b + c)).square() * 4 + a.square() * 0.2
    powers = over_cells(concat([removed * precision, along * precision, wide.square()]))
    harmonic = (count + 1e-6) / (over_cells(precision) + 1e-6)
    light = over_cells(where(phase.present, phase.light, 0)).at_least(0)
    detail, cells = _limited((fine + d) * per_sigma), count.shape[2:]
    inputs = [
        ((powers * share).each("Min", 1e4) + 0.05).log() * 0.5,
        _limited(over_cells(wide) * share) * 0.7,
        harmonic.log() * (1 / 8) + np.log(1.5),
        (light * (1 / PIXELS) + 0.02).log() * 0.5,
        kind + np.zeros((1, 1, *cells)),
        detail.shaped("SpaceToDepth", (count.shape[0], PIXELS, *cells), blocksize=CELL),
    ]
    return Bank(concat(inputs), concat([bands, lines]), harmonic)


def _apply(
    outputs: Value, filters: Value, variance: Value, harmonic: Value, extent: Extent
) -> tuple[Value, Value]:
    """Return what to add to the phase, and the variance that is left."""
    gains, terms = outputs[:, :FILTERS], outputs[:, FILTERS:-2]
    own, shared = outputs[:, -2:].channels()
    # Whatever the network hopes, the noise is still there in the share that it left alone.
    own = abs(own).at_least(1 - gains[:, :1].each("Detach"))
    own, shared = (
        extent.enlarged(cells, CELL, CELL) for cells in (own.square(), shared.square() * harmonic)
    )
    term = terms.shaped("DepthToSpace", variance.shape, blocksize=CELL, mode="CRD")
    correction = (extent.enlarged(gains, CELL, CELL) * filters).sum(1) + variance.sqrt() * term
    return correction, own * variance + shared
