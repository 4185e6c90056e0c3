"""The WPD-Net of the shipped presets, which is told the noise.

In each cell it weighs thirteen answers: the phase as it is, four ever wider means, and means along
eight directions. `preprocess.holography.filter_bank` makes its inputs and applies its outputs.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from fringeline.networks.wpdnet_blocks import Trunk, WPDNetConfig
from fringeline.preprocess.holography.bands import BANDS
from fringeline.preprocess.holography.filter_bank import FILTERS, INPUTS, OUTPUTS

_ANSWERS = FILTERS + 1
_BY_CHANCE = 0.2  # the log of the RMS, over the noise's, that an answer may remove unquestioned
_AVERSION = 3.0  # beyond that, its weight falls with this power of the RMS


@dataclass(frozen=True)
class ToldConfig(WPDNetConfig):
    final_kernel: int = 3
    form: str = "told"


PRESETS = {
    "wpdnet": ToldConfig(64, 32, layers=(3, 3, 3, 3), scales=(1, 2, 4, 1)),
    "wpdnet-fast": ToldConfig(32, 16, layers=(2, 3), scales=(2, 4), final_kernel=1),
}


def _fixed_mixes() -> tuple[Tensor, Tensor]:
    """Return the maps from the answers' weights to the outputs, and to their free terms' scales."""
    gains, scales = torch.zeros(2, OUTPUTS, _ANSWERS)
    for band in range(BANDS):
        gains[band, band + 1 : BANDS + 1] = 1
    gains[: BANDS - 1, BANDS + 1 :] = 1  # a mean along a direction builds on the third level
    gains[BANDS:FILTERS, BANDS + 1 :] = torch.eye(FILTERS - BANDS)
    gains[-2, 0], gains[-1, 1:] = 1, 0.3  # noise is left where the phase is, and a little elsewhere
    # A free term on the two widest bands lets a mean follow curvature.
    scales[2, 2 : BANDS + 1] = scales[3, 3 : BANDS + 1] = 1
    scales[FILTERS:-2, 1:] = scales[-2:] = 0.3
    return gains[..., None, None], scales[..., None, None]


class WPDNet(Trunk):
    """(N, INPUTS, H, W) in and (N, OUTPUTS, H, W) out, both on cells."""

    gains: Tensor
    scales: Tensor
    aversion: Tensor

    def __init__(self, config: ToldConfig) -> None:
        super().__init__(config, nn.Conv2d(INPUTS, config.channels, 1), config.final_kernel)
        self.choice_head = nn.Conv2d(config.channels, _ANSWERS, 1)
        self.term_head = nn.Conv2d(config.channels, OUTPUTS, 1)
        for parameter in (*self.choice_head.parameters(), *self.term_head.parameters()):
            nn.init.normal_(parameter, std=1e-3)
        aversion = torch.zeros(_ANSWERS, INPUTS, 1, 1)
        aversion[1:, :FILTERS, 0, 0] = torch.eye(FILTERS)
        for name, fixed in zip(
            ("gains", "scales", "aversion"), (*_fixed_mixes(), aversion), strict=True
        ):
            self.register_buffer(name, fixed, persistent=False)

    def forward(self, cells: Tensor) -> Tensor:
        return self.choose(cells, self.read(cells))

    def read(self, cells: Tensor) -> Tensor:
        return self.features(self.shallow1(cells))

    def choose(self, cells: Tensor, x: Tensor) -> Tensor:
        # Built in, and not learned: it keeps detail that is far over the noise, of whatever kind.
        excess = torch.relu(functional.conv2d(cells, self.aversion) - _BY_CHANCE)
        weights = torch.softmax(_AVERSION * (self.choice_head(x) - excess), 1)
        terms = functional.conv2d(weights, self.scales) * self.term_head(x)
        return functional.conv2d(weights, self.gains) + terms
