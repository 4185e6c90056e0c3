"""How far the costly stages are from what this machine could do at best."""

from functools import partial

import numpy as np
import torch
from common import median_ms, table
from scipy import fft
from torch.utils.flop_counter import FlopCounterMode

from fringeline import Pipeline
from fringeline.common.arrays import round_up
from fringeline.engine.pytorch import module_of
from fringeline.pipeline.mode import simulated_frames
from fringeline.preprocess.holography.cells import CELL

measured = []
for mode in ("phase", "holo", "oct"):
    pipeline, frame = (
        Pipeline(mode, backend="cpu", precision="fp32"),
        simulated_frames(mode, count=1)[0],
    )
    timings = [pipeline(frame).timings_ms for _ in range(100)]
    stages = {name: np.median([each[name] for each in timings]) for name in timings[0]}
    model = pipeline.network.model
    image = pipeline(frame)["denoised"]
    sides = np.ceil(np.divide(image.shape, (1, 2) if mode == "oct" else CELL)).astype(int)
    batch = np.zeros((1, model.card.channels, *round_up(sides, model.card.multiple)), "f4")
    measured.append(
        (
            mode,
            frame,
            image,
            stages,
            model,
            batch,
            median_ms(partial(pipeline.network.engine.run, batch)),
        )
    )

square = torch.rand(1536, 1536)
peak_gflops = 2 * 1536**3 / median_ms(lambda: square @ square, 9) / 1e6
rows = []
for mode, frame, image, stages, model, batch, engine_ms in measured:
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        module_of(model)(torch.from_numpy(batch))
    gflop = counter.get_total_flops() / 1e9
    rows.append(
        (
            mode,
            "the network alone",
            engine_ms,
            1e3 * gflop / peak_gflops,
            f"{gflop:.2f} GFLOP at the peak rate",
        )
    )
    rows.append((mode, "denoise, all of it", stages["denoise"], rows[-1][3], "the same"))
    if mode == "holo":
        floor = median_ms(partial(fft.rfft2, frame.astype("f4"), workers=2))
        rows.append((mode, "demodulate", stages["demodulate"], floor, "one real FFT of the frame"))
    name, passes = ("stripes", 4) if mode == "oct" else ("unwrap", 6)
    rows.append(
        (mode, name, stages[name], passes * median_ms(image.copy), f"{passes} copies of the image")
    )
table(("Mode", "Stage", "ms", "Floor (ms)", "The floor is"), rows)
print(f"\nPeak rate, from a large fp32 matrix product: {peak_gflops:.0f} GFLOP/s")
