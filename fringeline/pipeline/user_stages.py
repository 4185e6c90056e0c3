"""A user's own stage: a function from a result to more arrays and numbers."""

import importlib.util
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fringeline.common.errors import FrameError, FringelineError
from fringeline.common.messages import Result, check_array, pixels_of

UserStage = Callable[[Result], Mapping[str, Any] | None]
MOST_VALUES = 256  # in one result, which keeps a message's header within its limit
# A name is also that of a folder and of a file, on any system.
_NAME = re.compile(r"[^\W_]([\w. -]{0,62}\w)?")
_RESERVED = {"raw", "replay", "metadata", "zarr.json", "frames.jsonl"}
_PART = re.compile(r"_\d+$")  # what is added to an array's name after a change of size


class StageError(FringelineError):
    """A user's stage raised the exception that is this one's cause, or returned invalid values."""


def name_of(stage: UserStage) -> str:
    return str(getattr(stage, "__name__", type(stage).__name__))


def load_stage(text: str) -> UserStage:
    """Return the function that ``FILE.py:NAME`` names. This runs the file."""
    file, _, name = text.rpartition(":")
    if not (file.lower().endswith(".py") and name.isidentifier()):
        raise FringelineError(f"--stage takes FILE.py:NAME, not {text!r}.")
    if not (path := Path(file).expanduser().resolve()).is_file():
        raise FringelineError(f"The stage's file {file} does not exist.")
    if (key := f"fringeline_stage:{path}") not in sys.modules:
        spec = importlib.util.spec_from_file_location(key, path)
        assert spec
        assert spec.loader
        sys.modules[key] = importlib.util.module_from_spec(spec)
        sys.path.append(str(path.parent))  # for the modules beside it
        try:
            spec.loader.exec_module(sys.modules[key])
        except Exception as error:
            del sys.modules[key]
            raise StageError(f"Cannot load {file}{_failure(error, str(path))}") from error
    if not callable(stage := getattr(sys.modules[key], name, None)):
        raise FringelineError(f"{file} has no function {name}.")
    return stage


def _failure(error: Exception, file: str | None) -> str:
    """Return the end of a sentence: the last place in the user's file, and what was raised."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename == file]
    where = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
    return f"{where}: {type(error).__name__}: {str(error).rstrip('.')}."


def run_stage(stage: UserStage, result: Result) -> None:
    """Add all of a stage's values to the result, or none and raise `StageError`."""
    views = {name: array.view() for name, array in result.items()}
    for view in views.values():
        view.flags.writeable = False  # a stage adds to a measurement, and cannot alter it
    copies = {key: getattr(result, key).copy() for key in ("flags", "info", "numbers")}
    try:
        values = stage(replace(result, arrays=views, **copies))
    except Exception as error:
        called = traceback.extract_tb(error.__traceback__)[1:]
        failure = _failure(error, called[0].filename if called else None)
        raise StageError(f"The stage {name_of(stage)} failed{failure}") from error
    try:
        arrays, numbers = _sorted_out({} if values is None else values, result)
    except (ValueError, TypeError) as error:
        raise StageError(f"The stage {name_of(stage)} {error}") from error
    result.arrays.update(arrays)
    result.numbers.update(numbers)


def _sorted_out(values: Any, result: Result) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    if not isinstance(values, Mapping):
        raise TypeError(f"returned a {type(values).__name__}, and no dict of values by name.")
    if len(values) + len(result) + len(result.numbers) > MOST_VALUES:
        raise ValueError(f"returned too many values; a result may have {MOST_VALUES}.")
    layout = result.layout
    own = *result, *result.numbers, *(output.name for output in layout.outputs), *layout.pictures
    taken, arrays, numbers = _RESERVED | {name.casefold() for name in own}, {}, {}
    for name, value in values.items():
        _claim(name, taken)
        try:
            array = np.array(pixels_of(value), order="C")  # a copy, since buffers get reused
            check_array(array.shape or (1,), array.dtype)
        except (FrameError, ValueError, TypeError, RuntimeError) as error:
            raise ValueError(f"returned {name!r}, which is no number or array. {error}") from error
        if array.ndim:
            arrays[name] = array
        elif array.dtype.kind == "c":
            raise ValueError(f"returned the complex number {name!r}; give its parts.")
        else:
            numbers[name] = float(array) if array.dtype.kind == "f" else int(array)
    return arrays, numbers


def _claim(name: Any, taken: set[str]) -> None:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise ValueError(
            f"returned the name {name!r}. A name has up to 64 letters and digits, with any of"
            " '_.-' or a space between them."
        )
    key = name.casefold()
    if key in taken or _PART.sub("", key) in taken or any(_PART.sub("", t) == key for t in taken):
        raise ValueError(f"returned the name {name!r}, which is taken, or is but for a number.")
    taken.add(key)
