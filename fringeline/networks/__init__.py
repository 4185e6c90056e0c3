"""The networks as torch modules, built from the description that a model file carries."""

from typing import Any

from torch import nn

from fringeline.networks.fen2n import FEN2N, FEN2NConfig
from fringeline.networks.pix2pix import Generator, Pix2PixConfig
from fringeline.networks.wpdnet import WPDNet, WPDNetConfig

_FAMILIES: dict[str, tuple[Any, Any]] = {
    "wpdnet": (WPDNet, WPDNetConfig),
    "fen2n": (FEN2N, FEN2NConfig),
    "pix2pix": (Generator, Pix2PixConfig),
}


def build(family: str, config: dict[str, Any]) -> nn.Module:
    module, settings = _FAMILIES[family]
    network: nn.Module = module(settings(**config))
    return network
