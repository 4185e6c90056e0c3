"""TIFF files: plain, Fiji's, OME and Micro-Manager's."""

import json
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from fringeline.acquire.files.flat import consecutive
from fringeline.acquire.files.layout import Images, check_image
from fringeline.acquire.files.micromanager import place_from_tag
from fringeline.acquire.files.ome import ome_places
from fringeline.acquire.files.planes import Place
from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError
from fringeline.common.messages import MAX_SIDE

log = logging.getLogger(__name__)
_Axes = list[tuple[str, int]]  # what the pages run along, the slowest axis first
_MEANINGS = {"C": "channel", "Z": "z_plane", **dict.fromkeys("RMP", "position")}


def open_tiff(path: Path) -> Any:
    """Open one file alone: tifffile would otherwise open all the files of its acquisition."""
    return tifffile.TiffFile(path, is_ome=False, is_mmstack=False, is_ndtiff=False)


def tiff(path: Path, options: ReadOptions) -> Images:
    """Read a TIFF's list of pages, and the place of each where the file states it."""
    with open_tiff(path) as file:
        first = file.pages[0]
        _check_page(first, path)
        stored = len(file.pages)
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if any(file.filehandle.read(file.tiff.offsetsize)):
            raise FringelineError(f"It is cut short or damaged after page {stored}.")
        pages, tagged = [], []
        for number, page in enumerate(file.pages):
            if not page.keyframe.is_reduced:
                pages.append(number)
                tagged.append(place_from_tag(page.aspage()))
        count, places, acquisition = len(pages), None, None
        if stored > 1 and all(tagged):
            places = list(filter(None, tagged))
            acquisition = path.name.partition("_MMStack")[0] if "_MMStack" in path.name else None
        elif first.is_ome:
            places, acquisition = ome_places(first.description, path, count)
        elif axes := _axes(file):
            planned = math.prod(side for _, side in axes)
            if stored == 1 and first.is_final:  # Fiji saves large stacks under one header
                count = min(planned, (path.stat().st_size - first.dataoffsets[0]) // first.nbytes)
            if count < planned:
                log.warning("%s holds %d of the %d images that were planned.", path, count, planned)
            places = _places(axes, count)
        if count > stored:
            start, dtype = first.dataoffsets[0], first.dtype.newbyteorder(file.byteorder)
            images = consecutive(lambda: path.open("rb"), start, count, first.shape, dtype)
            return replace(images, places=places)

    def read(indexes: Sequence[int]) -> Iterator[np.ndarray]:
        with open_tiff(path) as file:
            for n in indexes:
                yield _pixels(file, file.pages[pages[n]], path, options)

    return Images(count, read, places, acquisition)


def _axes(file: Any) -> _Axes:
    """Return the planned axes. tifffile's series forget them when pages are missing."""
    first = file.pages[0]
    if file.is_imagej:
        stated = file.imagej_metadata
        axes = [(a, stated.get(f"{key}s", 1)) for a, key in (("T", "frame"), ("Z", "slice"))]
        if first.samplesperpixel != stated.get("channels"):
            axes.append(("C", stated.get("channels", 1)))
        if all(side == 1 for _, side in axes) and first.samplesperpixel == 1:
            axes = [("T", stated.get("images", 1))]
    elif first.shaped_description and first.shaped_description.startswith("{"):
        stated = json.loads(first.shaped_description)
        letters = stated.get("axes") or "Q" * len(stated["shape"])
        axes = list(zip(letters, stated["shape"], strict=False))
        within = 1
        while axes and within < first.size:  # the last axes lie within a page
            within *= axes.pop()[1]
    else:
        series = file.series[0]
        axes = [(a, n) for a, n in zip(series.axes, series.shape, strict=True) if a not in "YXS"]
    return [(axis, int(side)) for axis, side in axes if side > 1]


def _places(axes: _Axes, count: int) -> list[Place]:
    meanings = [_MEANINGS.get(axis, "time") for axis, _ in axes]
    untold = meanings == ["time", "time"]  # volumes of B-scans, whose pages are already in order
    if len(set(meanings)) < len(meanings) and not untold:
        shape = tuple(side for _, side in axes)
        raise FringelineError(f"Its pages, {shape} of them, are more than one stack of frames.")
    if untold:
        return [Place(time=page) for page in range(count)]
    if meanings == ["z_plane"]:
        return [Place(z_plane=page) for page in range(count)]
    places = []
    for page in range(count):
        rest, at = page, dict[str, Any]()
        for meaning, (_, side) in zip(meanings[::-1], axes[::-1], strict=True):
            rest, at[meaning] = divmod(rest, side)
        # Pages past the stated shape repeat it at later times.
        at["time"] = at.get("time", 0) + rest * math.prod(side for _, side in axes)
        places.append(Place(**at))
    return places


def _pixels(file: Any, page: Any, path: Path, options: ReadOptions) -> np.ndarray:
    _check_page(page, path)
    pixels, planar = page.asarray(), page.keyframe.axes[0] == "S"
    if planar and options.channel is None and _differ(pixels):
        raise FringelineError(
            f"It has {len(pixels)} unlike colour planes; pick one with --channel."
            " A stack has to be saved as pages (tifffile: photometric='minisblack')."
        )
    # In Fiji a colour table only shows the values; elsewhere the table holds them.
    if page.keyframe.photometric == tifffile.PHOTOMETRIC.PALETTE and not file.is_imagej:
        pixels = _palette(page.keyframe.colormap)[pixels]
    return np.moveaxis(pixels, 0, -1) if planar else pixels


def _palette(table: Any) -> np.ndarray:
    """TIFF stretches a small table to 16 bits, though not every writer does."""
    if table.shape[1] > 256:
        return table.T
    return (table.T >> 8 if table.max() > 255 else table.T).astype(np.uint8)


def _differ(planes: np.ndarray) -> bool:
    return not all(np.array_equal(planes[0], plane) for plane in planes[1:3])


def _check_page(page: Any, path: Path) -> None:
    key = page.keyframe
    check_image((key.imagelength, key.imagewidth), np.dtype(key.dtype or bool))
    tiles = max(key.tilewidth, key.tilelength)
    if key.samplesperpixel > 4 or key.imagedepth > 1 or tiles > MAX_SIDE:
        raise FringelineError(f"A page of shape {key.shape} is no grey or colour image.")
    if max(page.databytecounts, default=0) > path.stat().st_size:
        raise FringelineError("It is cut short or damaged.")
