"""What the viewer remembers, apart from any widget."""

import time
from collections import deque
from dataclasses import dataclass
from statistics import median

import numpy as np

from fringeline.messages import Result

_QUIET_S = 1.5
BANNERS = {
    "no_fringes": "No fringes: is a beam blocked?",
    "saturated": "Saturated: lower the exposure",
    "carrier_moved": "The carrier moved and was found again",
    "background_mismatch": "The background has another carrier and is not subtracted",
    "unexplained": "Pix2Pix's result does not explain the frame",
    "non_finite": "The network's output was not finite",
}


@dataclass
class Levels:
    """A colour range that stays put until the data leaves it or shrinks far inside it."""

    least_span: float = 1.0
    range: tuple[float, float] | None = None

    def update(self, image: np.ndarray, trusted: np.ndarray | None = None) -> tuple[float, float]:
        every = max(1, min(image.shape) // 96)
        sample = image[::every, ::every]
        usable = np.isfinite(sample)
        if trusted is not None and (good := usable & (trusted[::every, ::every] > 0.5)).any():
            usable = good
        if usable.any():
            low, high = (float(v) for v in np.percentile(sample[usable], (0.2, 99.8)))
            span = max(high - low, self.least_span, 1e-5 * abs(high))
            if not self._fits(low, high, span):
                middle = (low + high) / 2
                self.range = middle - 0.58 * span, middle + 0.58 * span
        return self.range or (0.0, self.least_span)

    def _fits(self, low: float, high: float, span: float) -> bool:
        if self.range is None:
            return False
        bottom, top = self.range
        return bottom <= low and high <= top and span > 0.5 * (top - bottom)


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
        self._flagged_at.update(dict.fromkeys(result.flags & BANNERS.keys(), now))
        self._losses = f"{info.get('dropped', 0)} dropped    {info.get('rejected', 0)} rejected"

    def waiting(self) -> bool:
        return not self._recent or time.monotonic() - self._recent[-1][0] > _QUIET_S

    def banner(self) -> str:
        if self.waiting():
            return "Waiting for frames"
        # A flag on one frame has to stay long enough to be read.
        since = self._recent[-1][0] - 1.0
        return "    ".join(BANNERS[flag] for flag, at in self._flagged_at.items() if at > since)

    def status(self) -> str:
        if not self._recent:
            return ""
        (began, first, _), (ended, last, _) = self._recent[0], self._recent[-1]
        rate = (last - first) / (ended - began) if ended > began and not self.waiting() else 0
        latency = median(entry[2] for entry in self._recent)
        return f"{rate:.1f} frames/s    latency {latency:.1f} ms    {self._losses}"
