"""FEN2N's self-supervision: neighbouring pixels as each other's target."""

import torch
from torch import Tensor, nn

WEIGHTS = 0.8, 0.1, 0.1  # prediction, consistency, spectrum (Eq. 3)
GAMMA = 0.01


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


def neighbour_loss(
    network: nn.Module, scan: Tensor, axis: int, spacing: int, plain: bool = False
) -> Tensor:
    """The three terms and the regulariser; with `plain`, Neighbor2Neighbor's own loss."""
    first, second = neighbour_pair(scan, axis, spacing)
    with torch.no_grad():
        gap = torch.sub(*neighbour_pair(network(scan), axis, spacing))
    if plain:
        residual = network(first) - second
        return residual.square().mean() + (residual - gap).square().mean()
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
    return sum((w * term for w, term in zip(WEIGHTS, terms, strict=True)), GAMMA * regulariser)
