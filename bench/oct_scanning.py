"""Scan patterns, repeats, flow and Doppler, on samples that share no code with the product."""

import sys
from pathlib import Path

import numpy as np
from common import Targets, median_ms

from fringeline import Pipeline

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from moving_scans import Sample, as_spectra, psnr

targets, rng, SHAPE = Targets(), np.random.default_rng(2025), (256, 384)
GRAINS = (1.2, 0.8), (1.6, 1.3), (2.5, 2.5), (2, 4)


def last(frames, mode="oct", **settings):
    return list(Pipeline(mode, **settings).map(frames))[-1]


def resonant(sample, duty):
    times = (np.arange(SHAPE[1]) + 0.5) / SHAPE[1] - 0.5
    columns = (np.sin(np.pi * duty * times) / np.sin(np.pi * duty / 2) + 1) / 2 * SHAPE[1] - 0.5
    swung = last([sample.scan(columns=columns)], scan_shape="sinusoidal", scan_duty=duty)
    linear, truth = last([sample.scan()]), sample.truth()
    return psnr(linear["denoised"], truth) - psnr(swung["denoised"], truth)


def lag(sample):
    true, columns = rng.uniform(-9, 9), np.arange(SHAPE[1])
    sweeps = [sample.fresh(columns=c) for c in [columns - true, columns[::-1] + true] * 4]
    return abs(last(sweeps, bidirectional=True).info["scan_lag"] - true)


def repeats(sample):
    shifts = np.r_[[(0, 0)], np.round(rng.uniform(-6, 6, (3, 2)) * 4) / 4]
    frames, truth = [sample.fresh(shift) for shift in shifts], sample.truth()
    result = last(frames, repeats=4)
    gain = psnr(result["denoised"], truth) - psnr(last(frames[:1])["denoised"], truth)
    return gain, *np.abs(np.subtract(result.info["shifts_px"], shifts)).max(0)


def flow(sample):
    fine, inside = sample.vessel(130, 190, 12)
    frames = [
        sample.scan(shift, scatterers=np.where(fine > 0, sample.speckle(), sample.scatterers))
        for shift in np.r_[[(0, 0)], rng.uniform(-3, 3, (3, 2))]
    ]
    seen, truth = last(frames, repeats=4)["flow"], sample.truth()
    others = (truth > 5) & (sample.vessel(130, 190, 17)[1] == 0), truth < -2
    return [seen[inside > 0.3].mean() / max(np.nanmean(seen[part]), 1e-3) for part in others]


def velocity(sample):
    fine, inside = sample.vessel(130, 190, 20)
    speed = rng.uniform(0.05, 0.2) * rng.choice([-1, 1])  # mm/s
    turn = 4 * np.pi * 1.38 * speed * 1e6 * 1e-3 / 1300 * fine
    frames = []
    for k, shift in enumerate(np.r_[[(0, 0)], rng.uniform(-1, 1, (3, 2))]):
        field = sample.field(shift, scatterers=sample.scatterers * np.exp(1j * k * turn))
        frames.append(as_spectra(field * np.exp(1j * rng.uniform(0, 7, SHAPE[1]))))
    optics = {"wavelength_nm": 1300, "refractive_index": 1.38, "repeat_interval_ms": 1}
    found = last(frames, "spectra", repeats=4, **optics)["velocity_mm_s"]
    return 100 * abs(np.nanmean(found[inside > 0.2]) / (speed * inside[inside > 0.2].mean()) - 1)


samples = [Sample(rng, SHAPE, grain) for grain in GRAINS * 2]
for duty in (1, 0.8):
    losses = [resonant(sample, duty) for sample in samples]
    targets.at_most(f"Resonant, duty {duty}: mean loss to a linear scan (dB)", np.mean(losses), 0.5)
    targets.at_most("  the worst", max(losses), 0.5)
targets.note("Bidirectional: the lag's worst error (A-scans)", max(map(lag, samples)))
gains, rows, columns = np.transpose([repeats(sample) for sample in samples])
targets.at_least("Four moving repeats over one denoised frame: the least (dB)", gains.min(), 1.5)
targets.note("  the mean", gains.mean())
targets.note("  the worst error of a shift, in depth (px)", rows.max())
targets.note("  and along the scan", columns.max())
tissue, air = np.min([flow(sample) for sample in samples], 0)
targets.at_least("A vessel's flow over still tissue's: the least", tissue, 4)
targets.at_least("  over the air's", air, 4)
targets.at_most("Doppler velocity: the worst error (%)", max(map(velocity, samples)), 5)
large, pipeline = Sample(rng, (512, 512)), Pipeline("oct", repeats=4)
frames = [large.scan((0.7 * k, 0.5 * k)) for k in range(4)]
targets.note("Four repeats of 512x512, in all (ms)", median_ms(lambda: list(map(pipeline, frames))))
targets.finish()
