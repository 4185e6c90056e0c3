"""WPD-Net as its paper prints it: the wrapped phase in, the denoised wrapped phase out."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from fringeline.networks.wpdnet_blocks import ResidualDenseAttentionBlock, WPDNetConfig


@dataclass(frozen=True)
class PaperConfig(WPDNetConfig):
    """Every block works at full resolution, so `scales` and `unshuffle` are not read."""

    as_printed: ClassVar[bool] = True
    form: str = "paper"  # tells this config from the band form's in a model file


PRESETS = {"wpdnet-paper": PaperConfig(48, 24, (7, 7, 7, 7), (1, 1, 1, 1), batch_norm=True)}


class PaperWPDNet(nn.Module):
    """(N, 1, H, W) in radians, both in and out."""

    multiple = 1

    def __init__(self, config: PaperConfig) -> None:
        super().__init__()
        self.config, wide = config, config.channels
        self.shallow1 = nn.Conv2d(1, wide, 3, padding=1)
        self.shallow2 = nn.Conv2d(wide, wide, 3, padding=1)
        self.blocks = nn.ModuleList(ResidualDenseAttentionBlock(config, n) for n in config.layers)
        if config.fusion:
            self.fusion = nn.Sequential(
                nn.Conv2d(wide * len(config.layers), wide, 1), nn.Conv2d(wide, wide, 3, padding=1)
            )
        self.final = nn.Conv2d(wide, 1, 3, padding=1)

    def features(self, wrapped: Tensor) -> Tensor:
        """Everything before the last convolution."""
        shallow = torch.relu(self.shallow1(wrapped / math.pi))  # Eq. 1
        x = torch.relu(self.shallow2(shallow))  # Eq. 2
        outputs = []
        for block in self.blocks:
            x = block(x)  # Eq. 3
            outputs.append(x)
        if self.config.fusion:
            x = shallow + self.fusion(torch.cat(outputs, 1))  # Eq. 13, 14
        return x

    def phase(self, features: Tensor) -> Tensor:
        phase: Tensor = math.pi * self.final(features)  # Eq. 5
        return phase

    def forward(self, wrapped: Tensor) -> Tensor:
        return self.phase(self.features(wrapped))
