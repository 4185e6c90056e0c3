"""What WPD-Net learns from, and for how long."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from numpy.random import Generator

from fringeline.simulate.phase_mix import broad_sample, cell_sample, curved_sample, paper_sample
from fringeline.simulate.told_noise import Sample
from fringeline.train.task import Schedule

SampleSource = Callable[[Generator, int], Sample]


@dataclass(frozen=True)
class PhaseRecipe:
    samples: SampleSource
    data: str
    schedule: Schedule
    batches: tuple[tuple[int, int], ...]  # (patches, side), taken in turn
    final_alpha: float | None  # SSIM's share of the hybrid loss at the end; None for our own loss
    test_frames: int = 20  # of each standard set, for the model's record


BROAD = PhaseRecipe(
    broad_sample,
    "Simulated only: planes, bumps, chirps, caps, steps, bars, fibres, specks, dents, texture and"
    " terrain, under Gaussian, speckle, mixed, decorrelation and camera noise from none to -3 dB.",
    Schedule("muon", 0.006, steps=32_000, echoes=4),
    batches=((8, 96), (8, 96), (8, 96), (3, 160)),
    final_alpha=None,
)
CELLS = replace(
    BROAD,
    samples=cell_sample,
    data="Simulated only: the broad mix, with half given over to cells, steps, bars and specks.",
    schedule=replace(BROAD.schedule, learning_rate=0.003, steps=12_000),
)
PAPER = PhaseRecipe(
    paper_sample,
    "Simulated only: the paper's surfaces under its Gaussian, speckle and mixed noise.",
    Schedule("adam", 1e-4, steps=200_000, stages=4),  # 200 epochs of 4,000 frames
    batches=((4, 256),),
    final_alpha=1.0,
)
RECIPES = {"broad": BROAD, "cells": CELLS, "paper": PAPER}
# A step of the large preset takes three times as long.
LARGE_RECIPES = RECIPES | {
    "broad": replace(BROAD, samples=curved_sample, schedule=replace(BROAD.schedule, steps=26_000))
}
