"""A real hologram at 40 frames/s from send to result, beside PyHoloscope with scikit-image."""

import pyholoscope
from common import DATA, Targets, median_ms, real_frame
from skimage.restoration import unwrap_phase
from streaming import stream

NAME = "holo/paramecium_oa_oof.tif"
frame = real_frame(NAME)
peer = pyholoscope.Holo(mode=pyholoscope.OFF_AXIS, cuda=False)
peer.calib_off_axis(frame)
peer_ms = median_ms(lambda: unwrap_phase(pyholoscope.phase(peer.process(frame))))
report, memory = stream(str(DATA / NAME), "holo", 1000)

targets = Targets()
targets.at_most("Send to result, p50 (ms)", report["latency_ms"]["p50"], 21)
targets.note("Send to result, p99 (ms)", report["latency_ms"]["p99"])
for stage, times in report["stages_ms"].items():
    targets.note(f"  {stage}, p50 (ms)", times["p50"])
targets.note("Frames dropped", report["dropped"])
targets.note("PyHoloscope + scikit-image, no denoising or transport (ms)", peer_ms)
targets.at_least("Times faster", peer_ms / report["latency_ms"]["p50"], 2)
targets.at_most("Peak memory (MB)", max(memory), 600)
targets.at_most(
    "Growth over the last two thirds (%)", 100 * (memory[-1] / memory[len(memory) // 3] - 1), 2
)
targets.finish()
