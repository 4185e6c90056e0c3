"""Every GPU check and timing, with whichever back ends are present, in under 5 minutes.

It needs neither OpenVINO nor Qt nor TensorRT. TensorRT's first builds come on top of that time.
With the argument `cpu` it rehearses the same measurements on the CPU back end.
"""

import sys
import threading
from importlib.util import find_spec

import numpy as np
from common import Targets, table

from fringeline import Pipeline, Receiver, Sender
from fringeline.acquire.stream.endpoints import ANY_PORT
from fringeline.acquire.stream.pacing import repeat, send_paced
from fringeline.engine.base import Unavailable
from fringeline.engine.checkup import examine, median_ms, typical_input
from fringeline.engine.cuda import CudaContext, Replay
from fringeline.engine.model import load_model, shipped_models
from fringeline.engine.nvidia import find_gpu
from fringeline.pipeline.mode import simulated_frames
from fringeline.run.live import LiveRun

H100_MS = {"wpdnet-fast": 0.5, "wpdnet": 4, "fen2n-fast": 1}
STREAMS = (
    ("phase", "wpdnet"),
    ("holo", "wpdnet"),
    ("oct", "fen2n"),
    ("holo", "wpdnet-fast"),
    ("oct", "fen2n-fast"),
)
REHEARSAL = sys.argv[1:] == ["cpu"]
targets = Targets()


def check_pycuda() -> None:
    """The buffers, stream and graph, with a copy on the device in the network's place."""
    device, shape = CudaContext(), (1, 1, 512, 512)
    with device.current():
        replay = Replay(device, shape, shape)
        copy = device.driver.memcpy_dtod_async
        replay.record(lambda: copy(replay.output, replay.input, 4 * 512 * 512, device.stream))
        frames = np.random.default_rng(0).random((5, *shape), np.float32)
        wrong = sum(not np.array_equal(replay.run(frame), frame) for frame in frames)
        targets.at_most("PyCUDA graph: frames that came back wrong", wrong, 0)
        targets.note(
            "PyCUDA graph: 512x512 up and down (ms)", median_ms(lambda: replay.run(frames[0]))
        )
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
models = [load_model(name) for name in shipped_models()]
eager = {model.name: eager_ms(model) for model in models}
engines, streams = [], []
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
            if model.name in H100_MS:
                label = f"{backend}, {model.name}"
                targets.at_most(f"{label}: on an H100 (ms)", found.median_ms, H100_MS[model.name])
                if np.isfinite(eager[model.name]):
                    targets.at_least(
                        f"{label}: times eager", eager[model.name] / found.median_ms, 2
                    )
        streams += [time_stream(mode, name, backend.split()[0]) for mode, name in STREAMS]
    except Unavailable as error:
        print(f"{backend}: {error}")
targets.at_least("Networks measured", len(engines), len(models))
table(
    ("Back end", "Model", "Precision", "Error", "Upload to download (ms)", "Eager PyTorch (ms)"),
    engines,
)
table(("Back end", "Mode", "Model", "Send to result, p50 (ms)", "Stages, p50 (ms)"), streams)
targets.finish()
