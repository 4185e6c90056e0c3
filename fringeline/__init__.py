"""Real-time holography and OCT: stream, demodulate, denoise, unwrap and view."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fringeline.acquire.stream.receiver import Receiver
    from fringeline.acquire.stream.sender import Sender
    from fringeline.common.errors import FringelineError
    from fringeline.common.messages import Frame, Result, Stamp
    from fringeline.pipeline.core import Pipeline
    from fringeline.run.record import record
    from fringeline.store.log import Log
    from fringeline.store.recording.reader import Recording

__all__ = [
    "Frame",
    "FringelineError",
    "Log",
    "Pipeline",
    "Receiver",
    "Recording",
    "Result",
    "Sender",
    "Stamp",
    "record",
]

# Loaded on first use: a camera script that only sends should not wait for numba.
_HOMES = {
    "Frame": "common.messages",
    "FringelineError": "common.errors",
    "Log": "store.log",
    "Pipeline": "pipeline.core",
    "Receiver": "acquire.stream.receiver",
    "Recording": "store.recording.reader",
    "Result": "common.messages",
    "Sender": "acquire.stream.sender",
    "Stamp": "common.messages",
    "record": "run.record",
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fringeline' has no attribute {name!r}")
    return getattr(import_module(f"fringeline.{_HOMES[name]}"), name)
