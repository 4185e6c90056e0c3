"""A small picture of a hologram's spectrum, for the viewer."""

import numpy as np
from scipy import fft

from fringeline.common.arrays import Float


def spectrum_picture(hologram: np.ndarray, side: int = 384) -> Float:
    """Return the power spectrum of the frame's middle.

    Parameters
    ----------
    hologram : (rows, columns) array
        The camera frame. Pixels that are not finite count as zero.
    side : int
        The side in px of the picture, and of the part of the frame that is used.

    Returns
    -------
    (side, side) float32 array
        Power in dB, from -0.5 to 0.5 cycles per pixel along each axis.
    """
    middle = tuple(slice(max(n - side, 0) // 2, (n + side) // 2) for n in hologram.shape)
    crop = np.nan_to_num(hologram[middle].astype(np.float32), posinf=0, neginf=0)
    down, across = (np.hanning(n).astype(np.float32) for n in crop.shape)
    spectrum = fft.fft2((crop - crop.mean()) * down[:, None] * across, (side, side))
    return fft.fftshift(20 * np.log10(np.abs(spectrum) + np.float32(1e-6)))
