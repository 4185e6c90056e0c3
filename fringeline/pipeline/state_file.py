"""A stream's state as the bytes of an .npz file, and back."""

import io
import json
import zipfile
from dataclasses import asdict

import numpy as np

from fringeline.common.errors import FringelineError
from fringeline.pipeline.stage import Lock, StreamState
from fringeline.preprocess.oct.stripes import BlockHistory


def dump_state(state: StreamState) -> bytes:
    plain = {
        name: value for name, value in vars(state).items() if not isinstance(value, np.ndarray)
    }
    arrays = {name: value for name, value in vars(state).items() if name not in plain}
    plain["lock"] = state.lock and asdict(state.lock)
    if state.stack:
        plain["stack"], arrays["stack_blocks"] = state.stack.count, state.stack.blocks
    buffer = io.BytesIO()
    np.savez(buffer, plain=json.dumps(plain), **arrays)
    return buffer.getvalue()


def load_state(data: bytes) -> StreamState:
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            values = dict(archive)
        values |= json.loads(str(values.pop("plain")))
        if lock := values["lock"]:
            values["lock"] = Lock(**lock | {key: tuple(lock[key]) for key in ("carrier", "offset")})
        if values["stack"]:
            values["stack"] = BlockHistory(values.pop("stack_blocks"), values["stack"])
        values["frame_shape"] = values["frame_shape"] and tuple(values["frame_shape"])
        values["patterns"] = [tuple(frequency) for frequency in values["patterns"]]
        return StreamState(**values)
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise FringelineError(f"A stored stream state is damaged ({error}).") from error
