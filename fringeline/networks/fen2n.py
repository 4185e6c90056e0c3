"""FEN2N's network: a four-level U-Net with frequency-enhanced blocks on its skip connections."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from scipy.fft import dct
from torch import Tensor, nn
from torch.nn import functional

LAMBDA = 0.65
HALF_BAND = (-1 / 32, 0, 9 / 32, 1 / 2, 9 / 32, 0, -1 / 32)
_HAAR = ((1, 1, 1, 1), (1, 1, -1, -1), (1, -1, 1, -1), (1, -1, -1, 1))  # halved, its own inverse
_DILATIONS = (3, 5, 7)


@dataclass(frozen=True)
class FEN2NConfig:
    widths: tuple[int, ...]  # channels at each level
    cell: int  # side of the block of pixels that one feature of the first level covers
    branch: int  # channels in each branch of an FE-RFB
    enhanced: tuple[int, ...]  # the levels that have an FE-RFB
    wspm: bool = True


@dataclass(frozen=True)
class PaperFEN2NConfig(FEN2NConfig):
    """The same network, for weights that the paper's recipe made, and that work on the pixels."""

    form: str = "paper"


PRESETS = {
    "fen2n": FEN2NConfig((32, 48, 64, 64), cell=2, branch=16, enhanced=(0, 1, 2, 3)),
    "fen2n-fast": FEN2NConfig((16, 32, 32, 32), cell=4, branch=8, enhanced=(2,)),
}


class SpectralPooling(nn.Module):
    """lambda x low + (1 - lambda) x high, with a fixed kernel where the paper has an FFT.

    TensorRT-RTX has no FFT, and a kernel acts alike at every frame size.
    """

    taps: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        taps = torch.tensor(HALF_BAND).repeat(channels, 1, 1, 1)
        self.register_buffer("taps", taps, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        channels = self.taps.shape[0]
        low = functional.conv2d(x, self.taps, padding=(0, 3), groups=channels)
        low = functional.conv2d(low, self.taps.transpose(2, 3), padding=(3, 0), groups=channels)
        return (1 - LAMBDA) * x + (2 * LAMBDA - 1) * low


class WSPM(nn.Module):
    """Wavelet-guided spectral pooling: a convolution on the Haar sub-bands, then pooling."""

    haar: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        # As a dense kernel: grouped convolutions with one input channel are slow on a CPU.
        haar = torch.kron(torch.eye(channels), torch.tensor(_HAAR) / 2)
        self.register_buffer("haar", haar, persistent=False)
        self.bands = nn.Conv2d(4 * channels, 4 * channels, 3, padding=1)
        self.pool = SpectralPooling(channels)

    def forward(self, x: Tensor) -> Tensor:
        size = self.haar.shape[0]
        bands = self.bands(functional.conv2d(x, self.haar.reshape(size, -1, 2, 2), stride=2))
        back = functional.conv2d(bands, self.haar.reshape(size, size, 1, 1))
        return self.pool(x + functional.pixel_shuffle(back, 2))


class FERFB(nn.Module):
    """Frequency-enhanced receptive field block: a plain branch and three dilated ones."""

    def __init__(self, channels: int, config: FEN2NConfig) -> None:
        super().__init__()
        narrow = config.branch
        self.branches = nn.ModuleList([nn.Conv2d(channels, narrow, 1)])
        for dilation in _DILATIONS:
            self.branches.append(
                nn.Sequential(
                    nn.Conv2d(channels, narrow, 1),
                    WSPM(narrow) if config.wspm else nn.Identity(),
                    nn.Conv2d(narrow, narrow, 3, padding=dilation, dilation=dilation),
                )
            )
        self.fuse = nn.Conv2d(4 * narrow, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.fuse(torch.relu(torch.cat([branch(x) for branch in self.branches], 1)))


def _convolve(channels: int, out: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(channels, out, 3, stride, padding=1), nn.ReLU())


class FEN2N(nn.Module):
    """(N, 1, H, W) in and out, in units of the speckle's standard deviation around the mean."""

    def __init__(self, config: FEN2NConfig) -> None:
        super().__init__()
        self.config = config
        widths, cell = config.widths, config.cell
        self.multiple = cell * 2 ** max(len(widths) - 1, max(config.enhanced, default=0) + 1)
        self.stem = nn.Conv2d(1, widths[0], 2 * cell, stride=cell, padding=cell // 2)
        self.down = nn.ModuleList([_convolve(widths[0], widths[0])])
        self.narrow, self.up = nn.ModuleList(), nn.ModuleList()
        for fine, coarse in pairwise(widths):
            self.down.append(nn.Sequential(_convolve(fine, coarse, 2), _convolve(coarse, coarse)))
            self.narrow.append(nn.Conv2d(coarse, fine, 1))
            self.up.append(_convolve(fine, fine))
        self.skips = nn.ModuleList(
            FERFB(width, config) if level in config.enhanced else nn.Identity()
            for level, width in enumerate(widths)
        )
        self.head_detail = nn.Conv2d(widths[0], cell**2, 3, padding=1)
        self.head_gate = nn.Conv2d(widths[0], widths[0], 1)
        self._start_as_a_blur()

    @torch.no_grad()
    def _start_as_a_blur(self) -> None:
        """The stem begins as each cell's cosine transform, and the head as its inverse."""
        cell = self.config.cell
        count, centre = cell**2, slice(cell // 2, cell // 2 + cell)
        cosines = torch.tensor(dct(torch.eye(cell).numpy(), axis=0, norm="ortho"))
        basis = torch.kron(cosines.contiguous(), cosines.contiguous())
        self.stem.weight[:count] = 0
        self.stem.weight[:count, 0, centre, centre] = basis.reshape(count, cell, cell) / 2
        self.head_detail.weight.mul_(0.05)
        self.head_detail.weight[:, :count, 1, 1] = 2 * basis.T
        self.head_gate.get_parameter("bias").fill_(-2)[0] = 4
        self.stem.get_parameter("bias").zero_()

    def forward(self, scan: Tensor) -> Tensor:
        x = stem = self.stem(scan)
        skips = []
        for down, skip in zip(self.down, self.skips, strict=True):
            x = down(x)
            skips.append(skip(x))
        x = skips.pop()
        for level in reversed(range(len(skips))):
            x = self.up[level](
                functional.interpolate(self.narrow[level](x), scale_factor=2, mode="bilinear")
                + skips[level]
            )
        # The gates let through as much of the scan's own detail as is not speckle.
        x = 0.25 * x + stem * torch.sigmoid(self.head_gate(x))
        return functional.pixel_shuffle(self.head_detail(x), self.config.cell)
