"""Every GPU check and timing, with whichever back ends are present, in under 5 minutes.

It needs neither OpenVINO nor Qt nor TensorRT. TensorRT's first builds come on top of that time.
With the argument `cpu` it rehearses the same measurements on the CPU, the graphs in PyTorch.
"""

import sys
import threading
import time
from importlib.util import find_spec

import numpy as np
from common import Targets, table

from fringeline import Pipeline, Receiver, Sender
from fringeline.acquire.stream.endpoints import ANY_PORT
from fringeline.acquire.stream.pacing import repeat, send_paced
from fringeline.common.angles import wrap
from fringeline.engine import select
from fringeline.engine.base import Unavailable
from fringeline.engine.checkup import examine, median_ms, typical_input
from fringeline.engine.cuda import CudaContext, Replay
from fringeline.engine.graphs.builder import Graph
from fringeline.engine.model import load_model, shipped_models
from fringeline.engine.nvidia import find_gpu
from fringeline.engine.proof import LIMITS
from fringeline.pipeline.mode import simulated_frames
from fringeline.run.live import LiveRun

H100_MS = {"wpdnet-fast": 0.5, "wpdnet": 4, "fen2n-fast": 1}
# Mode, frame, its type, the unit of its result, and the most ms from upload to download.
H100_DENSE = (
    ("holo", (2048, 2448), np.uint8, "rad", 1.5),
    ("spectra", (1000, 2048), np.uint16, "dB", 2),
)
STREAMS = (
    ("phase", "wpdnet"),
    ("holo", "wpdnet"),
    ("oct", "fen2n"),
    ("holo", "wpdnet-fast"),
    ("spectra", "fen2n-fast"),
    ("oct", "fen2n-fast"),
)
REHEARSAL = sys.argv[1:] == ["cpu"]
targets = Targets()


def check_pycuda() -> None:
    """The buffers, stream and graph, with a copy on the device in the network's place."""
    device, shape, graph = CudaContext(), (512, 512), Graph("a copy")
    replay = Replay(device, graph.give(output=graph.input("input", shape)))
    there, back = replay.addresses["input"], replay.addresses["output"]
    with device.current():
        copy = device.driver.memcpy_dtod_async
        replay.record(lambda: copy(back, there, replay.host["input"].nbytes, replay.stream))
    wrong = 0
    for frame in np.random.default_rng(0).random((5, *shape), np.float32):
        replay.host["input"][...] = frame
        replay.launch()
        wrong += not np.array_equal(replay.host["output"], frame)
    targets.at_most("PyCUDA graph: frames that came back wrong", wrong, 0)
    targets.note("PyCUDA graph: 512x512 up and down (ms)", median_ms(replay.launch))
    replay.close()
    device.close()


def eager_ms(model) -> float:
    """Plain PyTorch in fp32, upload to download; NaN where it cannot run."""
    if not find_spec("torch"):
        return float("nan")
    import torch

    from fringeline.engine.pytorch import module_of

    if not (REHEARSAL or torch.cuda.is_available()):
        return float("nan")
    where = "cpu" if REHEARSAL else "cuda"
    module, batch = module_of(model).to(where), torch.from_numpy(typical_input(model))
    with torch.inference_mode():
        return median_ms(lambda: module(batch.to(where)).cpu())


def camera_frames(mode: str, shape: tuple, dtype: type) -> list[np.ndarray]:
    frames = np.array(simulated_frames(mode, shape, 2), np.float32)
    full_scale = 0.9 * min(np.iinfo(dtype).max, 4095)
    return list(np.interp(frames, (frames.min(), frames.max()), (0, full_scale)).astype(dtype))


