"""Helpers for tests of the viewer."""

from PySide6.QtWidgets import QApplication
from support import wait_until


def until(condition):
    return wait_until(lambda: QApplication.processEvents() or condition(), 30)
