"""Channels and positions that exported image sequences spell out in their names."""

import re
from collections.abc import Sequence
from pathlib import Path

from fringeline.acquire.files.planes import Place

_CHANNEL = re.compile(r"(?<![a-z])(?:c|ch[-_]?|channel[-_]?)(\d+)", re.IGNORECASE)
_POSITION = re.compile(r"(?<![a-z])(?:xy|pos|position)[-_]?(\d+)", re.IGNORECASE)


def places_from_labels(paths: Sequence[Path]) -> dict[Path, list[Place]]:
    """Return the places of sorted files with names such as a_t001_c002, or none if they have none.

    Channels and positions count from 0, whatever the names count from.
    """
    channels, stems = _axis(_CHANNEL, [path.stem for path in paths])
    positions, _ = _axis(_POSITION, stems)
    if not any(channels) and not any(positions):
        return {}
    return {
        path: [Place(position, time, 0, channel)]
        for time, (path, position, channel) in enumerate(
            zip(paths, positions, channels, strict=True)
        )
    }


def _axis(label: re.Pattern[str], stems: list[str]) -> tuple[list[int], list[str]]:
    """Return each name's index along an axis, and the names without that label."""
    numbers = [int(found[1]) for stem in stems if (found := label.search(stem))]
    rests = [label.sub("", stem, 1) for stem in stems]
    # If only the label changes (c1, c2, c3), or if the rest never repeats, it counts frames.
    if len(numbers) < len(stems) or len(set(rests)) in (1, len(stems)):
        return [0] * len(stems), stems
    ranks = {number: rank for rank, number in enumerate(sorted(set(numbers)))}
    return [ranks[number] for number in numbers], rests
