"""Each graph against its CPU kernel, and the whole pipeline through the graphs."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import ROOT, bump, real_frame, real_path, rms

from fringeline import Pipeline
from fringeline.common.angles import wrap
from fringeline.engine import dense, select
from fringeline.engine.base import Unavailable, probe_error
from fringeline.engine.dense import DenseEngine
from fringeline.engine.families import WpdNet
from fringeline.engine.graphs.builder import Graph
from fringeline.engine.graphs.grids import rounded
from fringeline.engine.model import load_model, shipped_models
from fringeline.engine.pytorch.devices import TorchCpu
from fringeline.engine.pytorch.interpreter import Interpreter
from fringeline.pipeline.mode import simulated_frames
from fringeline.preprocess.holography.aperture import Sideband
from fringeline.preprocess.holography.demodulate import Demodulator
from fringeline.preprocess.holography.filter_bank import FilterBank
from fringeline.preprocess.holography.phase_noise import PhaseNoise
from fringeline.preprocess.oct.calibration import Calibration
from fringeline.preprocess.oct.reconstruct import Reconstructor, Transform
from fringeline.simulate.holograms import hologram
from fringeline.simulate.phase_mix import broad_sample
from fringeline.train.presets import make_task

FORMAT_1 = str(ROOT / "tests" / "data" / "wpdnet-format-1.onnx")


def on_graphs(model, precision=None):
    return DenseEngine(model, TorchCpu(), precision or "fp32")


@pytest.fixture(scope="module")
def engine():
    return on_graphs(load_model("wpdnet-fast"))


def noisy_phase(shape, rng):
    """Steep fringes under uneven light and noise, with holes."""
    light = rng.uniform(0.3, 1.7, shape).astype(np.float32)
    wrapped = wrap(bump(shape, 9, 0.2) + 0.9 * np.arange(shape[1]) + rng.normal(0, 0.3 / light))
    holes = (rng.random(shape) < 0.03) | (bump(shape, 1, 0.15, (0.8, 0.2)) > 0.5)
    wrapped[holes] = light[holes] = np.nan
    return wrapped, PhaseNoise(np.nan_to_num(0.09 / light**2, nan=1), 1.4, shape[0] % 2 > 0, light)


@given(st.integers(1, 100_000))
def test_a_rounded_side_holds_the_frame_and_wastes_little(side):
    assert side <= rounded(side) <= max(128, side * 4 / 3)
    assert rounded(side) % 32 == 0
    assert len({rounded(n) for n in range(side, 2 * side, side // 20 + 1)}) <= 4


@settings(max_examples=6)
@given(st.integers(1, 160), st.integers(1, 128))
@example(128, 128)
@example(129, 113)
def test_bands_bank_and_network_on_a_rounded_grid_give_what_the_cpu_gives(engine, rows, columns):
    wrapped, noise = noisy_phase((rows, columns), np.random.default_rng([rows, columns]))
    bands = WpdNet.bands(wrapped, noise.light, engine.multiple)
    np.testing.assert_allclose(engine.bands(wrapped, noise.light), bands, atol=2e-4)
    bank = FilterBank(wrapped, bands, noise)
    phase, left = bank.apply(engine.stand_in(bank.inputs))
    own_phase, own_left = engine.filtered(wrapped, noise)
    np.testing.assert_allclose(wrap(own_phase - phase), 0 * phase, atol=2e-4)
    np.testing.assert_allclose(own_left, left, rtol=2e-3)


def test_a_network_whose_output_is_not_finite_gives_nothing(engine, rng):
    wrapped, noise = noisy_phase((20, 30), rng)
    assert engine.filtered(wrapped, PhaseNoise(noise.variance, np.inf)) is None


def test_training_sees_the_bank_that_the_pipeline_makes(rng):
    task, samples = make_task("wpdnet-fast"), [broad_sample(rng, 40) for _ in range(6)]
    inputs, _, _, _, filters, _, harmonic = task.prepare(task._stack(samples))
    for n, sample in enumerate(samples):
        bank = WpdNet.encode(sample.noisy, sample.noise)
        np.testing.assert_allclose(inputs[n], bank.inputs, atol=5e-3)
        np.testing.assert_allclose(filters[n], bank.filters(), atol=2e-4)
        np.testing.assert_allclose(harmonic[n, 0], bank.variance, rtol=1e-4)


@pytest.mark.parametrize(
    ("shape", "sideband", "dtype"),
    [
        ((16, 17), Sideband((0.25, 0.25), 0.1), np.uint8),
        ((211, 397), Sideband((0.02, -0.3), 0.1), np.uint16),  # the edges leak into the band
        ((419, 256), Sideband((-0.31, 0.26), 0.17), np.float32),
    ],
)
def test_demodulation_gives_what_the_cpu_gives(shape, sideband, dtype, engine, rng):
    light = hologram(bump(shape), sideband.carrier, rng=rng, noise=0.1) + bump(shape, 1, 0.6)
    frame = (light * (40 if dtype == np.uint8 else 11_000)).clip(0).astype(dtype)
    demodulate = Demodulator(shape, sideband)
    own, other = demodulate(frame, engine.demodulate), demodulate(frame)
    np.testing.assert_allclose(own.field, other.field, atol=2e-5 * np.abs(other.field).max())
    for name in ("noise", "variance", "rim", "offset"):
        np.testing.assert_allclose(getattr(own, name), getattr(other, name), rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "<i2", "i4", "f4"])
def test_reconstruction_gives_what_the_cpu_gives(dtype, engine, rng):
    counts = simulated_frames("spectra", (37, 250), 1)[0] + rng.normal(0, 30, 250)
    low, high = (0, 255) if dtype == "u1" else (0, 65535) if "u" in dtype else (-32768, 32767)
    spectra = np.interp(counts, (counts.min(), counts.max()), (low, high)).astype(dtype)
    if dtype == "f4":
        spectra[5, 9] = np.nan
    calibration = Calibration(format=2, dispersion_polynomial=[0, -9, 9])
    reconstruct = Reconstructor(250, calibration, None, Transform("tukey", 2, (7, 200)))
    for sign in (1, -1):
        other = reconstruct(spectra.astype(np.float32), sign, True, True)
        own = reconstruct(spectra, sign, True, True, partial(engine.reconstruct, reconstruct))
        np.testing.assert_allclose(own.decibels, other.decibels, atol=0.1)
        np.testing.assert_allclose(own.field, other.field, atol=1e-6 * (high - low))


@pytest.mark.parametrize("name", [*shipped_models(), FORMAT_1])
def test_pytorch_runs_the_graph_of_every_network(name):
    model = load_model(name)
    assert probe_error(on_graphs(model), model) < model.card.tolerance / 100


def test_an_operator_that_pytorch_is_not_told_of_is_named():
    graph = Graph("a test")
    with pytest.raises(Unavailable, match="cannot run Erf in a test"):
        Interpreter(graph.give(y=graph.input("x", (1,)).each("Erf")))


def both_ways(monkeypatch, mode, frames, **chosen):
    """Gives the last result through the graphs, with the network in fp16, and on the CPU."""
    monkeypatch.setitem(select.OPENERS, select.TORCH_CPU, lambda model, _: on_graphs(model, "fp16"))
    monkeypatch.setattr(select, "require_torch_cuda", select._start_torch_cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    results = []
    for backend in ("torch", "cpu"):
        with Pipeline(mode, backend=backend, precision="fp32", **chosen) as pipeline:
            results.append(list(pipeline.map(frames))[-1])
    assert results[0].flags == results[1].flags
    return results


def assert_same_phase(own, other):
    for name in ("wrapped", "denoised", "uncertainty"):
        assert (np.isnan(own[name]) == np.isnan(other[name])).all()
        miss = np.abs(np.nan_to_num(wrap(own[name] - other[name])))
        assert np.quantile(miss, 0.999) < 0.01
        assert rms(miss) < 0.002
    sure = other["confidence"] > 0.5
    assert rms((own["unwrapped"] - other["unwrapped"])[sure]) < 0.01


def assert_same_scan(own, other):
    for name in ("bscan", "cleaned", "denoised"):
        miss = np.abs(own[name] - other[name])
        assert np.quantile(miss, 0.999) < 0.1
        assert rms(miss) < 0.02


@pytest.mark.parametrize(
    ("mode", "shape", "chosen"),
    [
        ("holo", (301, 402), {"reference": "first"}),
        ("phase", (70, 99), {"denoise": FORMAT_1}),
        ("phase", (32, 40), {"denoise": "wpdnet-paper"}),
        ("spectra", (90, 256), {"repeats": 2}),
    ],
)
def test_the_pipeline_agrees_on_simulated_frames(mode, shape, chosen, monkeypatch):
    results = both_ways(monkeypatch, mode, simulated_frames(mode, shape, 2), **chosen)
    (assert_same_scan if mode == "spectra" else assert_same_phase)(*results)


@pytest.mark.parametrize("name", ["hologram_cell_curved_bg.jpg", "tissue_paper_oa.tif"])
def test_the_pipeline_agrees_on_real_holograms(name, monkeypatch):
    assert_same_phase(*both_ways(monkeypatch, "holo", [real_frame(f"holo/{name}")]))


def test_the_pipeline_agrees_on_real_spectra(monkeypatch):
    spectra = np.load(real_path("oct/spectra/volume.npz"))["spectra"].reshape(-1, 1024)[:200]
    calibration = real_path("oct/spectra/calib.json")
    assert_same_scan(*both_ways(monkeypatch, "spectra", [spectra], calibration=calibration))


@pytest.mark.parametrize("mode", ["holo", "spectra"])
def test_what_is_too_large_for_one_graph_is_left_to_the_cpu_and_to_tiles(mode, monkeypatch):
    monkeypatch.setattr(dense, "_MOST_IN_A_MATRIX", 100)
    monkeypatch.setattr(dense, "TILE_PIXELS", 100)
    own, other = both_ways(monkeypatch, mode, simulated_frames(mode, (160, 256), 1))
    first = "wrapped" if mode == "holo" else "bscan"
    np.testing.assert_array_equal(own[first], other[first])
    (assert_same_phase if mode == "holo" else assert_same_scan)(own, other)
