"""A user's own stage: a function from a result to more arrays and numbers."""

import importlib.util
import re
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fringeline.common.errors import FrameError, FringelineError
from fringeline.common.messages import Result, check_array, pixels_of
from fringeline.pipeline.flags import STAGE_FAILED
from fringeline.pipeline.stage import Work

UserStage = Callable[[Result], Mapping[str, Any] | None]
MOST_VALUES = 256  # in one result, which keeps a message's header within its limit
# A name is also that of a folder and of a file, on any system.
_NAME = re.compile(r"[^\W_]([\w. -]{0,62}\w)?")
_RESERVED = {"raw", "replay", "metadata", "zarr.json", "frames.jsonl"}
_PART = re.compile(r"_\d+$")  # what is added to an array's name after a change of size


class StageError(FringelineError):
    """A user's stage raised the exception that is this one's cause, or returned invalid values."""


def _name_of(stage: UserStage) -> str:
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
        except (Exception, SystemExit) as error:
            del sys.modules[key]
            raise StageError(f"Cannot load {file}{_failure(error, str(path))}") from error
    if not callable(stage := getattr(sys.modules[key], name, None)):
        raise FringelineError(f"{file} has no function {name}.")
    return stage


def _failure(error: BaseException, file: str | None) -> str:
    """Return the end of a sentence: the last place in the user's file, and what was raised."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename == file]
    where = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
    return f"{where}: {type(error).__name__}: {str(error).rstrip('.')}."


class UserStages:
    """A pipeline's own functions, and the names that they have given to values so far."""

    def __init__(self, stages: Sequence[UserStage]) -> None:
        self._stages, self.names = tuple(stages), [_name_of(stage) for stage in stages]
        self._is_array: dict[str, bool] = {}  # files keep one kind of value under each name

    def run(self, work: Work) -> StageError | None:
        """Add each stage's values to the result. Return the first failure; the others still run."""
        failure, room = None, MOST_VALUES + len(work.result) + len(work.result.numbers)
        for name, stage in zip(self.names, self._stages, strict=True):
            try:
                with work.timing(name):
                    self._add(name, _call(name, stage, work.result), work.result, room)
            except StageError as error:
                failure = failure or error
                work.result.flags.add(STAGE_FAILED.name)
        return failure

    def _add(self, stage: str, values: Any, result: Result, room: int) -> None:
        try:
            arrays = self._checked({} if values is None else values, result, room)
        except (ValueError, TypeError) as error:
            raise StageError(f"The stage {stage} {error}") from error
        for name, array in arrays.items():
            self._is_array[name] = bool(array.ndim)
            if array.ndim:
                result.arrays[name] = array
            else:
                result.numbers[name] = float(array) if array.dtype.kind == "f" else int(array)

    def _checked(self, values: Any, result: Result, room: int) -> dict[str, np.ndarray]:
        if not isinstance(values, Mapping):
            raise TypeError(f"returned a {type(values).__name__}, and no dict of values by name.")
        if len(values) + len(result) + len(result.numbers) > room:
            raise ValueError(f"returned too many values; your stages may add {MOST_VALUES}.")
        arrays = {
            name: _as_array(name, value) for name, value in values.items() if value is not None
        }
        if new := [
            n for n in arrays if n not in self._is_array or n in result or n in result.numbers
        ]:
            layout = result.layout
            own = *result, *result.numbers, *(o.name for o in layout.outputs), *layout.pictures
            taken = _RESERVED | {name.casefold() for name in (*own, *self._is_array)}
            for name in new:
                _claim(name, taken)
        for name, array in arrays.items():
            if self._is_array.get(name, bool(array.ndim)) != bool(array.ndim):
                raise ValueError(
                    f"returned {name!r} both as an array and as a number. Where there is no value,"
                    " return None."
                )
        return arrays


def _call(name: str, stage: UserStage, result: Result) -> Any:
    views = {key: array.view() for key, array in result.items()}
    for view in views.values():
        view.flags.writeable = False  # a stage adds to a measurement, and cannot alter it
    copies = {key: getattr(result, key).copy() for key in ("flags", "info", "numbers")}
    try:
        return stage(replace(result, arrays=views, **copies))
    except (Exception, SystemExit) as error:
        called = traceback.extract_tb(error.__traceback__)[1:]
        failure = _failure(error, called[0].filename if called else None)
        raise StageError(f"The stage {name} failed{failure}") from error


def _as_array(name: Any, value: Any) -> np.ndarray:
    try:
        array = np.array(pixels_of(value), order="C")  # a copy, since buffers get reused
        check_array(array.shape or (1,), array.dtype)
    except (FrameError, ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"returned {name!r}, which is no number or array. {error}") from error
    if array.dtype.kind == "c" and not array.ndim:
        raise ValueError(f"returned the complex number {name!r}; give its parts.")
    return array


def _claim(name: Any, taken: set[str]) -> None:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise ValueError(
            f"returned the name {name!r}. A name has up to 64 letters and digits, with any of"
            " '_.-' or a space between them."
        )
    key = name.casefold()
    if key in taken or _PART.sub("", key) in taken or any(_PART.sub("", t) == key for t in taken):
        raise ValueError(
            f"returned the name {name!r}, which is taken. Neither case nor an ending such as _2"
            " tells two names apart."
        )
    taken.add(key)
