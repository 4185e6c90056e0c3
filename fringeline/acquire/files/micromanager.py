"""Where the planes that Micro-Manager saved lie in their acquisition."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fringeline.acquire.files.planes import Place

_NAME_1 = re.compile(r"img_(?P<time>\d{9})_(?P<channel_name>.*)_(?P<z_plane>\d{3})\.tiff?")
_NAME_2 = re.compile(r"img(_(channel|position|time|z)\d{3,})+\.tiff?")
_SIDECAR = re.compile(
    r"(.*_)?metadata\.txt|(comments|display_and_comments)\.txt|DisplaySettings\.json"
)
_SUMMARY_CHARACTERS = 1 << 20  # the summary opens metadata.txt, and is far shorter than this
_INDEXES = "PositionIndex", "FrameIndex", "SliceIndex", "ChannelIndex"


def is_separate_image(path: Path) -> bool:
    """Return whether a file is named as Micro-Manager 1.4 or 2 names its separate images."""
    return bool(_NAME_1.fullmatch(path.name) or _NAME_2.fullmatch(path.name))


def is_sidecar(path: Path) -> bool:
    """Return whether a file is one of those that Micro-Manager saves beside its images."""
    return bool(_SIDECAR.fullmatch(path.name))


def places_from_names(paths: Sequence[Path]) -> dict[Path, list[Place]]:
    """Return the place of each separate image among `paths`, which lie in one folder."""
    places = {}
    old = {path: match for path in paths if (match := _NAME_1.fullmatch(path.name))}
    if old:
        # Version 1.4 names the channel; its number is in the metadata.
        names = _channel_names(paths[0].parent)
        names += sorted({match["channel_name"] for match in old.values()} - set(names))
        for path, match in old.items():
            time, name, depth = match.groups()
            places[path] = [Place(0, int(time), int(depth), names.index(name), name)]
    for path in paths:
        if _NAME_2.fullmatch(path.name):
            at = dict(re.findall(r"_([a-z]+)(\d+)", path.name))
            position, time, z, channel = (
                int(at.get(axis, 0)) for axis in ("position", "time", "z", "channel")
            )
            places[path] = [Place(position, time, z, channel)]
    return places


def _channel_names(folder: Path) -> list[str]:
    """Search the metadata for the channel list: a stopped acquisition leaves its JSON unclosed."""
    with (
        suppress(OSError, ValueError),
        (folder / "metadata.txt").open(encoding="utf-8", errors="replace") as file,
    ):
        text = file.read(_SUMMARY_CHARACTERS)
        if found := re.search(r'"ChNames"\s*:\s*(?=\[)', text):
            return list(map(str, json.JSONDecoder().raw_decode(text, found.end())[0]))
    return []


def place_from_tag(page: Any) -> Place | None:
    """Return the place that a page of an image stack file notes for itself."""
    noted = page.tags.valueof("MicroManagerMetadata")
    if not isinstance(noted, dict) or "ChannelIndex" not in noted:
        return None
    position, time, z, channel = (int(noted.get(key, 0)) for key in _INDEXES)
    return Place(position, time, z, channel, str(noted.get("Channel", "")))
