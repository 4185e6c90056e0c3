"""Where the pages of an OME-TIFF lie in their acquisition, which may span several files."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree

import tifffile

from fringeline.acquire.files.planes import Place
from fringeline.common.errors import FringelineError

_OWN_UUID = re.compile(r"""(<(?:\w+:)?OME\b[^>]*?)\sUUID=["']([^"']*)["']""")


@dataclass(frozen=True)
class _Block:
    """Consecutive pages, as one TiffData element describes them."""

    position: int
    sides: dict[str, int]  # the fastest axis first
    names: list[str]
    first_page: int
    first_plane: int
    count: int | None  # None is all of the file's pages

    def place(self, page: int) -> Place:
        rest, at = self.first_plane + page - self.first_page, {}
        for axis, side in self.sides.items():
            rest, at[axis] = divmod(rest, side)
        name = self.names[at["C"]] if at["C"] < len(self.names) else ""
        return Place(self.position, at["T"] + rest * self.sides["T"], at["Z"], at["C"], name)


def ome_places(xml: str, path: Path, pages: int) -> tuple[list[Place] | None, str | None]:
    """Return each page's place, and a name that the files of one acquisition share.

    There are no places if the metadata only lists one image after another.
    """
    own = _OWN_UUID.search(xml)
    if elsewhere := re.search(r"""BinaryOnly\b[^>]*MetadataFile=["']([^"']+)""", xml):
        beside = path.with_name(Path(elsewhere[1]).name)
        if not beside.is_file():
            return None, None
        xml = _stored_xml(beside)
    try:
        blocks = _blocks(_OWN_UUID.sub(r"\1", xml, 1))
    except ElementTree.ParseError as error:
        raise FringelineError(f"Its OME metadata is damaged ({error}).") from error
    mine = blocks.get(own[2] if own else path.name) or blocks.get(path.name) or blocks.get("", [])
    places: dict[int, Place] = {}
    for block in mine:
        end = pages if block.count is None else min(block.first_page + block.count, pages)
        places |= {page: block.place(page) for page in range(block.first_page, end)}
    if all(max(block.sides.values()) == 1 for block in mine):
        return None, None
    if len(places) < pages:
        if len({(place.position, place.channel) for place in places.values()}) > 1:
            raise FringelineError(
                f"Its OME metadata describes {len(places)} of its {pages} pages, so the channels"
                " and positions of the rest are unknown. Save the ones you need with Fiji."
            )
        return None, None
    shared = any(len(theirs) != len(mine) or theirs[0] is not mine[0] for theirs in blocks.values())
    return [places[page] for page in range(pages)], max(blocks) if shared else None


def _stored_xml(path: Path) -> str:
    if path.suffix.lower() not in (".tif", ".tiff"):
        return path.read_text(encoding="utf-8-sig")
    with tifffile.TiffFile(path, is_mmstack=False) as file:
        return file.ome_metadata or ""


@lru_cache(maxsize=1)  # every file of a set repeats the whole set's metadata
def _blocks(xml: str) -> dict[str, list[_Block]]:
    """Return the blocks under their file's UUID and name, or under "" if they give neither."""
    blocks: dict[str, list[_Block]] = {}
    for position, pixels in enumerate(ElementTree.fromstring(xml).iterfind("{*}Image/{*}Pixels")):
        channels = pixels.findall("{*}Channel")
        order = pixels.get("DimensionOrder", "XYCZT")[2:]
        sides = {axis: max(int(pixels.get(f"Size{axis}", 1)), 1) for axis in order}
        if channels:  # the colours of one page count as channels too
            sides["C"] = max(sides["C"] // int(channels[0].get("SamplesPerPixel", 1)), 1)
        names = [channel.get("Name", "") for channel in channels]
        for data in pixels.iterfind("{*}TiffData"):
            plane = 0
            for axis in reversed(order):
                plane = plane * sides[axis] + int(data.get(f"First{axis}", 0))
            count = int(data.get("PlaneCount", "IFD" in data.attrib)) or None
            block = _Block(position, sides, names, int(data.get("IFD", 0)), plane, count)
            file = data.find("{*}UUID")
            keys = () if file is None else ((file.text or "").strip(), file.get("FileName"))
            for key in set(filter(None, keys)) or {""}:
                blocks.setdefault(key, []).append(block)
    return blocks
