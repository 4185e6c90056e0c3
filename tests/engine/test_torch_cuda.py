"""The CUDA back end of PyTorch on a pretend GPU, whose calls must fit the real signatures.

A capture notes each operator and runs no copy; a replay repeats them on the captured tensors, and
only once its stream is synchronised. So a stale buffer or a missing wait gives a wrong result.
"""

import logging
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import create_autospec

import numpy as np
import pytest
import torch
from support import bump, rms
from torch.utils._python_dispatch import TorchDispatchMode

from fringeline import Pipeline
from fringeline.common.angles import wrap
from fringeline.engine import isolated, nvidia, programs, select
from fringeline.engine.base import Unavailable
from fringeline.engine.model import load_model
from fringeline.engine.programs import SLOTS
from fringeline.engine.pytorch import devices
from fringeline.engine.select import OPENERS, open_engine
from fringeline.simulate.holograms import hologram


class Capture(TorchDispatchMode):
    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        assert operator is not torch.ops.aten._local_scalar_dense.default, "a capture cannot wait"
        copies = operator is torch.ops.aten.copy_.default
        made = arguments[0] if copies else operator(*arguments, **keywords or {})
        self.steps.append((operator, arguments, keywords or {}, made))
        return made


@torch.no_grad()
def repeat(steps):
    for operator, arguments, keywords, made in steps:
        again = operator(*arguments, **keywords)
        if isinstance(made, torch.Tensor) and made.data_ptr() != again.data_ptr():
            made.copy_(again)


@pytest.fixture
def gpu(monkeypatch):
    state = SimpleNamespace(stream=None, graphs=[], full=False)
    real = SimpleNamespace(Stream=torch.cuda.Stream, CUDAGraph=torch.cuda.CUDAGraph)

    def new_stream():
        stream = create_autospec(real.Stream, instance=True)
        stream.queue = []
        stream.synchronize.side_effect = lambda: [
            repeat(stream.queue.pop(0)) for _ in range(len(stream.queue))
        ]
        return stream

    def new_graph():
        graph = create_autospec(real.CUDAGraph, instance=True)
        graph.steps = []
        graph.replay.side_effect = lambda: state.stream.queue.append(graph.steps)
        state.graphs.append(graph)
        return graph

    @contextmanager
    def on_stream(stream):
        state.stream = stream
        yield
        state.stream = None

    def upload(tensor, non_blocking=False):
        if state.full:
            raise torch.OutOfMemoryError("CUDA out of memory.\nTried to allocate 2 GiB.")
        return tensor.clone()

    for name, stand_in in {
        "is_available": lambda: True,
        "get_device_name": lambda: "Pretend",
        "synchronize": lambda: None,
        "empty_cache": lambda: None,
        "Stream": new_stream,
        "CUDAGraph": new_graph,
        "stream": on_stream,
        "graph": lambda graph, stream, capture_error_mode: Capture(graph.steps),
    }.items():
        checked = create_autospec(getattr(torch.cuda, name), side_effect=stand_in)
        monkeypatch.setattr(torch.cuda, name, checked)
    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor, *_, **how: upload(tensor, **how))
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    monkeypatch.setattr(nvidia, "find_gpu", lambda: nvidia.Gpu("Pretend", "9.0", 13000))
    # A child would not have the pretend GPU.
    monkeypatch.setattr(select, "try_out", lambda *_: None)
    monkeypatch.setattr(isolated, "call", lambda subject, function: function())
    return state


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
@pytest.mark.parametrize("name", ["wpdnet-fast", "fen2n-fast", "pix2pix"])
def test_a_replayed_graph_follows_each_new_frame(name, precision, gpu, monkeypatch):
    monkeypatch.setattr(select, "_prove", lambda engine: None)
    model = load_model(name)
    engine = OPENERS["torch on CUDA"](model, precision)
    reference = OPENERS["torch on the CPU"](model, None)
    given = model.probe()[0]
    for batch in (given[..., ::-1].copy(), given):
        assert rms(engine.run(batch) - reference.run(batch)) < model.card.tolerance
    assert len(gpu.graphs) == SLOTS
    engine.close()


def test_replayed_graphs_follow_each_new_frame_and_carrier(gpu, monkeypatch):
    monkeypatch.setattr(programs, "SLOTS", 1)
    monkeypatch.setattr(devices, "_TRIALS", 0)
    on_gpu = Pipeline("holo", backend="torch")
    on_cpu = Pipeline("holo", backend="cpu", precision="fp32")
    captured = len(gpu.graphs)
    for carrier in ((0.12, 0.27), (-0.2, 0.21)):
        light = hologram(bump((250, 301)), carrier, rng=np.random.default_rng(0), noise=0.2)
        for pipeline in (on_gpu, on_cpu):
            pipeline.configure(carrier=carrier, sideband_radius=0.09)
        frame = (900 * light + 900).astype(np.uint16)
        assert np.abs(wrap(on_gpu(frame)["denoised"] - on_cpu(frame)["denoised"])).max() < 0.01
    assert len(gpu.graphs) == captured == 3
    on_gpu.close()


def test_auto_takes_it_without_tensorrt_and_steps_down_when_it_fails(gpu, monkeypatch, caplog):
    def missing(model, precision):
        raise Unavailable("TensorRT is not installed.")

    monkeypatch.setitem(OPENERS, "tensorrt", missing)
    monkeypatch.setattr(select, "_prove", lambda engine: None)
    model = load_model("wpdnet-fast")
    engine = open_engine(model)
    assert (engine.backend, engine.precision) == ("torch", "fp16")
    output = engine.run(np.zeros((1, model.card.channels, 32, 48), np.float32))
    assert output.shape == (1, model.card.outputs, 32, 48)
    gpu.full = True
    with pytest.raises(Unavailable, match=r"failed on the GPU: CUDA out of memory\. See"):
        open_engine(model, "torch")
    with caplog.at_level(logging.INFO):
        assert open_engine(model).backend == "cpu"
    assert "out of memory" in caplog.text
