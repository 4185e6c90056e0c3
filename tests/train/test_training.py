import json
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import ROOT, cli

from fringeline import FringelineError, Pipeline
from fringeline.engine.model import load_model
from fringeline.engine.select import graphs_on_cpu
from fringeline.networks import wpdnet_blind
from fringeline.networks.wpdnet import PRESETS
from fringeline.networks.wpdnet_blind import BlindWPDNet
from fringeline.simulate.phase_mix import paper_sample
from fringeline.train import checkpoint
from fringeline.train.export import export
from fringeline.train.loop import Budget, fit
from fringeline.train.losses import circular_ssim, hybrid_loss
from fringeline.train.phase_recipes import BROAD
from fringeline.train.presets import make_task
from fringeline.train.told_task import ToldTask
from fringeline.train.user_data import load_scans


def small_task():
    torch.manual_seed(0)
    return ToldTask(
        PRESETS["wpdnet-fast"],
        replace(BROAD, samples=paper_sample, batches=((4, 32),), test_frames=2),
    )


def test_the_hybrid_loss_moves_from_mse_to_ssim_and_ignores_the_seam():
    truth = torch.linspace(-3, 3, 1024).reshape(1, 1, 32, 32)
    assert hybrid_loss(truth + 2 * np.pi, truth, 0.5).item() == pytest.approx(0, abs=1e-4)
    assert hybrid_loss(truth + 0.1, truth, 0).item() == pytest.approx(0.01, rel=0.01)
    noisy = truth + 0.3 * torch.randn(truth.shape, generator=torch.Generator().manual_seed(0))
    assert hybrid_loss(noisy, truth, 1) == 1 - circular_ssim(noisy, truth) > 0.1


def test_training_learns_and_an_interrupted_run_ends_with_the_same_weights(tmp_path):
    def interrupt(progress, history):
        if history.step == 21:
            raise KeyboardInterrupt

    whole, resumed, path = small_task(), small_task(), tmp_path / "run.checkpoint"
    history = fit(whole, Budget(steps=50))
    assert history.best < 0.85 * history.points[0][2]
    with pytest.raises(KeyboardInterrupt):
        fit(small_task(), Budget(steps=50), 0, path, interrupt)
    with pytest.raises(FringelineError, match="another run"):
        fit(small_task(), Budget(steps=50), 1, path)
    fit(resumed, Budget(steps=50), 0, path)
    torch.testing.assert_close(resumed.network.state_dict(), whole.network.state_dict())


