"""FEN2N's self-supervision: neighbouring pixels as each other's target."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn

from fringeline.common.arrays import Float

WEIGHTS = 0.8, 0.1, 0.1  # prediction, consistency, spectrum (Eq. 3)
GAMMA = 0.01
_LAGS = 12
_CELL_PAIRS = (0, 1), (0, 2), (1, 3), (2, 3), (1, 0), (2, 0), (3, 1), (3, 2)


def correlation(scans: list[Float]) -> np.ndarray:
    """Return the speckle's (axial, lateral) autocorrelation at lags 0 to 11, in brighter parts.

    It comes from how differences grow with distance, after the layers are taken out.
    """
    growth = np.zeros((2, _LAGS))
    for scan in scans:
        level = ndimage.uniform_filter(scan, 15)
        bright = level >= np.percentile(level, 70)
        along = scan - ndimage.uniform_filter1d(scan, 31, axis=1)
        for axis, (image, where) in enumerate(((along.T, bright.T), (scan, bright))):
            for lag in range(1, _LAGS):
                steps = (image[:, lag:] - image[:, :-lag])[where[:, lag:]]
                growth[axis, lag] += np.mean(steps**2) if steps.size else 0
    settled = growth[:, _LAGS // 2 :].mean(1, keepdims=True)
    return 1 - growth / np.maximum(settled, 1e-30)


def choose_spacing(autocorrelation: np.ndarray) -> tuple[int, int]:
    """Return the (axial, lateral) distance in px at which speckle is all but independent."""
    axial, lateral = (int(np.argmax(np.append(row, 0)[1:] < 0.1)) + 1 for row in autocorrelation)
    return axial, lateral


def neighbour_pair(scan: Tensor, axis: int, spacing: int) -> tuple[Tensor, Tensor]:
    """Two sub-images that interleave along `axis`, each `spacing` px from the other's pixels.

    The other axis is kept whole, with its own grain.
    """
    picks = scan.unflatten(axis, (-1, 2, spacing)).select(axis + 2, 0)
    return picks.select(axis + 1, 0), picks.select(axis + 1, 1)


def _spectral_loss(residual: Tensor) -> Tensor:
    """Weighted towards low frequencies; unweighted, Parseval would make it a pixel loss."""
    down = torch.fft.fftfreq(residual.shape[2], device=residual.device)[:, None]
    across = torch.fft.rfftfreq(residual.shape[3], device=residual.device)
    weight = 1 / (1 + (down**2 + across**2) / 0.08**2)
    power = torch.view_as_real(torch.fft.rfft2(residual, norm="ortho")).square().sum(-1)
    return (power * weight).mean() / weight.mean()


def _weighed(terms: tuple[Tensor, ...], regulariser: Tensor) -> Tensor:
    return sum((w * term for w, term in zip(WEIGHTS, terms, strict=True)), GAMMA * regulariser)


def neighbour_loss(network: nn.Module, scan: Tensor, axis: int, spacing: int) -> Tensor:
    """The paper's three terms and its regulariser, made fit for real speckle."""
    first, second = neighbour_pair(scan, axis, spacing)
    with torch.no_grad():
        gap = torch.sub(*neighbour_pair(network(scan), axis, spacing))
    from_first, from_second = network(torch.cat([first, second])).chunk(2)
    residual = torch.cat([from_first - second, from_second - first])
    # L1 seeks the median, which lies above the mean of log speckle. Centring the residual leaves
    # the brightness to the spectral term.
    centred = residual - residual.flatten(1).median(1).values.detach()[:, None, None, None]
    terms = (
        centred.abs().mean(),
        (from_first - from_second).square().mean(),
        _spectral_loss(residual),
    )
    regulariser = (residual - torch.cat([gap, -gap])).square().mean()
    return _weighed(terms, regulariser)


def paper_loss(network: nn.Module, scan: Tensor, choice: Tensor, plain: bool = False) -> Tensor:
    """Eq. 3 as printed, or with `plain` Neighbor2Neighbor's loss, on pairs from cells of 2 x 2 px.

    `choice` has a number from 0 to 7 for each cell, which names one of its ordered pairs.
    """

    def pair(image: Tensor) -> tuple[Tensor, Tensor]:
        cells = nn.functional.pixel_unshuffle(image, 2)
        picks = torch.tensor(_CELL_PAIRS, device=image.device)[choice]
        return cells.gather(1, picks[..., 0]), cells.gather(1, picks[..., 1])

    first, second = pair(scan)
    with torch.no_grad():
        gap = torch.sub(*pair(network(scan)))
    from_first, from_second = network(torch.cat([first, second])).chunk(2)
    residual = from_first - second
    regulariser = (residual - gap).square().mean()
    if plain:
        return residual.square().mean() + regulariser
    terms = (
        residual.abs().mean(),
        (from_first - from_second).square().mean(),
        residual.square().mean(),  # by Parseval's theorem, the distance between the two spectra
    )
    return _weighed(terms, regulariser)
