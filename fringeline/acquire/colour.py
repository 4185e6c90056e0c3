"""From a colour image to the one channel that is measured."""

import numpy as np

from fringeline.common.errors import FrameError


def to_grey(image: np.ndarray, channel: int | None) -> np.ndarray:
    """Grey saved as colour, or light of one colour, gives its strongest channel."""
    if image.ndim == 2:
        return image
    colours = 3 if image.shape[2] >= 3 else 1  # the rest is transparency
    if channel is not None and channel >= colours:
        choices = "0, 1 or 2" if colours > 1 else "0"
        raise FrameError(f"This picture has no channel {channel}; give --channel {choices}.")
    if channel is None and colours > 1:
        sample = _sample(image)
        sample -= sample.mean(0)
        channel = int((sample**2).sum(0).argmax())
        main = sample[:, channel]
        along = (main[:, None] * sample).sum(0) / max((main**2).sum(), 1e-30)
        unexplained = (sample - np.outer(main, along)).std(0).max()
        rounding = 2 if image.dtype.kind in "iu" else 0
        if unexplained > max(0.25 * main.std(), rounding) or along.min() < -0.1:
            raise FrameError(
                "This is a colour picture, not a grey one. A colour map cannot be measured;"
                " to use one channel of a colour camera, give --channel 0, 1 or 2."
            )
    return np.ascontiguousarray(image[..., channel or 0])


def could_be_frames(image: np.ndarray) -> bool:
    """Planes that differ might be, unless they are a camera's counts in light of one colour."""
    if image.ndim < 3 or image.shape[2] < 3:
        return False
    sample = _sample(image)
    spreads = sample.std(0)
    one_colour = image.dtype.kind == "u" and spreads.min() < 0.7 * spreads.max()
    return bool(np.ptp(sample, axis=1).any() and not one_colour)


def _sample(image: np.ndarray) -> np.ndarray:
    """(pixels, 3), finite."""
    every = max(1, min(image.shape[:2]) // 128)
    sample = np.nan_to_num(image[::every, ::every, :3].real, posinf=0, neginf=0).reshape(-1, 3)
    return sample.astype(float).clip(-1e30, 1e30)
