"""Start the viewer. Importing this module does not load Qt."""

import os
import signal
import sys
from contextlib import closing
from pathlib import Path

from fringeline.common.atomic import saving
from fringeline.common.errors import FringelineError

_FRAMES_BEFORE_SCREENSHOT = 40


def has_display() -> bool:
    names = "DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"
    return sys.platform in ("win32", "darwin") or any(os.environ.get(name) for name in names)


def show(
    source: str,
    screenshot: Path | None = None,
    keys: Path | None = None,
    overwrite: bool = False,
    layout: str | None = None,
    title: str = "",
) -> None:
    """Run the window until it is closed, or until the screenshot is saved."""
    if not has_display():
        if not screenshot:
            raise FringelineError("The viewer needs a display; --screenshot works without one.")
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    try:
        from PySide6.QtCore import QTimer
        from PySide6.QtWidgets import QApplication
    except ImportError as error:
        raise FringelineError(
            f"Qt cannot start: {error}. The README lists its libraries."
        ) from error
    from fringeline.viewer.screenshot import png_of
    from fringeline.viewer.sources import LiveSource, RecordedSource
    from fringeline.viewer.window import Window

    if hasattr(os, "nice"):
        os.nice(10)  # on a small machine, painting must give way to measuring
    with closing(LiveSource(source, keys) if "://" in source else RecordedSource(source)) as opened:
        application = QApplication(["fringeline"])
        window = Window(opened, layout, title)
        window.remembers = not screenshot
        window.show()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: application.exit(0))

        pictures: list[bytes] = []

        def shoot() -> None:
            quiet = window.shown and (
                not window.survey.busy if window.survey else window.meter.waiting()
            )
            if window.shown >= _FRAMES_BEFORE_SCREENSHOT or quiet:
                pictures.append(png_of(window))
                application.exit(0)

        timer = QTimer(window)
        if screenshot:
            timer.timeout.connect(shoot)
            timer.start(300)
        application.exec()
        window.dispose()
    if screenshot and pictures:
        with saving(screenshot, overwrite) as draft:
            draft.write_bytes(pictures[0])
