"""B-scans of a sample that is drawn finely along the scan, so that the beam may point anywhere."""

import numpy as np
from scipy import fft, ndimage

FINE = 4  # scatterers along the scan, for each A-scan
MARGIN = 48


class Sample:
    """Layers, lumps and shadows under a wavy surface. Powers are over the detector's noise."""

    def __init__(self, rng, shape=(192, 256), grain=(1.6, 1.3), lumps=3.0):
        self.rng, self.shape, self.grain = rng, shape, grain
        self.size = shape[0] + 2 * MARGIN, (shape[1] + 2 * MARGIN) * FINE
        y, x = np.indices(self.size) / [[[1]], [[FINE]]] - MARGIN
        self.y, self.x = y, x
        depth = (
            y - 0.25 * shape[0] - 3 * lumps * np.sin(x / rng.uniform(25, 45) + rng.uniform(0, 6))
        )
        blotches = ndimage.gaussian_filter(rng.standard_normal(self.size), (4, 7 * FINE))
        db = 27 - depth / 11 + 4 * np.sign(np.sin(depth / 5)) + lumps * blotches / blotches.std()
        for column in rng.uniform(0, shape[1], 4 * bool(lumps)):
            db -= 7 * (abs(x - column) < 4) * (depth > 25)
        self.amplitude = 10 ** (db / 20) * (depth > 0)
        self.scatterers = self.speckle()

    def speckle(self, size=None):
        return self.rng.standard_normal((*(size or self.size), 2)).view(complex)[..., 0] / 2**0.5

    def _seen(self, values, shift, columns, power):
        """Return values behind the point-spread function, or its square, at these places."""
        sigmas = np.multiply(self.grain, (1, FINE)) / 2.355
        down, across = (fft.fftfreq(n) for n in self.size)
        passed = 1
        for f, sigma, moved in zip((down[:, None], across), sigmas, (shift[0], 0), strict=True):
            gain = np.exp(-((2 * np.pi * f * sigma) ** 2) / (4 if power else 2))
            passed = (
                passed
                * gain
                / (1 if power else np.sqrt(np.mean(gain**2)))
                * np.exp(-2j * np.pi * f * moved)
            )
        whole = fft.ifft2(fft.fft2(values) * passed)[MARGIN:-MARGIN]
        columns = np.arange(self.shape[1]) if columns is None else columns
        return whole[:, np.rint((columns - shift[1] + MARGIN) * FINE).astype(int)]

    def field(self, shift=(0, 0), columns=None, scatterers=None):
        scatterers = self.scatterers if scatterers is None else scatterers
        seen = self._seen(self.amplitude * scatterers, shift, columns, power=False)
        return seen + self.speckle(seen.shape)

    def scan(self, *arguments, **keywords):
        return 20 * np.log10(abs(self.field(*arguments, **keywords))).astype("f4")

    def fresh(self, *arguments, **keywords):
        return self.scan(*arguments, **keywords, scatterers=self.speckle())

    def truth(self):
        """Return the mean of endless scans in dB."""
        power = self._seen(self.amplitude**2, (0, 0), None, power=True).real
        return 10 * np.log10(1 + power.clip(0)) - 2.507

    def vessel(self, row, column, radius):
        """Return a round vessel's parabolic profile, on the scatterers and on the scan."""
        fine = np.maximum(1 - ((self.y - row) ** 2 + (self.x - column) ** 2) / radius**2, 0)
        return fine, fine[MARGIN:-MARGIN, MARGIN * FINE : -MARGIN * FINE : FINE]


def as_spectra(field):
    """Return lines that are even in wavenumber, whose transform is a field."""
    centred = field.T * (-1) ** np.arange(len(field))  # puts its band under the source's peak
    fringes = fft.irfft(centred, 2 * len(field), norm="ortho")
    return (3000 * np.hanning(fringes.shape[1] + 200)[100:-100] + 4 * fringes).astype("f4")


def psnr(image, truth):
    """Of a range of 40 dB, without the margins that a moving sample leaves."""
    return 10 * np.log10(40**2 / np.nanmean((image - truth)[8:-8, 8:-8] ** 2))
