"""Pix2Pix for dosimeter frames: a U-Net generator and a PatchGAN discriminator.

Both work on the cells of `fringeline.unwrap.speckle_cells`, not on pixels.
"""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from fringeline.unwrap.speckle_cells import CHANNELS


@dataclass(frozen=True)
class Pix2PixConfig:
    widths: tuple[int, ...] = (24, 40, 64, 64)


def _layer(channels: int, out: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channels, out, kernel, stride, (kernel - 1) // 2), nn.LeakyReLU(0.2)
    )


class Generator(nn.Module):
    """(N, 13, 32, 32) in, the clean unwrapped phase (N, 1, 32, 32) out."""

    def __init__(self, config: Pix2PixConfig) -> None:
        super().__init__()
        self.config = config
        widths = config.widths
        self.multiple = 2 ** (len(widths) - 1)
        self.stem = nn.Sequential(_layer(CHANNELS, widths[0], 1), _layer(widths[0], widths[0]))
        self.down, self.narrow, self.up = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for fine, coarse in pairwise(widths):
            self.down.append(nn.Sequential(_layer(fine, coarse, stride=2), _layer(coarse, coarse)))
            self.narrow.append(nn.Conv2d(coarse, fine, 1))
            self.up.append(_layer(2 * fine, fine))
        self.middle = nn.Sequential(_layer(widths[-1], widths[-1]), _layer(widths[-1], widths[-1]))
        self.head = nn.Conv2d(widths[0], 1, 3, padding=1)

    def forward(self, cells: Tensor) -> Tensor:
        skips = [self.stem(2 * cells)]
        for down in self.down:
            skips.append(down(skips[-1]))
        x = skips.pop()
        x = x + self.middle(x)
        for level in reversed(range(len(skips))):
            x = functional.interpolate(self.narrow[level](x), scale_factor=2, mode="bilinear")
            x = x + self.up[level](torch.cat([x, skips[level]], 1))
        return self.head(x)


class Discriminator(nn.Sequential):
    """Cells and a phase in; for each patch, the logit that the phase is the true one."""

    def __init__(self) -> None:
        super().__init__(_layer(CHANNELS + 1, 16, 4, 2), _layer(16, 32, 4, 2), nn.Conv2d(32, 1, 3))
