"""Draw images with their colour bar, scale bar and caption. What stays the same is drawn once."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fringeline.common.lengths import BAR_SHARE, length_text, round_length
from fringeline.common.palette import COLOURS, indexes
from fringeline.common.text import printable
from fringeline.store.colours import TURN, ColourMap, Limits, table_of

_LEAST_SIDE = 512  # px; a smaller image is enlarged, by a whole factor so that pixels stay even
_LEAST_VIEW = 480, 200  # px across and down: room for the caption and for the colour bar's ticks
_TEXT_PX, _TEXT_SHARE = 15, 1 / 44  # the letters' least size, and their share of the longer side
_PAPER, _INK, _WARNING = "#ffffff", "#000000", "#c03000"
_TURN_TICKS = {-1.0: "-π", -0.5: "-π/2", 0.0: "0", 0.5: "π/2", 1.0: "π"}  # in half turns
_MOST_TICKS = 9  # round steps may leave only 0.4 of these, and three are needed
_TICK_DIGITS = 8  # enough to tell the ticks of the narrowest range apart
Size = tuple[int, int]  # across and down, in the picture's pixels


@dataclass(frozen=True)
class Extent:
    """An array's shape, and the height and width of its pixels: in um, or else in camera pixels."""

    shape: tuple[int, ...]
    pitch: tuple[float, ...]
    physical: bool

    @property
    def lengths(self) -> tuple[float, float]:
        return self.shape[1] * self.pitch[1], self.shape[0] * self.pitch[0]

    def size(self, most_side: int) -> Size:
        """Return the size at which no pixel is lost, or the largest within `most_side`."""
        longest = max(self.lengths) / min(self.pitch)
        side = min(round(longest * math.ceil(_LEAST_SIDE / longest)), most_side)
        return self.fitted((side, side))

    def fitted(self, room: Size) -> Size:
        """Return the largest size within `room` that has the true aspect."""
        width, height = self.lengths
        zoom = min(room[0] / width, room[1] / height)
        return max(round(width * zoom), 1), max(round(height * zoom), 1)


@dataclass(frozen=True)
class Caption:
    """What a picture says of its own frame."""

    when: str
    source: str
    warning: str


def scale_bar(extent: Extent) -> tuple[float, str]:
    """Return a round length as a share of the image's width, and its label."""
    most = BAR_SHARE * extent.lengths[0]
    length = round_length(most if extent.physical else max(most, 1))
    return length / extent.lengths[0], length_text(length, "µm" if extent.physical else "px")


def ticks(limits: Limits) -> dict[float, str]:
    """Return round values within a colour range, with their labels."""
    from matplotlib.ticker import MaxNLocator

    if limits == TURN:
        return {math.pi * share: label for share, label in _TURN_TICKS.items()}
    values = np.array(MaxNLocator(_MOST_TICKS, steps=[1, 2, 5, 10]).tick_values(*limits))
    values[abs(values) < (values[1] - values[0]) / 2] = 0  # not -0, or 2e-16
    return {v: f"{v:.{_TICK_DIGITS}g}" for v in values if limits[0] <= v <= limits[1]}


