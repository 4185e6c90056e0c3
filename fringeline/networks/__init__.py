"""The networks as torch modules, built from the description that a model file carries."""

from dataclasses import replace
from typing import Any

from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from fringeline.networks.fen2n import FEN2N, FEN2NConfig, PaperFEN2NConfig
from fringeline.networks.pix2pix import Generator, Pix2PixConfig
from fringeline.networks.pix2pix_paper import ImageConfig, ImageGenerator
from fringeline.networks.wpdnet import ToldConfig, WPDNet
from fringeline.networks.wpdnet_blind import BlindWPDNet
from fringeline.networks.wpdnet_blocks import WPDNetConfig
from fringeline.networks.wpdnet_paper import PaperConfig, PaperWPDNet

_FORMS: dict[tuple[str, str | None], tuple[Any, Any]] = {
    ("wpdnet", "told"): (WPDNet, ToldConfig),
    ("wpdnet", None): (BlindWPDNet, WPDNetConfig),
    ("wpdnet", "paper"): (PaperWPDNet, PaperConfig),
    ("fen2n", None): (FEN2N, FEN2NConfig),
    ("fen2n", "paper"): (FEN2N, PaperFEN2NConfig),
    ("pix2pix", None): (Generator, Pix2PixConfig),
    ("pix2pix", "paper"): (ImageGenerator, ImageConfig),
}


def build(family: str, config: dict[str, Any]) -> nn.Module:
    module, settings = _FORMS[family, config.get("form")]
    network: nn.Module = module(settings(**config))
    return network


def fold_batch_norm(network: Any) -> None:
    """Merge each batch norm into the convolution before it, in place.

    The ONNX exporter could do so too, but the file's weights would not fit the module by name.
    """
    network.config = replace(network.config, batch_norm=False)
    for block in network.modules():
        if isinstance(block, nn.Sequential):
            for at in range(1, len(block)):
                convolution, norm = block[at - 1], block[at]
                if isinstance(norm, nn.BatchNorm2d):
                    assert isinstance(convolution, nn.Conv2d | nn.ConvTranspose2d)
                    block[at - 1] = fuse_conv_bn_eval(convolution, norm, convolution.transposed)
                    block[at] = nn.Identity()
