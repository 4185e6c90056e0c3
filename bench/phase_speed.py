"""Denoising plus unwrapping at 256x256, beside scikit-image's unwrapping alone."""

import numpy as np
from common import Targets, median_ms
from skimage.restoration import unwrap_phase

from fringeline import Pipeline
from fringeline.simulate import noise, surfaces
from fringeline.simulate.phase_scores import unseen_pairs

pairs = list(unseen_pairs(surfaces.curved, noise.PAPER["Gaussian 0 dB"], 100))
pipeline, frame = Pipeline("phase"), pairs[0][0]
ours, theirs = median_ms(lambda: pipeline(frame), 100), median_ms(lambda: unwrap_phase(frame))
errors = []
for noisy, clean in pairs:
    error = pipeline(noisy)["unwrapped"] - clean
    error -= 2 * np.pi * np.rint(np.median(error) / (2 * np.pi))
    errors.append(np.sqrt(np.mean(error**2)))

targets = Targets()
targets.note("Fringeline, denoise and unwrap (ms)", ours)
targets.note("scikit-image, unwrap (ms)", theirs)
targets.at_least("Times faster", theirs / ours, 2)
targets.at_most("Unwrapped error, curved set at 0 dB, mean of 100 (rad RMS)", np.mean(errors), 0.15)
targets.note("The worst of them", max(errors))
targets.finish()
