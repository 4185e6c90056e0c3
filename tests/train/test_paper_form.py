from dataclasses import replace

import numpy as np
import pytest
import torch

from fringeline import FringelineError, Pipeline
from fringeline.common.angles import wrap
from fringeline.engine import trt_build
from fringeline.engine.families import WpdNet
from fringeline.engine.graphs.networks import network_graph
from fringeline.engine.model import load_model
from fringeline.engine.pytorch import ModuleRunner
from fringeline.networks.wpdnet_paper import PRESETS, PaperWPDNet
from fringeline.preprocess.holography.phase_noise import PhaseNoise
from fringeline.train import paper_task
from fringeline.train.export import export
from fringeline.train.loop import Budget, fit
from fringeline.train.losses import image_hybrid_loss, image_ssim
from fringeline.train.paper_task import PAPER, PaperTask
from fringeline.train.presets import make_task, start_from

TINY = replace(PRESETS["wpdnet-paper"], channels=8, growth=4, layers=(2,), scales=(1,))
QUICK = replace(PAPER, batches=((4, 24),), schedule=replace(PAPER.schedule, learning_rate=0.01))


def tiny_task(recipe=QUICK, **switches):
    torch.manual_seed(0)
    return PaperTask(replace(TINY, **switches), recipe)


def through_a_gain(gain, phase):
    module = torch.nn.Conv2d(1, 1, 1, bias=False)
    module.multiple, module.config, module.weight.data[:] = 1, TINY, gain
    noise = PhaseNoise(np.ones_like(phase))
    return WpdNet.apply(ModuleRunner(module), phase, noise).phase


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    task, path = tiny_task(), tmp_path_factory.mktemp("paper") / "tiny.onnx"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paper_task, "_VALIDATION_FRAMES", 1)
        history = fit(task, Budget(steps=20))
    export(task, path, {})
    return task, path, history


def test_the_preset_has_the_papers_size_and_schedule():
    task = make_task("wpdnet-paper")
    count = sum(value.numel() for value in task.network.parameters())
    assert count == pytest.approx(859_000, rel=0.03)
    attention = task.network.blocks[0].attention
    assert {type(attention.channel[-1]), type(attention.spatial[-1])} == {torch.nn.BatchNorm2d}
    rates = [task.schedule.learning_rate * task.schedule.factor(0, p) for p in (0, 0.3, 0.6, 0.9)]
    assert rates == pytest.approx([1e-4, 5e-5, 2.5e-5, 1.25e-5])


def test_the_loss_is_taken_on_the_image_and_moves_to_ssim(rng):
    reference = pytest.importorskip("skimage.metrics").structural_similarity
    truth = np.linspace(0, 1, 1200).reshape(30, 40)
    image = truth + rng.normal(0, 0.05, truth.shape)
    ssim = reference(image, truth, data_range=1, gaussian_weights=True, use_sample_covariance=False)
    a, b = (torch.from_numpy(x)[None, None] for x in (image, truth))
    assert image_ssim(a, b).item() == pytest.approx(ssim)
    loss = image_hybrid_loss((a - 0.5) * 2 * np.pi, (b - 0.5) * 2 * np.pi, 0.25).item()
    assert loss == pytest.approx(0.75 * np.mean((image - truth) ** 2) + 0.25 * (1 - ssim))
    assert image_hybrid_loss(b + 2 * np.pi, b, 0).item() == pytest.approx(1)


def test_it_learns_the_wrapped_truth(trained, rng):
    task, _, history = trained
    assert history.best < 0.8 * history.points[0][2]
    assert task.batch(rng, 0)[2].abs().max() <= np.float32(np.pi)


@pytest.mark.parametrize("switches", [{"fusion": False}, {"attention": False}])
def test_each_ablation_drops_weights_and_trains_the_rest(switches, rng):
    task = tiny_task(replace(QUICK, final_alpha=0), **switches)
    task.loss(task.batch(rng, 0), 0.9).backward()
    gradients = [value.grad for value in task.network.parameters()]
    assert len(gradients) < len(list(PaperWPDNet(TINY).parameters()))
    assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_the_file_denoises_as_the_module_did_and_keeps_holes(trained, backend, rng):
    task, path, _ = trained
    noisy = wrap(rng.normal(1, 0.5, (37, 51)))
    noisy[5:9, 20:30] = np.nan
    with Pipeline("phase", denoise=path, backend=backend, precision="fp32") as pipeline:
        result = pipeline(noisy)
    denoised = result["denoised"]
    for name in ("denoised", "uncertainty"):
        np.testing.assert_array_equal(np.isnan(result[name]), np.isnan(noisy))
    np.testing.assert_allclose(denoised, task.denoise(noisy), atol=1e-3)


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (650, 700)])
def test_any_frame_comes_back_in_place_through_tiles(shape, rng):
    phase = rng.uniform(0, 6, shape).astype(np.float32)
    phase[0, 0] = np.inf
    expected = np.where(np.isfinite(phase), wrap(phase), np.nan)
    np.testing.assert_allclose(through_a_gain(1, phase), expected, atol=1e-6)


def test_an_overshoot_stays_on_its_side_of_the_seam():
    denoised = through_a_gain(2, np.float32([[3, -3]]))
    np.testing.assert_allclose(wrap(denoised), [[np.pi, -np.pi]], atol=1e-4)


def test_training_goes_on_from_a_file_of_the_same_form_only(trained):
    task, path, _ = trained
    again, probe = tiny_task(), task.probe()
    start_from(again, load_model(path))
    torch.testing.assert_close(again.network(probe), task.network(probe), atol=1e-3, rtol=0)
    with pytest.raises(FringelineError, match="another preset"):
        start_from(tiny_task(), load_model("wpdnet-fast"))


def test_the_real_builder_takes_it(trained):
    real, model = pytest.importorskip("tensorrt_rtx"), load_model(trained[1])
    assert (model.card.format, model.card.channels) == (2, 1)
    graph = network_graph(model, "fp16", (1, 1, 37, 51))
    assert trt_build.build_plan(real, graph.name, graph.to_onnx().SerializeToString())
