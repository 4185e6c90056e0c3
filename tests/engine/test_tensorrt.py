import inspect
import json
import logging
import os
import signal
import sys

import gpu_doubles
import numpy as np
import pytest
from support import cli, rms

from fringeline import Pipeline
from fringeline.engine import nvidia, plans, select, trt, trt_build
from fringeline.engine.base import Unavailable
from fringeline.engine.model import load_model, shipped_models
from fringeline.engine.select import OPENERS, open_engine

MODEL = load_model("wpdnet-fast")
PHASE = np.random.default_rng(0).normal(0, 0.5, (40, 50))


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    machine = gpu_doubles.Machine(MODEL)
    machine.built = []

    def build(module, model, shape, precision, capability):
        machine.capability = capability
        machine.built.append(shape)
        return json.dumps(shape).encode()

    # First, since torch imports cuda-bindings and must get the real one.
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setitem(sys.modules, "pycuda.driver", gpu_doubles.pycuda(machine))
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", gpu_doubles.cuda_bindings(machine))
    monkeypatch.setitem(sys.modules, "tensorrt", gpu_doubles.tensorrt(machine))
    monkeypatch.setattr(nvidia, "find_gpu", lambda: nvidia.Gpu("Pretend", "9.0", 13000))
    monkeypatch.setattr(select, "try_out", lambda *_: None)  # a child would not have the doubles
    monkeypatch.setattr(plans, "default_folder", lambda: tmp_path / "plans")
    monkeypatch.setattr(trt, "build_plan", build)
    yield machine
    assert (machine.memory, machine.pinned, machine.graphs) == ({}, set(), {})
    assert (machine.depth, machine.capture) == (0, None)


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
@pytest.mark.parametrize("name", shipped_models())
def test_the_real_builder_takes_every_shipped_model(name, precision):
    real, model = pytest.importorskip("tensorrt_rtx"), load_model(name)
    shape = (1, model.card.channels, 192, 320)
    assert len(trt_build.build_plan(real, model, shape, precision)) > 100_000


@pytest.mark.parametrize("name", shipped_models())
def test_the_real_builder_is_asked_for_an_rtx_20_card(name, monkeypatch):
    real, model, asked = pytest.importorskip("tensorrt_rtx"), load_model(name), []
    build = real.Builder.build_serialized_network

    def spy(builder, network, config):
        asked.extend(map(config.get_compute_capability, range(config.num_compute_capabilities)))
        return build(builder, network, config)

    monkeypatch.setattr(real.Builder, "build_serialized_network", spy)
    assert trt_build.build_plan(real, model, (1, model.card.channels, 64, 64), "fp16", "7.5")
    assert asked == [real.ComputeCapability.SM75]


def test_a_plan_is_built_for_the_card_that_is_there(gpu, monkeypatch):
    monkeypatch.setattr(nvidia, "find_gpu", lambda: nvidia.Gpu("RTX 2080", "7.5", 13000))
    open_engine(MODEL, "tensorrt").close()
    assert gpu.capability == "7.5"


def test_ctrl_c_inside_the_real_builder_ends_it_and_leaves_no_plan(gpu, monkeypatch, tmp_path):
    real, plans_made = pytest.importorskip("tensorrt_rtx"), []
    build = real.Builder.build_serialized_network

    def interrupted(*arguments):
        # The handler runs inside the logger, as it does when the key is pressed during a build.
        with monkeypatch.context() as patch:
            patch.setattr(trt_build.log, "debug", lambda *_: signal.raise_signal(signal.SIGINT))
            plans_made.append(build(*arguments))
        return plans_made[-1]

    monkeypatch.setattr(real.Builder, "build_serialized_network", interrupted)
    monkeypatch.setattr(trt, "build_plan", lambda _, *rest: trt_build.build_plan(real, *rest))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs have none
    try:
        with pytest.raises(KeyboardInterrupt):
            open_engine(MODEL)
    finally:
        left = signal.signal(signal.SIGINT, before)
    assert plans_made == [None]
    assert not (tmp_path / "plans").exists()
    assert left is signal.default_int_handler


def test_with_no_folder_for_plans_the_engine_still_runs(gpu, monkeypatch, tmp_path, caplog):
    (tmp_path / "file").touch()
    for folder in (tmp_path / "file" / "plans", None):
        monkeypatch.setattr(plans, "default_folder", lambda folder=folder: folder)
        open_engine(MODEL, "tensorrt").close()
    assert caplog.text.count("plan is not cached") == 2


def test_the_real_builders_refusal_is_passed_on():
    with pytest.raises(Unavailable, match=r"cannot (read|build) wpdnet-fast"):
        trt_build.build_plan(pytest.importorskip("tensorrt_rtx"), MODEL, (1, 3, 64, 64), "fp16")


