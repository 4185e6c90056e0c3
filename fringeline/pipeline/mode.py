"""A mode is a list of stages with a name. All modes are in one registry."""

import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from importlib import import_module
from typing import Any, TypeVar

import numpy as np
from pydantic import create_model

from fringeline.common.arrays import Float, Shape
from fringeline.common.camera_image import CAMERA_IMAGE
from fringeline.common.errors import FringelineError
from fringeline.common.layout import Command, Flag, Layout, Output, Setting
from fringeline.common.messages import Sets
from fringeline.pipeline import flags
from fringeline.pipeline.settings import RunSettings, Settings
from fringeline.pipeline.stage import Stage
from fringeline.pipeline.steerable import steerable

_Named = TypeVar("_Named", Output, Flag, Command)
_registry: dict[str, "Mode"] = {}


@dataclass(frozen=True)
class Demo:
    """Simulated frames that loop, and the settings that they call for."""

    frames: Callable[[], list[np.ndarray]]
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Mode:
    """What a pipeline does with its frames.

    Parameters
    ----------
    name
        What users call it.
    stages
        In order. Each may stand aside, by its `runs`.
    measured
        The outputs that regions and profiles read: the first of them that a result has.
    simulate
        Gives a loop of frames, from their shape (None for a typical one) and their number.
    view
        With "scan", the viewer stretches an image to fill its panel.
    pictures
        By name, what a viewer may ask a live run to draw from a raw frame.
    takes_lines
        Whether a 1-D array is a frame of one row.
    most_in_set
        If over 1, the mode takes sets of up to this many frames, and its background is a set.
    demos
        By name, further things that `fringeline demo` can show.
    """

    name: str
    stages: tuple[type[Stage], ...]
    measured: tuple[str, ...]
    simulate: Callable[[Shape | None, int], list[np.ndarray]]
    view: str = ""
    pictures: Mapping[str, Callable[[np.ndarray], Float]] = field(default_factory=dict)
    takes_lines: bool = False
    most_in_set: int = 1
    demos: Mapping[str, Demo] = field(default_factory=dict)

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The pydantic fields of its settings, by name."""
        kinds = [stage.depends_on() for stage in self.stages] + [RunSettings]
        return {name: each for kind in kinds for name, each in kind.model_fields.items()}

    @cached_property
    def layout(self) -> Layout:
        stages = self.stages
        return Layout(
            mode=self.name,
            view=self.view,
            measured=self.measured,
            outputs=distinct(stage.outputs for stage in stages),
            flags=distinct([*(stage.flags for stage in stages), flags.ALL]),
            commands=distinct(stage.commands for stage in stages),
            pictures=(*self.pictures, CAMERA_IMAGE),
            steerable={each.name: self._choices.get(each.name, ()) for each in self.steerable},
        )

    @cached_property
    def _choices(self) -> dict[str, tuple[str, ...]]:
        return {name: each for stage in self.stages for name, each in stage.choices.items()}

    @cached_property
    def steerable(self) -> tuple[Setting, ...]:
        """The settings that peers may change. `denoise` is one only where it has choices."""
        unlimited = {"denoise"} - self._choices.keys()
        fields = {name: each for name, each in self.fields.items() if name not in unlimited}
        return tuple(steerable(fields, self._choices))

    def sets(self, settings: Settings) -> Sets:
        """Return how its frames fall into sets, under these settings."""
        each = (stage.sets(stage.depends_on().out_of(settings)) for stage in self.stages)
        return max(each, key=lambda sets: sets.size)

    def parse(self, values: dict[str, Any]) -> Settings:
        """Return these settings, or raise `FringelineError` if they are not right for this mode."""
        settings = all_settings().parse(values)
        for name in settings.chosen().keys() - self.fields.keys():
            owners = " and ".join(mode.name for mode in modes().values() if name in mode.fields)
            raise FringelineError(f"{name} is for {owners}, not {self.name}.")
        for stage in self.stages:
            stage.depends_on().out_of(settings).check()
        return settings


def distinct(groups: Iterable[Iterable[_Named]]) -> tuple[_Named, ...]:
    """Return the declarations of several stages, once each."""
    return tuple({each.name: each for group in groups for each in group}.values())


def register(mode: Mode) -> Mode:
    """Make a mode known. A setting that it shares with another must be the same declaration."""
    for other in _registry.values():
        if mode.name == other.name:
            raise ValueError(f"There is a mode {mode.name} already.")
        for name in mode.fields.keys() & other.fields.keys():
            if repr(mode.fields[name]) != repr(other.fields[name]):
                raise ValueError(f"{mode.name} and {other.name} both declare a setting {name}.")
    _registry[mode.name] = mode
    return mode


@cache
def _import_modes() -> None:
    package = import_module("fringeline.modes")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        import_module(module.name)


def modes() -> dict[str, Mode]:
    """Return every mode, by name."""
    _import_modes()
    return dict(sorted(_registry.items()))


def mode_named(name: str) -> Mode:
    if name not in (known := modes()):
        raise FringelineError(f"Unknown mode {name!r}; choose from {', '.join(known)}.")
    return known[name]


def simulated_frames(mode: str, shape: Shape | None = None, count: int = 32) -> list[np.ndarray]:
    """Return a loop of frames for a mode."""
    return mode_named(mode).simulate(shape, count)


def demos() -> dict[str, tuple[str, Demo]]:
    """Return every demo with its mode's name. Each mode has one of its own name."""
    own = {name: (name, Demo(partial(simulated_frames, name))) for name in modes()}
    return own | {k: (name, v) for name, mode in modes().items() for k, v in mode.demos.items()}


def all_settings() -> type[Settings]:
    """Return the class that has the settings of every mode."""
    return _union(tuple(modes().values()))


@cache
def _union(known: tuple[Mode, ...]) -> type[Settings]:
    fields: dict[str, Any] = {
        name: (each.annotation, each) for mode in known for name, each in mode.fields.items()
    }
    return create_model("AllSettings", __base__=Settings, **fields)
