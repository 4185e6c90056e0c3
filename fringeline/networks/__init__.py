"""The networks as torch modules, built from the description that a model file carries."""

from typing import Any

from torch import nn

from fringeline.networks.fen2n import FEN2N, FEN2NConfig
from fringeline.networks.pix2pix import Generator, Pix2PixConfig
from fringeline.networks.wpdnet import WPDNet, WPDNetConfig
from fringeline.networks.wpdnet_paper import PaperConfig, PaperWPDNet

_FORMS: dict[tuple[str, str | None], tuple[Any, Any]] = {
    ("wpdnet", None): (WPDNet, WPDNetConfig),
    ("wpdnet", "paper"): (PaperWPDNet, PaperConfig),
    ("fen2n", None): (FEN2N, FEN2NConfig),
    ("pix2pix", None): (Generator, Pix2PixConfig),
}


def build(family: str, config: dict[str, Any]) -> nn.Module:
    module, settings = _FORMS[family, config.get("form")]
    network: nn.Module = module(settings(**config))
    return network
