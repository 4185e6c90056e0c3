"""Turn opened files into stacks of grey frames that know where they came from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from fringeline.acquire.colour import could_be_frames, to_grey
from fringeline.acquire.files.dicom import places_from_instances
from fringeline.acquire.files.labels import places_from_labels
from fringeline.acquire.files.layout import Images, Spacing
from fringeline.acquire.files.micromanager import places_from_names
from fringeline.acquire.files.planes import Place, choose_planes
from fringeline.acquire.files.readers import ARRAYS, kind_of, naming
from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError
from fringeline.common.text import storable

Files = dict[Path, Images]


@dataclass(frozen=True)
class Origin:
    """A frame's file, its index among that file's images, and the pixel size stored with it."""

    file: str
    index: int
    pixel_um: Spacing | None = None
    bscan_um: float | None = None  # the distance to the next frame, if they make a volume


@dataclass(frozen=True)
class Stack:
    """The frames of one stream. `read` and `origins` run in step, and may be called again."""

    name: str
    count: int
    read: Callable[[], Iterator[np.ndarray]]
    origins: Callable[[], Iterator[Origin]]

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.read()


@dataclass(frozen=True)
class _Run:
    """Some of one file's images, and the channel to take from those that are in colour."""

    path: Path
    images: Images
    indexes: Sequence[int]
    channel: int | None


def text_of(path: Path | str) -> str:
    """Return a path as text that any output can hold, even if its bytes are not UTF-8."""
    return storable(str(path))


def chain_stacks(name: str, stacks: Sequence[Stack]) -> Stack:
    """Return one stack with the frames of several."""
    return Stack(
        name,
        sum(map(len, stacks)),
        lambda: (frame for stack in stacks for frame in stack),
        lambda: (origin for stack in stacks for origin in stack.origins()),
    )


def stacks_of(name: str, files: Files, options: ReadOptions, lenient: bool = False) -> list[Stack]:
    """Return a stack for each stage position in `files`, which are in reading order."""
    with naming(name):
        streams = _streams(files, options, lenient)
    return [
        chain_stacks(
            text_of(f"{name}, position {position}" if len(streams) > 1 else name),
            [_stack(run, options, lenient) for run in runs],
        )
        for position, runs in streams.items()
    ]


def _streams(files: Files, options: ReadOptions, lenient: bool) -> dict[int, list[_Run]]:
    single = [path for path, images in files.items() if images.count == 1]
    unplaced = [path for path in single if not files[path].acquisition]
    named = places_from_names(single) or places_from_labels(unplaced)
    named = places_from_instances(files, named) or named
    streams: dict[int, list[_Run]] = {}
    for paths in _acquisitions(files, named):
        places = [p for path in paths for p in named.get(path) or files[path].places or [Place()]]
        # Without a channel axis, --channel means a colour.
        paged = any(place.channel for place in places)
        colour = None if paged else options.channel
        picks = options if paged else options.model_copy(update={"channel": None})
        positions = choose_planes(places, picks, lenient)
        if len(paths) == 1 and not (images := files[paths[0]]).places:
            streams.setdefault(0, []).append(_Run(paths[0], images, range(images.count), colour))
            continue
        planes = [(path, index) for path in paths for index in range(files[path].count)]
        for position, chosen in positions.items():
            for path, run in groupby((planes[n] for n in chosen), lambda plane: plane[0]):
                indexes = [index for _, index in run]
                streams.setdefault(position, []).append(_Run(path, files[path], indexes, colour))
    return dict(sorted(streams.items()))


def _acquisitions(files: Files, named: dict[Path, list[Place]]) -> list[list[Path]]:
    """Group the files whose planes are numbered together. Any other file stands alone."""
    groups: dict[object, list[Path]] = {}
    for path, images in files.items():
        key = path.parent if path in named else images.acquisition or path
        groups.setdefault(key, []).append(path)
    return list(groups.values())


def _stack(run: _Run, options: ReadOptions, lenient: bool) -> Stack:
    path, images, channel = run.path, run.images, run.channel
    unsure = kind_of(path) in ARRAYS and images.count == 1 and channel is None

    def read() -> Iterator[np.ndarray]:
        with naming(path):
            for image in images.read(run.indexes):
                if unsure and could_be_frames(image):
                    raise FringelineError(
                        f"Its {image.shape[2]} planes may be frames or colours. Give --frame-axis"
                        " last for frames, or pick a colour with --channel."
                    )
                if channel and image.ndim == 2 and not lenient:
                    raise FringelineError(
                        f"It has one channel, so no channel {channel}. Leave out --channel."
                    )
                grey = to_grey(image, channel)
                yield np.ascontiguousarray(grey.T) if options.transpose else grey

    def origins() -> Iterator[Origin]:
        for index in run.indexes:
            with naming(path):
                size = images.pixel_um(index) if images.pixel_um else None
            size = size[::-1] if size and options.transpose else size
            apart = images.bscan_um(index) if images.bscan_um else None
            yield Origin(text_of(path), index, size, apart)

    return Stack(text_of(path), len(run.indexes), read, origins)
