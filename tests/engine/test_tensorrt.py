import inspect
import logging
import os
import signal
import sys
import threading
from dataclasses import replace

import gpu_doubles
import numpy as np
import pytest
from onnx import numpy_helper
from support import cli, rms, wait_until

from fringeline import Pipeline
from fringeline.common.angles import wrap
from fringeline.engine import nvidia, plans, programs, select, trt, trt_build
from fringeline.engine.base import Unavailable
from fringeline.engine.graphs import phase, transforms
from fringeline.engine.graphs.networks import network_graph
from fringeline.engine.model import load_model, shipped_models
from fringeline.engine.select import OPENERS, open_engine
from fringeline.simulate import streams
from fringeline.simulate.holograms import hologram

MODEL = load_model("wpdnet-fast")
PHASE = np.random.default_rng(0).normal(0, 0.5, (40, 50))
SENSOR = 250, 301  # as the test frame's, so that OpenVINO has no more to compile


def fringes(carrier, seed=0):
    rng = np.random.default_rng(seed)
    light = hologram(np.zeros(SENSOR), carrier=carrier, rng=rng, noise=0.1)
    return (900 * light + 300).astype(np.uint16)


def built(module, graph, capability=None):
    return trt_build.build_plan(module, graph.name, graph.to_onnx().SerializeToString(), capability)


@pytest.fixture
def proving_gpu(monkeypatch, tmp_path):
    machine = gpu_doubles.Machine()
    machine.built, machine.may_build = [], threading.Event()
    machine.may_build.set()

    def build(module, name, graph, capability, stopping):
        wait_until(lambda: machine.may_build.is_set() or stopping())
        machine.capability = capability
        machine.built.append(name)
        if stopping():
            raise Unavailable("The build was stopped.")
        return gpu_doubles.PLAN + graph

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
    assert (+machine.depths, machine.captures) == ({}, {})


@pytest.fixture
def gpu(proving_gpu, monkeypatch):
    """Spares the test frame, which takes longer than most tests."""
    monkeypatch.setattr(select, "_prove", lambda engine: None)
    return proving_gpu


@pytest.mark.parametrize(
    "write",
    [
        lambda: phase.bands_graph((128, 160)),
        lambda: phase.denoising_graph(MODEL, "fp16", (512, 640)),
        lambda: transforms.demodulation_graph((2048, 2448), "u1", (512, 640), 128),
        lambda: transforms.demodulation_graph((251, 301), "u2", (128, 128), 128),
        lambda: transforms.reconstruction_graph((1024, 2048), "i2", 1024, True),
        lambda: transforms.reconstruction_graph((128, 1000), "f4", 512, False),
    ],
    ids=["bands", "denoising", "8 bits", "16 bits", "signed spectra", "float spectra"],
)
def test_the_real_builder_takes_every_dense_graph(write):
    assert built(pytest.importorskip("tensorrt_rtx"), write())


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
@pytest.mark.parametrize("name", shipped_models())
def test_the_real_builder_takes_every_shipped_model(name, precision):
    real, model = pytest.importorskip("tensorrt_rtx"), load_model(name)
    shape = (1, model.card.channels, 192, 320)
    assert len(built(real, network_graph(model, precision, shape))) > 100_000


@pytest.mark.parametrize("name", shipped_models())
def test_the_real_builder_is_asked_for_an_rtx_20_card(name, monkeypatch):
    real, model, asked = pytest.importorskip("tensorrt_rtx"), load_model(name), []
    build = real.Builder.build_serialized_network

    def spy(builder, network, config):
        asked.extend(map(config.get_compute_capability, range(config.num_compute_capabilities)))
        return build(builder, network, config)

    monkeypatch.setattr(real.Builder, "build_serialized_network", spy)
    assert built(real, network_graph(model, "fp16", (1, model.card.channels, 64, 64)), "7.5")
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
    graph = network_graph(MODEL, "fp16", (1, MODEL.card.channels, 64, 64))
    graph.input("input", (1, 3, 64, 64))
    with pytest.raises(Unavailable, match=r"cannot (read|build) wpdnet-fast"):
        built(pytest.importorskip("tensorrt_rtx"), graph)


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
    for name, member in vars(double(gpu_doubles.Machine())).items():
        if name.startswith("_"):
            continue
        twin = getattr(real, name)
        if name.startswith("cu"):
            assert len(inspect.signature(member).parameters) == len(
                inspect.signature(twin).parameters
            )
        if inspect.isclass(member) and inspect.isclass(twin) and member.__module__ == "gpu_doubles":
            assert {key for key in vars(member) if key[0] != "_"} <= set(dir(twin))


def test_a_hologram_goes_up_once_as_bytes_and_a_new_carrier_builds_nothing(proving_gpu):
    gpu, frames = proving_gpu, [fringes((0.12, 0.27), seed) for seed in range(2)]
    with Pipeline("holo", carrier=(0.12, 0.27), sideband_radius=0.09) as pipeline:
        assert pipeline.describe()["backend"] == "tensorrt"
        pipeline(frames[0])
        before, gpu.uploads, gpu.downloads = (gpu.allocations, len(gpu.built)), [], []
        result, steady = pipeline(frames[1]), len(gpu.uploads)
        large = [copy for copy in gpu.uploads + gpu.downloads if np.prod(copy[1]) > 2 * 128 * 128]
        assert large == [(np.uint8, (SENSOR[0], 2 * SENSOR[1]))]
        pipeline.configure(carrier=(-0.2, 0.21), sideband_radius=0.07)
        assert pipeline(fringes((-0.2, 0.21)))["wrapped"][9:-9, 9:-9].std() < 0.1
        assert len(gpu.uploads) > 2 * steady
        assert (gpu.allocations, len(gpu.built)) == before
    pipeline.close()
    on_cpu = Pipeline(
        "holo", carrier=(0.12, 0.27), sideband_radius=0.09, backend="cpu", precision="fp32"
    )
    expected = [on_cpu(frame) for frame in frames][1]
    for name in ("wrapped", "denoised", "uncertainty"):
        assert np.abs(wrap(result[name] - expected[name])).max() < 1e-3


