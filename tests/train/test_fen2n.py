import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import inline

from fringeline import Pipeline
from fringeline.engine.model import load_model
from fringeline.engine.pytorch import module_of
from fringeline.networks.fen2n import FEN2N, HALF_BAND, LAMBDA, PRESETS, WSPM, SpectralPooling
from fringeline.simulate import tissue
from fringeline.simulate.bscans import Device, bscan, spectra
from fringeline.simulate.oct_scores import DEVICES, psnr, unseen_scans
from fringeline.train import adapt
from fringeline.train.neighbours import (
    choose_spacing,
    correlation,
    neighbour_loss,
    neighbour_pair,
    paper_loss,
)


def test_spectral_pooling_equals_its_fft_form(rng):
    image = rng.normal(size=(32, 32))
    response = np.cos(2 * np.pi * np.outer(np.fft.fftfreq(32), np.arange(-3, 4))) @ HALF_BAND
    assert response[[0, 8, 16]] == pytest.approx([1, 0.5, 0])
    low = np.fft.ifft2(np.fft.fft2(image) * np.outer(response, response)).real
    pooled = SpectralPooling(1)(torch.tensor(image).float()[None, None])[0, 0]
    expected = LAMBDA * low + (1 - LAMBDA) * (image - low)
    np.testing.assert_allclose(pooled[3:-3, 3:-3], expected[3:-3, 3:-3], atol=1e-5)


def test_the_haar_transform_and_its_inverse_cancel():
    module, x = WSPM(3), torch.rand(1, 3, 8, 10)
    module.bands = module.pool = torch.nn.Identity()
    torch.testing.assert_close(module(x), 2 * x)


def test_neighbours_lie_one_spacing_apart():
    first, second = neighbour_pair(torch.arange(12.0).expand(1, 1, 2, 12), 3, 3)
    assert (first[0, 0].tolist(), second[0, 0].tolist()) == ([[0, 6]] * 2, [[3, 9]] * 2)


def test_the_loss_is_least_at_the_mean_of_log_speckle_not_its_median(rng):
    scan = torch.tensor(np.log(rng.exponential(size=(1, 1, 128, 256)))).float()
    levels = torch.linspace(-0.8, -0.2, 31)
    losses = [neighbour_loss(lambda x, level=level: 0 * x + level, scan, 3, 1) for level in levels]
    assert levels[np.argmin(losses)].item() == pytest.approx(scan.mean().item(), abs=0.03)


@pytest.mark.parametrize(
    ("grain", "spacing"), [((0, 0), (1, 1)), ((0.7, 0.05), (3, 1)), ((0.3, 0.85), (2, 4))]
)
def test_simulated_speckle_has_the_asked_grain_and_averages_to_its_truth(grain, spacing, rng):
    noisy, truth = bscan(rng, np.full((400, 400), 25, np.float32), Device(grain, floor=40))
    assert noisy.mean() == pytest.approx(truth.mean(), abs=0.6)
    assert noisy.std() == pytest.approx(5 * 5.57, rel=0.04)
    measured = correlation([noisy])
    assert measured[:, 1] == pytest.approx(grain, abs=0.17)
    assert choose_spacing(measured) == spacing


def test_adapt_writes_a_picture_and_a_model_that_denoises(tmp_path):
    *seen, (noisy, truth) = unseen_scans(DEVICES["retina, coarse grain"], 3, (200, 260))
    np.save(tmp_path / "scans.npy", [scan for scan, _ in seen])
    done = inline("adapt", "scans.npy", "-o", "mine.onnx", "--steps", 3, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "neighbour sub-sampling" in json.loads(done.stdout)["data"]
    assert (tmp_path / "mine.png").stat().st_size > 10_000
    denoised = Pipeline("oct", denoise=tmp_path / "mine.onnx")(noisy)["denoised"]
    assert psnr(denoised, truth) > psnr(noisy, truth) + 6


def test_adapt_keeps_the_starting_weights_if_it_has_not_beaten_them(tmp_path, monkeypatch):
    spoiling = replace(adapt.ADAPT, schedule=replace(adapt.ADAPT.schedule, learning_rate=3))
    monkeypatch.setattr(adapt, "ADAPT", spoiling)
    scans = [scan for scan, _ in unseen_scans(DEVICES["retina, fine grain"], 4, (128, 260))]
    np.save(tmp_path / "scans.npy", scans)
    done = inline("adapt", "scans.npy", "-o", "mine.onnx", "--steps", 2, cwd=tmp_path)
    record = json.loads(done.stdout)
    assert not record["adapted"]
    assert record["held_out_error"]["after"] > record["held_out_error"]["before"]
    assert "no better" in done.stderr
    mine, default = (Pipeline("oct", denoise=m)(scans[0]) for m in (tmp_path / "mine.onnx", None))
    np.testing.assert_allclose(mine["denoised"], default["denoised"], atol=0.5)


def test_adapt_takes_weights_that_are_better_on_the_scans_that_it_held_out():
    scans = [scan for scan, _ in unseen_scans(DEVICES["retina, coarse grain"], 2, (128, 400))]
    task = adapt.Adaptation(FEN2N(PRESETS["fen2n-fast"]), scans, "Two scans")
    task.network.load_state_dict(module_of(load_model("fen2n-fast")).state_dict())
    assert task.conclude()["adapted"]


def test_adapt_refuses_raw_spectra(tmp_path, rng):
    np.save(tmp_path / "raw.npy", spectra(rng, tissue.retina(rng, (128, 100))))
    done = inline("adapt", "raw.npy", "-o", "mine.onnx", cwd=tmp_path)
    assert done.returncode
    assert "raw spectra" in done.stderr


def test_the_papers_loss_pairs_next_neighbours_and_weighs_its_terms_as_printed(rng):
    ramp = torch.arange(8.0).expand(1, 1, 8, 8)
    sideways, down = (torch.full((1, 1, 4, 4), pair) for pair in (0, 1))
    assert paper_loss(torch.nn.Identity(), 3 * ramp, sideways) == pytest.approx(0.8 * 3 + 0.2 * 9)
    assert paper_loss(torch.nn.Identity(), 3 * ramp, down) == 0


def test_the_papers_recipe_learns_from_scans_alone_and_its_model_runs_on_the_pixels(tmp_path):
    (noisy, truth), *others = unseen_scans(DEVICES["retina, fine grain"], 3, (128, 260))
    np.save(tmp_path / "scans.npy", [scan for scan, _ in others])
    words = "--recipe", "paper", "--data", "scans.npy", "-o", "paper.onnx", "--steps", 2
    done = inline("train", "fen2n-fast", *words, cwd=tmp_path)
    assert "Simulated" not in json.loads(done.stdout)["data"]
    assert load_model(tmp_path / "paper.onnx").card.config["form"] == "paper"
    denoised = Pipeline("oct", denoise=tmp_path / "paper.onnx")(noisy)["denoised"]
    assert psnr(denoised, truth) > psnr(noisy, truth) + 3
