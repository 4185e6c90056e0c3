"""Use the pipeline as a library, on a hologram of a known bump."""

import numpy as np

import fringeline

y, x = np.mgrid[:512, :512]
bump = 8 * np.exp(-((y - 256) ** 2 + (x - 256) ** 2) / 50**2)
hologram = 100 + 60 * np.cos(2 * np.pi * (0.21 * y + 0.26 * x) + bump)

result = fringeline.Pipeline("holo")(hologram)
phase = result["unwrapped"]
print(f"Carrier: {np.round(result.info['carrier'], 3)}")
print(f"Height: {phase.max() - np.median(phase):.1f} rad")
