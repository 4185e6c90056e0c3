"""What rides on a live run's published results, for the viewers' sake."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fringeline.acquire.stream.control import DESCRIBE, Request
from fringeline.common.camera_image import CAMERA_IMAGE, Viewport, camera_image
from fringeline.common.layout import Setting
from fringeline.common.messages import Result
from fringeline.pipeline.job import Job
from fringeline.pipeline.plan import Plan

_RIDES = 2  # results that carry what was asked for once, since a viewer may miss one
_LONGEST_TEXT = 256  # characters; no name is longer


class Riders:
    """Every result gets the settings and the engine. Anything larger has to be asked for."""

    def __init__(self, control: str | None) -> None:
        self.asked: dict[str, Request] = {}
        self.info: dict[str, Any] = {"control": control}
        self._riding: list[tuple[int, dict[str, np.ndarray], dict[str, Any]]] = []
        self._plan: Plan | None = None
        self._raised, self._flags = Counter[str](), set[str]()

    def load(self, job: Job) -> Result:
        """Return a job's result with its riders."""
        if self._plan is not job.plan:
            self._plan = job.plan
            self.info |= _about(job.plan)
        while self.asked:
            self._riding.append((_RIDES, *_made(self.asked.popitem()[1], job)))
        result = job.work.result
        self._raised.update(result.flags - self._flags)
        self._flags = result.flags
        arrays, info = dict(result.arrays), result.info | self.info
        info["flag_counts"] = dict(self._raised)  # for a viewer that has skipped some results
        for _, own, about in self._riding:
            arrays, info = arrays | own, info | about
        self._riding = [(left - 1, own, about) for left, own, about in self._riding if left > 1]
        return replace(result, arrays=arrays, info=info)


def _made(request: Request, job: Job) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    mode, work = job.plan.mode, job.work
    if request.do == DESCRIBE:
        return {}, {DESCRIBE: [each.model_dump(mode="json") for each in _offered(job.plan)]}
    if request.do == CAMERA_IMAGE:
        clipped = work.result.info.get("saturated_fraction", 0)
        level = getattr(job.plan.setup.settings, "saturation_level", None)
        image, about = camera_image(work.frame, request.view or Viewport(), clipped, level)
        return {CAMERA_IMAGE: image}, {CAMERA_IMAGE: about}
    return {request.do: mode.pictures[request.do](work.frame)}, {}


def _offered(plan: Plan) -> Iterator[Setting]:
    """Whether a setting applies is settled here, if that hangs on one that peers cannot change."""
    for each in plan.mode.steerable:
        if not each.when or each.when[0] in plan.mode.layout.steerable:
            yield each
        elif each.applies(dict(plan.setup.settings)):
            yield each.model_copy(update={"when": ()})


def _about(plan: Plan) -> dict[str, Any]:
    """Return what the viewer's controls show. A model's path stays on this machine."""
    about, network, settings = plan.describe(), plan.setup.network, plan.setup.settings
    values = {name: _brief(getattr(settings, name)) for name in plan.mode.layout.steerable}
    values |= {"denoise": network.model.name} if network else {}
    engine = {key: about[key] for key in ("backend", "device", "precision", "model")}
    return {"mode": about["mode"], "settings": values, "engine": engine}


def _texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _texts(each, change) for key, each in value.items()}
    return change(value) if isinstance(value, str) else value


def _token(text: str) -> str:
    return f"#{hash(text):x}" if len(text) > _LONGEST_TEXT else text


def _brief(value: Any) -> Any:
    """Return a setting with a token for each mask's pixels, which would ride on every result."""
    return _texts(value, _token)


def in_full(value: Any, present: Any) -> Any:
    """Put back into a peer's setting the masks for which it was given tokens."""
    known: dict[str, str] = {}
    _texts(present, lambda text: known.setdefault(_token(text), text))
    return _texts(value, lambda text: known.get(text, text))
