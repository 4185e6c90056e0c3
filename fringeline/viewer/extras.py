"""The views that open in windows of their own: the spectrum, other arrays, and the surface."""

import math
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QOpenGLContext
from PySide6.QtWidgets import QLabel, QVBoxLayout, QWidget

from fringeline.common.layout import TRUSTED
from fringeline.common.messages import Result
from fringeline.viewer.panel import Panel
from fringeline.viewer.state import Levels, as_image, pitch
from fringeline.viewer.views import View, panel_for

SPECTRUM = "spectrum"  # a picture that a mode may offer, and the command that asks for it
_SURFACE_SIDE = 128
_MOST_ARRAYS = 16


class Extra(QWidget):
    """A plain widget around the plots, since pyqtgraph's own deletes them when it is closed."""

    def __init__(self, title: str, width: int, height: int) -> None:
        super().__init__()
        self.setWindowTitle(f"Fringeline: {title}")
        self.resize(width, height)
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)

    def paint(self, result: Result, view: View) -> None:
        raise NotImplementedError


class ArraysWindow(Extra):
    """Every array that the main window does not show. One with a single row is a curve."""

    def __init__(self) -> None:
        super().__init__("other arrays", 900, 560)
        self.plots = pg.GraphicsLayoutWidget()
        self.column.addWidget(self.plots)
        self.shown: dict[tuple[str, bool], Any] = {}  # by name, and whether it is a curve

    @staticmethod
    def others(result: Result, view: View) -> list[str]:
        return [name for name in result if name not in (*view.shows, *result.layout.pictures)]

    def paint(self, result: Result, view: View) -> None:
        images = {name: as_image(result[name]) for name in self.others(result, view)[:_MOST_ARRAYS]}
        keys = [(name, min(image.shape) <= 1) for name, image in images.items()]
        if keys != list(self.shown):
            self._lay_out(result, keys)
        for (name, is_curve), item in self.shown.items():
            image = images[name]
            if is_curve:
                item.setData(image.ravel() if np.isfinite(image).any() else [])
            else:
                down, across = pitch(result) if image.shape == result.grid else (1, 1)
                extent = QRectF(0, 0, image.shape[1] * across, image.shape[0] * down)
                item[0].show(image, item[1].update(image), extent)

    def _lay_out(self, result: Result, keys: list[tuple[str, bool]]) -> None:
        self.plots.clear()
        self.shown = {}
        for place, (name, is_curve) in enumerate(keys):
            if place and place % math.ceil(math.sqrt(len(keys))) == 0:
                self.plots.nextRow()
            title, colours = panel_for(result.layout.output(name))
            self.shown[name, is_curve] = (
                self.plots.addPlot(title=title).plot(pen="w", connect="finite")
                if is_curve
                else (Panel(self.plots.ci, title, colours), Levels(0))
            )


class SpectrumWindow(Extra):
    def __init__(self) -> None:
        super().__init__(SPECTRUM, 560, 620)
        self.column.addWidget(plots := pg.GraphicsLayoutWidget())
        self.panel = Panel(
            plots.ci, "Power (dB) over cycles per pixel, and the sideband", "inferno"
        )
        self.panel.plot.showAxis("left")
        self.panel.plot.showAxis("bottom")
        self.mark = pg.PlotCurveItem(pen=pg.mkPen("#00c8ff", width=2))
        self.panel.plot.addItem(self.mark, ignoreBounds=True)

    def paint(self, result: Result, view: View) -> None:
        if SPECTRUM in result:
            spectrum = result[SPECTRUM]
            floor = 5 * round(float(np.median(spectrum[::4, ::4])) / 5)
            self.panel.show(spectrum, (floor - 5, floor + 55), QRectF(-0.5, -0.5, 1, 1))
        self.mark.setVisible(bool(result.info.get("carrier")))
        if carrier := result.info.get("carrier"):
            radii = result.info.get("aperture") or [result.info["sideband_radius"]] * 64
            edge = np.append(radii, radii[0]) * np.exp(
                1j * np.linspace(0, 2 * np.pi, len(radii) + 1)
            )
            self.mark.setData(carrier[1] + edge.real, carrier[0] + edge.imag)


class SurfaceWindow(Extra):
    """Apart from the main window, which would otherwise have to be painted through OpenGL."""

    def __init__(self) -> None:
        super().__init__("3-D surface", 720, 560)
        self.surface = None
        try:
            if not QOpenGLContext().create():
                raise ImportError
            from pyqtgraph import opengl
        except (ImportError, OSError, AttributeError):
            note = "The 3-D view needs OpenGL, which is not available here."
            self.column.addWidget(QLabel(note, alignment=Qt.AlignmentFlag.AlignCenter))
            return
        self.scene, self.surface = (
            opengl.GLViewWidget(),
            opengl.GLSurfacePlotItem(computeNormals=False),
        )
        self.surface.setData(z=np.zeros((2, 2)))  # an item without data cannot be painted
        self.scene.addItem(self.surface)
        self.scene.setCameraPosition(distance=1.7, elevation=38, azimuth=-70)
        self._colours = pg.colormap.get("viridis").getLookupTable(nPts=256, alpha=True) / 255
        self.column.addWidget(self.scene)

    def paint(self, result: Result, view: View) -> None:
        if self.surface is None or "unwrapped" not in result or min(result["unwrapped"].shape) < 2:
            return
        grid = tuple(
            slice(None, None, -(-side // _SURFACE_SIDE)) for side in result["unwrapped"].shape
        )
        low, high = view.levels.range or (0, 1)
        height = np.nan_to_num((result["unwrapped"][grid] - low) / (high - low)).clip(-0.5, 1.5)
        colours = self._colours[(255 * height.clip(0, 1)).astype(int)]
        slope = np.gradient(height, axis=1) * height.shape[1]
        colours[..., :3] *= np.clip(0.85 + 0.06 * slope, 0.45, 1.15)[..., None]  # lit from the side
        colours[result["confidence"][grid] <= TRUSTED] = 0.4, 0.4, 0.4, 1
        down, across = np.multiply(pitch(result), result["unwrapped"].shape)
        x, y = (
            np.linspace(-0.5, 0.5, n) * size / max(down, across)
            for n, size in zip(height.shape[::-1], (across, down), strict=True)
        )
        by_vertex = colours.transpose(1, 0, 2).reshape(-1, 4).clip(0, 1)
        self.surface.setData(x=x, y=-y, z=0.3 * (height.T - 0.5), colors=by_vertex)
