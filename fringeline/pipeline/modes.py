"""Which stages make up each mode."""

from dataclasses import dataclass

import numpy as np

from fringeline.common.errors import FringelineError
from fringeline.engine.model import Model, load_model
from fringeline.engine.network import Network
from fringeline.modes import oct as oct_stages
from fringeline.modes.holo import Demodulate
from fringeline.modes.phase import ReadPhase
from fringeline.modes.pix2pix import Pix2Pix
from fringeline.modes.unwrapping import Anchor, DenoisePhase, Flatten, Unwrap
from fringeline.pipeline.settings import OCT, Settings
from fringeline.pipeline.stage import Stage


@dataclass(frozen=True)
class Stages:
    """The costly middle does not touch the stream's state, so it can run anywhere, in any order."""

    first: list[Stage]
    middle: list[Stage]
    last: list[Stage]


def model_for(mode: str, settings: Settings) -> Model | None:
    family = "fen2n" if mode in OCT else "wpdnet"
    name = settings.denoise or f"{family}-fast"
    if settings.unwrap == "pix2pix":
        family = "pix2pix"
        name = family if name in ("none", "wpdnet-fast", "wpdnet") else name
    if name in ("none", "sincos"):
        return None
    model = load_model(name)
    if model.card.family != family:
        raise FringelineError(
            f"{name} is a {model.card.family} model, where a {family} one is needed."
        )
    return model


def middle_stages(mode: str, settings: Settings, network: Network | None) -> list[Stage]:
    if mode in OCT:
        return [oct_stages.DenoiseScan(network)]
    if network and settings.speckle_sigma:
        return [Pix2Pix(network, settings.speckle_sigma)]
    flatten = [] if settings.flatten == "none" else [Flatten(settings)]
    return [DenoisePhase(settings, network), *flatten, Unwrap(settings)]


def build_stages(
    mode: str, settings: Settings, background: np.ndarray | None, network: Network | None
) -> Stages:
    middle = middle_stages(mode, settings, network)
    if mode in OCT:
        spectra = mode == "spectra"
        read = oct_stages.Reconstruct(settings, background) if spectra else oct_stages.ReadScan()
        stripes = oct_stages.Stripes(settings, None if spectra else background)
        return Stages([read, oct_stages.Notch(settings), stripes], middle, [])
    first = (Demodulate if mode == "holo" else ReadPhase)(settings, background)
    return Stages([first], middle, [] if settings.speckle_sigma else [Anchor()])
