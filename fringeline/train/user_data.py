"""Read the files that a user trains on."""

import hashlib
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from fringeline.acquire.files import open_stack
from fringeline.acquire.options import ReadOptions
from fringeline.arrays import Float
from fringeline.errors import FringelineError

_MOST_PIXELS = 100_000_000
_SMALLEST_SIDE = 32


def load_scans(paths: Sequence[Path], reading: ReadOptions | None) -> tuple[list[Float], str]:
    """The B-scans, thinned evenly if they would not fit in memory, and a phrase about them."""
    stacks = [open_stack(path, reading) for path in paths]
    pixels = sum(len(stack) * next(iter(stack)).size for stack in stacks)
    named = chain.from_iterable(((stack.name, frame) for frame in stack) for stack in stacks)
    scans, digest = [], hashlib.sha256()
    for name, frame in islice(named, 0, None, pixels // _MOST_PIXELS + 1):
        if frame.dtype.kind == "c" or not np.isfinite(frame).all():
            raise FringelineError(f"{name}: B-scans to train on must be real and finite.")
        if min(frame.shape) < _SMALLEST_SIDE:
            raise FringelineError(f"{name}: {frame.shape} is under {_SMALLEST_SIDE} px a side.")
        if frame.min() < frame.max():
            scans.append(frame.astype(np.float32))
            digest.update(scans[-1].tobytes())
    if paths and not scans:
        raise FringelineError("Every B-scan is blank, so there is nothing to learn from.")
    return scans, f"{len(scans)} real B-scans (sha256 {digest.hexdigest()[:12]})"
