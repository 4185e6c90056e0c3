"""CPU runtimes widen fp16 and hide its overflows, so the graphs are evaluated node by node here."""

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from support import rms
from torch.nn import functional

from fringeline.engine.cpu import CpuEngine
from fringeline.engine.families import Fen2n, WpdNet
from fringeline.engine.graphs import networks
from fringeline.engine.model import load_model, shipped_models
from fringeline.engine.pytorch.interpreter import Interpreter
from fringeline.pipeline.mode import simulated_frames
from fringeline.preprocess.holography.blind_noise import estimate_noise
from fringeline.preprocess.oct.form import ScanForm, measure_form
from fringeline.simulate.dosimeter import unseen_frame
from fringeline.unwrap.speckle_cells import speckle_cells


def rounded(function, x, *others, **keywords):
    """As tensor cores do: sum in fp32, and store in the input's type."""
    tensors = (None if a is None else torch.tensor(a).float() for a in (x, *others))
    return (function(*tensors, **keywords).numpy().astype(x.dtype),)


class Conv(OpRun):
    def _run(self, x, weight, bias=None, *, strides, pads, dilations, group, **rest):
        settings = {"stride": strides, "padding": pads[:2], "dilation": dilations, "groups": group}
        return rounded(functional.conv2d, x, weight, bias, **settings)


class Resize(OpRun):
    def _run(self, x, roi, scales, **rest):
        return rounded(functional.interpolate, x, scale_factor=float(scales[-1]), mode="bilinear")


class AveragePool(OpRun):
    def _run(self, x, *, kernel_shape, **rest):
        return rounded(functional.avg_pool2d, x, kernel_size=kernel_shape)


class ReduceMean(OpRun):
    def _run(self, x, axes, **rest):
        return (x.sum(tuple(axes), x.dtype, keepdims=True) / x[0, 0].size,)


def in_half(model, batch):
    graph = networks.network_graph(model, "fp16", batch.shape).to_onnx()
    onnx.checker.check_model(graph, full_check=True)
    evaluator = ReferenceEvaluator(graph, new_ops=[Conv, Resize, AveragePool, ReduceMean])
    with np.errstate(all="ignore"):
        values = evaluator.run(None, {"input": batch}, intermediate=True)
    assert {values[n.output[0]].dtype for n in graph.graph.node if n.op_type == "Conv"} == {
        np.dtype("f2")
    }
    return values["output"]


def prepared(model, kind, side=64):
    """The network's input, and the error allowed in its output."""
    if model.card.family == "pix2pix":
        frame = {"usual": unseen_frame(0, 20)[0], "saturated": np.full((512, 512), np.pi)}.get(
            kind, np.zeros((512, 512))
        )
        frame[20, 30] = np.pi if kind == "hot pixel" else frame[20, 30]
        return speckle_cells(frame, 20)[None], 0.01
    mode, full = ("oct", 255) if model.card.family == "fen2n" else ("phase", np.pi)
    frame = simulated_frames(mode, (side, side), 1)[0].astype(np.float32)
    if kind != "usual":
        frame = {"black": 0 * frame, "saturated": 0 * frame + full, "hot pixel": 0 * frame}[kind]
        frame[20, 30] = full if kind == "hot pixel" else frame[0, 0]
    if model.card.config.get("form") == "paper":
        return WpdNet.encode_image(frame)[None], 0.01
    if mode == "phase" and model.card.format == 1:
        return WpdNet.encode_bands(frame)[None], 0.01
    if mode == "phase":
        noise = estimate_noise(frame, WpdNet.bands(frame, None))
        return WpdNet.encode(frame, noise).inputs[None], 0.01
    # The other kinds have no speckle, and so are given a unit of one grey level.
    form = measure_form(frame) if kind == "usual" else ScanForm()
    return Fen2n.encode(form.level(frame), form, paper=True)[None], 0.5 / form.speckle


@pytest.mark.parametrize("kind", ["usual", "black", "saturated", "hot pixel"])
@pytest.mark.parametrize("name", shipped_models())
def test_fp16_agrees_with_fp32(name, kind):
    model = load_model(name)
    batch, allowed = prepared(model, kind)
    expected = CpuEngine(model, "fp32").run(batch)
    assert rms(in_half(model, batch) - expected) < allowed


@pytest.mark.parametrize("name", [name for name in shipped_models() if name.endswith("fast")])
def test_the_half_precision_graph_that_torch_runs_on_cuda_agrees(name):
    model = load_model(name)
    given, expected = model.probe()
    run = Interpreter(networks.network_graph(model, "fp16", given.shape))
    output = run(input=torch.tensor(given))["output"].numpy()
    assert rms(output - expected) < model.card.tolerance


def test_global_pooling_would_overflow_if_it_were_not_kept_in_fp32(monkeypatch):
    model = load_model("wpdnet-fast")
    batch = prepared(model, "usual", side=2304)[0][..., :256, :]
    batch[:, :15] = 4  # the power of detail that is far over the noise
    assert np.isfinite(in_half(model, batch)).all()
    monkeypatch.setattr(networks, "_NEEDS_RANGE", ())
    assert not np.isfinite(in_half(model, batch)).all()
