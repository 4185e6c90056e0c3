"""Demodulation and spectral reconstruction as float32 matrix products.

The matrices are inputs, so that a new carrier or calibration needs no new graph. Those of a
smaller grid are filled up with zeros.
"""

import math
from dataclasses import dataclass

import numpy as np

from fringeline.common.arrays import Complex, Shape
from fringeline.engine.base import TensorShape
from fringeline.engine.graphs.builder import Graph, Value, concat, where
from fringeline.preprocess.holography.band_plan import BandPlan
from fringeline.preprocess.holography.grid import Axis
from fringeline.preprocess.oct.reconstruct import LEAST_POWER

_SENT_AS_THEY_ARE = "u1", "<u2", "<i2"  # the cameras' own types; any other goes up as float32


@dataclass(frozen=True)
class _Complex:
    re: Value
    im: Value

    @classmethod
    def input(cls, graph: Graph, name: str, shape: TensorShape, held: bool = False) -> "_Complex":
        return cls(*(graph.input(f"{name}_{part}", shape, held=held) for part in ("re", "im")))

    def __sub__(self, other: "_Complex") -> "_Complex":
        return _Complex(self.re - other.re, self.im - other.im)

    def __mul__(self, real: Value) -> "_Complex":
        return _Complex(self.re * real, self.im * real)

    def __matmul__(self, other: "_Complex | Value") -> "_Complex":
        if isinstance(other, Value):
            return _Complex(self.re @ other, self.im @ other)
        by_re, by_im = self @ other.re, self @ other.im
        return _Complex(by_re.re - by_im.im, by_re.im + by_im.re)

    def power(self) -> Value:
        return self.re.square() + self.im.square()

    def interleaved(self) -> Value:
        """Return the layout of complex64."""
        rows, columns = self.re.shape
        pairs = concat([part.reshape(rows, columns, 1) for part in (self.re, self.im)], 2)
        return pairs.reshape(rows, 2 * columns)


def parts(**arrays: Complex) -> dict[str, np.ndarray]:
    """Return complex arrays as the inputs that a graph has for them."""
    return {
        f"{name}_{part}": values
        for name, array in arrays.items()
        for part, values in (("re", array.real), ("im", array.imag))
    }


def as_sent(frame: np.ndarray) -> tuple[np.ndarray, str]:
    """Return a frame as it goes up, and the name of its type. TensorRT takes no 16-bit integers."""
    if frame.dtype in _SENT_AS_THEY_ARE:
        return np.ascontiguousarray(frame).view(np.uint8), frame.dtype.str[1:]
    return frame, "f4"


def _counts(graph: Graph, shape: Shape, kind: str) -> Value:
    """Read the input `frame`, as `as_sent` gives it."""
    if kind == "f4":
        return graph.input("frame", shape)
    octets = graph.input("frame", (shape[0], shape[1] * int(kind[1])), np.uint8).cast()
    if kind == "u1":
        return octets
    low, high = octets[:, ::2], octets[:, 1::2]
    return low + (where(high > 127, high - 256, high) if kind == "i2" else high) * 256


def demodulation_graph(frame: Shape, kind: str, grid: Shape, probes: int) -> Graph:
    """Return the graph of a `BandPlan` whose band fits `grid`, with so many probed columns.

    A frame's inputs are `frame`, `level`, `leak_down` and `leak_across`, and the others are those
    of `demodulation_matrices`. It gives the `field` and the powers of a `Band`, with `probed` at
    every one of the `probed_columns`.
    """
    graph, (rows, columns) = Graph("demodulation at {}x{}".format(*frame)), grid
    down, across, probe, back_down, back_across = (
        _Complex.input(graph, name, shape, held=True)
        for name, shape in (
            ("down", (rows, frame[0])),
            ("across", (frame[1], columns)),
            ("probe", (frame[1], probes)),
            ("back_down", (rows, rows)),
            ("back_across", (columns, columns)),
        )
    )
    aperture, rim = (graph.input(name, grid, held=True) for name in ("aperture", "rim"))
    strip = down @ (_counts(graph, frame, kind) - graph.input("level", (1, 1)))
    band = (strip @ across) * aperture
    leak = _Complex.input(graph, "leak_down", (rows, 2))
    leak @= _Complex.input(graph, "leak_across", (2, columns))
    power = band.power()
    return graph.give(
        field=(back_down @ (band - leak * aperture) @ back_across).interleaved(),
        by_row=concat([power.sum(1), (power * rim).sum(1)]),
        by_column=power.sum(0),
        probed=(strip @ probe).power(),
    )


def probed_columns(plan: BandPlan) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns' bins that the probe reads in any row, and each sample's among them."""
    columns, places = np.unique(plan.probe.bins, return_inverse=True)
    return columns, places.reshape(plan.probe.bins.shape)


def _turns(first: np.ndarray, second: np.ndarray, length: int) -> Complex:
    """Return exp(2 pi i first x second / length) for all pairs of these integers."""
    circle = np.exp(2j * np.pi * np.arange(length) / length).astype(np.complex64)
    return circle[np.outer(first, second) % length]


def _forward(axis: Axis, bins: np.ndarray) -> Complex:
    return _turns(-bins, np.arange(axis.used), axis.padded)


def demodulation_matrices(plan: BandPlan) -> dict[str, np.ndarray]:
    """Return the inputs of `demodulation_graph` that stay on the device."""
    rows, columns = plan.rows, plan.columns
    back_down, back_across = (
        ramp[:, None] * _turns(np.arange(axis.kept), np.arange(axis.band), axis.band)
        for axis, ramp in zip((rows, columns), plan.ramps, strict=True)
    )
    # The probe's three taps in the spectrum are a window on the pixels.
    hann = 0.5 - (_forward(columns, np.ones(1, int)) * plan.probe.turn).real / 2
    matrices = parts(
        down=_forward(rows, rows.bins),
        across=_forward(columns, columns.bins).T,
        probe=(_forward(columns, probed_columns(plan)[0]) * hann).T,
        back_down=back_down,
        back_across=back_across.T,
    )
    return matrices | {"aperture": plan.aperture, "rim": plan.rim}


def reconstruction_graph(frame: Shape, kind: str, rows: int, with_field: bool) -> Graph:
    """Return the graph of `Reconstructor.dense`, for at most so many A-scans and rows.

    A frame's inputs are `frame`, `dark` and `fixed`, and `matrix` stays on the device. It gives the
    `decibels`, and the `field` if that is asked for.
    """
    graph, samples = Graph("reconstruction at {}x{}".format(*frame)), frame[1]
    fringes = _counts(graph, frame, kind) - graph.input("dark", (1, samples))
    field = _Complex.input(graph, "matrix", (rows, samples), held=True) @ fringes.transposed()
    field -= _Complex.input(graph, "fixed", (rows, 1))
    graph.give(decibels=(field.power() + LEAST_POWER).log() * (10 / math.log(10)))
    return graph.give(field=field.interleaved()) if with_field else graph
