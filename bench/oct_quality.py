"""Stripes, notch and FEN2N on real scans and simulated devices that training never saw.

An argument names another model than the default.
"""

import sys

import numpy as np
from common import Targets, real_frame, table
from scipy import ndimage
from skimage.metrics import structural_similarity
from skimage.restoration import denoise_nl_means

from fringeline import Pipeline
from fringeline.simulate import oct_scores as measure

MODEL = sys.argv[1] if len(sys.argv) > 1 else "fen2n-fast"
targets, pipeline = Targets(), Pipeline("oct", denoise=MODEL)


def process(scan):
    pipeline.reset()
    return pipeline(scan)


def ratio(figure, result, before, after):
    return figure(result[after]) / figure(result[before])


phantom = process(real_frame("oct/phantom/thin_rel_001.png"))
row = int(phantom["bscan"].mean(1).argmax())
lines = ratio(lambda scan: measure.line_strength(scan[:420]), phantom, "cleaned", "bscan")
contrast = ratio(lambda scan: measure.surface_contrast(scan, row), phantom, "bscan", "cleaned")
surface = np.s_[row - 40 : row + 10, 400:2100]
slope = ratio(lambda scan: measure.edge_slope(scan[surface]), phantom, "bscan", "denoised")
snr = {
    name: measure.snr_db(scan[row + 20 : row + 120, 400:2100], scan[:420])
    for name, scan in phantom.items()
}
targets.at_least("Phantom: lines fall by", lines, 5)
targets.at_least("Phantom: surface contrast kept", contrast, 0.9)
targets.at_most("Phantom: surface contrast kept", contrast, 1.15)
targets.at_least("Phantom: edge slope kept", slope, 0.9)
targets.note(
    "Phantom: SNR gain from stripes and notch (dB; the paper has 5 to 7)",
    snr["cleaned"] - snr["bscan"],
)
targets.note("Phantom: SNR gain with FEN2N as well (dB)", snr["denoised"] - snr["bscan"])
# The back of the hand has real layers below row 670, so its even patch lies higher.
for site, top in (("backhand", 600), ("inner_forearm", 720)):
    skin = process(real_frame(f"oct/skin/{site}_relaxed.png"))
    deep = np.s_[top : top + 70, 800:1700]
    fall = ratio(lambda scan: measure.speckle_std(scan, deep), skin, "denoised", "bscan")  # noqa: B023
    targets.at_least(f"Skin, {site}: speckle falls by", fall, 5)

BLURS = [(a, b) for a in (0.5, 0.75, 1, 1.5, 2, 3) for b in (2, 3, 4, 6, 9, 13, 17)]
rows = []
for name, device in measure.DEVICES.items():
    pairs = list(measure.unseen_scans(device, 4))
    first, truth = pairs[0]
    sigma = float(np.std(first - truth))

    def means(scan, strength, sigma=sigma):
        return denoise_nl_means(scan, 7, 11, h=strength * sigma, sigma=sigma)

    # Each baseline gets its best setting, chosen with the truth in hand.
    blur = max(BLURS, key=lambda s: measure.psnr(ndimage.gaussian_filter(first, s), truth))
    strength = max((0.4, 0.6, 0.9, 1.3), key=lambda h: measure.psnr(means(first, h), truth))
    outputs = {
        "noisy": [noisy for noisy, _ in pairs],
        f"Gaussian {blur}": [ndimage.gaussian_filter(noisy, blur) for noisy, _ in pairs],
        "non-local means": [means(noisy, strength) for noisy, _ in pairs],
        MODEL: [process(noisy)["denoised"] for noisy, _ in pairs],
    }
    for method, scans in outputs.items():
        figures = [
            (
                measure.psnr(a, b),
                structural_similarity(a, b, data_range=255),
                measure.edge_retention(a, b),
            )
            for a, (_, b) in zip(scans, pairs, strict=True)
        ]
        rows.append((name, method, *map(float, np.mean(figures, axis=0))))
    targets.at_least(
        f"{name}: dB over the best baseline", rows[-1][2] - max(rows[-2][2], rows[-3][2]), 1
    )
    for period in (8, 12, 20):
        kept = measure.relief_kept(lambda scan: process(scan)["denoised"], device, period)
        targets.note(f"{name}: grooves kept, {period} px apart", kept)
    for radius in (1, 2):
        kept = measure.beads_kept(lambda scan: process(scan)["denoised"], device, radius)
        targets.at_least(f"{name}: contrast kept of beads, {radius} px in radius", kept, 0.85)
    cleaned = process(first)["cleaned"]
    cost = measure.psnr(first, truth) - measure.psnr(cleaned, truth)
    targets.at_most(f"{name}: cost of stripes and notch (dB)", cost, 0.1)
    y, x = np.indices(first.shape)
    wave = np.exp(2j * np.pi * (0.0513 * y + 0.0831 * x))
    left = process(first + 12 * wave.real)["cleaned"] - cleaned
    targets.at_least(
        f"{name}: a pattern falls by (dB)", 20 * np.log10(6 / abs(np.mean(left * wave))), 20
    )
table(("Device", "Method", "PSNR (dB)", "SSIM", "Edge kept"), rows)
targets.finish()
