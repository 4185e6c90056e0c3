"""Run made-up frames through the stages, so that the first real one finds its code loaded."""

import numpy as np

from fringeline.common.messages import Result
from fringeline.pipeline.modes import Stages, build_stages
from fringeline.pipeline.settings import OCT, Settings
from fringeline.pipeline.stage import StreamState, Work, run_stages
from fringeline.simulate.streams import rehearsal_frames
from fringeline.unwrap.speckle_cells import SMALLEST_SIDE


def rehearse(mode: str, stages: Stages, pix2pix: bool) -> None:
    # The user's own first stages would refuse these frames: they fit no background or calibration.
    plain = build_stages(mode, Settings(), None, None)
    for frame in rehearsal_frames(mode):
        work = Work(frame, StreamState((frame.shape[0], frame.shape[1])))
        run_stages([*plain.first, *plain.middle, *plain.last], work)
    shape = (SMALLEST_SIDE, SMALLEST_SIDE) if pix2pix else (64, 96)
    run_stages(stages.middle, _noise("cleaned" if mode in OCT else "wrapped", shape, 0.8))
    if mode not in OCT and not pix2pix:
        # A denoiser would take out the residues that lead the unwrapper down its other path.
        run_stages(stages.middle[-1:], _noise("denoised", shape, 3))


def _noise(name: str, shape: tuple[int, int], spread: float) -> Work:
    noise = np.random.default_rng(0).normal(0, spread, shape).astype(np.float32)
    return Work(noise, StreamState(), Result({"wrapped": noise, name: noise}))
