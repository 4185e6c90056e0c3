"""Which stages make up each mode."""

import numpy as np

from fringeline.pipeline import oct as oct_stages
from fringeline.pipeline.holo import Demodulate
from fringeline.pipeline.network import Network
from fringeline.pipeline.phase import DenoisePhase, Flatten, Unwrap
from fringeline.pipeline.phase_input import ReadPhase
from fringeline.pipeline.pix2pix import Pix2Pix
from fringeline.pipeline.settings import OCT, Settings
from fringeline.pipeline.stage import Stage


def open_network(mode: str, settings: Settings) -> Network | None:
    if settings.unwrap == "pix2pix":
        own = settings.denoise not in (None, "none", "wpdnet-fast", "wpdnet")
        return Network(str(settings.denoise) if own else "pix2pix", "pix2pix", settings)
    family = "fen2n" if mode in OCT else "wpdnet"
    name = settings.denoise or f"{family}-fast"
    return None if name in ("none", "sincos") else Network(name, family, settings)


def build_stages(
    mode: str, settings: Settings, background: np.ndarray | None, network: Network | None
) -> list[Stage]:
    if mode in OCT:
        spectra = mode == "spectra"
        return [
            oct_stages.Reconstruct(settings, background) if spectra else oct_stages.ReadScan(),
            oct_stages.Notch(settings),
            oct_stages.Stripes(settings, None if spectra else background),
            oct_stages.DenoiseScan(network),
        ]
    first = (Demodulate if mode == "holo" else ReadPhase)(settings, background)
    if network and settings.speckle_sigma:
        return [first, Pix2Pix(network, settings.speckle_sigma)]
    flatten = [] if settings.flatten == "none" else [Flatten(settings)]
    return [first, DenoisePhase(settings, network), *flatten, Unwrap(settings)]
