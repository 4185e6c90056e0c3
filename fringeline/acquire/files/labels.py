"""Channels, positions and z planes that exported image sequences spell out in their names."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fringeline.acquire.files.planes import Place


def _labels(*patterns: str) -> list[re.Pattern[str]]:
    return [re.compile(rf"(?<![a-z]){pattern}", re.IGNORECASE) for pattern in patterns]


_WAVELENGTH = r"(?<=_)w(\d)[^_]*(?=(?:_s\d+)?_t\d+$)"  # MetaMorph: a_w1Phase_s2_t3
_SURE_CHANNELS = _labels(r"ch(?:annel)?[-_]?(\d+)", _WAVELENGTH)
_CHANNELS = _labels(r"c(\d+)", r"cam(?:era)?[-_]?(\d+)")
_POSITIONS = _labels(r"(?:xy|pos|position)[-_]?(\d+)", r"(?<=_)s(\d+)(?=_t\d+$)")
_Z_PLANES = _labels(r"z(\d+)(?![\d.,]|p\d| ?[nu\xb5mc]?m)")  # a counter, not a distance
_TILE = re.compile(r"(?<![a-z])(r\d+[-_]?c)(?=\d)", re.IGNORECASE)  # this c is a column


def places_from_labels(paths: Sequence[Path]) -> dict[Path, list[Place]]:
    """Return the places of sorted files with names such as a_t001_c002, or none if they have none.

    Channels, positions and z planes count from 0, whatever the names count from.
    """
    stems = [_TILE.sub(r"\1ol", path.stem) for path in paths]
    channels, stems = _axis(_SURE_CHANNELS, stems, alone=True)
    if not any(channels):
        channels, stems = _axis(_CHANNELS, stems)
    positions, stems = _axis(_POSITIONS, stems)
    depths, stems = _axis(_Z_PLANES, stems, alone=True)
    if not any(channels + positions + depths):
        return {}
    timed = len(set(stems)) > 1
    return {
        path: [Place(positions[n], n if timed else 0, depths[n], channels[n])]
        for n, path in enumerate(paths)
    }


def unlabelled(paths: Iterable[Path]) -> list[Path]:
    """Return the paths without the channels' names, so that all channels are of one series."""
    return [
        path.parent / (_SURE_CHANNELS[1].sub(r"w\1", path.stem) + path.suffix) for path in paths
    ]


def _axis(
    labels: list[re.Pattern[str]], stems: list[str], alone: bool = False
) -> tuple[list[int], list[str]]:
    """Return each name's index along an axis, and the names without that label.

    A label counts frames instead if the rest never repeats, or if nothing else changes (c1, c2,
    c3) and it cannot stand `alone`.
    """
    for label in labels:
        numbers = [int(found[1]) for stem in stems if (found := label.search(stem))]
        rests = [label.sub("", stem, 1) for stem in stems]
        if len(numbers) == len(stems) and int(not alone) < len(set(rests)) < len(stems):
            ranks = {number: rank for rank, number in enumerate(sorted(set(numbers)))}
            return [ranks[number] for number in numbers], rests
    return [0] * len(stems), stems