@pytest.mark.parametrize(
    ("double", "library"),
    [
        (gpu_doubles.tensorrt, "tensorrt_lean"),
        (gpu_doubles.tensorrt, "tensorrt_rtx"),
        (gpu_doubles.cuda_bindings, "cuda.bindings.driver"),
        (gpu_doubles.pycuda, "pycuda.driver"),
    ],
)
def test_the_doubles_have_only_what_the_real_libraries_have(double, library):
    real = pytest.importorskip(library, exc_type=ImportError)
    for name, member in vars(double(gpu_doubles.Machine(MODEL))).items():
        if name.startswith("_"):
            continue
        twin = getattr(real, name)
        if name.startswith("cu"):
            assert len(inspect.signature(member).parameters) == len(
                inspect.signature(twin).parameters
            )
        if inspect.isclass(member) and inspect.isclass(twin) and member.__module__ == "gpu_doubles":
            assert {key for key in vars(member) if key[0] != "_"} <= set(dir(twin))


def test_auto_takes_tensorrt_and_each_frame_costs_two_copies_and_no_allocation(gpu):
    with Pipeline("phase") as pipeline:
        assert pipeline.describe()["backend"] == "tensorrt"
        pipeline(-PHASE)
        allocations, copies = gpu.allocations, gpu.copies
        denoised = pipeline(PHASE)["denoised"]
        assert (gpu.allocations, gpu.copies) == (allocations, copies + 2)
        for side in range(64, 160, 16):
            pipeline(np.zeros((side, 16)))
        assert len(gpu.pinned) <= 6
    pipeline.close()
    reference = Pipeline("phase", backend="cpu", precision="fp32")(PHASE)["denoised"]
    np.testing.assert_allclose(denoised, reference, atol=1e-5)


@pytest.mark.parametrize(
    "call",
    [
        *("mem_alloc", "deserialize_cuda_engine", "create_execution_context", "set_tensor_address"),
        *("execute_async_v3", "cuStreamBeginCapture", "cuGraphInstantiate", "cuGraphLaunch"),
    ],
)
def test_a_failing_call_is_an_error_by_name_and_a_step_down_for_auto(call, gpu, caplog):
    gpu.failing.add(call)
    with pytest.raises(Unavailable, match="failed"):
        open_engine(MODEL, "tensorrt")
    gpu.queue.clear()
    with caplog.at_level(logging.INFO):
        assert open_engine(MODEL).backend == "cpu"
    assert "runs on cpu" in caplog.text
    assert "failed" in caplog.text


@pytest.mark.parametrize("fault", [0.05, np.nan])
def test_an_engine_that_disagrees_is_not_used(fault, gpu):
    right = gpu.network
    gpu.network = lambda batch: right(batch) + fault
    with pytest.raises(Unavailable, match="misses the fp32 reference"):
        open_engine(MODEL, "tensorrt")
    assert open_engine(MODEL).backend == "cpu"


def test_a_non_finite_output_is_flagged_and_withheld(gpu):
    with Pipeline("phase") as pipeline:
        right = gpu.network
        gpu.network = lambda batch: np.where(right(batch) > 0.5, np.inf, 0)
        result = pipeline(PHASE)
    assert result.flags == {"non_finite"}
    assert np.isnan(result["unwrapped"]).all()
    assert not result["confidence"].any()


def test_plans_are_reused_only_when_everything_matches(gpu, monkeypatch, tmp_path):
    def builds(model=MODEL, precision=None):
        before = len(gpu.built)
        open_engine(model, "tensorrt", precision).close()
        return len(gpu.built) - before

    assert [builds(), builds()] == [1, 0]
    (path,) = (tmp_path / "plans").iterdir()
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    for spoil in (
        lambda: path.write_bytes(path.read_bytes()[:-1]),
        lambda: plans.PlanCache().store(path.stem, b"from another version"),
        lambda: path.chmod(0o666),
    ):
        spoil()
        assert [builds(), builds()] == [1, 0]
    assert builds(precision="fp32") == 1
    assert builds(type(MODEL)(**vars(MODEL) | {"sha256": "retrained"})) == 1
    monkeypatch.setattr(sys.modules["tensorrt"], "__version__", "11.1")
    assert builds() == 1
    monkeypatch.setattr(nvidia, "find_gpu", lambda: nvidia.Gpu("Another", "8.9", 13000))
    assert builds() == 1
    path.parent.chmod(0o777)
    assert [builds(), builds()] == [1, 1]


def test_without_a_gpu_tensorrt_says_so_and_the_doctor_checks_the_rest():
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    refused = cli("demo", "--headless", "--backend", "tensorrt", env=hidden)
    assert refused.returncode == 1
    assert "NVIDIA GPU was found" in refused.stderr
    done = cli("doctor", env=hidden)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("unavailable: No") == 2
    assert done.stdout.count(" agrees ") == 2 * len(shipped_models())


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp16", "fp32"])
@pytest.mark.parametrize("backend", ["tensorrt", "torch on CUDA"])
@pytest.mark.parametrize("name", shipped_models())
def test_a_real_gpu_agrees_frame_after_frame(name, backend, precision):
    pytest.importorskip("pycuda" if backend == "tensorrt" else "torch")
    model = load_model(name)
    engine, reference = OPENERS[backend](model, precision), OPENERS["torch on the CPU"](model, None)
    given = model.probe()[0]
    for batch in (given, given[..., ::-1].copy(), np.tile(given, 2), given):
        assert rms(engine.run(batch) - reference.run(batch)) < model.card.tolerance
    engine.close()