def test_train_writes_a_model_that_the_pipeline_runs(tmp_path, rng):
    done = cli(
        "train",
        "wpdnet-fast",
        "-o",
        "mine.onnx",
        "--minutes",
        0.02,
        "--start",
        "wpdnet-fast",
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["steps"] >= 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine.curves.png", "mine.onnx"]
    noisy = rng.normal(0, 0.3, (37, 51))
    assert Pipeline("phase", denoise=tmp_path / "mine.onnx")(noisy)["denoised"].std() < 0.1


@pytest.mark.parametrize("network", ["wpdnet-fast", "pix2pix"])
def test_a_users_pairs_are_trained_on_and_some_are_kept_out(network, tmp_path, rng):
    clean = np.ones((3, 130, 140)) * np.array([0.1, 0.2, 0.3])[:, None, None]
    np.savez(
        tmp_path / "pairs.npz", noisy=clean + rng.normal(0, 0.3, clean.shape), clean=clean, sigma=4
    )
    task = make_task(network, "broad", [tmp_path / "pairs.npz"])

    def levels(batch):
        truth = batch[2] if network == "wpdnet-fast" else batch[1]
        return set(truth.abs().mul(10).round().unique().tolist()) - {0}

    assert (levels(task.batch(rng, 0)), levels(task.validation()[0])) == ({2, 3}, {1})
    assert fit(task, Budget(steps=2)).step == 2


def test_pairs_that_do_not_match_are_named(tmp_path):
    np.savez(tmp_path / "pairs.npz", noisy=np.zeros((2, 9, 9)), clean=np.zeros((3, 9, 9)))
    with pytest.raises(FringelineError, match="noisy is"):
        make_task("wpdnet-fast", "broad", [tmp_path / "pairs.npz"])


def test_a_model_of_format_1_is_trained_on_in_its_own_form(tmp_path, rng):
    task = make_task("wpdnet-fast", start=str(ROOT / "tests" / "data" / "wpdnet-format-1.onnx"))
    task.recipe = replace(task.recipe, batches=((2, 32),), test_frames=1)
    fit(task, Budget(steps=1))
    export(task, tmp_path / "mine.onnx", {})
    assert load_model(tmp_path / "mine.onnx").card.format == 1
    noisy = rng.normal(0, 0.3, (37, 51))
    assert Pipeline("phase", denoise=tmp_path / "mine.onnx")(noisy)["denoised"].std() < 0.1


def test_a_checkpoint_of_format_1_is_resumed_in_its_own_form(tmp_path):
    identity = (
        "WPDNetConfig(channels=32, growth=16, layers=(2, 3, 2), scales=(2, 4, 2), unshuffle=4,"
        " batch_norm=False, attention=True, fusion=True), seed 0, muon. Simulated only: planes."
        " Started from `fringeline train wpdnet-fast -o first.onnx` (13000 steps, 25 minutes)."
    )
    stored, path = BlindWPDNet(wpdnet_blind.PRESETS["wpdnet-fast"]), tmp_path / "m.checkpoint"
    history = checkpoint.History(identity, 9, 1.0, [(9, 0.0, 0.0)])
    checkpoint.save(path, history, stored, deepcopy(stored.state_dict()), [])
    task = make_task("wpdnet-fast", start="wpdnet-fast", resumed=path)
    task.recipe = replace(task.recipe, batches=((2, 32),), test_frames=1)
    with pytest.raises(FringelineError, match="another run"):
        fit(task, Budget(steps=10), 1, path)
    assert fit(task, Budget(steps=10), 0, path).step == 10
    torch.testing.assert_close(task.network.state_dict(), stored.state_dict())


@pytest.mark.parametrize(("recipe", "optimiser"), [("broad", "muon"), ("paper", "adam")])
def test_a_fen2n_checkpoint_of_format_1_is_resumed(recipe, optimiser, tmp_path, rng):
    np.save(scans := tmp_path / "scans.npy", np.log(rng.exponential(size=(128, 300))))
    identity = (
        "FEN2NConfig(widths=(16, 32, 32, 32), cell=4, branch=8, enhanced=(2,), wspm=True), seed 0,"
        f" {optimiser}. {load_scans([scans], None)[1]}, without truth, by neighbour sub-sampling at"
        " (3, 4) px (speckle correlation 0.68 axial, 0.45 lateral)."
    )
    stored, path = make_task("fen2n-fast").network, tmp_path / "m.checkpoint"
    history = checkpoint.History(identity, 9, 1.0, [(9, 0.0, 0.0)])
    checkpoint.save(path, history, stored, deepcopy(stored.state_dict()), [])
    task = make_task("fen2n-fast", recipe, [scans], resumed=path)
    assert fit(task, Budget(steps=10), 0, path).step == 10
    torch.testing.assert_close(task.network.state_dict(), stored.state_dict())


def test_the_papers_pix2pix_reads_the_raw_frame_and_runs_in_the_pipeline(tmp_path, rng):
    task = make_task("pix2pix", "paper")
    task.batch_size = task.validation_batches = 1
    frame, truth = task.batch(rng, 0)
    assert frame.shape == truth.shape == (1, 1, 512, 512)
    assert truth.abs().max() == pytest.approx(np.pi)
    fit(task, Budget(steps=2))
    export(task, tmp_path / "paper.onnx", {})
    graphs_on_cpu(load_model(tmp_path / "paper.onnx")).close()  # as PyTorch on CUDA would run it
    settings = {"unwrap": "pix2pix", "denoise": tmp_path / "paper.onnx", "precision": "fp32"}
    results = [Pipeline("phase", speckle_sigma=s, **settings)(frame[0, 0].numpy()) for s in (3, 9)]
    for result in results:
        np.testing.assert_allclose(
            result["unwrapped"], task.network(frame)[0, 0].detach(), atol=1e-3
        )
        assert "unexplained" in result.flags
