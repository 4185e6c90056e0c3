"""The two views that open in windows of their own: the spectrum and the 3-D surface."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QOpenGLContext
from PySide6.QtWidgets import QGraphicsEllipseItem, QLabel, QVBoxLayout, QWidget

from fringeline.common.messages import Result
from fringeline.viewer.panel import Panel
from fringeline.viewer.state import TRUSTED, Levels, pitch

_SURFACE_SIDE = 128


class SpectrumWindow(pg.GraphicsLayoutWidget):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(title="Fringeline: spectrum", size=(560, 620))
        self.panel = Panel(self.ci, "Power (dB) over cycles per pixel, and the sideband", "inferno")
        self.panel.plot.showAxis("left")
        self.panel.plot.showAxis("bottom")
        self.mark = QGraphicsEllipseItem()
        self.mark.setPen(pg.mkPen("#00c8ff", width=2))
        self.panel.plot.addItem(self.mark, ignoreBounds=True)

    def paint(self, result: Result, levels: Levels) -> None:
        if "spectrum" in result:
            spectrum = result["spectrum"]
            floor = 5 * round(float(np.median(spectrum[::4, ::4])) / 5)
            self.panel.show(spectrum, (floor - 5, floor + 55), QRectF(-0.5, -0.5, 1, 1))
        self.mark.setVisible(bool(result.info.get("carrier")))
        if carrier := result.info.get("carrier"):
            radius = result.info["sideband_radius"]
            self.mark.setRect(carrier[1] - radius, carrier[0] - radius, 2 * radius, 2 * radius)


class SurfaceWindow(QWidget):
    """Apart from the main window, which would otherwise have to be painted through OpenGL."""

    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("Fringeline: 3-D surface")
        self.resize(720, 560)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        self.surface = None
        try:
            if not QOpenGLContext().create():
                raise ImportError
            from pyqtgraph import opengl
        except (ImportError, OSError, AttributeError):
            note = "The 3-D view needs OpenGL, which is not available here."
            column.addWidget(QLabel(note, alignment=Qt.AlignmentFlag.AlignCenter))
            return
        self.scene, self.surface = (
            opengl.GLViewWidget(),
            opengl.GLSurfacePlotItem(computeNormals=False),
        )
        self.surface.setData(z=np.zeros((2, 2)))  # an item without data cannot be painted
        self.scene.addItem(self.surface)
        self.scene.setCameraPosition(distance=1.7, elevation=38, azimuth=-70)
        self._colours = pg.colormap.get("viridis").getLookupTable(nPts=256, alpha=True) / 255
        column.addWidget(self.scene)

    def paint(self, result: Result, levels: Levels) -> None:
        if self.surface is None or "unwrapped" not in result or min(result["unwrapped"].shape) < 2:
            return
        grid = tuple(
            slice(None, None, -(-side // _SURFACE_SIDE)) for side in result["unwrapped"].shape
        )
        low, high = levels.range or (0, 1)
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
