"""One image with its colour bar."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF

from fringeline.common.palette import indexes, palette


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
        self._table = palette(lambda count: colour_map.getLookupTable(nPts=count, alpha=False))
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
        self.image.setImage(indexes(image, levels, veiled), autoLevels=False, lut=self._table)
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