def test_spectra_go_up_once_as_bytes_and_a_new_window_builds_nothing(gpu):
    frame = streams.raw_spectra((100, 240), 1)[0].astype(np.uint16)
    with Pipeline("spectra") as pipeline:
        pipeline(frame)
        pipeline.configure(window="tukey")
        builds, scan = len(gpu.built), pipeline(frame)["bscan"]
        gpu.uploads = []
        pipeline(frame)
        assert max(gpu.uploads, key=lambda copy: np.prod(copy[1])) == (np.uint8, (128, 480))
        assert len(gpu.built) == builds
    assert rms(scan - Pipeline("spectra", window="tukey", denoise="none")(frame)["bscan"]) < 0.01


def test_another_back_end_or_model_takes_the_first_stage_along(gpu):
    frame = fringes((0.12, 0.27))
    with Pipeline("holo", backend="cpu", carrier=(0.12, 0.27), sideband_radius=0.09) as pipeline:
        for change, on_gpu in [({"backend": "tensorrt"}, True), ({"denoise": "none"}, False)]:
            pipeline.configure(**change)
            gpu.uploads = []
            pipeline(frame)
            assert any(dtype == np.uint8 for dtype, _ in gpu.uploads) == on_gpu


def test_frames_in_flight_are_on_the_device_together_and_come_out_as_one_by_one(gpu):
    frames = [PHASE * scale for scale in (1, 0.7, 0.5)]
    with Pipeline("phase", threads=3) as pipeline:
        alone = [pipeline(frame)["denoised"] for frame in frames]
        together = threading.Barrier(programs.SLOTS, timeout=30)

        def meet(name, output):
            if name == "phase":
                together.wait()
            return output

        gpu.spoil = meet
        jobs = pipeline.run(map(pipeline.job, frames), "archive")
        np.testing.assert_array_equal([job.outcome()["denoised"] for job in jobs], alone)


def test_the_cpu_stands_in_while_a_hurried_stream_waits_for_its_plans(gpu):
    frame = fringes((0.12, 0.27))
    with Pipeline("holo", carrier=(0.12, 0.27), sideband_radius=0.09) as pipeline:
        gpu.may_build.clear()
        with pipeline.plan.hurrying():
            gpu.uploads = []
            first = pipeline(frame)
            assert not gpu.uploads
            gpu.may_build.set()

            def wholly_on_the_gpu():
                gpu.downloads = []
                result = pipeline(frame)
                return len(gpu.built) == 3 and len(gpu.downloads) == 7 and result

            assert rms(wrap(wait_until(wholly_on_the_gpu)["denoised"] - first["denoised"])) < 0.01
            gpu.may_build.clear()
            pipeline(frame[:, :-1])  # closing ends its build


def test_a_build_that_fails_behind_a_hurried_stream_ends_it(gpu):
    with Pipeline("phase") as pipeline, pipeline.plan.hurrying():
        gpu.failing.add("mem_alloc")
        with pytest.raises(Unavailable, match="out of memory"):
            wait_until(lambda: not pipeline(PHASE))


def test_changing_sizes_cannot_fill_the_memory(gpu, monkeypatch):
    monkeypatch.setattr(programs, "MOST_PROGRAMS", 2)
    engine = open_engine(MODEL, "tensorrt")
    for side in (4, 8, 12):
        engine.run(np.zeros((1, MODEL.card.channels, side, 4), np.float32))
    assert len(gpu.pinned) == 2 * 2 * programs.SLOTS
    engine.close()
    with pytest.raises(Unavailable, match="closed"):
        engine.run(MODEL.probe()[0])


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
    with caplog.at_level(logging.INFO):
        assert open_engine(MODEL).backend == "cpu"
    assert "runs on cpu" in caplog.text
    assert "failed" in caplog.text


@pytest.mark.parametrize("fault", [0.05, np.nan])
def test_an_engine_that_disagrees_is_not_used(fault, gpu):
    gpu.spoil = lambda name, output: output + fault
    with pytest.raises(Unavailable, match="misses the fp32 reference"):
        open_engine(MODEL, "tensorrt")
    assert open_engine(MODEL).backend == "cpu"


@pytest.mark.parametrize(
    ("model", "output", "unit"),
    [
        ("wpdnet-fast", "phase", "rad"),
        ("wpdnet-fast", "field", "rad"),
        ("fen2n-fast", "decibels", "dB"),
    ],
)
def test_a_dense_path_that_misses_the_cpus_is_not_used(model, output, unit, proving_gpu):
    fault = {"phase": 0.1, "field": 10, "decibels": 0.2}[output]

    def spoil(name, values):
        return values + fault * (name == output) * (np.arange(values.shape[-1]) % 3 == 0)

    proving_gpu.spoil = spoil
    with pytest.raises(Unavailable, match=f"misses the CPU path for {model} by .* {unit}"):
        open_engine(load_model(model), "tensorrt")


def test_a_non_finite_output_is_flagged_and_withheld(gpu):
    with Pipeline("phase") as pipeline:
        gpu.spoil = lambda name, output: output * np.inf if name == "check" else output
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
    retrained = MODEL.graph()
    bias = next(each for each in retrained.graph.initializer if each.name == "final.bias")
    bias.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(bias) + 1e-3, bias.name))
    assert builds(replace(MODEL, data=retrained.SerializeToString())) == 1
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
    assert engine.proof
    engine.close()