def time_dense(backend: str, mode: str, shape: tuple, dtype: type, unit: str, most: float) -> tuple:
    """A camera's frames through every graph of a mode, beside the CPU path."""
    frames, label = camera_frames(mode, shape, dtype), "{}, {} {}x{}".format(backend, mode, *shape)
    with Pipeline(mode, backend="cpu", precision="fp32") as pipeline:
        expected = [pipeline(frame)["denoised"] for frame in frames][-1]
    with Pipeline(mode, backend=backend.split()[0]) as pipeline:
        miss = [pipeline(frame)["denoised"] for frame in frames][-1] - expected
        programs, times = pipeline.network.engine.programs, []
        stream = frames * (1 if REHEARSAL else 50)
        for frame in stream:
            before, began = programs.busy_ms, time.perf_counter()
            pipeline(frame)
            times.append((programs.busy_ms - before, (time.perf_counter() - began) * 1e3))
        began = time.perf_counter()
        rate = sum(1 for _ in pipeline.map(stream)) / (time.perf_counter() - began)
    error = float(np.sqrt(np.mean(np.square(wrap(miss) if unit == "rad" else miss))))
    on_device, whole = np.median(times, 0).tolist()
    targets.at_most(f"{label}: from the CPU path ({unit} RMS)", error, LIMITS[unit])
    targets.at_most(f"{label}: upload to download on an H100 (ms)", on_device, most)
    return label, on_device, whole, rate


def time_stream(mode: str, model: str, backend: str) -> tuple:
    frames, stop = simulated_frames(mode, count=4), threading.Event()
    with Pipeline(mode, denoise=model, backend=backend) as pipeline, Sender(ANY_PORT) as sender:
        pipeline.warm_up()
        pipeline(frames[0])
        feeder = threading.Thread(target=send_paced, args=(sender, repeat(frames), 40, stop.is_set))
        with Receiver(sender.endpoint) as receiver:
            feeder.start()
            live = LiveRun(pipeline, receiver, None)
            try:
                live.run(until=lambda processed: processed >= (3 if REHEARSAL else 300))
            finally:
                stop.set()
                feeder.join()
    report = live.report()
    targets.at_most(
        f"{backend}, {mode}, {model}: send to result, p99 (ms)", report["latency_ms"]["p99"], 21
    )
    stages = ", ".join(f"{name} {times['p50']:.2f}" for name, times in report["stages_ms"].items())
    return backend, mode, model, report["latency_ms"]["p50"], stages


if not REHEARSAL:
    try:
        print(find_gpu())
    except Unavailable as error:
        sys.exit(f"{error} There is nothing to measure.")
try:
    if not REHEARSAL:
        check_pycuda()
except Unavailable as error:
    print(f"PyCUDA: {error}")
if not find_spec("openvino"):  # the CPU path's network then runs in PyTorch
    select.OPENERS[select.CPU] = select.OPENERS[select.TORCH_CPU]
if REHEARSAL:
    select.OPENERS[select.TORCH_CPU] = select.graphs_on_cpu
models = [load_model(name) for name in shipped_models()]
eager = {model.name: eager_ms(model) for model in models}
engines, dense, streams = [], [], []
for backend in ("cpu",) if REHEARSAL else ("tensorrt", "torch on CUDA"):
    try:
        for model in models:
            found = examine(backend, model)
            engines.append(
                (
                    backend,
                    model.name,
                    found.precision,
                    found.error,
                    found.median_ms,
                    eager[model.name],
                )
            )
            for unit, error in found.proof.items():
                label = f"{backend}, {model.name}: test frame, from the CPU path ({unit} RMS)"
                targets.at_most(label, error, LIMITS[unit])
            if model.name in H100_MS:
                label = f"{backend}, {model.name}"
                targets.at_most(f"{label}: on an H100 (ms)", found.median_ms, H100_MS[model.name])
                if np.isfinite(eager[model.name]):
                    targets.at_least(
                        f"{label}: times eager", eager[model.name] / found.median_ms, 2
                    )
        graphs = select.TORCH_CPU if REHEARSAL else backend
        dense += [time_dense(graphs, *work) for work in H100_DENSE]
        streams += [time_stream(mode, name, backend.split()[0]) for mode, name in STREAMS]
    except Unavailable as error:
        print(f"{backend}: {error}")
targets.at_least("Networks measured", len(engines), len(models))
targets.at_least("Dense paths measured", len(dense), len(H100_DENSE))
table(
    ("Back end", "Model", "Precision", "Error", "Upload to download (ms)", "Eager PyTorch (ms)"),
    engines,
)
table(("Dense path", "Upload to download (ms)", "Whole frame (ms)", "Overlapped (frames/s)"), dense)
table(("Back end", "Mode", "Model", "Send to result, p50 (ms)", "Stages, p50 (ms)"), streams)
targets.finish()
