import json

import numpy as np
import pytest
import torch
from support import inline

from fringeline import Pipeline
from fringeline.networks.fen2n import HALF_BAND, LAMBDA, WSPM, SpectralPooling
from fringeline.preprocess.oct.speckle import choose_spacing, correlation
from fringeline.simulate.bscans import Device, bscan
from fringeline.simulate.oct_scores import DEVICES, psnr, unseen_scans
from fringeline.train.neighbours import neighbour_loss, neighbour_pair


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
