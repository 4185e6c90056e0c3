"""A model is one ONNX file whose metadata says what it is and how it was made."""

import base64
import hashlib
import io
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from google.protobuf import empty_pb2, unknown_fields
from google.protobuf.message import DecodeError
from pydantic import BaseModel, ValidationError

from fringeline.common.arrays import Float
from fringeline.common.errors import FringelineError

if TYPE_CHECKING:
    import onnx

FORMAT = 2  # the newest that can be read; it adds networks whose config names a `form`
METADATA_KEY = "fringeline"
_GRAPH, _METADATA, _INITIALIZER, _EXTERNAL_DATA, _KEY, _VALUE = 7, 14, 5, 13, 1, 2  # in onnx.proto
WEIGHTS = Path(__file__).parent / "weights"


class Card(BaseModel):
    format: int
    family: str
    config: dict[str, Any]
    channels: int
    outputs: int = 1  # planes
    multiple: int  # the input's sides must divide by this
    tolerance: float  # RMS by which a back end may miss the probe, in the output's unit
    probe_input: str
    probe_output: str  # what PyTorch gave for it, in float32
    record: dict[str, Any]


def pack(array: np.ndarray) -> str:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return base64.b64encode(buffer.getvalue()).decode()


def _unpack(text: str) -> Float:
    return np.asarray(np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False), np.float32)


@dataclass(frozen=True)
class Model:
    name: str
    data: bytes
    sha256: str
    card: Card

    def graph(self) -> "onnx.ModelProto":
        import onnx

        return onnx.load_model_from_string(self.data)

    def probe(self) -> tuple[Float, Float]:
        """Return a test input and its float32 reference output."""
        return _unpack(self.card.probe_input), _unpack(self.card.probe_output)


def _fields(message: bytes, number: int) -> list[bytes]:
    """Return every value of one field of a protobuf message.

    Importing onnx to read it would add 0.8 s to each start.
    """
    fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return [field.data for field in fields if field.field_number == number]


def shipped_models() -> list[str]:
    return sorted(path.stem for path in WEIGHTS.glob("*.onnx"))


def load_model(name_or_path: str | Path) -> Model:
    """Load a shipped model by name, or any file that `fringeline train` or `adapt` wrote."""
    shipped = name_or_path in shipped_models()
    path = WEIGHTS / f"{name_or_path}.onnx" if shipped else Path(name_or_path).expanduser()
    if not path.is_file():
        raise FringelineError(
            f"'{name_or_path}' is no file, and no shipped model ({', '.join(shipped_models())})."
        )
    data = path.read_bytes()
    try:
        metadata = {
            _fields(entry, _KEY)[0]: _fields(entry, _VALUE)[0] for entry in _fields(data, _METADATA)
        }
        card = Card.model_validate_json(metadata[METADATA_KEY.encode()])
        tensors = _fields(_fields(data, _GRAPH)[0], _INITIALIZER)
        external = any(_fields(tensor, _EXTERNAL_DATA) for tensor in tensors)
    except (DecodeError, LookupError, TypeError, ValidationError) as error:
        raise FringelineError(f"{path} is not a model that Fringeline trained.") from error
    if card.format > FORMAT:
        raise FringelineError(f"{path} has model format {card.format}; upgrade Fringeline.")
    if external:
        raise FringelineError(f"{path} refers to other files, which a model may not do.")
    return Model(path.stem, data, hashlib.sha256(data).hexdigest(), card)
