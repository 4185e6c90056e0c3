"""The panels for aligning: the camera's image, its histogram, the spectrum and the focus."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt
from PySide6.QtWidgets import QLabel, QSlider

from fringeline.acquire.stream.control import SET_CAMERA
from fringeline.common.camera_image import CAMERA_IMAGE, MOST_SIDE, Viewport, camera_image
from fringeline.common.lengths import length_text
from fringeline.common.palette import COLOURS, indexes
from fringeline.viewer.board import Board
from fringeline.viewer.geometry import Scale, extent_of
from fringeline.viewer.image_plot import ImagePlot
from fringeline.viewer.plots import PlotPanel
from fringeline.viewer.settings_panel import SettingsPanel
from fringeline.viewer.sources import RecordedSource
from fringeline.viewer.widgets import Field, Panel, button, label

SPECTRUM = "spectrum"  # a picture that a mode may offer
_STEPS = 500  # of the focus slider, to either side
_DIALS = {"exposure_ms": "Exposure (ms)", "gain": "Gain"}
_Camera = tuple[np.ndarray, dict[str, Any]]  # an image, and what `camera_image` says of it


def _edges(about: dict[str, Any]) -> np.ndarray:
    low, high = about["range"]
    return np.linspace(low, high, len(about["histogram"]) + 1)


def _camera(board: Board, view: Viewport | None) -> _Camera | None:
    """Return the last camera image, and see to the next. Without a view, any size will do."""
    needed, view = view or not board.camera_shown, view or Viewport(side=1)
    if isinstance(source := board.source, RecordedSource):
        clipped, frame = board.result.info.get("saturated_fraction", 0), source.raw()
        level = board.settings.get("saturation_level")
        return None if frame is None else camera_image(frame, view, clipped, level)
    if needed and board.link and CAMERA_IMAGE in board.result.layout.pictures:
        board.link.ask_for(CAMERA_IMAGE, view=view.model_dump() | {"asker": board.name})
    return board.pictures.get(CAMERA_IMAGE)


class CameraPanel(Panel):
    """Zooming in brings the frame's own pixels, and so its fringes."""

    title = "Camera (clipped pixels are red)"
    fast = True

    def build(self) -> None:
        self.plot = ImagePlot()
        self._drawn: _Camera | None = None
        self.column.addWidget(self.plot)

    def paint(self) -> None:
        canvas = self.plot.canvas
        shown = canvas.rect()
        if self._drawn:
            shown &= canvas.mapFromView(QRectF(*self.plot.extent)).boundingRect()
        side = min(max(round(shown.width()), round(shown.height()), 1), MOST_SIDE)
        found = _camera(self.board, Viewport(side=side, box=self._drawn and self.plot.visible()))
        if not found or found is self._drawn:
            return
        (image, about), self._drawn = found, found
        # The levels are the whole frame's, since the means of blocks have lost its fringes.
        edges = _edges(about)
        levels = edges[0], edges[np.flatnonzero(about["histogram"])[-1] + 1]
        places = indexes(image, levels, None)
        places[np.isinf(image)] = COLOURS + 4
        self.plot.draw(places, about["box"], "gray", levels, "inferno")
        down, across = self.board.result.info.get("raw_pixel_um", (None, None))
        rows, columns = about["frame"]
        self.plot.frame(
            (0, 0, columns, rows), Scale(across, down), self.board.result.layout.view != "scan"
        )


class ExposurePanel(PlotPanel):
    title = "Exposure"

    def build(self) -> None:
        self.figures = label(wrap=True)
        self.column.addWidget(self.figures)
        self.fields = {name: Field(partial(self._set, name)) for name in _DIALS}
        self._titles = {name: QLabel(text) for name, text in _DIALS.items()}
        self.add_row(*(each[name] for name in _DIALS for each in (self._titles, self.fields)))
        self.add_plot()
        self.bars = self.plot.plot(stepMode="center", fillLevel=0, brush="#56b4e9", pen=None)
        self.name_axes("", "Grey level (bars are logarithmic)")
        self.plot.hideAxis("left")

    def _set(self, name: str, text: str) -> None:
        assert self.board.link
        self.board.link.send(SET_CAMERA, camera={name: text or None})

    def paint(self) -> None:
        info = self.board.result.info
        shares = {"Fringe contrast": "contrast", "Clipped": "saturated_fraction"}
        texts = (f"{text} {100 * info[key]:.3g}%" for text, key in shares.items() if key in info)
        found = _camera(self.board, None)
        brightest = [f"Brightest {found[1]['brightest']:.5g}"] if found else []
        self.figures.setText("    ".join([*texts, *brightest]))
        for name, field in self.fields.items():
            value = info.get("camera", {}).get(name)
            for widget in (self._titles[name], field):
                widget.setVisible(value is not None)
            field.offer(f"{value or 0:.4g}")
        if found:
            counts = np.log1p(1e4 * np.array(found[1]["histogram"]))
            self.bars.setData(_edges(found[1]), counts)


