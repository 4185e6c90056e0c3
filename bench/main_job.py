"""A real hologram at 40 frames/s, recorded and viewed, while its spectrum is opened and closed.

It needs a display, and 4 GB in the temporary folder.
"""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from common import DATA, OUT, Targets, real_frame
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from streaming import COMMAND

from fringeline import Recording
from fringeline.acquire.stream.endpoints import free_endpoint
from fringeline.viewer.sources import LiveSource
from fringeline.viewer.window import Window

NAME, FRAMES = "holo/paramecium_oa_oof.tif", 1000
real_frame(NAME)
application, targets = QApplication([]), Targets()
frames, results, spectra = free_endpoint(), free_endpoint(), 0


def show_for(seconds):
    for _ in range(round(seconds / 0.01)):
        QTest.qWait(10)


with ExitStack() as stack:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

    def launch(*arguments):
        process = stack.enter_context(subprocess.Popen([*COMMAND, *arguments], cwd=folder))
        stack.callback(process.kill)
        return process

    window = Window(stack.enter_context(closing(LiveSource(results))), "measure")
    window.remembers = False
    stack.callback(window.dispose)
    window.show()
    outputs = "--record", "run.zarr", "--report", "run.json"
    run = launch("run", "holo", "--from", frames, "--publish", results, *outputs)
    send = launch("send", DATA / NAME, "--to", frames, "--loop", "--frames", str(FRAMES))
    os.nice(10)  # as `fringeline view` does
    while not window.shown and run.poll() is None:
        show_for(0.1)
    while send.poll() is None:
        window.activateWindow()
        show_for(1)
        QTest.keyClick(window, Qt.Key.Key_2)
        show_for(1)
        spectra += bool(window.board.pictures.pop("spectrum", None))
        QTest.keyClick(window, Qt.Key.Key_1)
    show_for(1)
    OUT.mkdir(exist_ok=True)
    window.grab().save(str(OUT / "main_job.png"))
    run.send_signal(signal.SIGINT)
    targets.at_most("Exit status of run", run.wait(), 0)
    report, recording = (
        json.loads((folder / "run.json").read_text()),
        Recording(folder / "run.zarr"),
    )
    counted = report["processed"] + report["dropped"] + report["rejected"]
    targets.at_most("Frames not accounted for", abs(FRAMES - counted), 0)
    targets.at_most("Processed and not recorded", report["processed"] - len(recording), 0)
    targets.at_least(
        "The last frame that the viewer shows", window.result.stamp.sequence, FRAMES - 1
    )
    targets.at_least("Times that the spectrum was shown", spectra, 5)
    targets.note("Processed", report["processed"])
    targets.note("Dropped", report["dropped"])
    for name in ("p50", "p99"):
        targets.note(f"Send to result, {name} (ms)", report["latency_ms"][name])
targets.finish()
