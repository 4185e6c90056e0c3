"""Phase unwrapping as plain array functions."""

from fringeline.unwrap.auto import unwrap_auto
from fringeline.unwrap.costantini import unwrap_costantini
from fringeline.unwrap.herraez import unwrap_herraez
from fringeline.unwrap.joins import join_strengths
from fringeline.unwrap.least_squares import unwrap_least_squares

__all__ = [
    "UNWRAPPERS",
    "join_strengths",
    "unwrap_auto",
    "unwrap_costantini",
    "unwrap_herraez",
    "unwrap_least_squares",
]

UNWRAPPERS = {
    "auto": unwrap_auto,
    "herraez": unwrap_herraez,
    "costantini": unwrap_costantini,
    "least-squares": unwrap_least_squares,
}
