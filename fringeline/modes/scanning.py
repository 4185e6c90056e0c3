"""The stages that come between a B-scan as it was taken and its cleaning."""

from fringeline.pipeline.stage import Stage

STAGES: tuple[type[Stage], ...] = ()
