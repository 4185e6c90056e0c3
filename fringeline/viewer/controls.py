"""The tool bar that steers a running pipeline."""

from collections.abc import Callable
from typing import Any, get_args

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QComboBox, QDoubleSpinBox, QLabel, QToolBar, QWidget

from fringeline.acquire.stream.control import Action, Command, Configure
from fringeline.choices import OctDenoiser, PhaseDenoiser, Unwrapper
from fringeline.common.messages import Result


def add_action(
    bar: QToolBar, text: str, key: str, do: Callable[[bool], object], toggle: bool = False
) -> QAction:
    action = bar.addAction(text)
    action.setShortcut(key)
    action.setToolTip(f"{text} ({key})")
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
    """Its widgets show what the pipeline reports, so a refused change springs back."""

    def __init__(self, send: Callable[[Command], None], wavelength: QDoubleSpinBox) -> None:
        super().__init__("Pipeline")
        self._send, self._wavelength = send, wavelength
        self.record = add_action(
            self,
            "Record",
            "Ctrl+R",
            lambda on: send(Action(do="start_recording" if on else "stop_recording")),
            True,
        )
        reference = add_action(
            self, "Take reference", "R", lambda _: send(Action(do="take_reference"))
        )
        carrier = add_action(self, "Find carrier", "C", lambda _: send(Action(do="find_carrier")))
        self.denoise, self.unwrap = QComboBox(), QComboBox()
        for choice in (self.denoise, self.unwrap):
            choice.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            choice.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.unwrap.addItems(get_args(Unwrapper))
        self.sigma = number_box("", 2.5, 20, 0.5)
        self.refocus, self.pixel = (
            number_box(" um", -1e6, 1e6, 50),
            number_box(" um", 0, 1e3, 0.1, "not set"),
        )
        self.pixel.setDecimals(4)
        add_labelled(self, "Denoise", self.denoise)
        self._for_phase = [reference, *add_labelled(self, "Unwrap", self.unwrap)]
        self._for_phase += add_labelled(self, "Pix2Pix sigma", self.sigma)
        self._for_holo = [
            carrier,
            *add_labelled(self, "Refocus", self.refocus),
            *add_labelled(self, "Pixel", self.pixel),
        ]
        self.denoise.textActivated.connect(self._choose_denoiser)
        self.unwrap.textActivated.connect(self._choose_unwrapper)
        self.sigma.valueChanged.connect(self._set_sigma)
        for box in (self.refocus, self.pixel, wavelength):
            box.valueChanged.connect(self._set_optics)
        self._shown: Any = None
        self._mode = ""
        self.setEnabled(False)

    def _choose_denoiser(self, name: str) -> None:
        if name in get_args(PhaseDenoiser) + get_args(OctDenoiser):
            self._send(Configure.model_validate({"denoise": name}))

    def _choose_unwrapper(self, name: str) -> None:
        self._send(
            Configure(unwrap=name, speckle_sigma=self.sigma.value() if name == "pix2pix" else None)
        )

    def _set_sigma(self) -> None:
        if self.unwrap.currentText() == "pix2pix":
            self._choose_unwrapper("pix2pix")

    def _set_optics(self) -> None:
        if self._mode == "holo":
            wavelength, pixel = self._wavelength.value() or None, self.pixel.value() or None
            self._send(
                Configure(refocus_um=self.refocus.value(), wavelength_nm=wavelength, pixel_um=pixel)
            )

    def forget(self) -> None:
        self._shown = None

    def follow(self, result: Result) -> None:
        info = result.info
        self.setEnabled(bool(info.get("control")))
        if self._shown == (now := (info.get("mode"), info.get("settings"), info.get("recording"))):
            return
        self._shown, self._mode, settings = now, info.get("mode", ""), info.get("settings") or {}
        self.record.setChecked(bool(info.get("recording")))
        self.record.setText("Stop recording" if info.get("recording") else "Record")
        for action in self._for_phase:
            action.setVisible("bscan" not in result)
        for action in self._for_holo:
            action.setVisible(self._mode == "holo")
        names = get_args(OctDenoiser if "bscan" in result else PhaseDenoiser)
        self.denoise.clear()
        self.denoise.addItems(list(dict.fromkeys([*names, settings.get("denoise") or "none"])))
        self.denoise.setCurrentText(settings.get("denoise") or "none")
        self.unwrap.setCurrentText(settings.get("unwrap", "auto"))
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
