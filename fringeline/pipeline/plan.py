"""A mode's stages, built for one choice of settings. Making a new plan disturbs no running one."""

import difflib
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError
from fringeline.common.layout import Output
from fringeline.common.messages import Sets, check_layout, pixels_of
from fringeline.common.parallel import usable_cores
from fringeline.engine.dense import dense_engine
from fringeline.engine.model import load_model, shipped_models
from fringeline.engine.network import Network
from fringeline.pipeline.mode import Mode, distinct
from fringeline.pipeline.settings import (
    BackgroundSettings,
    NetworkSettings,
    RecordSettings,
    RunSettings,
    Settings,
)
from fringeline.pipeline.stage import Change, OrderedStage, Setup, Stage


@dataclass(frozen=True)
class Step:
    """One stage that frames pass in order, or a run of stages that they need not."""

    stages: tuple[Stage, ...]
    ordered: bool


@dataclass(frozen=True, eq=False)
class Plan:
    mode: Mode
    setup: Setup
    reading: ReadOptions = field(default_factory=ReadOptions)
    stages: tuple[Stage, ...] = ()
    model_name: str | None = None
    change: Change = field(default_factory=lambda: Change(frozenset()))  # from the plan before
    hurried: threading.Event = field(default_factory=threading.Event)  # shared with later plans

    @classmethod
    def first(cls, mode: Mode, reading: ReadOptions | None, settings: dict[str, Any]) -> "Plan":
        return cls(mode, Setup(mode.parse({})), reading or ReadOptions()).changed(settings)

    @classmethod
    def plain(cls, mode: Mode) -> "Plan":
        """Return a plan with the default settings, but no network."""
        setup = Setup(mode.parse({}))
        return cls(mode, setup, stages=tuple(k(setup) for k in _running(mode, setup.settings)))

    def changed(self, given: dict[str, Any]) -> "Plan":
        """Return the plan for these further settings. It shares all that they leave as it was."""
        old, as_array = self.setup, bool(np.ndim(given.get("background", 0)))
        named = given | ({"background": None} if as_array else {})
        settings = self.mode.parse(old.settings.chosen() | named)
        # A file that is named again is read again, since it may have been written anew.
        changed = settings.differing(old.settings) | (given.keys() & settings.paths())
        kinds, background, files = _running(self.mode, settings), old.background, dict(old.files)
        if changed & BackgroundSettings.model_fields.keys() & self.mode.fields.keys():
            image = (
                given["background"]
                if as_array
                else read_background(self.mode, settings, self.reading)
            )
            if image is not None or "background" in given:
                background = None if image is None else self._background(image)
        elif as_array:
            raise FringelineError(f"The mode {self.mode.name} takes no background.")
        for name, kind in (item for stage in self.mode.stages for item in stage.files.items()):
            if name in changed:
                files[name] = (path := getattr(settings, name)) and kind.read(path)
        wanted = next(filter(None, (k.model(k.depends_on().out_of(settings)) for k in kinds)), None)
        network = wanted and self._network(*wanted, settings, reread="denoise" in given)
        if network is not old.network:
            changed.add("denoise")
        setup = Setup(settings, network, background, files)
        gpu = dense_engine(network)
        built = {type(stage): stage for stage in self.stages if not stage.dense or stage.gpu is gpu}
        stages = tuple(
            built[kind]
            if kind in built and not changed & kind.depends_on().model_fields.keys()
            else kind(setup)
            for kind in kinds
        )
        change = Change(frozenset(changed), frozenset(given))
        model_name = wanted and wanted[1]
        return Plan(self.mode, setup, self.reading, stages, model_name, change, self.hurried)

    @contextmanager
    def hurrying(self, wanted: bool = True) -> Iterator[None]:
        """Let the CPU stand in while a GPU builds a graph, under this plan and those made from it.

        Results then depend on the clock, within the GPU's agreement with the CPU. So this is only
        for a stream that drops the frames which it cannot keep up with.
        """
        if wanted:
            self.hurried.set()
        try:
            yield
        finally:
            self.hurried.clear()

    def _network(self, family: str, name: str, settings: Settings, reread: bool) -> Network:
        old, asked = self.setup.network, NetworkSettings.out_of(settings)
        model = old.model if old and name == self.model_name and not reread else load_model(name)
        if model.card.family != family:
            raise FringelineError(
                f"{name} is a {model.card.family} model, where a {family} one is needed."
            )
        if old and old.serves(model, asked.backend, asked.precision):
            return old
        network = Network(model, asked.backend, asked.precision)
        if gpu := dense_engine(network):
            gpu.programs.hurried = self.hurried
        return network

    def _background(self, given: Any) -> np.ndarray:
        if self.mode.most_in_set == 1:
            return self.pixels(given).copy()
        if np.ndim(given) != 3:
            raise FringelineError("A background is a set of frames, as (frames, rows, columns).")
        return np.stack([self.pixels(frame) for frame in given])

    def pixels(self, frame: Any) -> np.ndarray:
        """Return any array-like as a frame, or raise `FrameError`."""
        pixels = pixels_of(frame)
        pixels = np.atleast_2d(pixels) if self.mode.takes_lines else pixels
        check_layout(pixels.shape, pixels.dtype)
        return pixels

    @cached_property
    def threads(self) -> int:
        return RunSettings.out_of(self.setup.settings).threads or usable_cores()

    @cached_property
    def sets(self) -> Sets:
        return self.mode.sets(self.setup.settings)

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        steps, later = (
            [Step(self.stages[:1], True)],
            (s for s in self.stages[1:] if not s.comes_last),
        )
        for ordered, some in groupby(later, lambda s: isinstance(s, OrderedStage)):
            run = tuple(some)
            steps += [Step((stage,), True) for stage in run] if ordered else [Step(run, False)]
        return tuple(steps)

    @cached_property
    def ordered(self) -> dict[str, OrderedStage[Any]]:
        return {stage.name: stage for stage in self.stages if isinstance(stage, OrderedStage)}

    @cached_property
    def outputs(self) -> tuple[Output, ...]:
        return distinct(stage.given() for stage in self.stages)

    @cached_property
    def numbers(self) -> tuple[str, ...]:
        return tuple(name for stage in self.stages for name in stage.numbers())

    def self_contained(self) -> "Plan":
        """Return this plan, unless a stage needs a number that only a user's stage could give."""
        for name in (name for stage in self.stages for name in stage.reads()):
            if name not in self.numbers:
                close = difflib.get_close_matches(name, self.numbers, 1)
                raise FringelineError(
                    f"These settings give no number {name!r}."
                    + (f" Did you mean {close[0]!r}?" if close else "")
                )
        return self

    def describe(self) -> dict[str, Any]:
        network, settings = self.setup.network, self.setup.settings.chosen()
        settings.pop("threads", None)
        # Apart from the settings, so that a replay does not inherit them.
        chosen = [name for name in RecordSettings.model_fields if name in settings]
        record = {name.removeprefix("record_"): settings.pop(name) for name in chosen}
        return {
            **({"record": record} if record else {}),
            "mode": self.mode.name,
            "settings": settings,
            "backend": network.engine.backend if network else "cpu",
            "device": network.engine.device if network else "the CPU",
            "precision": network.engine.precision if network else "fp32",
            "model": network and {"name": network.model.name, "sha256": network.model.sha256},
        }

    def stored_files(self) -> dict[str, bytes]:
        """Return, by setting, the content of each file that a replay will need."""
        setup = self.setup
        files = {
            name: kind.store(setup.files[name])
            for stage in self.stages
            for name, kind in stage.files.items()
            if setup.files.get(name)
        }
        if setup.background is not None:
            np.save(buffer := io.BytesIO(), setup.background)
            files["background"] = buffer.getvalue()
        if setup.network and self.model_name not in shipped_models():
            files["denoise"] = setup.network.model.data
        return files


def _running(mode: Mode, settings: Settings) -> list[type[Stage]]:
    return [kind for kind in mode.stages if kind.runs(kind.depends_on().out_of(settings))]


def read_background(mode: Mode, settings: Settings, reading: ReadOptions) -> np.ndarray | None:
    """Return the frame, or the set of them, in the file that the setting `background` names."""
    asked, most = BackgroundSettings.out_of(settings), mode.most_in_set
    if asked.background is None:
        return None
    from fringeline.acquire.files import open_stack  # its decoders are slow to load

    reading = reading.model_copy(update={"key": asked.background_key or reading.key})
    stack = open_stack(asked.background, reading, lenient=True)
    if len(stack) > most:
        one = "frame" if most == 1 else "set"
        raise FringelineError(f"A background is one {one}; {stack.name} has {len(stack)}.")
    return next(iter(stack)) if most == 1 else np.stack(list(stack))
