"""The WPD-Net of model format 1, which is not told the noise. Users' own models have this form."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fringeline.networks.wpdnet_blocks import Trunk, WPDNetConfig
from fringeline.preprocess.holography.bands import BANDS, CHANNELS

PRESETS = {
    "wpdnet": WPDNetConfig(48, 24, layers=(7, 7, 7, 7), scales=(1, 1, 1, 1), batch_norm=True),
    "wpdnet-fast": WPDNetConfig(32, 16, layers=(2, 3, 2), scales=(2, 4, 2), unshuffle=4),
}


class BlindWPDNet(Trunk):
    """(N, 8, H, W) bands in, (N, 1, H, W) correction in radians out."""

    def __init__(self, config: WPDNetConfig) -> None:
        wide, cell = config.channels, config.unshuffle
        # A stride as large as the kernel is a pixel-unshuffle and a 1x1 convolution in one.
        kernel, padding = (cell, 0) if cell > 1 else (3, 1)
        super().__init__(config, nn.Conv2d(CHANNELS, wide, kernel, cell, padding))
        # One head for each gain: splitting a single tensor costs OpenVINO a slow transposition.
        self.heads = nn.ModuleList(nn.Conv2d(wide, cell**2, 1) for _ in range(BANDS + 1))
        for parameter in self.heads.parameters():
            nn.init.normal_(parameter, std=1e-3)

    def forward(self, bands: Tensor) -> Tensor:
        x = self.features(3 * self.shallow1(bands))  # bands are mostly well under 1 rad
        g = [functional.pixel_shuffle(head(x), self.config.unshuffle) for head in self.heads]
        b = bands.split(1, 1)
        # Nested gates: closing the outer one returns the input exactly, whatever the rest says.
        wide = b[1] + g[2] * b[2] + g[3] * b[3]
        fine = b[0] + 0.1 * g[4] + torch.sigmoid(2 * g[1]) * wide
        return torch.sigmoid(2 * g[0]) * fine
