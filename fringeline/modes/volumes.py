"""The stages that give each B-scan its place in a volume, and draw that volume from above."""

from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fringeline.common.arrays import Float, Shape
from fringeline.common.errors import FringelineError
from fringeline.common.layout import Output
from fringeline.common.messages import MAX_SIDE
from fringeline.measure.projection import project
from fringeline.measure.surface import Speckle, trace_surface
from fringeline.modes.decibels import NO_SURFACE, Decibels, below_zero_delay
from fringeline.modes.scans import form_of
from fringeline.modes.sets import SET_NUMBER, next_number
from fringeline.pipeline.settings import Settings, setting
from fringeline.pipeline.stage import Change, OrderedStage, Stage, State, Work

# Each picture, and the array that it shows. Denoising would only blur it along the B-scans.
_SOURCES = {"enface": "cleaned", "enface_flow": "flow"}
_MOST_BSCANS = 8192  # every result has the whole picture
_MOST_LOST = 0.05  # the share of A-scans without a surface, over which a frame is flagged
_Row = Annotated[int, Field(ge=-MAX_SIDE, le=MAX_SIDE)]


class VolumeSettings(Settings):
    bscans_per_volume: int | None = setting(
        None, "The B-scans in a volume. With it, results have `enface`.", ge=1, le=_MOST_BSCANS
    )
    volume_start: int = setting(
        0,
        "The number of a B-scan, or set of repeats, with which a volume begins.",
        ge=0,
        when=["bscans_per_volume"],
    )
    bscan_um: float | None = setting(
        None, "The distance between a volume's B-scans.", gt=0, when=["bscans_per_volume"]
    )
    slab: tuple[_Row, _Row] | None = setting(
        None,
        "The rows that `enface` shows: from the first, up to the second. By default all.",
        when=["bscans_per_volume"],
    )
    slab_from: Literal["top", "surface"] = setting(
        "top",
        "Whether the slab's rows count from the B-scan's top or from the sample's surface.",
        when=["bscans_per_volume"],
    )
    projection: Literal["mean", "max"] = setting(
        "mean", "What `enface` shows of the slab.", when=["bscans_per_volume"]
    )

    def check(self) -> None:
        if not self.bscans_per_volume and (given := self.chosen()):
            raise FringelineError(f"{next(iter(given))} needs bscans_per_volume.")
        if self.slab and self.slab[0] >= self.slab[1]:
            raise FringelineError(f"slab={self.slab} has no rows: the second must be the larger.")
        if self.slab and self.slab[0] < 0 and self.slab_from == "top":
            raise FringelineError("A slab's rows can be negative only with slab_from='surface'.")


class Project(Stage):
    """Leaves each picture's new line in the scratch."""

    name = "project"
    settings: VolumeSettings
    flags = (NO_SURFACE,)

    @classmethod
    def runs(cls, settings: VolumeSettings) -> bool:
        return bool(settings.bscans_per_volume)

    def admit(self, work: Work) -> None:
        slab, scan = self.settings.slab, work.result.arrays.get("bscan")
        if slab and scan is not None and slab[0] >= len(scan):
            raise FringelineError(f"slab={slab} lies beneath a B-scan of {len(scan)} rows.")

    def warm_up(self, shape: Shape) -> None:
        project(scan := np.zeros((2, 2), np.float32), 0, 1)
        trace_surface(scan, Speckle(1.0, 1.0, 1.0))

    def __call__(self, work: Work) -> None:
        result, settings = work.result, self.settings
        first, end = settings.slab or (0, len(result["cleaned"]))
        origin: float | Float = 0
        if settings.slab_from == "surface":
            origin = trace_surface(*Decibels.of(work)[:2])
            if np.isnan(origin).mean() > _MOST_LOST:
                result.flags.add(NO_SURFACE.name)
        elif not settings.slab:
            first = below_zero_delay(work, form_of(work))
        if len(found := np.extract(np.isfinite(origin), origin)):
            result.info["slab"] = float(np.median(found)), first, end
        for name, source in _SOURCES.items():
            if source in result:
                maximum = settings.projection == "max"
                work.scratch[name] = project(result[source], origin + first, end - first, maximum)


class Volume(State):
    last: int | None = None  # the last result's number
    counted: bool = False  # that number was counted here, since no stamp gave one
    place: tuple[int, int] | None = None  # its volume, and its slice in that
    pictures: Mapping[str, np.ndarray] = {}


class BuildVolume(OrderedStage[Volume]):
    name = "volume"
    settings: VolumeSettings
    outputs = tuple(Output(name=name, grid="own") for name in _SOURCES)

    @classmethod
    def runs(cls, settings: VolumeSettings) -> bool:
        return Project.runs(settings)

    def new_state(self) -> Volume:
        return Volume()

    def carry_over(self, state: Volume, heir: bool) -> Volume:
        return Volume() if heir else Volume(last=state.last, counted=state.counted)

    def reconfigure(self, state: Volume, change: Change) -> Volume:
        """One picture never mixes two slabs, and the count goes on."""
        changed = change.changed & VolumeSettings.model_fields.keys() - {"bscan_um"}
        return self.carry_over(state, heir=False) if changed else state

    def _place(self, work: Work, state: Volume, slices: int) -> tuple[int, int]:
        """Count a result. Return its volume, from that of the first whole set, and its slice."""
        sequence, sets, start = work.result.stamp.sequence, work.sets, self.settings.volume_start
        state.last, state.counted = next_number(int(sequence), state.last, state.counted)
        own = sets.place(sequence)[0] if sequence else state.last
        number = int(work.scratch.get(SET_NUMBER, own))
        index, place = divmod(number - start, slices)
        return index - (sets.place(sets.size - 1)[0] - start) // slices, place

    def advance(self, work: Work, state: Volume) -> None:
        result, slices = work.result, self.settings.bscans_per_volume or 1
        before, state.place = state.place, self._place(work, state, slices)
        index, place = state.place
        goes_on = before and before[0] == index and before[1] < place
        pictures = dict(state.pictures) if goes_on else {}
        for name in _SOURCES:
            if (line := work.scratch.get(name)) is not None:
                old, shape = pictures.get(name), (slices, line.size)
                fits = old is not None and old.shape == shape
                pictures[name] = np.array(old) if fits else np.full(shape, np.nan, np.float32)
                pictures[name][place] = line
        state.pictures = pictures
        # Copies, since a result's arrays are its user's to change.
        result.arrays.update({name: picture.copy() for name, picture in pictures.items()})
        about = {"index": index, "slice": place, "slices": slices}
        result.info["volume"] = about | {"bscan_um": self.settings.bscan_um}

    def pass_over(self, work: Work, state: Volume) -> None:
        if not work.withheld:
            self.advance(work, state)
