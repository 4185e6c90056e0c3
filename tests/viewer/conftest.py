"""Real windows on a real X server."""

import os
import threading
from contextlib import ExitStack, closing

import pytest
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from support import in_background
from viewing import until

from fringeline import Pipeline, Receiver, Sender
from fringeline.acquire.stream.access import Access
from fringeline.acquire.stream.control import ControlServer
from fringeline.acquire.stream.endpoints import ANY_PORT
from fringeline.acquire.stream.pacing import send_paced
from fringeline.acquire.stream.sender import Publisher
from fringeline.run.live import LiveRun
from fringeline.viewer.sources import LiveSource
from fringeline.viewer.window import Window


@pytest.fixture(scope="session")
def application(display):
    before = os.environ.copy()
    os.environ.update(DISPLAY=display, QT_QPA_PLATFORM="xcb")
    application = QApplication([])
    os.environ.clear()
    os.environ.update(before)
    yield application
    application.shutdown()  # before its X server goes


@pytest.fixture
def opened(application, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    raised = []
    monkeypatch.setattr("sys.excepthook", lambda kind, error, trace: raised.append(error))
    with ExitStack() as stack:

        def open_window(source, layout=None):
            window = Window(stack.enter_context(closing(source)), layout)
            stack.callback(window.dispose)
            window.show()
            window.activateWindow()
            assert QTest.qWaitForWindowActive(window)
            return window

        yield open_window
    for error in raised:
        raise error


@pytest.fixture
def live(opened):
    """A window on a running pipeline, and the one-item list that its sender keeps sending."""
    stop = threading.Event()
    with ExitStack() as stack:

        def begin(mode, frame, layout=None, **settings):
            now, sender, publisher = (
                [frame],
                stack.enter_context(Sender(ANY_PORT)),
                stack.enter_context(Publisher(ANY_PORT)),
            )
            control = stack.enter_context(closing(ControlServer(publisher.endpoint, Access())))
            receiver = stack.enter_context(Receiver(sender.endpoint))
            run = LiveRun(Pipeline(mode, **settings), receiver, publisher, control)
            for work in (
                lambda: send_paced(sender, (now[0] for _ in range(10**6)), 25, stop.is_set),
                lambda: run.run(lambda processed: stop.is_set()),
            ):
                stack.callback(in_background(work).result, 60)
            stack.callback(stop.set)
            window = opened(LiveSource(publisher.endpoint), layout)
            until(lambda: window.shown > 3 and window.board.link.declared)
            return window, now

        yield begin
