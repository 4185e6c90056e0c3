"""What every form of WPD-Net is built from. Equation numbers are the paper's."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class WPDNetConfig:
    as_printed: ClassVar[bool] = False  # whether the blocks keep to the letter of the paper

    channels: int
    growth: int
    layers: tuple[int, ...]  # dense layers in each block
    scales: tuple[int, ...]  # how much coarser than the shallow features each block works
    unshuffle: int = 1  # side of the cell of pixels that one shallow feature covers
    batch_norm: bool = False
    attention: bool = True
    fusion: bool = True


def _norm(channels: int, config: WPDNetConfig) -> nn.Module:
    # The paper used Keras, whose larger epsilon also bounds the gain on nearly constant means.
    eps = 1e-3 if config.as_printed else 1e-5
    return nn.BatchNorm2d(channels, eps, momentum=0.03) if config.batch_norm else nn.Identity()


class Attention(nn.Module):
    """Channel and spatial attention, summed under one sigmoid (Eq. 9 to 12)."""

    def __init__(self, config: WPDNetConfig) -> None:
        super().__init__()
        wide, narrow = config.channels, config.channels // 4
        between = nn.Identity if config.as_printed else nn.ReLU  # Eq. 10 has no activation
        self.channel = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(wide, narrow, 1),
            nn.ReLU(),
            nn.Conv2d(narrow, wide, 1),
            _norm(wide, config) if config.as_printed else nn.Identity(),
        )
        self.spatial = nn.Sequential(
            nn.Conv2d(wide, narrow, 1),
            between(),
            nn.Conv2d(narrow, narrow, 3, padding=2, dilation=2),
            between(),
            nn.Conv2d(narrow, narrow, 3, padding=2, dilation=2),
            between(),
            nn.Conv2d(narrow, 1, 1),
            _norm(1, config),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * (1 + torch.sigmoid(self.channel(x) + self.spatial(x)))


class ResidualDenseAttentionBlock(nn.Module):
    """Dense layers, local fusion and a local residual (Eq. 6 to 8), then attention."""

    def __init__(self, config: WPDNetConfig, layers: int) -> None:
        super().__init__()
        widths = [config.channels + n * config.growth for n in range(layers + 1)]
        self.dense = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, config.growth, 3, padding=1),
                _norm(config.growth, config),
                nn.ReLU(),
            )
            for width in widths[:-1]
        )
        self.fuse = nn.Conv2d(widths[-1], config.channels, 1)
        self.attention = Attention(config) if config.attention else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        features = x
        for layer in self.dense:
            features = torch.cat([features, layer(features)], 1)
        out: Tensor = self.attention(x + self.fuse(features))
        return out


def _rescale(x: Tensor, scale: int, target: int) -> Tensor:
    if target > scale:
        return functional.avg_pool2d(x, target // scale)
    if target < scale:
        return functional.interpolate(x, scale_factor=scale // target, mode="bilinear")
    return x


class Trunk(nn.Module):
    """Blocks at several scales and their dense fusion, between a form's first and last layers."""

    def __init__(self, config: WPDNetConfig, first: nn.Module, final_kernel: int = 3) -> None:
        super().__init__()
        self.config = config
        self.multiple = config.unshuffle * max(config.scales)
        wide = config.channels
        self.shallow1 = first
        self.shallow2 = nn.Conv2d(wide, wide, 3, stride=config.scales[0], padding=1)
        self.blocks = nn.ModuleList(ResidualDenseAttentionBlock(config, n) for n in config.layers)
        if config.fusion:
            self.fusion = nn.Sequential(
                nn.Conv2d(wide * len(config.layers), wide, 1),
                nn.ReLU(),
                nn.Conv2d(wide, wide, 3, padding=1),
            )
        self.final = nn.Conv2d(wide, wide, final_kernel, padding=final_kernel // 2)

    def features(self, shallow: Tensor) -> Tensor:
        """Return the features that the heads read, from those of `shallow1`."""
        base = scale = self.config.scales[0]
        x = torch.relu(self.shallow2(shallow))
        outputs: list[Tensor] = []
        for block, target in zip(self.blocks, self.config.scales, strict=True):
            # Coming back from a coarse scale, the finer detail has to be handed in again.
            x = outputs[-1] + outputs[0] if target < scale else _rescale(x, scale, target)
            x, scale = block(x), target
            outputs.append(_rescale(x, scale, base))
        if self.config.fusion:
            x = shallow + _rescale(self.fusion(torch.cat(outputs, 1)), base, 1)  # Eq. 13, 14
        else:
            x = _rescale(outputs[-1], base, 1)
        return torch.relu(self.final(x))
