"""WPD-Net's dynamic hybrid loss, taken on the unit circle so that the 2 pi seam costs nothing."""

import torch
from torch import Tensor
from torch.nn import functional


def circular_mse(phase: Tensor, truth: Tensor) -> Tensor:
    """Mean squared distance between phasors, for each sample. Small errors give rad^2."""
    return (2 * torch.sin((phase - truth) / 2)).square().mean((1, 2, 3))


def circular_ssim(phase: Tensor, truth: Tensor) -> Tensor:
    """SSIM of the two phasor fields over 8 px windows, for each sample."""

    def mean(image: Tensor) -> Tensor:
        return functional.avg_pool2d(functional.avg_pool2d(image, 4), 2, stride=1)

    ar, ai, br, bi = mean(phase.cos()), mean(phase.sin()), mean(truth.cos()), mean(truth.sin())
    power, product = ar**2 + ai**2 + br**2 + bi**2, ar * br + ai * bi
    covariance = mean((phase - truth).cos()) - product
    c1, c2 = (0.01 * 2) ** 2, (0.03 * 2) ** 2  # a phasor's parts span 2
    ssim = (2 * product + c1) / (power + c1) * (2 * covariance + c2) / (2 - power + c2)
    return ssim.mean((1, 2, 3))


def hybrid_loss(phase: Tensor, truth: Tensor, alpha: float) -> Tensor:
    """Eq. 15 for each sample: (1 - alpha) MSE + alpha (1 - SSIM)."""
    mse = circular_mse(phase, truth)
    return (1 - alpha) * mse + alpha * (1 - circular_ssim(phase, truth)) if alpha else mse
