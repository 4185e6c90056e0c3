"""A 512x512 B-scan from send to result, beside non-local means; and how time grows with size."""

import resource

from common import Targets, median_ms
from skimage.restoration import denoise_nl_means
from streaming import stream

from fringeline import Pipeline
from fringeline.pipeline.mode import simulated_frames

targets = Targets()
report, _ = stream("simulator:oct", "oct", 600)
targets.at_most("Send to result, p50 (ms)", report["latency_ms"]["p50"], 21)
targets.note("Send to result, p99 (ms)", report["latency_ms"]["p99"])
for stage, times in report["stages_ms"].items():
    targets.note(f"  {stage}, p50 (ms)", times["p50"])

small, large = (simulated_frames("oct", shape, 1)[0] for shape in ((512, 512), (1024, 2544)))
pipeline = Pipeline("oct")
small_ms, large_ms = median_ms(lambda: pipeline(small), 100), median_ms(lambda: pipeline(large), 15)
peer_ms = median_ms(lambda: denoise_nl_means(small / 255, 7, 11, h=0.1), 3)
targets.note("Pipeline at 512x512 (ms)", small_ms)
targets.note("Non-local means (7, 11) (ms)", peer_ms)
targets.at_least("Times faster", peer_ms / small_ms, 30)
targets.note("Pipeline at 1024x2544 (ms)", large_ms)
targets.at_most(
    "Its time per pixel over that at 512x512", large_ms / large.size / small_ms * small.size, 1.5
)
targets.at_most("Peak memory (MB)", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3, 1000)
targets.finish()
