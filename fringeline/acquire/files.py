"""Open a file or a folder as a stack of frames that are read one at a time."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fringeline.acquire.formats import READERS, Images
from fringeline.acquire.options import ReadOptions
from fringeline.errors import FringelineError


@dataclass(frozen=True)
class Stack:
    name: str
    count: int
    read: Callable[[], Iterator[np.ndarray]]

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.read()


def open_stack(path: Path, options: ReadOptions | None = None) -> Stack:
    """A folder is one stack of all its images, in natural order (2 before 10)."""
    options = options or ReadOptions()
    if not path.exists():
        raise FringelineError(f"{path} does not exist.")
    if not path.is_dir():
        return _open_file(path, options)
    files = [f for f in path.iterdir() if f.suffix.lower() in READERS and f.name[0] != "."]
    if not files:
        raise FringelineError(f"{path} holds no images ({', '.join(READERS)}).")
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
        if path.suffix.lower() not in READERS:
            raise FringelineError(f"The file type is not one of {', '.join(READERS)}.")
        images: Images = READERS[path.suffix.lower()](path, options)
        if not images.count:
            raise FringelineError("It holds no frames.")

    def read() -> Iterator[np.ndarray]:
        with _naming(path):
            for image in images.read():
                yield _grey(image, options.channel)

    return Stack(str(path), images.count, read)


def _grey(image: np.ndarray, channel: int | None) -> np.ndarray:
    """Grey saved as colour, or light of one colour, gives its strongest channel."""
    if image.ndim == 2:
        return image
    colours = 3 if image.shape[2] >= 3 else 1  # the rest is transparency
    if channel is None:
        every = max(1, min(image.shape[:2]) // 128)
        sample = image[::every, ::every, :colours].reshape(-1, colours).astype(float)
        sample -= sample.mean(0)
        channel = int((sample**2).sum(0).argmax())
        main = sample[:, channel]
        along = main @ sample / max(main @ main, 1e-30)
        unexplained = (sample - np.outer(main, along)).std(0).max()
        if unexplained > max(0.25 * main.std(), 2) or along.min() < -0.1:
            raise FringelineError(
                "This is a colour picture, not a grey one. A colour map cannot be measured;"
                " to use one channel of a colour camera, give --channel 0, 1 or 2."
            )
    return np.ascontiguousarray(image[..., min(channel, colours - 1)])
