"""The tool bar that steers a running pipeline."""

import html
from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QComboBox, QDoubleSpinBox, QLabel, QToolBar, QWidget

from fringeline.acquire.stream.control import CONFIGURE, START_RECORDING, STOP_RECORDING
from fringeline.common.layout import Layout
from fringeline.common.messages import Result
from fringeline.common.text import printable


def add_action(
    bar: QToolBar, text: str, key: str, do: Callable[[bool], object], toggle: bool = False
) -> QAction:
    action = bar.addAction(text)
    action.setShortcut(key)
    action.setToolTip(f"<p>{html.escape(f'{text} ({key})')}</p>")
    action.setCheckable(toggle)
    action.triggered.connect(lambda: do(action.isChecked()))
    return action


def number_box(
    suffix: str, low: float, high: float, step: float, unset: str = ""
) -> QDoubleSpinBox:
    box = QDoubleSpinBox(suffix=suffix, minimum=low, maximum=high, singleStep=step, decimals=2)
    box.setSpecialValueText(unset)
    box.setKeyboardTracking(False)
    box.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
    box.editingFinished.connect(box.clearFocus)  # hands the keys back to the shortcuts
    return box


def add_labelled(bar: QToolBar, text: str, widget: QWidget) -> list[QAction]:
    return [bar.addWidget(QLabel(f"  {text} ")), bar.addWidget(widget)]


class Controls(QToolBar):
    """Its widgets show what the pipeline reports, so a refused change springs back.

    It has a button for each of the mode's commands, and shows the settings that can be steered.
    """

    def __init__(self, send: Callable[..., None], wavelength: QDoubleSpinBox) -> None:
        super().__init__("Pipeline")
        self._send, self._wavelength = send, wavelength
        self.record = add_action(
            self,
            "Record",
            "Ctrl+R",
            lambda on: send(START_RECORDING if on else STOP_RECORDING),
            True,
        )
        self.commands: dict[str, QAction] = {}
        self._after_commands = self.addSeparator()
        self.denoise, self.unwrap = QComboBox(), QComboBox()
        for choice in (self.denoise, self.unwrap):
            choice.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            choice.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.sigma = number_box("", 2.5, 20, 0.5)
        self.refocus = number_box(" um", -1e9, 1e9, 50)
        self.pixel = number_box(" um", 0, 1e3, 0.1, "not set")
        self.pixel.setDecimals(4)
        self._by_setting = {
            "denoise": add_labelled(self, "Denoise", self.denoise),
            "unwrap": add_labelled(self, "Unwrap", self.unwrap),
            "speckle_sigma": add_labelled(self, "Pix2Pix sigma", self.sigma),
            "refocus_um": add_labelled(self, "Refocus", self.refocus)
            + add_labelled(self, "Pixel", self.pixel),
        }
        self.denoise.textActivated.connect(self._choose_denoiser)
        self.unwrap.textActivated.connect(self._choose_unwrapper)
        self.sigma.valueChanged.connect(self._set_sigma)
        self.refocus.valueChanged.connect(lambda um: self._set_optics(refocus_um=um))
        for box in (self.pixel, wavelength):
            box.valueChanged.connect(lambda _: self._set_optics())
        self._shown: Any = None
        self._layout = Layout()
        self.setEnabled(False)

    def _choose_denoiser(self, name: str) -> None:
        if name in self._layout.steerable["denoise"]:
            self._send(CONFIGURE, denoise=name)

    def _choose_unwrapper(self, name: str) -> None:
        sigma = self.sigma.value() if name == "pix2pix" else None
        self._send(CONFIGURE, unwrap=name, speckle_sigma=sigma)

    def _set_sigma(self) -> None:
        if self.unwrap.currentText() == "pix2pix":
            self._choose_unwrapper("pix2pix")

    def _set_optics(self, **others: float) -> None:
        if "refocus_um" in self._layout.steerable:
            wavelength, pixel = self._wavelength.value() or None, self.pixel.value() or None
            self._send(CONFIGURE, wavelength_nm=wavelength, pixel_um=pixel, **others)

    def forget(self) -> None:
        self._shown = None

    def _lay_out(self, layout: Layout) -> None:
        self._layout = layout
        while self.commands:
            self.removeAction(self.commands.popitem()[1])
        for command in layout.commands:
            label, send = printable(command.label), partial(self._send_command, command.name)
            self.commands[command.name] = add_action(self, label, command.key, send)
            self.insertAction(self._after_commands, self.commands[command.name])

    def _send_command(self, name: str, checked: bool) -> None:
        self._send(name)

    def follow(self, result: Result) -> None:
        info, layout = result.info, result.layout
        self.setEnabled(bool(info.get("control")))
        now = layout, info.get("settings"), info.get("recording"), info.get("refocus_um")
        if self._shown == now:
            return
        if layout != self._layout:
            self._lay_out(layout)
        # The distance in use, which autofocus may have found. A blank frame has none.
        focus = {"refocus_um": info.get("refocus_um", self.refocus.value() * result.blank)}
        self._shown, settings = now, (info.get("settings") or {}) | focus
        self.record.setChecked(bool(info.get("recording")))
        self.record.setText("Stop recording" if info.get("recording") else "Record")
        for name, actions in self._by_setting.items():
            for action in actions:
                action.setVisible(name in layout.steerable)
        for choice, name in ((self.denoise, "denoise"), (self.unwrap, "unwrap")):
            chosen = settings.get(name) or "none"
            choice.clear()
            choice.addItems(list(dict.fromkeys([*layout.steerable.get(name, ()), chosen])))
            choice.setCurrentText(chosen)
        for box, name in (
            (self.refocus, "refocus_um"),
            (self.pixel, "pixel_um"),
            (self.sigma, "speckle_sigma"),
        ):
            if box is not self.sigma or settings.get(name):
                set_quietly(box, settings.get(name) or 0)


def set_quietly(box: QDoubleSpinBox, value: float) -> None:
    box.blockSignals(True)
    box.setValue(value)
    box.blockSignals(False)
