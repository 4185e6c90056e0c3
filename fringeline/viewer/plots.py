"""The panels that draw curves: a profile, a trace over time, and the latency."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QCheckBox

from fringeline.common.layout import CONFIDENCE, TRUSTED
from fringeline.common.lengths import length_unit
from fringeline.viewer.geometry import Scale, line_profile
from fringeline.viewer.state import main_numbers, uncertainty_of
from fringeline.viewer.widgets import Choice, Panel, markup

BUDGET_MS = 21
BOX = "the orange box"
_RECENT = 1200  # points of a live trace that are shown, unless all are asked for
_MOST_POINTS = 2000  # that are drawn; more are drawn as each stretch's lowest and highest
_MOST_MARKS = 500  # of one flag
_PENS = {"doubtful": "#606060", "measured": "w", "bscan": "#707070", "denoised": "#00c8ff"}
_STAGE_PENS = "#9a9a9a", "#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442"
_FIRST_CHOICES = ".dry_mass_pg", ".mean_nm", ".mean_rad", ".rms_waves"


class PlotPanel(Panel):
    def add_plot(self) -> None:
        self.column.addWidget(view := pg.GraphicsLayoutWidget())
        self.plot = view.addPlot(enableMenu=False)
        self.plot.getAxis("left").setWidth(58)
        for side in ("left", "bottom"):
            self.plot.getAxis(side).enableAutoSIPrefix(False)

    def name_axes(self, left: str, bottom: str) -> None:
        for side, text in (("left", markup(left)), ("bottom", markup(bottom))):
            if self.plot.getAxis(side).labelText != text:
                self.plot.setLabel(side, text)


def put(curve: pg.PlotDataItem, x: np.ndarray, y: np.ndarray) -> None:
    curve.setData(*((x, y) if np.isfinite(x + y).any() else ([], [])))


class ProfilePanel(PlotPanel):
    """The measurement along the white line or, in a B-scan, the A-scan under the cursor."""

    title = "Profile"

    def build(self) -> None:
        self.add_plot()
        self.curves = {name: self.plot.plot(pen=p, connect="finite") for name, p in _PENS.items()}

    def paint(self) -> None:
        is_scan = self.board.result.keys() >= {"bscan", "denoised"}
        x, curves, title = self._a_scan() if is_scan else self._line()
        for name, curve in self.curves.items():
            put(curve, x, curves.get(name, x * np.nan) * self.board.unit.factor)
        self.name_axes(self.board.unit.name, title)

    def _line(self) -> tuple[np.ndarray, dict[str, np.ndarray], str]:
        result, line = self.board.result, self.board.line
        values = trusted = line_profile(result, result.measured or "", *line)
        if CONFIDENCE in result:
            trusted = np.where(line_profile(result, CONFIDENCE, *line) > TRUSTED, values, np.nan)
        length, unit = Scale.of(result).distance(*line)
        size, unit = length_unit(length, unit)
        curves = {"doubtful": values, "measured": trusted}
        return np.linspace(0, length / size, len(values)), curves, f"Along the line ({unit})"

    def _a_scan(self) -> tuple[np.ndarray, dict[str, np.ndarray], str]:
        result, pointer = self.board.result, self.board.pointer
        (rows, columns), scale = result["bscan"].shape, Scale.of(result)
        column = int(np.clip(pointer[0] if pointer else columns // 2, 0, columns - 1))
        curves = {name: result[name][:, column] for name in ("bscan", "denoised")}
        title = f"A-scan at the cursor ({'µm in air' if scale.down else 'px'})"
        return (np.arange(rows) + 0.5 + scale.top) * (scale.down or 1), curves, title


class TracePanel(PlotPanel):
    """One number over time, between lines of one sigma. Triangles mark where flags were raised."""

    title = "Trace"

    def build(self) -> None:
        self.choice, self.whole = Choice(self._choose), QCheckBox("All")
        self.whole.setChecked(not self.board.link)
        self.whole.toggled.connect(lambda: self.board.set())
        self.add_row(self.choice, self.whole, stretch=0)
        self.add_plot()
        self.bounds = [self.plot.plot(pen="#80600f", connect="finite") for _ in range(2)]
        self.curve = self.plot.plot(pen="#ffb000", connect="finite", symbolBrush="#ffb000")
        self.marks = pg.ScatterPlotItem(
            symbol="t", brush="#ff5050", size=11, hoverable=True, tip=lambda data, **_: markup(data)
        )
        self.plot.addItem(self.marks, ignoreBounds=True)
        self._now = self.plot.addLine(x=0, pen="w")
        self._now.setVisible(not self.board.link)

    def _choose(self, name: object) -> None:
        self.shows = str(name)
        self.board.set()

    @property
    def number(self) -> str:
        """What is traced. Unless the user has chosen, that is the first region's main number."""
        names, zero = self.board.result.numbers, f"{self.board.settings.get('zero')}."
        usual = (
            n for end in _FIRST_CHOICES for n in names if n.endswith(end) and n != zero + end[1:]
        )
        return self.shows or next(usual, BOX)

    def paint(self) -> None:
        trace, name, unit = self.board.trace, self.number, self.board.unit
        self.choice.offer([BOX, *main_numbers(trace.names)], name)
        first = 0 if self.whole.isChecked() else max(len(trace) - _RECENT, 0)
        times, sigma = trace.times(first), trace.values(uncertainty_of(name), first)
        values = trace.means(unit, first) if name == BOX else trace.values(name, first)
        put(self.curve, *_thinned(times, values))
        self.curve.setSymbol("o" if len(times) == 1 else None)  # one point makes no line
        for bound, sign in zip(self.bounds, (-1, 1), strict=True):
            put(bound, *_thinned(times, values + sign * sigma))
        every = 1 + len(times) // _MOST_MARKS  # a flag that flickers must hide no other
        marks = [
            *{(at // every, text): (at, text) for at, text in trace.marks if at >= first}.values()
        ]
        top = np.nanmax(values) if np.isfinite(values).any() else 0
        places, texts = times[[at - first for at, _ in marks]], [text for _, text in marks]
        self.marks.setData(x=places, y=np.full(len(marks), top), data=texts)
        self._now.setValue(np.nan_to_num(trace.time_of(self.board.result.stamp)))
        self.name_axes(unit.name if name == BOX else "", "Time (s)" if trace.timed() else "Frame")


def _thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return few enough points to draw, among which every spike still is."""
    if len(x) <= _MOST_POINTS:
        return x, y
    starts = np.linspace(0, len(x), _MOST_POINTS // 2, endpoint=False).astype(int)
    ends = np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)
    return x[starts].repeat(2), np.column_stack(ends).ravel()


class LatencyPanel(PlotPanel):
    title = "Latency"

    def build(self) -> None:
        self.add_plot()
        legend = self.plot.addLegend(offset=(4, 1), colCount=4, labelTextSize="8pt", horSpacing=2)
        legend.setEnabled(False)
        self.plot.addLine(y=BUDGET_MS, pen="r", label="budget", labelOpts={"position": 0.92})
        self.name_axes("ms, with each stage on top of the last", "Frames ago")
        self.stages: dict[str, pg.PlotDataItem] = {}

    def paint(self) -> None:
        timings = self.board.timings
        names = list(timings[-1]) if timings else []
        if not self.stages.keys() >= set(names):
            for curve in self.stages.values():
                self.plot.removeItem(curve)
            self.stages = {
                name: self.plot.plot(pen=_STAGE_PENS[n % len(_STAGE_PENS)], name=markup(name))
                for n, name in enumerate(names)
            }
        total = np.zeros(len(timings))
        for name, curve in self.stages.items():
            total = total + [each.get(name, 0) for each in timings]
            curve.setData(np.arange(1 - len(total), 1), total)
        top = max(BUDGET_MS, np.percentile(total, 95) if len(total) else 0)
        self.plot.setYRange(0, 10 * np.ceil(0.15 * top), padding=0)
