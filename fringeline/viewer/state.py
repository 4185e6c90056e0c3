"""What the viewer remembers and works out, apart from any widget."""

import re
import time
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from statistics import median

import numpy as np

from fringeline.common.layout import CONFIDENCE, TRUSTED
from fringeline.common.messages import Result
from fringeline.common.stream_names import may_succeed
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
        every = max(1, min(image.shape) // 96)
        sample = image[::every, ::every]
        usable = np.isfinite(sample)
        if trusted is not None and (good := usable & (trusted[::every, ::every] > TRUSTED)).any():
            usable = good
        if usable.any():
            low, high = (float(v) for v in np.percentile(sample[usable], (0.05, 99.95)))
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
        self._recent: deque[tuple[float, int, float, float]] = deque(maxlen=40)
        self._flagged_at: dict[str, float] = {}
        self._losses = ""
        self._counts: dict[str, int] | None = None

    def missed_flags(self, result: Result) -> set[str]:
        """Return the flags that were raised since the last result, in skipped ones too."""
        before, self._counts = self._counts, (counts := result.info.get("flag_counts", {}))
        return {
            name for name in counts if before is not None and counts[name] > before.get(name, 0)
        }

    def add(self, result: Result) -> None:
        now, info = time.monotonic(), result.info
        processed = int(info.get("processed", 0))
        if self._recent and (processed < self._recent[-1][1] or self.waiting()):
            self._recent.clear()
        # Results reach a busy window in bursts, so the rate goes by the pipeline's clock.
        latency, sent = float(info.get("latency_ms", np.nan)), result.stamp.time_ns / 1e9
        self._recent.append((now, processed, latency, sent + latency / 1e3 if sent else now))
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
        (_, first, _, began), (_, last, _, ended) = self._recent[0], self._recent[-1]
        rate = (last - first) / (ended - began) if ended > began and not self.waiting() else 0
        latency = median(entry[2] for entry in self._recent)
        return f"{rate:.1f} frames/s    latency {latency:.1f} ms    {self._losses}"


@dataclass(frozen=True)
class Unit:
    """How values are read out: as declared, or in nm once the wavelength is known."""

    name: str
    factor: float = 1.0
    quantity: str = ""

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


def read_out(result: Result, row: int, column: int, unit: Unit) -> str:
    down, across = result.info.get("pitch_px", (1, 1))
    parts = [f"x {column * across:.0f}, y {row * down:.0f} px"]  # as regions are given
    for name, array in result.items():
        if array.shape == result.grid and name not in result.layout.pictures:
            own = unit if name == result.measured else Unit(result.layout.output(name).unit)
            value = np.atleast_2d(array)[row, column] * own.factor
            digits = ".2f" if name == CONFIDENCE else ".5g"
            parts.append(f"{name} {value:{digits}} {own.name}".rstrip())
    return printable("    ".join(parts))


def uncertainty_of(name: str) -> str:
    """Return the name that a number's uncertainty has, if it has one."""
    region, dot, own = name.rpartition(".")
    kind, unit = re.split(r"_(?=(?:per_)?[^_]*$)|$", own, maxsplit=1)
    return f"{region}{dot}{'' if kind == 'mean' else kind + '_'}uncertainty_{unit}"


def main_numbers(names: Collection[str]) -> list[str]:
    """Return the numbers that are not another's uncertainty."""
    companions = set(map(uncertainty_of, names))
    return [name for name in names if name not in companions]


class Alarms:
    """An alarm is shown while it is raised, and afterwards until it is acknowledged."""

    def __init__(self) -> None:
        self.raised: tuple[str, ...] = ()
        self.unseen: dict[str, str] = {}  # the time of day at which each was last raised
        self._raised_in: dict[str, tuple[str, ...]] = {}  # by stream
        self._counts: dict[tuple[str, str], int] = {}

    def add(self, result: Result) -> bool:
        """Return whether an alarm is new. The counts also tell of one between two results."""
        self.raised, news = tuple(result.info.get("alarms", ())), False
        before = self._raised_in.get(result.stamp.stream, self.raised)
        self._raised_in[result.stamp.stream] = self.raised
        for name, count in result.info.get("alarm_counts", {}).items():
            anew = name in self.raised and name not in before  # a new pipeline counts from 0
            if anew or count > self._known(result.stamp.stream, name, count):
                self.unseen[name], news = time.strftime("%H:%M:%S"), True
            self._counts[result.stamp.stream, name] = count
        return news

    def _known(self, stream: str, name: str, count: int) -> int:
        """A restarted stream goes on with the counts of the one before it."""
        if (stream, name) in self._counts:
            return self._counts[stream, name]
        earlier = (key for key in self._counts if key[1] == name and may_succeed(stream, key[0]))
        return max((self._counts[key] for key in earlier if self._counts[key] <= count), default=0)

    def text(self) -> str:
        parts = [f"ALARM: {name}" for name in self.raised]
        past = {name: at for name, at in self.unseen.items() if name not in self.raised}
        return printable("    ".join(parts + [f"{n} was raised at {t}" for n, t in past.items()]))
