"""A stream's state as the bytes of an .npz file, and back."""

import io
import json
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from fringeline.common.errors import FringelineError
from fringeline.pipeline.stage import OrderedStage
from fringeline.pipeline.streams import Stream

FORMAT = 2
_ARRAY = "$array"  # in the JSON, the only key of what stands for an array


def dump_state(stream: Stream) -> bytes:
    arrays: dict[str, Any] = {}

    def aside(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays[name := str(len(arrays))] = value
        return {_ARRAY: name}

    states = {name: state.model_dump(warnings=False) for name, state in stream.states.items()}
    about = {"format": FORMAT, "shape": stream.shape, "forebears": stream.forebears}
    plain = json.dumps(about | {"states": states}, default=aside)
    np.savez(buffer := io.BytesIO(), plain=plain, **arrays)
    return buffer.getvalue()


def same_states(one: Stream, other: Stream) -> bool:
    """Return whether a stream's states hold the very values of those that they were copied from."""
    return all(
        value is getattr(other.states[name], key)
        for name, state in one.states.items()
        for key, value in state
    )


def load_state(data: bytes, stages: Mapping[str, OrderedStage[Any]]) -> Stream:
    """Return the stream with the states of these stages, or raise `FringelineError`."""
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            arrays = dict(archive)
        text = str(arrays.pop("plain"))
        plain = json.loads(text, object_hook=lambda it: arrays[it[_ARRAY]] if _ARRAY in it else it)
        if "format" not in plain:
            plain = _from_format_1(plain | arrays, stages)
        states = {
            name: type(stages[name].new_state()).model_validate(values)
            for name, values in plain["states"].items()
            if name in stages
        }
        forebears = tuple(plain.get("forebears", ()))
        return Stream(plain["shape"] and tuple(plain["shape"]), states, forebears=forebears)
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        reason = str(error).splitlines()[0]
        raise FringelineError(f"A stored stream state is damaged ({reason}).") from error


def _from_format_1(
    values: dict[str, Any], stages: Mapping[str, OrderedStage[Any]]
) -> dict[str, Any]:
    """Format 1 has the fields of all stages in one table. Each state takes those that it knows."""
    if values["stack"]:
        values["stack"] = {"blocks": values["stack_blocks"], "count": values["stack"]}
    return {"shape": values["frame_shape"], "states": dict.fromkeys(stages, values)}
