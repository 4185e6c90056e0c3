"""Work on a frame in strips of rows, which stay in a core's cache from one pass to the next."""

from collections.abc import Callable

from fringeline.common.parallel import split_if_large

_STRIP_PIXELS = 72_000  # a few float32 maps of this size fit a cache of 1 MB
_LEAST_ROWS = 32  # or the rows that a strip reads beyond its own would cost more than it saves
ROW_MULTIPLE = 4  # every strip begins at such a row
LIGHT_WORK, HEAVY_WORK = (
    0.3,
    2.0,
)  # efforts: one pass through memory, and many maps or much arithmetic


def in_strips(work: Callable[[int, int], None], shape: tuple[int, ...], effort: float = 1) -> None:
    """Call `work(top, bottom)` on strips that depend on the shape alone.

    Several cores share them if that pays. `effort` is about the ns that a pixel takes.
    """
    rows, pixels = shape[0], shape[0] * shape[1]
    if pixels <= _STRIP_PIXELS:
        return work(0, rows)
    count = 2 * -(-pixels // (2 * _STRIP_PIXELS))  # even, so that two cores finish together
    height = max(-(-rows // (count * ROW_MULTIPLE)) * ROW_MULTIPLE, _LEAST_ROWS)

    def some(first: int, last: int) -> None:
        for top in range(first * height, last * height, height):
            work(top, min(top + height, rows))

    return split_if_large(some, -(-rows // height), int(effort * pixels))


def with_margin(top: int, bottom: int, margin: int) -> tuple[slice, slice]:
    """Return a strip's rows with a margin round them, and where its own lie among those."""
    low = max(top - margin, 0)
    return slice(low, bottom + margin), slice(top - low, bottom - low)