class Canvas:
    """Pictures of one size, with room for an image of each of the given sizes."""

    def __init__(
        self, sizes: Iterable[Size], title: str, colours: ColourMap, limits: Limits
    ) -> None:
        from matplotlib import get_data_path  # here, since it takes 0.4 s to load

        self._view = width, height = tuple(map(max, zip(_LEAST_VIEW, *sizes, strict=True)))
        self._em = em = max(_TEXT_PX, round(_TEXT_SHARE * max(width, height)))
        file = Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
        self._font = ImageFont.truetype(file, em, layout_engine=ImageFont.Layout.BASIC)
        self._limits, self._palette, labels = limits, table_of(colours), ticks(limits)
        self._left, self._top = em, round(2.2 * em)
        label_width = math.ceil(max(map(self._font.getlength, labels.values()), default=0))
        whole = width + 6 * em + label_width, self._top + height + 4 * em
        self.size = whole[0] + whole[0] % 2, whole[1] + whole[1] % 2  # H.264 needs even sides
        self._sheet = Image.new("RGB", self.size, _PAPER)
        self._draw_colour_bar(title, labels)
        self._staged: tuple[Extent | None, Image.Image] | None = None

    def draw(
        self,
        image: np.ndarray | None,
        veiled: np.ndarray | None,
        extent: Extent | None,
        caption: Caption,
    ) -> Image.Image:
        """Return one frame's picture. Without an image, that is black."""
        if not self._staged or self._staged[0] != extent:
            self._staged = extent, self._stage(extent)
        picture = self._staged[1].copy()
        if image is not None and extent:
            left, top, size = self._place(extent)
            picture.paste(self._coloured(indexes(image, self._limits, veiled), size), (left, top))
        pen, em, room = ImageDraw.Draw(picture), self._em, self.size[0] - 2 * self._em
        pen.text((em, 1.1 * em), caption.when, _INK, self._font, "lm")
        source = self._fitting(caption.source, room - self._font.getlength(caption.when) - em, -1)
        pen.text((em + room, 1.1 * em), source, _INK, self._font, "rm")
        warning = self._fitting(caption.warning, room)
        pen.text((em, self.size[1] - 1.1 * em), warning, _WARNING, self._font, "lm")
        return picture

    def _coloured(self, places: np.ndarray, size: Size) -> Image.Image:
        image = Image.fromarray(places)
        image.putpalette(self._palette.tobytes())
        shrinks = size[0] < image.width or size[1] < image.height
        return image.convert("RGB").resize(
            size, Image.Resampling.BOX if shrinks else Image.Resampling.NEAREST
        )

    def _place(self, extent: Extent) -> tuple[int, int, Size]:
        width, height = self._view
        size = extent.fitted((width, height))
        return self._left + (width - size[0]) // 2, self._top + (height - size[1]) // 2, size

    def _stage(self, extent: Extent | None) -> Image.Image:
        """Return the sheet with the scale bar for an image, or with a black field for none."""
        sheet, em, bottom = self._sheet.copy(), self._em, self._top + self._view[1]
        pen = ImageDraw.Draw(sheet)
        if extent:
            (left, _, size), (share, label) = self._place(extent), scale_bar(extent)
            right, middle = left + max(round(share * size[0]), 1), bottom + em
            pen.rectangle((left, middle - em // 6, right - 1, middle + em // 6), _INK)
            pen.text((right + em / 2, middle), label, _INK, self._font, "lm")
        else:
            pen.rectangle((self._left, self._top, self._left + self._view[0] - 1, bottom - 1), _INK)
        return sheet

    def _draw_colour_bar(self, title: str, labels: dict[float, str]) -> None:
        em, height, (low, high) = self._em, self._view[1], self._limits
        left, pen = self._left + self._view[0] + em, ImageDraw.Draw(self._sheet)
        ramp = np.arange(COLOURS, dtype=np.uint8)[::-1, None]
        self._sheet.paste(self._coloured(ramp, (em, height)), (left, self._top))
        pen.rectangle((left - 1, self._top - 1, left + em, self._top + height), outline=_INK)
        for value, label in labels.items():
            y = self._top + round((high - value) / (high - low) * (height - 1))
            pen.line((left + em, y, left + 1.3 * em, y), _INK)
            pen.text((left + 1.5 * em, y), label, _INK, self._font, "lm")
        strip = Image.new("RGB", (height + 2 * em, 2 * em), _PAPER)
        middle, title = (strip.width / 2, em), self._fitting(title, strip.width)
        ImageDraw.Draw(strip).text(middle, title, _INK, self._font, "mm")
        self._sheet.paste(strip.rotate(90, expand=True), (self.size[0] - 2 * em, self._top - em))

    def _fitting(self, text: str, room: float, keep: int = 1) -> str:
        """Return `text` on one line, cut to `room`. It keeps its start, or with -1 its end."""
        shown = text = " ".join(printable(text).split())
        while text and (length := self._font.getlength(shown)) > room:
            text = text[::keep][: max(int(len(text) * room / length) - 1, 0)][::keep]
            shown = "".join((text, "…")[::keep])
        return shown
