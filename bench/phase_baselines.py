"""Classical phase denoisers to compare WPD-Net with."""

import numpy as np
from scipy import fft

from fringeline.common.angles import phasor, polar, wrap
from fringeline.preprocess.holography.sincos import sincos_filter
from fringeline.simulate.fields import grid
from fringeline.simulate.phase_scores import circular_rmse

WIDTHS_PX = (0.4, 0.5, 0.6, 0.7, 0.85, 1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6.5, 8, 11)


def best_sincos(noisy, truth):
    """The width is chosen for each image, with the truth in hand."""
    return min((sincos_filter(noisy, s) for s in WIDTHS_PX), key=lambda p: circular_rmse(p, truth))


def plane_removing(noisy, truth):
    """Take out the spectrum's peak, smooth widely, and put it back."""
    size = 4 * len(noisy)
    spectrum = np.abs(fft.fft2(phasor(noisy), (size, size)))
    slopes = (
        2 * np.pi * fft.fftfreq(size)[list(np.unravel_index(spectrum.argmax(), spectrum.shape))]
    )
    y, x = grid(noisy.shape)
    plane = slopes[0] * y + slopes[1] * x
    tries = (wrap(sincos_filter(wrap(noisy - plane), s) + plane) for s in (2, 3, 5, 8, 12, 18))
    return min(tries, key=lambda phase: circular_rmse(phase, truth))


def windowed_fourier(noisy, truth, sigma_px=10, size=64, hop=16):
    """Kemao's filter: keep what stands three deviations over the noise in each window."""
    taper = np.exp(-0.5 * ((np.arange(size) - size // 2) / sigma_px) ** 2).astype(np.float32)
    window, field = np.outer(taper, taper), np.pad(phasor(noisy), size)
    spectra = fft.fft2(
        np.lib.stride_tricks.sliding_window_view(field, (size, size))[::hop, ::hop] * window
    )
    noise_power = 1 - abs(phasor(noisy - truth).mean()) ** 2
    patches = (
        fft.ifft2(spectra * (np.abs(spectra) ** 2 > 9 * noise_power * np.sum(window**2))) * window
    )
    out = np.zeros_like(field)
    for i, j in np.ndindex(patches.shape[:2]):
        out[i * hop : i * hop + size, j * hop : j * hop + size] += patches[i, j]
    return polar(out[size:-size, size:-size])[1]


def paper_measures(phase, truth):
    """Circular RMSE; then MSE, PSNR and SSIM of the wrapped maps scaled to [0, 1]."""
    from skimage.metrics import structural_similarity

    a, b = (wrap(image) / (2 * np.pi) + 0.5 for image in (phase, truth))
    mse = np.mean((a - b) ** 2)
    return (
        circular_rmse(phase, truth),
        mse,
        -10 * np.log10(mse),
        structural_similarity(a, b, data_range=1),
    )
