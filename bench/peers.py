"""Other packages' nearest equivalents. Each takes a frame, and returns the work to be timed."""

from collections.abc import Callable

import numpy as np

Work = Callable[[], object]
Peer = Callable[[np.ndarray], Work]


def hologram(frame: np.ndarray) -> Work:
    """PyHoloscope and scikit-image, which do not denoise."""
    import pyholoscope
    from skimage.restoration import unwrap_phase

    peer = pyholoscope.Holo(mode=pyholoscope.OFF_AXIS, cuda=False)
    peer.calib_off_axis(frame)
    return lambda: unwrap_phase(pyholoscope.phase(peer.process(frame)))


def unwrap(frame: np.ndarray) -> Work:
    """scikit-image, which does not denoise."""
    from skimage.restoration import unwrap_phase

    phase = frame if frame.dtype.kind == "f" else (frame / 256 - 0.5) * 2 * np.pi
    return lambda: unwrap_phase(phase)


def flow(frame: np.ndarray) -> Work:
    """whirlwind-insar's minimum-cost flow."""
    import whirlwind

    field, coherence = np.exp(1j * frame).astype(np.complex64), np.full(frame.shape, 0.7, "f4")
    return lambda: whirlwind.unwrap(field, coherence, 1.0)


def non_local_means(frame: np.ndarray) -> Work:
    """scikit-image."""
    from skimage.restoration import denoise_nl_means

    return lambda: denoise_nl_means(frame / 255, 7, 11, h=0.1)
