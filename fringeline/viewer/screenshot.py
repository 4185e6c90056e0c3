"""Take a picture of a window."""

from PySide6.QtCore import QBuffer
from PySide6.QtWidgets import QWidget


def png_of(widget: QWidget) -> bytes:
    """Return a widget's picture as a PNG file's bytes. Qt cannot open names that are not UTF-8."""
    buffer = QBuffer()
    widget.grab().save(buffer, "PNG")
    return bytes(buffer.data().data())
