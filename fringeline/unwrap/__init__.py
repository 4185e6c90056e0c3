"""Phase unwrapping as plain array functions."""

from fringeline.unwrap.herraez import unwrap_herraez

__all__ = ["unwrap_herraez"]
