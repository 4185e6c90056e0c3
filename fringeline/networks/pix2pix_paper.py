"""Pix2Pix in its standard form, which the unwrapping paper uses: from image to image."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class ImageConfig:
    """The standard widths are 64, 128, 256, and 512 from there on. A CPU can train these."""

    widths: tuple[int, ...] = (8, 16, 32, 64, 64, 64, 64, 64)
    batch_norm: bool = True
    form: str = "paper"


def _norm(channels: int, wanted: bool) -> nn.Module:
    return nn.BatchNorm2d(channels) if wanted else nn.Identity()


def _halving(channels: int, out: int, norm: bool, stride: int = 2) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channels, out, 4, stride, 1), _norm(out, norm), nn.LeakyReLU(0.2)
    )


class ImageGenerator(nn.Module):
    """A U-Net from the wrapped phase (N, 1, H, W) to the clean one, within +-pi."""

    def __init__(self, config: ImageConfig) -> None:
        super().__init__()
        self.config, widths = config, config.widths
        self.multiple, last = 2 ** len(widths), len(widths) - 1
        self.down = nn.ModuleList(
            _halving(channels, out, config.batch_norm and 0 < level < last)
            for level, (channels, out) in enumerate(pairwise((1, *widths)))
        )
        self.up = nn.ModuleList(
            nn.Sequential(
                nn.ConvTranspose2d(
                    widths[level] * (1 + (level < last)), widths[level - 1], 4, 2, 1
                ),
                _norm(widths[level - 1], config.batch_norm),
                nn.Dropout(0.5 if level > last - 3 else 0),
                nn.ReLU(),
            )
            for level in range(last, 0, -1)
        )
        self.head = nn.ConvTranspose2d(2 * widths[0], 1, 4, 2, 1)

    def forward(self, wrapped: Tensor) -> Tensor:
        x, skips = wrapped / math.pi, []
        for down in self.down:
            skips.append(x := down(x))
        for up, skip in zip(self.up, reversed(skips[:-1]), strict=True):
            x = torch.cat([up(x), skip], 1)
        return math.pi * torch.tanh(self.head(x))


class ImageDiscriminator(nn.Sequential):
    """The PatchGAN that sees 70 x 70 px of a frame and of a phase."""

    def __init__(self, config: ImageConfig) -> None:
        a, b, c = config.widths[:3]
        super().__init__(
            _halving(2, a, False),
            _halving(a, b, True),
            _halving(b, c, True),
            _halving(c, c, True, stride=1),
            nn.Conv2d(c, 1, 4, padding=1),
        )