class SpectrumPanel(Panel):
    title = "Spectrum (dB)"
    steers = True

    def build(self) -> None:
        self.note, tip = label(), "Let the pipeline find the carrier and the aperture."
        self.automatic = button(
            "Automatic", lambda: self._send(carrier=None, sideband_radius=None), tip
        )
        self.add_row(self.note, self.automatic, stretch=0)
        self.plot = ImagePlot()
        self.column.addWidget(self.plot)
        self.outline = pg.PlotCurveItem(pen=pg.mkPen("#00c8ff", style=Qt.PenStyle.DashLine))
        self.aperture = pg.CircleROI((0, 0), (0.1, 0.1), pen=pg.mkPen("#00c8ff", width=2))
        self.aperture.rotatable = False
        self.aperture.sigRegionChangeFinished.connect(self._moved)
        for item in (self.outline, self.aperture):
            self.plot.plot.addItem(item, ignoreBounds=True)

    def _send(self, **changes: Any) -> None:
        assert self.board.link
        self.board.link.configure(**changes)

    def _moved(self) -> None:
        """A slightly wrong carrier is a steep tilt, so a drop on the other sideband snaps to it."""
        info, radius = self.board.result.info, self.aperture.size().x() / 2
        centre = np.array(self.aperture.pos())[::-1] + radius
        carrier = np.array(info.get("carrier") or (np.nan, np.nan))
        if not np.isclose(radius, info.get("sideband_radius", radius)):
            self._send(sideband_radius=round(radius, 4))
        elif np.hypot(*(centre + carrier)) < radius:
            self._send(carrier=(-carrier).tolist())
        else:
            self._send(carrier=centre.tolist())

    def paint(self) -> None:
        board, info = self.board, self.board.result.info
        if board.link and SPECTRUM in board.result.layout.pictures:
            board.link.ask_for(SPECTRUM)
        if found := board.pictures.get(SPECTRUM):
            floor = 5 * round(float(np.median(found[0][::4, ::4])) / 5)
            levels, start = (floor - 5, floor + 55), -0.5 - 0.5 / len(found[0])
            self.plot.draw(indexes(found[0], levels, None), (start, start, 1, 1), "inferno", levels)
            self.plot.frame((-0.5, -0.5, 1, 1), Scale(), True, "cycles/px")
        self.outline.setVisible(bool(info.get("aperture")))
        self.note.setText(f"Tilt: {info['tilt']}" if "tilt" in info else "")
        if (carrier := info.get("carrier")) and not self.aperture.isMoving:
            radius = info["sideband_radius"]
            self.aperture.setSize((2 * radius,) * 2, finish=False)
            self.aperture.setPos((carrier[1] - radius, carrier[0] - radius), finish=False)
            if radii := info.get("aperture"):
                turn = np.exp(2j * np.linspace(0, np.pi, len(radii) + 1))
                edge = np.append(radii, radii[0]) * turn
                self.outline.setData(carrier[1] + edge.real, carrier[0] + edge.imag)


class FocusPanel(SettingsPanel):
    title = "Focus"
    only: ClassVar[tuple[str, ...]] = "wavelength_nm", "pixel_um", "refocus_um", "focus_range_um"

    def build(self) -> None:
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setRange(-_STEPS, _STEPS)
        self.slider.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.slider.actionTriggered.connect(self._slid)
        self.distance, self._range = label(), (-1.0, 1.0)
        self.distance.setMinimumWidth(64)
        self.autofocus = button("Autofocus", lambda: self.change("refocus_um", "auto"))
        self.add_row(self.slider, self.distance, self.autofocus, stretch=0)
        super().build()

    def _slid(self) -> None:
        um = np.interp(self.slider.sliderPosition(), (-_STEPS, _STEPS), self._range)
        self.change("refocus_um", float(f"{um:.5g}"))

    def paint(self) -> None:
        super().paint()
        result = self.board.result
        um, nm = result.info.get("refocus_um", 0), result.info.get("wavelength_nm", 0)
        self.distance.setText("-" * (um < 0) + length_text(abs(um), "µm") if um else "0")
        self.slider.setEnabled(bool(nm and "raw_pixel_um" in result.info))
        if self.slider.isEnabled() and not self.slider.isSliderDown():
            # By default it reaches as far as it takes a point to blur over the frame.
            reach = extent_of(result)[2] * result.info["raw_pixel_um"][1] ** 2 / (nm / 1e3)
            reach *= 2 ** np.ceil(np.log2(max(1.2 * abs(um) / reach, 1)))
            low, high = self.board.settings.get("focus_range_um") or (-reach, reach)
            self._range = float(low), float(high)
            self.slider.setValue(round(np.interp(um, self._range, (-_STEPS, _STEPS))))
