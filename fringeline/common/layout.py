"""What a mode's results hold and how it is steered, as its stages declare it.

This travels with every result and recording, so that no reader has to know the mode.
"""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike
from pydantic import BaseModel, ConfigDict

CONFIDENCE = "confidence"  # the output by which any mode says what to trust
TRUSTED = 0.5  # the confidence over which a pixel is right


class _Declared(BaseModel):
    model_config = ConfigDict(frozen=True)


class Output(_Declared):
    """One array of a result."""

    name: str
    unit: str = ""
    grid: Literal["result", "own"] = "result"  # `own` has any shape, and no scale
    fill: float | None = None  # its value where nothing was measured; None is NaN
    cyclic: bool = False  # it wraps from pi to -pi

    def filled(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
        """Return this array for a frame that has no values. Without NaN in its type, that is 0."""
        nothing = np.nan if np.dtype(dtype).kind in "fc" else 0
        return np.full(shape, nothing if self.fill is None else self.fill, dtype)


class Flag(_Declared):
    """Something that a result may say of itself."""

    name: str
    text: str
    blank: bool = False  # the frame held nothing to measure, so its arrays have no real grid


class Command(_Declared):
    """Something that a viewer or a program may ask of a running pipeline."""

    name: str
    label: str
    key: str = ""  # the viewer's shortcut


class Setting(_Declared):
    """A setting that peers may change, as a viewer needs to know it."""

    name: str
    text: str
    default: Any = None
    kind: Literal["choice", "switch", "value", "list", "table"] = "value"
    choices: tuple[Any, ...] = ()
    when: tuple[Any, ...] = ()  # another setting, and its values at which this one applies

    def applies(self, values: dict[str, Any]) -> bool:
        """Return whether it has any effect. Without values in `when`, the other must be set."""
        if not self.when:
            return True
        other = values.get(self.when[0])
        return other in self.when[1:] if self.when[1:] else bool(other)


class Layout(_Declared):
    """Everything that a mode declares. A result has those outputs that its settings call for."""

    mode: str = ""
    view: str = ""  # "scan" lets the viewer stretch an image to fill its panel
    measured: tuple[str, ...] = ()  # the first of these that a result has is its measurement
    outputs: tuple[Output, ...] = ()
    flags: tuple[Flag, ...] = ()
    commands: tuple[Command, ...] = ()
    pictures: tuple[str, ...] = ()  # arrays that a live run adds to its messages when asked
    steerable: dict[str, tuple[str, ...]] = {}  # settings that peers may change, and any choices

    def output(self, name: str) -> Output:
        """Return an array's declaration. A user's array has none, and so a grid of its own."""
        declared = (output for output in self.outputs if output.name == name)
        return next(declared, None) or Output(name=name, grid="own")

    def explain(self, flag: str) -> str:
        """Return a flag's sentence or, if it has none, its name."""
        return next((each.text for each in self.flags if each.name == flag), flag)

    @cached_property
    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)
