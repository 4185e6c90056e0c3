"""What the viewer remembers and works out, apart from any widget."""

import time
from collections import deque
from dataclasses import dataclass
from statistics import median

import numpy as np

from fringeline.common.layout import CONFIDENCE, TRUSTED
from fringeline.common.messages import Result
from fringeline.common.text import printable

_QUIET_S = 1.5


@dataclass
class Levels:
    """A colour range that stays put until the data leaves it or shrinks far inside it."""

    least_span: float
    range: tuple[float, float] | None = None
    locked: bool = False

    def update(self, image: np.ndarray, trusted: np.ndarray | None = None) -> tuple[float, float]:
        if self.locked and self.range:
            return self.range
        every = max(1, min(image.shape) // 64)
        sample = image[::every, ::every]
        usable = np.isfinite(sample)
        if trusted is not None and (good := usable & (trusted[::every, ::every] > TRUSTED)).any():
            usable = good
        if usable.any():
            low, high = (float(v) for v in np.percentile(sample[usable], (0.2, 99.8)))
            span = max(high - low, self.least_span, 1e-5 * abs(high)) or 1.0
            if not self._fits(low, high, span):
                middle = (low + high) / 2
                self.range = middle - 0.54 * span, middle + 0.54 * span
        return self.range or (0.0, 1.0)

    def _fits(self, low: float, high: float, span: float) -> bool:
        if self.range is None:
            return False
        bottom, top = self.range
        slack = 0.1 * span  # the extremes of noisy data wander
        return bottom - slack <= low and high <= top + slack and span > 0.5 * (top - bottom)


def flag_texts(result: Result) -> list[str]:
    return [printable(flag.text) for flag in result.layout.flags if flag.name in result.flags]


class Meter:
    """The pipeline's rate, latency and flags over the last moments."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, int, float]] = deque(maxlen=40)
        self._flagged_at: dict[str, float] = {}
        self._losses = ""

    def add(self, result: Result) -> None:
        now, info = time.monotonic(), result.info
        processed = int(info.get("processed", 0))
        if self._recent and (processed < self._recent[-1][1] or self.waiting()):
            self._recent.clear()
        self._recent.append((now, processed, float(info.get("latency_ms", np.nan))))
        self._flagged_at.update(dict.fromkeys(flag_texts(result), now))
        self._losses = f"{info.get('dropped', 0)} dropped    {info.get('rejected', 0)} rejected"

    def waiting(self) -> bool:
        return not self._recent or time.monotonic() - self._recent[-1][0] > _QUIET_S

    def banner(self) -> str:
        if self.waiting():
            return "Waiting for frames"
        # A flag on one frame has to stay long enough to be read.
        since = self._recent[-1][0] - 1.0
        return "    ".join(text for text, at in self._flagged_at.items() if at > since)

    def status(self) -> str:
        if not self._recent:
            return ""
        (began, first, _), (ended, last, _) = self._recent[0], self._recent[-1]
        rate = (last - first) / (ended - began) if ended > began and not self.waiting() else 0
        latency = median(entry[2] for entry in self._recent)
        return f"{rate:.1f} frames/s    latency {latency:.1f} ms    {self._losses}"


@dataclass(frozen=True)
class Unit:
    """How values are read out: as declared, or in nm once the wavelength is known."""

    name: str
    factor: float = 1.0
    quantity: str = "Unwrapped"

    @classmethod
    def of(cls, result: Result, wavelength_nm: float | None) -> "Unit":
        """Return the unit of a result's measurement."""
        if "height_nm" in result and "nm_per_rad" in result.info and is_path(result):
            return cls("nm", result.info["nm_per_rad"], "Height")
        if wavelength_nm and is_path(result):
            return cls("nm", wavelength_nm / (2 * np.pi), "Optical path")
        return cls(printable(result.layout.output(result.measured or "").unit))


def is_path(result: Result) -> bool:
    """Return whether the measurement is a phase that a wavelength turns into optical path."""
    output = result.layout.output(result.measured or "")
    return output.unit == "rad" and not output.cyclic


def pitch(result: Result) -> tuple[float, float]:
    """Views are in camera pixels, since the sideband's own pixels need not be square."""
    down, across = result.info.get("pitch_px", (1, 1))
    return down, across


def measured(result: Result) -> np.ndarray:
    return as_image(result[result.measured or ""])


def as_image(array: np.ndarray) -> np.ndarray:
    """Return any of a result's arrays as 2-D floats; a complex one gives its magnitude."""
    real = np.abs(array) if array.dtype.kind == "c" else array
    return np.atleast_2d(real if real.dtype.kind == "f" else real.astype(float))


def pixel_at(result: Result, x: float, y: float) -> tuple[int, int] | None:
    (down, across), (rows, columns) = pitch(result), measured(result).shape
    row, column = int(y // down), int(x // across)
    return (row, column) if 0 <= row < rows and 0 <= column < columns else None


def read_out(result: Result, row: int, column: int, unit: Unit) -> str:
    parts = [f"row {row}, column {column}"]
    for name, array in result.items():
        if array.shape == result.grid and name not in result.layout.pictures:
            own = unit if name == result.measured else Unit(result.layout.output(name).unit)
            value = np.atleast_2d(array)[row, column] * own.factor
            digits = ".2f" if name == CONFIDENCE else ".5g"
            parts.append(f"{name} {value:{digits}} {own.name}".rstrip())
    return printable("    ".join(parts))


def read_numbers(result: Result) -> str:
    return printable("    ".join(f"{name} {value:.6g}" for name, value in result.numbers.items()))


def line_profile(
    result: Result, name: str, start: tuple[float, float], end: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Distance in camera pixels and the nearest values, between two (x, y); NaN off the frame."""
    image, (down, across) = as_image(result[name]), pitch(result)
    length = float(np.hypot(end[0] - start[0], end[1] - start[1]))
    count = min(int(length / min(down, across)) + 2, 2000)
    x, y = np.linspace(start, end, count).T
    rows, columns = (y // down).astype(int), (x // across).astype(int)
    inside = (rows >= 0) & (rows < image.shape[0]) & (columns >= 0) & (columns < image.shape[1])
    return np.linspace(0, length, count), np.where(
        inside, image[rows * inside, columns * inside], np.nan
    )
