"""Carry out the requests of viewers and programs, without holding up the stream."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol

from fringeline.acquire.stream import control
from fringeline.common.atomic import unused_name
from fringeline.common.errors import FringelineError
from fringeline.common.messages import Frame
from fringeline.pipeline.core import Pipeline
from fringeline.pipeline.mode import all_settings
from fringeline.pipeline.plan import Plan
from fringeline.pipeline.settings import portable, write_config
from fringeline.run.recording_session import RecordingSession
from fringeline.run.riders import Riders, in_full


class Camera(Protocol):
    """A source whose exposure and gain can be changed while it runs."""

    exposure: control.Exposure

    def expose(self, exposure: control.Exposure) -> "Future[Any]": ...


class Steering:
    """Takes one request at a time, and answers it once it has had its effect.

    New settings are made ready on another thread, since a model may take minutes to load.
    """

    def __init__(
        self,
        server: control.ControlServer | None,
        pipeline: Pipeline,
        session: RecordingSession,
        riders: Riders,
        camera: Camera | None,
    ) -> None:
        self._server, self._pipeline, self._session = server, pipeline, session
        self._riders, self._camera = riders, camera
        self.frame: Frame | None = None  # the latest that gave a result
        self.info: dict[str, Any] = {}  # of the latest that was not blank
        if camera:
            riders.info["camera"] = camera.exposure.model_dump()
        self._ready: Callable[[], bool] = lambda: True
        self._action: Callable[[], None] | None = None

    def attend(self, idle: bool) -> bool:
        """Get on with the requests. Return whether one waits for the frames in flight to be out."""
        if not self._server:
            return False
        try:
            if not self._action and (request := self._server.take()):
                self._begin(request)
            if not (self._action and self._ready()):
                return False
            if self._action is not _nothing and not idle:
                return True
            action, self._action = self._action, None
            action()
        except (FringelineError, OSError) as error:
            self._action = None
            self._server.answer(str(error))
        else:
            if not self._action:
                self._server.answer()
        return False

    def _begin(self, request: control.Request) -> None:
        name, self._ready = request.do, lambda: True
        if name == control.CONFIGURE:
            plan = self._prepare(request.model_extra or {})
            self._ready, self._action = plan.done, lambda: self._adopt(plan.result())
        elif name == control.START_RECORDING:
            self._action = self._session.start
        elif name == control.STOP_RECORDING:
            self._action = self._stop_recording
        elif name == control.SAVE_SETTINGS:
            self._action = self._save_settings
        elif request.camera:
            self._expose(request.camera)
        elif name in (control.DESCRIBE, *self._pipeline.plan.mode.layout.pictures):
            self._riders.asked[name] = request
            self._action = _nothing
        else:
            self._action = lambda: self._command(name)

    def _prepare(self, changes: dict[str, Any]) -> "Future[Plan]":
        steerable, plan = self._pipeline.plan.mode.layout.steerable, Future[Plan]()
        for name, value in changes.items():
            # This is what keeps a peer from naming a file.
            if name not in steerable:
                raise FringelineError(
                    f"The settings that can be changed are {', '.join(steerable)}."
                )
            if steerable[name] and value not in (None, *steerable[name]):
                raise FringelineError(f"{name} is one of {', '.join(steerable[name])}.")
        present = dict(self._pipeline.plan.setup.settings)
        changes = {name: in_full(value, present[name]) for name, value in changes.items()}
        all_settings().parse(changes, folder=None)  # or in a table

        def prepare() -> None:
            try:
                plan.set_result(self._pipeline.prepare(changes, self.frame))
            except Exception as error:
                plan.set_exception(error)

        threading.Thread(target=prepare, name="fringeline-prepare", daemon=True).start()
        return plan

    def _expose(self, exposure: control.Exposure) -> None:
        if not self._camera:
            raise FringelineError("Only a camera that `fringeline live` has opened can be set.")
        camera, changed = self._camera, self._camera.expose(exposure)

        def note() -> None:
            changed.result()
            self._riders.info["camera"] = camera.exposure.model_dump()

        self._ready, self._action = changed.done, note

    def _save_settings(self) -> None:
        """The file is written here, since it names paths that no peer is told."""
        plan, path = self._pipeline.plan, unused_name(self._session.folder, ".toml")
        values = portable(plan.setup.settings, path.parent)
        if "refocus_um" in self.info and not isinstance(values.get("refocus_um"), str):
            values["refocus_um"] = self.info["refocus_um"]  # a search overrides the setting
        write_config(path, values)
        self._riders.info["saved_settings"] = path.name

    def _adopt(self, plan: Plan) -> None:
        self._session.check(plan)
        self._pipeline.adopt(plan)
        self._session.altered = True

    def _command(self, name: str) -> None:
        self._pipeline.command(name)
        self._session.altered = True

    def _stop_recording(self) -> None:
        self._session.stop()
        self._ready, self._action = self._session.settled, _nothing


def _nothing() -> None:
    """Stands for an action that is done already, and only has to be answered."""
