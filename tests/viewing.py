"""Helpers that drive the viewer's window with mouse and keys."""

import csv

from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QCheckBox, QComboBox
from support import wait_until

from fringeline.viewer.docks import PANELS
from fringeline.viewer.pictures import MEASUREMENT

LEFT = Qt.MouseButton.LeftButton


def until(condition):
    return wait_until(lambda: QApplication.processEvents() or condition(), 30)


def panel(window, kind, shows=None):
    """Returns a panel, painted, after clicking on its tab if it lies behind another."""

    def found():
        panels = (p for p in window.docks.panels if type(p) is PANELS[kind])
        return next((p for p in panels if shows in (None, p.shows)), None)

    if not (own := until(found)).isVisible():
        QApplication.processEvents()
        QTest.mouseClick(own.parent().parent().label, LEFT)
    until(own.isVisible)
    own.paint()
    QApplication.processEvents()
    return own


def image(window, shows=MEASUREMENT):
    return panel(window, "image", shows)


def spot(plot, x, y):
    return plot.mapFromScene(plot.canvas.mapViewToScene(QPointF(x, y)))


def mouse(action, widget, point, *button):
    """Through the native window, which delivers at once; a widget would wait for the X server."""
    action(widget.window().windowHandle(), *button, pos=widget.mapTo(widget.window(), point))
    QTest.qWait(25)  # pyqtgraph drops moves that come less than 10 ms apart


def hover(plot, x, y):
    for nudge in (QPoint(2, 0), QPoint(1, 0), QPoint()):
        mouse(QTest.mouseMove, plot.viewport(), spot(plot, x, y) + nudge)


def drag(plot, *path):
    hover(plot, *path[0])
    first, *later = (spot(plot, *point) for point in path)
    mouse(QTest.mousePress, plot.viewport(), first, LEFT)
    for point in (first + (later[0] - first) * 0.5, *later):
        mouse(QTest.mouseMove, plot.viewport(), point)
    mouse(QTest.mouseRelease, plot.viewport(), later[-1], LEFT)


def zoom_in(plot, x, y, notches):
    at, nothing = QPointF(spot(plot, x, y)), Qt.KeyboardModifier.NoModifier
    keys = Qt.MouseButton.NoButton, nothing, Qt.ScrollPhase.NoScrollPhase, False
    wheel = QWheelEvent(at, at, QPoint(), QPoint(0, 120 * notches), *keys)
    QApplication.sendEvent(plot.viewport(), wheel)


def click(button):
    QTest.mouseClick(button, LEFT, pos=QPoint(8, button.height() // 2))


def enter(editor, text=""):
    """Types a text, chooses it, or ticks a box."""
    click(editor)
    if isinstance(editor, QComboBox):
        QTest.keyClick(editor.view(), Qt.Key.Key_Home)
        for _ in range(editor.findText(text)):
            QTest.keyClick(editor.view(), Qt.Key.Key_Down)
        QTest.keyClick(editor.view(), Qt.Key.Key_Return)
        until(lambda: not editor.view().isVisible())
    elif not isinstance(editor, QCheckBox):
        editor.selectAll()
        QTest.keyClick(editor, Qt.Key.Key_Delete)
        QTest.keyClicks(editor, text)
        QTest.keyClick(editor, Qt.Key.Key_Return)


def press(window, key, *modifier):
    window.activateWindow()
    until(window.isActiveWindow)
    QTest.keyClick(window, key, *modifier)


def setting(window, name):
    return window.result.info["settings"][name]


def exported(window, folder):
    press(window, "e")
    with next(folder.glob("*.csv")).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
