"""Open a file or a folder as a stack of frames that are read one at a time."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fringeline.acquire.colour import could_be_frames, to_grey
from fringeline.acquire.formats import ARRAYS, READERS
from fringeline.acquire.options import ReadOptions
from fringeline.errors import FringelineError
from fringeline.recording.reader import Recording, is_recording, open_recording


@dataclass(frozen=True)
class Stack:
    name: str
    count: int
    read: Callable[[], Iterator[np.ndarray]]

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.read()


def open_source(path: Path, options: ReadOptions | None = None) -> Stack | Recording:
    """A recording keeps its frames' stamps, and so its streams."""
    if not is_recording(path):
        return open_stack(path, options)
    if options and options.transpose:
        raise FringelineError(f"{path} is a recording, which is replayed without --transpose.")
    return open_recording(path)


def open_stack(path: Path, options: ReadOptions | None = None) -> Stack:
    """A folder is one stack of all its images, in natural order (2 before 10)."""
    options = options or ReadOptions()
    if not path.exists():
        raise FringelineError(f"{path} does not exist.")
    if is_recording(path):
        recording = open_recording(path)
        return Stack(str(path), len(recording), lambda: (frame.pixels for frame in recording))
    if not path.is_dir():
        return _open_file(path, options)
    files = [f for f in path.iterdir() if f.suffix.lower() in READERS and f.name[0] != "."]
    if not files:
        raise FringelineError(f"{path} holds no images ({', '.join(READERS)}).")
    kinds = sorted(
        {file.suffix.lower().replace("jpeg", "jpg").replace("tiff", "tif") for file in files}
    )
    if len(kinds) > 1:
        raise FringelineError(f"{path} mixes {' and '.join(kinds)} files; a stack is of one kind.")
    stacks = [_open_file(file, options) for file in sorted(files, key=_natural)]
    return Stack(str(path), sum(map(len, stacks)), lambda: (f for stack in stacks for f in stack))


def _natural(path: Path) -> list[str | int]:
    pieces = re.split(r"(\d+)", path.name.casefold())
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Decoders fail in many ways on a damaged file; the user needs to know which file."""
    try:
        yield
    except FringelineError as error:
        raise FringelineError(f"{path}: {error}") from error
    except Exception as error:
        reason = (str(error) or type(error).__name__).splitlines()[0].rstrip(".")
        raise FringelineError(f"Cannot read {path}: {reason}.") from error


def _open_file(path: Path, options: ReadOptions) -> Stack:
    with _naming(path):
        suffix = path.suffix.lower()
        if suffix not in READERS and options.shape:
            suffix = ".raw"
        if suffix not in READERS:
            raise FringelineError(f"The file type is not one of {', '.join(READERS)}.")
        images = READERS[suffix](path, options)
        if images.count < 1:
            raise FringelineError("It holds no frames.")
    unsure = suffix in ARRAYS and images.count == 1 and options.channel is None

    def read() -> Iterator[np.ndarray]:
        with _naming(path):
            for image in images.read():
                if unsure and could_be_frames(image):
                    raise FringelineError(
                        f"Its {image.shape[2]} planes may be frames or colours. Give --frame-axis"
                        " last for frames, or pick a colour with --channel."
                    )
                grey = to_grey(image, options.channel)
                yield np.ascontiguousarray(grey.T) if options.transpose else grey

    return Stack(str(path), images.count, read)
