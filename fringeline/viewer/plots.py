"""The three plots under the images."""

import html
from collections import deque

import numpy as np
import pyqtgraph as pg

from fringeline.common.messages import Result
from fringeline.viewer.state import Unit
from fringeline.viewer.trace import Trace
from fringeline.viewer.views import Curves

BUDGET_MS = 21
_PENS = {
    "doubtful": "#606060",
    "unwrapped": "w",
    "bscan": "#707070",
    "denoised": "#00c8ff",
    "measured": "w",
}
_STAGE_PENS = "#9a9a9a", "#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442"


class Plots(pg.GraphicsLayoutWidget):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.cut, self.region, self.latency = (self.addPlot() for _ in range(3))
        for plot in (self.cut, self.region, self.latency):
            plot.setMenuEnabled(False)
            plot.setPreferredWidth(2000)
            plot.getAxis("left").setWidth(58)
            for side in ("left", "bottom"):
                plot.getAxis(side).enableAutoSIPrefix(False)
        self.cuts = {name: self.cut.plot(pen=pen, connect="finite") for name, pen in _PENS.items()}
        self.means = self.region.plot(pen="#ffb000", connect="finite", symbolBrush="#ffb000")
        self._legend = self.latency.addLegend(
            offset=(4, 1), colCount=5, labelTextSize="8pt", horSpacing=2
        )
        self._legend.setEnabled(False)
        self.latency.addLine(
            y=BUDGET_MS, pen=pg.mkPen("r"), label="budget", labelOpts={"position": 0.92}
        )
        self.latency.setLabels(left="ms", bottom="Latency, stage on stage (frames ago)")
        self.stages: dict[str, pg.PlotDataItem] = {}
        self._timings: deque[dict[str, float]] = deque(maxlen=150)

    def add(self, result: Result) -> None:
        self._timings.append(result.timings_ms)

    def draw(self, curves: Curves, title: str, trace: Trace, unit: Unit) -> None:
        for name, curve in self.cuts.items():
            x, y = curves.get(name, (np.empty(0), np.empty(0)))
            _set(curve, x, y * unit.factor)
        times, means = trace.recent(1200)
        _set(self.means, times, means * unit.factor)
        self.means.setSymbol("o" if len(times) == 1 else None)  # one point makes no line
        _label(self.cut, unit.name, title)
        _label(self.region, unit.name, f"Mean in the box ({'s' if trace.timed() else 'frame'})")
        self._draw_latency()

    def _draw_latency(self) -> None:
        names = list(self._timings[-1]) if self._timings else []
        if not self.stages.keys() >= set(names):
            for curve in self.stages.values():
                self.latency.removeItem(curve)
            pens = (_STAGE_PENS[n % len(_STAGE_PENS)] for n in range(len(names)))
            # Legends render HTML, and these names came over the wire.
            labels = (name if name.isidentifier() else "stage" for name in names)
            self.stages = {
                n: self.latency.plot(pen=p, name=t)
                for n, p, t in zip(names, pens, labels, strict=True)
            }
        total = np.zeros(len(self._timings))
        for name, curve in self.stages.items():
            total = total + [timings.get(name, 0) for timings in self._timings]
            curve.setData(np.arange(1 - len(total), 1), total)
        top = max(BUDGET_MS, np.percentile(total, 95) if len(total) else 0)
        self.latency.setYRange(0, 10 * np.ceil(0.15 * top), padding=0)


def _set(curve: pg.PlotDataItem, x: np.ndarray, y: np.ndarray) -> None:
    curve.setData(*((x, y) if np.isfinite(x + y).any() else ([], [])))


def _label(plot: pg.PlotItem, left: str, bottom: str) -> None:
    left = html.escape(left)
    if (plot.getAxis("left").labelText, plot.getAxis("bottom").labelText) != (left, bottom):
        plot.setLabels(left=left, bottom=bottom)
