"""How many 512x512 results a second the window paints, when it is offered 40. Needs a display."""

import threading
import time

from common import Targets
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from fringeline import Pipeline
from fringeline.acquire.stream.endpoints import ANY_PORT
from fringeline.acquire.stream.sender import Publisher
from fringeline.pipeline.mode import simulated_frames
from fringeline.viewer.sources import LiveSource
from fringeline.viewer.window import Window

application, targets = QApplication([]), Targets()


def painted_fps(mode, size):
    results = list(map(Pipeline(mode), simulated_frames(mode, (512, 512), 8)))
    stop, paints = threading.Event(), {}

    def publish():
        while not stop.wait(0.025 - time.monotonic() % 0.025):
            results.append(results.pop(0))
            publisher.publish(results[0])

    with Publisher(ANY_PORT) as publisher:
        window = Window(source := LiveSource(publisher.endpoint), "measure")
        window.remembers = False
        window.resize(*size)
        window.show()
        (thread := threading.Thread(target=publish)).start()
        QTimer.singleShot(
            1000,
            lambda: (
                window.docks.panels[1]
                .plot.scene()
                .sigPrepareForPaint.connect(
                    lambda: paints.setdefault(window.shown, time.monotonic())
                )
            ),
        )
        QTimer.singleShot(5000, window.close)
        application.exec()
        stop.set()
        thread.join()
        window.dispose()
        source.close()
    return (len(paints) - 1) / (max(paints.values()) - min(paints.values()))


for mode in ("phase", "oct"):
    for size in ((1366, 768), (1920, 1080)):
        targets.at_least(f"{mode} at {size[0]}x{size[1]} (frames/s)", painted_fps(mode, size), 30)
targets.finish()
