import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from fringeline.common.angles import wrap
from fringeline.engine.families import WpdNet
from fringeline.networks.wpdnet import PRESETS, WPDNet
from fringeline.preprocess.holography.filter_bank import OUTPUTS
from fringeline.preprocess.holography.phase_noise import PhaseNoise
from fringeline.train.told_task import apply_outputs


@given(st.integers(1, 9), st.integers(1, 9))
def test_the_pipeline_applies_outputs_as_training_does(rows, columns):
    rng = np.random.default_rng([rows, columns])
    phase, variance = rng.uniform(0.1, 2, (2, 4 * rows, 4 * columns)).astype(np.float32)
    bank = WpdNet.encode(phase, PhaseNoise(variance))
    outputs = rng.normal(0, 0.3, (OUTPUTS, rows, columns)).astype(np.float32)
    planes = outputs, bank.filters(), variance[None], bank.variance[None]
    correction, left = apply_outputs(*(torch.from_numpy(p)[None] for p in planes))
    denoised, expected = bank.apply(outputs)
    np.testing.assert_allclose(wrap(denoised - phase - correction[0, 0].numpy()), 0, atol=1e-5)
    np.testing.assert_allclose(expected, left[0, 0], rtol=1e-4)


@given(st.floats(-3, 3), st.floats(-1, 1))
def test_the_network_sees_neither_a_constant_nor_a_tilt(level, slope):
    phase = np.random.default_rng(0).normal(0, 0.2, (48, 64)).astype(np.float32)
    noise = PhaseNoise(np.full_like(phase, 0.04))
    plain, tilted = (
        WpdNet.encode(wrap(phase + p), noise) for p in (0, level + slope * np.arange(64))
    )
    np.testing.assert_allclose(tilted.inputs, plain.inputs, atol=2e-3)


def test_even_an_untrained_network_keeps_what_is_far_over_the_noise(rng):
    phase = rng.normal(0, 0.3, (64, 64)).astype(np.float32)
    bank = WpdNet.encode(phase, PhaseNoise(np.full_like(phase, 0.003**2)))
    with torch.no_grad():
        outputs = WPDNet(PRESETS["wpdnet-fast"])(torch.from_numpy(bank.inputs)[None])[0]
    assert np.std(bank.apply(outputs.numpy())[0] - phase) < 0.001
