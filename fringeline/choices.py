"""The names of the built-in methods, shared by the settings, the controls and the viewer."""

from typing import Literal

PhaseDenoiser = Literal["wpdnet-fast", "wpdnet", "sincos", "none"]
OctDenoiser = Literal["fen2n-fast", "fen2n", "none"]
Unwrapper = Literal["auto", "herraez", "costantini", "least-squares", "pix2pix"]
