"""One image with its colour bar."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF

# Images are painted as indexes into one table: the colours, then greyed ones, then "no value".
_COLOURS, _VEILED, _MISSING = 224, 28, 255


def _table(colours: pg.ColorMap) -> np.ndarray:
    table = np.zeros((256, 3), np.uint8)
    table[:_COLOURS] = colours.getLookupTable(nPts=_COLOURS, alpha=False)
    table[_COLOURS : _COLOURS + _VEILED] = (
        0.25 * colours.getLookupTable(nPts=_VEILED, alpha=False) + 85
    )
    return table


def colour_indexes(
    image: np.ndarray, levels: tuple[float, float], veiled: np.ndarray | None
) -> np.ndarray:
    low, high = levels
    with np.errstate(invalid="ignore", over="ignore"):
        scaled = (image - np.float32(low)) * np.float32(_COLOURS / (high - low))
        indexes = np.clip(scaled, 0, _COLOURS - 1, out=scaled).astype(np.uint8)
    if veiled is not None and veiled.any():
        indexes = np.where(veiled, indexes // (_COLOURS // _VEILED) + _COLOURS, indexes)
    if np.isnan(scaled.max()):
        indexes[np.isnan(scaled)] = _MISSING
    return indexes


class Panel:
    def __init__(
        self, layout: pg.GraphicsLayout, title: str, colours: str, keep_aspect: bool = True
    ) -> None:
        self.plot = layout.addPlot(title=title)
        self.plot.setAspectLocked(keep_aspect)
        self.plot.invertY()
        self.plot.hideAxis("left")
        self.plot.hideAxis("bottom")
        self.plot.setMenuEnabled(False)
        self.plot.hideButtons()
        self.image = pg.ImageItem(axisOrder="row-major")
        self.plot.addItem(self.image)
        colour_map = pg.colormap.get(colours)
        self._table = _table(colour_map)
        self.bar = pg.ColorBarItem(
            colorMap=colour_map,
            interactive=False,
            orientation="h",
            colorMapMenu=False,
            width=12,
            rounding=1e-30,
        )
        self.plot.layout.addItem(self.bar, 5, 1)
        self.extent = QRectF()

    def show(
        self,
        image: np.ndarray,
        levels: tuple[float, float],
        extent: QRectF,
        veiled: np.ndarray | None = None,
        bar_factor: float = 1.0,
    ) -> None:
        self.image.setImage(
            colour_indexes(image, levels, veiled), autoLevels=False, lut=self._table
        )
        self.image.setRect(extent)
        if self.bar.levels() != (shown := (levels[0] * bar_factor, levels[1] * bar_factor)):
            self.bar.setLevels(shown)
        if extent != self.extent:
            self.extent = extent
            self.show_all()

    def set_title(self, title: str) -> None:
        if self.plot.titleLabel.text != title:
            self.plot.setTitle(title)

    def show_all(self) -> None:
        self.plot.vb.setRange(self.extent, padding=0)
