"""The JSON by which Zarr, xarray and OME-Zarr readers know a recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

BYTES: list[dict[str, Any]] = [{"name": "bytes", "configuration": {"endian": "little"}}]
MICROMETER = "micrometer"


@dataclass(frozen=True)
class Labels:
    """The names of an array's dimensions, and the unit of its values if that is known."""

    dimensions: tuple[str, ...]
    unit: str = ""


@dataclass(frozen=True)
class Listing:
    """What the root says of one part."""

    arrays: dict[str, dict[str, Any]]  # the metadata of each, by its folder
    coordinates: list[str]  # those of the arrays that label frames, besides `t`
    images: list[dict[str, Any]]  # OME's multiscales, with the measurement first
    measured: bool  # whether it has a result, and not only raw frames


def array_metadata(
    chunk: tuple[int, ...],
    dtype: np.dtype,
    absent: float | None,
    labels: Labels,
    codecs: list[dict[str, Any]],
) -> dict[str, Any]:
    """Return the metadata of an array of length 0. `absent` is its fill value; None is NaN."""
    real, whole = ("NaN", 0) if absent is None else (absent, int(absent))
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [0, *chunk[1:]],
        "data_type": dtype.name,
        "dimension_names": list(labels.dimensions),
        "attributes": {"units": labels.unit} if labels.unit else {},
        "fill_value": {"c": [real, real], "f": real, "b": False}.get(dtype.kind, whole),
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(chunk)}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "codecs": codecs,
    }


def equally_long(arrays: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Return the metadata of growing arrays, cut to the length that all of them have."""
    count = min((each["shape"][0] for each in arrays.values()), default=0)
    return {name: each | {"shape": [count, *each["shape"][1:]]} for name, each in arrays.items()}


def image_metadata(
    path: str,
    dimensions: Sequence[str],
    period_s: float | None,
    pixel_um: Sequence[float | None] | None,
    first_row: int,
) -> dict[str, Any]:
    """Return the OME multiscale of an array. An axis whose scale is unknown has no unit."""
    time = {"type": "time"} | ({"unit": "second"} if period_s else {})
    steps = pixel_um or (None, None)
    space = [{"type": "space"} | ({"unit": MICROMETER} if step else {}) for step in steps]
    kinds = zip(dimensions, (time, *space), strict=True)
    scale = [period_s or 1.0, *(step or 1.0 for step in steps)]
    transforms = [{"type": "scale", "scale": scale}]
    if first_row:
        shift = [0.0] * len(scale)
        shift[-2] = first_row * scale[-2]
        transforms.append({"type": "translation", "translation": shift})
    return {
        "name": path,
        "axes": [{"name": name, **kind} for name, kind in kinds],
        "datasets": [{"path": path, "coordinateTransformations": transforms}],
    }


def group_metadata(attributes: dict[str, Any]) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def root_metadata(attributes: dict[str, Any], parts: Sequence[Listing]) -> dict[str, Any]:
    """Return the root group, with a copy of each array's metadata."""
    # Readers show the first image, and a recording may begin with frames that gave nothing.
    if images := [i for part in sorted(parts, key=lambda p: not p.measured) for i in part.images]:
        attributes = attributes | {"ome": {"version": "0.5", "multiscales": images}}
    coordinates = " ".join(name for part in parts for name in part.coordinates)
    arrays = {name: array for part in parts for name, array in part.arrays.items()}
    listed = {"kind": "inline", "must_understand": False, "metadata": arrays}
    root = group_metadata(attributes | {"coordinates": coordinates})
    return root | {"consolidated_metadata": listed}
